"""Maximum likelihood in the further families, against tests/r/families.R and mathematics."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import regressax as rx
from tests.support import assert_close, fixture, said


def data():
    return pd.DataFrame(fixture("families")["data"])


def label(case):
    return f"{case['family']} {case['link']} {case['formula']}"


@pytest.mark.parametrize("case", fixture("families")["glmmtmb"], ids=label)
def test_against_glmmtmb(case):
    fitter, as_r = (rx.glmer, {"quadrature": 1}) if case["sds"] else (rx.glm, {})
    options = {"link": case["link"], "tests": "asymptotic", **as_r, **dict(case["parameters"])}
    fit = fitter(case["formula"], data(), case["family"], **options)
    assert -1e-5 < fit.glance().log_lik - case["log_lik"] < 1e-3
    assert_close(fit.tidy().estimate, case["estimate"], 1e-4, 2e-4)
    assert_close(fit.tidy().std_error, case["std_error"], 2e-3)
    assert_close(fit.fitted[:5], case["fitted"], 1e-3)
    if case["sds"]:
        assert_close(np.sort(fit.varcorr().estimate), case["sds"], 2e-3)


@pytest.mark.parametrize("case", fixture("families")["glm"], ids=label)
def test_against_glm(case):
    """R takes a gamma's or an inverse Gaussian's dispersion from the Pearson residuals."""
    fit = rx.glm(case["formula"], data(), case["family"], link=case["link"])
    assert_close(fit.coef, case["estimate"], 1e-5, 1e-7)
    if not fit._model.family.parameters:
        assert_close(fit.tidy().std_error, case["std_error"], 1e-5)


def test_a_hurdle_is_two_models():
    fit = rx.glm("time0 ~ x", data(), "hurdle_lognormal", hu="~ x", tests="asymptotic")
    zeros = rx.glm("I(time0 == 0) ~ x", data(), "binomial")
    rest = rx.lm("log(time0) ~ x", data().query("time0 > 0"))
    assert_close(fit.coef, [*rest.coef, *zeros.coef], 1e-6)


def test_the_ends_of_a_slider_have_their_own_shares():
    slider = data().assign(y=lambda d: d.share0.where(d.item > 3, 1))
    fit = rx.glm("y ~ x", slider, "zero_one_inflated_beta")
    inside, ends = slider.query("0 < y < 1"), slider.query("y == 0 or y == 1")
    assert_close(fit.coef, rx.glm("y ~ x", inside, "beta").coef, 1e-6)
    assert_close(fit.glance()[["zoi", "coi"]], [len(ends) / len(slider), ends.y.mean()], 1e-6)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_an_exgaussian_against_scipy(unit):
    random = np.random.default_rng(0)
    y = random.normal(400, 40, 500) + random.exponential(120, 500)
    found = optimize.minimize(
        lambda p: -stats.exponnorm.logpdf(y, p[2] / p[1], p[0] - p[2], p[1]).sum(), [520, 40, 120]
    )
    fit = rx.glm("y ~ 1", {"y": y * unit}, "exgaussian")
    assert_close([*fit.coef, *fit.glance()[["sigma", "beta"]]], found.x * unit, 1e-4)


@pytest.mark.parametrize("fitter", [rx.glm, rx.glmer])
@pytest.mark.parametrize(
    ("left", "family", "simpler", "parameter"),
    [
        ("I(hits + 20)", "zero_inflated_negbinomial", "negbinomial", "zi"),
        ("time", "hurdle_gamma", "gamma", "hu"),
        ("share0", "zero_one_inflated_beta", "zero_inflated_beta", "coi"),
    ],
)
def test_a_chance_that_the_data_put_at_zero(fitter, left, family, simpler, parameter):
    formula = f"{left} ~ x" + (" + (1 | s)" if fitter is rx.glmer else "")
    fit, without = (fitter(formula, data(), name) for name in (family, simpler))
    assert fit.glance()[parameter] < 1e-8
    assert_close(fit.glance().log_lik, without.glance().log_lik, 0, 1e-5)
    assert_close(fit.tidy().iloc[:, :2], without.tidy().iloc[:, :2], 5e-3)


def test_a_tail_that_the_data_do_not_have():
    y = -special.ndtri(np.linspace(0.01, 0.99, 200) ** 1.2)
    fit = rx.glm("I(-y) ~ 1", {"y": y}, "exgaussian")
    assert_close(fit.tidy(), rx.lm("I(-y) ~ 1", {"y": y}).tidy(), 1e-3)


def test_extra_zeros_can_be_tested():
    fits = [rx.glm("k0 ~ x", data(), f) for f in ("poisson", "zero_inflated_negbinomial")]
    assert rx.anova(*fits).df.iloc[1] == 2


def test_a_quasi_family_has_no_aic():
    fit = rx.glm("k0 ~ x", data(), "quasipoisson")
    assert np.isnan(fit.glance().aic)
    assert "AIC" not in said(fit)


@pytest.mark.parametrize(
    ("left", "family", "message"),
    [
        ("share0", "beta", r"\d+ of 300 rows are not.*'zero_inflated_beta'"),
        ("I(1 - share0)", "Beta", "'zero_one_inflated_beta'"),
        ("I(1 - share0)", "zero_inflated_beta", "'zero_one_inflated_beta'"),
        ("I(100 * share)", "zero_one_inflated_beta", "Divide it.*/ 100"),
        ("time0", "gamma", r"\d+ of 300 rows are not.*'hurdle_gamma'"),
        ("time0", "lognormal", "'hurdle_lognormal'"),
        ("x", "hurdle_lognormal", "zero or more"),
        ("time0", "hurdle_poisson", "whole numbers"),
        ("rare", "beta_binomial", "Single trials"),
        ("time", "shifted_lognormal", "no regular maximum.*Use brm"),
        ("I(time0 * (g == 'a'))", "hurdle_gamma", "No finite estimate exists for g"),
        ("I(k0 * (g == 'a'))", "zero_inflated_poisson", "No finite estimate exists for g"),
    ],
)
def test_refusals(left, family, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.glm(f"{left} ~ g", data(), family)
