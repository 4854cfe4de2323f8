"""A normal approximation to the posterior at one of its modes, to chart it for the sampler.

This is expectation propagation (Minka, 2001): each prior is replaced by the normal "site" that
gives its coefficient the same middle and spread. A normal prior is its own site.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np

from regressax.arrays import Array
from regressax.bayes.priors.densities import log_prior
from regressax.bayes.priors.peaks import Peak, containing, find_peaks
from regressax.bayes.priors.prior import FLAT, Prior
from regressax.engines.leastsq.solve import invert
from regressax.families.gaussian import log_likelihood

NEGLIGIBLE = 9  # log mass below the main mode's
SIGMA_OF_ONE = Peak(0.0, 1.0)
_ROUNDS = 40
_LOG_SIGMA_RANGE = 300


class Sites(NamedTuple):
    """The log density `linear * b - precision * b**2 / 2` for each coefficient."""

    precision: Array
    linear: Array

    def pull_at(self, b: Array) -> Array:
        return self.linear - self.precision * b


class JointAxes(NamedTuple):
    """Axes along which both the data's precision and the sites' are diagonal."""

    axes: Array
    seen: Array
    """`X @ axes`, whose columns are orthogonal."""
    data_precision: Array
    prior_precision: Array

    @classmethod
    def of(cls, x: Array, precision: Array, sigma: float) -> "JointAxes":
        q, r = np.linalg.qr(np.vstack([x / sigma, np.diag(np.sqrt(precision))]))
        turn = np.linalg.svd(q[: len(x)], full_matrices=False).Vh.T
        seen, held = sigma * q[: len(x)] @ turn, q[len(x) :] @ turn
        return cls(invert(r) @ turn, seen, (seen**2).sum(axis=0), (held**2).sum(axis=0))


@dataclass(frozen=True, eq=False)
class Mode:
    sites: Sites
    joint: JointAxes
    centre: Array
    widths: Array
    """The standard deviations along the joint axes."""
    log_sigma: Peak
    other_sigmas: list[Peak]
    log_mass: float = 0.0

    @cached_property
    def root(self) -> Array:
        """Of the coefficients' covariance."""
        return self.joint.axes * self.widths

    @cached_property
    def spread(self) -> Array:
        return np.linalg.norm(self.root, axis=1)

    def distance_to(self, other: "Mode") -> float:
        """The largest difference in a parameter's middle or spread, in units of our spread."""
        mine, theirs = (
            np.column_stack([[mode.centre, mode.spread], mode.log_sigma[:2]])
            for mode in (self, other)
        )
        return float((np.abs(mine - theirs).sum(axis=0) / mine[1]).max())


class Cavity(NamedTuple):
    """What the data and the other sites say of one coefficient, as a quadratic about `centre`."""

    centre: float
    slope: float
    precision: float

    @classmethod
    def of(cls, mode: Mode, j: int) -> "Cavity":
        precision = max(mode.spread[j] ** -2.0 - mode.sites.precision[j], 0)
        return cls(mode.centre[j], -mode.sites.pull_at(mode.centre)[j], precision)

    def log_density(self, b: Array) -> Array:
        return (b - self.centre) * (self.slope - self.precision * (b - self.centre) / 2)


def locate(prior: Prior) -> list[Peak]:
    """Where a prior's own mass lies, the main peak first."""
    if prior.spec is None:
        return []
    (arguments,) = prior.spec.values()
    if not prior.is_bounded and {"loc", "scale"} <= set(arguments):
        return [Peak(arguments["loc"], arguments["scale"])]
    numbers = sorted({0.0, 1.0, *(n for n in jax.tree.leaves(prior.spec) if np.isfinite(n))})[:6]
    guesses = [Peak(number, abs(number) / 100 or 1e-3) for number in numbers]
    peaks = find_peaks(log_prior(prior), guesses, prior.low, prior.high)
    return sorted(peaks, key=lambda peak: -peak.log_mass)[:3]


