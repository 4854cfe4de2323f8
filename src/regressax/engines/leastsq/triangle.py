"""Reduce any number of rows to the triangular factor of `[1 X y]`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Array, factor_of
from regressax.runtime import Hardware, Kernel, aligned_empty, in_turn, is_forked

_TILE_ROWS = 1024
_TILES_AT_ONCE = 32


class Triangle(NamedTuple):
    """The factor of `[1 X y]` after taking `shift` from every row.

    Shifting by about the mean keeps all the digits of a column with a large offset, such as a
    timestamp. The leading constant makes the shift exact to undo, with or without an intercept.
    """

    r: Array
    shift: Array

    def shifted(self, shift: Array) -> Array:
        r = self.r.copy()
        r[0] += r[0, 0] * (self.shift - shift)
        return r

    def merge(self, other: "Triangle") -> "Triangle":
        heavier, lighter = sorted((self, other), key=lambda part: -abs(part.r[0, 0]))
        stacked = np.vstack([heavier.r, lighter.shifted(heavier.shift)])
        return Triangle(factor_of(stacked), heavier.shift)

    @property
    def rows(self) -> Array:
        """A few rows with the cross-products of `[X y]`: the means' row, then centred ones."""
        return self.shifted(np.zeros(1))[:, 1:]

    @property
    def means(self) -> Array:
        means: Array = (self.shift + self.r[0] / self.r[0, 0])[1:]
        return means


@Kernel
def factor_tiles(columns: jax.Array, *, tile: int) -> jax.Array:
    """The factor of a block given column by column, from the factors of its cache-sized tiles."""
    width = len(columns)
    tiles = columns.reshape(width, -1, tile)
    if tiles.shape[1] == 1:
        return jnp.linalg.qr(columns.T, mode="r")
    # Transposing each tile by itself, in cache, is twice as fast as transposing the block.
    one = in_turn(lambda tiles, i: jnp.linalg.qr(tiles[:, i].T, mode="r"))
    factors = jax.vmap(one, (None, 0))(tiles, jnp.arange(tiles.shape[1]))
    return jnp.linalg.qr(factors.reshape(-1, width), mode="r")


def scale_into_range(vectors: Array, dtype: np.dtype[Any]) -> Array:
    """For float32, divide each vector along the last axis by its largest size, and give those."""
    if dtype != np.float32:
        return np.ones(vectors.shape[:-1])
    scale: Array = np.maximum(np.abs(vectors).max(axis=-1), np.finfo(float).tiny)
    vectors /= scale[..., None]
    return scale


def triangle_of(
    columns: Array, y: Array, weights: Array | None, hardware: Hardware | None = None
) -> Triangle:
    """The factor of rows in memory. `columns` has one column of the design to a row.

    Without `hardware` it is NumPy's work, for which nothing is compiled.
    """
    width, n = len(columns) + 2, len(y)
    total = n if weights is None else weights.sum()
    if not total:
        return Triangle(np.zeros((width, width)), np.zeros(width))
    sums = [a.sum(-1) if weights is None else np.einsum("...i,i", a, weights) for a in (columns, y)]
    shift = np.hstack([0, *sums]) / total

    def shifted(start: int, size: int) -> Array:
        """With rows of zeros past the last, which leave a factor unchanged."""
        rows, used = slice(start, start + size), min(size, n - start)
        block = aligned_empty((width, size))
        block[0], block[:, used:] = 1, 0
        np.subtract(columns[:, rows], shift[1:-1, None], out=block[1:-1, :used])
        np.subtract(y[rows], shift[-1], out=block[-1, :used])
        if weights is not None:
            block[:, :used] *= np.sqrt(weights[rows])
        return block

    tile = max(_TILE_ROWS, 2 ** (2 * width).bit_length())
    if hardware is None or is_forked():
        tiles = (shifted(i, max(min(2 * tile, n - i), width)) for i in range(0, n, 2 * tile))
        factors = [factor_of(block.T) for block in tiles]
    else:
        # Padding to two sizes of block serves every n.
        pending, start, large = [], 0, tile * _TILES_AT_ONCE
        while start < n:
            block = shifted(start, large if n - start > large // 2 else tile)
            scale = scale_into_range(block, hardware.dtype)
            block = block.astype(hardware.dtype, copy=False)
            pending.append((factor_tiles(block, device=hardware.devices[0], tile=tile), scale))
            start += block.shape[1]
        factors = [np.asarray(factor) * scale for factor, scale in pending]
    return Triangle(factors[0] if len(factors) == 1 else factor_of(np.vstack(factors)), shift)
