"""Errors that allow unequal variances, or correlation within clusters.

They are found in coordinates where the model's own covariance is a multiple of the identity, so
the sandwich is its filling alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.data.values import Factor
from regressax.designs.matrix import Block, Design
from regressax.engines.leastsq.clusters import FULL_LEVERAGE, ClusterRows, absorbed, cr2, cr2_rows
from regressax.errors import RegressaxError, check_choice
from regressax.inference.covariance import Covariance
from regressax.inference.freedom import Fixed

ROW_KINDS = ("classical", "HC0", "HC1", "HC2", "HC3")
CLUSTER_KINDS = ("classical", "CR2", "HC0", "HC1")
LEVERAGE_POWER = {"HC2": 0.5, "HC3": 1.0}
# CR2 keeps a matrix for each cluster. Between these sizes they may be as large as the design.
_ALWAYS_KEPT, MAX_CR2_CELLS = 2**22, 2**25


class ScoreRows(NamedTuple):
    """Some rows, weighted. A row's score is its `q` times its residual."""

    q: Array
    """Orthonormal over all rows, with one column to a row."""
    residuals: Array
    weights: Array | None = None
    """Those that CR2 is to take as sampling weights, with a mean near one."""


class _Filling(NamedTuple):
    total: Array
    alone: Array
    """The rows of Q that have a leverage of one."""

    def merge(self, other: "_Filling") -> "_Filling":
        return _Filling(self.total + other.total, np.hstack([self.alone, other.alone]))


def check_kind(vcov: str | None, cluster: str | None) -> None:
    if vcov is None:
        return
    check_choice("`vcov`", vcov, dict.fromkeys([*ROW_KINDS, *CLUSTER_KINDS]))
    if cluster and vcov not in CLUSTER_KINDS:
        raise RegressaxError(f"Clustered errors are CR2, HC1 or HC0, not {vcov}. Leave `vcov` out.")
    if not cluster and vcov not in ROW_KINDS:
        raise RegressaxError(f"{vcov} errors need clusters. Name their column in `cluster`.")


