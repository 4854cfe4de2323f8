"""Special functions on NumPy or JAX.

XLA's log-gamma and its derivatives allow for negative arguments, which makes them slow to compile
and to run. For x > 0, the recurrence moves x up to z = x + 8, where Stirling's series is exact to
rounding (Abramowitz and Stegun, 1964, 6.1.40 and 6.4.11):

    log gamma(x) = (z - 1/2) log z - z + log(2 pi) / 2 + sum of B_2k / (2k (2k - 1) z^(2k - 1))
                   - sum of log(x + j), for j from 0 to 7.
"""

import math
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special

from regressax.arrays import Namespace, Numeric

_SHIFT = 8
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
@partial(jax.jit, static_argnums=0)
def _log_gamma_derivative(order: int, x: Numeric) -> Numeric:
    z = x + _SHIFT
    inverse, series = 1 / z, 0.0
    for k, number in reversed(list(enumerate(_BERNOULLI, start=1))):
        term = number * math.factorial(2 * k + order - 2) / math.factorial(2 * k)
        series = series * inverse**2 + term
    series = series * inverse ** (order + 1)
    # (x + j)(x + 7 - j) / z^2, in which the product and its slope take half the work.
    outer = x * inverse * ((x + _SHIFT - 1) * inverse)
    pairs = [outer + j * (_SHIFT - 1 - j) * inverse**2 for j in range(_SHIFT // 2)]
    if order == 0:
        stirling = (x - 0.5) * jnp.log(z) - z + np.log(2 * np.pi) / 2 + series
        return stirling - jnp.log(math.prod(pairs))
    if order == 1:
        steps = (2 * x + _SHIFT - 1) * inverse * inverse * sum(1 / pair for pair in pairs)
    else:
        shifts = jnp.arange(_SHIFT, dtype=x.dtype).reshape(-1, *[1] * x.ndim)
        steps = ((1 / (x + shifts)) ** order).sum(axis=0)
    recurrence = math.factorial(order - 1) * (inverse**order / 2 + steps)
    leading = -jnp.log(z) if order == 1 else math.factorial(order - 2) * inverse ** (order - 1)
    return (-1) ** order * (leading + recurrence + series)


@_log_gamma_derivative.defjvp
def _next_derivative(order: int, primals: Any, tangents: Any) -> tuple[Numeric, Numeric]:
    (x,), (change,) = primals, tangents
    return _log_gamma_derivative(order, x), _log_gamma_derivative(order + 1, x) * change


_ON_JAX = SimpleNamespace(
    **{name: getattr(jax.scipy.special, name) for name in dir(jax.scipy.special)}
    | {"gammaln": lambda x: _log_gamma_derivative(0, 1.0 * jnp.asarray(x))}
)


def special_functions(xp: Namespace) -> Any:
    """`scipy.special`, or its like for JAX. There, `gammaln` takes only positive numbers."""
    return scipy.special if xp is np else _ON_JAX
