"""Results in a paper's words."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from regressax.present.prose.apa import shared_decimals
from tests.support import grouped, toy

VOWELS = "log(v1_duration) ~ language + c2_phonation + (1 + c2_phonation | speaker) + (1 | word)"


@pytest.fixture(scope="module")
def vowels():
    return rx.lmer(VOWELS, rx.vowels())


def test_a_report_speaks_on_the_responses_own_scale(vowels):
    row = vowels.tidy().loc["c2_phonationvoiceless"]
    drop, most, least = (
        f"{-100 * np.expm1(row[end]):.0f}%" for end in ("estimate", "lower", "upper")
    )
    report = vowels.report()
    assert (
        f"The geometric mean of v1_duration was {drop} lower for voiceless than for voiced "
        f"(95% confidence interval [-{most}, -{least}], "
        f"t({row.df:.2f}) = {row.statistic:.2f}, p = .039)"
    ) in report
    assert "17 levels of speaker and 27 levels of word" in report
    assert "c2_phonationvoiceless" not in report


def test_standard_deviations_and_correlations_are_explained(vowels):
    said, sd = vowels.explain(), vowels.varcorr().estimate
    assert list(said) == [*vowels.tidy().index, *sd.index, "sigma"]
    low, high = np.exp(vowels.coef.iloc[0] + 1.96 * sd["sd_word__Intercept"] * np.array([-1, 1]))
    assert f"v1_duration is from {low:.3g} to {high:.3g}" in said["sd_word__Intercept"]
    assert "all but unrelated" in said["cor_speaker__Intercept__c2_phonationvoiceless"]


def test_a_report_has_no_raw_names_and_points_to_no_table():
    fit = rx.lm("y ~ factor(s) + factor(t) + factor(item) + ns(x, 3)", grouped())
    report, test = fit.report(), fit.anova(2).loc["ns(x, 3)"]
    assert "The factor t had treatment coding" in report
    assert "for s = 2 than for s = 1" in report
    assert (
        f"curve (F({test.df:.0f}, {fit.glance().df_residual:.0f}) = {test.statistic:.2f}" in report
    )
    assert not re.search(r"table|factor factor|\)\d", report)


def test_a_report_leaves_out_what_an_aliased_column_entangles():
    report = rx.lm("y ~ a * b", toy().drop(4)).report()
    assert "for b = v than for b = u when a = p" in report
    assert "for a = q" not in report
    assert "We leave out coefficients of a and a by b, because the data lack" in report


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ((1.5, 0.8712, 2.1288), ["1.50", "0.87", "2.13"]),
        ((4201.75, 4116.4, 4287.1), ["4202", "4116", "4287"]),
        ((-0.00001, -0.0123, 0.0122), ["0.000", "-0.012", "0.012"]),
    ],
)
def test_an_estimate_and_its_interval_share_their_decimals(numbers, expected):
    assert shared_decimals(*numbers) == expected


def test_anova_tables_and_comparisons():
    fit = rx.lm("y ~ f * arm", grouped())
    by_f, cells = (grouped().groupby(by).y for by in ("f", ["f", "arm"]))
    f = 24 * by_f.mean().var() / cells.var().mean()  # as the design is balanced
    apa = f"for f, F(2, 66) = {f:.2f}, p = {stats.f.sf(f, 2, 66):.3f}".replace("= 0.", "= .")
    assert f"{apa}, partial η² = .03" in fit.anova(3).report()
    assert "for the interaction of f and arm, F(2, 66)" in fit.anova().report()
    compared = rx.anova(rx.lm("y ~ a", toy()), rx.lm("y ~ a + x", toy())).report()
    assert compared == "Comparing y ~ a with y ~ a + x gave F(1, 5) = 33.52, p = .002."
    small, large = (rx.lmer(f"y ~ {right} + (1 | s)", grouped()) for right in ("1", "x"))
    assert "F(1, 59) = 40.11, p < .001" in rx.anova(small, large).report()
    large = large.update(tests="asymptotic")
    assert "χ²(1) = 31.12, p < .001" in rx.anova(small, large).report()


def test_means_contrasts_and_t_tests():
    test = stats.ttest_ind(*(rows.y for _, rows in toy().groupby("a")))
    apa = f"t(6) = {test.statistic:.2f}, p = {test.pvalue:.3f}".replace("= 0.", "= .")
    lower, upper = test.confidence_interval()
    means = rx.lm("y ~ a", toy()).marginal_means("a")
    assert "6.8 for a = p (95% CI [" in means.report()
    assert f"-2.2 for p - q (95% CI [{lower:.1f}, {upper:.1f}], {apa})" in means.pairwise().report()
    assert apa in rx.t_test("y ~ a", toy(), var_equal=True).report()
    assert "95% CI [-∞, " in rx.t_test("y ~ a", toy(), alternative="less").report()


def test_a_comparison_names_its_variable_and_a_condition_is_bracketed():
    fit = rx.lm("y ~ a * I(x > 4)", toy())
    assert "difference in y across a was" in fit.marginal_means("a").pairwise().report()
    assert "for (x > 4) = TRUE than for (x > 4) = FALSE" in fit.report()
    assert ") (95%" not in fit.report()


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (1 | s)"])
def test_a_bootstrap_reports_its_own_intervals(formula):
    boot = (rx.lmer if "|" in formula else rx.lm)(formula, grouped()).bootstrap(50, seed=1)
    lower, upper = boot.tidy(0.9).loc["x", ["lower", "upper"]]
    assert f"(90% confidence interval [{lower:.2f}, {upper:.2f}])" in boot.report(0.9)
    assert re.search("90% .*intervals from 50 bootstrap refits", boot.report(0.9))


def test_a_one_sided_claim_on_draws_names_its_own_level():
    post = rx.brm("y ~ x", toy(), seed=1)
    assert "with 90% credible intervals" in str(post.hypothesis("x > 0"))
    assert "95% (90% if one-sided)" in str(post.hypothesis(["x > 0", "x = 1"]))


def test_a_claim_far_in_the_tail_is_reported_with_its_ratio():
    post = rx.brm("y ~ x", grouped(y=lambda d: d.y + d.x), prior={"b": "normal(0, 2)"}, seed=1)
    report = " ".join(post.hypothesis("x = 0").report().split())
    ratio = re.search(r"evidence ratio (\S+), posterior probability < \.01", report)[1]
    assert float(ratio) == pytest.approx(post.bayes_factor("x").bf01, rel=0.01, abs=0)


def test_simple_effects():
    tests = rx.lm("y ~ f * arm", grouped()).marginal_means("f", by="arm").pairwise().joint_test()
    assert f"for arm = c, F(2, 66) = {tests.statistic[0]:.2f}, p = ." in tests.report()


def test_the_report_of_four_factors_is_short_and_follows_up_their_interaction():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(product(range(20), *[(-0.5, 0.5)] * 4), columns=list("sabce"))
    data["y"] = rng.normal(size=320) + rng.normal(size=20)[data.s] + data.a * (1 + 2 * data.b)
    method, findings, variation = (
        rx.lmer("y ~ a * b * c * e + (1 | s)", data).report().split("\n\n")
    )
    assert len(f"{method} {findings} {variation}".split()) < 400
    low, high = data[data.b > 0].groupby("a").y.mean()
    assert f"was {high - low:.2f} higher for a = 0.5 than for a = -0.5 when b = 0.5" in findings
    assert variation.startswith("Across the levels of s")


def test_a_curves_report_describes_it():
    data = grouped(y=lambda d: d.y - (d.x - 3) ** 2)
    report = rx.lm("y ~ poly(x, 2)", data).conditional_effects("x").report()
    square, slope, _ = np.polyfit(data.x, data.y, 2)
    shape = re.match(r"The estimated y rose from .* to \S+ at x = (\S+) .*, then fell to", report)
    assert float(shape[1]) == pytest.approx(-slope / (2 * square), abs=0.03)
    assert len(report.split()) < 60
    data = grouped(y=lambda d: d.y + 2 * d.x * (d.arm == "t"))
    gaps = rx.lm("y ~ x * arm", data).conditional_effects("x:arm").pairwise()
    start = gaps.table.x[gaps.table.p_value < 0.05].min()
    assert f"left out 0 for x from {start:.4g} to 5" in gaps.report()


def test_compared_models_are_numbered_and_a_test_on_no_df_is_explained():
    table = rx.anova(*(rx.lm(formula, grouped()) for formula in ("y ~ f", "y ~ 0 + f")))
    assert table.index.tolist() == ["Model 1", "Model 2"]
    assert "Model 2: y ~ 0 + f" in str(table)
    assert "on 0 degrees of freedom has no test" in table.report()
