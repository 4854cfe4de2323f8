"""The priors of a block of parameters, and any family's response, as NumPyro's distributions."""

from collections.abc import Sequence
from math import lgamma
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Array, Numeric
from regressax.families import Family, Own, Response

from .normalisation import log_mass
from .ppl import dist
from .priors.densities import PriorTable
from .priors.distributions import build
from .priors.prior import Prior


class IndependentPriors(dist.Distribution):  # type: ignore[misc]
    """`shift + matrix @ v`, where `det(matrix) = 1` and each `v` has a prior with its bounds."""

    def __init__(
        self,
        priors: Sequence[Prior],
        typical: Array,
        matrix: Array,
        *,
        shift: Numeric = 0.0,
        is_ordered: bool = False,
        is_scalar: bool = False,
    ) -> None:
        """`typical` holds draws of `v`, which only set where NumPyro's methods start and step."""
        self.priors, self.matrix, self.shift, self.is_ordered = priors, matrix, shift, is_ordered
        self.low, self.high = np.array([(prior.low, prior.high) for prior in priors]).T
        self.typical = typical
        super().__init__(event_shape=() if is_scalar else (len(priors),), validate_args=False)

    @property
    def support(self) -> Any:
        return dist.constraints.ordered_vector if self.is_ordered else _Support(self)

    def of_priors(self, value: Numeric) -> Numeric:
        """`v`."""
        vector = value if self.event_shape else jnp.asarray(value)[..., None]
        return (vector - self.shift) @ np.linalg.inv(self.matrix).T

    def of_site(self, v: Numeric) -> Numeric:
        value = self.shift + v @ self.matrix.T
        return value if self.event_shape else value[..., 0]

    def log_prob(self, value: Numeric) -> Numeric:
        constant = self.is_ordered * lgamma(len(self.priors) + 1) - sum(map(log_mass, self.priors))
        return PriorTable.of(self.priors).log_density(self.of_priors(value), jnp) + constant

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Numeric:
        if any(prior.spec is None for prior in self.priors):
            raise NotImplementedError("A flat prior cannot be sampled. Give brm a proper one.")
        keys = jax.random.split(key, len(self.priors))
        v = jnp.stack(
            [_within(*pair, sample_shape) for pair in zip(self.priors, keys, strict=True)], -1
        )
        return self.of_site(jnp.sort(v) if self.is_ordered else v)


def _within(prior: Prior, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Draws from a prior, each repeated until it is within the bounds."""

    def is_outside(values: jax.Array) -> jax.Array:
        return ~((values > prior.low) & (values < prior.high))

    def again(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        (key, own), values = jax.random.split(state[0]), state[1]
        return key, jnp.where(is_outside(values), build(prior.spec).sample(own, shape), values)

    start = key, jnp.full(shape, jnp.nan, float)
    return jax.lax.while_loop(lambda state: is_outside(state[1]).any(), again, start)[1]


class _Support(dist.constraints.Constraint):  # type: ignore[misc]
    def __init__(self, law: IndependentPriors) -> None:
        self.law = law

    @property
    def event_dim(self) -> int:
        return len(self.law.event_shape)

    def __call__(self, value: Numeric) -> Numeric:
        v = self.law.of_priors(value)
        return ((v >= self.law.low) & (v <= self.law.high)).all(axis=-1)

    def feasible_like(self, prototype: Numeric) -> Numeric:
        return jnp.broadcast_to(self.law.of_site(self.law.typical[:, 0]), jnp.shape(prototype))

    def tree_flatten(self) -> tuple[Any, ...]:
        return (), ((), {"law": self.law})


@dist.biject_to.register(_Support)
class _ToSupport(dist.transforms.Transform):  # type: ignore[misc]
    """From numbers that are roughly standard normal under the typical draws.

    Each `v` is `exp(t)` away from its one bound, or `expit(t)` of the way between two.
    """

    def __init__(self, support: _Support) -> None:
        self.law = support.law
        self.has_low, self.has_high = np.isfinite([self.law.low, self.law.high])
        self.low, self.high = np.nan_to_num([self.law.low, self.law.high], posinf=0, neginf=0)
        t = self._unbounded(self.law.typical.T, np)
        self.middle = np.median(t, axis=0)
        self.spread = np.ptp(np.quantile(t, [0.16, 0.84], 0), 0) / 2

    @property
    def domain(self) -> Any:
        return dist.constraints.real_vector if self.law.event_shape else dist.constraints.real

    @property
    def codomain(self) -> _Support:
        return _Support(self.law)

    def _unbounded(self, v: Numeric, xp: Any) -> Numeric:
        above = xp.log(xp.where(self.has_low, v - self.low, 1))
        below = xp.log(xp.where(self.has_high, self.high - v, 1))
        return xp.where(self.has_low | self.has_high, above - below, v)

    def _bounded(self, x: Numeric) -> tuple[Numeric, Numeric]:
        """`v`, and the log of its slope in `t`."""
        t = self.middle + self.spread * (x if self.law.event_shape else x[..., None])
        has_both, sign = self.has_low & self.has_high, 1.0 * self.has_low - self.has_high
        width = np.where(has_both, self.high - self.low, 1)
        between = self.low + width * jax.nn.sigmoid(t)
        in_between = np.log(width) + jax.nn.log_sigmoid(t) + jax.nn.log_sigmoid(-t)
        beyond = jnp.where(sign, self.low + self.high + sign * jnp.exp(sign * t), t)
        return jnp.where(has_both, between, beyond), jnp.where(has_both, in_between, sign * t)

    def __call__(self, x: Numeric) -> Numeric:
        return self.law.of_site(self._bounded(x)[0])

    def _inverse(self, y: Numeric) -> Numeric:
        x = (self._unbounded(self.law.of_priors(y), jnp) - self.middle) / self.spread
        return x if self.law.event_shape else x[..., 0]

    def log_abs_det_jacobian(self, x: Numeric, y: Numeric, intermediates: Any = None) -> Numeric:
        return (self._bounded(x)[1] + np.log(self.spread)).sum(axis=-1)

    def tree_flatten(self) -> tuple[Any, ...]:
        return (), ((), vars(self))


class ResponseDistribution(dist.Distribution):  # type: ignore[misc]
    """Of each row. Its density runs on any device, and its draws call back to the family's own."""

    support = dist.constraints.real

    def __init__(self, family: Family, eta: Numeric, own: Own, trials: Numeric) -> None:
        self.family, self.eta, self.own, self.trials = family, eta, own, trials
        super().__init__(batch_shape=jnp.shape(eta), validate_args=False)

    def log_prob(self, value: Numeric) -> Numeric:
        return self.family.log_density(Response(value, self.trials), self.eta, self.own, jnp)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Numeric:
        eta = jnp.broadcast_to(self.eta, sample_shape + self.batch_shape)

        def simulate(*arguments: Any) -> Array:
            seed, at, own = jax.tree.map(np.asarray, arguments)
            rng = np.random.default_rng(seed)
            return self.family.simulate(rng, at, own, self.trials).astype(at.dtype)

        seed, like = jax.random.bits(key, (2,)), jax.ShapeDtypeStruct(eta.shape, eta.dtype)
        return jax.pure_callback(simulate, like, seed, eta, self.own, vmap_method="sequential")
