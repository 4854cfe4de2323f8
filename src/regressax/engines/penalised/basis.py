"""Orthonormal columns for each correlated block, so that units and offsets cannot matter."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, spans
from regressax.model.rows import GroupingFactor, Refusal, Rows

_COLLINEAR = 1e-13


class Spread(NamedTuple):
    """The first pass over the rows."""

    rows: int
    weight: float
    triangles: tuple[Array, ...]
    """For each factor, R with R'R = the sum of z z'."""

    @classmethod
    def of(cls, rows: Rows) -> "Spread":
        return cls(len(rows.y), rows.total_weight, tuple(_triangle(z.T) for z in rows.z))

    def merge(self, other: "Spread") -> "Spread":
        pairs = zip(self.triangles, other.triangles, strict=True)
        triangles = tuple(_triangle(np.vstack(pair)) for pair in pairs)
        return Spread(self.rows + other.rows, self.weight + other.weight, triangles)


def _triangle(rows: Array) -> Array:
    width = rows.shape[1]
    if width == 1:
        return np.linalg.norm(rows, axis=0, keepdims=True)
    if len(rows) < width:
        rows = np.vstack([rows, np.zeros((width, width))])
    return np.asarray(np.linalg.qr(rows, mode="r"))


def find_bases(
    spread: Spread, factors: Sequence[GroupingFactor], targets: Sequence[Sequence[str]] = ()
) -> tuple[Array, ...] | Refusal:
    """For each factor a lower triangle B, block by block, such that raw z = B @ working z.

    Within a block the working columns are orthogonal, and the mean of weight * z^2 is about 1.
    A column that adds nothing has only zeros in B, and so no effects. `targets` names the
    predictor that each column enters, if there are several. A smooth's columns stay as they are.
    """
    bases = []
    scale = np.sqrt(spread.weight) / spread.rows
    for index, (factor, triangle) in enumerate(zip(factors, spread.triangles, strict=True)):
        basis = np.diag(np.where(factor.is_ordinary, 0.0, 1.0))
        for kept in _needed(factor, triangle, targets[index] if targets else [""] * factor.width):
            r = _triangle(triangle[:, kept])
            basis[np.ix_(kept, kept)] = r.T * np.sign(r.diagonal()) * scale
        if not basis.any():
            return Refusal("collinear", index)
        bases.append(basis)
    return tuple(bases)


def _needed(factor: GroupingFactor, triangle: Array, targets: Sequence[str]) -> list[list[int]]:
    """The independent columns of each block, but for a block that another can stand in for."""

    def adds(columns: list[int], j: int) -> bool:
        rivals = [i for i in columns if targets[i] == targets[j]]
        left = _triangle(triangle[:, [*rivals, j]])[-1, -1]
        return bool(abs(left) > _COLLINEAR * np.linalg.norm(triangle[:, j]))

    blocks = []
    is_ordinary = factor.is_ordinary
    for span in (span for span in spans(factor.blocks) if is_ordinary[span.start]):
        kept: list[int] = []
        for j in range(span.start, span.stop):
            kept += [j] if adds(kept, j) else []
        blocks.append(kept)
    for block in blocks[::-1]:
        others = (other for other in blocks if other is not block and len(other) >= len(block))
        if any(not any(adds(other, j) for j in block) for other in others):
            blocks.remove(block)
    return [block for block in blocks if block]


def working_columns(basis: Array, z: Array) -> Array:
    """Solve B @ working = z. Scaling comes last, so an offset leaves with no rounding at all."""
    lengths = np.where(basis.diagonal() > 0, basis.diagonal(), np.inf)
    multiples = basis / lengths
    columns = np.array(z, dtype=float)
    for i in range(1, len(basis)):
        for j in np.flatnonzero(multiples[i, :i]):
            columns[i] -= multiples[i, j] * columns[j]
    return columns / lengths[:, None]


def raw_effects(basis: Array) -> Array:
    """The matrix that takes effects of the working columns to effects of the raw ones."""
    return working_columns(basis, np.eye(len(basis))).T


def in_working_columns(rows: Rows, bases: Sequence[Array]) -> Rows:
    return rows._replace(z=[working_columns(*pair) for pair in zip(bases, rows.z, strict=True)])
