"""What the engines take: rows, a block at a time, and the shape of each grouping factor."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from regressax.arrays import Array, Numeric
from regressax.families import Response

T = TypeVar("T")
Block = TypeVar("Block", covariant=True)


class GroupingFactor(NamedTuple):
    """A grouping factor, with the columns of all the terms on it."""

    levels: int
    blocks: tuple[int, ...]
    """The sizes of the runs of columns whose effects may be correlated."""
    penalties: tuple[tuple[float, ...], ...] = ()
    """For each sd of a smooth, its `D` in every column: see `engines/penalised/smoothing.py`."""
    flat: int = 0
    """How many of the last columns have effects that are not penalised at all."""

    @property
    def width(self) -> int:
        return sum(self.blocks)

    @property
    def is_ordinary(self) -> Array:
        """Which columns have a variance of their own."""
        is_smooth = np.reshape(self.penalties, (-1, self.width)).any(axis=0)
        return ~is_smooth & (np.arange(self.width) < self.width - self.flat)


class Rows(NamedTuple):
    """Some rows of the data, along the last axis. A single number serves all of them."""

    x: Numeric
    """(columns, n): those of each predictor in turn. Each set is best orthogonal, of one size."""
    y: Numeric
    weights: Numeric = 1.0
    """How often each row counts or, in a linear model, its precision."""
    codes: Sequence[Numeric] = ()
    """For each grouping factor, the level of each row, from 0."""
    z: Sequence[Numeric] = ()
    """For each grouping factor, (width, n): its columns, in any units."""
    trials: Numeric = 1.0
    offset: Numeric = 0.0
    """Of the main predictor."""
    gaps: Numeric = None
    """Under autocorrelation, the steps since the row before: infinite at a series' start."""

    @property
    def response(self) -> Response:
        return Response(self.y, self.trials, self.weights)

    def part(self, chosen: slice | Array) -> "Rows":
        def of(values: Numeric) -> Numeric:
            if isinstance(values, list | tuple):
                return [of(one) for one in values]
            return values[..., chosen] if np.ndim(values) else values

        return Rows(*map(of, self))

    def weighted(self, values: Numeric) -> Numeric:
        is_plain = isinstance(self.weights, float) and self.weights == 1
        return values if is_plain else self.weights * values

    @property
    def total_weight(self) -> float:
        return float(np.broadcast_to(self.weights, len(self.y)).sum())


NO_EFFECTS = GroupingFactor(1, (1,), penalties=((1.0,),))
"""The engines of mixed models need a factor. A model with none gets this column of zeros."""


def with_no_effects(rows: Rows) -> Rows:
    return rows._replace(codes=[np.zeros(len(rows.y), np.intp)], z=[np.zeros((1, len(rows.y)))])


class Sweep(Protocol[Block]):
    """One pass over all the rows: summarise each block, and merge the summaries."""

    def __call__(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T], /) -> T: ...


def in_memory(*blocks: T) -> Sweep[T]:
    return lambda summarise, merge: reduce(merge, map(summarise, blocks))


Cause = Literal[
    "one_level",
    "few_rows",
    "collinear",
    "fixed",
    "repeated",
    "residual",
    "exact",
    "constant",
    "separated",
    "too_large",
    "too_many_nodes",
    "inexact",
]


class Refusal(NamedTuple):
    """Why a model has no fit.

    | cause | meaning |
    | --- | --- |
    | `one_level` | The factor has one level |
    | `few_rows` | No level has more rows than the block has columns |
    | `collinear` | The factor's columns are all zero |
    | `fixed` | The fixed columns already fit what the block would |
    | `repeated` | The fixed columns and earlier blocks, the `others`, already fit it |
    | `residual` | It cannot be told from the residual, given the `others` |
    | `exact` | The model leaves no residual variance |
    | `constant` | Each level is all successes, all failures, or all at one end of a rating |
    | `separated` | The fixed columns and this factor together predict every row without error |
    | `too_large` | The crossed factors, the `others`, have `effects` effects, over the limit |
    | `too_many_nodes` | The quadrature that was asked for is too large for `effects` effects |
    | `inexact` | Laplace's approximation is poor, and quadrature cannot take its place |
    """

    cause: Cause
    factor: int = 0
    block: int = 0
    others: tuple[tuple[int, int], ...] = ()
    """Each is a factor and one of its blocks."""
    effects: int = 0


def block_sizes(factors: Sequence[GroupingFactor]) -> tuple[int, ...]:
    return tuple(size for factor in factors for size in factor.blocks)
