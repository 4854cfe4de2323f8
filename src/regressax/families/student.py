"""`y ~ StudentT(nu, eta, sigma)`, for numbers with outliers."""

import numpy as np
from scipy import special

from regressax.arrays import Array, Namespace, Numeric

from .base import Family, Own, Parameter, Response, Wording
from .gaussian import SIGMA, Gaussian
from .links import LOG_ABOVE_ONE
from .special import special_functions

_TAILS = (
    "The residuals' tails are those of a t distribution on {value} degrees of freedom: the fewer, "
    "the more outliers, and beyond 30 they are close to normal."
)


class Student(Family):
    name = "student"
    links = ("identity",)
    parameters = (
        SIGMA._replace(label="residual scale"),
        Parameter(
            "nu",
            "tail parameter nu",
            "gamma(2, 0.1)",
            LOG_ABOVE_ONE,
            "normal(2.7, 0.8)",
            5,
            meaning=_TAILS,
        ),
    )
    limit = Gaussian
    heavy_tailed = True

    @property
    def wording(self) -> Wording:
        return Wording("Student-t regression")

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        sigma = own["sigma"]
        nu = own["nu"]
        log_gamma = special_functions(xp).gammaln
        constant = log_gamma((nu + 1) / 2) - log_gamma(nu / 2) - xp.log(sigma * xp.sqrt(nu * np.pi))
        return constant - (nu + 1) / 2 * xp.log1p(((response.y - eta) / sigma) ** 2 / nu)

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        return special.stdtr(own["nu"], (response.y - eta) / own["sigma"])

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        return eta + own["sigma"] * rng.standard_t(own["nu"] + np.zeros_like(eta))

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Numeric:
        nu = own["nu"]
        return own["sigma"] ** 2 * nu / np.where(nu > 2, nu - 2, np.nan)
