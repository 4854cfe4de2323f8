"""The time that a noisy drift takes to reach a bound, of mean mu and variance mu^3 / shape."""

import numpy as np
from scipy import special

from regressax.arrays import Array, Namespace, Numeric

from .base import Family, Own, Parameter, Response, Wording
from .links import LOG
from .support import require_positive

_MEANING = "Responses with a mean of m have a variance of m^3 / {value}."


class InverseGaussian(Family):
    name = "inverse_gaussian"
    links = ("1/mu^2", "inverse", "identity", "log")
    parameters = (Parameter("shape", "shape", "gamma(0.01, 0.01)", meaning=_MEANING),)
    is_exponential = True

    @property
    def wording(self) -> Wording:
        return Wording("inverse Gaussian regression", multiplied="mean" if self.link == LOG else "")

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        require_positive(self.name, name, y, "hurdle_lognormal")
        return super().read(name, y, trials, weights)

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        y, shape, mean = response.y, own["shape"], self.link.inverse(eta)
        inside = xp.log(shape / (2 * np.pi * y**3)) / 2 - shape * (y / mean - 1) ** 2 / (2 * y)
        return xp.where(mean > 0, inside, np.nan)

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        mean, root = self.mean(eta, own), np.sqrt(own["shape"] / response.y)
        reflected = 2 * own["shape"] / mean + special.log_ndtr(-root * (response.y / mean + 1))
        return special.ndtr(root * (response.y / mean - 1)) + np.exp(reflected)

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        tiny = np.finfo(float).tiny
        with np.errstate(invalid="ignore"):
            return rng.wald(np.fmax(self.mean(eta, own), tiny), np.maximum(own["shape"], tiny))

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Array:
        return self.mean(eta, own) ** 3 / own["shape"]

    def as_predictor(self, y: Array) -> Array:
        return self.link.apply(y)

    def typical(self, parameter: Parameter, y: Array) -> float:
        return float(y.mean())
