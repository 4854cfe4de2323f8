"""Coordinates for the covariance S = T T' of the group effects, around its current value.

T is unconstrained, so a singular S is an ordinary point. Each correlated block is held by its
principal axes, T = axes @ diag(lengths), longest first, and a step adds a lower triangle to
diag(lengths). Renewing the axes at each step avoids the false optima of a fixed Cholesky order.
The parameters of any smooths come after those: see `smoothing.py`.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, Numeric, namespace, spans

from .algebra import block_diagonal, is_wide
from .axes import principal_axes
from .layout import Layout
from .smoothing import Smoothing

NEGLIGIBLE = 1e-5
"""A length below this share of a level's sampling error is zero."""


@cache
def free_entries(blocks: tuple[int, ...]) -> tuple[Array, Array]:
    """The row and the column of each parameter: the lower triangle of each block."""
    entries = [
        (i, j)
        for span in spans(blocks)
        for i in range(span.start, span.stop)
        for j in range(span.start, i + 1)
    ]
    rows, columns = np.array(entries, dtype=np.int32).T
    return rows, columns


class RelativeCovariance(NamedTuple):
    axes: Numeric
    lengths: Numeric
    errors: Numeric
    """For each column, the sampling error of a typical level's effect: the natural unit near 0."""
    smoothing: Smoothing | None = None

    @classmethod
    def of(
        cls,
        blocks: tuple[int, ...],
        root: Numeric,
        errors: Numeric,
        smoothing: Smoothing | None = None,
    ) -> "RelativeCovariance":
        axes, lengths = zip(*(principal_axes(root[s, s]) for s in spans(blocks)), strict=True)
        found = cls(block_diagonal(axes), namespace(root).concatenate(lengths), errors, smoothing)
        return found.without(NEGLIGIBLE)

    def without(self, share: float) -> "RelativeCovariance":
        """With the lengths below this share of their errors made zero. A smooth's are its own."""
        xp = namespace(self.lengths)
        lengths = xp.where(self.lengths < share * self.errors, 0, self.lengths)
        if self.smoothing:
            lengths = np.where(self.smoothing.columns, self.smoothing.lengths, lengths)
        return self._replace(lengths=lengths)

    @property
    def root(self) -> Numeric:
        return self.axes * self.lengths

    @property
    def stretch(self) -> Numeric:
        """The longest length, in sampling errors."""
        return (self.lengths / self.errors).max()

    def directions(
        self, blocks: tuple[int, ...], held: "RelativeCovariance | None" = None
    ) -> Numeric:
        """(k, q, q): the change in T for each parameter, in a unit that one level can show.

        Those of the ordinary columns may be along the axes of another point, which are `held`.
        """
        (rows, columns), identity, at = free_entries(blocks), np.eye(sum(blocks)), held or self
        if self.smoothing:
            is_ordinary = ~self.smoothing.columns[rows]
            rows, columns = rows[is_ordinary], columns[is_ordinary]
        scaled = at.axes * namespace(at.lengths).hypot(at.lengths, at.errors)
        ordinary = scaled.T[rows][:, :, None] * identity[columns][:, None, :]
        if not self.smoothing:
            return ordinary
        return np.concatenate([ordinary, self.smoothing.slopes[:, None, :] * identity])

    def changes(self, directions: Numeric) -> Numeric:
        """(k, q, q): the change in S for each change in T."""
        half = directions @ self.root.T
        return half + half.mT

    def moved(self, blocks: tuple[int, ...], step: Numeric) -> "RelativeCovariance":
        change = (self.directions(blocks) * step[:, None, None]).sum(axis=0)
        return self.reached(blocks, self.root + change, step)

    def reached(
        self, blocks: tuple[int, ...], root: Numeric, step: Numeric
    ) -> "RelativeCovariance":
        """After a `step` that has taken the ordinary columns to this `root`."""
        smoothing = self.smoothing and self.smoothing.moved(
            step[len(step) - len(self.smoothing.t) :]
        )
        return RelativeCovariance.of(blocks, root, self.errors, smoothing)

    def with_curvature(self, bending: Numeric, gradient: Numeric) -> Numeric:
        """The `bending` of `chain_rule`, with that of a smooth's T, which is not linear."""
        if not self.smoothing:
            return bending
        own = self.smoothing.curvature(2 * gradient.diagonal() * self.lengths)
        return bending + np.pad(own, (len(bending) - len(own), 0))


def chain_rule(directions: Numeric, root: Numeric, gradient: Numeric) -> tuple[Numeric, Numeric]:
    """From a gradient G in S: the gradient 2 G T in T, and the part 2 G (x) I of the Hessian."""
    flat = directions.reshape(len(directions), root.size)
    bent = (gradient @ directions).reshape(flat.shape)
    return 2 * flat @ (gradient @ root).ravel(), 2 * flat @ bent.T


def by_factor(layout: Layout, blocks: list[Numeric]) -> Numeric:
    """The block-diagonal matrix over all the columns, from a block for each segment."""
    order = sorted(range(len(blocks)), key=lambda i: layout.segments[i].factor)
    return block_diagonal([blocks[i] for i in order])


def each_change(layout: Layout, changes: Numeric, vectors: Numeric) -> Numeric:
    """(effects, columns, k): each change in S, repeated for every level, times the vectors."""
    parts = []
    for segment in layout.segments:
        own = changes[:, segment.columns, segment.columns].T.reshape(segment.width, -1)
        values = segment.of(vectors).mT.reshape(-1, segment.width) @ own
        values = values.reshape(segment.slots, -1, segment.width, len(changes)).swapaxes(1, 2)
        parts.append(values.reshape(segment.slots * segment.width, -1, len(changes)))
    return namespace(parts[0]).concatenate(parts)


def level_forms(changes: Numeric, values: Numeric) -> Numeric:
    """(k, c, c): the sum over levels of V'EV for each change E, from `values` (levels, q, c)."""
    levels, width, count = values.shape
    if is_wide(values, width, len(changes)):
        flat = values.swapaxes(0, 1).reshape(width, levels * count)
        forms = np.zeros((len(changes), count, count))
        for a in np.flatnonzero(changes.any(axis=(1, 2))):
            moved = (changes[a] @ flat).reshape(width * levels, count)
            forms[a] = flat.reshape(width * levels, count).T @ moved
        return forms
    flat = values.reshape(levels, width * count)
    squares = (flat.T @ flat).reshape(width, count, width, count).swapaxes(1, 2)
    forms = changes.reshape(len(changes), -1) @ squares.reshape(width * width, count * count)
    return forms.reshape(len(changes), count, count)
