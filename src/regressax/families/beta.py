"""Proportions strictly between 0 and 1: `y ~ Beta(mu phi, (1 - mu) phi)`."""

import numpy as np
from scipy import special

from regressax.arrays import Array, Namespace, Numeric

from .base import Family, Own, Parameter, Response, Wording
from .latent import LATENTS
from .special import special_functions
from .support import require, require_proportions

PHI = Parameter(
    "phi",
    "precision",
    "gamma(0.01, 0.01)",
    start=5,
    meaning="Proportions with a mean of m have a variance of m (1 - m) / (1 + {value}): the "
    "higher the precision, the closer they lie to their mean.",
)


def shapes(link: str, eta: Numeric, phi: Numeric, xp: Namespace) -> tuple[Numeric, Numeric]:
    """mu phi and (1 - mu) phi, each with all its digits."""
    latent = LATENTS[link]
    return phi * xp.exp(latent.log_below(eta, xp)), phi * xp.exp(latent.log_above(eta, xp))


def draw_shares(rng: np.random.Generator, link: str, eta: Array, phi: Numeric) -> Array:
    """Inside the open interval, even where a vague prior has made a shape all but zero."""
    a, b = np.maximum(shapes(link, eta, phi, np), np.finfo(float).tiny)
    return np.clip(rng.beta(a, b), np.finfo(float).tiny, np.nextafter(1, 0))


class Beta(Family):
    name = "beta"
    links = ("logit", "probit", "cloglog")
    parameters = (PHI,)

    @property
    def wording(self) -> Wording:
        return Wording("beta regression", multiplied="odds" if self.link.name == "logit" else "")

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        require_proportions(name, y)
        family = "zero_one_inflated_beta" if (y == 1).any() else "zero_inflated_beta"
        remedy = f"Use family={family!r}, which gives the ends a probability of their own."
        require(f"Under beta, {name!r} must be inside 0 and 1", y, (y == 0) | (y == 1), remedy)
        return super().read(name, y, trials, weights)

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        a, b = shapes(self.link.name, eta, own["phi"], xp)
        log_gamma = special_functions(xp).gammaln
        log_beta = log_gamma(xp.stack([a, b])).sum(axis=0) - log_gamma(own["phi"])
        return (a - 1) * xp.log(response.y) + (b - 1) * xp.log1p(-response.y) - log_beta

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        return special.betainc(*shapes(self.link.name, eta, own["phi"], np), response.y)

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        return draw_shares(rng, self.link.name, eta, own["phi"])

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Array:
        mean = self.mean(eta, own)
        return mean * (1 - mean) / (1 + own["phi"])

    def first_guess(self, response: Response) -> Array:
        return self.link.apply(np.clip(response.y, 1e-3, 1 - 1e-3))

    def saturated(self, response: Response, own: Own) -> Array:
        return self.kernel(response, self.link.apply(response.y), own, np)
