"""Sliders: an end with the chance zoi, which is then 1 with the chance coi, and otherwise beta."""

import numpy as np

from regressax.arrays import Array, Namespace, Numeric

from .base import Family, Own, Response, Wording
from .beta import PHI, Beta
from .support import require_proportions
from .zeros import chance

_ZOI = chance(
    "zoi",
    "probability of an end of the scale",
    "A share of {value} of the responses are 0 or 1, and the coefficients describe the others.",
)
_COI = chance(
    "coi", "probability of 1 among the ends", "Of the responses at an end, {value} are at 1."
)


class ZeroOneInflatedBeta(Family):
    name = "zero_one_inflated_beta"
    links = Beta.links
    parameters = (PHI, _ZOI, _COI._replace(start=0.5))

    @property
    def _beta(self) -> Beta:
        return Beta(self.link)

    @property
    def wording(self) -> Wording:
        model = "zero-one-inflated beta regression"
        return self._beta.wording._replace(model=model, part="when it is neither 0 nor 1")

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        require_proportions(name, y)
        return super().read(name, y, trials, weights)

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        y, zoi, coi = response.y, own["zoi"], own["coi"]
        at_end = xp.log(zoi) + xp.log(xp.where(y == 1, coi, 1 - coi))
        between = xp.log1p(-zoi) + self._beta.log_density(_inside(y, xp), eta, own, xp)
        return xp.where(_is_end(y), at_end, between)

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        zoi, between = own["zoi"], self._beta.cdf(response, eta, own)
        return np.where(response.y == 1, 1.0, zoi * (1 - own["coi"]) + (1 - zoi) * between)

    def cdf_below(self, response: Response, eta: Array, own: Own) -> Array:
        ones = np.where(response.y == 1, own["zoi"] * own["coi"], 0)
        return np.where(response.y == 0, 0.0, self.cdf(response, eta, own) - ones)

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        between = self._beta.simulate(rng, eta, own, trials)
        at_end, at_one = (rng.uniform(size=between.shape) < own[name] for name in ("zoi", "coi"))
        return np.where(at_end, at_one, between)

    def mean(self, eta: Array, own: Own, order: int = 0) -> Array:
        ones = 0 if order else own["zoi"] * own["coi"]
        return ones + (1 - own["zoi"]) * self._beta.mean(eta, own, order)

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Array:
        square = self._beta.variance(eta, own) + self._beta.mean(eta, own) ** 2
        return own["zoi"] * own["coi"] + (1 - own["zoi"]) * square - self.mean(eta, own) ** 2

    def variance_on_link(self, eta: Array, own: Own) -> float:
        return np.nan

    def first_guess(self, response: Response) -> Array:
        return self._beta.first_guess(_inside(response.y, np))

    def limits(self, response: Response) -> tuple[Array, Array]:
        """An end says nothing of `eta`, so a level that has only ends has no estimate."""
        return ~_is_end(response.y), np.full(len(response.y), True)


def _is_end(y: Numeric) -> Numeric:
    return (y == 0) | (y == 1)


def _inside(y: Numeric, xp: Namespace) -> Response:
    return Response(xp.where(_is_end(y), 0.5, y))
