"""Partial derivatives of each row's log density l in its linear predictors.

Predictor 0 is `eta`, and 1, 2, ... are the family's other parameters, each on its link's scale. A
derivative is named by the predictors that it is taken in: (0, 0, 1) is d^3 l / d eta^2 d eta_1.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Array, Numeric
from regressax.runtime import Kernel

Index = tuple[int, ...]
Partials = dict[Index, Numeric]

RowFunction = Callable[[Sequence[Numeric]], Numeric]
"""From some columns of numbers to one, row by row."""

_TILE = 2048
"""Rows go through in tiles of one size, so that a family compiles once, whatever the data."""


def automatic(density: RowFunction, columns: Sequence[Numeric], wanted: Sequence[Index]) -> Numeric:
    """(len(wanted), n), by forward differentiation. The predictors are the first `columns`."""
    return jnp.stack([reduce(_derivative, index, density)(columns) for index in wanted])


def _derivative(function: RowFunction, column: int) -> RowFunction:
    def slope(columns: Sequence[Numeric]) -> Numeric:
        def of_one(value: Numeric) -> Numeric:
            return function([*columns[:column], value, *columns[column + 1 :]])

        return jax.jvp(of_one, [columns[column]], [jnp.ones_like(columns[column])])[1]

    return slope


@Kernel
def _differentiate_tile(
    tile: jax.Array, *, density: RowFunction, wanted: Sequence[Index]
) -> Numeric:
    return automatic(density, list(tile), wanted)


def compiled(density: RowFunction, columns: Sequence[Numeric], wanted: Sequence[Index]) -> Array:
    """`automatic` for NumPy's arrays of any one shape. `density` must be hashable."""
    table = np.array(np.broadcast_arrays(*columns), dtype=float)
    flat = table.reshape(len(table), -1)
    rows = flat.shape[1]
    found = np.empty((len(wanted), rows))
    for start in range(0, rows, _TILE):
        tile = flat.take(np.arange(start, start + _TILE), axis=1, mode="clip")
        partials = _differentiate_tile(tile, density=density, wanted=tuple(wanted))
        found[:, start : start + _TILE] = np.asarray(partials)[:, : rows - start]
    return found.reshape(len(wanted), *table.shape[1:])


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
