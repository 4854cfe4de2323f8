"""The distributions behind the links of binary and ordered responses, far into their tails."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Namespace, Numeric

from .special import special_functions

Function = Callable[[Numeric, Namespace], Numeric]


def softplus(x: Numeric, xp: Namespace) -> Numeric:
    """log(1 + exp(x)). NumPy's own is several times slower than this."""
    if xp is np:
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    return _traced_softplus(x)


@jax.custom_jvp
def _traced_softplus(x: Numeric) -> Numeric:
    """With its slope from the same exponential, it takes half the time of `logaddexp`."""
    return jnp.maximum(x, 0) + jnp.log1p(jnp.exp(-jnp.abs(x)))


@jax.custom_jvp
def _traced_expit(x: Numeric) -> Numeric:
    small = jnp.exp(-jnp.abs(x))
    return jnp.where(x > 0, 1, small) / (1 + small)


_traced_softplus.defjvps(lambda change, _, x: change * _traced_expit(x))
_traced_expit.defjvps(lambda change, value, x: change * value * _traced_expit(-x))


class Latent(NamedTuple):
    log_below: Function
    log_above: Function
    log_density: Function
    slope: Function
    """The density's derivative, over the density."""
    curvature: Function
    """Its second derivative, over the density."""
    variance: float | None
    """None where it is bounded, so that not every `eta` is a probability's."""


def _hazard(x: Numeric, xp: Namespace) -> Numeric:
    return xp.exp(xp.minimum(x, 100))


def _gumbel_log_below(x: Numeric, xp: Namespace) -> Numeric:
    return xp.where(x < -40, x, xp.log(-xp.expm1(-_hazard(xp.maximum(x, -40), xp))))


LATENTS = {
    "logit": Latent(
        lambda x, xp: -softplus(-x, xp),
        lambda x, xp: -softplus(x, xp),
        lambda x, xp: x - 2 * softplus(x, xp),
        lambda x, xp: -xp.tanh(x / 2),
        lambda x, xp: 1.5 * xp.tanh(x / 2) ** 2 - 0.5,
        np.pi**2 / 3,
    ),
    "probit": Latent(
        lambda x, xp: special_functions(xp).log_ndtr(x),
        lambda x, xp: special_functions(xp).log_ndtr(-x),
        lambda x, xp: -(x**2 + np.log(2 * np.pi)) / 2,
        lambda x, xp: -x,
        lambda x, xp: x**2 - 1,
        1.0,
    ),
    "cloglog": Latent(
        _gumbel_log_below,
        lambda x, xp: -_hazard(x, xp),
        lambda x, xp: x - _hazard(x, xp),
        lambda x, xp: 1 - _hazard(x, xp),
        lambda x, xp: (1 - _hazard(x, xp)) ** 2 - _hazard(x, xp),
        np.pi**2 / 6,
    ),
    "log": Latent(
        lambda x, xp: x,
        lambda x, xp: xp.log(-xp.expm1(x)),
        lambda x, xp: x,
        lambda x, xp: 1.0,
        lambda x, xp: 1.0,
        None,
    ),
    "identity": Latent(
        lambda x, xp: xp.log(x),
        lambda x, xp: xp.log1p(-x),
        lambda x, xp: 0.0,
        lambda x, xp: 0.0,
        lambda x, xp: 0.0,
        None,
    ),
}
