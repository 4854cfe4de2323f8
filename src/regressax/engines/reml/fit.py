"""Fit a linear mixed model by REML or ML."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.engines.newton import Rounding, minimise
from regressax.engines.penalised.basis import Spread, find_bases, in_working_columns
from regressax.engines.penalised.covariance import RelativeCovariance
from regressax.engines.penalised.groups import Groups
from regressax.engines.penalised.identify import (
    check_counts,
    check_moments,
    find_moments,
    first_root,
    level_errors,
)
from regressax.engines.penalised.layout import Arrangement, arrange
from regressax.engines.penalised.products import Products, Sums
from regressax.engines.penalised.search import best_optimum, unevenness
from regressax.model.rows import GroupingFactor, Refusal, Rows, Sweep
from regressax.threads import one_blas_thread

from .criterion import (
    Border,
    RemlEstimates,
    RemlProblem,
    RemlSlope,
    RemlState,
    differentiate,
    estimate,
    evaluate,
    hessian,
)

_EPSILON = float(np.finfo(float).eps)
_CANCELLING = 1e5
"""Once the groups explain this many times the residual, the sums are taken again about them."""
_LONGEST = 1e7
"""Beyond this ratio of a group sd to a level's sampling error, float64 has lost the residual."""


class RemlFit(NamedTuple):
    criterion: float
    """-2 log likelihood, or REML's in the given X. For X @ R, REML's is 2 log |det R| higher."""
    estimates: RemlEstimates
    groups: Groups
    converged: bool
    problem: RemlProblem
    state: RemlState


class _Prepared(NamedTuple):
    """All that a fit needs from the rows."""

    spread: Spread
    bases: tuple[Array, ...]
    products: Products
    arrangement: Arrangement
    problem: RemlProblem
    start: RelativeCovariance


class _Anchor(NamedTuple):
    """A fit to take the sums about."""

    coefficients: Array
    effects: Sequence[Array]
    """For each factor, (levels, q, p + 1): those that fit each of X and y - X @ coefficients."""


def _summarise(
    factors: Sequence[GroupingFactor], bases: Sequence[Array], anchor: _Anchor | None, rows: Rows
) -> Sums:
    rows, border = in_working_columns(rows, bases), np.vstack([rows.x, rows.y], dtype=float)
    if anchor is not None:
        border[-1] -= anchor.coefficients @ rows.x
        for effects, codes, z in zip(anchor.effects, rows.codes, rows.z, strict=True):
            border -= np.einsum("nqc,qn->cn", effects[codes], z)
    return Sums.of(factors, rows, border)


def prepare(
    sweep: Sweep[Rows], factors: Sequence[GroupingFactor], reml: bool, sigma_is_known: bool = False
) -> _Prepared | Refusal:
    spread = sweep(Spread.of, Spread.merge)
    bases = find_bases(spread, factors)
    if isinstance(bases, Refusal):
        return bases
    sums = sweep(partial(_summarise, factors, bases, None), Sums.merge)
    products = sums.products(factors)
    moments = find_moments(factors, products, spread.rows)
    refusal = check_counts(factors, sums.rows_per_level(factors), has_residual=not sigma_is_known)
    if refusal := refusal or check_moments(factors, moments, has_residual=not sigma_is_known):
        return refusal
    if moments.observed[-1] <= 10 * _EPSILON * products.corner[-1, -1]:
        return Refusal("exact")
    arrangement = arrange(factors, products.crossed)
    if isinstance(arrangement, Refusal):
        return arrangement

    layout, errors = arrangement.layout, level_errors(products.own)
    gram = arrangement.gram(products.own, [tally.sums for tally in products.crossed])
    border = Border(arrangement.stacked(products.border), products.corner)
    problem = RemlProblem(layout, gram, border, spread.rows, sums.log_weights, reml, sigma_is_known)
    root = first_root(layout.blocks, moments, errors, 1.0 if sigma_is_known else None)
    start = RelativeCovariance.of(layout.blocks, root, errors)
    return _Prepared(spread, bases, products, arrangement, problem, start)


class RemlObjective(NamedTuple):
    """A problem as `minimise` takes it."""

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


@one_blas_thread()
def fit_linear(
    sweep: Sweep[Rows],
    factors: Sequence[GroupingFactor],
    reml: bool = True,
    sigma_is_known: bool = False,
) -> RemlFit | Refusal:
    """The fit, from two passes over the rows, or a few more if the groups explain nearly all."""
    prepared = prepare(sweep, factors, reml, sigma_is_known)
    if isinstance(prepared, Refusal):
        return prepared
    spread, bases, products, arrangement, problem, start = prepared
    criterion = RemlObjective(problem)
    taken = np.zeros(len(products.corner) - 1)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        first = minimise(criterion, criterion.at(start))
        optimum = best_optimum(criterion, problem.layout, first, unevenness(products.own))
        for _ in range(3):
            point = optimum.point
            if not criterion.cancellation(point) > _CANCELLING:
                break
            taken = taken - point.contrast[:-1]
            effects = np.column_stack([point.effects[:, :-1], point.effects @ point.contrast])
            anchor = _Anchor(taken, arrangement.unstacked(effects))
            about = sweep(partial(_summarise, factors, bases, anchor), Sums.merge).products(factors)
            border = Border(arrangement.stacked(about.border), about.corner, effects)
            criterion = RemlObjective(problem._replace(border=border))
            optimum = minimise(criterion, criterion.at(point.covariance))

    point = optimum.point
    if point.covariance.stretch > _LONGEST or not criterion.cancellation(point) < _CANCELLING:
        return Refusal("exact")
    estimates = estimate(problem, point, optimum.hessian)
    estimates = estimates._replace(coefficients=taken + estimates.coefficients)
    modes = arrangement.unstacked(point.effects @ point.contrast)
    shifts = arrangement.unstacked(point.effects[:, :-1])
    own = products.own
    crossed = products.crossed
    sigma = float(estimates.sigma)
    groups = Groups.of(factors, spread, bases, own, crossed, point.covariance, modes, shifts, sigma)
    return RemlFit(
        float(point.criterion), estimates, groups, optimum.converged, criterion.problem, point
    )
