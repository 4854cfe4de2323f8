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


def _log_peak_ratio(nu: Numeric, xp: Namespace) -> Numeric:
    """Of the t density at zero, to the normal's. Far out, a series keeps the digits that cancel."""
    log_gamma, near = special_functions(xp).gammaln, xp.minimum(nu, 200)
    direct = log_gamma((near + 1) / 2) - log_gamma(near / 2) - xp.log(near / 2) / 2
    inverse = 1 / nu
    return xp.where(nu < 100, direct, -inverse / 4 + inverse**3 / 24 - inverse**5 / 20)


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
        constant = _log_peak_ratio(nu, xp) - xp.log(sigma * np.sqrt(2 * np.pi))
        return constant - (nu + 1) / 2 * xp.log1p(((response.y - eta) / sigma) ** 2 / nu)

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        return special.stdtr(own["nu"], (response.y - eta) / own["sigma"])

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        return eta + own["sigma"] * rng.standard_t(own["nu"] + np.zeros_like(eta))

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Numeric:
        nu = own["nu"]
        return own["sigma"] ** 2 * nu / np.where(nu > 2, nu - 2, np.nan)
