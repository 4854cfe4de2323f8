"""What the families of counts and of successes share."""

import numpy as np

from regressax.arrays import Namespace, Numeric

from .base import Response
from .special import special_functions

LARGE = 200.0
"""From here on, differences of gamma functions come from Stirling's series."""


def average_row(response: Response) -> Response:
    """One row with the weight of all, which stands for them where the kernel is linear in `y`."""
    y, trials, weights = np.broadcast_arrays(*response)
    total = weights.sum(keepdims=True)
    if not total[0]:
        return Response(*np.zeros((3, 0)))
    return Response((y * weights).sum() / total, (trials * weights).sum() / total, total)


def log_rising(y: Numeric, k: Numeric, xp: Namespace) -> Numeric:
    """log gamma(y + k) - log gamma(k) - y log(k), which falls to 0 as k grows."""
    log_gamma = special_functions(xp).gammaln
    small = xp.minimum(k, 2 * LARGE)
    large = xp.maximum(k, LARGE / 2)
    direct = log_gamma(y + small) - log_gamma(small) - y * xp.log(small)
    a, b = 1 / (y + large), 1 / large
    series = (y + large - 0.5) * xp.log1p(y / large) - y + (a - b) / 12 - (a**3 - b**3) / 360
    return xp.where(k < LARGE, direct, series)
