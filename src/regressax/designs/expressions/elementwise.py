"""The functions of one number that a formula may call, each with its derivative."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from regressax.arrays import Array


class Elementwise(NamedTuple):
    value: Callable[[Array], Array]
    slope: Callable[[Array], Array] | None
    """None for a function that is flat between its jumps."""


def _normal_density(x: Array) -> Array:
    return np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)


ELEMENTWISE = {
    "log2": Elementwise(np.log2, lambda x: 1 / (x * np.log(2))),
    "log10": Elementwise(np.log10, lambda x: 1 / (x * np.log(10))),
    "log1p": Elementwise(np.log1p, lambda x: 1 / (1 + x)),
    "exp": Elementwise(np.exp, np.exp),
    "expm1": Elementwise(np.expm1, np.exp),
    "sqrt": Elementwise(np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "abs": Elementwise(np.abs, np.sign),
    "sin": Elementwise(np.sin, np.cos),
    "cos": Elementwise(np.cos, lambda x: -np.sin(x)),
    "tan": Elementwise(np.tan, lambda x: 1 / np.cos(x) ** 2),
    "asin": Elementwise(np.arcsin, lambda x: 1 / np.sqrt(1 - x**2)),
    "acos": Elementwise(np.arccos, lambda x: -1 / np.sqrt(1 - x**2)),
    "atan": Elementwise(np.arctan, lambda x: 1 / (1 + x**2)),
    "tanh": Elementwise(np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "asinh": Elementwise(np.arcsinh, lambda x: 1 / np.hypot(1, x)),
    "atanh": Elementwise(np.arctanh, lambda x: 1 / (1 - x**2)),
    "qlogis": Elementwise(special.logit, lambda x: 1 / (x * (1 - x))),
    "plogis": Elementwise(special.expit, lambda x: special.expit(x) * special.expit(-x)),
    "qnorm": Elementwise(special.ndtri, lambda x: 1 / _normal_density(special.ndtri(x))),
    "pnorm": Elementwise(special.ndtr, _normal_density),
    "sign": Elementwise(np.sign, None),
    "floor": Elementwise(np.floor, None),
    "ceiling": Elementwise(np.ceil, None),
    "trunc": Elementwise(np.trunc, None),
}


def rounded(x: Array, digits: Array | float = 0.0) -> Array:
    """The nearer of the two neighbours with so many decimals, and in a tie the even one.

    This is R's rule. NumPy multiplies first, which takes 0.15 up though it is stored a hair below.
    """
    unit = 10.0 ** np.round(digits)
    steps = np.floor(x * unit)
    low, high = steps / unit, np.ceil(x * unit) / unit
    goes_down = (x - low < high - x) | ((x - low == high - x) & (steps % 2 == 0))
    return np.where(np.abs(steps) < 2**53, np.where(goes_down, low, high), x + 0 * unit)
