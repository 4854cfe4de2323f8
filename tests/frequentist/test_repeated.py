"""`aov` against afex and emmeans, on an unbalanced design with a subject who lacks a cell."""

import pickle

import numpy as np
import pandas as pd
import pytest

import regressax as rx
from tests.support import assert_close, fixture, said

R = fixture("repeated")
TRIALS = pd.DataFrame(R["data"])
MIXED = "rt ~ group + Error(id / (a * b))"
pytestmark = pytest.mark.filterwarnings("ignore:1 subject had an empty cell")


@pytest.mark.parametrize("case", R["anovas"], ids=lambda c: f"{c['formula']} {c['correction']}")
def test_tests_and_effect_sizes_are_afexs(case):
    fit = rx.aov(case["formula"], TRIALS.sample(frac=1, random_state=1))
    table = fit.anova(case["type"], correction=case["correction"], observed=case["observed"])
    assert table.index.tolist() == case["term"]
    for column in table:
        assert_close(table[column], case[column], rtol=1e-7)


def test_means_comparisons_and_simple_effects_are_emmeanss():
    fit = rx.aov(MIXED, TRIALS)
    pairs = fit.marginal_means("a", by="group").pairwise()
    found = {
        "a": fit.marginal_means("a"),
        "pairs": pairs,
        "groups": fit.marginal_means("group", by="b").pairwise(),
        "trends": fit.marginal_means("b").contrast("polynomial"),
    }
    for name, estimates in found.items():
        for column in estimates.table.columns.intersection(list(R["means"][name])):
            assert_close(estimates.table[column], R["means"][name][column], rtol=1e-5, atol=1e-7)
    assert_close(pairs.joint_test().statistic, R["simple"]["statistic"], atol=1e-3)


def test_sphericity_is_cars():
    table = rx.aov(MIXED, TRIALS).sphericity()
    for column, expected in R["sphericity"].items():
        assert_close(table[column], expected, rtol=1e-7)


@pytest.mark.parametrize(
    "formula",
    [
        "rt ~ group + (a * b | id)",
        "rt ~ a * group * factor(b) + Error(factor(id) / (a * factor(b)))",
        "rt ~ group + a + Error(id / a * b)",
    ],
)
def test_other_spellings(formula):
    assert_close(
        rx.aov(formula, TRIALS, contrasts="treatment").anova(), rx.aov(MIXED, TRIALS).anova()
    )


def test_without_subjects_it_is_the_ordinary_anova():
    ours, plain = (f("log(rt) ~ group * a + age", TRIALS).anova() for f in (rx.aov, rx.lm))
    columns = ["df", "statistic", "p_value", "partial_eta_sq"]
    assert_close(ours[columns], plain.loc[ours.index, columns])


def test_it_says_what_became_of_the_trials():
    with pytest.warns(rx.RegressaxWarning, match="'6'. lmer would keep them"):
        fit = rx.aov(MIXED, TRIALS.assign(rt=TRIALS.rt.mask(TRIALS.index == 0)))
    for text in (said(fit), fit.report()):
        assert (
            "3 \N{MULTIPLICATION SIGN} 3 \N{MULTIPLICATION SIGN} 4 mixed ANOVA of rt on 16" in text
        )
        assert (
            f"The {(TRIALS.id != 6).sum() - 1} trials were averaged for each id in each of 12"
            in text
        )
        assert "We dropped 1 row" in text
        assert "1 subject with an empty cell (id 6)" in text


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        (MIXED, TRIALS.assign(id=TRIALS.id // 3), "give every subject its own id"),
        ("rt ~ a * b + Error(id / a)", TRIALS, r"write Error\(id / \(a \* b\)\)"),
        ("rt ~ 1 + Error(id / group)", TRIALS, "belongs outside Error"),
        ("rt ~ (1 | id) + (1 | b)", TRIALS, "For subjects and items, use lmer"),
        ("rt ~ log(b) + Error(id / b)", TRIALS, "takes only as they are"),
        ("rt ~ Error(id / cut(b, 2))", TRIALS, "are columns"),
        ("rt ~ Error(id / a)", TRIALS[TRIALS.id == 1], "With 1 subject"),
        ("rt ~ Error(subject / a)", TRIALS, "Unknown column"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*empty cell")
def test_refusals(formula, data, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.aov(formula, data)


def test_codes_between_subjects_get_a_warning():
    with pytest.warns(rx.RegressaxWarning, match=r"write factor\(code\)"):
        rx.aov("rt ~ code + Error(id / a)", TRIALS.assign(code=TRIALS.id % 3))


def test_the_plot_has_subjects_means_and_afexs_within_subject_intervals():
    ax = rx.aov(MIXED, TRIALS).plot("a:b")
    drawn = [c for c in ax.collections if hasattr(c, "get_segments")]
    margins = [np.ptp(segment[:, 1]) / 2 for lines in drawn for segment in lines.get_segments()]
    expected = pd.DataFrame(R["within"]).sort_values(["b", "a"]).margin
    assert_close(margins, expected)
    points = np.concatenate([c.get_offsets()[:, 1] for c in ax.collections if c not in drawn])
    assert_close(
        np.sort(points), np.sort(TRIALS.query("id != 6").groupby(["id", "a", "b"]).rt.mean())
    )


def test_any_fits_plot_can_show_subjects_means():
    ax = rx.lm("log(rt) ~ a", TRIALS).marginal_means("a", scale="original").plot(points="id")
    means = np.exp(np.log(TRIALS.rt).groupby([TRIALS.id, TRIALS.a]).mean())
    assert_close(np.sort(ax.collections[1].get_offsets()[:, 1]), np.sort(means))


def test_it_has_what_other_fits_have(tmp_path):
    fit = rx.aov("log(rt) ~ group + Error(id / a)", TRIALS)
    means = np.log(TRIALS.rt).groupby([TRIALS.group, TRIALS.id, TRIALS.a]).mean()
    expected = np.exp(means.groupby(["group", "a"]).mean().groupby("a").mean())
    assert_close(fit.marginal_means("a", scale="original").table.estimate, expected)
    fit.save(tmp_path / "fit.nc")
    for copy in (rx.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert (copy.report(), str(copy)) == (fit.report(), str(fit))
        assert_close(copy.update().anova(), fit.anova())
    assert "age:a" in fit.update(". ~ . + age").anova().index
    rx.export(fit, tmp_path / "table.md")
    assert "Generalised η²" in (tmp_path / "table.md").read_text("utf-8")
    fit.plot_diagnostics()
    assert len(fit.explain()) == len(fit.tidy()) == len(fit.vcov()) == 9

    residuals = fit.residuals.to_numpy().reshape(17, 3)
    noise = (fit.simulate(500, seed=1) - fit.fitted).to_numpy().reshape(-1, 3)
    assert_close(np.cov(noise.T), residuals.T @ residuals / 14, rtol=0.1)
