"""A fitted least-squares model, and the statistics that describe it as a whole."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.designs.matrix import Block, Design, require_response
from regressax.errors import RegressaxError, check_choice, check_fraction, warn
from regressax.leastsq.covariance import KINDS, Covariance, covariance
from regressax.leastsq.solve import Solution, require_float32_accuracy, solve, tolerances
from regressax.leastsq.triangle import triangulate
from regressax.runtime import Hardware

TIDY_COLUMNS = pd.Index(["estimate", "std_error", "lower", "upper", "statistic", "p_value"])


@dataclass(frozen=True, eq=False)
class Model:
    design: Design
    solution: Solution
    covariance: Covariance
    log_weights: float = 0.0
    """The sum of the logs of the positive weights, which the likelihood needs."""

    @property
    def root(self) -> Array:
        """The coefficients' covariance is this times its transpose."""
        root: Array = self.solution.to_coefficients @ self.covariance.root
        return root


def fit(design: Design, vcov: str | None, hardware: Hardware) -> Model:
    require_response(design.recipe.formula)
    kind = vcov if vcov is not None else "HC1" if design.cluster else "classical"
    check_choice("`vcov`", kind, KINDS)
    if design.cluster and kind not in ("HC0", "HC1"):
        if kind != "classical":
            raise RegressaxError(f"Clustered errors are HC1 or HC0, not {kind}. Leave `vcov` out.")
        kind = "HC1"

    triangle = triangulate(design, hardware)
    if hardware.dtype == np.float32:
        require_float32_accuracy(triangle, design.recipe.formula.intercept)
    solution = solve(triangle, design.nobs, tolerances(design.recipe))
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
    log_weights = design.reduce("Reading weights", _log_weights, np.add) if design.weights else 0
    return Model(design, solution, covariance(design, solution, kind), float(log_weights))


def _log_weights(block: Block) -> Any:
    weights = np.asarray(block.frame.weights)
    return np.log(weights[weights > 0]).sum()


def t_table(estimate: Array, std_error: Array, df: Any, level: float) -> list[Array]:
    """The `TIDY_COLUMNS`."""
    check_fraction("level", level)
    distinct, which = np.unique(df, return_inverse=True)
    margin = special.stdtrit(distinct, (1 + level) / 2)[which] * std_error
    with np.errstate(all="ignore"):
        t = estimate / std_error
    return [
        estimate,
        std_error,
        estimate - margin,
        estimate + margin,
        t,
        2 * special.stdtr(df, -np.abs(t)),
    ]


def coefficient_table(model: Model, level: float) -> pd.DataFrame:
    solution = model.solution
    std_error = np.linalg.norm(model.root, axis=1)
    table = np.transpose(t_table(solution.coefficients, std_error, solution.df_residual, level))
    table[solution.aliased] = np.nan
    return pd.DataFrame(table, pd.Index(model.design.columns, name="term"), TIDY_COLUMNS.copy())


def wald(values: Array, root: Array) -> float:
    """The F statistic that some estimates are all zero, or NaN if their covariance is singular."""
    if not len(values) or not np.isfinite(root).all():
        return np.nan
    if not root.any():
        return np.inf if values.any() else np.nan
    whitened, _, rank, _ = np.linalg.lstsq(root, values, rcond=1e-7)
    return float(whitened @ whitened / len(values)) if rank == len(values) else np.nan


def fit_statistics(model: Model) -> dict[str, float]:
    solution, intercept = model.solution, int(model.design.recipe.formula.intercept)
    n, df, rss = solution.nobs, solution.df_residual, np.float64(solution.rss)
    effects = solution.effects[intercept:]
    statistic = wald(effects, model.covariance.root[intercept:])
    with np.errstate(all="ignore"):
        r_squared = effects @ effects / (effects @ effects + rss) if len(effects) else 0.0
        log_lik = (model.log_weights - n * (np.log(2 * np.pi * rss / n) + 1)) / 2
    return {
        "nobs": n,
        "sigma": solution.sigma,
        "r_squared": r_squared,
        "df_residual": df,
        "adj_r_squared": 1 - (1 - r_squared) * (n - intercept) / df if df else np.nan,
        "f_statistic": statistic,
        "df_model": len(effects),
        "p_value": special.fdtrc(len(effects), df, statistic),
        "log_lik": log_lik,
        "aic": 2 * (solution.rank + 1) - 2 * log_lik,
        "bic": np.log(n) * (solution.rank + 1) - 2 * log_lik,
    }
