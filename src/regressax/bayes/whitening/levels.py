"""Inside a compiled step: the normal of each level's effects, for all of a factor's levels at once.

A level's effects are `b = T u` with standard normal `u`. If the data give `b` the precision
`w C` and the pull `w s`, then with `L L' = I + w T'C T`,

    u = L'^-1 (L^-1 w T's + z)

makes `z` standard normal. Levels run along the last axis, and the loops over the few effects.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Array, Numeric
from regressax.bayes.sampler.coordinates import pad, padded_size
from regressax.engines.penalised.algebra import dense

_SMALL = 2**12
_DENSE_SHARE = 0.1


def times(matrix: jax.Array, values: jax.Array) -> Numeric:
    """A small matrix times the first axis of an array."""
    return sum(jnp.multiply.outer(matrix[:, k], row) for k, row in enumerate(values))


class LevelNormals(NamedTuple):
    columns: list[jax.Array]
    """Those of `L`, each from its diagonal down."""
    pulls: jax.Array
    """`L^-1 w T's`, as effects by any number of pulls by levels."""

    @classmethod
    def of(
        cls, precision: jax.Array, pulls: jax.Array, root: jax.Array, weight: Numeric
    ) -> "LevelNormals":
        matrix = times(root.T, times(weight * root.T, precision).swapaxes(0, 1))
        matrix = matrix + np.eye(len(root))[:, :, None]
        pulls = times(weight * root.T, pulls)
        columns, solved = [], []
        for _ in range(len(root)):  # Gaussian elimination
            scale = 1 / jnp.sqrt(matrix[0, 0])
            columns.append(matrix[0] * scale)
            solved.append(pulls[0] * scale)
            below = columns[-1][1:, None]
            matrix = matrix[1:, 1:] - below * columns[-1][1:]
            pulls = pulls[1:] - below * solved[-1]
        return cls(columns, jnp.stack(solved))

    @property
    def log_jacobian(self) -> jax.Array:
        """Of the map from `z` to `u`."""
        return -jnp.log(jnp.stack([column[0] for column in self.columns]).prod(axis=0)).sum()

    def spherical(self, values: jax.Array) -> jax.Array:
        """`L'^-1 values`."""
        later: list[jax.Array] = []
        for column, value in zip(self.columns[::-1], values[::-1], strict=True):
            known = sum(column[k + 1] * u for k, u in enumerate(later))
            later.insert(0, (value - known) / column[0])
        return jnp.stack(later)


class Rotation(NamedTuple):
    """An orthogonal matrix over a factor's levels, `I - left right'`, of low rank beyond `I`."""

    left: Numeric
    right: Numeric

    def apply(self, effects: Numeric) -> Numeric:
        """To an array with the levels last."""
        return effects - effects @ self.right @ self.left.T

    def undo(self, effects: Numeric) -> Numeric:
        return effects - effects @ self.left @ self.right.T


class DenseMatrix(NamedTuple):
    matrix: Numeric

    def times(self, vector: jax.Array, size: int) -> jax.Array:
        return self.matrix @ vector


class SparseMatrix(NamedTuple):
    rows: Numeric
    columns: Numeric
    values: Numeric

    def times(self, vector: jax.Array, size: int) -> jax.Array:
        return jax.ops.segment_sum(self.values * vector[self.columns], self.rows, size)


def stored(matrix: Numeric, places: tuple[Array, Array]) -> DenseMatrix | SparseMatrix:
    """In whichever form multiplies faster. `places` has the row and column of each entry."""
    count = len(places[0])
    if np.prod(matrix.shape) <= max(_SMALL, count / _DENSE_SHARE):
        return DenseMatrix(dense(matrix))
    parts = *places, matrix[places]
    return SparseMatrix(*(pad(part, padded_size(count)) for part in parts))
