"""Intervals for a standard deviation that keep their coverage with few groups.

In a balanced design, with `v` the sampling variance of one level's effect,

    estimated variance + v = (true variance + v) * ratio,     ratio = bias * chi-squared(df) / df,

unless that would make the estimate negative, when it is zero. So the ratio is a pivot. It is
skewed, and the truth lies on the other side of the estimate from its tail, which is why percentile
intervals fall short. The refits show `v` and the bias in any design: they are the intercept and the
slope of their variances against chi-squared's quantiles.
"""

import numpy as np
from scipy import special

from regressax.arrays import Array

_OUTLYING = 0.02


def sd_interval(
    estimate: float, refits: Array, df: float, least_noise: float, level: float
) -> Array | None:
    """`least_noise` is `v` given all other effects. None if too few refits are above zero."""

    def ratio_at(shares: Array) -> Array:
        return special.chdtri(df, 1 - shares) / df

    variances, shares = np.sort(refits**2), (np.arange(len(refits)) + 0.5) / len(refits)
    used = (variances > 0) & (shares < 1 - _OUTLYING)
    if used.sum() < 3 or not np.ptp(variances[used]):
        return None
    noise = max(-np.polyfit(ratio_at(shares[used]), variances[used], 1)[1], least_noise)
    slope = (variances[used] + noise).sum() / ratio_at(shares[used]).sum()
    total = estimate**2 + noise
    if not total:
        return None
    ratios = slope / total * ratio_at(np.array([1 + level, 1 - level]) / 2)
    return np.sqrt(np.maximum(total / ratios - noise, 0))
