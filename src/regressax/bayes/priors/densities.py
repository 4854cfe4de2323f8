"""Many priors' log densities at once, with the built-in ones as numbers in one formula.

With `u = (x - loc) / scale`, or `(log x - loc) / scale` for a log-normal, each of them is

    constant - square u^2 - absolute |u| - tail log(1 + u^2) - logistic log(1 + exp(-|u|))
             + power log x - inverse / x + complement log(1 - x)

so another built-in prior is other data for the same compiled program.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import lgamma, log, pi, sqrt
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, Namespace, Numeric

from .distributions import as_arrays, build, log_prob
from .prior import Description, Prior

NODES = 512


class DensityTerms(NamedTuple):
    """The formula's numbers: of one prior, or an array with one entry per parameter."""

    constant: Numeric = 0.0
    loc: Numeric = 0.0
    scale: Numeric = 1.0
    square: Numeric = 0.0
    absolute: Numeric = 0.0
    tail: Numeric = 0.0
    logistic: Numeric = 0.0
    power: Numeric = 0.0
    inverse: Numeric = 0.0
    complement: Numeric = 0.0
    logged: Numeric = False

    def log_density(self, x: Numeric, xp: Namespace) -> Numeric:
        positive = xp.where((self.power != 0) | (self.inverse != 0), x, 1)
        log_x = xp.log(positive)
        u = (xp.where(self.logged, log_x, x) - self.loc) / self.scale
        falling = self.square * u**2 + self.absolute * xp.abs(u) + self.tail * xp.log(1 + u**2)
        falling += self.logistic * xp.log(1 + xp.exp(-xp.abs(u)))
        near_zero = self.power * log_x - self.inverse / positive
        near_one = self.complement * xp.log(xp.where(self.complement != 0, 1 - x, 1))
        return self.constant - falling + near_zero + near_one


def _normal(loc: float, scale: float) -> DensityTerms:
    return DensityTerms(-log(scale * sqrt(2 * pi)), loc, scale, square=0.5)


def _student(df: float, loc: float, scale: float) -> DensityTerms:
    if df > 1e7:  # where the tail's term would round
        return _normal(loc, scale)
    constant = lgamma((df + 1) / 2) - lgamma(df / 2) - log(scale * sqrt(df * pi))
    return DensityTerms(constant, loc, scale * sqrt(df), tail=(df + 1) / 2)


def _gamma(concentration: float, rate: float) -> DensityTerms:
    constant = concentration * log(rate) - lgamma(concentration)
    return DensityTerms(constant, scale=1 / rate, absolute=1.0, power=concentration - 1)


def _inverse_gamma(concentration: float, rate: float) -> DensityTerms:
    constant = concentration * log(rate) - lgamma(concentration)
    return DensityTerms(constant, power=-concentration - 1, inverse=rate)


def _beta(concentration1: float, concentration0: float) -> DensityTerms:
    a, b = concentration1, concentration0
    return DensityTerms(lgamma(a + b) - lgamma(a) - lgamma(b), power=a - 1, complement=b - 1)


_BUILT_IN: dict[str, Callable[..., DensityTerms]] = {
    "Normal": _normal,
    "StudentT": _student,
    "Cauchy": lambda loc, scale: _student(1, loc, scale),
    "Laplace": lambda loc, scale: DensityTerms(-log(2 * scale), loc, scale, absolute=1.0),
    "Logistic": lambda loc, scale: DensityTerms(-log(scale), loc, scale, absolute=1, logistic=2),
    "LogNormal": lambda loc, scale: _normal(loc, scale)._replace(power=-1.0, logged=True),
    "Exponential": lambda rate: _gamma(1, rate),
    "Gamma": _gamma,
    "InverseGamma": _inverse_gamma,
    "Beta": _beta,
    "Delta": lambda v: DensityTerms(),  # a constant is not sampled, and has no density
    "Uniform": lambda low, high: DensityTerms(-log(high - low)),
}


def _terms_of(prior: Prior) -> DensityTerms | None:
    if prior.spec is None:
        return DensityTerms()
    ((name, arguments),) = prior.spec.items()
    return _BUILT_IN[name](**arguments) if name in _BUILT_IN else None


def log_prior(prior: Prior) -> Callable[[Array], Array]:
    """One prior's log density on the host, as if it were not cut at its bounds."""
    if (terms := _terms_of(prior)) is not None:
        return lambda x: terms.log_density(x, np)
    return partial(_compiled_log_prior, as_arrays(prior.spec))


def _compiled_log_prior(description: Description, x: Array) -> Array:
    """`NODES` points at a time, so that it compiles once."""
    batches = np.resize(x, (-(-x.size // NODES), NODES))
    found = np.concatenate([log_prob(description, batch) for batch in batches])
    return found[: x.size].reshape(x.shape)


class CompiledPrior(NamedTuple):
    """One of NumPyro's other distributions, which is compiled into the program."""

    description: Description
    positions: Array


class PriorTable(NamedTuple):
    """The priors of a vector of parameters, whose padding is flat."""

    terms: DensityTerms
    others: tuple[CompiledPrior, ...]

    @classmethod
    def of(cls, priors: Sequence[Prior], size: int = 0) -> "PriorTable":
        """Padded to `size`, if that is more."""
        rows = [_terms_of(prior) for prior in priors]
        others = {prior.text: prior for prior, row in zip(priors, rows, strict=True) if not row}
        filled = [row or DensityTerms() for row in rows] + [DensityTerms()] * (size - len(rows))
        return cls(
            DensityTerms(
                *np.array(filled, dtype=float).reshape(-1, len(DensityTerms._fields)).T.copy()
            ),
            tuple(
                CompiledPrior(
                    as_arrays(other.spec), np.flatnonzero([p.text == text for p in priors])
                )
                for text, other in others.items()
            ),
        )

    def log_density(self, values: Numeric, xp: Namespace) -> Numeric:
        """Summed over the last axis."""
        total = self.terms.log_density(values, xp).sum(axis=-1)
        for description, positions in self.others:
            own = values[..., positions]
            if xp is np:
                total += _compiled_log_prior(description, own).sum(axis=-1)
            else:
                total += build(description).log_prob(own).sum(axis=-1)
        return total
