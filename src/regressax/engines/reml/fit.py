"""Fit a linear mixed model by REML or ML."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.engines.penalised.basis import Spread, find_bases, in_working_columns
from regressax.engines.penalised.covariance import RelativeCovariance
from regressax.engines.penalised.groups import Groups
from regressax.engines.penalised.layout import Arrangement, arrange
from regressax.engines.penalised.search import unevenness
from regressax.engines.penalised.start import Ordinary
from regressax.model.rows import GroupingFactor, Refusal, Rows, Sweep
from regressax.threads import one_blas_thread

from .criterion import Border, RemlEstimates, RemlProblem, RemlState
from .objective import RemlObjective, RemlOptimum, RhoObjective, RhoState, given_rho, with_rho
from .serial import INDEPENDENT, Errors, ProductsAt, SerialSums

_CANCELLING = 1e5
"""Once the groups explain this many times the residual, the sums are taken again about them."""
_LONGEST = 1e7
"""Beyond this ratio of a group sd to a level's sampling error, float64 has lost the residual."""
_FIRST_COORDINATE = 0.4  # of rho


class RemlFit(NamedTuple):
    criterion: float
    """-2 log likelihood, or REML's in the given X. For X @ R, REML's is 2 log |det R| higher."""
    estimates: RemlEstimates
    groups: Groups
    converged: bool
    problem: RemlProblem
    state: RemlState
    arrangement: Arrangement
    rho: float
    beside: RhoState | None
    """As in `RemlOptimum`."""


class _Anchor(NamedTuple):
    """A fit to take the sums about."""

    coefficients: Array
    effects: Sequence[Array]
    """For each factor, (levels, q, p + 1): those that fit each of X and y - X @ coefficients."""


class _Prepared(NamedTuple):
    """All that a fit needs from the rows."""

    spread: Spread
    bases: tuple[Array, ...]
    errors: Errors
    products_at: ProductsAt
    arrangement: Arrangement
    reml: bool
    sigma_is_known: bool
    start: RelativeCovariance
    anchor: Array | None = None

    def rho_at(self, coordinate: float) -> float:
        return self.errors.rho_at(coordinate) if self.errors.rho is None else self.errors.rho

    def problem_at(self, coordinate: float = 0.0) -> RemlProblem:
        (own, crossed, scores, corner, within), log_weights = self.products_at(
            self.rho_at(coordinate)
        )
        gram = self.arrangement.gram(own, [tally.sums for tally in crossed], within)
        border = Border(self.arrangement.stacked(scores), corner, self.anchor)
        kind = self.reml, self.sigma_is_known
        return RemlProblem(
            self.arrangement.layout, gram, border, self.spread.rows, log_weights, *kind
        )

    def optimum(self, coordinate: float, covariance: RelativeCovariance) -> RemlOptimum:
        own = self.products_at(self.rho_at(coordinate))[0].own
        uneven = 0.0 if covariance.smoothing else unevenness(own)
        if self.errors.rho is not None:
            return given_rho(self.problem_at(), covariance, uneven)
        objective = RhoObjective(self.problem_at)
        return with_rho(objective, objective.placed(coordinate, covariance), uneven)


def _summarise(
    factors: Sequence[GroupingFactor],
    bases: Sequence[Array],
    errors: Errors,
    anchor: _Anchor | None,
    rows: Rows,
) -> SerialSums:
    rows, border = in_working_columns(rows, bases), np.vstack([rows.x, rows.y], dtype=float)
    if anchor is not None:
        border[-1] -= anchor.coefficients @ rows.x
        for effects, codes, z in zip(anchor.effects, rows.codes, rows.z, strict=True):
            border -= np.einsum("nqc,qn->cn", effects[codes], z)
    return SerialSums.of(factors, errors, rows, border)


def prepare(
    sweep: Sweep[Rows],
    factors: Sequence[GroupingFactor],
    reml: bool,
    sigma_is_known: bool = False,
    errors: Errors = INDEPENDENT,
) -> _Prepared | Refusal:
    spread = sweep(Spread.of, Spread.merge)
    bases = find_bases(spread, factors)
    if isinstance(bases, Refusal):
        return bases
    sums = sweep(partial(_summarise, factors, bases, errors, None), SerialSums.merge)
    ordinary, products_at = Ordinary.of(factors), sums.by_rho(factors, errors)
    products = products_at(errors.rho_at(_FIRST_COORDINATE))[0]
    variance = 1.0 if sigma_is_known else None
    if refusal := ordinary.check_counts(sums.parts[0].rows_per_level(factors), not sigma_is_known):
        return refusal
    start = ordinary.first_covariance(products, spread.rows, not sigma_is_known, variance)
    if isinstance(start, Refusal):
        return start
    arrangement = arrange(factors, products.crossed, products.within)
    if isinstance(arrangement, Refusal):
        return arrangement
    return _Prepared(spread, bases, errors, products_at, arrangement, reml, sigma_is_known, start)


@one_blas_thread()
def fit_linear(
    sweep: Sweep[Rows],
    factors: Sequence[GroupingFactor],
    reml: bool = True,
    sigma_is_known: bool = False,
    errors: Errors = INDEPENDENT,
) -> RemlFit | Refusal:
    """The fit, from two passes over the rows, or a few more if the groups explain nearly all."""
    prepared = prepare(sweep, factors, reml, sigma_is_known, errors)
    if isinstance(prepared, Refusal):
        return prepared
    spread, bases, arrangement = prepared.spread, prepared.bases, prepared.arrangement
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        optimum = prepared.optimum(_FIRST_COORDINATE, prepared.start)
        taken = np.zeros(len(optimum.estimates.coefficients))
        for _ in range(3):
            coordinate, problem, point = optimum.at
            if not RemlObjective(problem).cancellation(point) > _CANCELLING:
                break
            taken = taken - point.contrast[:-1]
            effects = np.column_stack([point.effects[:, :-1], point.effects @ point.contrast])
            anchor = _Anchor(taken, arrangement.unstacked(effects))
            about = sweep(partial(_summarise, factors, bases, errors, anchor), SerialSums.merge)
            prepared = prepared._replace(products_at=about.by_rho(factors, errors), anchor=effects)
            optimum = prepared.optimum(coordinate, point.covariance)

    (coordinate, problem, point), estimates, converged, beside = optimum
    cancellation = RemlObjective(problem).cancellation(point)
    if point.covariance.stretch > _LONGEST or not cancellation < _CANCELLING:
        return Refusal("exact")
    estimates = estimates._replace(coefficients=taken + estimates.coefficients)
    modes = arrangement.unstacked(point.effects @ point.contrast)
    shifts = arrangement.unstacked(point.effects[:, :-1])
    rho, sigma = prepared.rho_at(coordinate), float(estimates.sigma)
    own, crossed, _, _, within = prepared.products_at(rho)[0]
    groups = Groups.of(
        factors, spread, bases, own, crossed, point.covariance, modes, shifts, sigma, within
    )
    criterion = float(point.criterion)
    return RemlFit(
        criterion, estimates, groups, converged, problem, point, arrangement, rho, beside
    )
