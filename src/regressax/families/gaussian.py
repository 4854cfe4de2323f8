"""`y ~ Normal(eta, sigma)`."""

import numpy as np
from scipy import special

from regressax.arrays import Array, Namespace, Numeric

from .base import Family, Own, Response, Wording


def log_likelihood(rss: Numeric, nobs: Numeric, sigma: Numeric, xp: Namespace = np) -> Numeric:
    """Of `nobs` rows, which enter only through their residual sum of squares."""
    return -nobs * xp.log(sigma * np.sqrt(2 * np.pi)) - rss / (2 * sigma**2)


class Gaussian(Family):
    name = "gaussian"
    links = ("identity",)
    own = ("sigma",)

    @property
    def wording(self) -> Wording:
        return Wording("Gaussian linear model")

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        return log_likelihood((response.y - eta) ** 2, 1, own["sigma"], xp)

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        return special.ndtr((response.y - eta) / own["sigma"])

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        return rng.normal(eta, own["sigma"])

    def normal_noise(self, own: Own) -> Numeric:
        return own["sigma"]

    def as_predictor(self, y: Array) -> Array:
        return y

    def default_priors(self, scale: float) -> dict[str, str]:
        return {"sigma": f"student_t(3, 0, {scale!r})"}
