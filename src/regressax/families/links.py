"""Links, which take an expected response to the linear predictor `eta`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from regressax.arrays import Array


class Link(NamedTuple):
    name: str
    apply: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    inverse_slope: Callable[[Array], Array]
    inverse_curvature: Callable[[Array], Array]
    """The inverse's second derivative, which the error of a slope needs."""

    def __reduce__(self) -> tuple[object, ...]:
        return _named, (self.name,)


def _named(name: str) -> Link:
    return LINKS[name]


def _logistic_density(eta: Array) -> Array:
    return special.expit(eta) * special.expit(-eta)


def _normal_density(eta: Array) -> Array:
    return np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi)


def _gumbel_density(eta: Array) -> Array:
    return np.exp(eta - np.exp(np.minimum(eta, 100)))


IDENTITY = Link("identity", np.asarray, np.asarray, np.ones_like, np.zeros_like)
LOG = Link("log", np.log, np.exp, np.exp, np.exp)
LOGIT = Link(
    "logit",
    special.logit,
    special.expit,
    _logistic_density,
    lambda eta: -np.tanh(eta / 2) * _logistic_density(eta),
)
PROBIT = Link(
    "probit", special.ndtri, special.ndtr, _normal_density, lambda eta: -eta * _normal_density(eta)
)
CLOGLOG = Link(
    "cloglog",
    lambda p: np.log(-np.log1p(-p)),
    lambda eta: -np.expm1(-np.exp(np.minimum(eta, 100))),
    _gumbel_density,
    lambda eta: -np.expm1(np.minimum(eta, 100)) * _gumbel_density(eta),
)
LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT, PROBIT, CLOGLOG)}
