"""Formulas and calls that R's users type: each works as there, or names the right call."""

import numpy as np
import pytest

import regressax as rx
from tests.support import assert_close, grouped

M = grouped()


def test_a_model_may_have_no_coefficient():
    """The sum of squares between balanced groups is then about zero, and has one more df."""
    fit, rows = rx.lmer("y ~ 0 + (1 | s)", M), M.groupby("s").y
    variance = (rows.mean() ** 2).mean() - rows.var().mean() / 6
    assert_close(fit.varcorr().estimate, np.sqrt(variance), rtol=1e-5)
    assert fit.tidy().empty
    counts = rx.glmer("k ~ 0 + (1 | s)", M, family="poisson")
    for each in (fit, counts):
        assert "12 levels of s" in each.report()
        assert len(each.predict()) == 72


def test_a_lone_group_term_needs_no_brackets():
    bare, bracketed = (rx.lmer(text, M) for text in ("y ~ 1 | s", "y ~ 1 + (1 | s)"))
    assert_close(bare.tidy(), bracketed.tidy())
    assert bare.update(". ~ . + x").formula == "y ~ x + (1 | s)"
    with pytest.warns(rx.RegressaxWarning, match="the only coefficient is the intercept"):
        assert rx.lmer("y ~ x + 1 | s", M).coef.index.tolist() == ["(Intercept)"]


def test_a_comparison_is_a_factor_under_rs_names(tmp_path):
    fit = rx.lm("y ~ x * (x > 2)", M)
    assert fit.coef.index.tolist() == ["(Intercept)", "x", "x > 2TRUE", "x:x > 2TRUE"]
    assert_close(fit.coef, rx.lm("y ~ x * I(x > 2)", M).coef)
    assert_close(fit.update(". ~ . + arm").coef, rx.lm("y ~ x * I(x > 2) + arm", M).coef)
    assert "the interaction of x and x > 2" in fit.anova().report()
    assert_close(rx.lm("y ~ x > 2", M).coef, rx.lm("y ~ (!(x <= 2) & x < 99)", M).coef)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rx.lm("y ~ mo(x)", M), "Monotonic effects are not supported"),
        (lambda: rx.lm("y ~ x + Error(s)", M), "Use lmer"),
        (lambda: rx.glmer("b ~ (1 | s)", M, family="binomial", nAGQ=5), "`quadrature`"),
        (lambda: rx.lmer("y ~ (1 | s)", M).plot_ranef("s"), r"plot_ranef\(group="),
        (
            lambda: rx.lmer("y ~ (1 | s)", M).conditional_effects("s"),
            r"grouping factor.*\.marginal_means",
        ),
        (lambda: rx.lmer("y ~ x + (1 | s)", M).slopes("x", at={"s": 1}), "grouping factor"),
    ],
)
def test_a_message_names_the_right_call(call, message):
    with pytest.raises(rx.RegressaxError, match=message):
        call()
