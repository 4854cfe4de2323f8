"""Least squares as a pure JAX function, for use under `jit`, `vmap` and `grad`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from regressax.errors import RegressaxError
from regressax.runtime import in_turn

from .solve import COMPUTED, FLOAT32_CONDITION, ROUNDING


class ArrayFit(NamedTuple):
    """Where `ok` is false the design was singular, or beyond float32, and the numbers are NaN."""

    coefficients: jax.Array
    std_errors: jax.Array
    sigma: jax.Array
    df_residual: jax.Array
    ok: jax.Array


def lstsq(X: Any, y: Any, weights: Any = None) -> ArrayFit:
    """Fit `y` on the columns of `X`, over any leading batch axes.

    `X` has shape `(..., n, p)` and includes the intercept's column; `y` and `weights` have
    shape `(..., n)`. A weight of zero leaves a row out, which is how to batch unequal sizes.
    As all JAX code does, it computes in float32 unless you have enabled float64.

    Examples:
        >>> x = jnp.stack([jnp.ones(4), jnp.arange(4.0)], axis=1)
        >>> fits = jax.jit(lstsq)(x, jnp.array([[1.0, 3, 5, 7], [0, 1, 1, 2]]))
        >>> [round(float(slope), 4) for slope in fits.coefficients[:, 1]]
        [2.0, 0.6]
    """
    try:
        X, y = jnp.asarray(X), jnp.asarray(y)
        weights = jnp.ones(y.shape[-1:], dtype=bool) if weights is None else jnp.asarray(weights)
        jnp.broadcast_shapes(X.shape[:-2], y.shape[:-1], weights.shape[:-1])
        if X.ndim < 2 or not X.shape[-2:-1] == y.shape[-1:] == weights.shape[-1:]:
            raise ValueError(f"their shapes are {X.shape}, {y.shape} and {weights.shape}")
    except (TypeError, ValueError) as error:
        raise RegressaxError(
            f"X must be numbers of shape (..., n, p), and y and weights (..., n): {error}"
        ) from error
    with (
        jax.default_matmul_precision("highest"),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.debug_nans(False),  # a NaN is how a singular design is reported
        jax.debug_infs(False),
    ):
        return _fit_batches(X, y, weights)


@jax.jit
def _fit_batches(X: jax.Array, y: jax.Array, weights: jax.Array) -> ArrayFit:
    dtype = jnp.promote_types(jnp.result_type(X, y, float), jnp.float32)

    def one(x: jax.Array, y: jax.Array, weights: jax.Array) -> tuple[jax.Array, ...]:
        coefficients, root, _, rss, ok = solve_one(x.T, y, weights, COMPUTED)
        df = jnp.count_nonzero(weights) - x.shape[1]
        sigma = jnp.where(df > 0, jnp.sqrt(rss / jnp.maximum(df, 1).astype(dtype)), jnp.nan)
        numbers = (coefficients, sigma * jnp.linalg.norm(root, axis=1), sigma)
        return *(jnp.where(ok, value, jnp.nan) for value in numbers), df, ok

    batched = jnp.vectorize(one, signature="(n,p),(n),(n)->(p),(p),(),(),()")
    return ArrayFit(*batched(X.astype(dtype), y.astype(dtype), weights.astype(dtype)))


@jax.custom_jvp
def factorise(columns: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The factor of `[X y]`, and the inverse of its X part with the coefficients beside it."""
    return in_turn(_by_lapack)(columns)


def _by_lapack(columns: jax.Array) -> tuple[jax.Array, jax.Array]:
    r = jnp.linalg.qr(columns.T, mode="r")
    right = jnp.column_stack([jnp.eye(len(r) - 1, dtype=r.dtype), r[:-1, -1]])
    return r, solve_triangular(r[:-1, :-1], right)


