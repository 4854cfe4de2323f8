"""The rows as a compiled step reads them: padded, and arranged for the speed of their predictors.

A step spends most of its time looking up each row's effects, and adding the gradient back to them.
Two crossed factors with at most one row for each pair of levels need neither, as their rows can lie
on a grid of the two. For four effects of each and 9,000 rows, that takes 50 microseconds in place
of 280. Other rows look up all of a level's effects at once, which takes 120.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Array
from regressax.model.model import Etas, Model
from regressax.padding import pad, padded_size

from .levels import matrix_vector
from .rows import RowLikelihood

_FULLEST = 2.0  # cells of a grid for each row, beyond which it gains nothing


class ArrangedRows(NamedTuple):
    """Added rows repeat a real one, with no weight."""

    likelihood: RowLikelihood
    """Each `z` is (n, columns). On a grid it is (columns, *grid), and there are no codes."""

    @classmethod
    def of(
        cls, likelihood: RowLikelihood, codes: Sequence[Array], grid: Sequence[int]
    ) -> "ArrangedRows":
        """`grid` counts the levels of each factor, and is empty to rule a grid out."""
        rows, count = likelihood.rows, len(likelihood.rows.y)
        source, weights = np.arange(count), rows.weights
        cells = np.ravel_multi_index(tuple(codes), grid) if len(grid) == 2 else None
        if (
            cells is not None
            and np.prod(grid) <= _FULLEST * count
            and np.bincount(cells).max() == 1
        ):
            source, weights = np.zeros(np.prod(grid), int), np.zeros(np.prod(grid))
            source[cells], weights[cells] = np.arange(count), rows.weights
            codes, z = [], [columns[:, source].reshape(-1, *grid) for columns in rows.z]
        else:
            size = padded_size(count, least=128, per_doubling=4)
            source, weights = pad(source, size), pad(weights, size)
            codes = [levels[source].astype(np.uint32) for levels in codes]
            z = [columns.T[source] for columns in rows.z]
        longer = jax.tree.map(lambda values: values.take(source, axis=-1), likelihood)
        return cls(longer._replace(rows=longer.rows._replace(weights=weights, codes=codes, z=z)))

    def etas(self, model: Model, coefficients: jax.Array, effects: Sequence[jax.Array]) -> Etas:
        """As `Model.etas`."""
        rows, etas = self.likelihood.rows, []
        for number, predictor in enumerate(model.predictors):
            if not predictor.has_formula:
                etas.append(predictor.eta(rows, coefficients))
                continue
            eta = matrix_vector(predictor.columns(rows).T, coefficients[predictor.coefficients])
            for i, values in enumerate(effects):
                eta += self._group_part(i, values, model.columns_of(i, number))
            etas.append(eta if number else eta + rows.offset)
        return etas

    def _group_part(self, factor: int, values: jax.Array, columns: Array) -> jax.Array | float:
        codes, z = self.likelihood.rows.codes, self.likelihood.rows.z[factor]
        if not len(columns):
            return 0.0
        if not codes:
            along = values[:, None, :] if factor else values[:, :, None]
            return jnp.ravel(sum(along[j] * z[j] for j in columns))
        looked_up = values.T.at[codes[factor]].get(mode="promise_in_bounds")
        return (looked_up * z * np.isin(np.arange(len(values)), columns)).sum(axis=1)
