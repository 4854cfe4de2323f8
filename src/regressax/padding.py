"""Arrays filled up to a few sizes, so that similar problems share a compiled program."""

import numpy as np

from regressax.arrays import Array, Numeric


def padded_size(size: int, least: int = 16, per_doubling: int = 8) -> int:
    """The next multiple of `least` that is one of so many sizes in each doubling.

    >>> [padded_size(size) for size in (1, 17, 300, 1000)]
    [16, 32, 320, 1024]
    """
    step = max(least, 2 ** size.bit_length() // (2 * per_doubling))
    return -(-size // step) * step


def pad(values: Numeric, *shape: int, fill: float = 0.0) -> Array:
    """With these sizes in its first axes."""
    values = np.asarray(values)
    padded = np.full((*shape, *values.shape[len(shape) :]), fill, dtype=values.dtype)
    padded[tuple(map(slice, values.shape))] = values
    return padded
