"""`lm`: a linear model by least squares."""

from functools import partial

import numpy as np

from regressax.designs.matrix import Block, Design, require_response
from regressax.engines.leastsq.solve import Solution
from regressax.errors import warn
from regressax.families import GAUSSIAN
from regressax.formula.tree import Name
from regressax.frequentist.basis import solve_design
from regressax.frequentist.estimated import Estimated
from regressax.frequentist.robust import Sandwich, ScoreRows, check_kind
from regressax.inference.covariance import Covariance
from regressax.inference.freedom import Fixed
from regressax.runtime import Hardware


def fit_linear(design: Design, vcov: str | None, hardware: Hardware) -> Estimated:
    require_response(design.recipe.formula)
    check_kind(vcov, design.cluster)
    solution = solve_design(design, hardware)
    if not solution.df_residual:
        warn(
            f"{design.nobs} rows are fitted exactly by {solution.rank} coefficients. With no "
            "residual degrees of freedom, errors, intervals and tests are undefined (NaN). Use "
            "fewer terms or more rows, or brm with proper priors."
        )
    elif solution.is_perfect:
        warn(
            "The fit is perfect to rounding error, so its errors and tests mean nothing. "
            "Check whether the response is constant, or was computed from the predictors."
        )
    log_weights = (
        design.reduce("Reading weights", _log_weights, float.__add__) if design.weights else 0
    )
    log_lik = maximum_log_lik(solution, float(log_weights))
    errors = covariance(design, solution, vcov)
    return Estimated(design, GAUSSIAN, solution, solution.effects, errors, log_lik, True)


def maximum_log_lik(solution: Solution, log_weights: float) -> float:
    """`log_weights` is the sum of the logs of the positive weights."""
    if not solution.rss:
        return np.inf
    variance = solution.rss / solution.nobs
    return float(log_weights - solution.nobs * (1 + np.log(2 * np.pi * variance))) / 2


def covariance(design: Design, solution: Solution, kind: str | None) -> Covariance:
    df = solution.df_residual
    if not df or (kind in (None, "classical") and not design.cluster):
        return Covariance(solution.sigma * np.eye(solution.rank), Fixed(df))
    usual = design.profile.moments[Name(design.weights).text].mean if design.weights else 1.0
    sandwich = Sandwich(design, partial(weighted_rows, solution, usual), solution.rank, df)
    return sandwich.by_cluster(kind) if design.cluster else sandwich.by_row(str(kind))


def weighted_rows(solution: Solution, usual_weight: float, block: Block) -> ScoreRows:
    """A block's rows of Q and its residuals, with the weights applied."""
    q, residuals = solution.project(block.columns, block.frame.target)
    if (weights := block.frame.weights) is None:
        return ScoreRows(q, residuals)
    return ScoreRows(q * np.sqrt(weights), residuals * np.sqrt(weights), weights / usual_weight)


def _log_weights(block: Block) -> float:
    weights = block.frame.precision
    return float(np.log(weights[weights > 0]).sum())
