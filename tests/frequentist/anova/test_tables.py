"""Tables of type II and III depend on no term order, coding or offset, in any kind of fit."""

from functools import partial

import numpy as np
import pytest

import regressax as rx
from tests.support import assert_close, grouped, thinned, toy, unbalanced

FITS = {
    "lm": ("y ~ {}", rx.lm),
    "lmer": ("y ~ {} + (1 | s)", partial(rx.lmer, weights="w")),
    "glm": ("k ~ {}", partial(rx.glm, family="poisson")),
    "glmer": ("k ~ {} + (1 | s)", partial(rx.glmer, family="poisson")),
}


def by_variables(table):
    return table.rename(lambda term: ":".join(sorted(term.split(":")))).sort_index()


@pytest.mark.parametrize("kind", FITS)
@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("f * x * t + arm", "arm + t * x * f"),
        ("f * (x + I(x^2)) + I(x^3/10)", "I(x^3/10) + (I(x^2) + x) * f"),
        ("arm * ns(x, 2) + t + I(x * t)", "I(x * t) + t + ns(x, 2) * arm"),
        ("0 + f + arm + x", "0 + x + arm + f"),
        ("f / x", "f + x:f"),
    ],
)
def test_order_coding_and_offsets_change_nothing(kind, one, other):
    template, fit = FITS[kind]
    data = thinned()
    moved = data if "I(x * t)" in one else data.assign(x=data.x + 40, t=data.t - 7)
    first = fit(template.format(one), data)
    second = fit(template.format(other), moved, contrasts="helmert")
    assert first.anova().equals(first.anova(3))
    for number in (2, 3):
        assert_close(*(by_variables(f.anova(number)) for f in (first, second)), 2e-5, 1e-7)


@pytest.mark.parametrize("offset", [0, 40, 1.7e9])
def test_a_factor_is_tested_at_the_mean_of_a_number(offset):
    fit = rx.lmer("y ~ arm * x + (1 | s)", grouped(x=lambda d: d.x + offset))
    assert_close([fit.anova(n).p_value["arm"] for n in (2, 3)], 0.953, atol=5e-4)
    assert "x at its mean" in fit.anova().report()


def test_a_transform_is_held_where_marginal_means_hold_it():
    fit = rx.lm("y ~ a * log(x)", unbalanced())
    assert_close(fit.anova().p_value["a"], fit.marginal_means("a").pairwise().table.p_value[0])


def test_an_empty_cell_beside_a_slope():
    data = thinned().query("not (f == 'c' and school == 2)")
    formula = "y ~ f * factor(school) + f * x + (1 | s)"
    plain, moved = (rx.lmer(formula, data.assign(x=data.x + by)) for by in (0, 2000))
    for number in (2, 3):
        assert_close(plain.anova(number), moved.anova(number), 1e-5)


def test_a_robust_f_has_its_own_effect_size():
    table = rx.lm("y ~ x + arm", grouped(), cluster="s").anova().drop("Residuals")
    f, df = table.statistic, table.df_denominator
    assert_close(table.partial_eta_sq, f / (f + df))


def test_asymptotic_tests_are_z_and_chi_squared():
    fit = rx.lmer("y ~ arm + f + (1 | s)", grouped())
    wald = fit.update(tests="asymptotic")
    assert_close(wald.tidy().upper - wald.coef, 1.959964 * fit.tidy().std_error, 1e-6)
    assert_close(wald.anova().statistic, fit.anova().statistic * [1, 2])
    assert_close(wald.anova().p_value["f"], np.exp(-fit.anova().statistic["f"]))
    assert "z value" in str(wald)
    with pytest.raises(rx.RegressaxError, match="Did you mean 'asymptotic'"):
        fit.update(tests="asymptotics")


def test_fits_that_differ_in_coefficients_get_the_larger_ones_f():
    large = rx.lmer("y ~ x + factor(school) + (1 | s)", thinned())
    small = large.update(". ~ . - factor(school)")
    own = large.anova().loc["factor(school)", ["statistic", "df_denominator", "p_value"]]
    for table in (rx.anova(small, large), rx.anova(large, small)):
        assert_close(table.iloc[1][["f_statistic", "df_denominator", "p_value"]], own)
        assert_close(table.statistic.iloc[1], 2 * abs(table.log_lik.diff().iloc[1]))
    slope_of_one = large.update(". ~ . - x + offset(x)")
    assert_close(
        rx.anova(slope_of_one, large).p_value.iloc[1], large.hypothesis("x = 1").table.p_value[0]
    )


@pytest.mark.parametrize(
    ("formula", "changes"),
    [("y ~ b + x", {}), ("y ~ a + x", {"a": toy().b}), ("y ~ a + b + offset(x)", {})],
)
def test_fits_that_are_not_nested_get_their_criteria(formula, changes):
    fits = rx.lm("y ~ a", toy()), rx.lm(formula, toy(**changes))
    table = rx.anova(*fits)
    assert_close(table[["aic", "bic"]], [fit.glance()[["aic", "bic"]] for fit in fits])
    assert table[["df", "statistic", "p_value"]].isna().all(axis=None)
    assert f"an AIC of {table.aic.iloc[0]:.1f} against" in table.report()


def test_a_density_is_not_compared_with_probabilities():
    with pytest.raises(rx.RegressaxError, match="density"):
        rx.anova(rx.lm("k ~ x", grouped()), rx.glm("k ~ x", grouped(), "poisson"))
