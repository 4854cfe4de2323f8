"""Each level's own estimates, ratios, and tests against any value."""

import numpy as np
import pytest

import regressax as rx
from tests.support import assert_close, fixture, grouped, said, thinned

pytestmark = pytest.mark.filterwarnings("ignore:Singular fit")
R = fixture("further_tests")
SUMMARY = ["estimate", "std_error", "lower", "upper"]


def test_group_coefficients_are_lme4s_and_have_the_errors_of_predictions():
    data = thinned().assign(x=lambda rows: rows.x - rows.x.mean())
    fit = rx.lmer("y ~ x + f + arm + (1 + x | s)", data)
    table = fit.group_coefficients()
    assert_close(table.estimate, R["levels"]["coefficients"], rtol=1e-4)
    at_zero = fit.predict({"x": [0], "f": ["a"], "arm": ["c"], "s": [1]})
    assert_close(table[SUMMARY].iloc[0], at_zero[SUMMARY].iloc[0])


def test_group_coefficients_do_not_depend_on_how_the_formula_codes_a_factor():
    by_cells = rx.lmer("y ~ 0 + f + (0 + f | s)", grouped()).group_coefficients()
    coded = rx.lmer("y ~ f + (0 + f | s)", grouped(), contrasts="sum").group_coefficients()
    assert_close(coded[SUMMARY], by_cells[SUMMARY], rtol=1e-3)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ f + arm + (1 + f | s)", {"family": "gaussian"}),
        ("b ~ f + arm + (1 | s)", {"family": "binomial"}),
        ("r ~ f + arm + (1 | s)", {"family": "cumulative"}),
        ("y ~ f + arm + (1 | s)", {"family": "lognormal", "sigma": "~ (1 | s)"}),
    ],
)
def test_the_means_of_levels_are_their_predictions(formula, options):
    fit = rx.glmer(formula, data := grouped(), **options)
    rows = data.drop_duplicates(["s", "f"]).sort_values(["s", "f"])
    assert_close(fit.marginal_means("f", by="s").table[SUMMARY], fit.predict(rows)[SUMMARY])
    assert "its own arm" in said(fit.marginal_means("s"))
    assert len(fit.group_coefficients()) == len(fit.ranef())
    with pytest.raises(rx.RegressaxError, match="no tests between"):
        fit.marginal_means("s").pairwise()


def test_a_nested_level_has_the_effect_of_the_one_that_holds_it():
    fit = rx.lmer("y ~ 1 + (1 | school) + (1 | s)", data := grouped())
    assert_close(fit.marginal_means("s").table.estimate, fit.fitted.groupby(data.s).mean())


def test_tests_against_a_value_are_those_of_emmeans():
    means = rx.glm("b ~ x + f", thinned(), "binomial", tests="asymptotic").marginal_means("f")
    fit = rx.lm("y ~ x + f", thinned())
    pairs, plain = (fit.marginal_means("f").pairwise(adjust) for adjust in ("tukey", "none"))
    ours = {
        "chance": means.test(0.3),
        "above": means.test(0.3, "greater"),
        "below": pairs.test(side="less"),
        "equivalent": plain.test(margin=2),
        "not_inferior": plain.test(side="greater", margin=2),
    }
    for name, tests in ours.items():
        assert_close(tests.table.p_value, R["nulls"][name], rtol=1e-5)
    assert "above -2 and below 2" in said(ours["equivalent"].report())
    with pytest.raises(rx.RegressaxError, match="can never be 0"):
        means.test()


@pytest.mark.parametrize("compare", ["difference", "ratio", "odds_ratio"])
def test_a_test_agrees_with_the_interval(compare):
    fit = rx.glmer("b ~ x + arm + (1 | s)", thinned(), "binomial")
    pair = fit.marginal_means("arm").pairwise(compare=compare)
    assert_close(pair.test().table.p_value, pair.table.p_value, rtol=1e-6)
    assert_close(pair.test(pair.table.upper[0], "less").table.p_value, 0.025, rtol=1e-5)


def test_odds_ratios(tmp_path):
    fit = rx.glmer("r ~ x + arm + (1 | s)", thinned(), "cumulative")
    plain, ratios = fit.tidy(), fit.tidy(exponentiate=True)
    ends = ["estimate", "lower", "upper"]
    assert_close(ratios.loc[["x", "armt"], ends], np.exp(plain.loc[["x", "armt"], ends]))
    assert_close(ratios.iloc[:3], plain.iloc[:3])
    assert_close(ratios.p_value, plain.p_value)
    rx.export(fit, tmp_path / "table.md", exponentiate=True)
    text = (tmp_path / "table.md").read_text(encoding="utf-8")
    assert "Odds ratio" in text and f"{ratios.estimate['armt']:.2f}" in text
    with pytest.raises(rx.RegressaxError, match="is no ratio"):
        rx.lm("y ~ x", grouped()).tidy(exponentiate=True)


def test_a_posterior_has_them_too():
    fit = rx.brm("k ~ x + (1 | s)", grouped(), family="poisson", seed=1)
    means = fit.marginal_means("s", at={"x": 0}, scale="link")
    assert_close(fit.group_coefficients()[SUMMARY[2:]], means.table[SUMMARY[2:]])
    assert_close(means.test(2, "greater").table.post_prob, (means.draws > 2).mean())
    assert len(means.versus().table) == 11
    assert_close(fit.tidy(exponentiate=True).upper["x"], np.exp(fit.tidy().upper["x"]))
