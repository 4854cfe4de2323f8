"""A family that the package does not have, added as a user would add one."""

import numpy as np
from scipy import special

from regressax import RegressaxError
from regressax.families import Family, Parameter, Wording, register


@register
class Weibull(Family):
    """`P(y > t) = exp(-(t / exp(eta))^steepness)`."""

    name = "weibull"
    links = ("log",)
    parameters = (Parameter("steepness", "steepness of the hazard", "gamma(2, 0.5)"),)

    @property
    def wording(self):
        return Wording("Weibull regression", multiplied="mean")

    def read(self, name, y, trials, weights):
        if (y <= 0).any():
            raise RegressaxError(f"A Weibull response must be positive, but {name!r} is not.")
        return super().read(name, y, trials, weights)

    def log_density(self, response, eta, own, xp):
        log_hazard = own["steepness"] * (xp.log(response.y) - eta)
        return xp.log(own["steepness"] / response.y) + log_hazard - xp.exp(log_hazard)

    def cdf(self, response, eta, own):
        return -np.expm1(-((response.y / np.exp(eta)) ** own["steepness"]))

    def simulate(self, rng, eta, own, trials):
        return np.exp(eta) * rng.weibull(own["steepness"] + np.zeros_like(eta))

    def mean(self, eta, own, order=0):
        return np.exp(eta) * special.gamma(1 + 1 / own["steepness"])
