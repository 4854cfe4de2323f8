"""The Gaussian model without groups, in coordinates where it is close to a standard normal.

Write the coefficients as `b = centre + A w`. The axes `A` make both `X'X` and the precision of the
priors' normal approximation diagonal, as `D` and `P`. With `g` the data's pull at the centre, and
`h` the priors', coordinates `z` give

    log sigma = middle + spread z[0]
    w = (g / sigma^2 + h) / H + z[1:] / sqrt(H),    where H = D / sigma^2 + P
    rss = rss(centre) - 2 g'w + w'D w

Under normal priors `z[1:]` is exactly standard normal given sigma. Other priors only make the map
less apt: the density that is sampled is the model's own, times the map's Jacobian.

A coefficient with a flat prior enters only through `rss`. So a step computes just the others,
here called `held`, and its cost is linear in the number of flat ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Array, Namespace, Numeric
from regressax.bayes.model import Tabulated, log_joint
from regressax.bayes.priors.densities import PriorTable
from regressax.bayes.sampler.coordinates import Bounds, Box, pad, padded_size
from regressax.bayes.sampler.nuts import Energy, Trace
from regressax.families.gaussian import log_likelihood

from .expectation_propagation import LinearPosterior, Mode

_ATLAS_SIZES = (1, 8, 64)


class Point(NamedTuple):
    w: Numeric
    held: Numeric
    sigma: Numeric
    log_jacobian: Numeric


class Chart(NamedTuple):
    """The map around one mode, for `p` coefficients of which `k` are held. Both are padded."""

    middle: Numeric
    spread: Numeric
    """Of log sigma."""
    data_precision: Numeric
    """`D`, (p,)."""
    prior_precision: Numeric
    """`P`, (p,)."""
    data_pull: Numeric
    """`g`, (p,)."""
    prior_pull: Numeric
    """`h`, (p,)."""
    rss: Numeric
    centre: Numeric
    """Of the held coefficients, (k,)."""
    axes: Numeric
    """Their rows of `A`, (k, p)."""
    log_volume: Numeric
    """The log of `spread det(A)`."""
    sigma_box: Box | None
    bounds: Bounds | None
    """Both are None, and left out of the program, in a model without bounds."""

    def place(self, z: Numeric, xp: Namespace) -> Point:
        """The parameters at `z`, which has the coordinates along its last axis."""
        log_sigma, log_jacobian = self.middle + self.spread * z[..., :1], self.log_volume
        if self.sigma_box is not None:
            log_sigma, log_slope = self.sigma_box.squeeze(log_sigma, xp)
            log_jacobian = log_jacobian + log_slope[..., 0]
        weight = xp.exp(-2 * log_sigma)
        precision = self.data_precision * weight + self.prior_precision
        w = (self.data_pull * weight + self.prior_pull) / precision
        w = w + z[..., 1:] / xp.sqrt(precision)
        held = self.centre + w @ self.axes.T
        log_jacobian = log_jacobian + log_sigma[..., 0] - xp.log(precision).sum(axis=-1) / 2

        if self.bounds is not None:
            inside, log_slopes = self.bounds.box.squeeze(held, xp)
            w = w + (inside - held) @ self.bounds.follow.T
            held = xp.where(self.bounds.bounded, inside, self.centre + w @ self.axes.T)
            log_jacobian = log_jacobian + log_slopes.sum(axis=-1)
        return Point(w, held, xp.exp(log_sigma), log_jacobian)


class Shares(NamedTuple):
    """Weights that add up to one everywhere, by which the charts share the posterior out.

    So each sees only its own mode, and together they cover the whole exactly. A weight is in
    proportion to the mode's mass times a Student density on 4 df around it.
    """

    middle: Numeric
    spread: Numeric
    """Modes by the held coefficients and log sigma."""
    log_mass: Numeric

    def log_share(self, mode: Numeric, point: Point) -> jax.Array:
        distance = (jnp.append(point.held, jnp.log(point.sigma)) - self.middle) / self.spread
        falling = 2.5 * jnp.log(1 + distance**2 / 4) + jnp.log(self.spread)
        return jax.nn.log_softmax(self.log_mass - falling.sum(axis=1))[mode]


class Atlas(NamedTuple):
    """The sampler's target."""

    charts: Chart
    """Stacked along a first axis of modes."""
    shares: Shares | None
    chances: Array | None
    moving: Array
    priors: dict[str, PriorTable]
    nobs: Numeric

    def chart(self, mode: Numeric) -> Chart:
        return jax.tree.map(lambda stacked: stacked[mode], self.charts)

    def energy_in(self, mode: Numeric) -> Energy:
        chart = self.chart(0 if self.shares is None else mode)

        def energy(z: jax.Array) -> jax.Array:
            point = chart.place(z, jnp)
            rss = (
                chart.rss + (point.w * (chart.data_precision * point.w - 2 * chart.data_pull)).sum()
            )
            sites = {
                "b": (Tabulated(self.priors["b"]), point.held),
                "sigma": (Tabulated(self.priors["sigma"]), point.sigma),
            }
            density = log_joint(sites, log_likelihood(rss, self.nobs, point.sigma[0], jnp))
            if self.shares is not None:
                density += self.shares.log_share(mode, point)
            return -density - point.log_jacobian

        return energy

    def report(self, z: jax.Array, mode: Numeric, key: jax.Array) -> tuple[jax.Array, Numeric]:
        return z, mode


