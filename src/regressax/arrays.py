"""The names that every stage uses for arrays."""

from types import ModuleType
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
"""A NumPy array."""

Numeric = Any
"""An array or a number of either NumPy or JAX, in code that runs on both."""

Namespace = ModuleType
"""`numpy` or `jax.numpy`: whichever such code is running on."""
