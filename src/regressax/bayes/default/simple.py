"""The default Bayes factors of a t test and of a correlation. A `side` is -1, 1, or 0 for both."""

import numpy as np
import scipy  # which loads its slow submodules when they are first used
from scipy import special

from regressax.arrays import Array
from regressax.bayes.results.integrals import LogIntegral, log_sum

from .integrate import LogDensity, log_integral, log_prior_of_variance, normal_approximation

_FEW_ROWS = 50


def _integrated(log_density: LogDensity, start: float) -> LogIntegral:
    return log_integral(log_density, normal_approximation(log_density, np.array([start])))


def of_t(t: float, rows: float, df: float, side: int, scale: float) -> LogIntegral:
    """For a Cauchy prior on the standardised effect (Rouder et al., 2009).

    `rows` is n, or n1 n2 / (n1 + n2) for two samples. Given the effect's variance `g`, and with
    `k = 1 / (1 + rows g)`, the Bayes factor is

        sqrt(k) ((df + t^2) / (df + k t^2))^((df + 1) / 2),

    and the effect is positive with the probability that Student's t on df + 1 is below
    `t sqrt((1 - k) (df + 1) / (df + k t^2))`. One side has twice its share of the factor.
    """

    def log_density(points: Array) -> Array:
        u = points[:, 0]
        log_k = special.log_expit(-u - np.log(rows))
        rest = df + np.exp(log_k) * t**2
        explained = -np.expm1(log_k) * t**2 / rest
        log_factor = (log_k + (df + 1) * np.log1p(explained)) / 2
        if side:
            log_factor += np.log(2) + _log_student(
                np.sign(side * t) * np.sqrt((df + 1) * explained), df + 1
            )
        return log_factor + log_prior_of_variance(u, scale)

    return _integrated(log_density, np.log(scale**2 + (side * t >= 0) * t**2 / rows))


def _log_student(x: Array, df: float) -> Array:
    """The log of the distribution function, by Mills's ratio where that underflows."""
    with np.errstate(all="ignore"):
        exact = np.log(special.stdtr(df, x))
        return np.where(
            exact > -600, exact, scipy.stats.t.logpdf(x, df) + np.log((df + x**2) / (-df * x))
        )


def of_correlation(r: float, n: float, method: str, side: int, scale: float) -> LogIntegral:
    """For a Beta(1 / scale, 1 / scale) prior, stretched to put rho between -1 and 1."""
    if method == "pearson" and abs(r) > 1 - 1e-14 and side * r >= 0 and n >= 2 + 2 / scale:
        return LogIntegral(np.inf, 0.0)  # the likelihood rises faster than the prior falls
    log_ratio, shape = _pearson if method == "pearson" else _kendall, 1 / scale
    log_constant = abs(side) * np.log(2) - special.betaln(0.5, shape)

    def of_half(r: float) -> LogIntegral:
        """Over positive rho, in the coordinate `u = logit(rho)`."""

        def log_density(points: Array) -> Array:
            rho = special.expit(points[:, 0])
            log_rho, log_gap = special.log_expit([points[:, 0], -points[:, 0]])
            log_prior = log_constant + (shape - 1) * (log_gap + np.log1p(rho)) + log_rho + log_gap
            return log_prior + log_ratio(r, n, rho, log_gap)

        return _integrated(log_density, special.logit(np.clip(r, 0.5 / np.sqrt(n), 1 - 1e-14)))

    return log_sum([of_half(sign * r) for sign in (-1, 1) if side != -sign])


def _pearson(r: float, n: float, rho: Array, log_gap: Array) -> Array:
    """The log likelihood of rho over that of zero (Hotelling, 1953; Ly et al., 2016).

    The likelihood is (1 - rho^2)^((n - 1) / 2) (1 - rho r)^(3/2 - n) F((1 + rho r) / 2), where F is
    Gauss's hypergeometric function of 1/2, 1/2 and n - 1/2. `log_gap` is log(1 - rho).
    """

    def hypergeometric(z: Array) -> Array:
        if n < _FEW_ROWS:
            return special.hyp2f1(0.5, 0.5, n - 0.5, z)
        k = np.arange(30)[:, None]  # SciPy's overflows, and the series falls at once
        return 1 + np.cumprod((k + 0.5) ** 2 / ((k + n - 0.5) * (k + 1)) * z, axis=0).sum(axis=0)

    series = np.log(hypergeometric((1 + rho * r) / 2) / hypergeometric(np.array([0.5])))
    log_rest = np.log(1 - r + r * np.exp(log_gap)) if r < 1 else log_gap  # of 1 - rho r
    return (n - 1) / 2 * (log_gap + np.log1p(rho)) + (1.5 - n) * log_rest + series


def _kendall(tau: float, n: float, rho: Array, log_gap: Array) -> Array:
    """The same, where Kendall's z is normal about 1.5 sqrt(n) tau (van Doorn et al., 2018).

    The population's tau is that of a bivariate normal, 2 asin(rho) / pi.
    """
    z, mean = tau * np.sqrt(9 * n * (n - 1) / (4 * n + 10)), 3 * np.sqrt(n) * np.arcsin(rho) / np.pi
    return mean * (z - mean / 2)
