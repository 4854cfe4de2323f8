"""Inside a compiled step: the normal of each level's effects, for all of a factor's levels at once.

A level's effects are `b = T u` with standard normal `u`. If the data give `b` the precision
`w C` and the pull `w s`, then with `L L' = I + w T'C T`,

    u = L'^-1 (L^-1 w T's + z)

makes `z` standard normal. Here `w` is the scalar `weight`, not the coefficients' coordinates.
Levels run along the last axis, and the loops over the few effects.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from regressax.arrays import Array, Numeric
from regressax.engines.penalised.algebra import dense
from regressax.padding import pad, padded_size

_SMALL = 2**12
_DENSE_SHARE = 0.1
_WIDE = 12  # effects of a level, as smooths have, above which library kernels beat fused loops


def times(matrix: jax.Array, values: jax.Array) -> Numeric:
    """A small matrix times the first axis of an array."""
    return jnp.tensordot(matrix, values, 1) if len(matrix) > 1 else matrix[0, 0] * values


# XLA takes about 15 ms to compile each fused loop, and differentiating the two functions below by
# itself makes several times as many of those as their written derivatives do.


@jax.custom_vjp
def _product(left: jax.Array, right: jax.Array) -> Numeric:
    """Of two matrices for each level."""
    if left.shape[1] > _WIDE:
        return jnp.einsum("ijk,jlk->ilk", left, right)
    return (left[:, :, None] * right[None]).sum(axis=1)


def _transposed(matrices: jax.Array) -> jax.Array:
    return matrices.swapaxes(0, 1)


_product.defvjp(
    lambda left, right: (_product(left, right), (left, right)),
    lambda seen, g: (_product(g, _transposed(seen[1])), _product(_transposed(seen[0]), g)),
)


@jax.custom_vjp
def _inverse_root(matrices: jax.Array) -> jax.Array:
    """`L^-1` for each level's `L L'`. Gaussian elimination turns `[L L', I]` into `[L', L^-1]`."""
    size = len(matrices)
    if size > _WIDE:
        roots = jnp.linalg.cholesky(matrices.T, symmetrize_input=False)
        identities = jnp.broadcast_to(np.eye(size), roots.shape)
        return jnp.moveaxis(solve_triangular(roots, identities, lower=True), 0, -1)
    number = np.arange(size)[:, None, None]

    def eliminate(i: jax.Array, both: jax.Array) -> jax.Array:
        row = both[i] * jax.lax.rsqrt(both[i, i])
        return jnp.where(number == i, row, both - (number > i) * row[:size, None] * row)

    identity = jnp.broadcast_to(np.eye(size)[:, :, None], matrices.shape)
    both = jnp.hstack([matrices, identity])
    return jax.lax.fori_loop(0, size, eliminate, both)[:, size:]


def _inverse_root_backwards(inverse: jax.Array, g: jax.Array) -> tuple[jax.Array]:
    """With `R = L^-1`, `dR = -F R`, where `F` is the lower half of `R dM R'` (Murray, 2016)."""
    half = (np.tri(len(g)) - np.eye(len(g)) / 2)[:, :, None]
    lower = half * _product(g, _transposed(inverse))
    return (-_product(_transposed(inverse), _product(lower, inverse)),)


_inverse_root.defvjp(lambda matrices: (_inverse_root(matrices),) * 2, _inverse_root_backwards)


class LevelNormals(NamedTuple):
    inverse: jax.Array
    """`L^-1`."""
    pulls: jax.Array
    """`L^-1 w T's`, as effects by any number of pulls by levels."""

    @classmethod
    def of(
        cls, precision: jax.Array, pulls: jax.Array, root: jax.Array, weight: Numeric
    ) -> "LevelNormals":
        matrices = times(root.T, _transposed(times(weight * root.T, precision)))
        matrices += np.eye(len(root))[:, :, None]
        inverse = jax.lax.rsqrt(matrices) if len(root) == 1 else _inverse_root(matrices)
        return cls(inverse, _product(inverse, times(weight * root.T, pulls)))

    @property
    def log_jacobian(self) -> jax.Array:
        """Of the map from `z` to `u`."""
        if len(self.inverse) > _WIDE:
            return jnp.log(jnp.diagonal(self.inverse)).sum()
        return jnp.log(math.prod(self.inverse[i, i] for i in range(len(self.inverse)))).sum()

    def spherical(self, values: jax.Array) -> jax.Array:
        """`L'^-1 values`."""
        return _product(_transposed(self.inverse), values[:, None])[:, 0]


def matrix_vector(matrix: Numeric, vector: jax.Array) -> jax.Array:
    """XLA runs this product as a plain loop, but gives one of two vectors to a tuned kernel.

    That is several times as fast from 192 x 128 up. The matrix is data, and gets no gradient.
    """
    return matrix @ vector if matrix.size <= _SMALL else _doubled_product(matrix, vector)


def _twice(vector: jax.Array, axis: int) -> jax.Array:
    return jax.lax.optimization_barrier(jnp.stack([vector, vector], axis))


@jax.custom_vjp
def _doubled_product(matrix: jax.Array, vector: jax.Array) -> jax.Array:
    """Both ways read the matrix as it lies, since transposing it would cost more than they do."""
    return (matrix @ _twice(vector, 1))[:, 0]


_doubled_product.defvjp(
    lambda matrix, vector: (_doubled_product(matrix, vector), matrix),
    lambda matrix, g: (None, (_twice(g, 0) @ matrix)[0]),
)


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
        return matrix_vector(self.matrix, vector)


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
    return SparseMatrix(*(pad(part, padded_size(count, per_doubling=4)) for part in parts))
