"""Counts with mean mu = exp(eta) and variance mu + mu^2 / shape, fitted in log(shape)."""

import numpy as np
from scipy import special

from regressax.arrays import Array, Namespace, Numeric

from .base import Own, Response, Wording
from .discrete import OwnSlopes, Slopes
from .latent import softplus, special_functions
from .poisson import Poisson

_LARGE = 200.0
"""From this shape on, differences of gamma functions come from Stirling's series."""


class NegativeBinomial(Poisson):
    name = "negbinomial"
    own = ("shape",)

    @property
    def wording(self) -> Wording:
        return Wording("negative binomial regression", "count", "rate")

    def kernel(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        y, shape = response.y, own["shape"]
        return y * eta - (y + shape) * softplus(eta - xp.log(shape), xp)

    def constant(self, response: Response, own: Own, xp: Namespace) -> Numeric:
        return _log_rising(response.y, own["shape"], xp) + super().constant(response, own, xp)

    def saturated(self, response: Response, own: Own) -> Numeric:
        y, shape = response.y, own["shape"]
        return special.xlogy(y, y) - (y + shape) * np.log1p(y / shape)

    def slopes(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Slopes:
        y, shape = response.y, own["shape"]
        extra, rest = _shares(eta, shape, xp)
        weight = (y + shape) * extra * rest
        return Slopes(y * rest - shape * extra, weight, weight * (rest - extra))

    def expected_weight(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        return own["shape"] * _shares(eta, own["shape"], xp)[0]

    def own_at(self, free: Numeric, xp: Namespace) -> Own:
        return {"shape": xp.exp(free[0])}

    def own_slopes(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> OwnSlopes:
        y, shape = response.y, own["shape"]
        extra, rest = _shares(eta, shape, xp)
        score, _, weight_slope = self.slopes(response, eta, own, xp)
        density = _rising_slope(y, shape, xp) - shape * softplus(eta - xp.log(shape), xp) - score
        weight = shape * extra * rest - weight_slope
        return OwnSlopes(density[None], (extra * score)[None], weight[None])

    def own_information(self, response: Response, eta: Array, own: Own) -> Array:
        y, shape = response.y, own["shape"]
        density = self.own_slopes(response, eta, own, np).of_density
        extra, rest = _shares(eta, shape, np)
        second = density + _rising_curvature(y, shape) + shape * extra**2 + y * rest**2
        return -np.sum(response.weights * second).reshape(1, 1)

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        extra, _ = _shares(eta, own["shape"], np)
        inside = special.betaincc(np.maximum(response.y + 1, 1), own["shape"], extra)
        return np.where(response.y < 0, 0.0, inside)

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        shape = own["shape"] + np.zeros_like(eta)
        multiples = np.maximum(rng.gamma(shape) / shape, np.finfo(float).tiny)
        return super().simulate(rng, eta + np.log(multiples), own, trials)

    def default_priors(self, scale: float) -> dict[str, str]:
        return {"shape": "inv_gamma(0.4, 0.3)"}


def _shares(eta: Numeric, shape: Numeric, xp: Namespace) -> tuple[Numeric, Numeric]:
    """mu / (mu + shape), the share of the variance that is beyond Poisson's, and the rest."""
    ratio = xp.exp(xp.minimum(eta - xp.log(shape), 700))
    return ratio / (1 + ratio), 1 / (1 + ratio)


def _log_rising(y: Numeric, shape: Numeric, xp: Namespace) -> Numeric:
    """log gamma(y + shape) - log gamma(shape) - y log(shape), which is 0 in the Poisson limit."""
    log_gamma = special_functions(xp).gammaln
    small = xp.minimum(shape, 2 * _LARGE)
    k = xp.maximum(shape, _LARGE / 2)
    direct = log_gamma(y + small) - log_gamma(small) - y * xp.log(small)
    a, b = 1 / (y + k), 1 / k
    series = (y + k - 0.5) * xp.log1p(y / k) - y + (a - b) / 12 - (a**3 - b**3) / 360
    return xp.where(shape < _LARGE, direct, series)


def _rising_slope(y: Numeric, k: Numeric, xp: Namespace) -> Numeric:
    """k (digamma(y + k) - digamma(k))."""
    digamma, a, b = special_functions(xp).digamma, 1 / (y + k), 1 / k
    series = xp.log1p(y / k) + (b - a) / 2 + (b**2 - a**2) / 12 - (b**4 - a**4) / 120
    return k * xp.where(k < _LARGE, digamma(y + k) - digamma(k), series)


def _rising_curvature(y: Array, k: float) -> Array:
    """k^2 (trigamma(y + k) - trigamma(k))."""
    if k < _LARGE:
        counts, places = np.unique(y, return_inverse=True)
        return k**2 * (special.zeta(2, counts + k) - special.zeta(2, k))[places]
    a, b = 1 / (y + k), 1 / k
    return k**2 * ((a**2 - b**2) / 2 + (a**3 - b**3) / 6 - (a**5 - b**5) / 30 - y * a * b)
