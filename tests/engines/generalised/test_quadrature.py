"""Laplace's approximation and adaptive quadrature, against direct integration and lme4."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import regressax as rx
from regressax.engines.laplace import accuracy
from regressax.engines.laplace.objective import MarginalLikelihood
from regressax.engines.laplace.problem import prepare
from tests.support import assert_close, grouped, said

AS_R = {"tests": "asymptotic", "quadrature": 1}


def pairs(counts=(150, 20, 18, 10)):
    outcomes = np.repeat([[0, 0], [1, 1], [0, 1], [1, 0]], counts, axis=0)
    count = len(outcomes)
    columns = {"y": outcomes.ravel(), "after": np.tile([0, 1], count)}
    return pd.DataFrame(columns | {"id": np.repeat(np.arange(count), 2)})


@pytest.mark.parametrize("points", [1, 3])
@pytest.mark.parametrize(
    ("formula", "family", "formulas"),
    [
        ("k ~ x + (1 + x | s) + (1 | item)", "negbinomial", {}),
        ("r ~ x + (1 + x | s)", "cumulative", {}),
        ("y ~ x + (1 | s)", "gaussian", {"sigma": "~ x + (1 | s) + (1 | item)"}),
        ("k ~ x + (1 | p | s)", "negbinomial", {"shape": "~ (1 | p | s)"}),
    ],
)
def test_the_gradient_is_exact(formula, family, formulas, points):
    fitted = rx.glmer(formula, grouped(), family, **formulas, **AS_R)._model
    start = prepare(fitted.reader(fitted.design.whole), fitted.model)
    laplace = MarginalLikelihood(start.crossing.problem, start.units, axes=start.covariance)
    point = laplace.first(start.covariance, start.coefficients)
    rules = accuracy.rules_at(point, [points] * len(fitted.model.factors))
    objective = replace(laplace, rules=rules)
    point = objective.at(start.covariance, point)
    step = 1e-5 * np.random.default_rng(0).normal(size=len(point.gradient))
    up, down = (objective.moved(point, sign * step).criterion for sign in (1, -1))
    assert_close((up - down) / 2, point.gradient @ step, 1e-5)


def test_pairs_get_the_exact_estimates():
    """The model is saturated, so the slope is the log of the ratio of the discordant pairs."""
    fit = rx.glmer("y ~ after + (1 | id)", pairs(), "binomial")
    after = fit.tidy().loc["after"]
    assert_close([after.estimate, after.p_value], [np.log(18 / 10), 0.136], 0, 2e-3)
    assert_close(fit.varcorr().estimate, 3.22, 0, 0.03)
    assert "adaptive Gauss-Hermite quadrature" in said(fit)
    assert "quadrature=1" in said(fit)
    laplace = fit.update(**AS_R)
    assert_close([laplace.coef["after"], *laplace.varcorr().estimate], [1.229, 10.26], 2e-3)


def exact_fit(data, columns):
    """With correlated effects of `columns`, by a plain rule that is fine enough."""
    nodes, weights = special.roots_hermitenorm(41)
    grid = np.array(np.meshgrid(nodes, nodes)).reshape(2, -1)
    log_weights = np.log(np.outer(weights, weights).ravel() / weights.sum() ** 2)
    x, members = np.c_[np.ones(len(data)), data[columns]], pd.get_dummies(data.id).to_numpy(float)

    def criterion(p):
        eta = x @ (p[:2, None] + np.array([[p[2], 0], [p[3], p[4]]]) @ grid)
        rows = special.log_expit(np.where(data.y, 1, -1)[:, None] * eta)
        return -special.logsumexp(members.T @ rows + log_weights, axis=1).sum()

    return optimize.minimize(criterion, [0, 0, 1, 0, 1])


def test_correlated_effects_against_direct_integration():
    random, level = np.random.default_rng(3), np.repeat(np.arange(60), 6)
    x = np.tile(np.linspace(-1, 1, 6), 60)
    effects = random.normal(0, [1.8, 1.5], (60, 2))[level]
    y = random.logistic(size=360) < 0.8 + x + effects[:, 0] + effects[:, 1] * x
    data = pd.DataFrame({"y": y, "x": x, "id": level})
    exact = exact_fit(data, "x")
    fit = rx.glmer("y ~ x + (x | id)", data, "binomial")
    assert (np.abs(fit.coef - exact.x[:2]) < 0.05 * fit.tidy().std_error).all()
    assert_close(fit.update(quadrature=15).glance().log_lik, -exact.fun, 0, 2e-3)


def test_compared_fits_have_one_approximation():
    small = rx.glmer("y ~ 1 + (1 | id)", pairs(), "binomial", **AS_R)
    large = rx.glmer("y ~ after + (1 | id)", pairs(), "binomial", tests="asymptotic")
    table = rx.anova(small, large)
    # Both fit the shares of concordant pairs exactly, and differ in how they split the rest.
    ratio = 2 * (18 * np.log(18 / 14) + 10 * np.log(10 / 14))
    assert_close(table.statistic.iloc[1], ratio, 0, 0.02)
    assert "finest quadrature" in said(table)


def test_too_many_nodes_are_refused():
    with pytest.raises(rx.RegressaxError, match="Lower `quadrature`"):
        rx.glmer("k ~ x + (x | s)", grouped(), "poisson", quadrature=100)


def test_two_crossed_factors_with_two_rows_a_level_are_refused():
    """Laplace's error is then large, and half of it lies between the factors."""
    rng, s = np.random.default_rng(0), np.repeat(np.arange(150), 2)
    item = rng.permutation(300) % 150
    y = rng.logistic(size=300) < rng.normal(0, 3, 150)[s] + rng.normal(0, 3, 150)[item]
    with pytest.raises(rx.RegressaxError, match="quadrature cannot mend"):
        rx.glmer("y ~ (1 | s) + (1 | item)", {"y": y, "s": s, "item": item}, "binomial")
