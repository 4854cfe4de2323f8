"""Find the posterior's modes and a normal approximation at each, to chart it for the sampler.

This is expectation propagation: each prior is replaced by the normal "site" that gives its
coefficient the same middle and spread. A normal prior is its own site.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from regressax.arrays import Array
from regressax.leastsq.solve import invert
from regressax.leastsq.triangle import factor_of

from .distributions import as_arrays, log_prob
from .model import Box, Chart
from .priors import Prior
from .quadrature import NODES, Hump, containing, find_humps

_ROUNDS = 40
_MAX_FLIPS = 6
_NEGLIGIBLE = 14  # log mass below the main mode's
_LOG_SIGMA_RANGE = 300


class Sites(NamedTuple):
    """The log density `linear * b - precision * b**2 / 2` for each coefficient."""

    precision: Array
    linear: Array


class Pencil(NamedTuple):
    """Axes along which both the data's precision and the sites' are diagonal."""

    axes: Array
    seen: Array
    """`X @ axes`, whose columns are orthogonal."""
    data_precision: Array
    prior_precision: Array

    @classmethod
    def of(cls, x: Array, precision: Array, sigma: float) -> "Pencil":
        q, r = np.linalg.qr(np.vstack([x / sigma, np.diag(np.sqrt(precision))]))
        turn = np.linalg.svd(q[: len(x)], full_matrices=False).Vh.T
        seen, held = sigma * q[: len(x)] @ turn, q[len(x) :] @ turn
        return cls(invert(r) @ turn, seen, (seen**2).sum(axis=0), (held**2).sum(axis=0))


class Location(NamedTuple):
    """Of the coefficients, then log sigma."""

    middle: Array
    spread: Array


class Mode(NamedTuple):
    sites: Sites
    centre: Array
    root: Array
    """Of the coefficients' covariance."""
    log_sigma: Hump
    other_sigmas: list[Hump]

    @property
    def location(self) -> Location:
        middle = np.append(self.centre, self.log_sigma.middle)
        return Location(middle, np.append(np.linalg.norm(self.root, axis=1), self.log_sigma.spread))


def log_prior(prior: Prior) -> Callable[[Array], Array]:
    """A prior's log density at `NODES` points."""
    if prior.spec is None:
        return np.zeros_like
    spec = as_arrays(prior.spec)
    return lambda nodes: np.asarray(log_prob(spec, nodes))


def _locate(prior: Prior) -> list[Hump]:
    """Where a prior's own mass lies, the main hump first."""
    if prior.spec is None:
        return []
    (arguments,) = prior.spec.values()
    if not prior.is_bounded and {"loc", "scale"} <= set(arguments):
        return [Hump(arguments["loc"], arguments["scale"])]
    numbers = sorted({0.0, 1.0, *(n for n in jax.tree.leaves(prior.spec) if np.isfinite(n))})[:6]
    guesses = [Hump(number, abs(number) / 100 or 1e-3) for number in numbers]
    humps = find_humps(log_prior(prior), guesses, prior.low, prior.high)
    return sorted(humps, key=lambda hump: -hump.log_mass)[:3]


