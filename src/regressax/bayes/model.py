"""The NumPyro model that every posterior is sampled from."""

from collections.abc import Callable, Mapping

import jax
from numpyro.infer.util import log_density

from .densities import PriorTable
from .ppl import dist, numpyro

Values = Mapping[str, jax.Array]


class Tabulated(dist.Distribution):  # type: ignore[misc]
    """Independent priors on a vector. The sampler's coordinates keep each within its bounds."""

    support = dist.constraints.real_vector

    def __init__(self, table: PriorTable) -> None:
        self.table = table
        super().__init__(event_shape=table.terms.loc.shape, validate_args=False)

    def log_prob(self, value: jax.Array) -> jax.Array:
        return self.table.log_density(value)


def regression(priors: Mapping[str, PriorTable], likelihood: Callable[[Values], jax.Array]) -> None:
    """A site for each block of parameters, and the response's log density given them."""
    values = {block: numpyro.sample(block, Tabulated(table)) for block, table in priors.items()}
    numpyro.factor("y", likelihood(values))


def log_joint(
    values: Values, priors: Mapping[str, PriorTable], likelihood: Callable[[Values], jax.Array]
) -> jax.Array:
    return log_density(regression, (priors, likelihood), {}, dict(values))[0]
