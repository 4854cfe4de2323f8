"""Positive measurements whose spread grows with their mean mu: `y ~ Gamma(shape, shape / mu)`."""

import numpy as np
from scipy import special

from regressax.arrays import Array, Namespace, Numeric

from .base import Family, Own, Parameter, Response, Wording
from .links import LOG
from .special import special_functions
from .support import require_positive

_MEANING = "Responses with a mean of m have a standard deviation of m / sqrt({value})."
_TINY = np.finfo(float).tiny


class Gamma(Family):
    name = "gamma"
    links = ("log", "inverse", "identity")
    parameters = (Parameter("shape", "shape", "gamma(0.01, 0.01)", meaning=_MEANING),)
    is_exponential = True

    @property
    def wording(self) -> Wording:
        return Wording("gamma regression", multiplied="mean" if self.link == LOG else "")

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        require_positive(self.name, name, y, "hurdle_gamma")
        return super().read(name, y, trials, weights)

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        shape, log_y = own["shape"], xp.log(response.y)
        log_ratio = log_y - (eta if self.link == LOG else xp.log(self.link.inverse(eta)))
        constant = shape * xp.log(shape) - special_functions(xp).gammaln(shape) - log_y
        return shape * (log_ratio - xp.exp(log_ratio)) + constant

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        return special.gammainc(own["shape"], own["shape"] * response.y / self.mean(eta, own))

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        scale = np.maximum(self.mean(eta, own), _TINY) / own["shape"]
        return np.maximum(rng.gamma(own["shape"], scale), _TINY)

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Array:
        return self.mean(eta, own) ** 2 / own["shape"]

    def as_predictor(self, y: Array) -> Array:
        return self.link.apply(y)
