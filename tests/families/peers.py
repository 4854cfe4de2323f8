"""SciPy's distribution of each family, at a linear predictor and the other parameters."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

TRIALS = 8


class Rating(NamedTuple):
    """Three categories, 1 to 3. Its mean is the probability of the last."""

    eta: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def cdf(self, y):
        cut = np.where(
            y < 1, -np.inf, np.where(y < 2, self.low, np.where(y < 3, self.high, np.inf))
        )
        return special.expit(cut - self.eta)

    def logpmf(self, y):
        return np.log(self.cdf(y) - self.cdf(y - 1))

    def mean(self):
        return 1 - self.cdf(np.array(2))

    def ppf(self, share):
        return 1.0 + (share > self.cdf(np.array(1))) + (share > self.cdf(np.array(2)))


class Ends(NamedTuple):
    """Another distribution, or with some chances a zero or a one."""

    rest: Any
    zero: np.ndarray
    one: np.ndarray = 0.0
    cut: np.ndarray = 0.0
    """The rest's own chance of a zero, if that is taken out."""

    @property
    def share(self):
        return (1 - self.zero - self.one) / (1 - self.cut)

    def cdf(self, y):
        others = self.share * (self.rest.cdf(y) - self.cut) + self.one * (y >= 1)
        return np.where(y < 0, 0, self.zero + others)

    def logpmf(self, y):
        return np.log(self.share * (self.rest.pmf(y) - self.cut * (y == 0)) + self.zero * (y == 0))

    def logpdf(self, y):
        is_one = (y == 1) & np.any(self.one)
        inside = self.share * self.rest.pdf(np.where((y == 0) | is_one, 0.5, y))
        with np.errstate(divide="ignore"):
            return np.log(np.where(y == 0, self.zero, np.where(is_one, self.one, inside)))

    def mean(self):
        return self.share * self.rest.mean() + self.one

    def ppf(self, share):
        inside = self.rest.ppf(
            np.clip((share - self.zero) / self.share + self.cut, 1e-12, 1 - 1e-12)
        )
        return np.where(share < self.zero, 0, np.where(share > 1 - self.one, 1, inside))


def poisson(eta):
    return stats.poisson(np.exp(eta))


def negbinomial(eta, shape):
    return stats.nbinom(shape, shape / (shape + np.exp(eta)))


def lognormal(eta, sigma, shift=0.0):
    return stats.lognorm(sigma, shift, np.exp(eta))


def gamma(eta, shape):
    return stats.gamma(shape, scale=np.exp(eta) / shape)


def beta(eta, phi):
    return stats.beta(special.expit(eta) * phi, special.expit(-eta) * phi)


def beta_binomial(eta, phi):
    return stats.betabinom(TRIALS, special.expit(eta) * phi, special.expit(-eta) * phi)


def inflated(rest):
    return lambda eta, zero, *own: Ends(rest(eta, *own), zero)


def hurdle(rest):
    return lambda eta, zero, *own: Ends(rest(eta, *own), zero, cut=rest(eta, *own).pmf(0))


def zero_one_inflated_beta(eta, phi, zoi, coi):
    return Ends(beta(eta, phi), zoi * (1 - coi), zoi * coi)


class Peer(NamedTuple):
    at: Any
    truth: tuple = ()
    """Of the other parameters."""
    link: str | None = None
    left: str = "y"


PEERS = {
    "gaussian": Peer(stats.norm, (0.8,)),
    "student": Peer(lambda eta, sigma, nu: stats.t(nu, eta, sigma), (0.8, 4.0)),
    "lognormal": Peer(lognormal, (0.7,)),
    "binomial": Peer(lambda eta: stats.bernoulli(special.expit(eta))),
    "poisson": Peer(poisson),
    "negbinomial": Peer(negbinomial, (1.5,)),
    "cumulative": Peer(Rating, (0.3, 1.8)),
    "weibull": Peer(lambda eta, k: stats.weibull_min(k, scale=np.exp(eta)), (1.3,)),
    "beta": Peer(beta, (12.0,)),
    "beta_binomial": Peer(beta_binomial, (4.0,), left="y | trials(n)"),
    "gamma": Peer(gamma, (3.0,)),
    "inverse_gaussian": Peer(
        lambda eta, k: stats.invgauss(np.exp(eta) / k, scale=k), (9.0,), "log"
    ),
    "exgaussian": Peer(lambda eta, s, b: stats.exponnorm(b / s, eta - b, s), (0.4, 0.8)),
    "shifted_lognormal": Peer(lognormal, (0.5, 1.0)),
    "zero_inflated_poisson": Peer(inflated(poisson), (0.25,)),
    "zero_inflated_negbinomial": Peer(inflated(negbinomial), (0.3, 4.0)),
    "zero_inflated_beta": Peer(inflated(beta), (0.25, 12.0)),
    "zero_one_inflated_beta": Peer(zero_one_inflated_beta, (12.0, 0.25, 0.6)),
    "hurdle_poisson": Peer(hurdle(poisson), (0.25,)),
    "hurdle_negbinomial": Peer(hurdle(negbinomial), (0.25, 3.0)),
    "hurdle_lognormal": Peer(inflated(lognormal), (0.25, 0.7)),
    "hurdle_gamma": Peer(inflated(gamma), (0.25, 3.0)),
}
