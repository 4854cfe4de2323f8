"""Fit a mixed model of any family by maximum likelihood. Its rows are in memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.engines.glm.fit import runs_off, with_ends_held
from regressax.engines.newton import Optimum, approach, minimise
from regressax.engines.penalised.covariance import RelativeCovariance
from regressax.engines.penalised.groups import Groups
from regressax.engines.penalised.search import best_optimum
from regressax.engines.separation import Separation
from regressax.model.model import Model
from regressax.model.rows import Refusal, Rows
from regressax.threads import one_blas_thread

from . import accuracy
from .criterion import border, coefficient_root
from .objective import LaplaceState, MarginalLikelihood
from .problem import LaplaceStart, near_limit, prepare
from .quadrature import MAX_NODES

_DWARFS_THE_NOISE = 30
_CLOSE = 0.18
"""In standard errors. Laplace's optimum is kept if it is measured to be this near the exact one."""
_SETTLED = 0.02
"""Once quadrature is needed, points are added until more would move no estimate by this much."""
_FAR, _LEFT_OVER = 0.5, 0.12
"""Several factors can be integrated one by one if Laplace's optimum is not far off, or if little
of its error is shared between them."""


class LaplaceFit(NamedTuple):
    state: LaplaceState
    """At the optimum. Its model is the limit of the one asked for, where that fits best."""
    hessian: Array
    groups: Groups
    """Its `shifts` have a column for each coefficient."""
    points: int
    """Of the finest rule that was used."""
    converged: bool

    @property
    def model(self) -> Model:
        return self.state.objective.problem.model

    @property
    def coefficients(self) -> Array:
        return self.state.mode.trial.coefficients

    @property
    def log_likelihood(self) -> float:
        return -self.state.criterion / 2

    @property
    def root(self) -> Array:
        """root @ root' is the coefficients' covariance, allowing for that of the effects."""
        return _root(self.state, self.hessian)


def _root(state: LaplaceState, hessian: Array) -> Array:
    k, held = len(state.directions), hessian.copy()
    held[k:, k:] = with_ends_held(state.objective.problem.model, hessian[k:, k:])
    return state.objective.units[:, None] * coefficient_root(held, k)


@one_blas_thread()
def fit_laplace(
    rows: Rows, model: Model, points: int | None = None
) -> LaplaceFit | Refusal | Separation:
    """With this many `points` of quadrature for each effect, or by default as many as it takes."""
    start = prepare(rows, model)
    if not isinstance(start, LaplaceStart):
        return start
    with np.errstate(all="ignore"):
        optimum = by_laplace(MarginalLikelihood(start.crossing.problem, start.units), start)
        groups = groups_at(start, optimum.point)
        widest = int(groups.mean_variances.argmax())
        if is_separated(optimum.point, groups.mean_variances.sum()):
            return Refusal("separated", widest)
        found = _as_needed(optimum, widest) if points is None else _as_asked(optimum, points)
        if isinstance(found, Refusal):
            return found
        final, used = found
        if final is not optimum:
            groups = groups_at(start, final.point)
        is_finite = np.isfinite(_root(final.point, final.hessian).sum() + final.point.criterion)
    k, model = len(final.point.directions), final.point.objective.problem.model
    converged = final.converged and is_finite and not runs_off(model, final.hessian[k:, k:])
    return LaplaceFit(final.point, final.hessian, groups, used, bool(converged))


def by_laplace(objective: MarginalLikelihood, start: LaplaceStart) -> Optimum[LaplaceState]:
    return _or_at_limit(_from_afar(objective, start.covariance, start.coefficients))


def _from_afar(
    objective: MarginalLikelihood, covariance: RelativeCovariance, coefficients: Array
) -> Optimum[LaplaceState]:
    near = _close_in(approach(objective, objective.first(covariance, coefficients), 1.0))
    first = minimise(objective, objective.at(near.covariance, near))
    # No far starts: with binary rows the approximation has false optima at absurd variances.
    return best_optimum(objective, objective.problem.layout, first, uneven=0.0)


