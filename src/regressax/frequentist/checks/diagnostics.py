"""Residuals, influence and collinearity."""

import operator

import numpy as np
import pandas as pd

from regressax.arrays import Array, factor_of
from regressax.designs.matrix import Block
from regressax.engines.leastsq.clusters import FULL_LEVERAGE
from regressax.engines.penalised.groups import Groups
from regressax.errors import RegressaxError, warn
from regressax.frequentist.estimated import Estimated
from regressax.words import listing

from .residuals import augment_linear, in_units_of_noise, linear_residuals


def row_measures(model: Estimated) -> tuple[Array, Array, Array]:
    """Each complete row's residual, leverage and weight."""
    design, solution = model.design, model.solution
    design.require_rows()

    def measure(block: Block) -> list[Array]:
        q, residuals = solution.project(block.columns, block.frame.target)
        weights = block.frame.precision
        return [np.array([residuals, weights * np.einsum("ij,ij->j", q, q), weights])]

    residuals, leverage, weights = np.hstack(
        design.reduce("Finding residuals", measure, operator.iadd)
    )
    return residuals, np.where(leverage > FULL_LEVERAGE, 1, leverage), weights


def residual_quartiles(model: Estimated) -> Array:
    """The least, quartiles and greatest of the weighted residuals."""
    residuals, _, weights = row_measures(model)
    return np.quantile(residuals * np.sqrt(weights), [0, 0.25, 0.5, 0.75, 1])


def augment(model: Estimated) -> pd.DataFrame:
    solution = model.solution
    residuals, leverage, weights = row_measures(model)
    df = solution.df_residual
    if df and (alone := model.design.index[leverage == 1]).size:
        warn(
            f"The rows {listing(alone)} have leverage 1: each has a coefficient to itself, so its "
            "standardised residual and Cook's distance are undefined (NaN)."
        )
    with np.errstate(all="ignore"):
        free = np.where((leverage < 1) & (weights > 0), 1 - leverage, np.nan)
        standardised = residuals * np.sqrt(weights / free) / solution.sigma
        studentised = standardised * np.sqrt((df - 1) / np.maximum(df - standardised**2, 0))
        columns = {
            "fitted": model.design.frame.y - residuals,
            "residual": residuals,
            "std_residual": standardised,
            "student_residual": studentised if df > 1 else np.nan,
            "leverage": leverage,
            "cooks_d": standardised**2 * leverage / (free * solution.rank),
        }
    return pd.DataFrame(columns, model.design.index)


def augment_mixed(model: Estimated, fitted: Groups) -> pd.DataFrame:
    """Leverage and Cook's distance take the variances as known, as lme4's do."""
    if model.rho is not None:
        return augment_linear(model)
    design, residuals = model.design, linear_residuals(model)
    scaled = in_units_of_noise(model, residuals)

    def variance(block: Block) -> list[Array]:
        groups = block.group_rows()
        q = model.solution.project(block.columns, block.frame.y)[0]
        codes = [g.codes for g in groups]
        z = [g.columns for g in groups]
        return [fitted.prediction_variances(model.covariance.root, q, codes, z)]

    variances = np.concatenate(design.reduce("Finding leverages", variance, operator.iadd))
    leverage = design.frame.precision * variances / fitted.sigma**2
    free = np.where((leverage < FULL_LEVERAGE) & (design.frame.precision > 0), 1 - leverage, np.nan)
    columns = {
        "fitted": design.frame.y - residuals,
        "residual": residuals,
        "std_residual": scaled / np.sqrt(free),
        "leverage": leverage,
        "cooks_d": (scaled / free) ** 2 * leverage / model.solution.rank,
    }
    return pd.DataFrame(columns, design.index)


def variance_inflation(model: Estimated) -> pd.DataFrame:
    """Fox and Monette's generalised factor, which is the usual one for a term of one column.

    Beyond least squares it is from the coefficients' covariance, as in car.
    """
    recipe, solution = model.design.recipe, model.solution
    if model.design.outcome == "choices":
        raise RegressaxError("Each category has its own inflation. Use lm with the same terms.")
    if recipe.smooths:
        raise RegressaxError("A smooth has no variance inflation. Use lm with the same predictors.")
    if solution.aliased.any():
        aliased = np.array(recipe.columns)[solution.aliased].tolist()
        raise RegressaxError(f"Inflation is infinite, as {listing(aliased)} is aliased. Remove it.")
    if not recipe.formula.intercept:
        raise RegressaxError("Variance inflation needs a model with an intercept. Add one.")
    slopes = solution.triangle.rows[1:, 1:-1]
    inverse = solution.to_coefficients[1:]
    if (model.groups or not model.is_linear_model) and len(inverse):
        rows = model.parameters.positions("b")[-len(inverse) :]
        inverse = factor_of((model.uncertain.loadings[rows] @ model.covariance.root).T).T
        slopes = np.linalg.inv(inverse)

    def log_volume(columns: Array) -> float:
        return float(2 * np.log(np.abs(np.diag(factor_of(columns)))).sum())

    terms = recipe.terms[1:]
    own = [np.array(term.columns) - 1 for term in terms]
    gvif = np.exp([log_volume(slopes[:, c]) + log_volume(inverse[c].T) for c in own])
    df = np.array([len(columns) for columns in own])
    return pd.DataFrame(
        {"vif": gvif, "df": df, "se_inflation": gvif ** (1 / (2 * df))},
        pd.Index([term.label for term in terms], name="term"),
    )
