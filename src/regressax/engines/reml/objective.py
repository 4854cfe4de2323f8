"""The REML criterion as Newton's method takes it: in the covariance, and in any rho as well."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.engines.newton import Rounding, minimise
from regressax.engines.penalised.covariance import RelativeCovariance
from regressax.engines.penalised.search import best_optimum

from .criterion import (
    RemlEstimates,
    RemlProblem,
    RemlSlope,
    RemlState,
    differentiate,
    estimate,
    evaluate,
    hessian,
    parameter_covariance,
)

NUDGE = 1e-4
"""In rho's coordinate, for derivatives by differences."""
_EPSILON = float(np.finfo(float).eps)
_FARTHEST = 6.0  # of that coordinate, where rho is 0.99999


class RemlObjective(NamedTuple):
    problem: RemlProblem

    def at(self, covariance: RelativeCovariance, near: RemlState | None = None) -> RemlState:
        return evaluate(self.problem, covariance)

    def moved(self, point: RemlState, step: Array) -> RemlState:
        return self.at(point.covariance.moved(self.problem.layout.blocks, step))

    def slope(self, point: RemlState) -> RemlSlope:
        return differentiate(self.problem, point)

    def hessian(self, point: RemlState, slope: RemlSlope) -> Array:
        return hessian(self.problem, point, slope)

    def cancellation(self, point: RemlState) -> float:
        return float(self.problem.border.corner[-1, -1] / point.rss)

    def rounding(self, point: RemlState) -> Rounding:
        in_sums = self.problem.rows * (10 + self.cancellation(point))
        in_effects = np.sqrt(self.problem.layout.size) * point.covariance.stretch**2
        return Rounding(4 * _EPSILON * in_sums, 4 * _EPSILON * in_effects)


class RhoState(NamedTuple):
    coordinate: float
    """rho's."""
    problem: RemlProblem
    state: RemlState

    @property
    def criterion(self) -> float:
        return self.state.criterion

    @property
    def covariance(self) -> RelativeCovariance:
        return self.state.covariance


class RhoSlope(NamedTuple):
    gradient: Array
    information: Array
    given_rho: RemlSlope


class RhoObjective(NamedTuple):
    """A step ends with rho's coordinate."""

    problem_at: Callable[[float], RemlProblem]

    def placed(self, coordinate: float, covariance: RelativeCovariance) -> RhoState:
        problem = self.problem_at(coordinate)
        return RhoState(coordinate, problem, evaluate(problem, covariance))

    def at(self, covariance: RelativeCovariance, near: RhoState) -> RhoState:
        return near._replace(state=evaluate(near.problem, covariance))

    def moved(self, point: RhoState, step: Array) -> RhoState:
        covariance = point.covariance.moved(point.problem.layout.blocks, step[:-1])
        return self.placed(np.clip(point.coordinate + step[-1], -_FARTHEST, _FARTHEST), covariance)

    def slope(self, point: RhoState) -> RhoSlope:
        down, up = (self.placed(point.coordinate + h, point.covariance) for h in (-NUDGE, NUDGE))
        given = differentiate(point.problem, point.state)
        shared = (differentiate(up.problem, up.state).gradient - given.gradient) / NUDGE
        own = (up.criterion - 2 * point.criterion + down.criterion) / NUDGE**2
        gradient = np.append(given.gradient, (up.criterion - down.criterion) / (2 * NUDGE))
        information = np.block([[given.information, shared[:, None]], [shared, own]])
        return RhoSlope(gradient, information, given)

    def hessian(self, point: RhoState, slope: RhoSlope) -> Array:
        exact = slope.information.copy()
        exact[:-1, :-1] = hessian(point.problem, point.state, slope.given_rho)
        return exact

    def rounding(self, point: RhoState) -> Rounding:
        return RemlObjective(point.problem).rounding(point.state)


class RemlOptimum(NamedTuple):
    at: RhoState
    estimates: RemlEstimates
    """If rho was estimated, its coordinate is the last variance parameter but one."""
    converged: bool
    beside: RhoState | None = None
    """If so, the same covariance with that coordinate a `NUDGE` higher."""


def given_rho(problem: RemlProblem, start: RelativeCovariance, uneven: float) -> RemlOptimum:
    objective = RemlObjective(problem)
    found = best_optimum(
        objective, problem.layout, minimise(objective, objective.at(start)), uneven
    )
    estimates = estimate(problem, found.point, found.hessian)
    return RemlOptimum(RhoState(0.0, problem, found.point), estimates, found.converged)


def with_rho(objective: RhoObjective, start: RhoState, uneven: float) -> RemlOptimum:
    found = best_optimum(objective, start.problem.layout, minimise(objective, start), uneven)
    at, curvature = found.point, found.hessian
    beside = objective.placed(at.coordinate + NUDGE, at.covariance)
    here, there = (estimate(one.problem, one.state, curvature[:-1, :-1]) for one in (at, beside))
    in_rho = (there.root @ there.root.T - here.root @ here.root.T) / NUDGE
    estimates = here._replace(
        slopes=np.insert(here.slopes, -1, in_rho, axis=0),
        parameter_covariance=parameter_covariance(at.problem, curvature),
    )
    return RemlOptimum(at, estimates, found.converged, beside)
