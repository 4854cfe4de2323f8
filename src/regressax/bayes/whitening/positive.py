"""Where the posterior of one standard deviation lies, from its prior and a rough likelihood."""

from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.bayes.gaussian.expectation_propagation import locate
from regressax.bayes.priors.densities import log_prior
from regressax.bayes.priors.peaks import Peak, find_peaks
from regressax.bayes.priors.prior import Prior
from regressax.errors import RegressaxError

from .variance_parameters import to_coordinate

_RIVAL, _UNCROSSABLE = 0.01, 5.0  # a second mode's relative mass, and the log depth of its valley
_GROWTHS = 24
FAR_BELOW = 1e-6  # a unit that makes a positive parameter's coordinate its log


class Positive(NamedTuple):
    value: float
    unit: float
    spread: float
    """Of its coordinate."""


def locate_sd(
    prior: Prior, estimate: float, error: float, count: float, within: float | None = None
) -> Positive:
    """The posterior of an sd, if `count` values that vary by it were each seen with `error`.

    If that error was itself estimated, on `within` degrees of freedom, it can grow to take the
    place of an sd that its prior holds down.
    """
    unit, density = error or FAR_BELOW * estimate, log_prior(prior)
    seen = estimate**2 + error**2
    growths = np.geomspace(1, seen / error**2, _GROWTHS)[:, None] if within else np.ones((1, 1))
    cost = (within or 0) * (np.log(growths) + 1 / growths - 1)

    def posterior(v: Array) -> Array:
        """Of `log(1 + sd / unit)`, whose density is finite at zero."""
        sd = unit * np.expm1(v)
        variance = sd**2 + growths * error**2
        deviance = count * (np.log(variance) + seen / variance) + cost
        return density(sd) + v - deviance.min(axis=0) / 2

    guesses = [Peak(np.log1p(estimate / unit), (2 * count) ** -0.5)]
    guesses += [
        Peak(np.log1p(h.middle / unit), h.spread / (h.middle + unit)) for h in locate(prior)[:1]
    ]
    low = np.log1p(prior.low / unit)
    high = min(np.log1p(prior.high / unit), 200)
    *others, best = sorted(find_peaks(posterior, guesses, low, high), key=lambda h: h.log_mass)
    for other in others:
        peak, valley = posterior(np.array([other.middle, max(other.start, best.start)]))
        if other.log_mass > best.log_mass + np.log(_RIVAL) and peak - valley > _UNCROSSABLE:
            raise RegressaxError(
                f"The prior {prior.text} conflicts with the data, which put that sd near "
                f"{estimate:.3g}. The posterior has a mode near each, and the sampler cannot "
                "cross between them. Widen the prior."
            )
    around = unit * np.expm1(np.maximum(best.middle + best.spread * np.array([-1, 0, 1]), 0))
    return Positive(around[1], unit, np.ptp(to_coordinate(around, unit)) / 2)
