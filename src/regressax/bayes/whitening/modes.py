"""Find all the modes that matter, of a model with groups or a family.

A prior that conflicts with the data can keep a mode of its own, in which a noise's scale or a group
sd grows to take up the misfit. So each climb has two parts. In the first some parameters are pinned
at their priors, and the others all but ignore theirs. In the second every prior is as it was given.

With nothing pinned, the first part is REML or its Laplace approximation. Whatever it leaves far
from its prior is pinned next, alone and all together, and so on from each new mode. At every such
mode the search of `gaussian/modes.py` also looks for others among the coefficients alone.
"""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.bayes.gaussian.expectation_propagation import NEGLIGIBLE, Sites
from regressax.bayes.gaussian.modes import MAX_MODES, find_modes, too_many_modes
from regressax.bayes.priors.peaks import prior_peaks
from regressax.bayes.priors.prior import Prior, built_in
from regressax.bayes.propriety import fitted_exactly
from regressax.bayes.sampler.stratified import ModeLocation

from .laplace import ModeApproximation, SearchPoint, climb
from .sampled import SampledModel
from .starting_values import starting_point

_MAX_CLIMBS = 128
_MOST_ALONE = 12  # of the conflicts at one point, the worst of which are each pinned alone
_CONFLICT = 3  # spreads


class SearchStart(NamedTuple):
    pinned: frozenset[int]
    """Among the free coefficients, then the sds, then the family's numbers."""
    centred: bool
    """Whether it has the coordinates of centred columns, or of those that the priors are on."""


