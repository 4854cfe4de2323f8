"""The NumPyro model that every posterior is sampled from, and its distributions."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from numpyro.infer.util import log_density

from regressax.bayes.priors.densities import PriorTable
from regressax.bayes.whitening.variance_parameters import log_cosh

from .ppl import dist, numpyro


class Tabulated(dist.Distribution):  # type: ignore[misc]
    """Independent priors on a vector. The sampler's coordinates keep each within its bounds."""

    support = dist.constraints.real_vector

    def __init__(self, table: PriorTable) -> None:
        self.table = table
        super().__init__(event_shape=table.terms.loc.shape, validate_args=False)

    def log_prob(self, value: jax.Array) -> jax.Array:
        return self.table.log_density(value)


class PartialCorrelations(dist.Distribution):  # type: ignore[misc]
    """The LKJ prior, up to a constant, on the inverse tanh of the partial correlations."""

    support = dist.constraints.real_vector

    def __init__(self, shapes: jax.Array) -> None:
        self.shapes = shapes
        super().__init__(event_shape=shapes.shape, validate_args=False)

    def log_prob(self, value: jax.Array) -> jax.Array:
        return -2 * (self.shapes * log_cosh(value, jnp)).sum()


def spherical(shape: tuple[int, ...]) -> dist.Distribution:
    """The prior of a factor's effects, before their sds and correlations are applied."""
    return dist.Normal(0.0, 1.0, validate_args=False).expand(shape)


def regression(priors: Mapping[str, dist.Distribution], log_likelihood: jax.Array) -> None:
    """A site for each block of parameters, and the response's log density at their values."""
    for block, prior in priors.items():
        numpyro.sample(block, prior)
    numpyro.factor("y", log_likelihood)


def log_joint(
    sites: Mapping[str, tuple[dist.Distribution, jax.Array]], log_likelihood: jax.Array
) -> jax.Array:
    """Of the model, given each block's prior and value."""
    priors = {block: prior for block, (prior, _) in sites.items()}
    values = {block: value for block, (_, value) in sites.items()}
    return log_density(regression, (priors, log_likelihood), {}, values)[0]
