"""What the families of counts and of successes share."""

import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError

from .base import Response


def whole_numbers(what: str, values: Array, remedy: str) -> Array:
    """The values, rounded, or an error if they are not counts."""
    rounded = np.rint(values)
    wrong = (rounded < 0) | (np.abs(values - rounded) > 1e-7 + 1e-12 * rounded)
    if wrong.any():
        raise RegressaxError(
            f"{what} must be whole numbers from zero up, but one is "
            f"{values[wrong][0]:.10g}. {remedy}"
        )
    return rounded


def average_row(response: Response) -> Response:
    """One row with the weight of all, which stands for them where the kernel is linear in `y`."""
    y, trials, weights = np.broadcast_arrays(*response)
    total = weights.sum(keepdims=True)
    if not total[0]:
        return Response(*np.zeros((3, 0)))
    return Response((y * weights).sum() / total, (trials * weights).sum() / total, total)
