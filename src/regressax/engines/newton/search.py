"""Newton's method on the host.

The curvature H is a cheap approximation while that does well, and the exact Hessian at the end.
Secants correct it by the symmetric rank-one formula (Nocedal and Wright, 2006, section 6.2):

    H <- H + r r' / r'd,    where r is the change in g over a step d, less H d.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from regressax.arrays import Array, Numeric

from .step import OFF_SADDLE, Step, least_fall, newton_step

MAX_STEPS = 200
_HALVINGS = 30
_CONVERGED = 1e-6  # the gain that is left
_NOWHERE = 1e-3  # of a step


class Rounding(NamedTuple):
    """How well a criterion is known at a point."""

    in_sums: Numeric
    """The error in any long sum, below which no gain is worth having."""
    in_effects: Numeric
    """The error in the criterion and its gradient from variances that dwarf the residual's."""

    @property
    def tolerance(self) -> Numeric:
        return self.in_sums + (self.in_effects / 100) ** 2

    @property
    def noise(self) -> Numeric:
        return self.in_sums + self.in_effects


class Scored(Protocol):
    @property
    def criterion(self) -> Numeric: ...


class Sloped(Protocol):
    @property
    def gradient(self) -> Numeric: ...

    @property
    def information(self) -> Numeric: ...


P = TypeVar("P", bound=Scored)
S = TypeVar("S", bound=Sloped)
S_co = TypeVar("S_co", bound=Sloped, covariant=True)


class Differentiable(Protocol[P, S_co]):
    def moved(self, point: P, step: Array) -> P:
        """The point a step away, whose criterion is NaN if it cannot be computed."""

    def slope(self, point: P) -> S_co:
        """The exact gradient, with a cheap approximation to the Hessian."""

    def rounding(self, point: P) -> Rounding: ...


class Objective(Differentiable[P, S], Protocol):
    def hessian(self, point: P, slope: S) -> Array: ...


class Optimum(NamedTuple, Generic[P]):
    point: P
    hessian: Array
    converged: bool
    remaining: Array
    """The step that was too small to take."""


def approach(
    objective: Differentiable[P, S], point: P, tolerance: float, secants: bool = False
) -> P:
    """Come near an optimum by the cheap Hessian alone: each point's own, or the first corrected.

    Secants can show a saddle where there is none, so any is left for the exact Hessian to find.
    """
    slope = objective.slope(point)
    curvature = slope.information
    for _ in range(MAX_STEPS // 4):
        if not np.isfinite(curvature + slope.gradient).all():
            break
        step = newton_step(slope.gradient, curvature, leaves_saddles=not secants)
        if step.is_small(tolerance) or (found := _search(objective, point, step)) is None:
            break
        point, taken = found
        last, slope = slope, objective.slope(point)
        if secants:
            curvature = _corrected(curvature, taken, slope.gradient - last.gradient)
        else:
            curvature = slope.information
    return point


def _corrected(curvature: Array, step: Array, change_in_gradient: Array) -> Array:
    surprise = change_in_gradient - curvature @ step
    if abs(surprise @ step) <= 1e-6 * np.linalg.norm(surprise) * np.linalg.norm(step):
        return curvature
    return curvature + np.outer(surprise, surprise) / (surprise @ step)


def minimise(objective: Objective[P, S], point: P, most_steps: int = MAX_STEPS) -> Optimum[P]:
    """Step by the cheap Hessian while that is quick, and end with the exact one."""
    exact, last_gain = False, np.inf
    for steps in range(most_steps + 1):
        slope = objective.slope(point)
        rounding = objective.rounding(point)
        if not np.isfinite(slope.information).all():
            return Optimum(point, np.zeros_like(slope.information), False, 0 * slope.gradient)
        if not exact:
            step = newton_step(slope.gradient, slope.information)
            is_slow = last_gain / 30 < step.gain < 0.1 + rounding.noise
            exact = is_slow or steps >= most_steps // 4 or step.is_small(rounding.tolerance)
        if exact:
            hessian = objective.hessian(point, slope)
            if not np.isfinite(hessian).all():
                return Optimum(point, np.zeros_like(hessian), False, 0 * slope.gradient)
            step = newton_step(slope.gradient, hessian)
            is_stuck = last_gain / 2 < step.gain < rounding.noise
            if step.is_small(rounding.tolerance) or is_stuck or steps == most_steps:
                break
        better = _search(objective, point, step)
        if exact and _is_nowhere(better, step):
            if in_part := _by_a_part(objective, point, slope.gradient, hessian):
                better = in_part
            elif apex := _at_apex(point, slope.gradient, hessian):
                return apex
        if better is not None:
            point, last_gain = better[0], step.gain
        elif exact:
            break
        exact = exact or better is None
    return Optimum(point, hessian, bool(step.gain < _CONVERGED + 10 * rounding.noise), step.change)


def _is_nowhere(found: tuple[P, Array] | None, step: Step) -> bool:
    return not found or np.abs(found[1]).max() <= _NOWHERE * np.abs(step.change).max()


def _by_a_part(
    objective: Objective[P, S], point: P, gradient: Array, hessian: Array
) -> tuple[P, Array] | None:
    """Where a step off a saddle led nowhere, try it without leaving, then by each way out alone."""
    values, vectors = np.linalg.eigh(hessian)
    pairs = zip(values, vectors.T, strict=True)
    ways_out = [Step(OFF_SADDLE * v, -h * OFF_SADDLE**2) for h, v in pairs if h < 0]
    if not ways_out:
        return None
    for step in (newton_step(gradient, hessian, leaves_saddles=False), *ways_out):
        found = _search(objective, point, step) if step.gain > _CONVERGED else None
        if not _is_nowhere(found, step):
            return found
    return None


def _at_apex(point: P, gradient: Array, hessian: Array) -> Optimum[P] | None:
    """The optimum, if negative curvature led nowhere and there is nothing else to gain.

    Two variances that share columns, as a tensor's do, make a cone where both are zero. The
    Hessian near it has a negative direction, although the criterion rises in all of them.
    """
    values, vectors = np.linalg.eigh(hessian)
    upward = vectors * np.abs(values) @ vectors.T
    rest = newton_step(gradient, upward)
    is_apex = values.min() < 0 and rest.gain < _CONVERGED
    return Optimum(point, upward, True, rest.change) if is_apex else None


def _search(objective: Differentiable[P, S], point: P, step: Step) -> tuple[P, Array] | None:
    """The next point, and the step to it."""
    found = backtrack(
        lambda share: objective.moved(point, share * step.change),
        point.criterion + objective.rounding(point).noise,
        step.gain,
    )
    return found and (found[0], found[1] * step.change)


def backtrack(along: Callable[[float], P], ceiling: float, gain: float) -> tuple[P, float] | None:
    """Halve a step until the criterion is below the `ceiling` by a part of the promised gain."""
    for halvings in range(_HALVINGS):
        share = 0.5**halvings
        trial = along(share)
        if trial.criterion <= ceiling - least_fall(gain, share):
            return trial, share
    return None
