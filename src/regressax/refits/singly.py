"""One of many data sets, fitted by the same engine as a call on it alone would use."""

import numpy as np

from regressax.arrays import Array, Numeric, namespace
from regressax.engines import small_samples
from regressax.engines.glm.fit import Maximum, maximise, survey
from regressax.engines.laplace.fit import LaplaceFit, fit_laplace
from regressax.engines.leastsq.solve import ROUNDING
from regressax.engines.penalised.algebra import block_diagonal, inverse_root
from regressax.engines.penalised.groups import Groups
from regressax.engines.reml.fit import fit_linear
from regressax.engines.separation import Separation
from regressax.families import Family
from regressax.model.model import Model
from regressax.model.rows import Refusal, Rows, in_memory
from regressax.parameters import MAIN

from .datasets import DataSets, Refitted, Setup
from .stacks import SINGULAR

Failure = str | Refusal
_SEPARATED = "separation: no finite estimate exists"
_NOT_CONVERGED = "the search for the estimates did not converge"
_EXACT = "the fit is exact, which leaves no residual variance"


def describe(failure: Failure) -> str:
    if isinstance(failure, str):
        return failure
    causes = {
        "exact": _EXACT,
        "constant": _SEPARATED,
        "separated": _SEPARATED,
        "too_large": "too many crossed group effects",
    }
    return causes.get(failure.cause, "the rows cannot identify a group term")


def fit_alone(setup: Setup, data: DataSets) -> Refitted | Failure:
    """`data` is from `DataSets.one`, and the result too has no first axis."""
    scaled = data.x * np.sqrt(data.weights)
    sizes = np.linalg.svd(scaled, compute_uv=False)
    if len(data.y) < max(len(data.x), 1) or (sizes <= 1e-7 * sizes.max(initial=0)).any():
        return SINGULAR
    data = data._replace(codes=tuple(np.unique(c, return_inverse=True)[1] for c in data.codes))
    if not setup.family.is_normal:
        return _generalised(setup, setup.family, data)
    return _linear(setup, data)


def _linear(setup: Setup, data: DataSets) -> Refitted | Failure:
    y, x, weights = data.y - data.offset, data.x, data.weights
    whitener = inverse_root((x * weights) @ x.T)
    start = whitener.T @ (whitener @ (x @ (weights * y)))
    residuals, df = y - start @ x, len(y) - len(x)
    rss = weights @ residuals**2
    if not df or rss <= ROUNDING**2 * (weights @ y**2):
        return _EXACT
    if not setup.blocks:
        return least_squares(start, whitener, rss, len(y), np.log(weights).sum())

    rows = Rows(x, residuals, weights, data.codes, data.z)
    fit = fit_linear(in_memory(rows), data.factors(setup), setup.reml)
    if isinstance(fit, Refusal):
        return fit
    if not fit.converged:
        return _NOT_CONVERGED
    change, root, sigma, slopes, variances = fit.estimates
    relative, singular = _root_of(fit.groups), fit.groups.singular
    return Refitted(
        start + change, root @ root.T, slopes, variances, relative, sigma, fit.criterion, singular
    )


def least_squares(
    coefficients: Numeric, whitener: Numeric, rss: Numeric, rows: Numeric, log_weights: Numeric
) -> Refitted:
    """On NumPy or JAX. Its one variance parameter gives the residual degrees of freedom."""
    xp, df = namespace(whitener), rows - len(whitener)
    covariance = rss / df * whitener.T @ whitener
    criterion = rows * (1 + xp.log(2 * np.pi * rss / rows)) - log_weights
    spread, no_groups = xp.full((1, 1), 2 / df), xp.zeros((0, 0))
    sigma, singular = xp.sqrt(rss / df), xp.asarray(False)
    return Refitted(
        coefficients, covariance, covariance[None], spread, no_groups, sigma, criterion, singular
    )


def _generalised(setup: Setup, family: Family, data: DataSets) -> Refitted | Failure:
    if family.outcome == "ordered" and len(np.unique(data.y)) <= setup.own:
        return "a category of the rating has no rows"
    rows = Rows(data.x, data.y, data.weights, data.codes, data.z, data.trials, data.offset)
    model = Model.of(family, {MAIN: len(data.x)}, data.factors(setup), categories=setup.own + 1)
    found: LaplaceFit | Maximum | Refusal | Separation
    if setup.blocks:
        found = fit_laplace(rows, model)
    else:
        sweep, overview = survey(in_memory(rows), model)
        found = maximise(sweep, model, overview)
    if isinstance(found, Refusal | Separation):
        return found if isinstance(found, Refusal) else _SEPARATED
    if not found.converged:
        return _NOT_CONVERGED
    if isinstance(found, LaplaceFit):
        covariance, slopes, variances = small_samples.with_groups(found)
        relative, singular = _root_of(found.groups), found.groups.singular
        log_likelihood = found.log_likelihood
    else:
        scale, df = small_samples.scale_without_groups(
            model, rows.total_weight, found.totals.pearson
        )
        covariance = scale * found.root @ found.root.T
        slopes, variances = covariance[None], np.full((1, 1), 2 / df)
        relative, singular, log_likelihood = np.zeros((0, 0)), False, found.totals.log_likelihood
    lost = model.size - found.model.size
    parameters = np.pad(found.coefficients, (0, lost), constant_values=np.inf)
    covariance, slopes = (
        np.pad(covariance, (0, lost)),
        np.pad(slopes, [(0, 0), (0, lost), (0, lost)]),
    )
    return Refitted(
        parameters, covariance, slopes, variances, relative, 1.0, -2 * log_likelihood, singular
    )


def _root_of(groups: Groups) -> Array:
    return block_diagonal(groups.roots) / groups.sigma