@dataclass(frozen=True, eq=False)
class LinearPosterior:
    """`y ~ Normal(x b, sigma)`, on any rows with the cross-products of the data's `nobs`."""

    x: Array
    y: Array
    nobs: float
    priors: Sequence[Prior]
    """One for each coefficient."""
    sigma: Prior
    sigma_is_one: bool = False
    """Whether the rows stand for a normal likelihood of the coefficients alone."""

    @classmethod
    def of_quadratic(cls, x: Array, y: Array, priors: Sequence[Prior]) -> "LinearPosterior":
        """With the log likelihood `-|y - x b|^2 / 2`. Its log sigma is `SIGMA_OF_ONE`."""
        return cls(x, y, 0, priors, FLAT, sigma_is_one=True)

    @cached_property
    def _known(self) -> dict[int, tuple[Callable[[Array], Array], list[Peak]]]:
        distinct = {id(prior): prior for prior in [*self.priors, self.sigma]}
        return {key: (log_prior(prior), locate(prior)) for key, prior in distinct.items()}

    def density(self, prior: Prior) -> Callable[[Array], Array]:
        return self._known[id(prior)][0]

    def peaks(self, prior: Prior) -> list[Peak]:
        return self._known[id(prior)][1]

    @cached_property
    def inexact(self) -> list[int]:
        """The coefficients whose prior is neither normal nor flat."""
        return [
            j
            for j, p in enumerate(self.priors)
            if p.is_bounded or (p.spec and "Normal" not in p.spec)
        ]

    @property
    def is_bounded(self) -> bool:
        narrowed = self.sigma.low > 0 or self.sigma.high < np.inf
        return narrowed or any(prior.is_bounded for prior in self.priors)

    @cached_property
    def log_sigma_range(self) -> tuple[float, float]:
        with np.errstate(divide="ignore"):
            return float(np.log(self.sigma.low)), float(np.log(self.sigma.high))

    def first_sites(self, start: Mapping[int, Peak], sigma: float) -> Sites:
        """Normal priors as they are, those in `start` at a peak, and the others all but flat."""
        precision, middle = np.zeros((2, len(self.priors)))
        for j, prior in enumerate(self.priors):
            peak = start.get(j) or next(iter(self.peaks(prior)), None)
            if peak:
                precision[j], middle[j] = peak.spread**-2.0, peak.middle
            if j in self.inexact and j not in start:
                seen = self.x[:, j] @ self.x[:, j] / sigma**2
                precision[j] = 1e-6 * min(precision[j], seen or np.inf)
        return Sites(precision, precision * middle)

    def settle(self, start: Mapping[int, Peak], log_sigma: Peak) -> Mode:
        """Iterate to a mode, from where the data point, but with `start` held to their priors."""
        sites = self.first_sites(start, np.exp(log_sigma.middle))
        mode = self.given(
            sites, log_sigma, sites.linear / np.where(sites.precision, sites.precision, 1)
        )
        for round_ in range(_ROUNDS):
            sites = Sites(*np.array(mode.sites))
            step = 1 if round_ < 2 else 0.5  # sites that all move at once can overshoot
            for j in self.inexact:
                for values, target in zip(sites, self.match(j, mode), strict=True):
                    values[j] += step * (target - values[j])
            before, mode = mode, self.given(sites, mode.log_sigma, mode.centre)
            if mode.distance_to(before) < 0.05:
                break
        return replace(mode, log_mass=self.log_mass(mode))

    def peaks_of(self, j: int, mode: Mode, likelihood: Callable[[Array], Array]) -> list[Peak]:
        """Those of coefficient j's prior times a likelihood."""
        prior, density = self.priors[j], self.density(self.priors[j])
        guesses = [Peak(mode.centre[j], mode.spread[j]), *self.peaks(prior)]
        cavity = Cavity.of(mode, j)
        if cavity.slope**2 > 4 * cavity.precision > 0:  # the data point elsewhere
            guesses += [
                Peak(cavity.centre + cavity.slope / cavity.precision, cavity.precision**-0.5)
            ]
        spike = None
        # Only the Gaussian model gives a spike a chart of its own.
        if {"StudentT", "Cauchy"} & set(prior.spec or ()) and not self.sigma_is_one:
            own = self.peaks(prior)[0]
            spike = own if (4 * own.spread) ** 2 * cavity.precision < 1 else None
        return find_peaks(
            lambda b: density(b) + likelihood(b), guesses, prior.low, prior.high, spike
        )

    def match(self, j: int, mode: Mode) -> tuple[float, float]:
        """The site that gives coefficient j the middle and spread that its real prior does."""
        rest = Cavity.of(mode, j)
        peak = containing(self.peaks_of(j, mode, rest.log_density), rest.centre)
        precision = max(peak.spread**-2.0 - rest.precision, 1e-3 * peak.spread**-2.0)
        pull = rest.slope - rest.precision * (peak.middle - rest.centre)
        return precision, precision * peak.middle - pull

    def given(self, sites: Sites, log_sigma: Peak, near: Array) -> Mode:
        """Sigma's marginal under these sites, and the coefficients' normal at its middle.

        Along the joint axes `b = near + axes w`, and each `w` is an independent normal given
        sigma. Integrating one out leaves its integrand's peak over the root of its precision.
        """
        joint = JointAxes.of(self.x, sites.precision, np.exp(log_sigma.middle))
        residual = self.y - self.x @ near
        data_pull = residual @ joint.seen
        prior_pull = sites.pull_at(near) @ joint.axes
        length = np.sqrt(joint.data_precision)
        reach = np.where(length > 1e-13 * np.exp(log_sigma.middle), length, np.inf)
        along = data_pull / reach
        beyond = np.sum((residual - joint.seen @ (along / reach)) ** 2)

        def conditional(t: Array | float) -> tuple[Array, Array]:
            precision = joint.data_precision * np.exp(-2 * t) + joint.prior_precision
            return (data_pull * np.exp(-2 * t) + prior_pull) / precision, precision

        def marginal(t: Array) -> Array:
            w, precision = conditional(t[:, None])
            rss = beyond + ((length * w - along) ** 2).sum(axis=1)
            penalty = w * (joint.prior_precision * w - 2 * prior_pull) + np.log(precision)
            prior = self.density(self.sigma)(np.exp(t)) + t
            return prior + log_likelihood(rss, self.nobs, np.exp(t)) - penalty.sum(axis=1) / 2

        peaks = [log_sigma] if self.sigma_is_one else self._peaks_of_log_sigma(marginal, log_sigma)
        found = containing(peaks, log_sigma.middle)
        others = [h for h in peaks if h is not found and h.log_mass > found.log_mass - NEGLIGIBLE]
        w, precision = conditional(found.middle)
        return Mode(sites, joint, near + joint.axes @ w, precision**-0.5, found, others)

    def _peaks_of_log_sigma(self, marginal: Callable[[Array], Array], guess: Peak) -> list[Peak]:
        own = [
            Peak(np.log(h.middle), min(h.spread / h.middle, 1)) for h in self.peaks(self.sigma)[:1]
        ]
        low, high = np.clip(self.log_sigma_range, -_LOG_SIGMA_RANGE, _LOG_SIGMA_RANGE)
        return find_peaks(marginal, [guess, *own], low, high)

    def log_mass(self, mode: Mode) -> float:
        """Laplace's estimate, which only has to rank the modes roughly."""
        t, residual = mode.log_sigma.middle, self.y - self.x @ mode.centre
        values = zip([*self.priors, self.sigma], [*mode.centre, np.exp(t)], strict=True)
        with np.errstate(all="ignore"):
            prior = sum(self.density(p)(np.clip([v], p.low, p.high))[0] for p, v in values)
        volume = np.linalg.slogdet(mode.root).logabsdet + np.log(mode.log_sigma.spread) + t
        fit = log_likelihood(residual @ residual, self.nobs, np.exp(t))
        return float(np.nan_to_num(prior + volume + fit, nan=-1e300, neginf=-1e300))