@dataclass(frozen=True, eq=False)
class Problem:
    x: Array
    y: Array
    nobs: int
    priors: Sequence[Prior]
    """One for each coefficient."""
    sigma: Prior

    @cached_property
    def _known(self) -> dict[int, tuple[Callable[[Array], Array], list[Hump]]]:
        distinct = {id(prior): prior for prior in [*self.priors, self.sigma]}
        return {key: (log_prior(prior), _locate(prior)) for key, prior in distinct.items()}

    def density(self, prior: Prior) -> Callable[[Array], Array]:
        return self._known[id(prior)][0]

    def humps(self, prior: Prior) -> list[Hump]:
        return self._known[id(prior)][1]

    @cached_property
    def inexact(self) -> list[int]:
        """The coefficients whose prior is neither normal nor flat."""
        return [
            j
            for j, p in enumerate(self.priors)
            if p.is_bounded or (p.spec and "Normal" not in p.spec)
        ]

    @cached_property
    def log_sigma_range(self) -> tuple[float, float]:
        with np.errstate(divide="ignore"):
            return float(np.log(self.sigma.low)), float(np.log(self.sigma.high))

    def charts(self, sigma: float) -> list[Chart]:
        """One for each mode that matters, the largest first. `sigma` is a first guess."""
        first = self.settle({}, Hump(np.log(sigma), 1 / np.sqrt(2 * self.nobs)))
        # A heavy-tailed prior far from the data may keep a mode of its own, and so may sigma.
        rivals = {
            (j, hump): abs(first.centre[j] - hump.middle) / hump.spread
            for j in self.inexact
            for hump in self.humps(self.priors[j])
        }
        flips = [rival for rival in sorted(rivals, key=lambda r: -rivals[r]) if rivals[rival] > 3]
        starts = [dict([flip]) for flip in flips[:_MAX_FLIPS]] + [dict(flips)] * (len(flips) > 1)
        found = [first, *(self.settle(start, first.log_sigma) for start in starts)]
        found += [self.settle({}, hump) for hump in first.other_sigmas]

        modes: list[Mode] = []
        for mode in found:
            here = mode.location
            if all((np.abs(here.middle - m.location.middle) > here.spread).any() for m in modes):
                modes.append(mode)
        masses = [self.log_mass(mode) for mode in modes] if len(modes) > 1 else [0.0]
        order = np.argsort(masses)[::-1]
        return [
            self.chart(modes[i], masses[i]) for i in order if masses[i] >= max(masses) - _NEGLIGIBLE
        ]

    def settle(self, start: dict[int, Hump], log_sigma: Hump) -> Mode:
        """Iterate to a mode, from where the data point, but with `start` held to their priors."""
        precision, middle = np.zeros((2, len(self.priors)))
        for j, prior in enumerate(self.priors):
            hump = start.get(j) or next(iter(self.humps(prior)), None)
            if hump:
                precision[j], middle[j] = hump.spread**-2.0, hump.middle
            if j in self.inexact and j not in start:
                seen = self.x[:, j] @ self.x[:, j] / np.exp(2 * log_sigma.middle)
                precision[j] = 1e-6 * min(precision[j], seen or np.inf)
        mode = self.given(Sites(precision, precision * middle), log_sigma, middle)
        for round_ in range(_ROUNDS):
            before = mode.location
            sites = Sites(*np.array(mode.sites))
            for j in self.inexact:
                step = 1 if round_ < 2 else 0.5  # sites that all move at once can overshoot
                matched = self.match(j, mode, before.spread[j])
                for values, target in zip(sites, matched, strict=True):
                    values[j] += step * (target - values[j])
            mode = self.given(sites, mode.log_sigma, mode.centre)
            after = mode.location
            moved = np.abs(after.middle - before.middle) + np.abs(after.spread - before.spread)
            if (moved < 0.05 * after.spread).all():
                break
        return mode

    def match(self, j: int, mode: Mode, spread: float) -> tuple[float, float]:
        """The site that gives coefficient j the middle and spread that its real prior does."""
        prior, centre = self.priors[j], mode.centre[j]
        rest = max(spread**-2.0 - mode.sites.precision[j], 0)
        slope = mode.sites.precision[j] * centre - mode.sites.linear[j]

        def tilted(b: Array) -> Array:
            return np.asarray(
                self.density(prior)(b) + (b - centre) * (slope - rest * (b - centre) / 2)
            )

        guesses = [Hump(centre, spread), *self.humps(prior)]
        hump = containing(find_humps(tilted, guesses, prior.low, prior.high), centre)
        precision = max(hump.spread**-2.0 - rest, 1e-3 * hump.spread**-2.0)
        return precision, precision * hump.middle + rest * (hump.middle - centre) - slope

    def given(self, sites: Sites, log_sigma: Hump, near: Array) -> Mode:
        """Sigma's marginal under these sites, and the coefficients' normal at its middle."""
        pencil = Pencil.of(self.x, sites.precision, np.exp(log_sigma.middle))
        residual = self.y - self.x @ near
        data_pull, prior_pull = (
            residual @ pencil.seen,
            (sites.linear - sites.precision * near) @ pencil.axes,
        )
        length = np.sqrt(pencil.data_precision)
        reach = np.where(length > 1e-13 * np.exp(log_sigma.middle), length, np.inf)
        along = data_pull / reach
        beyond = np.sum((residual - pencil.seen @ (along / reach)) ** 2)

        def conditional(t: Any) -> tuple[Array, Array]:
            precision = pencil.data_precision * np.exp(-2 * t) + pencil.prior_precision
            return (data_pull * np.exp(-2 * t) + prior_pull) / precision, precision

        def marginal(t: Array) -> Array:
            u, precision = conditional(t[:, None])
            misfit = (beyond + ((length * u - along) ** 2).sum(axis=1)) * np.exp(-2 * t)
            penalty = (u * (pencil.prior_precision * u - 2 * prior_pull) + np.log(precision)).sum(
                axis=1
            )
            return np.asarray(
                self.density(self.sigma)(np.exp(t)) - (self.nobs - 1) * t - (misfit + penalty) / 2
            )

        own = [
            Hump(np.log(h.middle), min(h.spread / h.middle, 1)) for h in self.humps(self.sigma)[:1]
        ]
        low, high = np.clip(self.log_sigma_range, -_LOG_SIGMA_RANGE, _LOG_SIGMA_RANGE)
        humps = find_humps(marginal, [log_sigma, *own], low, high)
        found = containing(humps, log_sigma.middle)
        others = [h for h in humps if h is not found and h.log_mass > found.log_mass - _NEGLIGIBLE]
        u, precision = conditional(found.middle)
        return Mode(
            sites, near + pencil.axes @ u, pencil.axes / np.sqrt(precision), found, others[:2]
        )

    def log_mass(self, mode: Mode) -> float:
        """Laplace's estimate, which only has to rank the modes roughly."""
        t, residual = mode.log_sigma.middle, self.y - self.x @ mode.centre
        values = zip([*self.priors, self.sigma], [*mode.centre, np.exp(t)], strict=True)
        density = sum(
            self.density(p)(np.full(NODES, np.clip(v, p.low, p.high)))[0] for p, v in values
        )
        volume = np.linalg.slogdet(mode.root).logabsdet + np.log(mode.log_sigma.spread)
        fit = -(self.nobs - 1) * t - residual @ residual * np.exp(-2 * t) / 2
        return float(np.nan_to_num(density + volume + fit, nan=-1e300, neginf=-1e300))

    def chart(self, mode: Mode, log_mass: float) -> Chart:
        sites, (centre, spread) = mode.sites, mode.location
        boxed = np.array([prior.is_bounded for prior in self.priors], dtype=bool)
        low, high = np.array([(p.low, p.high) for p in self.priors]).reshape(-1, 2)[boxed].T
        widths = np.linalg.norm(mode.root[boxed], axis=1)
        box, sigma_box = Box(low, high, widths), Box(*self.log_sigma_range, mode.log_sigma.spread)
        box_start, stretch = _unsqueeze(box, mode.centre[boxed])
        sigma_start, sigma_stretch = _unsqueeze(sigma_box, mode.log_sigma.middle)
        box_root = stretch[:, None] * factor_of(mode.root[boxed].T).T
        sigma_scale = sigma_stretch * mode.log_sigma.spread

        pencil = Pencil.of(
            self.x[:, ~boxed], sites.precision[~boxed], np.exp(mode.log_sigma.middle)
        )
        axes = np.zeros((len(boxed), len(pencil.axes)))
        axes[~boxed] = pencil.axes
        volumes = [np.linalg.slogdet(matrix).logabsdet for matrix in (pencil.axes, box_root)]
        residual = self.y - self.x @ mode.centre
        return Chart(
            centre=centre,
            spread=spread,
            log_mass=log_mass,
            sigma_box=sigma_box,
            sigma_start=sigma_start,
            sigma_scale=sigma_scale,
            box=box,
            box_start=box_start,
            box_root=box_root,
            box_follows=np.clip(1 - sites.precision[boxed] * widths**2, 0, 1),
            axes=axes,
            data_precision=pencil.data_precision,
            prior_precision=pencil.prior_precision,
            data_pull=residual @ pencil.seen,
            prior_pull=(sites.linear - sites.precision * mode.centre) @ axes,
            box_pull=pencil.seen.T @ self.x[:, boxed],
            misfit=factor_of(np.column_stack([self.x[:, boxed], residual])),
            log_volume=sum(volumes) + np.log(sigma_scale),
        )


def _unsqueeze(box: Box, inside: Any) -> tuple[Any, Any]:
    """The point that a box maps to `inside`, and how much a step there must be stretched."""
    margin = np.minimum(box.edge / 20, (box.high - box.low) / 4)
    inside = np.clip(inside, box.low + margin, box.high - margin)
    above, below = (-np.expm1(-gap / box.edge) for gap in (inside - box.low, box.high - inside))
    start = inside + box.edge * np.log(above / below)
    return start, np.exp(-box.squeeze(start, np)[1])
