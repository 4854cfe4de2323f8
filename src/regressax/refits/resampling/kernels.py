"""The resampling kernels. They work on `[Q e]`: the fit's orthonormal basis and its unit residual.

Cross-products square a condition number, which for Q is one, however badly scaled X is.
Refit `i` takes its randomness from the seed and `i` alone, so blocks and devices change nothing.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regressax.runtime import as_key

_PRODUCT_CELLS = 2**20


class SampleRows(NamedTuple):
    """Arrays with one entry per row are padded with zeros."""

    key: Any
    basis: Any
    """`[Q e]`."""
    errors: Any
    """What gets resampled or shuffled."""
    unit: Any
    """The cluster or fold of each row, or None if each row is its own."""
    units: Any
    """How many rows or clusters there really are."""


def _random_bits(rows: SampleRows, items: jax.Array) -> jax.Array:
    """32 bits for each item and row.

    JAX's generator seeds a stream for each item, and SplitMix64 (Steele, Lea and Flood, 2014)
    runs it. On a CPU, JAX's own would take longer than all the rest of a refit.
    """
    keys = jax.vmap(jax.random.fold_in, (None, 0))(as_key(rows.key), items)
    seeds = jax.vmap(lambda key: jax.random.bits(key, (1,), jnp.uint64))(keys)
    z = seeds + jnp.arange(len(rows.basis), dtype=jnp.uint64) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return ((z ^ (z >> 31)) >> 32).astype(jnp.uint32)


def _below(bits: jax.Array, limit: Any) -> jax.Array:
    return ((bits.astype(jnp.uint64) * limit.astype(jnp.uint64)) >> 32).astype(jnp.uint32)


def _real(rows: SampleRows) -> jax.Array:
    return jnp.arange(len(rows.basis)) < rows.units


def _per_row(values: jax.Array, rows: SampleRows) -> jax.Array:
    return values if rows.unit is None else values[:, rows.unit]


def gram(weights: jax.Array, columns: jax.Array) -> jax.Array:
    """`columns' diag(w) columns` for each row `w` of `weights`, along the last axis.

    All of them are one matrix product with the rows' own pairwise products, taken in chunks.
    """
    n, width = columns.shape
    i, j = np.triu_indices(width)
    chunks = -(-n * len(i) // _PRODUCT_CELLS)
    size = -(-n // chunks)
    columns = jnp.pad(columns, ((0, chunks * size - n), (0, 0)))
    weights = jnp.pad(weights, ((0, 0), (0, chunks * size - n)))

    def add(chunk: Any, total: jax.Array) -> Any:
        part = jax.lax.dynamic_slice_in_dim(columns, chunk * size, size)
        some = jax.lax.dynamic_slice_in_dim(weights, chunk * size, size, axis=1)
        return total + some.astype(part.dtype) @ (part[:, i] * part[:, j])

    packed = jax.lax.fori_loop(0, chunks, add, jnp.zeros((len(weights), len(i)), columns.dtype))
    position = np.zeros((width, width), dtype=int)
    position[i, j] = position[j, i] = np.arange(len(i))
    return packed.T[position]


def sweep(matrices: jax.Array) -> jax.Array:
    """Goodnight's sweep of all but the last variable: `[[G, c], [c', s]]` becomes
    `[[-inv(G), inv(G) c], [., s - c' inv(G) c]]`. The batch is the last axis.
    """

    def step(k: Any, a: jax.Array) -> jax.Array:
        here = (jnp.arange(len(a)) == k)[:, None]
        row = jnp.where(here, -1, a[k])
        return jnp.where(here | here[:, None], 0, a) - row[:, None] * (row / a[k, k])

    return jax.lax.fori_loop(0, len(matrices) - 1, step, matrices)


def _reweighted(weights: jax.Array, rows: SampleRows) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The change in the effects, the residual sum of squares, and whether to trust them."""
    swept = sweep(gram(weights, rows.basis))
    limit = 1e5 if swept.dtype == jnp.float64 else 50
    inflation, rss = -jnp.diagonal(swept[:-1, :-1]), swept[-1, -1]
    return (
        swept[:-1, -1].T,
        rss,
        ((inflation > 0) & (inflation < limit)).all(axis=1) & (rss * limit > 1),
    )


def _refitted(errors: jax.Array, rows: SampleRows) -> tuple[jax.Array, jax.Array, jax.Array]:
    change = errors @ rows.basis[:, :-1]
    rss = (errors**2).sum(axis=1) - (change**2).sum(axis=1)
    return change, jnp.maximum(rss, 0), jnp.ones(len(errors), dtype=bool)


def case_counts(items: jax.Array, rows: SampleRows) -> jax.Array:
    """How often each resample draws each row."""
    size = len(rows.basis)
    drawn = jnp.where(_real(rows), _below(_random_bits(rows, items), rows.units), size)
    counts = jax.vmap(
        lambda at: jnp.zeros(size + 1, jnp.int32).at[at].add(1, mode="promise_in_bounds")
    )(drawn)
    return _per_row(counts[:, :size], rows)


def cases(items: jax.Array, rows: SampleRows) -> tuple[jax.Array, ...]:
    return _reweighted(case_counts(items, rows), rows)


def residuals(items: jax.Array, rows: SampleRows) -> tuple[jax.Array, ...]:
    drawn = rows.errors.at[_below(_random_bits(rows, items), rows.units)].get(
        mode="promise_in_bounds"
    )
    return _refitted(jnp.where(_real(rows), drawn, 0), rows)


def wild(items: jax.Array, rows: SampleRows) -> tuple[jax.Array, ...]:
    flipped = _per_row(_random_bits(rows, items) >> 31, rows)
    return _refitted(jnp.where(flipped, -rows.errors, rows.errors), rows)


def without_fold(items: jax.Array, rows: SampleRows) -> tuple[jax.Array, ...]:
    return _reweighted(rows.unit != items[:, None], rows)


def shuffled(items: jax.Array, rows: SampleRows) -> jax.Array:
    """The errors in uniformly random orders."""

    def by_swaps(items: jax.Array) -> Any:
        # Fisher and Yates: linear in n, but one step at a time, which suits a CPU.
        def shuffle(partners: jax.Array) -> Any:
            def swap(i: Any, values: jax.Array) -> jax.Array:
                values = jax.lax.dynamic_update_index_in_dim(values, values[partners[i]], i, 0)
                return jax.lax.dynamic_update_index_in_dim(values, rows.errors[i], partners[i], 0)

            return jax.lax.fori_loop(jnp.uint32(0), rows.units, swap, jnp.zeros_like(rows.errors))

        return jax.lax.map(
            shuffle, _below(_random_bits(rows, items), jnp.arange(len(rows.basis)) + 1)
        )

    def by_sorting(items: jax.Array) -> Any:
        high, low = (_random_bits(rows, half) for half in (items, ~items))
        keys = jnp.broadcast_arrays(~_real(rows), high, low, rows.errors)
        return jax.lax.sort(tuple(keys), num_keys=3)[-1]

    return jax.lax.platform_dependent(items, cpu=by_swaps, default=by_sorting)


def permuted(items: jax.Array, shared: tuple[SampleRows, Any], *, tested: int) -> jax.Array:
    """Wald's statistic for the last `tested` columns of Q; if classical, over the residual df.

    The second shared array holds each row's factor in a robust covariance, or is None.
    """
    rows, robust = shared
    errors, q = shuffled(items, rows), rows.basis[:, :-1]
    effects = errors @ q
    own = effects[:, -tested:]
    if robust is None:
        return (own**2).sum(axis=1) / jnp.maximum(1 - (effects**2).sum(axis=1), 0)
    meat = gram(robust * (errors - effects @ q.T) ** 2, q[:, -tested:])
    bordered = jnp.pad(meat, ((0, 1), (0, 1), (0, 0))).at[-1, :-1].set(own.T).at[:-1, -1].set(own.T)
    return -sweep(bordered)[-1, -1]
