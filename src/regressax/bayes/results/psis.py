"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024), by rows.

Leaving a row out reweights each draw by `r = 1 / density`. The largest ratios are noisy, so they
are replaced by the quantiles of a generalised Pareto distribution that is fitted to them:

    quantile(p) = cutoff + scale ((1 - p)^-k - 1) / k.

The row's density when left out is then `sum(weight density) / sum(weight)`. These are ArviZ's
figures, but it smooths one row at a time, which takes several times as long.
"""

import numpy as np
from scipy import special

from regressax.arrays import Array

_PRIOR_K, _PRIOR_DRAWS = 0.5, 10  # towards which k is shrunk, and by how much
_ROWS_AT_ONCE = 32  # which keeps their arrays in the cache


def leave_out(log_densities: Array, efficiency: float) -> Array:
    """From rows by draws: each row's log density when left out, Pareto k, and when fitted.

    `efficiency` is the share of the draws that are effective.
    """
    draws = log_densities.shape[1]
    tail = int(3 * np.sqrt(draws / efficiency) if draws * efficiency > 225 else draws / 5)
    starts = range(0, len(log_densities), _ROWS_AT_ONCE)
    with np.errstate(all="ignore"):
        return np.hstack([_leave_out(log_densities[i : i + _ROWS_AT_ONCE], tail) for i in starts])


def _leave_out(log_densities: Array, count: int) -> Array:
    ordered, draws = np.partition(log_densities, count, axis=1), log_densities.shape[1]
    ordered[:, :count].sort(axis=1)
    least, most = ordered[:, :1], ordered.max(axis=1, keepdims=True)
    ratios = np.exp(least - ordered)  # at most one
    tail, cutoff = ratios[:, count - 1 :: -1], ratios[:, count : count + 1]

    k, scale = _fit_pareto(tail - cutoff)
    shares = (np.arange(count) + 0.5) / count
    smoothed = np.minimum(cutoff + scale * special.boxcox(1 / (1 - shares), k), 1)
    has_tail = np.isfinite(smoothed).all(axis=1, keepdims=True) & (most - least > 1e-9)
    smoothed = np.where(has_tail, smoothed, tail)

    # A weight that was not smoothed, times its density, is exp(least).
    changes = np.where(tail > 0, smoothed / tail, 1).sum(axis=1)
    weights = smoothed.sum(axis=1) + ratios[:, count:].sum(axis=1)
    left_out = least[:, 0] + np.log((changes + draws - count) / weights)
    fitted = most[:, 0] + np.log(np.exp(ordered - most).mean(axis=1))
    without_tail = np.where(most - least > 30, np.inf, 0)  # one draw has all the weight, or none
    return np.array([left_out, np.where(has_tail, k, without_tail)[:, 0], fitted])


def _fit_pareto(excesses: Array) -> tuple[Array, Array]:
    """`k` and the scale of rows in rising order, by Zhang and Stephens (2009).

    With `theta = k / scale`, the likelihood is greatest at `k = mean(log(1 + theta x))`. Their
    estimate of theta is its mean over a grid, weighted by that profile likelihood.
    """
    count = excesses.shape[1]
    points = 30 + int(np.sqrt(count))
    quartile = excesses[:, [int(count / 4 + 0.5) - 1]]
    thetas = (np.sqrt(points / (np.arange(points) + 0.5)) - 1) / (3 * quartile) - 1 / excesses[
        :, -1:
    ]
    ks = np.log1p(thetas[:, :, None] * excesses[:, None]).mean(axis=2)
    weights = special.softmax(count * (np.log(thetas / ks) - ks - 1), axis=1)
    theta = (weights * thetas).sum(axis=1, keepdims=True)
    k = np.log1p(theta * excesses).mean(axis=1, keepdims=True)
    return (count * k + _PRIOR_DRAWS * _PRIOR_K) / (count + _PRIOR_DRAWS), k / theta
