"""`y ~ Normal(eta, sigma)`."""

import numpy as np
from scipy import special

from regressax.arrays import Array, Namespace, Numeric

from .base import Family, Own, Parameter, Response, Wording

SIGMA = Parameter("sigma", "residual standard deviation", "student_t(3, 0, {scale})", is_scale=True)


def log_likelihood(rss: Numeric, nobs: Numeric, sigma: Numeric, xp: Namespace = np) -> Numeric:
    """Of `nobs` rows, which enter only through their residual sum of squares."""
    return -nobs * xp.log(sigma * np.sqrt(2 * np.pi)) - rss / (2 * sigma**2)


class Gaussian(Family):
    name = "gaussian"
    links = ("identity",)
    parameters = (SIGMA,)
    is_normal_on_link = True
    is_exponential = True

    @property
    def wording(self) -> Wording:
        return Wording("Gaussian linear model")

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        return log_likelihood((response.y - eta) ** 2, 1, own["sigma"], xp)

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        return special.ndtr((response.y - eta) / own["sigma"])

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        return rng.normal(eta, own["sigma"])

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Numeric:
        return own["sigma"] ** 2
