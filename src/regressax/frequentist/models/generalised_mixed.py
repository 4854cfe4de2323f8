"""`glmer`: maximum likelihood for any family, with group effects."""

from typing import TypeVar

import numpy as np

from regressax.designs.matrix import Design, require_response
from regressax.engines import small_samples
from regressax.engines.dispersion import Pearson
from regressax.engines.laplace.fit import LaplaceFit, fit_laplace
from regressax.engines.penalised.axes import curved_root
from regressax.engines.separation import Separation
from regressax.errors import RegressaxError, warn
from regressax.families import Family
from regressax.frequentist import grouped
from regressax.frequentist.basis import solve_design, solve_own_formulas
from regressax.frequentist.checks.separated import refuse_unbounded, require_choices, separated
from regressax.frequentist.engine_rows import RowReader
from regressax.frequentist.estimated import ASYMPTOTIC, Adequacy, Estimated
from regressax.frequentist.spread_errors import SpreadErrors
from regressax.inference.covariance import Covariance
from regressax.inference.freedom import Fixed, Satterthwaite
from regressax.model.describe import family_for
from regressax.model.rows import Refusal

T = TypeVar("T")


def row_reader(design: Design, family: Family, function: str) -> RowReader:
    if not design.in_memory:
        raise RegressaxError(
            f"{function} needs every row in memory, so it does not take Dask data. Call .compute() "
            "on the formula's columns, or use glm with `cluster`."
        )
    require_choices(design)
    return RowReader(family, solve_design(design), solve_own_formulas(design))


def or_refused(found: T | Refusal | Separation, design: Design, reader: RowReader) -> T:
    if isinstance(found, Separation):
        raise separated(found, design, reader)
    if isinstance(found, Refusal):
        raise grouped.refused(found, design)
    return found


def warn_of_failure(design: Design) -> None:
    refuse_unbounded(design)
    warn(grouped.NOT_CONVERGED)


def fit_glmer(design: Design, family: Family, tests: str, quadrature: int | None) -> Estimated:
    require_response(design.recipe.formula)
    family = family_for(design, family)
    reader = row_reader(design, family, "glmer")
    model = reader.model(design)
    found = or_refused(fit_laplace(reader(design.whole), model, quadrature), design, reader)
    if not found.converged:
        warn_of_failure(design)

    pearson = Pearson.given_groups(found.state)
    return Estimated(
        design,
        found.model.family,
        reader.solution,
        found.coefficients,
        _covariance(found, tests, pearson),
        found.log_likelihood,
        is_linear_model=False,
        groups=found.groups,
        converged=found.converged,
        tests=tests,
        quadrature=found.points,
        limit_of=None if found.model == model else family,
        own_solutions=reader.own_solutions,
        spread_errors=_spread_errors(found),
        adequacy=Adequacy(
            pearson.statistic, pearson.is_too_much_for(family), left_out=pearson.left_out
        ),
    )


def _covariance(found: LaplaceFit, tests: str, pearson: Pearson) -> Covariance:
    if tests == ASYMPTOTIC or not found.converged:
        return Covariance(found.root, Fixed(np.inf))
    adjusted = small_samples.with_groups(found, pearson)
    return Covariance(np.linalg.cholesky(adjusted.covariance), Satterthwaite(*adjusted))


def _spread_errors(found: LaplaceFit) -> SpreadErrors:
    """The errors in the spreads s are -H_ss^-1 H_sc times the coefficients', plus their own."""
    directions = found.state.directions
    k = len(directions)
    root = np.sqrt(2) * curved_root(found.hessian[:k, :k])
    regression = -root @ root.T @ found.hessian[:k, k:] / (2 * found.state.objective.units)
    moves = np.hstack([regression, root])
    return SpreadErrors(np.tensordot(moves.T, directions, 1), np.zeros(k))
