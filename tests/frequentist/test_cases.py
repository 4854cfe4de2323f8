"""Least squares where other tools go wrong. Expected values are R's, or from the definitions."""

import numpy as np
import pandas as pd
import pytest

import regressax as rx
from tests.support import assert_close, assert_printed, toy, unbalanced

X = toy().x


def test_the_later_of_collinear_columns_is_aliased():
    fit = rx.lm("y ~ x + x2", toy(x2=2 * X))
    assert_printed(fit.tidy().estimate, [1.23308, 1.43609, np.nan])
    assert fit.glance().df_residual == 6
    with pytest.raises(rx.RegressaxError, match="x2 is aliased"):
        fit.hypothesis("x2 > 0")
    with pytest.raises(rx.RegressaxError, match="'x2' is aliased"):
        fit.vif()


def test_an_empty_cell():
    fit = rx.lm("y ~ a*b", toy().drop(4))
    assert_printed(fit.tidy().estimate, [3.5, -1, 6.5, np.nan])
    assert list(fit.anova(1).index) == list(fit.anova(2).index) == ["a", "b", "Residuals"]
    with pytest.warns(rx.RegressaxWarning, match="1 row cannot be estimated"):
        predicted = fit.predict({"a": ["q", "q"], "b": ["u", "v"]})
    assert_close(predicted.estimate, [np.nan, 9])
    assert list(predicted.estimable) == [False, True]


@pytest.mark.parametrize("coding", ["treatment", "sum", "helmert", "deviation"])
def test_anova_does_not_depend_on_the_coding(coding):
    fit = rx.lm("y ~ a*b", toy(), contrasts=coding)
    assert_close(fit.anova(2).sum_sq[:3], [3.26, 24.14, 18.11], atol=5e-3)
    assert_close(fit.anova("III").sum_sq[:3], [8.7, 18.1, 18.11], atol=5e-2)
    assert "sum coding" in str(fit.anova(3))


def test_effect_sizes_follow_their_definitions():
    table = rx.lm("y ~ x + a", toy()).anova(1)
    assert_close(table.sum_sq[:2], [102.86, 0.16], atol=5e-3)
    x, error = table.sum_sq["x"], table.loc["Residuals"]
    assert_close(table.partial_eta_sq["x"], x / (x + error.sum_sq))
    assert_close(table.omega_sq["x"], (x - error.mean_sq) / (table.sum_sq.sum() + error.mean_sq))


def test_nested_fits_in_either_order():
    small, large = rx.lm("y ~ a", toy()), rx.lm("y ~ a + x", toy())
    for table in (rx.anova(small, large), rx.anova(large, small)):
        assert_close(table.iloc[1][["statistic", "p_value"]], [33.52, 0.00216], rtol=3e-3)


