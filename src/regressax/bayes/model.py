"""The NumPyro model, and the coordinates in which its posterior is close to a standard normal."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer.util import log_density

from .distributions import build
from .priors import Spec


class Layout(NamedTuple):
    """The model's structure, which is all that a compiled sampler depends on."""

    sites: tuple[tuple[int, ...], ...]
    """The parameters under each prior. Sigma is the last parameter, and the last site."""
    bounded: tuple[int, ...]
    sigma_bounded: bool


class Data(NamedTuple):
    rows: Any
    """Any rows with the cross-products of `[X y]`: the data's own, or the few of their factor."""
    nobs: Any
    priors: Sequence[Spec | None]


def regression(data: Data, layout: Layout) -> None:
    """`y ~ Normal(X b, sigma)`. The data only enter through `|y - X b|`, which the factor keeps."""
    flat = dist.ImproperUniform(dist.constraints.real, (), (), validate_args=False)
    parts = [
        numpyro.sample(f"site{i}", (build(spec) if spec else flat).expand([len(positions)]))
        for i, (spec, positions) in enumerate(zip(data.priors, layout.sites, strict=True))
    ]
    parameters = _take(jnp.concatenate(parts), np.argsort(np.concatenate(layout.sites)))
    b, sigma = parameters[:-1], parameters[-1]
    residuals = (data.rows[:, -1] - data.rows[:, :-1] @ b) / sigma
    numpyro.factor(
        "y", -data.nobs * (jnp.log(sigma) + np.log(2 * np.pi) / 2) - residuals @ residuals / 2
    )


def log_joint(parameters: Any, data: Data, layout: Layout) -> Any:
    sites = {f"site{i}": _take(parameters, positions) for i, positions in enumerate(layout.sites)}
    return log_density(regression, (data, layout), {}, sites)[0]


def _take(values: Any, positions: Any) -> Any:
    """Indexing, as a slice where it can be, which XLA runs much faster than a gather."""
    first, count = int(positions[0]), len(positions)
    if np.array_equal(positions, range(first, first + count)):
        return values[first : first + count]
    return values[np.array(positions)]


class Box(NamedTuple):
    """Bounds, kept by a smooth map that is the identity a few `edge`s inside them."""

    low: Any
    high: Any
    edge: Any

    def squeeze(self, t: Any, xp: Any = jnp) -> tuple[Any, Any]:
        """The point inside the bounds, and the log of the map's slope."""
        above, below = (t - self.low) / self.edge, (self.high - t) / self.edge
        rounding = xp.log1p(xp.exp(-xp.abs(above))) - xp.log1p(xp.exp(-xp.abs(below)))
        narrow = xp.log(-xp.expm1((self.low - self.high) / self.edge))
        log_slope = narrow - xp.logaddexp(0, -above) - xp.logaddexp(0, -below)
        return xp.clip(t, self.low, self.high) + self.edge * rounding, log_slope


class Chart(NamedTuple):
    """A map from standard normal coordinates to the parameters, around one mode.

    Sigma comes first, and then the bounded coefficients. Given those, the others are normal
    under normal priors. Along `axes` both data and priors have a diagonal precision, so that
    normal follows any sigma at the cost of one product. Other priors only make the map less
    exact: the density that is sampled is always the model's own.
    """

    centre: Any
    """Of the coefficients, then log sigma."""
    spread: Any
    log_mass: Any

    sigma_box: Box
    sigma_start: Any
    sigma_scale: Any

    box: Box
    box_start: Any
    box_root: Any
    box_follows: Any
    """The power of sigma that each bounded coefficient's spread grows with."""

    axes: Any
    data_precision: Any
    prior_precision: Any
    data_pull: Any
    prior_pull: Any
    box_pull: Any
    log_volume: Any

    def place(self, z: Any, layout: Layout) -> tuple[Any, Any]:
        """The parameters at `z`, and the log of the map's Jacobian."""
        k, bounded = len(layout.bounded), np.array(layout.bounded, dtype=int)
        log_sigma, log_slope = self.sigma_start + self.sigma_scale * z[0], 0.0
        if layout.sigma_bounded:
            log_sigma, log_slope = self.sigma_box.squeeze(log_sigma)
        log_jacobian = self.log_volume + log_slope + log_sigma

        pull = self.data_pull
        if k:
            log_growth = self.box_follows * (log_sigma - self.centre[-1])
            unbounded = self.box_start + jnp.exp(log_growth) * (self.box_root @ z[1 : k + 1])
            boxed, log_slopes = self.box.squeeze(unbounded)
            pull = pull - self.box_pull @ (boxed - self.centre[bounded])
            log_jacobian += (log_growth + log_slopes).sum()

        inverse_variance = jnp.exp(-2 * log_sigma)
        precision = self.data_precision * inverse_variance + self.prior_precision
        along = (pull * inverse_variance + self.prior_pull) / precision + z[k + 1 :] / jnp.sqrt(
            precision
        )
        b = self.centre[:-1] + self.axes @ along
        b = b.at[bounded].set(boxed) if k else b
        return jnp.append(b, jnp.exp(log_sigma)), log_jacobian - jnp.log(precision).sum() / 2


def potential(z: Any, mode: Any, charts: Chart, data: Data, layout: Layout) -> Any:
    """Minus the log density of `z` in one of the stacked `charts`.

    Several charts share the posterior out by weights that add up to one everywhere, so each
    sees only its own mode, and together they cover it exactly.
    """
    parameters, log_jacobian = chart_of(charts, mode).place(z, layout)
    density = log_joint(parameters, data, layout) + log_jacobian
    if len(charts.centre) > 1:
        distance = (parameters.at[-1].set(jnp.log(parameters[-1])) - charts.centre) / charts.spread
        nearness = charts.log_mass - (
            2.5 * jnp.log1p(distance**2 / 4) + jnp.log(charts.spread)
        ).sum(1)
        density += jax.nn.log_softmax(nearness)[mode]
    return -density


def chart_of(charts: Chart, mode: Any) -> Chart:
    chart: Chart = jax.tree.map(lambda stacked: stacked[0 if len(stacked) == 1 else mode], charts)
    return chart
