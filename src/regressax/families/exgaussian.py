"""A normal variable plus an exponential one of mean beta. As in brms, `eta` is the mean of the sum.

With z = (y - eta + beta) / sigma and t = sigma / beta - z, the density is normal(z) R(t) / beta,
where R(t) = (1 - Phi(t)) / normal(t) is Mills's ratio.
"""

import numpy as np
from scipy import special

from regressax.arrays import Array, Namespace, Numeric

from .base import Family, Own, Parameter, Response, Wording
from .gaussian import SIGMA
from .special import special_functions

_FAR = 20.0
"""From here on, R comes from its asymptotic series."""
_BETA = Parameter(
    "beta",
    "mean of the exponential tail",
    "gamma(1, 0.1)",
    intercept_prior="normal(1.7, 1.3)",
    meaning="The slow tail, often called tau, adds {value} to the mean and its square to the "
    "variance.",
)


class ExGaussian(Family):
    name = "exgaussian"
    links = ("identity",)
    parameters = (SIGMA._replace(label="standard deviation of the normal part"), _BETA)

    @property
    def wording(self) -> Wording:
        return Wording("ex-Gaussian regression")

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        sigma, beta = own["sigma"], own["beta"]
        z, ratio = (response.y - eta + beta) / sigma, sigma / beta
        t = ratio - z
        near, far = xp.where(t < _FAR, t, 0), xp.where(t < _FAR, _FAR, t)
        tail = xp.log(special_functions(xp).erfc(near / np.sqrt(2)) / 2)
        u = far**-2
        mills = xp.log1p(u * (-1 + u * (3 + u * (-15 + u * (105 - 945 * u))))) - xp.log(far)
        by_series = mills - (z**2 + np.log(2 * np.pi)) / 2
        return xp.where(t < _FAR, ratio * (ratio / 2 - z) + tail, by_series) - xp.log(beta)

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        normal = special.ndtr((response.y - eta + own["beta"]) / own["sigma"])
        return np.maximum(
            normal - own["beta"] * np.exp(self.log_density(response, eta, own, np)), 0
        )

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        normal = rng.normal(eta - own["beta"], own["sigma"])
        return normal + own["beta"] * rng.standard_exponential(normal.shape)

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Numeric:
        return own["sigma"] ** 2 + own["beta"] ** 2

    def typical(self, parameter: Parameter, y: Array) -> float:
        return float(y.std()) / 2 if parameter == _BETA else parameter.start
