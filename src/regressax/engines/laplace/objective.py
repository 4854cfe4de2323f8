"""The marginal likelihood as Newton's method takes it, with steps in all the parameters at once."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from regressax.arrays import Array
from regressax.engines.newton import Rounding
from regressax.engines.penalised.covariance import RelativeCovariance, chain_rule
from regressax.engines.penalised.system import eliminate
from regressax.families import Partials

from . import criterion
from .criterion import MODE_TOLERANCE, LaplaceProblem, Linearised
from .quadrature import Correction, QuadratureRule, correction

_EPSILON = float(np.finfo(float).eps)
_CLOSE = 1e-3  # a step that leaves the factorisation good enough to predict the mode


@dataclass(frozen=True, eq=False)
class LaplaceState:
    """The mode at some parameters, and what follows from it when it is asked for."""

    objective: "MarginalLikelihood"
    covariance: RelativeCovariance
    laplace: float
    mode: Linearised

    @cached_property
    def partials(self) -> Partials:
        return criterion.gradient_partials(self.objective.problem, self.mode)

    @cached_property
    def correction(self) -> Correction | None:
        problem, rules = self.objective.problem, self.objective.rules
        if not rules or np.isnan(self.laplace):
            return None
        parts = (correction(problem, self.mode, self.partials, rule) for rule in rules)
        return reduce(Correction.plus, parts)

    @property
    def criterion(self) -> float:
        return self.laplace + (self.correction.value if self.correction else 0)

    @cached_property
    def directions(self) -> Array:
        return self.covariance.directions(self.objective.problem.layout.blocks, self.objective.axes)

    @cached_property
    def _chained(self) -> tuple[Array, Array]:
        """The gradient, and the part of the Hessian that comes from S being a square."""
        further = self.correction
        in_covariance, in_coefficients = criterion.gradient(
            self.objective.problem, self.mode, self.partials, further and list(further.in_etas)
        )
        in_root, bending = chain_rule(self.directions, self.mode.trial.root, in_covariance)
        bending = self.covariance.with_curvature(bending, in_covariance)
        if further:
            in_root = in_root + np.tensordot(self.directions, further.in_root)
        return np.concatenate([in_root, in_coefficients * self.objective.units]), bending

    @property
    def gradient(self) -> Array:
        return self._chained[0]

    @cached_property
    def information(self) -> Array:
        problem, units = self.objective.problem, self.objective.units
        return criterion.average_information(
            problem, self.mode, self.partials, self.directions, self._chained[1], units
        )


@dataclass(frozen=True, eq=False)
class MarginalLikelihood:
    """A step holds the parameters of the covariance, then the coefficients in their `units`."""

    problem: LaplaceProblem
    units: Array
    rules: tuple[QuadratureRule, ...] = ()
    """With none, this is Laplace's approximation."""
    axes: RelativeCovariance | None = None
    """If given, steps keep these axes, so that gradients before and after can be compared."""
    start: Array | None = None
    """Effects to seek the first mode from, if not zeros. Only independent ones may have any."""

    def first(self, covariance: RelativeCovariance, coefficients: Array) -> LaplaceState:
        layout = self.problem.layout
        spherical = effects = np.zeros((layout.size, 1))
        if self.start is not None:
            inverse = np.diag(1 / np.where(covariance.lengths, covariance.lengths, np.inf))
            spherical, effects = layout.times(inverse, self.start), self.start
        found = criterion.find_mode(self.problem, covariance.root, coefficients, spherical, effects)
        return LaplaceState(self, covariance, *found)

    def held_at(self, point: LaplaceState) -> tuple["MarginalLikelihood", LaplaceState]:
        """With the axes of this point kept from now on."""
        held = replace(self, axes=point.covariance)
        if np.array_equal(point.mode.trial.root, point.covariance.root):
            return held, replace(point, objective=held)
        return held, held.at(point.covariance, point)

    def at(self, covariance: RelativeCovariance, near: LaplaceState) -> LaplaceState:
        found = self._from(near.mode, covariance.root, near.mode.trial.coefficients)
        return LaplaceState(self, covariance, *found)

    def moved(self, point: LaplaceState, step: Array) -> LaplaceState:
        k, trial = len(point.directions), point.mode.trial
        root = trial.root + np.tensordot(step[:k], point.directions, 1)
        covariance = point.covariance.reached(self.problem.layout.blocks, root, step[:k])
        if smoothing := covariance.smoothing:
            root = np.where(smoothing.columns, covariance.root, root)
        coefficients = trial.coefficients + self.units * step[k:]
        root = root if self.axes else covariance.root
        is_close = self.axes is not None and np.abs(step).max(initial=0) < _CLOSE
        found = self._from(point.mode, root, coefficients, is_close)
        return LaplaceState(self, covariance, *found)

    def _from(
        self, near: Linearised, root: Array, coefficients: Array, is_close: bool = False
    ) -> tuple[float, Linearised]:
        """Seek the mode from where the linear approximation at `near` puts it."""
        problem, model, old = self.problem, self.problem.model, near.trial
        change = coefficients - old.coefficients
        shifts = {k: model.predictors[k].eta(problem.rows, change) for k in model.grouped}
        scores = {
            j: near.partials[j,] + sum(near.partials[j, k] * shifts[k] for k in shifts)
            for j in model.grouped
        }
        layout, gram, pulls = problem.layout, near.system.gram, problem.gathered(scores)[:, None]
        if is_close:
            pulls -= gram.times(layout.times(root, old.spherical) - old.effects)
            spherical = criterion.followed(near, root, pulls)
            start = spherical, layout.times(root, spherical)
        else:
            start = eliminate(layout, gram, root).solve(pulls + gram.times(old.effects))
        return criterion.find_mode(problem, root, coefficients, *map(np.nan_to_num, start))

    def slope(self, point: LaplaceState) -> LaplaceState:
        return point

    def hessian(self, point: LaplaceState, slope: LaplaceState) -> Array:
        """By differences of the exact gradient: one-sided, unless its rounding needs long ones.

        Laplace's criterion is even in a column of T that is zero, so there the cheap one is exact.
        """
        held = replace(self, axes=self.axes or point.covariance)

        def at(step: Array) -> Array:
            there = held.moved(point, step)
            return there.gradient if np.isfinite(there.criterion) else np.full_like(step, np.nan)

        def row(step: Array) -> Array:
            if (noise := _EPSILON * point.covariance.stretch**2) < 1e-12:
                return (at(1e-6 * step) - slope.gradient) / 1e-6
            return (at(np.cbrt(noise) * step) - at(-np.cbrt(noise) * step)) / (2 * np.cbrt(noise))

        rows, k = slope.information.copy(), len(point.directions)
        moves_nothing = ~(point.directions @ point.mode.trial.root.T).any(axis=(1, 2))
        for i, step in enumerate(np.eye(len(rows))):
            if i >= k or self.rules or not moves_nothing[i]:
                rows[i] = row(step)
        return (rows + rows.T) / 2

    def rounding(self, point: LaplaceState) -> Rounding:
        kernel = point.mode.trial.kernel
        magnified = np.sqrt(self.problem.layout.size) * point.covariance.stretch**2
        in_effects = 4 * _EPSILON * (np.abs(kernel).sum() + magnified) + 10 * MODE_TOLERANCE
        return Rounding(4 * _EPSILON * len(kernel), in_effects)
