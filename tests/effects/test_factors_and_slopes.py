"""What the model sees only as a factor is a factor, and slopes are exact."""

import pickle
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import regressax as rx
from tests.support import assert_close, assert_printed, grouped, said, unbalanced

TIMED = grouped(u=lambda d: 1.7e9 + 600 * d.x)


@pytest.mark.parametrize("steps", ["rank(x)", "round(x)", "floor(x / 2)"])
def test_steps_have_no_slope(steps):
    with pytest.raises(rx.RegressaxError, match="only in steps"):
        rx.lm(f"y ~ {steps}", grouped()).slopes("x")


@pytest.mark.parametrize(
    "factor",
    [
        *("I(x > 3)", "factor(x > 3)", "ifelse(x > 3, 'up', 'down')"),
        *("ifelse(x > 3, 1, 0)", "as.integer(x > 3)", "I((x > 3) - 0.5)"),
    ],
)
def test_a_threshold_is_a_factor(factor):
    fit = rx.lm(f"y ~ arm * {factor}", grouped())
    plain = rx.lm("y ~ arm * high", grouped(high=lambda d: d.x > 3))
    assert_printed(fit.marginal_means("arm").table.estimate, [13.11646, 12.90813])
    for name in (factor, "x"):
        for ask in (rx.LeastSquares.marginal_means, rx.LeastSquares.conditional_effects):
            assert_close(ask(fit, name).table.iloc[:, 1:], ask(plain, "high").table.iloc[:, 1:])
    for options in ({"weights": "proportional"}, {"over": "data"}):
        mine, theirs = (f.marginal_means("arm", **options).table for f in (fit, plain))
        assert_close(mine.estimate, theirs.estimate)
    at_five = fit.marginal_means("arm", at={"x": 5}).table.estimate
    assert_close(at_five, plain.marginal_means("arm", at={"high": True}).table.estimate)
    with pytest.raises(rx.RegressaxError, match="numeric predictor"):
        fit.slopes("x")


def test_a_level_for_missing_values_counts():
    data = grouped(g=lambda d: d.f.mask(d.f == "c"))
    fit = rx.lm("y ~ arm + ifelse(is.na(g), 'none', g)", data)
    assert_printed(fit.marginal_means("arm").table.estimate, [12.70556, 12.76167])
    assert list(fit.marginal_means("g").table.iloc[:, 0]) == ["a", "b", "none"]


@pytest.mark.parametrize(
    ("right", "levels"),
    [
        ("I(f == 'a')", lambda d: d.f == "a"),
        ("factor(floor(x / 4))", lambda d: d.x >= 4),
        ("I(x > t)", lambda d: d.x > d.t),
        ("I(x > 1) + I(x > 4)", lambda d: pd.cut(d.x, [-1, 1, 4, 5])),
    ],
)
@pytest.mark.parametrize("weights", ["equal", "proportional"])
def test_merged_values_count_as_one_level(right, levels, weights):
    fits = rx.lm(f"y ~ arm + {right}", grouped()), rx.lm("y ~ arm + g", grouped(g=levels))
    assert_close(*(fit.marginal_means("arm", weights=weights).table.iloc[:, 1:] for fit in fits))


def test_a_column_that_also_shows_as_a_number_is_held_at_its_mean():
    fit = rx.lm("y ~ x + I(x > 3)", grouped())
    assert_close(fit.marginal_means().table.estimate, fit.predict({"x": 2.5}).estimate)
    assert_close(fit.slopes("x", at={"x": 3}).table.estimate, [fit.coef["x"]])


def test_a_number_with_two_values_is_shown_at_them():
    fit = rx.lm("y ~ x * b", grouped(b=lambda d: 2 * d.b - 1))
    assert list(fit.conditional_effects("x:b").table.b.unique()) == [-1, 1]
    assert list(fit.conditional_effects("b").table.b) == [-1, 1]
    assert f"{abs(2 * fit.coef['b']):.3g}" in fit.explain()["b"]
    assert "for b = 1 than for b = -1" in fit.explain()["b"]


def test_nested_levels_are_averaged_within_their_parent_on_dask_too():
    data = grouped(s=lambda d: "s" + d.s.astype(str))
    for rows in (data, dd.from_pandas(data, npartitions=5)):
        means = rx.lm("y ~ arm + s", rows).marginal_means("arm").table
        assert_close(means.estimate, data.groupby("arm").y.mean())


