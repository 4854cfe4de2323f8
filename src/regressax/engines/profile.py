"""Profile-likelihood intervals, as the extremes of a function where the deviance is low enough.

    lower, upper = min, max of g(theta), given deviance(theta) <= least deviance + cutoff

That is the interval whose profile deviance is within the cutoff, found with no grid of refits and
for any function of the parameters (Neale and Miller, 1997).
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import optimize

from regressax.arrays import Array

Deviance = Callable[[Array], tuple[float, Array]]
"""Its value and gradient at a step from its minimum, in coordinates of order one."""
Target = Callable[[Array], Array]
"""A number for each row of some steps."""

_FLATTEST = 0.5
_FARTHEST = 200.0  # standard errors
_NUDGE = 1e-6


class LikelihoodRegion:
    """It is searched in coordinates where, near the minimum, the deviance is a sum of squares."""

    def __init__(self, deviance: Deviance, size: int, cutoff: float) -> None:
        self._deviance, self._cutoff = deviance, cutoff
        self._least, gradient = deviance(np.zeros(size))
        hessian = np.array([deviance(1e-4 * step)[1] - gradient for step in np.eye(size)]) / 1e-4
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 4)
        self._axes = vectors / np.sqrt(np.maximum(values, _FLATTEST))
        self._slack = lru_cache(maxsize=1)(self._slack_at)

    def _slack_at(self, position: tuple[float, ...]) -> tuple[float, Array]:
        value, gradient = self._deviance(self._axes @ position)
        if not np.isfinite(value + gradient.sum()):
            return -1e6, -np.array(position)
        return self._least + self._cutoff - value, -gradient @ self._axes

    def extreme(self, target: Target, sign: int) -> float:
        """The greatest value of a target or, with a `sign` of -1, its least. NaN if not found."""
        identity = np.eye(len(self._axes))

        def values(positions: Array) -> Array:
            return sign * target(positions @ self._axes.T)

        def slopes(position: Array) -> Array:
            up, down = np.split(values(position + _NUDGE * np.vstack([identity, -identity])), 2)
            return (up - down) / (2 * _NUDGE)

        # Along the gradient or, for a variance of zero, which has none, along the best axis.
        (at_estimate,), uphill = values(identity[:1] * 0), slopes(identity[0] * 0)
        starts = np.vstack([uphill / (np.linalg.norm(uphill) or 1), identity, -identity])
        starts = np.vstack([starts, starts[:1] / 10]) * np.sqrt(self._cutoff)
        gains = np.nan_to_num(values(starts) - at_estimate, nan=-np.inf)
        if not (scale := gains.max()) > 0:
            return float(sign * at_estimate)
        found = optimize.minimize(
            lambda position: (at_estimate - values(position[None])[0]) / scale,
            starts[gains.argmax()],
            jac=lambda position: -slopes(position) / scale,
            method="SLSQP",
            bounds=[(-_FARTHEST, _FARTHEST)] * len(identity),
            constraints={
                "type": "ineq",
                "fun": lambda position: self._slack(tuple(position))[0],
                "jac": lambda position: self._slack(tuple(position))[1],
            },
            options={"ftol": 1e-9, "maxiter": 300},
        )
        if self._slack(tuple(found.x))[0] < -1e-3 or found.fun > 0:
            return np.nan
        if np.abs(found.x).max() > 0.99 * _FARTHEST:
            return sign * np.inf
        return float(sign * (at_estimate - scale * found.fun))
