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
    modes: int
    """The most that there can be. Only priors that conflict with the data make a second."""


class Data(NamedTuple):
    rows: Any
    """Any rows with the cross-products of `[X y]`: the data's own, or the few of their factor."""
    nobs: Any
    priors: Sequence[Spec | None]


def regression(data: Data, layout: Layout) -> None:
    """`y ~ Normal(X b, sigma)`. The data only enter through `|y - X b|`, which the factor keeps."""
    flat = dist.ImproperUniform(dist.constraints.real, (), (), validate_args=False)
    sites = [
        numpyro.sample(f"site{i}", (build(spec) if spec else flat).expand([len(positions)]))
        for i, (spec, positions) in enumerate(zip(data.priors, layout.sites, strict=True))
    ]
    residuals = data.rows[:, -1] - data.rows[:, :-1] @ assemble(sites, layout)[:-1]
    rss, (sigma,) = numpyro.deterministic("rss", residuals @ residuals), sites[-1]
    numpyro.factor("y", -data.nobs * jnp.log(sigma * np.sqrt(2 * np.pi)) - rss / (2 * sigma**2))


def log_joint(sites: Sequence[Any], data: Data, layout: Layout, **known: Any) -> Any:
    values = {f"site{i}": site for i, site in enumerate(sites)}
    return log_density(regression, (data, layout), {}, values | known)[0]


def assemble(sites: Sequence[Any], layout: Layout) -> Any:
    """The sites' values as one vector, in the parameters' order."""
    return _take(jnp.concatenate(sites), np.argsort(np.concatenate(layout.sites)))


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
    misfit: Any
    """The factor of the bounded coefficients' columns and the residuals at the centre."""
    log_volume: Any

    def place(self, z: Any, layout: Layout) -> tuple[list[Any], Any, Any]:
        """The sites' values at `z`, their residual sum of squares, and the map's log Jacobian.

        Along the axes that sum takes no matrix product, and a site with a flat prior is then
        never even computed, so a step's cost is linear in the number of coefficients.
        """
        k, bounded = len(layout.bounded), layout.bounded
        log_sigma, log_slope = self.sigma_start + self.sigma_scale * z[0], 0.0
        if layout.sigma_bounded:
            log_sigma, log_slope = self.sigma_box.squeeze(log_sigma)
        log_jacobian = self.log_volume + log_slope + log_sigma

        pull, misfit = self.data_pull, self.misfit[:, -1]
        if k:
            log_growth = self.box_follows * (log_sigma - self.centre[-1])
            unbounded = self.box_start + jnp.exp(log_growth) * (self.box_root @ z[1 : k + 1])
            boxed, log_slopes = self.box.squeeze(unbounded)
            moved = boxed - _take(self.centre, bounded)
            pull, misfit = pull - self.box_pull @ moved, misfit - self.misfit[:, :-1] @ moved
            log_jacobian += (log_growth + log_slopes).sum()

        inverse_variance = jnp.exp(-2 * log_sigma)
        precision = self.data_precision * inverse_variance + self.prior_precision
        along = (pull * inverse_variance + self.prior_pull) / precision + z[k + 1 :] / jnp.sqrt(
            precision
        )
        sites = [
            _take(boxed, [bounded.index(j) for j in site])
            if site[0] in bounded
            else _take(self.centre, site) + _take(self.axes, site) @ along
            for site in layout.sites[:-1]
        ]
        rss = misfit @ misfit + along @ (self.data_precision * along - 2 * pull)
        return [*sites, jnp.exp(log_sigma)[None]], rss, log_jacobian - jnp.log(precision).sum() / 2


class Atlas(NamedTuple):
    """A fixed number of stacked charts, so that finding another mode compiles nothing."""

    charts: Chart
    count: Any
    """How many are real."""

    @classmethod
    def of(cls, charts: Sequence[Chart], size: int) -> "Atlas":
        charts = charts[:size]
        filler = [charts[0]._replace(log_mass=-np.inf)] * (size - len(charts))
        stacked = jax.tree.map(lambda *leaves: np.array(leaves, dtype=float), *charts, *filler)
        return cls(stacked, np.int64(len(charts)))

    def chart(self, mode: Any) -> Chart:
        return jax.tree.map(lambda stacked: stacked[mode], self.charts)

    def log_share(self, mode: Any, parameters: Any) -> Any:
        """The charts share the posterior out by weights that add up to one everywhere.

        So each sees only its own mode, and together they cover the whole exactly.
        """
        centre, spread, log_mass = self.charts[:3]
        distance = (parameters.at[-1].set(jnp.log(parameters[-1])) - centre) / spread
        nearness = log_mass - (2.5 * jnp.log1p(distance**2 / 4) + jnp.log(spread)).sum(axis=1)
        return jax.nn.log_softmax(nearness)[mode]


def potential(z: Any, mode: Any, chart: Chart, atlas: Atlas, data: Data, layout: Layout) -> Any:
    """Minus the log density of `z` in `chart`, which is number `mode` of the atlas."""
    sites, rss, log_jacobian = chart.place(z, layout)
    density = log_joint(sites, data, layout, rss=rss) + log_jacobian
    if layout.modes > 1:
        parameters = assemble(sites, layout)
        density += jax.lax.cond(atlas.count > 1, atlas.log_share, lambda *_: 0.0, mode, parameters)
    return -density
