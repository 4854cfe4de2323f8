"""The axes of one small matrix, on NumPy or JAX.

Under `vmap`, LAPACK takes a batch one matrix at a time, and for the smallest that call costs more
than all the rest of a Newton step. So those have plain arithmetic here, which batches.
"""

from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Numeric, namespace
from regressax.runtime import in_turn

_LARGEST_ROTATED = 3
_SWEEPS = 4  # each squares the error, and this many leave only rounding at that size


def eigh(matrix: Numeric) -> tuple[Numeric, Numeric]:
    """The values, in no fixed order, and the vectors of a symmetric matrix."""
    if namespace(matrix) is np:
        return np.linalg.eigh(matrix)
    if len(matrix) <= _LARGEST_ROTATED:
        return _by_rotations(matrix)
    return in_turn(lambda one: tuple(jnp.linalg.eigh(one)))(matrix)


def curved_root(hessian: Numeric, flat: float = 1e-6) -> Numeric:
    """R, where R R' inverts a Hessian in each direction that is more curved than `flat`.

    The others count as known, as a variance does that is at zero or that nothing depends on.
    """
    xp, (values, vectors) = namespace(hessian), eigh(hessian)
    return vectors / xp.sqrt(xp.where(values > flat, values, np.inf))


def _by_rotations(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Jacobi's method: turn each pair of axes so that their entry vanishes, and repeat."""
    identity = np.eye(len(matrix), dtype=matrix.dtype)

    def sweep(_: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        matrix, vectors = state
        for i, j in combinations(range(len(matrix)), 2):
            # The smaller root of tan(2 angle) = 2 r / gap.
            gap, r = matrix[i, i] - matrix[j, j], matrix[i, j]
            across = gap + jnp.copysign(jnp.hypot(gap, 2 * r), gap)
            tan = jnp.where(r == 0, 0, 2 * r / across)
            cos = 1 / jnp.sqrt(1 + tan**2)
            quarter = np.outer(identity[j], identity[i]) - np.outer(identity[i], identity[j])
            turn = identity + tan * cos * quarter + (1 - cos) * (quarter @ quarter)  # Rodrigues
            matrix, vectors = turn.T @ matrix @ turn, vectors @ turn
        return matrix, vectors

    diagonal, vectors = jax.lax.fori_loop(0, _SWEEPS, sweep, ((matrix + matrix.T) / 2, identity))
    return diagonal.diagonal(), vectors


def principal_axes(root: Numeric) -> tuple[Numeric, Numeric]:
    """The axes of root @ root' and their lengths, longest first."""
    xp = namespace(root)
    if len(root) == 1:
        return xp.ones_like(root), xp.abs(root[0])
    if xp is np:
        return np.linalg.svd(root)[:2]
    if len(root) == 2:
        return _axes_of_ellipse(root)
    return in_turn(lambda one: tuple(jnp.linalg.svd(one)[:2]))(root)


def _axes_of_ellipse(root: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For root @ root' = [[p, r], [r, q]].

    tan(2 angle) = 2 r / (p - q)
    long^2 = (p + q) / 2 + hypot((p - q) / 2, r)
    long * short = |det root|
    """
    (a, b), (c, d) = root
    p, q, r = a * a + b * b, c * c + d * d, a * c + b * d
    angle = jnp.arctan2(2 * r, p - q) / 2
    long = jnp.sqrt((p + q) / 2 + jnp.hypot((p - q) / 2, r))
    short = jnp.abs(a * d - b * c) / jnp.where(long > 0, long, 1)
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.array([[cos, -sin], [sin, cos]]), jnp.array([long, short])
