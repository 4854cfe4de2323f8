"""Laplace's criterion as Newton's method takes it: the modes, and steps in all the parameters."""

from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.engines.glm.cases import bordered, own_slopes_of, squares
from regressax.engines.newton import Rounding, newton_step
from regressax.engines.penalised.covariance import RelativeCovariance, chain_rule, each_change
from regressax.engines.penalised.system import eliminate

from .criterion import Linearised, Model, attempt, criterion, gradient, linearise, mode_scores

_EPSILON = float(np.finfo(float).eps)
_MODE_STEPS = 100
_MODE_TOLERANCE = 1e-11
_HALVINGS = 30
_SECANT_STEPS = 40


class Point(NamedTuple):
    criterion: float
    covariance: RelativeCovariance
    mode: Linearised


class Slope(NamedTuple):
    gradient: Array
    information: Array


def find_mode(
    model: Model, root: Array, parameters: Array, spherical: Array, effects: Array
) -> tuple[float, Linearised]:
    """The criterion, or NaN if the mode was not found. The penalised deviance is convex."""
    trial, last = attempt(model, root, parameters, spherical, effects), np.inf
    for _ in range(_MODE_STEPS):
        mode = linearise(model, trial)
        size = np.abs(mode.spherical_step).max()
        if not np.isfinite(size + trial.deviance):
            break
        if size < _MODE_TOLERANCE or last / 2 < size < 1e-6:
            return float(criterion(model, mode)), mode
        ceiling = trial.deviance + 100 * _EPSILON * np.abs(trial.kernel).sum() + 1e-10
        last = size
        for share in 0.5 ** np.arange(_HALVINGS):
            spherical = mode.trial.spherical + share * mode.spherical_step
            effects = mode.trial.effects + share * mode.effects_step
            trial = attempt(model, root, parameters, spherical, effects)
            if trial.deviance <= ceiling:
                break
        else:
            break
    return np.nan, mode


def fixed_products(model: Model, mode: Linearised) -> tuple[Array, Array]:
    """The information of the parameters with the effects, and with each other."""
    (trial, slopes, *_), (x, response, _) = mode, model.cases
    own = own_slopes_of(model.family, response, trial.eta, trial.own, np).of_score
    corner = model.family.own_information(response, trial.eta, trial.own)
    border = model.transposed @ np.vstack([x * slopes.weight, -own]).T
    return border, bordered(squares(x, slopes.weight), -x @ own.T, corner)


