"""Z inside a kernel, where there are no sparse arrays: gathers and scatters by each row's level."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from regressax.engines.penalised.layout import Gram, Layout, Segment


@dataclass(frozen=True)
class Scattered:
    layout: Layout
    codes: Sequence[jax.Array]
    z: Sequence[jax.Array]
    is_transposed: bool = False

    @property
    def T(self) -> "Scattered":
        return Scattered(self.layout, self.codes, self.z, not self.is_transposed)

    def __matmul__(self, values: jax.Array) -> jax.Array:
        """Z times a vector, or Z' times a vector or a matrix."""
        parts = []
        for segment in self.layout.segments:
            codes, z = self.codes[segment.factor], self.z[segment.factor].T
            if self.is_transposed:
                terms = z[:, :, None] * values.reshape(len(z), 1, values.size // len(z))
                sums = _summed(terms, codes, segment.slots)
                parts.append(sums.reshape(segment.slots * segment.width, *values.shape[1:]))
            else:
                parts.append(
                    (segment.of(values).at[codes].get(mode="promise_in_bounds") * z).sum(1)
                )
        return jnp.concatenate(parts) if self.is_transposed else sum(parts[1:], parts[0])

    def _products(self, a: Segment, b: Segment, weight: jax.Array) -> jax.Array:
        return (weight * self.z[a.factor]).T[:, :, None] * self.z[b.factor].T[:, None, :]

    def _own(self, segment: Segment, weight: jax.Array) -> jax.Array:
        terms = self._products(segment, segment, weight)
        return _summed(terms, self.codes[segment.factor], segment.slots)

    def own(self, weight: jax.Array) -> list[jax.Array]:
        """Each factor's blocks of Z'WZ, in the factors' given order."""
        return [self._own(segment, weight) for segment in self.layout.by_factor]

    def _between(self, a: Segment, b: Segment, weight: jax.Array) -> jax.Array:
        if a == b:
            tiles = jnp.eye(a.slots, dtype=weight.dtype)[:, :, None, None] * self._own(a, weight)
        else:
            cell = self.codes[a.factor] * b.slots + self.codes[b.factor]
            tiles = _summed(self._products(a, b, weight), cell, a.slots * b.slots)
        tiles = tiles.reshape(a.slots, b.slots, a.width, b.width).swapaxes(1, 2)
        return tiles.reshape(a.slots * a.width, b.slots * b.width)

    def gram(self, weight: jax.Array) -> Gram:
        first, *others = self.layout.segments
        own = self._own(first, weight)
        if not others:
            empty = jnp.zeros((first.effects.stop, 0), weight.dtype)
            return Gram(own, empty, empty[:0])
        link = jnp.hstack([self._between(first, b, weight) for b in others])
        rest = jnp.block([[self._between(a, b, weight) for b in others] for a in others])
        return Gram(own, link, rest)


def _summed(terms: jax.Array, places: jax.Array, size: int) -> jax.Array:
    return jax.ops.segment_sum(terms, places, size, mode="promise_in_bounds")
