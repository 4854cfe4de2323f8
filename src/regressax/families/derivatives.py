"""Partial derivatives of each row's log density l in its linear predictors.

Predictor 0 is `eta`, and 1, 2, ... are the family's other parameters, each on its link's scale. A
derivative is named by the predictors that it is taken in: (0, 0, 1) is d^3 l / d eta^2 d eta_1.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Numeric
from regressax.runtime import Kernel

Index = tuple[int, ...]
Partials = dict[Index, Numeric]

RowFunction = Callable[[Sequence[Numeric]], Numeric]
"""From some columns of numbers to one, row by row."""

Directions = tuple[Index, ...]
"""For each order of derivative, the predictors that it may be taken in."""

_Jet = Callable[[Sequence[Numeric]], Partials]

_TILE = 2048
"""Rows go through in tiles of one size, so that a family compiles once, whatever the data."""


def automatic(
    density: RowFunction, columns: Sequence[Numeric], directions: Directions
) -> dict[Index, Numeric]:
    """By forward differentiation, with all of lower order. The predictors are the first columns."""

    def underived(columns: Sequence[Numeric]) -> dict[Index, Numeric]:
        return {(): density(columns)}

    jet: _Jet = underived
    for moving in directions:
        jet = _differentiated(jet, moving)
    return jet(columns)


def _differentiated(function: _Jet, moving: Index) -> _Jet:
    """All its values, and their derivatives in each of some columns. That takes one trace."""

    def jet(columns: Sequence[Numeric]) -> Partials:
        def of_moving(*values: Numeric) -> Partials:
            moved = dict(zip(moving, values, strict=True))
            return function([moved.get(j, column) for j, column in enumerate(columns)])

        def along(direction: Numeric) -> tuple[Partials, Partials]:
            tangents = [jnp.full_like(columns[0], share) for share in direction]
            return jax.jvp(of_moving, [columns[j] for j in moving], tangents)

        values, slopes = jax.vmap(along, out_axes=(None, 0))(jnp.eye(len(moving)))
        pairs = product(slopes, enumerate(moving))
        return {tuple(sorted((*index, j))): slopes[index][i] for index, (i, j) in pairs} | values

    return jet


def directions_for(wanted: Sequence[Index], predictors: int) -> Directions:
    """The least of a few sets that holds what is wanted, so that a family has few programs."""
    eta, every = (0,), tuple(range(predictors))
    if set(wanted) <= {(0,), (0, 0)}:
        return eta, eta
    if all(len(index) == 1 for index in wanted):
        return (every,)
    if all(len(index) < 3 for index in wanted):
        return every, every
    if all(index[:-1] == (0,) * len(index[:-1]) for index in wanted):
        return eta, eta, every
    return every, every, every


@Kernel
def _differentiate_tile(
    tile: jax.Array, *, density: RowFunction, directions: Directions
) -> Partials:
    return automatic(density, list(tile), directions)


def compiled(
    density: RowFunction,
    columns: Sequence[Numeric],
    directions: Directions,
    wanted: Sequence[Index],
) -> Partials:
    """`automatic` for NumPy's arrays of any one shape. `density` must be hashable."""
    table = np.array(np.broadcast_arrays(*columns), dtype=float)
    flat = table.reshape(len(table), -1)
    rows = flat.shape[1]
    found = np.empty((len(wanted), rows))
    for start in range(0, rows, _TILE):
        tile = flat.take(np.arange(start, start + _TILE), axis=1, mode="clip")
        partials = _differentiate_tile(tile, density=density, directions=directions)
        for row, index in zip(found, wanted, strict=True):
            row[start : start + _TILE] = np.asarray(partials[index])[: rows - start]
    return dict(zip(wanted, found.reshape(len(wanted), *table.shape[1:]), strict=True))


def chained(outer: Sequence[Numeric], inner: Callable[[Index], Numeric], index: Index) -> Numeric:
    """A derivative of g(d), up to the third, from the first three of g and any of d."""
    total = outer[0] * inner(index)
    if len(index) > 1:
        total = total + outer[len(index) - 1] * math.prod(inner((i,)) for i in index)
    if len(index) == 3:
        i, j, k = index
        splits = ((i,), (j, k)), ((j,), (i, k)), ((k,), (i, j))
        total = total + outer[1] * sum(inner(one) * inner(two) for one, two in splits)
    return total


def of_log(ratio: Callable[[Index], Numeric], index: Index) -> Numeric:
    """A derivative of log P, up to the third, from `ratio`: the derivatives of P, over P."""
    if len(index) == 1:
        return ratio(index)
    singles = [ratio((i,)) for i in index]
    if len(index) == 2:
        return ratio(index) - singles[0] * singles[1]
    (i, j, k), (first, second, third) = index, singles
    pairs = ratio((j, k)) * first + ratio((i, k)) * second + ratio((i, j)) * third
    return ratio(index) - pairs + 2 * first * second * third
