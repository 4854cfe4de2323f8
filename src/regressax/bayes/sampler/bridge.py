"""The integral of a target's density, from its draws, by bridge sampling (Meng and Wong, 1996).

Let `q` be a normal fitted to the draws, and `l = log density - log q`. With as many draws from `q`
as from the target, the optimal bridge's estimate of `log Z` solves

    mean over q of expit(l - log Z) = mean over the target of expit(log Z - l).

The squared error of `log Z` is the sum of the two means' squared relative errors.
"""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from scipy import optimize, special

from regressax.arrays import Array
from regressax.runtime import Kernel

from .transition import Target, log_density

_POINTS = 256  # to a compiled call
_BATCHES = 20
_REACH = 200  # of log Z, from the typical log ratio


class LogIntegral(NamedTuple):
    estimate: float
    std_error: float


@Kernel
def _log_densities(target: Target, points: jax.Array) -> jax.Array:
    return jax.lax.map(partial(log_density, target), points)


def log_integral(target: Target, draws: Array, rng: np.random.Generator) -> LogIntegral:
    """`draws` are by coordinates. Half of them fit `q`, since using them twice would bias it."""
    fitting, own = np.array_split(draws, 2)
    moving = np.asarray(target.moving)
    middle, spread = fitting.mean(axis=0), fitting.std(axis=0)

    def log_ratio(points: Array) -> Array:
        batches = np.resize(points, (-(-len(points) // _POINTS), _POINTS, points.shape[1]))
        density = np.concatenate([_log_densities(target, batch) for batch in batches])
        standard = (points - middle)[:, moving] / spread[moving]
        log_q = -(standard**2 / 2 + np.log(spread[moving] * np.sqrt(2 * np.pi))).sum(axis=1)
        return np.nan_to_num(density[: len(points)], nan=-np.inf) - log_q

    at_own, at_normal = log_ratio(own), log_ratio(rng.normal(middle, spread, own.shape))

    def terms(log_z: float) -> Array:
        return special.expit([at_normal - log_z, log_z - at_own])

    def gap(log_z: float) -> float:
        return float(np.subtract(*terms(log_z).mean(axis=1)))

    ends = np.median(at_own) + np.array([-_REACH, _REACH])
    if not gap(ends[0]) > 0 > gap(ends[1]):  # the draws and `q` have nothing in common
        return LogIntegral(float(np.median(at_own)), np.inf)
    estimate = optimize.brentq(gap, *ends)
    # The means of batches allow for the chains' autocorrelation.
    means = np.array([part.mean(axis=1) for part in np.array_split(terms(estimate), _BATCHES, 1)])
    relative = means.std(axis=0, ddof=1) / means.mean(axis=0) / np.sqrt(_BATCHES)
    return LogIntegral(estimate, float(np.linalg.norm(relative)))