def test_many_nested_levels_take_memory_in_proportion():
    item = np.arange(1600) // 4
    data = {"y": np.cos(np.arange(1600.0)), "item": item, "c": item // 2}
    fit = rx.lm("y ~ factor(c) + factor(item)", data)
    tracemalloc.start()
    means = fit.marginal_means("c").table
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_close(means.estimate, data["y"].reshape(-1, 8).mean(axis=1), atol=1e-10)
    assert peak < 8 * 1600 * 600 * 4


def test_slopes_keep_their_digits_beside_a_large_offset():
    assert_printed(rx.lm("y ~ u + I(u^2)", TIMED).slopes("u").table.estimate * 1e3, [0.916111])
    mapped = TIMED.assign(east=5e5 + TIMED.x, north=6e6 + TIMED.t)
    far, near = rx.lm("y ~ east * north", mapped), rx.lm("y ~ x * t", mapped)
    assert_close(far.slopes("east").table, near.slopes("x").table, rtol=1e-5)


@pytest.mark.parametrize("right", ["u + I(u^2)", "u * v", "poly(u, 3, raw = TRUE)"])
def test_terms_that_rounding_would_alias_are_refused(right):
    data = grouped(u=lambda d: 1.7e9 + d.x, v=lambda d: 1.7e9 + d.t)
    with pytest.raises(rx.RegressaxError, match=r"center\(u\)"):
        rx.lm(f"y ~ {right}", data)


@pytest.mark.parametrize(
    "right",
    [
        "poly(x, 3) * a",
        "poly(x, 2, raw = TRUE)",
        "ns(x, 3) + bs(z, 4)",
        "bs(log(x), 4):z",
        "I(sqrt(x) / (1 + z^2) - 2^x) + log(x, 3) + offset(x^2)",
        "scale(exp(-x)) + sin(x) + cos(x * z) + abs(x - 5) + log1p(x)",
        "pmin(x, 4) + pmax(x, z) + ifelse(z > -9, log2(x), 0) + I(x %% 2)",
    ],
)
def test_a_slope_is_the_limit_of_differences(right):
    fit, step = rx.lm(f"y ~ {right}", unbalanced()), 1e-5
    for x in (2.5, 6.5):
        gap = fit.marginal_means("x", at={"x": [x + step, x - step]}).pairwise().table
        slope = fit.slopes("x", at={"x": x}).table
        assert_close(slope.iloc[0, :2], gap.iloc[0, 1:3].astype(float) / (2 * step), rtol=1e-5)


@pytest.mark.parametrize("weights", [None, "w", "w0"])
@pytest.mark.parametrize(
    "right", ["x + I(x^2)", "center(x) + I(center(x)^2) + z + I(x * z) + a", "x * z * a"]
)
def test_standardised_coefficients_are_a_refit_on_z_scores(right, weights):
    data = unbalanced()
    rows = data[data[weights] > 0] if weights else data
    scored = rows.assign(**{n: (rows[n] - rows[n].mean()) / rows[n].std() for n in "yxz"})
    refit = rx.lm(f"y ~ {right}", scored, weights=weights).tidy().iloc[:, :4]
    assert_close(rx.lm(f"y ~ {right}", data, weights=weights).standardized(), refit, atol=1e-9)


@pytest.mark.parametrize(
    ("claim", "name"),
    [("lineKO-2 = 0", "lineKO-2"), ("factor(t)2", "factor(t)2"), ("`lineKO-2` > 0", "lineKO-2")],
)
def test_a_printed_name_is_read_whole(claim, name):
    data = grouped(line=lambda d: d.f.map({"a": "Ctl", "b": "KO", "c": "KO-2"}))
    fit = rx.lm("y ~ line + factor(t)", data)
    tested = pickle.loads(pickle.dumps(fit.hypothesis(claim)))
    assert_close(tested.table.estimate, [fit.coef[name]])
    arithmetic = fit.hypothesis(["lineKO - 2", "lineKO-25", "2*lineKO-2-lineKO"]).table.estimate
    ko, ko2 = fit.coef[["lineKO", "lineKO-2"]]
    assert_close(arithmetic, [ko - 2, ko - 25, 2 * ko2 - ko])


def test_names_of_successive_differences_and_hyphenated_levels():
    data = grouped(line=lambda d: d.f.map({"a": "Ctl", "b": "KO", "c": "KO-2"}))
    row = rx.lm("y ~ line", data).hypothesis("lineKO-2 = 0").table.iloc[0]
    assert_printed([row.estimate, row.p_value], [0.862083, 0.160180])
    fit = rx.lm("y ~ f", data, contrasts="successive")
    assert_close(fit.hypothesis("fb-a + fc-b").table.estimate, [row.estimate])


def test_a_bootstraps_prediction_is_centred_on_the_fit():
    fit = rx.lm("y ~ x", grouped())
    found = fit.bootstrap(2000, seed=1).predict({"x": [2]}, "prediction")
    assert_close(found.estimate, [12.4588], rtol=1e-5)
    assert_close(found, fit.predict({"x": [2]}, "prediction"), rtol=0.05)


def test_footers_and_headings_say_what_was_done():
    means = rx.lm("y ~ arm * f", grouped()).marginal_means("arm", by="f")
    assert "djusted" not in said(means.pairwise("holm"))
    assert "Holm's method for 3 tests." in said(means.pairwise("holm", across_groups=True))
    assert "Tukey's method for 3 tests in each group" in said(means.pairwise(by="arm"))
    assert "Weighted sum of y" in said(means.contrast({"both": [0.5, 0.5]}))
    assert means.pairwise(by=[]).table.contrast[0] == "(c, a) - (t, a)"
