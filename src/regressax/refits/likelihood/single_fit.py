"""One of many data sets, fitted by the same engine as a call on it alone would use."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.engines import small_samples
from regressax.engines.dispersion import Pearson
from regressax.engines.glm.fit import maximise, survey
from regressax.engines.laplace.fit import LaplaceFit, fit_laplace
from regressax.engines.leastsq.solve import ROUNDING
from regressax.engines.penalised.algebra import block_diagonal, inverse_root
from regressax.engines.reml.fit import RemlFit, fit_linear
from regressax.engines.separation import Separation
from regressax.engines.small_samples import SmallSample
from regressax.frequentist.estimated import ASYMPTOTIC
from regressax.model.model import Model
from regressax.model.rows import Refusal, Rows, in_memory
from regressax.padding import pad
from regressax.refits.failures import (
    EXACT,
    NO_CATEGORY,
    NOT_CONVERGED,
    SEPARATED,
    SINGULAR,
    Failure,
)

from .analysis import Analysis
from .data_sets import Refits


class SingleFit(NamedTuple):
    refit: Refits
    """With no first axis."""
    mixed: RemlFit | LaplaceFit | None = None


def fit_alone(analysis: Analysis, rows: Rows) -> SingleFit | Failure:
    model = analysis.model
    pairs = zip(model.factors, rows.codes, strict=True)
    model = model._replace(factors=tuple(f._replace(levels=c.max(initial=0) + 1) for f, c in pairs))
    formulas = (one.columns(rows) for one in model.predictors if one.has_formula)
    if not len(rows.y) or not all(_has_rank(x * np.sqrt(rows.weights)) for x in formulas):
        return SINGULAR
    if analysis.is_linear_model:
        return _linear(analysis, model, rows)
    if model.family.outcome == "ordered" and len(np.unique(rows.y)) <= model.predictors[-1].size:
        return NO_CATEGORY
    return (_with_groups if model.factors else _without_groups)(analysis, model, rows)


def _has_rank(x: Array) -> bool:
    sizes = np.linalg.svd(x, compute_uv=False)
    return np.count_nonzero(sizes > 1e-7 * sizes.max(initial=0)) == len(x)


def _linear(analysis: Analysis, model: Model, rows: Rows) -> SingleFit | Failure:
    y, x, weights = rows.y - rows.offset, rows.x, rows.weights
    whitener = inverse_root((x * weights) @ x.T)
    start = whitener.T @ (whitener @ (x @ (weights * y)))
    residuals, n, df = y - start @ x, len(y), len(y) - len(x)
    if not df or (rss := weights @ residuals**2) <= ROUNDING**2 * (weights @ y**2):
        return EXACT
    if not model.factors:
        log_lik = (np.log(weights).sum() - n * (1 + np.log(2 * np.pi * rss / n))) / 2
        coefficients = np.append(start, np.log(rss / df) / 2)
        matrix = rss / df * whitener.T @ whitener
        errors = SmallSample(matrix, matrix[None], np.full((1, 1), 2 / df))  # which gives that df
        return SingleFit(Refits(coefficients, *errors, np.zeros((0, 0)), log_lik))

    fit = fit_linear(in_memory(rows._replace(y=residuals)), model.factors, analysis.reml)
    if isinstance(fit, Refusal) or not fit.converged:
        return fit if isinstance(fit, Refusal) else NOT_CONVERGED
    estimates = fit.estimates._replace(coefficients=start + fit.estimates.coefficients)
    root = block_diagonal(fit.groups.roots)
    return SingleFit(Refits.of_linear(estimates, root, fit.criterion, analysis.tests), fit)


def _errors(
    analysis: Analysis, root: Array, adjusted: Callable[..., SmallSample], *arguments: Any
) -> SmallSample:
    if analysis.tests in (None, ASYMPTOTIC):
        return SmallSample(root @ root.T, np.zeros(()), np.zeros(()))
    return adjusted(*arguments)


def _without_groups(analysis: Analysis, model: Model, rows: Rows) -> SingleFit | Failure:
    sweep, overview = survey(in_memory(rows), model)
    fit = maximise(sweep, model, overview)
    if isinstance(fit, Separation) or not fit.converged:
        return SEPARATED if isinstance(fit, Separation) else NOT_CONVERGED
    errors = _errors(
        analysis, fit.root, small_samples.without_groups, sweep, fit, rows.total_weight
    )
    coefficients = pad(fit.coefficients, model.size, fill=np.inf)
    return SingleFit(Refits(coefficients, *errors, np.zeros((0, 0)), fit.totals.log_likelihood))


def _with_groups(analysis: Analysis, model: Model, rows: Rows) -> SingleFit | Failure:
    fit = fit_laplace(rows, model, analysis.quadrature)
    if not isinstance(fit, LaplaceFit):
        return fit if isinstance(fit, Refusal) else SEPARATED
    if not fit.converged:
        return NOT_CONVERGED
    pearson = Pearson.given_groups(fit.state)
    errors = _errors(analysis, fit.root, small_samples.with_groups, fit, pearson)
    coefficients = pad(fit.coefficients, model.size, fill=np.inf)
    root, log_lik = block_diagonal(fit.groups.roots), fit.log_likelihood
    return SingleFit(Refits(coefficients, *errors, root, log_lik), fit)
