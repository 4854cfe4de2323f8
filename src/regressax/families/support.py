"""Check that a response lies where its family has a density."""

import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError


def require(rule: str, values: Array, wrong: Array, remedy: str) -> None:
    """An error that counts the `wrong` values, shows one, and says what to do."""
    if count := int(wrong.sum()):
        how_many = f"{count:,} of {len(values):,} rows {'is' if count == 1 else 'are'} not"
        raise RegressaxError(f"{rule}, but {how_many}: one is {values[wrong][0]:.10g}. {remedy}")


def whole_numbers(what: str, values: Array, remedy: str) -> Array:
    """The values, rounded, or an error if they are not counts."""
    rounded = np.rint(values)
    wrong = (rounded < 0) | (np.abs(values - rounded) > 1e-7 + 1e-12 * rounded)
    require(f"{what} must be whole numbers from zero up", values, wrong, remedy)
    return rounded


def require_positive(family: str, name: str, y: Array, with_zeros: str) -> None:
    """`with_zeros` is the family to use if the response can be zero."""
    remedy = "Leave such rows out if they are errors, or use 'exgaussian' or 'student'."
    if y.min(initial=0) == 0:
        remedy = f"If zeros are real, as for skipped words, use family={with_zeros!r}."
    require(f"Under {family}, {name!r} must be positive", y, y <= 0, remedy)


def require_proportions(name: str, y: Array) -> None:
    remedy = "Rescale it by the ends of its scale, as in I((y - low) / (high - low))."
    if y.min(initial=0) >= 0 and y.max(initial=0) <= 100:
        remedy = f"Divide it by the end of its scale, as in I({name} / 100) for a slider to 100."
    require(f"{name!r} must lie between 0 and 1", y, (y < 0) | (y > 1), remedy)
