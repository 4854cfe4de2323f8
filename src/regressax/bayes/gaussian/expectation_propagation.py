"""A normal approximation to one mode of `y ~ Normal(X b, sigma)`, under independent priors.

This is expectation propagation (Minka, 2001). Each prior p_j is replaced by a normal "site" t_j.
Without it the approximation leaves the "cavity" c_j, which is what the data and the other sites say
of b_j. Each round moves every site until

    c_j(b) t_j(b) has the middle and spread of c_j(b) p_j(b),

which are found by quadrature. A normal prior is its own site.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, Namespace, Numeric
from regressax.bayes.priors.densities import PriorTable, log_prior
from regressax.bayes.priors.peaks import Peak, containing, find_peaks, prior_peaks
from regressax.bayes.priors.prior import Prior, built_in
from regressax.engines.leastsq.solve import invert

NEGLIGIBLE = 9  # log mass below the main mode's
UNIT_SIGMA = Peak(0.0, 1.0)
_ROUNDS = 40
_LOG_SIGMA_RANGE = 300


def normal_log_likelihood(
    rss: Numeric, nobs: Numeric, log_sigma: Numeric, xp: Namespace = np
) -> Numeric:
    """Of `nobs` rows, which enter only through their residual sum of squares."""
    return -nobs * (log_sigma + np.log(2 * np.pi) / 2) - rss * xp.exp(-2 * log_sigma) / 2


class Sites(NamedTuple):
    """The log density `linear * b - precision * b**2 / 2` for each coefficient."""

    precision: Array
    linear: Array

    @property
    def middle(self) -> Array:
        return self.linear / np.where(self.precision, self.precision, 1)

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


@dataclass(frozen=True, eq=False)
class LinearPosterior:
    """`y ~ Normal(x b, sigma)`, on any rows with the cross-products of the data's `nobs`."""

    x: Array
    y: Array
    nobs: float
    priors: Sequence[Prior]
    """One for each coefficient."""
    sigma: Prior

    @classmethod
    def of_quadratic(cls, x: Array, y: Array, priors: Sequence[Prior]) -> "LinearPosterior":
        """With the log likelihood `-|y - x b|^2 / 2`, which is a sigma fixed at one."""
        return cls(x, y, 0, priors, built_in("constant", 1))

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

    def first_sites(self, start: Mapping[int, Peak], sigma: float = 1.0) -> Sites:
        """Normal priors as they are, those in `start` at a peak, and the others all but flat."""
        precision, middle = np.zeros((2, len(self.priors)))
        for j, prior in enumerate(self.priors):
            peak = start.get(j) or next(iter(prior_peaks(prior)), None)
            if peak:
                precision[j], middle[j] = peak.spread**-2.0, peak.middle
            if j in self.inexact and j not in start:
                seen = self.x[:, j] @ self.x[:, j] / sigma**2
                precision[j] = 1e-6 * min(precision[j], seen or np.inf)
        return Sites(precision, precision * middle)

    def settle(self, sites: Sites, log_sigma: Peak = UNIT_SIGMA) -> Mode:
        """Iterate to the mode that is nearest to some sites, and to a guess at log sigma."""
        mode = self.given(sites, log_sigma, sites.middle)
        for round_ in range(_ROUNDS if self.inexact else 0):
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
        prior, density = self.priors[j], log_prior(self.priors[j])
        guesses = [Peak(mode.centre[j], mode.spread[j]), *prior_peaks(prior)]
        cavity = Cavity.of(mode, j)
        if cavity.slope**2 > 4 * cavity.precision > 0:  # the data point elsewhere
            guesses += [
                Peak(cavity.centre + cavity.slope / cavity.precision, cavity.precision**-0.5)
            ]
        spike = None
        if {"StudentT", "Cauchy"} & set(prior.spec or ()):  # a narrow one is a spike on a shelf
            own = prior_peaks(prior)[0]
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
            prior = log_prior(self.sigma)(np.exp(t)) + t
            return prior + normal_log_likelihood(rss, self.nobs, t) - penalty.sum(axis=1) / 2

        peaks = self._peaks_of_log_sigma(marginal, log_sigma)
        found = containing(peaks, log_sigma.middle)
        others = [h for h in peaks if h is not found and h.log_mass > found.log_mass - NEGLIGIBLE]
        w, precision = conditional(found.middle)
        return Mode(sites, joint, near + joint.axes @ w, precision**-0.5, found, others)

    def _peaks_of_log_sigma(self, marginal: Callable[[Array], Array], guess: Peak) -> list[Peak]:
        if self.sigma.constant is not None:
            return [Peak(np.log(self.sigma.constant), 1.0)]
        own = [
            Peak(np.log(h.middle), min(h.spread / h.middle, 1)) for h in prior_peaks(self.sigma)[:1]
        ]
        low, high = np.clip(self.log_sigma_range, -_LOG_SIGMA_RANGE, _LOG_SIGMA_RANGE)
        return find_peaks(marginal, [guess, *own], low, high)

    def log_mass(self, mode: Mode) -> float:
        """Laplace's estimate, which only has to rank the modes roughly."""
        t, residual = mode.log_sigma.middle, self.y - self.x @ mode.centre
        prior = log_prior_at([*self.priors, self.sigma], np.append(mode.centre, np.exp(t)))
        volume = np.linalg.slogdet(mode.root).logabsdet + np.log(mode.log_sigma.spread) + t
        fit = normal_log_likelihood(residual @ residual, self.nobs, t)
        return float(np.nan_to_num(prior + volume + fit, nan=-1e300, neginf=-1e300))


def log_prior_at(priors: Sequence[Prior], values: Array) -> float:
    """At an approximation's centre, which may lie just outside their bounds."""
    inside = np.clip(values, [p.low for p in priors], [p.high for p in priors])
    with np.errstate(all="ignore"):
        return float(PriorTable.of(priors).log_density(inside, np))
