"""Links, which take an expected response to the linear predictor `eta`."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from regressax.arrays import Array, Namespace, Numeric

from .special import special_functions


class Link(NamedTuple):
    name: str
    apply: Callable[[Numeric], Numeric]
    inverse: Callable[[Numeric], Numeric]
    """These two run on NumPy or JAX."""
    inverse_slope: Callable[[Array], Array]
    inverse_curvature: Callable[[Array], Array]
    """The inverse's second derivative, which the error of a slope needs."""
    low: float = -np.inf
    high: float = np.inf
    """The bounds of the inverse."""
    has_units: bool = False
    """Whether `eta` is in the response's units, or a power of them."""

    def __reduce__(self) -> tuple[object, ...]:
        return _named, (self.name,)


def _named(name: str) -> Link:
    return LINKS[name]


def _xp(x: Numeric) -> Namespace:
    return jnp if isinstance(x, jax.Array) else np


def _logistic(eta: Numeric) -> Numeric:
    """SciPy's own formula, which is quicker with NumPy's vectorised `exp`."""
    if isinstance(eta, jax.Array):
        return special_functions(jnp).expit(eta)
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(np.negative(eta)))


def _logistic_density(eta: Array) -> Array:
    return special.expit(eta) * special.expit(-eta)


def _normal_density(eta: Array) -> Array:
    return np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi)


def _gumbel_density(eta: Array) -> Array:
    return np.exp(eta - np.exp(np.minimum(eta, 100)))


IDENTITY = Link(
    "identity", lambda x: x, lambda eta: eta, np.ones_like, np.zeros_like, has_units=True
)
LOG = Link("log", lambda x: _xp(x).log(x), lambda eta: _xp(eta).exp(eta), np.exp, np.exp, low=0)
LOG_ABOVE_ONE = Link(
    "logm1", lambda x: LOG.apply(x - 1), lambda eta: 1 + LOG.inverse(eta), np.exp, np.exp, low=1
)
LOGIT = Link(
    "logit",
    lambda p: special_functions(_xp(p)).logit(p),
    _logistic,
    _logistic_density,
    lambda eta: -np.tanh(eta / 2) * _logistic_density(eta),
    low=0,
    high=1,
)
PROBIT = Link(
    "probit",
    lambda p: special_functions(_xp(p)).ndtri(p),
    lambda eta: special_functions(_xp(eta)).ndtr(eta),
    _normal_density,
    lambda eta: -eta * _normal_density(eta),
    low=0,
    high=1,
)
CLOGLOG = Link(
    "cloglog",
    lambda p: LOG.apply(-_xp(p).log1p(-p)),
    lambda eta: -_xp(eta).expm1(-LOG.inverse(_xp(eta).minimum(eta, 100))),
    _gumbel_density,
    lambda eta: -np.expm1(np.minimum(eta, 100)) * _gumbel_density(eta),
    low=0,
    high=1,
)
INVERSE = Link(
    "inverse",
    lambda x: 1 / x,
    lambda eta: 1 / eta,
    lambda eta: -(eta**-2.0),
    lambda eta: 2 * eta**-3.0,
    low=0,
    has_units=True,
)
INVERSE_SQUARE = Link(
    "1/mu^2",
    lambda x: x**-2.0,
    lambda eta: eta**-0.5,
    lambda eta: -0.5 * eta**-1.5,
    lambda eta: 0.75 * eta**-2.5,
    low=0,
    has_units=True,
)
LINKS = {
    link.name: link
    for link in (IDENTITY, LOG, LOG_ABOVE_ONE, LOGIT, PROBIT, CLOGLOG, INVERSE, INVERSE_SQUARE)
}
