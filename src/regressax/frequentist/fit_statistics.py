"""The statistics that describe a fit as a whole."""

import numpy as np

from regressax.designs.matrix import require_response
from regressax.engines.penalised.groups import Groups
from regressax.inference.uncertain import JointTest

from .additive.record import Smoothed
from .engine_rows import row_count
from .estimated import Estimated
from .models.meta_analysis import cochrans_q


def statistics(model: Estimated) -> dict[str, float]:
    if model.design.recipe.formula.errors:
        return {"nobs": model.design.nobs, **model.criteria(), **cochrans_q(model)}
    serial = {} if model.rho is None else {"rho": model.rho}
    if isinstance(model, Smoothed):
        return _of_additive(model) | serial
    if model.groups:
        return _of_mixed(model, model.groups) | serial
    return _of_least_squares(model) if model.is_linear_model else _of_generalised(model)


def overall_test(model: Estimated) -> JointTest:
    """That every coefficient of a linear model but the intercept is zero."""
    slopes = np.eye(model.solution.rank)[model.design.recipe.slopes.start :]
    return model.covariance.wald(slopes @ model.coordinates, slopes)


def _of_least_squares(model: Estimated) -> dict[str, float]:
    solution, first_slope = model.solution, model.design.recipe.slopes.start
    n, df, test = solution.nobs, solution.df_residual, overall_test(model)
    explained = np.sum(solution.effects[first_slope:] ** 2)
    with np.errstate(all="ignore"):
        r_squared = explained / (explained + solution.rss) if test.df else 0.0
    return {
        "nobs": n,
        **model.constants,
        "r_squared": r_squared,
        "df_residual": df,
        "adj_r_squared": 1 - (1 - r_squared) * (n - first_slope) / df if df else np.nan,
        "f_statistic": test.statistic,
        "df_model": test.df,
        "p_value": test.p_value,
        **model.criteria(),
        "deviance": solution.rss,
    }


def _of_generalised(model: Estimated) -> dict[str, float]:
    return {
        "nobs": model.design.nobs,
        **model.criteria(),
        "deviance": model.adequacy.deviance,
        "df_residual": model.df_residual,
        "null_deviance": model.adequacy.null_deviance,
        "df_null": model.df_residual + _slopes(model),
        "pearson_ratio": pearson_ratio(model),
        **model.constants,
    }


def _of_additive(model: Smoothed) -> dict[str, float]:
    design, solution = model.design, model.solution
    found = {
        "nobs": design.nobs,
        **model.constants,
        "edf": model.edf,
        "df_residual": model.df_residual,
    }
    if not model.is_linear_model:
        return found | model.criteria() | {"pearson_ratio": pearson_ratio(model)}
    total = np.sum(solution.triangle.rows[1:, -1] ** 2)
    adjusted = 1 - model.sigma**2 * (design.nobs - 1) / total
    return found | {"adj_r_squared": float(adjusted)} | model.criteria()


def _slopes(model: Estimated) -> int:
    """How many coefficients the null model lacks."""
    recipe = model.design.recipe
    if model.design.outcome == "choices":
        return sum(len(own.slopes) for own in recipe.parameters.values())
    return model.solution.rank - recipe.slopes.start


def _of_mixed(model: Estimated, groups: Groups) -> dict[str, float]:
    nobs, shares = model.design.nobs, _shares_of_variance(model, groups)
    if model.is_linear_model:
        found = {"nobs": nobs, **model.constants, **model.criteria(), **shares}
    else:
        found = {"nobs": nobs, **model.criteria(), "deviance": -2 * model.log_lik, **shares}
        found |= {"pearson_ratio": pearson_ratio(model), **model.constants}
    return found | {"singular": groups.singular}


def pearson_ratio(model: Estimated) -> float:
    """It is near one if the family's variance is right."""
    df = model.df_residual + row_count(model.design) - model.design.nobs - model.adequacy.left_out
    return model.adequacy.pearson / df if df > 0 else np.nan


def _shares_of_variance(model: Estimated, groups: Groups) -> dict[str, float]:
    """Nakagawa and Schielzeth's R squared with Johnson's allowance for slopes, and the ICC."""
    solution = model.solution
    spread = solution.triangle.rows[1:, :-1] @ model.coefficients
    mean_square = spread @ spread / solution.triangle.r[0, 0] ** 2
    population = float(mean_square * solution.nobs / (solution.nobs - 1))
    between = float(groups.mean_variances.sum())
    residual = _residual_variance(model)
    total = population + between + residual
    return {
        "r_squared_marginal": population / total,
        "r_squared_conditional": (population + between) / total,
        "icc": between / (between + residual),
    }


def _residual_variance(model: Estimated) -> float:
    """Of an average row, on the scale of the link. There is none if a parameter has a formula."""
    design, family = model.design, model.family
    if model.is_linear_model:
        return model.sigma**2 / design.mean_weight
    if design.recipe.parameters:
        return np.nan
    if (latent := family.latent_variance()) is not None:
        return latent
    mean = design.profile.moments[require_response(design.recipe.formula).text].mean
    return float(family.variance_on_link(family.link.apply(mean), model.constants))