@dataclass(frozen=True, eq=False)
class Sandwich:
    design: Design
    score: Callable[[Block], ScoreRows]
    rank: int
    df: float
    """Of tests without clusters."""
    has_leverage: bool = True
    """If not, `q` holds the scores themselves, and only HC0 and HC1 can be had."""

    def by_row(self, kind: str) -> Covariance:
        score, has_leverage = self.score, self.has_leverage

        def fill(block: Block) -> _Filling:
            q, residuals, _ = score(block)
            leverage = np.einsum("ij,ij->j", q, q)
            alone = (leverage > FULL_LEVERAGE) & has_leverage
            if kind in LEVERAGE_POWER:
                if alone.any():
                    raise RegressaxError(
                        f"{kind} is undefined here: some row has a coefficient to itself (leverage "
                        "1), as the only row of a level does. Use vcov='HC1', or merge that level."
                    )
                residuals = residuals / (1 - leverage) ** LEVERAGE_POWER[kind]
            scores = q * residuals
            return _Filling(scores @ scores.T, q[:, alone])

        filling, blind = self.design.reduce("Computing robust errors", fill, _Filling.merge)
        nobs = self.design.nobs
        if kind == "HC1":
            filling *= nobs / (nobs - self.rank)
        return Covariance(_root(filling), Fixed(self.df), kind, 0, blind if blind.size else None)

    def by_cluster(self, kind: str | None) -> Covariance:
        """By default CR2, unless its matrices would outgrow the data."""
        design, rank = self.design, self.rank
        sums = _add_up(design.reduce("Summing within clusters", self._sums(), _merge_sums))
        scores = sums.to_numpy()[:, :-1]
        leverage = sums.to_numpy()[:, -1]
        if (count := len(sums)) < 2:
            raise RegressaxError(
                f"{design.cluster!r} has one value, but clustering needs two or more."
            )
        blind = np.zeros((rank, 0))
        if self.has_leverage and len(heavy := sums.index[leverage > FULL_LEVERAGE]):
            blind = absorbed(self._pieces(heavy, lambda rows: rows.q.T))
        if blind.shape[1] == rank:
            raise RegressaxError(
                f"The model fits every value of {design.cluster!r} its own mean, which leaves "
                "nothing to estimate clustered errors from. Cluster by a finer unit, or not at all."
            )

        cells = count * rank * (rank - blind.shape[1]) * (2 if design.weights else 1)
        why = ""
        if kind is None or kind == "classical":
            room = np.clip(design.nobs * rank, _ALWAYS_KEPT, MAX_CR2_CELLS)
            if not self.has_leverage:
                why = "as this family has no CR2"
            elif cells > room:
                why = "as they are too many for CR2"
            kind = "HC1" if why else "CR2"
        hidden = blind if blind.size else None
        if kind != "CR2":
            adjustment = count / (count - 1)
            if kind == "HC1":
                adjustment *= (design.nobs - 1) / (design.nobs - rank)
            root = _root(adjustment * scores.T @ scores)
            return Covariance(root, Fixed(count - 1), kind, count, hidden, why)
        if cells > MAX_CR2_CELLS:
            raise RegressaxError(
                f"CR2 for {count:,} clusters would keep more than {MAX_CR2_CELLS:,} numbers. With "
                "so many it differs little from vcov='HC1', so use that."
            )
        unit = float(np.linalg.norm(scores)) or 1.0  # gives the residuals about the size of Q
        pieces = self._pieces(
            sums.index, lambda rows: cr2_rows(rows.q, rows.residuals / unit, rows.weights)
        )
        visible = np.linalg.qr(blind, mode="complete").Q[:, blind.shape[1] :]
        scores, freedom = cr2(pieces, visible)
        return Covariance(unit * _root(scores.T @ scores), freedom, kind, count, hidden)

    def _sums(self) -> Callable[[Block], list[pd.DataFrame]]:
        score = self.score  # workers need this, and not the whole design

        def sums(block: Block) -> list[pd.DataFrame]:
            rows, cluster = _counted(score, block)
            leverage = np.einsum("ij,ij->j", rows.q, rows.q)
            table = pd.DataFrame(np.vstack([rows.q * rows.residuals, leverage]).T)
            found = table.groupby(cluster.codes).sum()
            return [found.set_axis([cluster.levels.labels[code] for code in found.index])]

        return sums

    def _pieces(self, labels: pd.Index, columns: Callable[[ScoreRows], Array]) -> ClusterRows:
        """Of the clusters that have these labels."""
        score, position = self.score, {label: i for i, label in enumerate(labels)}

        def pieces(block: Block) -> ClusterRows:
            rows, cluster = _counted(score, block)
            which, codes = pd.factorize(cluster.codes)
            found = [position.get(cluster.levels.labels[code], -1) for code in codes]
            clusters = np.array(found, dtype=int)[which]
            return ClusterRows(clusters[clusters >= 0], columns(rows)[clusters >= 0])

        return self.design.reduce("Reading each cluster", pieces, ClusterRows.merge)


def _counted(score: Callable[[Block], ScoreRows], block: Block) -> tuple[ScoreRows, Factor]:
    """A block's rows of positive weight, and their clusters."""
    rows, cluster = score(block), block.frame.cluster
    assert cluster is not None
    if block.frame.weights is None:
        return rows, cluster
    used = block.frame.weights > 0
    weights = None if rows.weights is None else rows.weights[used]
    return ScoreRows(rows.q[:, used], rows.residuals[used], weights), cluster[used]


def _merge_sums(left: list[pd.DataFrame], right: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Add up only once the pending sums outgrow the total so far, which keeps the work linear."""
    parts = left + right
    return [_add_up(parts)] if sum(map(len, parts[1:])) > len(parts[0]) else parts


def _add_up(parts: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts).groupby(level=0, sort=False).sum()


def _root(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.where(values > 1e-15 * values.max(initial=0), values, 0))
