"""`lmer`: a linear mixed model, by REML or maximum likelihood."""

from functools import partial

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Block, Design, require_response
from regressax.engines.leastsq.solve import Solution
from regressax.engines.reml.criterion import in_log_variance
from regressax.engines.reml.fit import RemlFit, fit_linear
from regressax.engines.reml.kenward_roger import kenward_roger
from regressax.engines.reml.objective import NUDGE
from regressax.engines.reml.serial import INDEPENDENT
from regressax.errors import warn
from regressax.families import GAUSSIAN
from regressax.frequentist import grouped
from regressax.frequentist.basis import solve_design
from regressax.frequentist.engine_rows import linear_rows, sweep_of
from regressax.frequentist.estimated import (
    ASYMPTOTIC,
    KENWARD_ROGER,
    SMALL_SAMPLE,
    Estimated,
    log_volume,
)
from regressax.frequentist.serial import require_plain_errors, serial_sweep
from regressax.frequentist.spread_errors import SpreadErrors
from regressax.inference.covariance import Covariance
from regressax.inference.freedom import Fixed, KenwardRoger, Satterthwaite
from regressax.inference.variances import matrix_root
from regressax.model.describe import factors_of, family_for
from regressax.model.rows import NO_EFFECTS, Refusal, Rows, with_no_effects

from .meta_analysis import knapp_hartung


def fit_mixed(design: Design, reml: bool, tests: str = SMALL_SAMPLE) -> Estimated:
    require_response(design.recipe.formula)
    solution = solve_design(design)
    found = run_reml(design, solution, reml)
    return Estimated(
        design,
        family_for(design, GAUSSIAN),
        solution,
        solution.effects + found.estimates.coefficients,
        _covariance(found, design, solution, tests),
        -found.criterion / 2 - (log_volume(solution) if reml else 0),
        is_linear_model=True,
        groups=found.groups,
        reml=reml,
        converged=found.converged,
        tests=tests,
        spread_errors=_spread_errors(found),
        rho=found.rho if design.recipe.formula.autoregression else None,
    )


def run_reml(
    design: Design, solution: Solution, reml: bool, subspace: Array | None = None
) -> RemlFit:
    """The engine is given Q and the least-squares residuals, so no offset or unit can matter.

    `subspace` is a basis of the part of Q to fit. By default, all of it.
    """
    read, factors = partial(_projected, solution, subspace), factors_of(design.recipe)
    sweep, errors = sweep_of(design, read), INDEPENDENT
    if design.recipe.formula.autoregression:
        sweep, errors = serial_sweep(design, read)
    is_known = bool(design.recipe.formula.errors)
    found: RemlFit | Refusal = Refusal("exact")
    if not solution.is_perfect:
        found = fit_linear(sweep, factors or [NO_EFFECTS], reml, is_known, errors)
    if isinstance(found, Refusal):
        raise grouped.refused(found, design)
    if not found.converged:
        warn(grouped.NOT_CONVERGED)
    return found


def _projected(solution: Solution, subspace: Array | None, block: Block) -> Rows:
    x, residuals = solution.project(block.columns, block.frame.target)
    if subspace is None:
        rows = linear_rows(block, x, residuals)
        return rows if rows.z else with_no_effects(rows)
    outside = solution.effects - subspace @ (subspace.T @ solution.effects)
    return linear_rows(block, subspace.T @ x, residuals + outside @ x)


def _covariance(found: RemlFit, design: Design, solution: Solution, tests: str) -> Covariance:
    _, root, _, slopes, parameter_covariance = found.estimates
    if tests == ASYMPTOTIC:
        return Covariance(root, Fixed(np.inf))
    if tests == KENWARD_ROGER:
        require_plain_errors(design, "Kenward-Roger tests")
        adjusted, slopes, parameter_covariance = kenward_roger(found)
        freedom = KenwardRoger(root @ root.T, slopes, parameter_covariance)
        return Covariance(np.linalg.cholesky(adjusted), freedom)
    if design.recipe.formula.errors:
        return knapp_hartung(found, design, solution)
    return Covariance(root, Satterthwaite(root @ root.T, slopes, parameter_covariance))


def _spread_errors(found: RemlFit) -> SpreadErrors:
    """The last parameter is the log of sigma^2 over its profiled value, which the others move."""
    layout, root = found.state.system.layout, matrix_root(found.estimates.parameter_covariance)
    directions = found.state.covariance.directions(layout.blocks)
    in_root = np.tensordot(root[: len(directions)].T, directions, 1)
    if found.problem.sigma_is_known:
        return SpreadErrors(in_root, np.zeros(len(root)))
    in_rho = [np.log(found.beside.state.rss / found.state.rss) / NUDGE] if found.beside else []
    slopes = np.concatenate([in_log_variance(layout, found.state), in_rho, [1]])
    return SpreadErrors(in_root, slopes @ root / 2)
