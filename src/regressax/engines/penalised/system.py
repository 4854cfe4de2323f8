"""The Cholesky factorisation of M = T'AT + I, where A = Z'WZ, and what follows from it.

The group effects are b = T u, with u spherical. For each level of a factor, T repeats that
factor's block of `root`. In units of the residual variance,

    K = T M^-1 T'          is the covariance of b given the data and the coefficients, and
    Q = A - A K A          is Z'V^-1 Z, where V = W^-1 + Z T T'Z' is the covariance of the rows.

Neither is ever formed. With one stage and a dense link, all of this runs on JAX as well as NumPy.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from regressax.arrays import Array, Numeric, namespace

from .algebra import (
    CHUNK_CELLS,
    dense,
    diagonal_blocks,
    inverse_root,
    inverse_roots,
    is_wide,
    log_determinant,
    outer_blocks,
    product,
    times,
    times_lower,
)
from .axes import eigh
from .layout import Gram, Layout, Segment
from .products import forms_by_row

_MANY_LEVELS = 100
_PANEL = 128
_CANCELS = 1e-2


class Stage(NamedTuple):
    """A block-diagonal factor, as the stages before it left it."""

    blocks: Numeric
    """Its own part of A."""
    link: Numeric
    """Its part of A with all the later effects."""
    root: Numeric
    """One block of T."""
    inverse: Numeric
    """L^-1, where L L' = T' blocks T + I."""
    whitener: Numeric
    """L^-1 T'."""
    reduced: Numeric
    """whitener @ link. Eliminating the stage takes reduced' reduced from the later part of A."""

    @property
    def size(self) -> int:
        return self.link.shape[0]

    def absorbed(self) -> tuple[Numeric, Numeric]:
        """The blocks and the link of Q, if there were no later factors."""
        taken = product(self.blocks, self.whitener.mT)
        return self.blocks - product(taken, taken.mT), self.link - times(taken, self.reduced)


class Tail(NamedTuple):
    """The dense remainder, which may be empty."""

    schur: Numeric
    inverse: Numeric
    whitener: Numeric


