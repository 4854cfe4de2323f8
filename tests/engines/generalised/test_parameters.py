"""Formulas for a family's other parameters, against tests/r/parameters.R and mathematics."""

import numpy as np
import pandas as pd
import pytest

import regressax as rx
from tests.support import assert_close, fixture, said


def data():
    return pd.DataFrame(fixture("parameters")["data"])


@pytest.mark.parametrize(
    "case", fixture("parameters")["formulas"], ids=lambda c: f"{c['formula']} {c['parameters']}"
)
def test_against_glmmtmb(case):
    fitter, as_r = (rx.glmer, {"quadrature": 1}) if case["sds"] else (rx.glm, {})
    options = {"tests": "asymptotic", **as_r, **case["parameters"]}
    fit = fitter(case["formula"], data(), case["family"], **options)
    assert -1e-5 < fit.glance().log_lik - case["log_lik"] < 1e-3
    assert_close(fit.tidy().estimate, case["estimate"], 1e-4, 2e-4)
    assert_close(fit.tidy().std_error, case["std_error"], 2e-3)
    if case["sds"]:
        assert_close(np.sort(fit.varcorr().estimate), case["sds"], 2e-3)


@pytest.mark.parametrize("case", fixture("parameters")["quadrature"], ids=lambda c: c["points"])
def test_quadrature_against_lme4_and_clmm(case):
    few = data().query("trial <= 4")
    fit = rx.glmer(case["formula"], few, case["family"], quadrature=case["points"])
    assert_close(fit.glance().log_lik, case["log_lik"], 0, 1e-4)
    assert_close([*fit.coef, *fit.varcorr().estimate], [*case["estimate"], case["sd"]], 1e-3, 1e-4)


def test_each_group_with_its_own_mean_and_sigma():
    fit = rx.glm("y ~ 0 + g", data(), "gaussian", sigma="~ 0 + g")
    by_group = data().groupby("g").y
    assert list(fit.coef.index) == ["ga", "gb", "sigma_ga", "sigma_gb"]
    assert_close(fit.coef, [*by_group.mean(), *np.log(by_group.std(ddof=0))], 1e-7)
    assert "log(sigma) ~ 0 + g" in said(fit)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_responses_units_and_offset_do_not_matter(unit):
    def fit(rows):
        return rx.glmer("y ~ x + (1 | s)", rows, "gaussian", sigma="~ g + (1 | s)").tidy()

    plain, moved = fit(data()), fit(data().assign(y=lambda d: unit * (d.y + 1e5)))
    assert_close(moved.p_value[["x", "sigma_gb"]], plain.p_value[["x", "sigma_gb"]], 1e-3)


def test_effects_may_be_correlated_across_parameters():
    apart = rx.glmer("y ~ x + (1 | s)", data(), "gaussian", sigma="~ (1 | s)")
    together = apart.update("y ~ x + (1 | p | s)", sigma="~ (1 | p | s)")
    assert together.varcorr().index[-1] == "cor_s__Intercept__sigma_Intercept"
    table = rx.anova(apart, together)
    assert table.df.iloc[1] == 1
    assert table.log_lik.iloc[1] >= table.log_lik.iloc[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": "~ x"}, "no `shape`.*`sigma`"),
        ({"sigma": 2}, "is a formula"),
        ({"sigma": "~ x + I(2 * x)"}, r"formula for sigma, I\(2 \* x\)"),
        ({"sigma": "~ (1 | s)"}, "Use glmer"),
        ({"sigma": "~ x", "weights": "trial"}, "leave out `weights`"),
        ({"sigma": "~ I(s == 1 & trial == 1)"}, "No finite estimate exists for sigma"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.glm("y ~ I(s == 1 & trial == 1)", data(), "gaussian", **options)


@pytest.mark.parametrize("seed", range(4))
def test_light_tails_put_a_student_fit_at_its_normal_limit(seed):
    rng, s = np.random.default_rng(seed), np.arange(120) // 10
    rows = {"s": s, "y": rng.normal(size=12)[s] + rng.uniform(-1, 1, 120)}
    fit, normal = rx.glmer("y ~ (1 | s)", rows, "student"), rx.lmer("y ~ (1 | s)", rows, reml=False)
    assert fit.glance().nu == np.inf
    assert_close(fit.glance()[["log_lik", "sigma"]], normal.glance()[["log_lik", "sigma"]], 1e-5)
