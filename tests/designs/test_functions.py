"""What people type in formulas, from R and from statsmodels."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import regressax as rx
from regressax.designs.expressions.elementwise import ELEMENTWISE
from regressax.designs.prepare import prepare
from tests.support import assert_close, assert_printed, fixture, grouped

CASES = fixture("functions")["cases"]
M = grouped()
DATA = M.assign(
    r=pd.Categorical(M.r, ["none", "low", "mid", "high", "top"], ordered=False),
    day=pd.Timestamp("2020-02-20") + pd.to_timedelta(2 * M.k, unit="D"),
    y=M.y.mask(M.index == 4),
)


def coefficients(formula, data=M):
    return rx.lm(formula, data).tidy().estimate


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["term"])
def test_columns_are_rs_and_stay_frozen(case):
    built = rx.design(f"w ~ {case['term']}", DATA)
    assert built.columns == case["columns"]
    assert built.index.tolist() == case["rows"]
    assert_close(built.X, case["x"], atol=1e-9)
    recipe = rx.Recipe.from_json(built.recipe.to_json())
    assert_close(recipe.build(DATA.loc[case["rows"][-2:]]), case["x"][-2:], atol=1e-9)


def test_the_published_coefficients():
    assert_printed(coefficients("y ~ cut(x, 3)"), [11.65292, 1.04667, 2.19542])
    assert_printed(coefficients("y ~ as.numeric(f)"), [11.871528, 0.431042])


def test_partitions_that_each_hold_some_values_give_the_same_fit(tmp_path):
    formula = (
        "y ~ as.numeric(f) + cut(k, 3) + interaction(arm, b) + rank(x) + I(day > '2020-03-01')"
    )
    parts = dd.from_pandas(DATA.sort_values(["f", "k"], ignore_index=True)[::-1], npartitions=5)
    fit = rx.lm(formula, DATA)
    pd.testing.assert_series_equal(coefficients(formula, parts), fit.tidy().estimate)
    fit.save(tmp_path / "fit.nc")
    loaded = rx.load(tmp_path / "fit.nc")
    assert_close(loaded.predict(DATA[:3]), fit.predict(DATA[:3]))
    assert_close(loaded.update().tidy(), fit.tidy())


def test_means_of_bins_and_combinations_are_those_of_the_cells():
    means = rx.lm("y ~ cut(x, 3)", M).marginal_means("x").table
    assert_close(means.estimate, M.y.groupby(M.x // 2).mean())
    means = rx.lm("y ~ interaction(f, arm)", M).marginal_means("arm").table
    assert_close(means.estimate, M.groupby(["arm", "f"]).y.mean().groupby("arm").mean())
    means = rx.lm("y ~ I(day > '2020-03-01')", DATA).marginal_means("I(day > '2020-03-01')").table
    assert_close(means.estimate, DATA.y.groupby(DATA.day > "2020-03-01").mean())
    means = rx.lm("y ~ as.numeric(f)", M).marginal_means("f").table
    assert_printed(means.estimate, 11.871528 + 0.431042 * np.arange(1, 4))


def test_refits_keep_the_breaks():
    table = rx.lm_by("y ~ cut(k, 2)", M, "arm").tidy()
    low = M[M.k <= (M.k.min() + M.k.max()) / 2].groupby("arm").y.mean()
    assert_close(table.estimate.to_numpy()[::2], low)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_derivatives_are_the_limits_of_differences(name):
    function, x = ELEMENTWISE[name], np.array([0.2, 0.7])
    rise = function.value(x + 1e-6) - function.value(x - 1e-6)
    assert_close(function.slope(x) if function.slope else [0, 0], rise / 2e-6, rtol=1e-7)


def test_slopes_pass_through_numpys_functions():
    fit = rx.lm("y ~ np.power(np.arcsinh(as.numeric(x)), 2)", M)
    slope = fit.slopes("x", at={"x": 2}).table.estimate
    assert_close(slope, [fit.tidy().estimate.iloc[1] * 2 * np.arcsinh(2) / np.sqrt(5)])


@pytest.mark.parametrize("response", ["np.log(y)", "numpy.log1p(y)", "np.sqrt(y)", "np.square(y)"])
def test_numpys_transforms_are_undone(response):
    means = rx.lm(f"{response} ~ f", M).marginal_means("f", scale="original").table.estimate
    transform = getattr(np, response.partition(".")[2].removesuffix("(y)"))
    assert_close(transform(means), transform(M.y).groupby(M.f).mean())


@pytest.mark.parametrize(
    ("patsy", "r"),
    [
        ("C(f, Treatment('b'))", "relevel(factor(f), 'b')"),
        ("C(f, Treatment(reference='c'))", "relevel(factor(f), 'c')"),
        ("C(f, Treatment(1))", "relevel(factor(f), 'b')"),
        ("C(f, contrast=Treatment(-1))", "relevel(factor(f), 'c')"),
        ("C(x, Treatment(3))", "relevel(factor(x), '3')"),
        ("C(x > 2, Treatment(True))", "I(x <= 2)"),
        ("C(f, Treatment)", "f"),
        ("C(f, Sum)", "C(f, sum)"),
        ("C(f, Sum('a'))", "C(factor(f, c('b', 'c', 'a')), sum)"),
        ("C(f, Helmert())", "C(f, helmert)"),
        ("C(f, Poly)", "ordered(f)"),
        ("C(f, Diff)", "C(f, contr.sdif)"),
        ("C(f, levels=['c', 'a', 'b'])", "factor(f, c('c', 'a', 'b'))"),
        ("np.where(x > 2, np.maximum(k, 5), np.pi)", "ifelse(x > 2, pmax(k, 5), pi)"),
        ("standardize(x)", "I(scale(x) * sqrt(72/71))"),
        ("Q('x'):np.log(Q(\"t\"))", "x:log(t)"),
    ],
)
def test_patsys_spellings(patsy, r):
    assert_close(rx.design(f"y ~ {patsy}", M).X, rx.design(f"y ~ {r}", M).X)


def test_a_factor_of_numbers_gives_positions_with_a_warning_and_text_is_read():
    data = M.assign(dose=pd.Categorical(10**M.t), text=(10**M.t).astype(str))
    with pytest.warns(rx.RegressaxWarning, match=r"as.numeric\(as.character\(dose\)\)"):
        assert_close(rx.design("y ~ as.numeric(dose)", data).X[:, 1], M.t.rank(method="dense"))
    assert_close(rx.design("y ~ as.numeric(text)", data).X[:, 1], 10**M.t)


def test_new_values_are_placed_among_the_fitted_ones():
    recipe = rx.design("~ rank(x) + cut(x, 2)", {"x": [1, 3, 3, 9]}).recipe
    assert_close(recipe.build({"x": [2, 3, 8]})[:, 1:], [[1.5, 0], [2.5, 0], [3.5, 1]])
    assert np.isnan(recipe.build({"x": [10]})).all()
    with pytest.raises(rx.RegressaxError, match="Unknown level: 'z'"):
        rx.lm("y ~ as.numeric(f)", M).predict({"f": ["z"]})


def test_dates_are_compared_on_the_columns_own_clock():
    times = pd.to_datetime(["2020-02-29 23:30", "2020-03-01 00:30", None]).tz_localize("Etc/GMT-2")
    for column in (times, times.tz_localize(None), times.date, times.strftime("%Y-%m-%d")):
        assert_close(rx.design("~ I(t >= '2020-03-01')", {"t": column}).X[:, 1], [0, 1])
    assert_close(rx.design("~ I(t < '2020-02-29 22:00Z')", {"t": times}).X[:, 1], [1, 0])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("day * I(day > '2020-03-01')", "dates or times"),
        ("I(day > '01/03/2020')", "2020-03-31"),
        ("I(day > '2020-02-30')", "not a date"),
        ("I(f > '2020-03-01')", "'a' is not a date"),
        ("cut(x, c(1, 1, 2))", "all different"),
        ("cut(x, 3, c('a', 'b'))", "each of the 3 intervals"),
        ("cut(f, 2)", "holds text"),
        ("rank(x, ties.method = 'first')", "order of the rows"),
        ("as.logical(f)", "'a' is not TRUE or FALSE"),
        ("as.numeric(comma)", "'1,5' is not a number"),
        ("interaction()", "needs some variables"),
        ("C(f, Treatment('z'))", "Unknown level"),
        ("C(f, Treatment(b))", "in quotes"),
        ("np.load('file')", "Unknown function"),
        ("data['x']", "column alone"),
    ],
)
def test_what_cannot_be_meant_is_refused(term, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.lm(f"y ~ {term}", DATA.assign(comma=["1,5", "2"] * 36))


def test_group_terms_take_them_too():
    formula = "y ~ x + (as.numeric(f) + cut(x, 2) | interaction(school, class))"
    (grouping,) = prepare(formula, M, check=lambda formula: None).recipe.groupings
    assert grouping.columns == ["Intercept", "as.numeric(f)", "cut(x, 2)(2.5,5]"]
    cells = M[["class", "school"]].drop_duplicates().sort_values(["class", "school"])
    assert grouping.groups.labels == [f"{school}.{room}" for room, school in cells.to_numpy()]
