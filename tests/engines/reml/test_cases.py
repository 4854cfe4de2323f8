"""Hard cases for the REML engine. Values are those of the analysis of variance, or of a grid."""

import numpy as np
import pandas as pd
import pytest

import regressax as rx
from regressax import RegressaxError
from tests.support import assert_close, grouped


def variances(fit):
    return np.square([*fit.varcorr().estimate, fit.glance().sigma])


def test_a_variance_whose_gradient_vanishes_on_the_boundary():
    # The mean squares between and within the groups are both 2.
    fit = rx.lmer("y ~ (1 | g)", {"y": [-2, 0, -1, 1, 0, 2], "g": [0, 0, 1, 1, 2, 2]})
    assert fit.glance().singular
    assert_close(variances(fit), [0, 2], atol=0)


@pytest.mark.parametrize("noise", [1e-2, 1e-4, 1e-5])
def test_variances_that_dwarf_the_residual(noise):
    random = np.random.default_rng(1)
    table = (
        random.normal(size=(12, 1)) + random.normal(size=8) + noise * random.normal(size=(12, 8))
    )
    a, b = np.indices(table.shape).reshape(2, -1)
    fit = rx.lmer("y ~ (1 | a) + (1 | b)", {"y": table.ravel(), "a": a, "b": b})
    rows, columns = table.mean(axis=1), table.mean(axis=0)
    within = np.sum((table - rows[:, None] - columns + table.mean()) ** 2) / (11 * 7)
    expected = [rows.var(ddof=1) - within / 8, columns.var(ddof=1) - within / 12, within]
    assert_close(variances(fit), expected, 2e-4, 0)


def awkward():
    row = np.arange(72)
    data = grouped(
        zero=0, row=row, pair=row // 2, sign=row % 2 - 0.5, mostly=np.maximum(row - 20, 0)
    )
    return data.assign(exact=np.sqrt(data.s) + data.x)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + (1 | s) + (1 | row)", "row.*no level of row has more than one row"),
        ("y ~ x + (1 | item) + (0 + zero | s)", "zero.*zero in every row"),
        ("y ~ arm + (0 + x | arm) + (1 | arm)", r"identify \(1 \| arm\): the population-level"),
        ("y ~ x + (1 + sign || pair)", "cannot be told from the residual"),
        ("exact ~ x + (1 | s)", "fits the response exactly"),
    ],
)
def test_what_the_data_cannot_identify(formula, message):
    with pytest.raises(RegressaxError, match=message):
        rx.lmer(formula, awkward())


@pytest.mark.parametrize("terms", ["(arm || s)", "(x || s) + (1 | school)", "(x | mostly)"])
def test_what_they_can(terms):
    assert np.isfinite(rx.lmer(f"y ~ x + {terms}", awkward()).tidy().df).all()


def test_too_many_crossed_effects():
    random = np.random.default_rng(2)
    data = pd.DataFrame({"a": np.arange(40_000) % 8000, "y": random.normal(size=40_000)})
    with pytest.raises(RegressaxError, match=r"7,000 effects \(from \(1 \| b\)\)"):
        rx.lmer("y ~ (1 | a) + (1 | b)", data.assign(b=random.permutation(40_000) % 7000))


@pytest.mark.parametrize("size", [2.0, 2.6, 2.8, 3.0, 3.2, 4.0])
def test_rival_optima(size):
    """The large groups say that the variance is zero, and the small ones that it is not."""
    g = np.repeat(range(6), [60, 60, 60, 1, 1, 1])
    noise, df, grid = np.random.default_rng(3).normal(size=len(g)), len(g) - 1, []
    y = noise - (np.bincount(g, noise) / np.bincount(g))[g]
    y[-3:] = size, -size, size
    for ratio in np.linspace(0, 4, 30) ** 2:
        covariance = np.eye(len(g)) + ratio * (g[:, None] == g)
        ones, weighted = np.linalg.solve(covariance, np.column_stack([np.ones(len(g)), y])).T
        rss = y @ weighted - weighted.sum() ** 2 / ones.sum()
        determinants = np.linalg.slogdet(covariance)[1] + np.log(ones.sum())
        grid.append(determinants + df * (1 + np.log(2 * np.pi * rss / df)))
    assert -2 * rx.lmer("y ~ (1 | g)", {"y": y, "g": g}).glance().log_lik < min(grid) + 1e-8
