"""The covariance of the effects: classical, robust to unequal variances, or clustered.

Each is returned as a root `S` with covariance `S S'`, in the orthonormal coordinates of Q.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.matrix import Block, Design
from regressax.errors import RegressaxError

from .solve import Solution

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3")
FULL_LEVERAGE = 1 - 1e-9
LEVERAGE_POWER = {"HC2": 0.5, "HC3": 1.0}


class Covariance(NamedTuple):
    kind: str
    root: Array
    clusters: int = 0


def weighted_rows(solution: Solution, block: Block) -> tuple[Array, Array]:
    """A block's rows of Q, one column to a row, and its residuals, with the weights applied."""
    q, residuals = solution.project(block.columns, block.frame.target)
    if block.frame.weights is None:
        return q, residuals
    root = np.sqrt(block.frame.weights)
    return q * root, residuals * root


def covariance(design: Design, solution: Solution, kind: str) -> Covariance:
    if kind == "classical" or not solution.df_residual:
        return Covariance("classical", solution.sigma * np.eye(solution.rank))
    if design.cluster:
        return _clustered(design, solution, kind)

    def meat(block: Block) -> Array:
        q, residuals = weighted_rows(solution, block)
        if power := LEVERAGE_POWER.get(kind):
            leverage = np.einsum("ij,ij->j", q, q)
            if (leverage > FULL_LEVERAGE).any():
                raise RegressaxError(
                    f"{kind} is undefined here: some row has a coefficient to itself (leverage 1), "
                    "as the only row of a level does. Use vcov='HC1', or merge that level."
                )
            residuals = residuals / (1 - leverage) ** power
        scores = q * residuals
        return np.asarray(scores @ scores.T)

    total = design.reduce("Computing robust errors", meat, lambda a, b: a + b)
    return Covariance(
        kind, _root(total * (solution.nobs / solution.df_residual) ** (kind == "HC1"))
    )


def _clustered(design: Design, solution: Solution, kind: str) -> Covariance:
    def scores(block: Block) -> list[pd.DataFrame]:
        q, residuals = weighted_rows(solution, block)
        cluster, weights = block.frame.cluster, block.frame.weights
        assert cluster is not None
        counts = slice(None) if weights is None else weights > 0
        sums = pd.DataFrame((q * residuals).T[counts]).groupby(cluster.codes[counts]).sum()
        return [sums.set_axis([cluster.levels.labels[code] for code in sums.index])]

    parts = design.reduce("Summing within clusters", scores, _merge_sums)
    sums = _add_up(parts).to_numpy()
    if (clusters := len(sums)) < 2:
        raise RegressaxError(f"{design.cluster!r} has one value, but clustering needs two or more.")
    if np.abs(sums).max() < 1e-9 * solution.sigma:
        raise RegressaxError(
            f"The model fits every value of {design.cluster!r} its own mean, which leaves nothing "
            "to estimate clustered errors from. Cluster by a finer unit, or not at all."
        )
    adjustment = clusters / (clusters - 1)
    if kind == "HC1":
        adjustment *= (solution.nobs - 1) / solution.df_residual
    return Covariance(kind, _root(adjustment * sums.T @ sums), clusters)


def _merge_sums(left: list[pd.DataFrame], right: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Add up only once the pending sums outgrow the total so far, which keeps the work linear."""
    parts = left + right
    return [_add_up(parts)] if sum(map(len, parts[1:])) > len(parts[0]) else parts


def _add_up(parts: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts).groupby(level=0, sort=False).sum()


def _root(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    root: Array = vectors * np.sqrt(np.where(values > 1e-15 * values.max(initial=0), values, 0))
    return root