def _close_in(point: LaplaceState) -> LaplaceState:
    """The cheap Hessian leaves out how the rows' curvatures move, so secants correct it."""
    held, point = point.objective.held_at(point)
    return approach(held, point, held.rounding(point).tolerance / 10, secants=True)


def _or_at_limit(optimum: Optimum[LaplaceState]) -> Optimum[LaplaceState]:
    """The fit of the family's limit, if the search ran far towards it and it is as good."""
    point, objective = optimum.point, optimum.point.objective
    problem, coefficients = objective.problem, point.mode.trial.coefficients
    if (limit := problem.model.limit) is None or coefficients[-1] < near_limit(problem.rows):
        return optimum
    simple = MarginalLikelihood(
        problem._replace(model=limit), objective.units[:-1], start=objective.start
    )
    rival = _from_afar(simple, point.covariance, coefficients[:-1])
    slack = objective.rounding(point).noise + 1e-8
    return rival if rival.point.criterion <= point.criterion + slack else optimum


def _by_quadrature(point: LaplaceState, points: Sequence[int]) -> Optimum[LaplaceState]:
    """A rule lies along the covariance's axes, so each search keeps those that it began with."""

    def begun_at(point: LaplaceState) -> LaplaceState:
        rules = accuracy.rules_at(point, points)
        objective = replace(point.objective, rules=rules, axes=point.covariance)
        return objective.at(point.covariance, point)

    point = begun_at(point)
    point = begun_at(approach(point.objective, point, 1e-3, secants=True))
    point = _close_in(point)
    first = minimise(point.objective, point)
    return best_optimum(point.objective, point.objective.problem.layout, first, uneven=0.0)


def _as_asked(
    optimum: Optimum[LaplaceState], points: int
) -> tuple[Optimum[LaplaceState], int] | Refusal:
    if points == 1:
        return optimum, 1
    factors = optimum.point.objective.problem.model.factors
    for index, factor in enumerate(factors):
        if points**factor.width > MAX_NODES:
            return Refusal("too_many_nodes", index, effects=factor.width)
    return _by_quadrature(optimum.point, [points] * len(factors)), points


def _as_needed(
    optimum: Optimum[LaplaceState], widest: int
) -> tuple[Optimum[LaplaceState], int] | Refusal:
    """Add points until the estimates stay put. A refusal names the factor that is `widest`."""
    points = [1] * len(optimum.point.objective.problem.model.factors)
    while optimum.converged:
        finer = list(map(accuracy.finer, points, accuracy.dimensions(optimum.point)))
        shift = accuracy.shift(optimum, finer) if finer != points else 0
        is_laplace = max(points) == 1
        if shift < (_CLOSE if is_laplace else _SETTLED):
            break
        is_far = is_laplace and len(points) > 1 and shift > _FAR
        if is_far and shift * accuracy.overlap(optimum.point) > _LEFT_OVER:
            return Refusal("inexact", widest)
        points = finer
        optimum = _by_quadrature(optimum.point, points)
    return optimum, max(points)


def groups_at(start: LaplaceStart, state: LaplaceState) -> Groups:
    crossing, mode = start.crossing, state.mode
    problem, arrangement = state.objective.problem, crossing.arrangement
    modes = arrangement.unstacked(mode.trial.effects[:, 0])
    shifts = arrangement.unstacked(mode.system.solve(border(problem, state.partials))[1])
    own, crossed = crossing.sums(mode.partials)
    factors, covariance = problem.model.factors, state.covariance
    return Groups.of(factors, start.spread, start.bases, own, crossed, covariance, modes, shifts, 1)


def is_separated(state: LaplaceState, variance: float) -> bool:
    """Whether the effects call every row right, with a variance that makes the noise negligible.

    The true likelihood is all but flat out there, and any optimum is the approximation's own.
    """
    problem = state.objective.problem
    noise = problem.model.family.latent_variance()
    if noise is None or variance < _DWARFS_THE_NOISE * noise:
        return False
    return bool((state.mode.trial.kernel >= np.log(0.5) * problem.rows.weights).all())
