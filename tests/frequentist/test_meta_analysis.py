"""`y | se(s)`, against metafor and direct integration."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from tests.support import assert_close, fixture, said

POOLED = "d | se(s) ~ 1 + (1 | study)"
NESTED = "d | se(s) ~ age + (1 | paper/study)"


def data():
    return pd.DataFrame(fixture("meta_analysis")["data"])


def test_precise_studies_have_the_prediction_interval_of_a_normal_sample():
    few = data().head(5).assign(s=1e-3)
    margin = stats.t.ppf(0.975, 4) * few.d.std() * np.sqrt(1 + 1 / 5)
    found = rx.lmer(POOLED, few).heterogeneity().loc["prediction", ["lower", "upper"]]
    assert_close(found - few.d.mean(), [-margin, margin], 1e-3)


@pytest.mark.parametrize("case", fixture("meta_analysis")["cases"])
def test_against_metafor(case):
    tests = "asymptotic" if case["test"] == "z" else None
    formula = f"d | se(s) ~ {case['right']} + (1 | study)"
    fit = rx.lmer(formula, data(), reml=case["reml"], tests=tests)
    for column in ("estimate", "std_error", "p_value"):
        assert_close(fit.tidy()[column], case[column], 1e-5)
    table = fit.heterogeneity()
    assert_close(table.estimate[["tau", "i_squared"]], [case["tau"], case["i_squared"]], 1e-5)
    lower, upper = table.loc["prediction", ["lower", "upper"]]
    if tests:
        assert_close([lower, upper], case["prediction"], 1e-5)
    else:  # metafor takes tau as known
        assert lower < case["prediction"][0] < case["prediction"][1] < upper
    assert_close(fit.glance()[["q", "p_q"]], [case["q"], case["p_q"]])
    assert_close(fit.ranef().estimate, case["effects"], 1e-4)
    if not case["reml"]:
        assert_close(fit.glance().log_lik, case["log_lik"])


def test_effects_nested_in_papers():
    fit, theirs = rx.lmer(NESTED, data(), tests="asymptotic"), fixture("meta_analysis")["nested"]
    for column in ("estimate", "std_error"):
        assert_close(fit.tidy()[column], theirs[column], 1e-4)
    assert_close(sorted(fit.varcorr().estimate), sorted(theirs["sd"]), 1e-4)
    assert_close(rx.lmer(NESTED, data()).tidy().df["age"], 24 - 9 - 1)


def test_equal_errors_give_the_t_test():
    fit, theirs = rx.lmer(POOLED, data().assign(s=0.1)), stats.ttest_1samp(data().d, 0)
    assert_close(fit.tidy().iloc[0][["statistic", "p_value"]], theirs[:2], 1e-6)


def test_words_plots_and_files(tmp_path):
    fit = rx.lmer(NESTED, data())
    share = f"I² = {100 * fit.heterogeneity().estimate['i_squared']:.0f}%"
    assert share in said(fit.summary())
    assert share in said(fit.report())
    assert "Knapp and Hartung" in said(fit.report())
    assert "sigma" not in said(fit.explain())
    assert len(fit.plot_forest().get_yticklabels()) == 24 + 2
    fit.plot_diagnostics()
    fit.conditional_effects("age").plot(points=True)
    rx.export(fit, tmp_path / "table.md")
    fit.save(tmp_path / "fit.nc")
    assert str(rx.load(tmp_path / "fit.nc").summary()) == str(fit.summary())
    assert_close(
        rx.anova(fit.update(". ~ . - age"), fit).p_value.iloc[1], fit.tidy().p_value["age"]
    )
    spread = np.sqrt(data().s ** 2 + np.sum(fit.varcorr().estimate ** 2))
    assert_close(fit.simulate(4000, seed=1).std(), spread, 0.06)


def test_a_posterior_against_integration():
    few = data()[:6]
    prior = {"Intercept": "normal(0, 1)", "sd": "normal(0, 0.5)"}
    post = rx.brm(POOLED, few, prior=prior, seed=1, draws=2500)
    mean, tau = np.meshgrid(np.linspace(-2, 3, 500), np.arange(0.002, 3, 0.004))
    spread = np.hypot(tau[..., None], few.s.to_numpy())
    density = stats.norm.pdf(few.d.to_numpy(), mean[..., None], spread).prod(axis=-1)
    density *= stats.norm.pdf(mean) * stats.norm.pdf(tau, 0, 0.5)
    exact = [np.average(value, weights=density) for value in (mean, tau)]
    assert list(post.tidy().index) == ["Intercept", "sd_study__Intercept"]
    assert_close(post.heterogeneity().estimate[["mean", "tau"]], exact, 0, 0.012)
    assert "prediction interval" in said(post.report())
    post.plot_forest()
    post.pp_check()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rx.lm("d | se(s) ~ age", data()), "lmer and brm"),
        (lambda: rx.glmer(POOLED, data(), "student"), "lmer and brm"),
        (lambda: rx.lmer("d | se(s) ~ age", data()), r"\(1 \| study\)"),
        (lambda: rx.lmer(POOLED, data().assign(s=data().s - 0.1)), "positive"),
        (lambda: rx.lmer(POOLED, data(), weights="age"), "Leave out `weights`"),
        (lambda: rx.lmer(POOLED, data(), tests="kenward-roger"), "meta-analysis has no"),
        (lambda: rx.lmer(POOLED, data()).tidy(method="profile"), "meta-analysis has no"),
        (lambda: rx.lmer(POOLED, data()).bootstrap(10), "meta-analysis has no"),
        (lambda: rx.lmer(POOLED, data()).power({"(Intercept)": 0.5}), "meta-analysis has no"),
        (lambda: rx.lmer(POOLED, data()).influence("study"), "meta-analysis has no"),
        (lambda: rx.brm(POOLED, data(), family="poisson"), "Leave out `family`"),
        (
            lambda: rx.lmer(POOLED, data()).predict(
                {"age": [1]}, interval="prediction", groups="new"
            ),
            "standard errors",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(rx.RegressaxError, match=message):
        call()