@factorise.defjvp
def _differentiate(
    primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[tuple[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]:
    """The derivative by products alone, as JAX cannot reverse a loop made by `in_turn`.

    With X = QR, V the inverse of R, coefficients b, and residuals e = y - Xb of length |s|:

        dR = U R and dV = -V U, where U is upper triangular and U + U' = Q' dX V + (Q' dX V)'
        db = V (Q' (dy - dX b) + V' dX' e)
        ds = e' (dy - dX b) / s
    """
    (columns,), (d_columns,) = primals, tangents
    factor, solved = factorise(columns)
    X, y, dX, dy = columns[:-1].T, columns[-1], d_columns[:-1].T, d_columns[-1]
    R, s, V, b = factor[:-1, :-1], factor[-1, -1], solved[:, :-1], solved[:, -1]
    e, shortfall = y - X @ b, dy - dX @ b
    Qt = V.T @ columns[:-1]  # jax 0.10 aborts on a batched product that is transposed afterwards

    turn = Qt @ dX @ V
    U = jnp.triu(turn) + jnp.triu(turn.T, 1)
    dR, db = U @ R, V @ (Qt @ shortfall + V.T @ (dX.T @ e))
    ds = e @ shortfall / jnp.where(s == 0, 1, s)
    d_effects = dR @ b + R @ db
    d_factor = jnp.vstack([jnp.column_stack([dR, d_effects]), jnp.append(jnp.zeros_like(b), ds)])
    return (factor, solved), (d_factor, jnp.column_stack([-V @ U, db]))


def solve_one(
    columns: jax.Array,
    y: jax.Array,
    weights: jax.Array,
    tolerance: Any,
) -> tuple[jax.Array, ...]:
    """The coefficients, the inverse of R, the effects, the residual sum of squares, and success.

    Rank is judged as `solve` judges it, but a lack of it is only reported.
    """
    p, used = len(columns), weights != 0
    n, data = used.sum(), jnp.where(used, jnp.vstack([columns, y]), 0)
    root_weights = jnp.where(used, jnp.sqrt(jnp.where(used, weights, 1)), 0)

    # Taking multiples of a constant column from the others centres them, and is exact to undo.
    fixed = jax.lax.stop_gradient(data)
    means = fixed @ weights / weights.sum()
    sample = fixed[:p, used.argmax()]
    constant = ((fixed[:p] == sample[:, None]) | ~used).all(axis=1) & (sample != 0)
    k = constant.argmax()
    multiples = jnp.where(constant[k], means / jnp.where(constant[k], sample[k], 1), 0)
    shift = jax.lax.stop_gradient(multiples).at[k].set(0)
    block = (data - shift[:, None] * data[k]) * root_weights
    r, solved = factorise(jnp.pad(block, ((0, 0), (0, max(p + 1 - len(y), 0)))))
    inverse, shifted, rss = solved[:, :p], solved[:, p], r[p, p] ** 2
    coefficients = shifted.at[k].add(shift[p] - shift[:p] @ shifted)
    root = inverse.at[k].add(-shift[:p] @ inverse)

    size = jnp.linalg.norm(fixed * root_weights, axis=1)
    if r.dtype == jnp.float32:
        lengths = jnp.linalg.norm(r, axis=0)
        unscaled = jnp.linalg.norm(root, axis=1)
        # Rounding in the solve, and in the data as float32 holds them, acts like noise.
        held = (size[p] + size[:p] @ jnp.abs(coefficients)) / jnp.sqrt(n.astype(r.dtype))
        error = jnp.finfo(r.dtype).eps * (lengths[p] + held) * unscaled
        scale = jnp.maximum(jnp.abs(coefficients), unscaled * jnp.sqrt(rss / n.astype(r.dtype)))
        clear = (jnp.linalg.norm(inverse, axis=1) * lengths[:p] < FLOAT32_CONDITION / 2) & (
            error <= 1e-4 * scale
        )
    else:
        spread = jnp.linalg.norm((fixed - means[:, None]) * root_weights, axis=1)[:p]
        clear = (jnp.abs(jnp.diag(r)[:p]) > tolerance * spread) & (
            ROUNDING * size[:p] @ jnp.abs(root) < 1
        )
    return coefficients, root, r[:p, p], rss, clear.all() & (n >= p) & jnp.isfinite(r).all()
