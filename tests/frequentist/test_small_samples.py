"""The default tests of `glm` and `glmer`, where theory says what they should be."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from benchmarks.levels_families import Cell, rejections
from tests.support import assert_close, fixture, grouped, said, thinned


def test_overdispersed_counts_get_the_quasi_poisson_errors():
    fit = rx.glm("k ~ x + g", fixture("parameters")["data"], "poisson")
    for column, expected in fixture("parameters")["quasipoisson"].items():
        assert_close(fit.tidy()[column], expected, 1e-5, 0)
    assert_close(fit.anova().p_value, fit.tidy().p_value[1:], 1e-8, 0)
    assert "Errors allow for the overdispersion" in said(fit)
    assert "tests='asymptotic'" in said(fit)


def skipped_counts():
    """So large that the counts' own zeros, and the cutting of them, are as nothing."""
    rng, s, x = np.random.default_rng(0), np.arange(240) // 20, np.arange(240) % 2
    k = rng.poisson(rng.gamma(20, 10 * np.exp(rng.normal(0, 0.4, 12))[s]))
    return pd.DataFrame({"k": k * (rng.random(240) < 0.7), "s": s, "x": x})


@pytest.mark.parametrize(
    ("family", "zeros"), [("hurdle_poisson", "hu"), ("zero_inflated_poisson", "zi")]
)
@pytest.mark.parametrize(("fitter", "groups"), [(rx.glm, ""), (rx.glmer, " + (1 | s)")])
def test_counts_above_extra_zeros_have_their_own_overdispersion(family, zeros, fitter, groups):
    data = skipped_counts()
    counts = fitter(f"k ~ x{groups}", data[data.k > 0], "poisson").tidy().std_error
    of_zeros = rx.glm("I(k == 0) ~ x", data, "binomial").tidy().std_error
    plain = fitter(f"k ~ x{groups}", data, family)
    assert_close(plain.tidy().std_error, counts, 0.02)
    assert_close(plain.update(**{zeros: "~ x"}).tidy().std_error, [*counts, *of_zeros], 0.02)
    assert "above zero it varies" in said(plain)


def test_counts_that_are_not_overdispersed_get_rs_errors():
    fit = rx.glm("k ~ 1", {"k": [3, 4, 5, 4, 4, 3, 5, 4]}, "poisson")
    assert_close(fit.tidy().std_error, 32**-0.5)
    assert "z value" in said(fit)


def test_a_lognormal_has_the_tests_of_least_squares_on_logs():
    fit = rx.glm("y ~ x + f", thinned(), "lognormal")
    assert_close(fit.tidy(), rx.lm("log(y) ~ x + f", thinned()).tidy(), 1e-6, 1e-9)


@pytest.mark.parametrize("terms", ["(1 | s)", "(1 + x | s) + (1 | item)"])
def test_a_lognormal_with_groups_has_nearly_the_tests_of_lmer(terms):
    fit = rx.glmer(f"y ~ x + arm + {terms}", grouped(), "lognormal").tidy()
    exact = rx.lmer(f"log(y) ~ x + arm + {terms}", grouped()).tidy()
    assert_close(fit.df, exact.df, 0.02)
    # Wald's errors also allow for how the coefficients move with the variances, and lmer's do not.
    assert (fit.std_error > 0.999 * exact.std_error).all()
    assert_close(fit.std_error["x"], exact.std_error["x"], 1e-3)


def test_huge_counts_have_the_t_test_of_the_groups_log_means():
    random, g = np.random.default_rng(0), np.arange(50) // 5
    k = random.poisson(1e7 * np.exp(random.normal(size=10))[g])
    logs = np.log(k.reshape(10, 5).mean(axis=1))
    arm = rx.glmer("k ~ arm + (1 | g)", {"k": k, "g": g, "arm": g % 2}, "poisson").tidy().loc["arm"]
    expected = stats.ttest_ind(logs[1::2], logs[::2])
    assert_close(
        [arm.statistic, arm.df, arm.p_value], [expected.statistic, 8, expected.pvalue], 1e-2
    )


def test_unequal_sigmas_have_nearly_welchs_test():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.repeat(["a", "b"], [6, 40]), "y": random.normal(size=46)})
    data.loc[:5, "y"] *= 4
    ours = rx.glm("y ~ g", data, "gaussian", sigma="~ g").tidy().loc["gb"]
    welch = stats.ttest_ind(data.y[6:], data.y[:6], equal_var=False)
    assert_close([ours.statistic, ours.df], [welch.statistic, welch.df], 1e-6)


@pytest.mark.parametrize(
    "cell", [Cell("binary", "subjects", 6), Cell("overdispersed count", "subjects", 12)], ids=str
)
def test_the_level_holds_where_rs_does_not(cell):
    found = rejections(cell, 200)
    assert max(found["between"], found["within"]) < 0.09
    assert max(found["R between"], found["R within"]) > 0.11
