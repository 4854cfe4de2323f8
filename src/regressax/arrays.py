"""The names that every stage uses for arrays, and the factorisation that they all need."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
"""A NumPy array."""

Numeric = Any
"""An array or a number of either NumPy or JAX, in code that runs on both."""

Namespace = ModuleType
"""`numpy` or `jax.numpy`: whichever such code is running on."""


def namespace(array: Numeric) -> Namespace:
    return np if type(array) is np.ndarray else array.__array_namespace__()  # the first is quicker


def spans(sizes: Iterable[int]) -> list[slice]:
    """Consecutive slices of these sizes."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


def factor_of(rows: Array) -> Array:
    """The triangular `R` with the same cross-products as some rows."""
    return np.asarray(np.linalg.qr(rows, mode="r"))
