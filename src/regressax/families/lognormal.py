"""`log(y) ~ Normal(eta, sigma)`, with the density of `y` itself."""

import numpy as np
from scipy import special

from regressax.arrays import Array, Namespace, Numeric

from .base import LARGEST_LOG_MEAN, Family, Own, Response, Wording
from .gaussian import SIGMA, log_likelihood
from .links import LOG
from .support import require_positive


class LogNormal(Family):
    name = "lognormal"
    links = ("identity",)
    parameters = (SIGMA,)
    is_normal_on_link = True
    is_exponential = True
    median_link = LOG

    @property
    def wording(self) -> Wording:
        return Wording("lognormal regression", multiplied="median")

    @property
    def is_linear(self) -> bool:
        return False

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        require_positive(self.name, name, y, "hurdle_lognormal")
        return super().read(name, y, trials, weights)

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        logs = xp.log(response.y)
        return log_likelihood((logs - eta) ** 2, 1, own["sigma"], xp) - logs

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        return special.ndtr((np.log(response.y) - eta) / own["sigma"])

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        return rng.lognormal(eta, own["sigma"])

    def mean(self, eta: Array, own: Own, order: int = 0) -> Array:
        return np.exp(np.minimum(eta + own["sigma"] ** 2 / 2, LARGEST_LOG_MEAN))

    def as_predictor(self, y: Array) -> Array:
        return np.log(y)

    def first_guess(self, response: Response) -> Array:
        return np.log(response.y)

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Array:
        return np.expm1(own["sigma"] ** 2) * self.mean(eta, own) ** 2

    def variance_on_link(self, eta: Array, own: Own) -> Numeric:
        return own["sigma"] ** 2
