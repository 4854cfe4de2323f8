"""The CR2 covariance, from a few rows for each cluster.

Residuals are smaller than the errors that they stand for. For independent errors of one variance
their covariance is `I - U C U'`. Without weights `U = Q` and `C = I`. With weights `W`, and
`Z = Q / sqrt(W)`, it is `U = [Z, WZ]` and `C = [[-Z'WWZ, I], [I, 0]]`, as in clubSandwich.

CR2 (Bell and McCaffrey, 2002) restores cluster g's residuals `e_g` by the inverse root of its
block of that covariance. Only the cross-products of `[U_g e_g]` matter, so any rows `[F f]` that
have them will do, and no matrix is as large as a cluster. With `N = (I - F C F')^(-1/2)`, and `E`
the last columns of `F`, which are those of `Q` or `WZ`:

    score_g = E' N f        T_g = F' N E        S_g = E' N (I - F C F') N E

The covariance is the sum of the scores' outer products. `T_g` and `S_g` give its degrees of
freedom: see `inference.freedom.Clustered`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, factor_of
from regressax.inference.freedom import Clustered

FULL_LEVERAGE = 1 - 1e-9
_SMALL_CELLS = 2**21
_FEW_ROWS = 16


class ClusterRows(NamedTuple):
    """Rows that have each cluster's cross-products."""

    clusters: Array
    rows: Array
    settled: int = 0
    """How many rows there were when they were last made fewer."""

    def merge(self, other: "ClusterRows") -> "ClusterRows":
        """Rows are made fewer each time that they have doubled, which keeps the work linear."""
        both = ClusterRows(
            np.concatenate([self.clusters, other.clusters]),
            np.vstack([self.rows, other.rows]),
            max(self.settled, other.settled),
        )
        crowded = both.rows.size > _SMALL_CELLS and len(both.rows) > 2 * both.settled
        return both.fewer() if crowded else both

    def fewer(self) -> "ClusterRows":
        """With no more rows to a cluster than their rank, unless there are few anyway."""
        clusters, rows = [self.clusters[:0]], [self.rows[:0]]
        for labels, stack in self.stacks():
            if stack.shape[1] > _FEW_ROWS:
                _, lengths, directions = np.linalg.svd(stack, full_matrices=False)
                stack = (
                    directions * np.where(lengths > 1e-12 * lengths[:, :1], lengths, 0)[..., None]
                )
            which, row = np.nonzero(stack.any(axis=2))
            clusters.append(labels[which])
            rows.append(stack[which, row])
        return ClusterRows(np.concatenate(clusters), np.vstack(rows), sum(map(len, rows)))

    def stacks(self) -> Iterator[tuple[Array, Array]]:
        """Clusters of about one size at a time: their labels, and their rows, padded with zeros."""
        order = np.argsort(self.clusters, kind="stable")
        labels, starts, sizes = np.unique(self.clusters[order], True, False, True)
        classes = np.ceil(np.log2(sizes))
        for size_class in np.unique(classes):
            members = np.flatnonzero(classes == size_class)
            steps = np.arange(sizes[members].max())
            count = max(1, _SMALL_CELLS // (len(steps) * self.rows.shape[1]))
            for some in np.split(members, range(count, len(members), count)):
                real = steps < sizes[some, None]
                at = order[np.where(real, starts[some, None] + steps, 0)]
                yield labels[some], self.rows[at] * real[..., None]


def cr2_rows(q: Array, residuals: Array, weights: Array | None) -> Array:
    """`[U e]`, from weighted residuals and rows of Q, one column to a row."""
    if weights is None:
        return np.column_stack([q.T, residuals])
    root = np.sqrt(weights)
    return np.column_stack([(q / root).T, (q * root).T, residuals / root])


def absorbed(pieces: ClusterRows) -> Array:
    """From pieces of Q, the directions that lie wholly in one cluster, one to a column."""
    found = [pieces.rows[:0]]
    for _, stack in pieces.fewer().stacks():
        _, lengths, directions = np.linalg.svd(stack, full_matrices=False)
        found.append(directions[lengths**2 > FULL_LEVERAGE])
    return np.vstack(found).T


def cr2(pieces: ClusterRows, visible: Array) -> tuple[Array, Clustered]:
    """Each cluster's score, and the degrees of freedom of estimates along the `visible` basis."""
    pieces, rank = pieces.fewer(), len(visible)
    if pieces.rows.shape[1] == rank + 1:
        turn, signs = None, np.ones(rank)
    else:
        weighted, one = pieces.rows[:, rank:-1], np.eye(rank)
        middle = np.block([[-weighted.T @ weighted, one], [one, np.zeros_like(one)]])
        values, vectors = np.linalg.eigh(middle)
        turn, signs = vectors * np.sqrt(np.abs(values)), np.sign(values)  # C = turn J turn'

    scores, reach, own = [], [], []
    for _, stack in pieces.stacks():
        last, residuals = stack[..., -1 - rank : -1], stack[..., -1:]
        u = stack[..., :-1] if turn is None else stack[..., :-1] @ turn
        values, vectors = np.linalg.eigh(np.eye(stack.shape[1]) - (u * signs) @ u.mT)
        left = values > 1 - FULL_LEVERAGE  # elsewhere the fit leaves no residual to restore
        along = (vectors.mT @ last) * left[..., None]
        restored = vectors @ (along / np.sqrt(np.where(left, values, 1))[..., None])
        scores.append((restored.mT @ residuals)[..., 0])
        reach.append(u.mT @ (restored @ visible))
        own.append((along @ visible).mT @ (along @ visible))

    t, s = np.concatenate(reach), np.concatenate(own)
    overlap = t.mT @ (signs[:, None] * t)
    freedom = Clustered(visible, s.sum(axis=0), _fewer(s), _fewer(t), _fewer(overlap), signs)
    return np.vstack(scores), freedom


def _fewer(matrices: Array) -> Array:
    """At most as many matrices as each has entries, with the same sums of products of entries."""
    flat = matrices.reshape(len(matrices), -1)
    if len(flat) <= flat.shape[1]:
        return matrices
    return factor_of(flat).reshape(-1, *matrices.shape[1:])
