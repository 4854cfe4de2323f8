"""Differences and slopes of probabilities, counts and ratings keep their coefficient's test."""

from functools import cache

import numpy as np
import pytest
from scipy import special, stats

import regressax as rx
from tests.support import assert_close, grouped

MODELS = [
    ("b", "binomial", "logit"),
    ("b", "binomial", "cloglog"),
    ("k", "poisson", "log"),
    ("k", "negbinomial", "log"),
    ("r", "cumulative", "probit"),
]


@cache
def fitted(response, family, link):
    return rx.glmer(f"{response} ~ arm + x + (1 | s)", grouped(), family=family, link=link)


def monotonic(table):
    return table[table.category.isin(["low", "top"])] if "category" in table else table


@pytest.mark.parametrize("over", [None, "groups", "data"])
@pytest.mark.parametrize("model", MODELS)
def test_the_p_is_the_coefficients_and_the_interval_agrees(model, over):
    fit = fitted(*model)
    means = fit.marginal_means("arm", over=over)
    for term, null, estimates in [
        ("armt", 0, means.pairwise()),
        ("armt", 1, means.versus(compare="ratio")),
        ("x", 0, fit.slopes("x", over=over)),
    ]:
        assert_close(monotonic(estimates.table).p_value, fit.tidy().p_value[term], rtol=1e-6)
        for row, p in enumerate(estimates.table.p_value):
            for alpha, holds_null in ((0.99 * p, True), (min(1.01 * p, 0.9999), False)):
                if alpha > 1e-9:
                    lower, upper = estimates.tidy(1 - alpha)[["lower", "upper"]].iloc[row]
                    assert (lower < null < upper) == holds_null


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian"])
def test_a_falling_link_keeps_the_test_and_turns_its_sign(family):
    link = "inverse" if family == "gamma" else "1/mu^2"
    fit = rx.glm("y ~ arm + x", grouped(), family, link=link)
    assert_close(fit.slopes("x").table.statistic, -fit.tidy().statistic["x"], rtol=1e-6)
    assert_close(fit.marginal_means("arm").versus().table.statistic, -fit.tidy().statistic["armt"])


def test_the_interval_is_the_range_over_the_coefficients_ellipse():
    data = {"g": ["a", "b"], "k": [98, 90], "n": [100, 100]}
    fit = rx.glm("k | trials(n) ~ g", data, family="binomial")
    angles = np.linspace(0, 2 * np.pi, 100_001)
    shares = np.array([[0.98], [0.90]])
    errors = 1 / np.sqrt(100 * shares * (1 - shares))
    ellipse = stats.norm.ppf(0.975) * errors * [np.cos(angles), np.sin(angles)]
    a, b = special.expit(special.logit(shares) + ellipse)
    row = fit.marginal_means("g").pairwise().table.iloc[0]
    assert_close([row.estimate, row.lower, row.upper], [0.08, min(a - b), max(a - b)], rtol=1e-5)


def test_cells_that_tie():
    data = {"g": list("aabbcc"), "k": [2, 4, 4, 2, 5, 7]}
    tie = rx.glm("k ~ g", data, family="poisson").marginal_means("g").pairwise("none").table.iloc[0]
    assert_close([tie.p_value, tie.lower], [1, -tie.upper], rtol=1e-6)


def test_the_joint_test_of_pairs_is_that_on_the_links_scale():
    fit = rx.glm("b ~ f", grouped(), family="binomial")
    shown, linked = (fit.marginal_means("f", scale=s).pairwise() for s in ("model", "link"))
    assert_close(shown.joint_test(), linked.joint_test())
    assert_close(shown.table.p_value, linked.table.p_value)