@dataclass(frozen=True, eq=False)
class Linear:
    """A problem's modes, charted."""

    problem: LinearPosterior
    modes: Sequence[Mode]

    @property
    def held(self) -> Array:
        priors = self.problem.priors
        return np.flatnonzero([prior.spec is not None or prior.is_bounded for prior in priors])

    @cached_property
    def target(self) -> Atlas:
        problem, held, count = self.problem, self.held, len(self.modes)
        width, k = len(problem.priors), padded_size(len(held))
        size = next(size for size in _ATLAS_SIZES if size >= count)
        charts = [self._chart(mode) for mode in self.modes]
        charts += charts[:1] * (size - count)
        priors = {
            "b": PriorTable.of([problem.priors[j] for j in held], k),
            "sigma": PriorTable.of([problem.sigma], 1),
        }
        moving = np.arange(1 + padded_size(width)) <= width
        stacked = jax.tree.map(lambda *leaves: np.array(leaves), *charts)
        if count == 1:
            return Atlas(stacked, None, None, moving, priors, np.float64(problem.nobs))

        middle = np.zeros((size, k + 1))
        spread = np.ones((size, k + 1))
        for i, mode in enumerate(self.modes):
            middle[i] = np.append(pad(mode.centre[held], k), mode.log_sigma.middle)
            spread[i] = np.append(pad(mode.spread[held], k, fill=1), mode.log_sigma.spread)
        log_mass = pad([mode.log_mass for mode in self.modes], size, fill=-np.inf)
        # The masses are rough, so the small modes are proposed more often than they deserve.
        chances = np.exp((log_mass - log_mass.max()) / 2)
        shares = Shares(middle, spread, log_mass)
        return Atlas(stacked, shares, chances, moving, priors, np.float64(problem.nobs))

    def _chart(self, mode: Mode) -> Chart:
        problem, held, joint = self.problem, self.held, mode.joint
        p, k = padded_size(len(mode.centre)), padded_size(len(held))
        residual = problem.y - problem.x @ mode.centre
        sigma_box = bounds = None
        if problem.is_bounded:
            sigma_box = Box.of(*problem.log_sigma_range, np.float64(mode.log_sigma.spread / 2))
            bounds = Bounds.of([problem.priors[j] for j in held], mode.root[held], k)
            bounds = bounds._replace(follow=pad(mode.widths[:, None] * bounds.follow, p, k))
        return Chart(
            middle=np.float64(mode.log_sigma.middle),
            spread=np.float64(mode.log_sigma.spread),
            data_precision=pad(joint.data_precision, p),
            prior_precision=pad(joint.prior_precision, p, fill=1),
            data_pull=pad(residual @ joint.seen, p),
            prior_pull=pad(mode.sites.pull_at(mode.centre) @ joint.axes, p),
            rss=residual @ residual,
            centre=pad(mode.centre[held], k),
            axes=pad(joint.axes[held], k, p),
            log_volume=np.linalg.slogdet(joint.axes).logabsdet + np.log(mode.log_sigma.spread),
            sigma_box=sigma_box,
            bounds=bounds,
        )

    def refitted(self, trace: Trace, points: Array) -> None:
        """These coordinates are as good as draws could make them."""

    def parameters(self, z: Array, modes: Array) -> dict[str, Array]:
        """The blocks, each with a row per parameter, from coordinates by draws."""
        width, held = len(self.problem.priors), self.held
        b = np.empty((len(modes), width))
        sigma = np.empty((len(modes), 1))
        for number, mode in enumerate(self.modes):
            here = modes == number
            point = self.target.chart(number).place(z.T[here], np)
            values = mode.centre + point.w[:, :width] @ mode.joint.axes.T
            values[:, held] = point.held[:, : len(held)]  # exactly within their bounds
            b[here], sigma[here] = values, point.sigma
        return {"b": b.T, "sigma": sigma.T}