class Laplace(NamedTuple):
    """A step holds the parameters of the covariance, then the others in their `units`."""

    model: Model
    units: Array
    """(parameters, parameters): changes that move `eta` by about 1."""

    def _from(self, near: Linearised, root: Array, parameters: Array) -> tuple[float, Linearised]:
        """Seek the mode from where the linear approximation at `near` puts it."""
        model, old, x = self.model, near.trial, self.model.cases.x
        shift = (parameters - old.parameters)[: len(x)] @ x
        scores = model.transposed @ (near.slopes.score - near.slopes.weight * shift)
        system = eliminate(model.layout, near.system.gram, root)
        start = system.solve(scores[:, None] + system.gram.times(old.effects))
        return find_mode(model, root, parameters, *start)

    def at(self, covariance: RelativeCovariance, near: Point) -> Point:
        value, mode = self._from(near.mode, covariance.root, near.mode.trial.parameters)
        return Point(value, covariance, mode)

    def moved(self, point: Point, step: Array) -> Point:
        k = len(step) - len(self.units)
        covariance = point.covariance.moved(self.model.layout.blocks, step[:k])
        parameters = point.mode.trial.parameters + self.units @ step[k:]
        value, mode = self._from(point.mode, covariance.root, parameters)
        return Point(value, covariance, mode)

    def _along(self, directions: Array, near: Linearised, step: Array) -> tuple[float, Linearised]:
        """A step that keeps the axes, so that gradients before and after can be compared."""
        k = len(directions)
        root = near.trial.root + np.tensordot(step[:k], directions, 1)
        return self._from(near, root, near.trial.parameters + self.units @ step[k:])

    def _gradient(self, directions: Array, mode: Linearised) -> tuple[Array, Array]:
        """With the part of the Hessian that comes from the covariance being a square."""
        in_covariance, in_parameters = gradient(self.model, mode)
        in_root, bending = chain_rule(directions, mode.trial.root, in_covariance)
        return np.concatenate([in_root, in_parameters @ self.units]), bending

    def slope(self, point: Point) -> Slope:
        """The information is the average information of the linear model that W defines."""
        model, mode, system = self.model, point.mode, point.mode.system
        directions = point.covariance.directions(model.layout.blocks)
        slopes, bending = self._gradient(directions, mode)
        border, corner = fixed_products(model, mode)
        shifts = system.solve(border)[1]
        fixed = self.units.T @ (corner - border.T @ shifts) @ self.units
        scores = (model.transposed @ mode_scores(model, mode))[:, None]
        moved = each_change(model.layout, point.covariance.changes(directions), scores)
        shared = moved[:, 0].T @ (border - system.gram.times(shifts)) @ self.units
        if not np.isfinite(fixed).all():
            return Slope(slopes, np.full((len(slopes), len(slopes)), np.nan))
        spread = system.precision_form(moved) + shared @ np.linalg.pinv(fixed) @ shared.T + bending
        return Slope(slopes, bordered(spread, 2 * shared, 2 * fixed))

    def hessian(self, point: Point, slope: Slope) -> Array:
        """By differences of the exact gradient: one-sided, unless its rounding needs long ones."""
        directions = point.covariance.directions(self.model.layout.blocks)

        def at(step: Array) -> Array:
            return self._gradient(directions, self._along(directions, point.mode, step)[1])[0]

        noise = _EPSILON * point.covariance.stretch**2
        steps = np.eye(len(slope.gradient))
        if noise < 1e-12:
            rows = np.array([at(1e-6 * step) - slope.gradient for step in steps]) / 1e-6
        else:
            size = np.cbrt(noise)
            rows = np.array([at(size * step) - at(-size * step) for step in steps]) / (2 * size)
        return (rows + rows.T) / 2

    def rounding(self, point: Point) -> Rounding:
        kernel = point.mode.trial.kernel
        magnified = np.sqrt(self.model.layout.size) * point.covariance.stretch**2
        in_effects = 4 * _EPSILON * (np.abs(kernel).sum() + magnified) + 10 * _MODE_TOLERANCE
        return Rounding(4 * _EPSILON * len(kernel), in_effects)

    def refined(self, point: Point) -> Point:
        """Close in on a nearby optimum, correcting the information by secants (SR1).

        The information leaves out how W moves, so by itself it would converge slowly.
        """
        blocks, rounding = self.model.layout.blocks, self.rounding(point)
        directions = point.covariance.directions(blocks)
        slopes, curvature = self.slope(point)
        value, mode = point.criterion, point.mode
        for _ in range(_SECANT_STEPS):
            if not np.isfinite(curvature).all():
                break
            step = newton_step(slopes, curvature)
            if step.is_small(rounding.tolerance / 10):
                break
            new_value, new_mode = self._along(directions, mode, step.change)
            if not new_value < value + 1:
                break
            new_slopes = self._gradient(directions, new_mode)[0]
            surprise = new_slopes - slopes - curvature @ step.change
            if abs(surprise @ step.change) > 1e-6 * np.linalg.norm(surprise) * np.linalg.norm(
                step.change
            ):
                curvature = curvature + np.outer(surprise, surprise) / (surprise @ step.change)
            if new_value <= value + rounding.noise:
                value, mode, slopes = new_value, new_mode, new_slopes
        covariance = RelativeCovariance.of(blocks, mode.trial.root, point.covariance.errors)
        return self.at(covariance, Point(value, covariance, mode))
