"""The residuals of a fit of any family, given its fitted group effects."""

import operator

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.designs.matrix import Block
from regressax.designs.series import series_of
from regressax.engines.glm.passes import expected_weight, pearson_residuals
from regressax.engines.leastsq.clusters import FULL_LEVERAGE
from regressax.frequentist.estimated import Estimated
from regressax.model.autoregression import innovations
from regressax.model.model import Etas, Model
from regressax.model.rows import Rows

_EDGE = 1e-15


def fitted_etas(fit: Estimated, rows: Rows) -> Etas:
    """Of some rows from `fit.reader`."""
    return fit.model.etas(rows, fit.estimate, [modes.T for modes in fit.modes])


def working_rows(model: Model, rows: Rows, etas: Etas, j: int = 0) -> Rows:
    """A predictor's rows as IRLS has them: x * weights * y are its coefficients' scores."""
    partials = model.partials(rows, etas, [(j,), (j, j)])
    if j or (weights := expected_weight(model, rows, etas)) is None:
        weights = -partials[j, j]
    if (weights < 0).any():  # in heavy tails, where only their mean is a precision
        weights = rows.weighted(np.full(len(weights), weights.sum() / rows.total_weight))
    residuals = np.divide(partials[j,], weights, out=np.zeros(len(rows.y)), where=weights > 0)
    x = model.predictors[j].columns(rows)
    return Rows(x, residuals, weights + 0 * residuals, rows.codes, rows.z)


def linear_residuals(fit: Estimated) -> Array:
    """Of each complete row of a linear model, from the fit of its own groups and any smooths."""
    solution, modes = fit.solution, fit.modes

    def measure(block: Block) -> list[Array]:
        q, residuals = solution.project(block.columns, block.frame.target)
        residuals = residuals - (fit.coordinates[: solution.rank] - solution.effects) @ q
        for own, (codes, z) in zip(modes, block.group_rows(), strict=True):
            residuals -= np.where(codes < 0, 0, np.einsum("nq,qn->n", own[codes], z))
        return [residuals]

    fit.design.require_rows()
    return np.concatenate(fit.design.reduce("Finding residuals", measure, operator.iadd))


def in_units_of_noise(fit: Estimated, residuals: Array) -> Array:
    """A linear model's residuals, less what any autocorrelation predicts of them."""
    scaled = residuals * np.sqrt(fit.design.frame.precision) / fit.sigma
    return scaled if fit.rho is None else innovations(series_of(fit.design), fit.rho, scaled)


def scaled_residuals(fit: Estimated) -> Array:
    """Of any family, such that they are standard normal if the model is right."""
    if not fit.is_linear_model:
        return augment(fit, seed=0).quantile_residual.to_numpy()
    scaled = in_units_of_noise(fit, linear_residuals(fit))
    return np.where(fit.design.frame.precision > 0, scaled, np.nan)


def augment_linear(fit: Estimated) -> pd.DataFrame:
    """For a linear model with smooths or autocorrelation."""
    design, residuals = fit.design, linear_residuals(fit)
    scaled = np.where(design.frame.precision > 0, in_units_of_noise(fit, residuals), np.nan)
    columns = {"fitted": design.frame.y - residuals, "residual": residuals, "std_residual": scaled}
    return pd.DataFrame(columns, design.index)


def augment(fit: Estimated, seed: int) -> pd.DataFrame:
    """A row for each complete row of the data.

    A quantile residual (Dunn and Smyth, 1996) is where a row's response falls among those that the
    model would simulate for it, as a normal score. Ties are broken at random, so if the model is
    right these are standard normal, however few values the response can take.
    """
    design, family, model = fit.design, fit.family, fit.model
    design.require_rows()
    rows = fit.reader.all_rows(design.whole)
    etas = fitted_etas(fit, rows)
    response, eta, own = rows.response, etas[0], model.own(etas)

    below, up_to = family.cdf_below(response, eta, own), family.cdf(response, eta, own)
    place = below + np.random.default_rng(seed).uniform(size=len(eta)) * (up_to - below)
    quantile = special.ndtri(np.clip(place, _EDGE, 1 - _EDGE))
    columns = {"quantile_residual": np.where(design.frame.precision > 0, quantile, np.nan)}
    fitted = family.mean(eta, own)
    if design.outcome == "choices":
        own_probability = fitted[rows.y.astype(int), np.arange(len(eta))]
        return pd.DataFrame({"fitted": own_probability} | columns, design.index)
    if design.outcome == "ordered":
        ranks = np.arange(1, len(design.recipe.outcomes) + 1)
        return pd.DataFrame({"fitted": ranks @ fitted} | columns, design.index)

    working, pearson = working_rows(model, rows, etas), pearson_residuals(model, rows, etas)
    shortfall = rows.weighted(family.saturated(response, own)) - model.kernel(rows, etas)
    with np.errstate(invalid="ignore"):
        residual = rows.y / rows.trials - fitted
    columns = {
        "fitted": fitted,
        "residual": residual,
        "pearson_residual": pearson,
        "deviance_residual": np.sign(working.y) * np.sqrt(2 * np.maximum(shortfall, 0)),
        **columns,
    }
    if not design.recipe.penalised:
        q = np.linalg.qr((working.x * np.sqrt(working.weights)).T).Q
        leverage = np.einsum("ij,ij->i", q, q)
        free = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
        scaled = working.y * np.sqrt(working.weights) / free
        columns |= {"leverage": leverage, "cooks_d": scaled**2 * leverage / len(working.x)}
    return pd.DataFrame(columns, design.index)
