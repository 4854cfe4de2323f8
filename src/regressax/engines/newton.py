"""Newton's method for a criterion on the scale of a deviance, in coordinates of order one.

With gradient g and curvature H = V diag(h) V', the step is -V diag(1 / |h|) V'g, halved until the
criterion falls. H is a cheap approximation while that does well, and the exact Hessian at the end.
Secants correct it by the symmetric rank-one formula (Nocedal and Wright, 2006, section 6.2):

    H <- H + r r' / r'd,    where r is the change in g over a step d, less H d.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from regressax.arrays import Array, Numeric, namespace
from regressax.engines.penalised.axes import eigh

MAX_STEPS = 200
_HALVINGS = 30
_LONGEST_STEP = 3.0
_FLAT = 1e-7
_CONVERGED = 1e-6  # the gain that is left
_NOWHERE = 1e-3  # of a step


class Step(NamedTuple):
    change: Numeric
    gain: Numeric
    """About twice the fall in the criterion that it promises."""

    def is_small(self, tolerance: Numeric) -> Numeric:
        return (self.gain < tolerance) | (abs(self.change).max(initial=0) < 2e-8)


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


def newton_step(gradient: Numeric, hessian: Numeric) -> Step:
    """A step downhill, whatever the curvature. It runs on NumPy or JAX.

    Negative curvature counts by its size. Where the gradient vanishes on a saddle, as it does at a
    zero variance that should be positive, the step leaves along that curvature. Where the
    criterion has levelled off, as it does towards the end of a parameter's range, it stays put.
    """
    xp = namespace(gradient)
    values, vectors = eigh(hessian)
    slopes = vectors.T @ gradient
    is_level = (abs(values) < _FLAT) & (abs(slopes) < 2 * _FLAT)
    lengths = xp.where(is_level, 0, abs(slopes) / xp.maximum(abs(values), _FLAT))
    on_saddle = (values < -100 * _FLAT) & (lengths @ abs(slopes) < 1e-2)
    lengths = xp.minimum(xp.where(on_saddle, xp.maximum(lengths, 0.2), lengths), _LONGEST_STEP)
    gain = lengths @ abs(slopes) - xp.where(on_saddle, values, 0) @ lengths**2
    return Step(vectors @ xp.where(slopes > 0, -lengths, lengths), gain)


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


class Objective(Protocol[P, S]):
    def moved(self, point: P, step: Array) -> P:
        """The point a step away, whose criterion is NaN if it cannot be computed."""

    def slope(self, point: P) -> S:
        """The exact gradient, with a cheap approximation to the Hessian."""

    def hessian(self, point: P, slope: S) -> Array: ...

    def rounding(self, point: P) -> Rounding: ...


class Optimum(NamedTuple, Generic[P]):
    point: P
    hessian: Array
    converged: bool
    remaining: Array
    """The step that was too small to take."""


def approach(objective: Objective[P, S], point: P, tolerance: float, secants: bool = False) -> P:
    """Come near an optimum by the cheap Hessian alone: each point's own, or the first corrected."""
    slope = objective.slope(point)
    curvature = slope.information
    for _ in range(MAX_STEPS // 4):
        if not np.isfinite(curvature).all():
            break
        step = newton_step(slope.gradient, curvature)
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
        if exact and (apex := _at_apex(point, slope.gradient, hessian, step, better)):
            return apex
        if better is not None:
            point, last_gain = better[0], step.gain
        elif exact:
            break
        exact = exact or better is None
    return Optimum(point, hessian, bool(step.gain < _CONVERGED + 10 * rounding.noise), step.change)


def _at_apex(
    point: P, gradient: Array, hessian: Array, step: Step, found: tuple[P, Array] | None
) -> Optimum[P] | None:
    """The optimum, if negative curvature led nowhere and there is nothing else to gain.

    Two variances that share columns, as a tensor's do, make a cone where both are zero. The
    Hessian near it has a negative direction, although the criterion rises in all of them.
    """
    if found and np.abs(found[1]).max() > _NOWHERE * np.abs(step.change).max():
        return None
    values, vectors = eigh(hessian)
    upward = vectors * np.abs(values) @ vectors.T
    rest = newton_step(gradient, upward)
    is_apex = values.min() < 0 and rest.gain < _CONVERGED
    return Optimum(point, upward, True, rest.change) if is_apex else None


def _search(objective: Objective[P, S], point: P, step: Step) -> tuple[P, Array] | None:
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
        if trial.criterion <= ceiling - 0.05 * share**2 * gain:
            return trial, share
    return None