def test_a_nested_comparison_uses_the_robust_covariance():
    small, large = (rx.lm(formula, toy(), vcov="HC3") for formula in ("y ~ 1", "y ~ x"))
    assert_close(rx.anova(small, large).p_value.iloc[1], 4.49e-4, rtol=2e-3)


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        ("y ~ a + x", {"x": X.mask(X == 2)}, "different rows"),
        ("y ~ a + x", {"y": toy().y[::-1].to_numpy()}, "different rows"),
        ("log(y) ~ a + x", {}, "different responses"),
    ],
)
def test_fits_that_cannot_be_compared(formula, changes, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.anova(rx.lm("y ~ a", toy()), rx.lm(formula, toy(**changes)))


def test_fit_statistics():
    assert_printed(
        [rx.lm(f, toy()).glance().r_squared for f in ("y ~ 0 + x", "y ~ 0 + a")],
        [0.972659, 0.825856],
    )
    assert_close(rx.lm("y ~ x", toy()).glance()[["aic", "bic"]], [33.1885, 33.4269], atol=5e-5)
    robust = rx.lm("y ~ x", toy(), vcov="HC3")
    assert_printed(robust.tidy().std_error["x"], 0.207413)
    assert "HC3" in str(robust)


def test_a_zero_weight_removes_its_row():
    data = toy(w=[0, 1, 1, 2, 2, 1, 1, 3])
    fit = rx.lm("y ~ x", data, weights="w")
    assert_printed(fit.tidy().estimate, [1.05263, 1.51462])
    assert_printed(fit.glance()[["df_residual", "sigma", "log_lik"]], [5, 1.76251, -11.47963])
    for options in ({"vcov": "HC1"}, {"vcov": "HC3"}, {"cluster": "x"}):
        whole, without = (
            rx.lm("y ~ x", d, weights="w", **options).tidy() for d in (data, data[1:])
        )
        assert_close(whole, without)


@pytest.mark.parametrize("x", [X * 1e-9, X * 1e100, X + 2000, X + 1.7e9])
def test_offset_and_units_do_not_matter(x):
    assert_close(rx.lm("y ~ x", toy(x=x)).tidy().p_value["x"], 0.000564984, rtol=1e-6)
    for formula in ("y ~ a * x", "y ~ 0 + a + x"):
        moved, plain = (rx.lm(formula, data, vcov="HC1").tidy() for data in (toy(x=x), toy()))
        # Inside a product the offset cannot be taken out, and costs nine of sixteen digits.
        assert_close(moved.statistic.iloc[-1], plain.statistic.iloc[-1], rtol=1e-6)


def test_collinearity_is_seen_through_rounding():
    rng = np.random.default_rng(0)
    start, length = 1.7e9 + rng.uniform(0, 100, 50), rng.uniform(0, 1, 50)
    data = {"y": rng.normal(size=50), "start": start, "end": start + length, "length": length}
    data |= {"inches": np.round(length / 2.54, 9), "constant": np.full(50, 0.1)}
    for formula in ("y ~ start + end + length", "y ~ length + inches", "y ~ length + constant"):
        assert list(rx.lm(formula, data).tidy().estimate.isna())[-2:] == [False, True]


def test_fits_with_nothing_left_over():
    with pytest.warns(rx.RegressaxWarning, match="perfect"):
        assert_close(rx.lm("y ~ x", toy(y=1 + 2 * X)).tidy().estimate, [1, 2])
    with pytest.warns(rx.RegressaxWarning, match="no residual degrees of freedom"):
        wide = rx.lm("y ~ x + I(x^2) + I(x^3) + I(x^4)", toy()[:3])
    assert_close(wide.tidy().estimate, [-2, 6.5, -1.5, np.nan, np.nan])
    assert "no residual degrees of freedom" in str(wide)
    assert_close(wide.augment().fitted, [3, 5, 4])
    assert wide.anova().statistic.isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "minus"}, "negative"),
        ({"weights": "zero"}, "Every weight"),
        ({"weights": [1] * 8}, "name of a column"),
        ({"vcov": "hc3"}, "Did you mean 'HC3'"),
        ({"cluster": "zero"}, "two or more"),
        ({"cluster": "a", "vcov": "HC3"}, "HC1 or HC0"),
        ({"vcov": "HC3"}, "leverage 1"),
        ({"device": "tpu"}, "no 'tpu' device"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.lm("y ~ a * b", toy(minus=-1, zero=0), **options)


def test_many_blocks_give_the_answer_of_one():
    repeats, once = 2000, unbalanced()
    many = pd.concat([once] * repeats, ignore_index=True).sort_values("g")
    small, large = (
        rx.lm("y ~ m * g", d, weights="w0", cluster="id", vcov="HC0") for d in (once, many)
    )
    assert_close(large.tidy()[["estimate", "std_error"]], small.tidy()[["estimate", "std_error"]])
    assert large.design.dropped == 2 * repeats


def test_paired_rows_are_matched_by_name_and_not_by_order():
    wide = pd.DataFrame({"who": list("abcd"), "after": [3, 5, 4, 9], "before": [1, 4, 4, 5]})
    long = wide.melt("who", var_name="time").iloc[[5, 0, 7, 2, 1, 4, 3, 6]]
    gaps = wide.after - wide.before
    for test in (
        rx.t_test("value ~ time", long, paired="who"),
        rx.t_test("Pair(after, before) ~ 1", wide),
    ):
        assert_close([test.cohens_d, test.statistic], gaps.mean() / gaps.std() * np.array([1, 2]))
    with pytest.raises(rx.RegressaxError, match="paired='subject'"):
        rx.t_test("value ~ time", long, paired=True)
    with pytest.raises(rx.RegressaxError, match="two groups"):
        rx.t_test("y ~ g", toy())


def test_update_keeps_codings_and_options():
    fit = rx.lm("y ~ g + m", unbalanced(), contrasts={"g": "sum"}, weights="w", vcov="HC2")
    direct = rx.lm("y ~ g + x", unbalanced(), contrasts={"g": "sum"}, weights="w", vcov="HC2")
    pd.testing.assert_frame_equal(fit.update(". ~ . - m + x").tidy(), direct.tidy())


@pytest.mark.parametrize("shift", [2000, 1.7e9])
def test_a_large_offset_in_an_interaction_changes_nothing_that_it_should_not(shift):
    data = unbalanced().assign(x=lambda d: (100 * d.x).round())
    plain, moved = (rx.lm("y ~ x * g", d) for d in (data, data.assign(x=data.x + shift)))
    for ask in (
        lambda fit: fit.predict(),
        lambda fit: fit.standardized(),
        lambda fit: fit.anova(2),
        lambda fit: fit.anova(3),
        lambda fit: fit.marginal_means("g").table.std_error,
    ):
        assert_close(ask(moved), ask(plain), rtol=1e-5, atol=1e-7)


def test_standardised_coefficients_are_those_of_a_refit():
    data = unbalanced().assign(x=lambda d: d.x * 1e8 + 1.7e12, keep=lambda d: 1 * (d.w > 1))
    fit = rx.lm("y ~ x * z * a + w", data, weights="keep")
    refit = rx.lm("scale(y) ~ scale(x) * scale(z) * a + scale(w)", data.query("keep == 1"))
    assert_close(fit.standardized(), refit.tidy().iloc[:, :4], rtol=1e-6)


def test_an_offset_is_nested_in_a_free_coefficient():
    free = rx.lm("y ~ x + z", unbalanced())
    table = rx.anova(rx.lm("y ~ x + offset(z)", unbalanced()), free)
    assert_close(table.statistic.iloc[1], free.hypothesis("z = 1").table.statistic[0] ** 2)


def test_new_rows_of_a_weighted_fit_need_weights():
    fit = rx.lm("y ~ x", unbalanced(), weights="w")
    with pytest.warns(rx.RegressaxWarning, match="weight of 1"):
        fit.predict({"x": [1]}, "prediction")
    with pytest.raises(rx.RegressaxError, match="not negative"):
        fit.predict({"x": [1], "w": [-1]}, "prediction")


def test_dates_can_label_clusters_and_levels():
    data = toy(day=pd.to_datetime((toy().a == "q") * 1, unit="D"))
    fit = rx.lm("y ~ factor(day)", data)
    assert fit.tidy().estimate["factor(day)1970-01-02"] == pytest.approx(2.25)
    assert_close(fit.predict(data.iloc[3]).estimate, [9])
    assert_close(*(rx.lm("y ~ x", data, cluster=name).tidy() for name in ("day", "a")))
    with pytest.raises(rx.RegressaxError, match="its own mean"):
        rx.lm("y ~ a", data, cluster="day")
