"""Counts with mean mu = exp(eta) and variance mu + mu^2 / shape, fitted in log(shape)."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from regressax.arrays import Array, Namespace, Numeric

from .base import Family, Own, Parameter, Response, Wording
from .counts import LARGE, log_rising
from .derivatives import Index, Partials
from .latent import softplus
from .poisson import Poisson

_SHAPE = (
    "Counts with a mean of m have a variance of m + m^2 / {value}, where Poisson counts would "
    "have m."
)


class NegativeBinomial(Poisson):
    name = "negbinomial"
    parameters = (Parameter("shape", "shape", "inv_gamma(0.4, 0.3)", meaning=_SHAPE),)
    limit = Poisson

    @property
    def wording(self) -> Wording:
        return Wording("negative binomial regression", "count", "rate")

    def kernel(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        y, shape = response.y, own["shape"]
        return y * eta - (y + shape) * softplus(eta - xp.log(shape), xp)

    def constant(self, response: Response, own: Own, xp: Namespace) -> Numeric:
        return log_rising(response.y, own["shape"], xp) + super().constant(response, own, xp)

    def saturated(self, response: Response, own: Own) -> Numeric:
        y, shape = response.y, own["shape"]
        return special.xlogy(y, y) - (y + shape) * np.log1p(y / shape)

    def derivatives(
        self, response: Response, eta: Numeric, own: Own, wanted: Sequence[Index], xp: Namespace
    ) -> Partials:
        y, shape = response.y, own["shape"]
        extra, rest = _shares(eta, shape, xp)
        score = y * rest - shape * extra
        weight = (y + shape) * extra * rest
        found = {(0,): score, (0, 0): -weight, (0, 0, 0): weight * (extra - rest)}
        if all(index in found for index in wanted):
            return found
        if xp is not np or {(0, 1, 1), (1, 1, 1)} & set(wanted):
            return Family.derivatives(self, response, eta, own, wanted, xp)
        in_shape = _rising_slope(y, shape) - shape * softplus(eta - np.log(shape), np) - score
        found[(1,)] = in_shape
        found[0, 1] = extra * score
        found[0, 0, 1] = -found[0, 0, 0] - shape * extra * rest
        if (1, 1) in wanted:
            found[1, 1] = in_shape + _rising_curvature(y, shape) + shape * extra**2 + y * rest**2
        return found

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Array:
        mean = self.mean(eta, own)
        return mean + mean**2 / own["shape"]

    def expected_weight(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        return own["shape"] * _shares(eta, own["shape"], xp)[0]

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        extra, _ = _shares(eta, own["shape"], np)
        inside = special.betaincc(np.maximum(response.y + 1, 1), own["shape"], extra)
        return np.where(response.y < 0, 0.0, inside)

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        shape = own["shape"] + np.zeros_like(eta)
        multiples = np.maximum(rng.gamma(shape) / shape, np.finfo(float).tiny)
        return super().simulate(rng, eta + np.log(multiples), own, trials)


def _shares(eta: Numeric, shape: Numeric, xp: Namespace) -> tuple[Numeric, Numeric]:
    """mu / (mu + shape), the share of the variance that is beyond Poisson's, and the rest."""
    ratio = xp.exp(xp.minimum(eta - xp.log(shape), 700))
    return ratio / (1 + ratio), 1 / (1 + ratio)


def _rising_slope(y: Array, k: Numeric) -> Array:
    """k (digamma(y + k) - digamma(k))."""
    a, b = 1 / (y + k), 1 / k
    series = np.log1p(y / k) + (b - a) / 2 + (b**2 - a**2) / 12 - (b**4 - a**4) / 120
    return k * np.where(k < LARGE, special.digamma(y + k) - special.digamma(k), series)


def _rising_curvature(y: Array, k: Numeric) -> Array:
    """k^2 (trigamma(y + k) - trigamma(k))."""
    a, b = 1 / (y + k), 1 / k
    series = (a**2 - b**2) / 2 + (a**3 - b**3) / 6 - (a**5 - b**5) / 30 - y * a * b
    distinct, places = np.unique(y + k, return_inverse=True)  # few, and zeta is slow
    direct = special.zeta(2, distinct)[places] - special.zeta(2, k)
    return k**2 * np.where(k < LARGE, direct, series)
