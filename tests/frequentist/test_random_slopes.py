"""The check for a missing random slope."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from benchmarks.refit_levels import experiment
from regressax.frequentist.checks.random_slopes import slope_tests
from tests.support import assert_close, grouped, said


def scores(fit):
    groupings = fit.design.recipe.groupings
    found = slope_tests(fit._model, fit._model.groups)
    return {(test.term.label, groupings[test.grouping].name): test for test in found}


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_the_score_is_about_the_f_test_of_separate_slopes(offset):
    data = grouped(x=lambda d: d.x + offset)
    lines = (rx.lm(f"y ~ {right}", grouped()) for right in ("x + factor(s)", "x * factor(s)"))
    found = scores(rx.lmer("y ~ x + (1 | s)", data))["x", "s"]
    assert_close(found.inflation, rx.anova(*lines).statistic.iloc[1], 0.05)


def test_only_slopes_that_the_design_allows_are_tested():
    fit = rx.lmer("y ~ x * arm + factor(item) + (1 | s) + (x | school)", grouped())
    assert {term for term, group in scores(fit) if group == "s"} == {"x"}
    assert ("x", "school") not in scores(fit)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_a_plain_slope_is_named_with_its_models_test(family):
    data = experiment(np.random.default_rng(1), family, 24, 40, slope_sd=1.5)
    fit = rx.glmer("y ~ c + arm + (1 | s)", data, family)
    fit.tidy(), fit.anova(), fit.glance()
    assert "_missing_slopes" not in vars(fit)
    wider = fit.update("y ~ c + arm + (1 + c | s)")
    with pytest.warns(rx.RegressaxWarning, match=r"c varies by s.*\(1 \+ c \| s\)"):
        summary, report = said(fit), fit.report()
    row = wider.tidy().loc["c"]
    assert f"{row.std_error:.3f}" in summary.partition("That model gives")[2]
    assert f"= {row.statistic:.2f}, p" in report.partition("The model that allows")[2]
    assert "random slope" not in said(wider)


def test_an_interactions_slope_brings_its_margins():
    rng, s = np.random.default_rng(1), np.repeat(np.arange(20), 24)
    a, b = np.arange(480) % 2 - 0.5, np.arange(480) // 2 % 2 - 0.5
    y = rng.normal(0, 3, 20)[s] * a * b + rng.normal(size=20)[s] + rng.normal(size=480)
    with pytest.warns(rx.RegressaxWarning, match=r"\(1 \+ a \+ b \+ a:b \| s\)"):
        rx.lmer("y ~ a * b + (1 | s)", {"y": y, "a": a, "b": b, "s": s}).summary()


def test_a_slope_that_changes_no_error_gets_no_warning():
    """Words differ in the effect of language, whose error is almost all from the speakers."""
    fit = rx.lmer("log(v1_duration) ~ language + (1 | speaker) + (1 | word)", rx.vowels())
    assert scores(fit)["language", "word"].p_value < 0.01
    assert "random slope" not in said(fit)


def test_scores_are_uniform_where_another_factor_takes_up_the_slopes():
    """`c` differs between the pupils of a school, whose own effects absorb most of it."""
    rng, pupil = np.random.default_rng(1), np.repeat(np.arange(120), 4)
    data, p_values = pd.DataFrame({"pupil": pupil, "school": pupil // 8, "c": pupil % 2}), []
    for _ in range(100):
        y = rng.normal(0, 2, 120)[pupil] + rng.normal(size=15)[pupil // 8] + rng.normal(size=480)
        fit = rx.lmer("y ~ c + (1 | school) + (1 | pupil)", data.assign(y=y))
        p_values.append(scores(fit)["c", "school"].p_value)
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


@pytest.mark.parametrize("varying", [0, 2])
def test_a_choice_is_checked_whichever_category_has_the_slope(varying):
    rng, s = np.random.default_rng(0), np.repeat(np.arange(16), 30)
    x, utility = np.arange(480) % 2 - 0.5, rng.gumbel(size=(480, 3))
    utility[:, 1] += rng.normal(0, 0.5, 16)[s]

    def fit():
        data = {"y": np.array(list("abc"))[utility.argmax(axis=1)], "x": x, "s": s}
        return rx.glmer("y ~ x + (1 | s)", data, "categorical", quadrature=1)

    assert "random slope" not in said(fit())
    utility[:, varying] += rng.normal(0, 2.5, 16)[s] * x
    with pytest.warns(rx.RegressaxWarning, match=r"x varies by s.*y ~ x \+ \(1 \+ x \| s\)"):
        assert "muc_x" in said(fit()).partition("That model gives")[2]
