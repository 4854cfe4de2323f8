"""The rows as a compiled step reads them: padded, and arranged for the speed of their predictors.

A step spends most of its time looking up each row's effects, and adding the gradient back to them.
Two crossed factors with at most one row for each pair of levels need neither, as their rows can lie
on a grid of the two. For four effects of each and 9,000 rows, that takes 50 microseconds in place
of 280. Other rows look up all of a level's effects at once, which takes 120.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import jax
import numpy as np

from regressax.arrays import Array, Numeric
from regressax.model.model import Etas, Model
from regressax.padding import pad, padded_size

from .levels import matrix_vector
from .rows import RowLikelihood

_FULLEST = 2.0  # cells of a grid for each row, beyond which it gains nothing
_FEW = 16  # columns, beyond which a matrix product is faster than their sum


class ArrangedRows(NamedTuple):
    """Added rows repeat a real one, with no weight."""

    likelihood: RowLikelihood
    """It has no `x`, and each `z` is (n, columns). On a grid it has no `z` or codes either."""
    x: dict[int, Numeric]
    """For each predictor that has a formula. They are held apart, as a slice costs a copy."""
    on_grid: dict[tuple[int, int], Numeric]
    """(columns, *grid): those of a factor that enter a predictor, by the numbers of both."""

    @classmethod
    def of(
        cls, model: Model, likelihood: RowLikelihood, codes: Sequence[Array], grid: Sequence[int]
    ) -> "ArrangedRows":
        """`grid` counts the levels of each factor, and is empty to rule a grid out."""
        rows, count = likelihood.rows, len(likelihood.rows.y)
        source, weights, on_grid = np.arange(count), rows.weights, {}
        cells = np.ravel_multi_index(tuple(codes), grid) if len(grid) == 2 else None
        if (
            cells is not None
            and np.prod(grid) <= _FULLEST * count
            and np.bincount(cells).max() == 1
        ):
            source, weights = np.zeros(np.prod(grid), int), np.zeros(np.prod(grid))
            source[cells], weights[cells] = np.arange(count), rows.weights
            codes, z = [], []
            for i, j in product(range(len(grid)), model.grouped):
                if len(columns := rows.z[i][model.columns_of(i, j)]):
                    on_grid[i, j] = columns[:, source].reshape(-1, *grid)
        else:
            size = padded_size(count, least=128, per_doubling=4)
            source, weights = pad(source, size), pad(weights, size)
            codes = [levels[source].astype(np.uint32) for levels in codes]
            z = [columns.T[source] for columns in rows.z]
        longer = jax.tree.map(lambda values: values.take(source, axis=-1), likelihood)
        x = {j: p.columns(longer.rows) for j, p in enumerate(model.predictors) if p.has_formula}
        rows = longer.rows._replace(x=None, weights=weights, codes=codes, z=z)
        return cls(longer._replace(rows=rows), x, on_grid)

    def etas(self, model: Model, coefficients: jax.Array, effects: Sequence[jax.Array]) -> Etas:
        """As `Model.etas`."""
        rows, etas = self.likelihood.rows, []
        for j, predictor in enumerate(model.predictors):
            if not predictor.has_formula:
                etas.append(predictor.eta(rows, coefficients))
                continue
            x, own = self.x[j], coefficients[predictor.coefficients]
            eta = _combined(x, own[:, None]) if len(x) <= _FEW else matrix_vector(x.T, own)
            for i, values in enumerate(effects):
                if len(columns := model.columns_of(i, j)):
                    eta += self._group_part(i, j, values, columns)
            # Or XLA sums it afresh in each loop that reads it, and those take 5 times as long.
            etas.append(jax.lax.optimization_barrier(eta if j else eta + rows.offset))
        return etas

    def _group_part(self, i: int, j: int, values: jax.Array, columns: Array) -> jax.Array:
        """What the effects of factor `i` add to predictor `j`."""
        rows = self.likelihood.rows
        if self.on_grid:
            own = values if len(columns) == len(values) else values[columns]
            return _combined(self.on_grid[i, j], own[:, None, :] if i else own[:, :, None]).ravel()
        is_own = np.isin(np.arange(len(values)), columns)
        if values.shape[1] == 1:  # the population's smooths
            return matrix_vector(rows.z[i], values[:, 0] * is_own)
        looked_up = values.T.at[rows.codes[i]].get(mode="promise_in_bounds")
        return (looked_up * rows.z[i] * is_own).sum(axis=1)


@jax.custom_vjp
def _combined(columns: jax.Array, shares: jax.Array) -> Numeric:
    """The sum of each column times its share, which broadcasts. Each way is one pass of memory."""
    return sum(column * share for column, share in zip(columns, shares, strict=True))


def _combined_backwards(seen: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[None, jax.Array]:
    columns, shares = seen
    spread_along = [axis for axis in range(1, shares.ndim) if shares.shape[axis] == 1]
    return None, (columns * g).sum(spread_along, keepdims=True)


_combined.defvjp(lambda *both: (_combined(*both), both), _combined_backwards)
