"""The cross-products of `[Z X y]`, as sums over the levels and pairs of levels that occur."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from scipy import sparse

from regressax.arrays import Array, Numeric
from regressax.model.rows import GroupingFactor, Rows


class Tally(NamedTuple):
    """A sum for each key that occurs: a level, or a pair as `first * levels of second + second`."""

    keys: Array
    sums: Array


NO_PAIRS: Mapping[int, Tally] = MappingProxyType({})
_FEW_PRODUCTS = 6  # for which a sum of each by itself is as quick


class Products(NamedTuple):
    """Weighted cross-products of all the rows. The border is the dense columns, `[X y]`."""

    own: tuple[Array, ...]
    """For each factor, (levels, width, width): Z'Z."""
    crossed: tuple[Tally, ...]
    """For each pair of factors in the order of `combinations`, (cells, width, width)."""
    border: tuple[Array, ...]
    """For each factor, (levels, width, columns of the border)."""
    corner: Array
    """The border with itself."""
    within: Mapping[int, Tally] = NO_PAIRS
    """For a factor whose levels are tied by correlated errors, the ordered pairs of its levels."""


def distinct(keys: Array, possible: int) -> tuple[Array, Array]:
    """The keys that occur, in order, and each row's place among them."""
    if possible > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    occurs = np.bincount(keys, minlength=possible) > 0
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[keys]


def cells(factors: Sequence[GroupingFactor], codes: Sequence[Array]) -> list[tuple[Array, Array]]:
    """For each pair of factors, the `distinct` pairs of their levels."""
    return [
        distinct(a.astype(np.int64) * second.levels + b, first.levels * second.levels)
        for (first, a), (second, b) in combinations(zip(factors, codes, strict=True), 2)
    ]


def sum_products(places: Array, size: int, left: Array, right: Array) -> Array:
    """(size, len(left), len(right)): the sum of outer products over the rows in each place."""
    if size == 1 or len(left) * len(right) > _FEW_PRODUCTS:
        return (summing(places, size, left) @ right.T).reshape(size, len(left), len(right))
    sums = np.empty((size, len(left), len(right)))
    for i, first in enumerate(left):
        for j, second in enumerate(right):
            sums[:, i, j] = np.bincount(places, first * second, size)
    return sums


def summing(places: Array, size: int, columns: Array) -> Numeric:
    """Effects by rows: times some values, it sums their products with the columns in each place."""
    return columns if size == 1 else _by_place(places, size, columns).T


def forms_by_row(places: Array, blocks: Array, left: Array, right: Array) -> Array:
    """left' block right for each row, with the block of its place."""
    halves = _by_place(places, len(blocks), left) @ blocks.reshape(-1, len(right))
    return np.einsum("nj,jn->n", halves, right)


def _by_place(places: Array, size: int, columns: Array) -> Numeric:
    """Rows by effects: a sparse matrix with each row's columns at its own place."""
    width, count = columns.shape
    effects = (places.astype(np.intp)[:, None] * width + np.arange(width)).ravel()
    starts = width * np.arange(count + 1)
    return sparse.csr_array((columns.T.ravel(), effects, starts), shape=(count, size * width))


Pieces = tuple[Tally, ...]
"""Tallies that are yet to be added together."""


def added(pieces: Pieces) -> Tally:
    if len(pieces) == 1:
        return pieces[0]
    keys, sums = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    if not len(keys):
        return Tally(keys, sums)
    order = np.argsort(keys, kind="stable")  # which merges the sorted pieces in linear time
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    flat = sums.reshape(len(keys), -1)
    adder = sparse.csr_array((np.ones(len(keys), sums.dtype), order, np.append(starts, len(keys))))
    return Tally(keys[order[starts]], (adder @ flat).reshape(-1, *sums.shape[1:]))


def _joined(first: Pieces, second: Pieces) -> Pieces:
    """Adding only once the pieces have doubled keeps many merges linear in time and memory."""
    pieces = first + second
    sizes = [len(piece.keys) for piece in pieces]
    return (added(pieces),) if sum(sizes) >= 2 * max(sizes) else pieces


class Sums(NamedTuple):
    """The cross-products of some of the rows, in a form that merges."""

    log_weights: float
    corner: Array
    counts: tuple[Pieces, ...]
    by_level: tuple[Pieces, ...]
    by_cell: tuple[Pieces, ...]

    @classmethod
    def of(cls, factors: Sequence[GroupingFactor], rows: Rows, border: Array) -> "Sums":
        weights = rows.weights
        weighted = [z * weights for z in rows.z]
        counts, by_level, by_cell = [], [], []
        for i, factor in enumerate(factors):
            keys, places = distinct(rows.codes[i], factor.levels)
            sums = sum_products(places, len(keys), weighted[i], np.vstack([rows.z[i], border]))
            counts.append((Tally(keys, np.bincount(places)),))
            by_level.append((Tally(keys, sums),))
        pairs = combinations(range(len(factors)), 2)
        for (i, j), (keys, places) in zip(pairs, cells(factors, rows.codes), strict=True):
            by_cell.append((Tally(keys, sum_products(places, len(keys), weighted[i], rows.z[j])),))
        corner = (border * weights) @ border.T
        log_weights = float(np.log(weights).sum())
        return cls(log_weights, corner, tuple(counts), tuple(by_level), tuple(by_cell))

    def merge(self, other: "Sums") -> "Sums":
        return Sums(
            self.log_weights + other.log_weights,
            self.corner + other.corner,
            tuple(map(_joined, self.counts, other.counts)),
            tuple(map(_joined, self.by_level, other.by_level)),
            tuple(map(_joined, self.by_cell, other.by_cell)),
        )

    def rows_per_level(self, factors: Sequence[GroupingFactor]) -> list[Array]:
        return list(map(_of_every_level, factors, self.counts))

    def products(self, factors: Sequence[GroupingFactor]) -> Products:
        own, border = [], []
        for factor, pieces in zip(factors, self.by_level, strict=True):
            sums = _of_every_level(factor, pieces)
            own.append(sums[:, :, : factor.width].copy())
            border.append(sums[:, :, factor.width :].copy())
        return Products(tuple(own), tuple(map(added, self.by_cell)), tuple(border), self.corner)


def _of_every_level(factor: GroupingFactor, pieces: Pieces) -> Array:
    sums = np.zeros((factor.levels, *pieces[0].sums.shape[1:]), pieces[0].sums.dtype)
    for piece in pieces:
        sums[piece.keys] += piece.sums
    return sums
