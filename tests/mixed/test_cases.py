"""Inputs that break other tools. Values are R's, or those of the analysis of variance."""

import numpy as np
import pandas as pd
import pytest

from regressax.mixed.groups import Groups
from regressax.mixed.linear import fit_linear
from regressax.mixed.rows import Refusal
from tests.mixed.arrays import criterion_of, model
from tests.support import assert_close, assert_printed, grouped


def fitted(formula, data, weights=None, block=10**9):
    m = model(formula, data, weights)
    return m, fit_linear(m.sweep(block), m.factors)


@pytest.mark.parametrize(
    ("scale", "offset"), [(1, 0), (1, 2000), (1000, 0), (1e-9, 0), (60, 1.7e9)]
)
def test_units_and_offsets_do_not_matter(scale, offset):
    m, fit = fitted("y ~ x + (u | s)", grouped(u=lambda d: d.x * scale + offset))
    assert_close(criterion_of(m, fit), 250.704, 0, 5e-4)
    assert_printed(m.to_raw[1] @ fit.estimates.coefficients, 0.549667)
    assert_printed(np.linalg.norm(m.to_raw[1] @ fit.estimates.root), 0.135952)
    assert_close(fit.estimates.df(m.to_raw[1:]), 11, 1e-6)
    assert_printed(fit.groups.factors[0].modes[0, 1] * scale, 0.303873)
    fixed = np.var(fit.estimates.coefficients @ m.rows.x, ddof=1)
    total = fixed + fit.groups.mean_variances.sum() + fit.groups.sigma**2
    assert_printed([fixed / total, 1 - fit.groups.sigma**2 / total], [0.192724, 0.772506])


def test_predictions_for_a_known_level_and_for_none():
    m, fit = fitted("y ~ x + (x | s)", grouped())
    z = np.array([[1.0, 1], [2, 2]])
    x, codes = m.to_raw.T @ z, [np.array([0, -1])]
    groups = Groups.from_arrays(fit.groups.to_arrays())
    predicted = fit.estimates.coefficients @ x + groups.predict(codes, [z])
    assert_close(predicted, [12.4835, 12.4588], 1e-5)
    assert_printed(
        groups.prediction_variances(fit.estimates.root, x, codes, [z])[1] ** 0.5, 0.41147
    )


def test_a_zero_variance_is_exactly_zero():
    y = [1, 2, 6, 2, 3, 4, 0, 4, 8, 3, 4, 5]
    data = {"y": y, "z": np.repeat([0, 1], 6), "g": np.repeat(range(4), 3)}
    m, fit = fitted("y ~ z + (1 | g)", data)
    assert fit.groups.covariances[0] == 0
    assert fit.groups.factors[0].ranks == [0]
    assert_printed([fit.groups.sigma, *fit.estimates.df(m.to_raw)], [2.23607, 10, 10])


def test_a_variance_whose_gradient_vanishes_on_the_boundary():
    # The mean squares between and within the groups are both 2.
    y = np.array([-1, 1, -1, 1, -1, 1]) + np.repeat([-1, 0, 1], 2)
    _, fit = fitted("y ~ (1 | g)", {"y": y, "g": [0, 0, 1, 1, 2, 2]})
    assert fit.groups.singular
    assert_close(fit.groups.sigma**2, 2)


@pytest.mark.parametrize("noise", [1e-2, 1e-4, 1e-5])
def test_variances_that_dwarf_the_residual(noise):
    random = np.random.default_rng(1)
    table = (
        random.normal(size=(12, 1)) + random.normal(size=8) + noise * random.normal(size=(12, 8))
    )
    a, b = np.indices(table.shape).reshape(2, -1)
    _, fit = fitted("y ~ (1 | a) + (1 | b)", {"y": table.ravel(), "a": a, "b": b}, block=50)
    rows, columns = table.mean(axis=1), table.mean(axis=0)
    within = np.sum((table - rows[:, None] - columns + table.mean()) ** 2) / (11 * 7)
    expected = [rows.var(ddof=1) - within / 8, columns.var(ddof=1) - within / 12, within]
    assert fit.converged
    assert_close([*np.ravel(fit.groups.covariances), fit.groups.sigma**2], expected, 2e-4, 0)