class ModeSearch:
    def __init__(self, sampled: SampledModel) -> None:
        problem, coefficients = sampled.problem, sampled.coefficients
        self.sampled, self.count = sampled, len(coefficients.free)
        self.spaces = {centred: sampled.variance_space(centred) for centred in (False, True)}
        self.priors = [*coefficients.free_priors, *self.spaces[False].priors]
        positions = *coefficients.positions, *sampled.variance_positions
        self.names = ["" if j is None else problem.names[j] for j in positions]
        self.recentred = set(self.count + np.flatnonzero(self.spaces[True].changed))
        """The sds that are no coordinate once the columns are centred."""
        self.can_centre = all(self.priors[j].constant is None for j in self.recentred)
        self.modes: list[ModeApproximation] = []

    @np.errstate(all="ignore")  # a climb may try points that are absurd
    def run(self) -> list[ModeApproximation]:
        """The largest first."""
        queue = deque([SearchStart(frozenset(), self.can_centre)])
        if self.spaces[False].to_working is not None:
            queue.append(SearchStart(frozenset(), False))
        tried: set[SearchStart] = set()
        while queue:
            if (start := queue.popleft()) in tried:
                continue
            tried.add(start)
            held = self._climb_with_pins(start)
            is_new = self._release(held, start)
            conflicts = [j for j in self._conflicts(held) if j not in start.pinned]
            following = [start.pinned.union(conflicts)] if conflicts else []
            if is_new or not start.pinned:
                following += [start.pinned | {j} for j in conflicts[:_MOST_ALONE]]
                following += [start.pinned - {j} for j in start.pinned if len(start.pinned) > 1]
            queue += [
                SearchStart(pins, self.can_centre and not pins & self.recentred)
                for pins in following
            ]
            if len(tried) > _MAX_CLIMBS or len(self.modes) > MAX_MODES:
                pinned = sorted({j for start in tried for j in start.pinned})
                raise too_many_modes([self.names[j] for j in pinned] or self.names[: self.count])
        return self.modes

    def _climb_with_pins(self, start: SearchStart) -> ModeApproximation:
        """A climb's first part: pinned parameters stay at their priors' peaks, the rest go free."""
        sampled, space = self.sampled, self.spaces[start.centred]
        middle, precision = np.zeros((2, self.count))
        for j, seen in enumerate(sampled.coefficients.information):
            for peak in prior_peaks(self.priors[j])[:1]:
                weak, firm = sorted([peak.spread**-2.0, seen or peak.spread**-2.0])
                middle[j], precision[j] = (
                    peak.middle,
                    100 * firm if j in start.pinned else weak / 1e6,
                )
        point = starting_point(sampled, start.centred, Sites(precision, precision * middle))

        priors: list[Prior] = []
        for j, value in enumerate(space.values_of(point.roots, point.scalars)[0]):
            prior, floor = space.priors[j], space.floors[j]
            if self.count + j in start.pinned:
                prior = built_in("constant", prior_peaks(prior)[0].middle)
            elif prior.constant is None:
                vague = built_in("cauchy", max(floor, 0), abs(value - max(floor, 0)) or 1)
                is_sd = j < space.layout.sd_count
                prior = replace(
                    vague, low=0 if is_sd else prior.low, high=np.inf if is_sd else prior.high
                )
            priors.append(prior)
        return climb(sampled, space.with_priors(priors), point, match=False)

    def _release(self, held: ModeApproximation, start: SearchStart) -> bool:
        """Climb on under the real priors. The result is whether that found a new mode."""
        linear = self.sampled.coefficients.posterior(held.posterior.marginal)
        pins = {j: prior_peaks(self.priors[j])[0] for j in start.pinned if j < self.count}
        mode = self._climb(held.point._replace(sites=linear.first_sites(pins)), start.centred)
        if not self._keep(mode):
            return False
        linear = self.sampled.coefficients.posterior(mode.posterior.marginal)
        for other in find_modes(linear, self.names) if linear.inexact else ():
            middle, spread, _ = mode.location
            here = ModeLocation(middle[: self.count], spread[: self.count], 0)
            if not _is_same(ModeLocation(other.centre, other.spread, 0), here, self.count):
                self._keep(self._climb(mode.point._replace(sites=other.sites), start.centred))
        return True

    def _climb(self, point: SearchPoint, centred: bool) -> ModeApproximation:
        """Given two kinds of coordinates, the mode gets those in which it is more normal."""
        mode = climb(self.sampled, self.spaces[centred], point)
        if mode.fits_exactly:
            raise fitted_exactly(str(self.sampled.problem.family.noise_parameter))
        if not (self.recentred and self.can_centre):
            return mode
        other = climb(self.sampled, self.spaces[not centred], mode.point)
        return min(mode, other, key=lambda one: (one.is_in_spike, one.misfit))

    def _keep(self, mode: ModeApproximation) -> bool:
        if any(_is_same(mode.location, known.location, self.count) for known in self.modes):
            return False
        found = sorted([*self.modes, mode], key=lambda mode: -mode.location.log_mass)
        least = found[0].location.log_mass - NEGLIGIBLE
        self.modes = [found[0], *(one for one in found[1:] if one.location.log_mass > least)]
        return mode in self.modes

    def _conflicts(self, held: ModeApproximation) -> list[int]:
        """The parameters that lie far out in their priors, the farthest first."""
        coefficients, posterior = self.sampled.coefficients, held.posterior
        variances = self.spaces[False].values_of(held.point.roots, held.point.scalars)[0]
        values = np.append(coefficients.at(posterior.w)[coefficients.free], variances)
        errors = np.linalg.norm(coefficients.basis[coefficients.free] @ posterior.root, axis=1)
        distances = {
            j: abs(values[j] - peak.middle)
            / np.hypot(peak.spread, errors[j] if j < self.count else 0)
            for j, prior in enumerate(self.priors)
            for peak in prior_peaks(prior)[:1]
        }
        return sorted(
            (j for j in distances if distances[j] > _CONFLICT), key=lambda j: -distances[j]
        )


def _is_same(first: ModeLocation, second: ModeLocation, coefficients: int) -> bool:
    """A coefficient's spike is another mode than the shelf that it stands on."""
    narrower: Array = np.minimum(first.spread, second.spread)
    wider: Array = np.maximum(first.spread, second.spread)
    is_near: Array = np.abs(first.middle - second.middle) < 1.5 * wider
    return bool(is_near.all() and (wider[:coefficients] < 3 * narrower[:coefficients]).all())