class PenalisedSystem(NamedTuple):
    layout: Layout
    gram: Gram
    root: Numeric
    stages: tuple[Stage, ...]
    tail: Tail

    def log_determinant(self) -> Numeric:
        """log |M|."""
        return sum(map(log_determinant, [*(s.inverse for s in self.stages), self.tail.inverse]))

    def whiten_tail(self, matrix: Numeric) -> Numeric:
        """tail.whitener @ matrix, for a large matrix."""
        return times_lower(self.tail.inverse, _times_tail_root(self.layout, self.root.T, matrix))

    def _forward(self, scores: Numeric, prior: Numeric | None = None) -> list[Numeric]:
        """L^-1 (T' scores - prior), a piece for each stage and one for the tail."""
        pieces = []
        for stage in self.stages:
            piece = times(stage.whitener, scores[: stage.size])
            if prior is not None:
                piece = piece - times(stage.inverse, prior[: stage.size])
                prior = prior[stage.size :]
            scores = scores[stage.size :] - stage.reduced.T @ piece
            pieces.append(piece)
        piece = self.tail.whitener @ scores
        return [*pieces, piece if prior is None else piece - self.tail.inverse @ prior]

    def solve(self, scores: Numeric, prior: Numeric | None = None) -> tuple[Numeric, Numeric]:
        """u = M^-1 (T' scores - prior), and b = T u, for any number of columns."""
        *pieces, last = self._forward(scores, prior)
        xp = namespace(last)
        spherical, effects = self.tail.inverse.T @ last, self.tail.whitener.T @ last
        for stage, piece in zip(self.stages[::-1], pieces[::-1], strict=True):
            own = times(stage.inverse.mT, piece - stage.reduced @ effects)
            spherical = xp.concatenate([own, spherical])
            effects = xp.concatenate([times(stage.root, own), effects])
        return spherical, effects

    def precision_form(self, vectors: Numeric) -> Numeric:
        """The sum of V'QV over each V = vectors[:, i], where `vectors` is (effects, i, k)."""
        k = vectors.shape[-1]
        scores = self.gram.times(vectors.reshape(len(vectors), -1))
        pieces = [piece.reshape(piece.size // k, k) for piece in self._forward(scores)]
        return vectors.reshape(-1, k).T @ scores.reshape(-1, k) - sum(p.T @ p for p in pieces)

    def sandwich(self, rows: Numeric, size: int, skip: int = 0) -> Numeric:
        """The diagonal blocks of rows @ K @ rows', for rows that leave out `skip` stages."""
        step = size * max(CHUNK_CELLS // (size * max(len(self.tail.schur), 8)), 1)
        panels = [self.tail.whitener.T]
        if sparse.issparse(rows) and len(self.tail.schur):
            # That matrix is triangular but for T's blocks, so narrow panels can leave out half.
            panels = [
                np.ascontiguousarray(panels[0][: j + _PANEL + len(self.root), j : j + _PANEL])
                for j in range(0, len(self.tail.schur), _PANEL)
            ]
        chunks = []
        for start in range(0, rows.shape[0], step):
            chunk, blocks = rows[start : start + step], 0
            for stage in self.stages[skip:]:
                piece = _whitened_rows(stage, chunk[:, : stage.size])
                chunk = chunk[:, stage.size :] - piece @ stage.reduced
                blocks = blocks + outer_blocks(piece, size)
            in_tail = (outer_blocks(chunk[:, : len(panel)] @ panel, size) for panel in panels)
            chunks.append(sum(in_tail, blocks))
        return namespace(chunks[0]).concatenate(chunks)

    def precisions(self) -> list[Numeric]:
        """For each segment, each slot's block on the diagonal of Q."""
        blocks = []
        for i, stage in enumerate(self.stages):
            width = self.layout.segments[i].width
            own, link = stage.absorbed()
            blocks.append(diagonal_blocks(own, width))
            if link.shape[1]:
                blocks[-1] = blocks[-1] - self.sandwich(link, width, i + 1)
        return blocks + [self._tail_precisions(*placed) for placed in tail_spans(self.layout)]

    def _tail_precisions(self, segment: Segment, span: slice) -> Numeric:
        """As T'QT = I - M^-1, they take no large product, unless a short T makes that cancel."""
        root = self.root[segment.columns, segment.columns]
        own = diagonal_blocks(self.tail.schur[span, span], segment.width)
        if namespace(root) is np and segment.slots > _MANY_LEVELS:
            shrinkage = np.eye(len(root)) - outer_blocks(self.tail.inverse.T[span], len(root))
            if np.isfinite(mean := shrinkage.mean(axis=0)).all() and eigh(mean)[0][0] > _CANCELS:
                inverse = np.linalg.inv(root)
                return inverse.T @ shrinkage @ inverse
        return own - outer_blocks(self.whiten_tail(self.tail.schur[span].T).T, segment.width)

    def variances(self) -> list[Numeric]:
        """For each segment, each slot's block on the diagonal of K."""
        blocks = []
        for i, stage in enumerate(self.stages):
            width, spread = self.layout.segments[i].width, stage.whitener.mT
            blocks.append(outer_blocks(spread.reshape(stage.size, -1), width))
            if stage.link.shape[1]:
                blocks[-1] = blocks[-1] + self.sandwich(times(spread, stage.reduced), width, i + 1)
        for segment, span in tail_spans(self.layout):
            blocks.append(outer_blocks(self.tail.whitener.T[span], segment.width))
        return blocks

    def row_variances(self, slots: Sequence[Numeric], z: Sequence[Numeric]) -> Numeric:
        """z'Kz for each row, from its slot and its working columns for each factor."""
        first, *others = self.layout.segments
        stage = self.stages[0]
        if self.layout.clusters != (1,) or stage.size * len(self.tail.schur) > 16 * CHUNK_CELLS:
            return self.sandwich(sparse_rows(self.layout, slots, z), 1)[:, 0, 0]

        # Each row needs only a few entries of K: its own level's block, and those with the tail.
        tail = self.tail.whitener.T @ self.tail.whitener
        follows = dense(times(stage.whitener.mT, stage.reduced))  # how they follow the tail
        link, by_level = -(follows @ tail), (first.slots, first.width, len(tail))
        own = product(stage.whitener.mT, stage.whitener)
        own = own - link.reshape(by_level) @ follows.reshape(by_level).mT
        if is_wide(own, max(s.width for s in self.layout.segments), 0):
            return self._wide_row_variances(own, np.vstack([link, tail]), slots, z)
        level = slots[first.factor]
        columns = z[first.factor]
        widths = range(first.width)
        total = sum(own[:, i, j][level] * columns[i] * columns[j] for i in widths for j in widths)
        in_tail = [
            (s.start - stage.size + slots[s.factor] * s.width + i, z[s.factor][i])
            for s in others
            for i in range(s.width)
        ]
        for place, column in in_tail:
            with_first = sum(link[level * first.width + i, place] * columns[i] for i in widths)
            with_tail = sum(tail[other, place] * values for other, values in in_tail)
            total = total + (2 * with_first + with_tail) * column
        return total

    def _wide_row_variances(
        self, own: Array, with_tail: Array, slots: Sequence[Array], z: Sequence[Array]
    ) -> Array:
        first, *others = self.layout.segments
        total = forms_by_row(slots[first.factor], own, z[first.factor], z[first.factor])
        for i, (b, span) in enumerate(tail_spans(self.layout)):
            for a in (first, *others[: i + 1]):
                tiles = a.of(with_tail[:, span]).reshape(a.slots, a.width, b.slots, b.width)
                blocks = tiles.swapaxes(1, 2).reshape(-1, a.width, b.width)
                cells = slots[a.factor] * b.slots + slots[b.factor]
                total += (1 if a == b else 2) * forms_by_row(
                    cells, blocks, z[a.factor], z[b.factor]
                )
        return total


def _whitened_rows(stage: Stage, rows: Numeric) -> Numeric:
    """rows @ whitener' for sparse rows, at a cost that does not depend on the size of the stage."""
    size, entries = stage.root.shape[0], rows.tocoo()
    block, within = np.divmod(entries.col, size)
    values = stage.whitener[block, :, within] * entries.data[:, None]
    places = np.repeat(entries.row, size), (block[:, None] * size + np.arange(size)).ravel()
    return sparse.csr_array((values.ravel(), places), shape=rows.shape)


def sparse_rows(layout: Layout, slots: Sequence[Array], z: Sequence[Array]) -> Numeric:
    """Z, from each row's slot and columns for each factor."""
    places = np.hstack(
        [s.start + slots[s.factor][:, None] * s.width + np.arange(s.width) for s in layout.segments]
    )
    values = np.hstack([z[s.factor].T for s in layout.segments])
    starts = np.arange(len(places) + 1) * places.shape[1]
    shape = (len(places), layout.size)
    return sparse.csr_array((values.ravel(), places.ravel(), starts), shape=shape)


def tail_spans(layout: Layout) -> list[tuple[Segment, slice]]:
    """Each segment of the tail, with its place in the tail."""
    return [
        (s, slice(s.start - layout.tail[0].start, s.effects.stop - layout.tail[0].start))
        for s in layout.tail
    ]


def _times_tail_root(layout: Layout, root: Numeric, matrix: Numeric) -> Numeric:
    if not layout.tail:
        return matrix
    if all(segment.width == 1 for segment in layout.tail):
        columns = np.repeat([s.first_column for s in layout.tail], [s.slots for s in layout.tail])
        return root.diagonal()[columns, None] * matrix
    parts = [times(root[s.columns, s.columns], matrix[span]) for s, span in tail_spans(layout)]
    return namespace(root).concatenate(parts)


def _split(matrix: Numeric, segment: Segment, cluster: int) -> Gram:
    """Take the next stage's blocks from the top of a sparse matrix."""
    effects, size = segment.slots * segment.width, cluster * segment.width
    matrix = matrix.tocsr()
    own = matrix[:effects, :effects].tocoo()
    blocks = np.zeros((effects // size, size, size))
    blocks[own.row // size, own.row % size, own.col % size] = own.data
    return Gram(blocks, matrix[:effects, effects:], matrix[effects:, effects:])


def eliminate(layout: Layout, gram: Gram, root: Numeric) -> PenalisedSystem:
    """Factorise M. `root` is block-diagonal, over the columns of all the factors."""
    xp, stages, remaining = namespace(root), [], gram
    for i, cluster in enumerate(layout.clusters):
        segment, (blocks, link, rest) = layout.segments[i], remaining
        own = root[segment.columns, segment.columns]
        if cluster > 1:
            own = xp.kron(xp.eye(cluster), own)
        inverse = inverse_roots(product(product(own.T, blocks), own) + xp.eye(len(own)))
        whitener = product(inverse, own.T)
        reduced = times(whitener, link)
        stages.append(Stage(blocks, link, own, inverse, whitener, reduced))
        if i + 1 < len(layout.clusters):
            schur = rest - reduced.T @ reduced
            remaining = _split(schur, layout.segments[i + 1], layout.clusters[i + 1])

    schur = dense(rest) - dense(reduced.T @ reduced)
    scaled = _times_tail_root(layout, root.T, _times_tail_root(layout, root.T, schur).T)
    inverse = inverse_root(scaled + xp.eye(len(schur)))
    tail = Tail(schur, inverse, _times_tail_root(layout, root, inverse.T).T)
    return PenalisedSystem(layout, gram, root, tuple(stages), tail)
