"""Least squares as a pure JAX function, for use under `jit`, `vmap` and `grad`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from regressax.errors import RegressaxError

from .solve import COMPUTED, FLOAT32_CONDITION, ROUNDING


class ArrayFit(NamedTuple):
    """Where `ok` is false the design was singular, or beyond float32, and the numbers are NaN."""

    coefficients: jax.Array
    std_errors: jax.Array
    sigma: jax.Array
    df_residual: jax.Array
    ok: jax.Array


def lstsq(X: Any, y: Any, weights: Any = None) -> ArrayFit:
    """Fit `y` on the columns of `X`, over any leading batch axes, in the arrays' own precision.

    `X` has shape `(..., n, p)` and includes the intercept's column; `y` and `weights` have
    shape `(..., n)`. A weight of zero leaves a row out, which is how to batch unequal sizes.

    >>> x = jnp.stack([jnp.ones(4), jnp.arange(4.0)], axis=1)
    >>> fits = jax.jit(lstsq)(x, jnp.array([[1.0, 3, 5, 7], [0, 1, 1, 2]]))
    >>> [round(float(slope), 4) for slope in fits.coefficients[:, 1]]
    [2.0, 0.6]
    """
    X, y = jnp.asarray(X), jnp.asarray(y)
    weights = jnp.ones(y.shape[-1:], dtype=bool) if weights is None else jnp.asarray(weights)
    if X.ndim < 2 or not X.shape[-2:-1] == y.shape[-1:] == weights.shape[-1:]:
        raise RegressaxError(
            f"X must have shape (..., n, p), and y and weights (..., n), not {X.shape}, {y.shape} "
            f"and {weights.shape}."
        )
    dtype = jnp.promote_types(jnp.result_type(X, y, float), jnp.float32)

    def one(x: jax.Array, y: jax.Array, weights: jax.Array) -> tuple[jax.Array, ...]:
        coefficients, root, _, rss, ok = solve_one(x.T, y, weights, COMPUTED)
        df = jnp.count_nonzero(weights) - x.shape[1]
        sigma = jnp.where(df > 0, jnp.sqrt(rss / jnp.maximum(df, 1).astype(dtype)), jnp.nan)
        numbers = (coefficients, sigma * jnp.linalg.norm(root, axis=1), sigma)
        return *(jnp.where(ok, value, jnp.nan) for value in numbers), df, ok

    batched = jnp.vectorize(one, signature="(n,p),(n),(n)->(p),(p),(),(),()")
    with jax.default_matmul_precision("highest"), jax.numpy_rank_promotion("allow"):
        return ArrayFit(*batched(X.astype(dtype), y.astype(dtype), weights.astype(dtype)))


def solve_one(
    columns: jax.Array, y: jax.Array, weights: jax.Array, tolerance: Any
) -> tuple[jax.Array, ...]:
    """The coefficients, the inverse of R, the effects, the residual sum of squares, and success.

    It takes the steps of `triangle_of` and `solve`, but only reports a lack of rank.
    """
    p, used = len(columns), weights > 0
    data = jnp.where(used, jnp.vstack([columns, y]), 0)
    shift = data @ weights / weights.sum()
    block = jnp.vstack([jnp.ones_like(y), data - shift[:, None]]) * jnp.sqrt(weights)
    # With few rows, zero ones make room for a square factor.
    factor = jnp.linalg.qr(jnp.pad(block.T, ((0, max(p + 2 - len(y), 0)), (0, 0))), mode="r")
    rows = factor[:, 1:].at[0].add(factor[0, 0] * shift)
    r = jnp.linalg.qr(rows, mode="r")
    root = solve_triangular(r[:p, :p], jnp.eye(p, dtype=r.dtype))

    size, spread = jnp.linalg.norm(rows[:, :p], axis=0), jnp.linalg.norm(rows[1:, :p], axis=0)
    if r.dtype == jnp.float32:
        clear = jnp.linalg.norm(root, axis=1) * size < FLOAT32_CONDITION / 2
    else:
        clear = (jnp.abs(jnp.diag(r)[:p]) > tolerance * spread) & (
            ROUNDING * size @ jnp.abs(root) < 1
        )
    ok = clear.all() & (used.sum() >= p) & jnp.isfinite(r).all()
    return solve_triangular(r[:p, :p], r[:p, p]), root, r[:p, p], r[p, p] ** 2, ok