def test_no_fixed_columns():
    data = grouped()
    _, fit = fitted("y ~ 0 + (1 | s)", data)
    within = data.groupby("s").y.var().mean()
    between = (data.groupby("s").y.mean() ** 2).mean() - within / 6
    assert_close([fit.groups.sigma**2, fit.groups.covariances[0][0, 0]], [within, between], 1e-6)


def test_blocks_of_rows_give_the_same_fit():
    formula = "y ~ x + (1 + x | s) + (1 | item)"
    for block in (1, 7, 72):
        m, fit = fitted(formula, grouped(), block=block)
        assert_close(criterion_of(m, fit), 244.495, 0, 5e-4)
        assert_close(fit.estimates.df(m.to_raw[1:]), 10.817, 0, 1e-3)


@pytest.mark.parametrize(
    ("right", "refusal"),
    [
        ("x + (1 | one)", Refusal("one_level")),
        ("x + (1 | s) + (1 | row)", Refusal("few_rows", 1)),
        ("x + (x | pair)", Refusal("few_rows")),
        ("x + (treated | s)", Refusal("collinear")),
        ("x + (x + twice | s)", Refusal("collinear")),
        ("x + (1 | item) + (0 + zero | s)", Refusal("collinear", 1)),
        ("treated + (1 | arm)", Refusal("fixed")),
        ("treated + (0 + x | arm) + (1 | arm)", Refusal("fixed", 0, 1)),
        ("x + (1 | s) + (1 | s)", Refusal("repeated", 0, 1, ((0, 0),))),
        ("x + (1 | s) + (1 | item) + (1 | twin)", Refusal("repeated", 2, 0, ((0, 0),))),
        ("x + (x | s) + (0 + twice | s)", Refusal("repeated", 0, 1, ((0, 0),))),
        ("x + (1 + sign || pair)", Refusal("residual", 0, 1, ((0, 0),))),
    ],
)
def test_what_the_data_cannot_identify(right, refusal):
    row = np.arange(72)
    data = grouped(one=1, zero=0, row=row, pair=row // 2, sign=row % 2 - 0.5)
    data = data.assign(treated=data.arm == "t", twice=2 * data.x, twin=100 - data.s)
    assert fitted(f"y ~ {right}", data)[1] == refusal


@pytest.mark.parametrize("right", ["(1 + treated || s)", "(x || s) + (1 | school)", "(x | mostly)"])
def test_what_they_can(right):
    data = grouped(treated=lambda d: d.arm == "t", mostly=np.maximum(np.arange(72) - 20, 0))
    assert fitted(f"y ~ x + {right}", data)[1].converged


@pytest.mark.parametrize("y", [lambda d: 0 * d.x, lambda d: np.sqrt(d.s) + d.x])
def test_a_response_that_is_fitted_exactly(y):
    assert fitted("y ~ x + (1 | s)", grouped(y=y))[1] == Refusal("exact")


def test_too_many_crossed_effects():
    random = np.random.default_rng(2)
    data = pd.DataFrame({"a": np.arange(40_000) % 8000, "y": random.normal(size=40_000)})
    data["b"] = random.permutation(40_000) % 7000
    refusal = fitted("y ~ (1 | a) + (1 | b)", data)[1]
    assert refusal == Refusal("too_large", others=((1, 0),), effects=7000)


def test_rival_optima():
    """The large groups say that the variance is zero, and the small ones that it is not."""
    random = np.random.default_rng(3)
    g = np.repeat(range(6), [60, 60, 60, 1, 1, 1])
    for size in (2.0, 2.6, 2.8, 3.0, 3.2, 4.0):
        noise = random.normal(size=len(g))
        y = noise - (np.bincount(g, noise) / np.bincount(g))[g]
        y[-3:] = size, -size, size
        m, fit = fitted("y ~ (1 | g)", {"y": y, "g": g})
        x, same, grid = m.rows.x[0], g[:, None] == g, []
        for ratio in np.linspace(0, 4, 30) ** 2:
            covariance = np.eye(len(g)) + ratio * same
            wx, wy = np.linalg.solve(covariance, np.column_stack([x, y])).T
            rss, df = y @ wy - (x @ wy) ** 2 / (x @ wx), len(g) - 1
            determinants = np.linalg.slogdet(covariance)[1] + np.log(x @ wx)
            grid.append(determinants + df * (1 + np.log(2 * np.pi * rss / df)))
        assert fit.criterion < min(grid) + 1e-8
