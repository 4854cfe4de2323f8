"""The Gaussian model without groups, in coordinates where one mode is close to a standard normal.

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

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Array, Namespace, Numeric
from regressax.bayes.priors.densities import PriorTable
from regressax.bayes.priors.peaks import Peak
from regressax.bayes.priors.prior import FLAT
from regressax.bayes.problem import BayesProblem
from regressax.bayes.sampler.bounds import Bounds, Box
from regressax.bayes.sampler.stratified import ModeLocation
from regressax.bayes.sampler.transition import Trace
from regressax.padding import pad, padded_size
from regressax.parameters import MAIN

from .expectation_propagation import LinearPosterior, Mode, normal_log_likelihood
from .modes import find_modes


class LinearPoint(NamedTuple):
    w: Numeric
    held: Numeric
    log_sigma: Numeric
    log_jacobian: Numeric


class LinearTarget(NamedTuple):
    """For `p` coefficients of which `k` are held. Both are padded."""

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
    nobs: Numeric
    centre: Numeric
    """Of the held coefficients, (k,)."""
    axes: Numeric
    """Their rows of `A`, (k, p)."""
    log_volume: Numeric
    """The log of `spread det(A)`."""
    sigma_box: Box | None
    bounds: Bounds | None
    """Both are None, and left out of the program, in a model without bounds."""
    priors: PriorTable
    """Of the held coefficients, then sigma."""
    moving: Array

    def place(self, z: Numeric, xp: Namespace) -> LinearPoint:
        """The parameters at `z`, which has the coordinates along its last axis."""
        log_sigma, log_jacobian = self.middle + self.spread * z[..., :1], self.log_volume
        if self.sigma_box is not None:
            log_sigma, log_slope = self.sigma_box.squeeze(log_sigma, xp)
            log_jacobian = log_jacobian + log_slope[..., 0]
        weight = xp.exp(-2 * log_sigma)
        precision = self.data_precision * weight + self.prior_precision
        w = (self.data_pull * weight + self.prior_pull) / precision
        w = w + z[..., 1:] / xp.sqrt(precision)
        log_jacobian = log_jacobian + log_sigma[..., 0] - xp.log(precision).sum(axis=-1) / 2
        if self.bounds is None:
            return LinearPoint(w, self.centre + w @ self.axes.T, log_sigma, log_jacobian)
        w, held, log_slopes = self.bounds.enforce(w, self.centre, self.axes, xp)
        return LinearPoint(w, held, log_sigma, log_jacobian + log_slopes)

    @property
    def noise_size(self) -> int:
        return 0

    def evaluate(self, z: jax.Array, noise: Numeric) -> tuple[jax.Array, jax.Array]:
        w, held, log_sigma, log_jacobian = self.place(z, jnp)
        rss = self.rss + (w * (self.data_precision * w - 2 * self.data_pull)).sum()
        prior = self.priors.log_density(jnp.append(held, jnp.exp(log_sigma)), jnp)
        return normal_log_likelihood(rss, self.nobs, log_sigma[0], jnp) + prior + log_jacobian, z

    def landmarks(self, z: jax.Array) -> jax.Array:
        point = self.place(z, jnp)
        return jnp.append(point.held, point.log_sigma)


@dataclass(frozen=True, eq=False)
class LinearPlan:
    """How to sample one mode. `linear` leaves out the coefficients that are constant."""

    problem: BayesProblem
    linear: LinearPosterior
    mode: Mode

    @cached_property
    def held(self) -> Array:
        priors = self.linear.priors
        return np.flatnonzero([prior.spec is not None or prior.is_bounded for prior in priors])

    @cached_property
    def target(self) -> LinearTarget:
        linear, mode, held, joint = self.linear, self.mode, self.held, self.mode.joint
        p, k = padded_size(len(mode.centre), 8, 4), padded_size(len(held), 8, 4)
        priors = [linear.priors[j] for j in held]
        residual = linear.y - linear.x @ mode.centre
        middle, spread = np.array(mode.log_sigma[:2])
        sigma_box = bounds = None
        if linear.is_bounded:
            sigma_box = Box.of(*linear.log_sigma_range, spread / 2)
            bounds = Bounds.of(priors, mode.root[held], k)
            bounds = bounds._replace(follow=pad(mode.widths[:, None] * bounds.follow, p, k))
        # A constant sigma stays at its middle, and `place` counts a Jacobian that it does not have.
        sigma_moves = linear.sigma.constant is None
        sigma_volume = np.log(spread) if sigma_moves else -middle
        return LinearTarget(
            middle=middle,
            spread=spread,
            data_precision=pad(joint.data_precision, p),
            prior_precision=pad(joint.prior_precision, p, fill=1),
            data_pull=pad(residual @ joint.seen, p),
            prior_pull=pad(mode.sites.pull_at(mode.centre) @ joint.axes, p),
            rss=residual @ residual,
            nobs=np.float64(linear.nobs),
            centre=pad(mode.centre[held], k),
            axes=pad(joint.axes[held], k, p),
            log_volume=np.linalg.slogdet(joint.axes).logabsdet + sigma_volume,
            sigma_box=sigma_box,
            bounds=bounds,
            priors=PriorTable.of([*priors, *[FLAT] * (k - len(held)), linear.sigma]),
            moving=np.append(sigma_moves, np.arange(p) < len(mode.centre)),
        )

    @property
    def location(self) -> ModeLocation:
        mode, k = self.mode, len(self.target.centre)
        middle = np.append(self.target.centre, mode.log_sigma.middle)
        spread = np.append(pad(mode.spread[self.held], k, fill=1), mode.log_sigma.spread)
        return ModeLocation(middle, spread, mode.log_mass)

    def refitted(self, trace: Trace, points: Array) -> None:
        """These coordinates are as good as draws could make them."""

    def read(self, z: Array) -> tuple[Array, list[Array]]:
        """The parameters by draws, and no group effects."""
        problem, mode, point = self.problem, self.mode, self.target.place(z.T, np)
        free = mode.centre + point.w[:, : len(mode.centre)] @ mode.joint.axes.T
        free[:, self.held] = point.held[:, : len(self.held)]  # exactly within their bounds
        values = np.zeros((len(problem.names), len(free)))
        values[np.flatnonzero(np.isnan(problem.constants("b")))] = free.T
        values[-1:] = np.exp(point.log_sigma.T)
        return problem.uncentred(values), []


def linear_plans(problem: BayesProblem, sigma: float) -> list[LinearPlan]:
    """One for each mode. `sigma` is a first guess."""
    rows, nobs, constants = problem.rows(MAIN), problem.total_weight, problem.constants("b")
    free = np.flatnonzero(np.isnan(constants))
    y = rows[:, -1] - rows[:, :-1] @ np.nan_to_num(constants)
    priors = problem.priors_of(*problem.blocks)
    linear = LinearPosterior(rows[:, free], y, nobs, [priors[j] for j in free], priors[-1])
    guess = Peak(np.log(sigma), 1 / np.sqrt(2 * nobs))
    modes = find_modes(linear, [problem.names[j] for j in free], guess)
    return [LinearPlan(problem, linear, mode) for mode in modes]
