"""Default Bayes factors, against R's BayesFactor and against integrals that are written out."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, linalg, special, stats

import regressax as rx
from tests.support import assert_close, fixture, grouped

R = fixture("bayes_factor")
CELLS = pd.DataFrame(R["cells"])
DATA = grouped().drop([1, 10, 11, 39, 62])
TESTS = {
    "one": (lambda **side: rx.t_test("y ~ 1", DATA, mu=12.2, **side), "medium"),
    "two": (lambda **side: rx.t_test("y ~ arm", DATA, **side), "wide"),
    "paired": (lambda **side: rx.t_test("Pair(w, t) ~ 1", DATA, **side), 0.3),
    "correlation": (lambda **side: rx.cor_test("~ x + y", DATA, **side), "medium"),
    "small_correlation": (lambda **side: rx.cor_test("~ k + y", DATA[:8], **side), 1),
}
WITHIN = "y ~ a * b + Error(s / (a * b))"
TERMS = {
    "regression": (rx.lm, "y ~ x + k + w", DATA, {}),
    "wide_regression": (rx.lm, "y ~ x + k", DATA, {"scale": 1}),
    "one_way": (rx.aov, "y ~ f", DATA, {"scale": "wide"}),
    "factorial": (rx.lm, "y ~ f * arm", DATA, {}),
    "ancova": (rx.lm, "y ~ f + x", DATA, {}),
    "separate_slopes": (rx.lm, "y ~ arm * x", DATA, {}),
    "crossed": (rx.lmer, "y ~ f + x + (1 | s) + (1 | item)", DATA, {}),
    "slopes": (rx.lmer, "y ~ f + arm + (f | s)", DATA, {}),
    "repeated": (rx.aov, WITHIN, CELLS, {}),
    "intercepts": (rx.aov, WITHIN, CELLS, {"slopes": False}),
    "mixed": (rx.aov, "y ~ arm * a * b + Error(s / (a * b))", CELLS, {}),
}


@pytest.mark.parametrize("side", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("name", TESTS)
def test_t_tests_and_correlations(name, side):
    (test, scale), expected = TESTS[name], R["tests"][name][side][0]
    # For one side of a correlation, BayesFactor takes Jeffreys's approximation to the likelihood.
    close = 0.01 if "correlation" in name and side != "two-sided" else 1e-3
    assert test(alternative=side).bayes_factor(scale=scale).log_bf10 == pytest.approx(
        expected, abs=close
    )


@pytest.mark.filterwarnings("ignore::regressax.RegressaxWarning")
@pytest.mark.parametrize("name", TERMS)
def test_every_term(name):
    function, formula, data, options = TERMS[name]
    table = function(formula, data).bayes_factor(**options)
    assert set(table.index) == set(R["terms"][name])
    for term, (expected, error) in R["terms"][name].items():
        assert table.error[term] < 0.004
        assert (
            abs(table.log_bf10[term] - expected) < 4.5 * np.hypot(error, table.error[term]) + 1e-4
        )


def by_strata(y, without):
    """log p(y) of subjects by within factors, up to a constant, by quadrature.

    Given sigma, each term's contrasts are independent of the others', with a variance of their own
    for the subjects' mean, and another for what is left.
    """
    subjects, *shape = y.shape
    u, step = np.linspace(-14, 26, 101, retstep=True)
    log_sigmas = np.linspace(-2, 1, 121)[:, None, None]

    def mixed(logs, scale):
        prior = stats.invgamma(0.5, scale=scale**2 / 2).logpdf(np.exp(u)) + u + np.log(step)
        return special.logsumexp(logs + prior, axis=-1)

    def normal(squares, df, ratio):
        return -df * (log_sigmas + np.log(ratio) / 2) - squares / np.exp(2 * log_sigmas) / ratio / 2

    total = 0
    for term in itertools.product([False, True], repeat=len(shape)):
        scores, cells = y, 1
        for size, is_in in zip(shape, term, strict=True):
            rows = linalg.helmert(size, full=True)[slice(1, None) if is_in else slice(1)]
            scores, cells = np.moveaxis(scores, 1, -1) @ rows.T, cells * (1 if is_in else size)
        df, mean = scores[0].size, scores.mean(axis=0)
        slopes = 1 + cells * np.exp(u)[:, None] * (not all(term))
        logs = normal(np.sum((scores - mean) ** 2), df * (subjects - 1), slopes)[..., 0]
        if any(term):
            effects = cells * subjects * np.exp(u) * (term != without)
            logs = logs + mixed(normal(subjects * np.sum(mean**2), df, slopes + effects), 0.5)
        total = total + mixed(logs, 1)
    return special.logsumexp(total)


@pytest.mark.parametrize("size", [0.3, 3])
def test_repeated_measures_are_within_a_percent_of_quadrature(size):
    rng, (s, a, b, c) = np.random.default_rng(0), np.indices((40, 2, 2, 3))
    y = rng.normal(size=40)[s] + rng.normal(size, 0.5, 40)[s] * a + rng.normal(0.1 * c)
    data = {name: values.ravel() for name, values in zip("sabcy", (s, a, b, c, y), strict=True)}
    table, whole = (
        rx.aov("y ~ a * b * c + Error(s / (a * b * c))", data).bayes_factor(),
        by_strata(y, ()),
    )
    for label, row in table.iterrows():
        expected = whole - by_strata(y, tuple(name in label for name in "abc"))
        assert abs(row.log_bf10 - expected) < min(0.01, 4.5 * row.error)


def test_a_side_that_the_data_contradict_against_the_noncentral_t():
    test = rx.t_test("y ~ 1", DATA, mu=11.5, alternative="less")
    root, prior = np.sqrt(len(DATA)), stats.halfcauchy(scale=0.5**0.5)
    mean = integrate.quad(
        lambda d: stats.nct.pdf(test.statistic, test.df, -d * root) * prior.pdf(d), 0, 0.3
    )[0]
    assert test.bayes_factor().bf10 == pytest.approx(
        mean / stats.t.pdf(test.statistic, test.df), rel=1e-4
    )


def test_the_two_sides_average_to_both_at_any_size():
    x = np.random.default_rng(0).normal(size=(2, 200_000))
    data = {"x": x[0], "y": 1 + x[0] + x[1]}
    for function, formula in [(rx.t_test, "y ~ 1"), (rx.cor_test, "~ x + y")]:
        both, less, greater = (
            function(formula, data, alternative=side).bayes_factor()
            for side in ("two-sided", "less", "greater")
        )
        assert -20 < less.log_bf10 < -10
        assert greater.log_bf10 - np.log(2) == pytest.approx(both.log_bf10, abs=1e-6)
        assert both.bf10 == np.inf
        assert f"e{int(both.log_bf10 / np.log(10))}," in both.report()


def test_kendalls_tau_has_van_doorns_factor():
    data = DATA[:20].assign(x=np.arange(20))
    tau, n = stats.kendalltau(data.x, data.y).statistic, 20
    z = tau * n * (n - 1) / 2 / np.sqrt(n * (n - 1) * (2 * n + 5) / 18)
    mean = integrate.quad(
        lambda t: stats.norm.pdf(z, 1.5 * t * n**0.5) * np.pi / 4 * np.cos(np.pi * t / 2), -1, 1
    )[0]
    found = rx.cor_test("~ x + y", data, "kendall").bayes_factor(scale=1)
    assert found.bf10 == pytest.approx(mean / stats.norm.pdf(z), rel=1e-6)


def test_two_groups_and_pairs_are_t_tests():
    between = rx.lm("y ~ arm", DATA).bayes_factor("arm")
    assert between.bf10 == pytest.approx(rx.t_test("y ~ arm", DATA).bayes_factor().bf10, rel=1e-6)
    assert rx.bayes_factor(rx.lm("y ~ 1", DATA), rx.lm("y ~ arm", DATA)).bf01 == pytest.approx(
        between.bf10
    )


def test_no_coding_unit_offset_or_seed_matters(tmp_path):
    fit = rx.lmer("y ~ arm * x + (x | s)", DATA)
    moved = DATA.assign(x=1e6 + 50 * DATA.x, y=1e5 - DATA.y / 100, w=7.0)
    fit.update(data=moved, contrasts="helmert", weights="w").save(tmp_path / "fit.nc")
    found = rx.load(tmp_path / "fit.nc").bayes_factor("x : arm")
    assert found.log_bf10 == pytest.approx(fit.bayes_factor("arm:x").log_bf10, abs=1e-3)
    assert_close(fit.update().bayes_factor("arm:x").bf10, fit.bayes_factor("arm:x").bf10, rtol=0)


def test_a_report_says_what_became_of_the_slopes():
    fit = rx.aov(WITHIN, CELLS)
    assert "keep the subjects' slopes" in fit.bayes_factor("a").report()
    assert "slopes are left out" in fit.bayes_factor("a", slopes=False).report()


@pytest.mark.parametrize(
    ("call", "why"),
    [
        (lambda: rx.lm("y ~ 0 + f", DATA).bayes_factor(), "needs an intercept"),
        (lambda: rx.lm("y ~ x", DATA, cluster="s").bayes_factor(), "independent"),
        (lambda: rx.lm("y ~ x + I(2 * x)", DATA).bayes_factor("x"), "collinear"),
        (lambda: rx.lm("y ~ f", DATA).bayes_factor("fb"), "Unknown term"),
        (lambda: rx.lm("y ~ x", DATA).bayes_factor("x", scale=0), "`scale` is"),
        (lambda: rx.lmer("y | se(t) ~ x + (1 | s)", DATA).bayes_factor(), "meta-analysis"),
        (lambda: rx.cor_test("~ x + y", DATA, "spearman").bayes_factor(), "kendall"),
        (lambda: rx.bayes_factor(rx.lm("y ~ x", DATA), rx.lm("y ~ 1", DATA[1:])), "different rows"),
        (lambda: rx.glm("b ~ x", DATA, family="binomial").bayes_factor("x"), "brm"),
    ],
)
def test_refusals(call, why):
    with pytest.raises(rx.RegressaxError, match=why):
        call()
