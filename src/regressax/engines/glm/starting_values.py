"""Where the search for the maximum likelihood begins."""

import operator
from functools import partial

import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError
from regressax.model.model import Model, weighted_products
from regressax.model.predictor import Predictor
from regressax.model.rows import Rows, Sweep, in_memory

from .passes import Overview

_GRID = np.arange(-6.0, 15)
"""Around a parameter's own `start`, on the scale of its link."""
_GRID_ROWS = 2000


def starting_values(sweep: Sweep[Rows], model: Model, overview: Overview) -> Array:
    """Least squares on the scale of the link, then the best value on a grid for each parameter."""
    if model.family.outcome == "ordered":
        return _of_rating(sweep, model, overview)
    coefficients = np.zeros(model.size)
    coefficients[model.main.coefficients] = _solved(sweep, partial(_first_equations, model))
    for predictor in model.predictors[1:]:
        typical = _typical(model, overview, coefficients, predictor)
        coefficients[predictor.coefficients] = typical * constant(sweep, predictor)
    if not _is_possible(model, overview, coefficients):  # as can happen under a bounded link
        shares = np.concatenate([rows.y / rows.trials for rows in overview.sample])
        middle = model.family.link.apply(np.nanmean(shares))
        coefficients[model.main.coefficients] = middle * constant(sweep, model.main)
    for predictor in model.predictors[1:]:
        candidates, values = on_grid(sweep, model, overview, coefficients, predictor)
        coefficients = candidates[np.argmax(values)]
    return coefficients


@np.errstate(all="ignore")
def _is_possible(model: Model, overview: Overview, coefficients: Array) -> bool:
    kernels = (model.kernel(rows, model.etas(rows, coefficients)) for rows in overview.sample)
    return not any(np.isnan(kernel).any() for kernel in kernels)


def _solved(sweep: Sweep[Rows], equations: partial[Array]) -> Array:
    total = sweep(equations, operator.add)
    return np.linalg.lstsq(total[:, :-1], total[:, -1])[0]


def _normal_equations(x: Array, weight: Array, y: Array) -> Array:
    """[X'WX X'Wy]."""
    return np.column_stack([weighted_products(x, weight, x), x @ (weight * y)])


def _first_equations(model: Model, rows: Rows) -> Array:
    eta = model.family.first_guess(rows.response)
    weight = rows.weighted(np.ones(len(eta)))
    if not model.family.parameters:
        weight = np.abs(model.partials(rows, [eta], [(0, 0)])[0, 0])
    return _normal_equations(model.main.columns(rows), weight, eta - rows.offset)


def _of_rating(sweep: Sweep[Rows], model: Model, overview: Overview) -> Array:
    """The categories' own shares, with as much of any offset undone as the columns can."""
    assert overview.pooled is not None
    counts = overview.pooled.weights
    if len(counts) <= model.predictors[-1].size or not counts.all():
        raise RegressaxError("A rating needs two or more categories, and rows in each of them.")
    *coefficients, middle = _solved(sweep, partial(_offset_equations))
    shares = np.cumsum(counts)[:-1] / counts.sum()
    return np.concatenate([np.negative(coefficients), model.family.link.apply(shares) + middle])


def _offset_equations(rows: Rows) -> Array:
    ones = np.ones(len(rows.y))
    return _normal_equations(np.vstack([rows.x, ones]), ones, rows.offset * ones)


def constant(sweep: Sweep[Rows], predictor: Predictor) -> Array:
    """The coefficients that come nearest to making a predictor 1 in every row."""
    return _solved(sweep, partial(_constant_equations, predictor))


def _constant_equations(predictor: Predictor, rows: Rows) -> Array:
    ones = np.ones(len(rows.y))
    return _normal_equations(predictor.columns(rows), ones, ones)


def _typical(model: Model, overview: Overview, coefficients: Array, predictor: Predictor) -> float:
    (parameter,) = (one for one in model.family.parameters if one.name == predictor.name)
    unit = noise_unit(model, overview, coefficients) if parameter.is_scale else 1
    y = np.concatenate([rows.y for rows in overview.sample])
    return float(parameter.link.apply(model.family.typical(parameter, y) * unit))


def noise_unit(model: Model, overview: Overview, coefficients: Array) -> float:
    """The natural unit of the main predictor: 1, or the residuals' size if it has any units."""
    if not model.family.link.has_units:
        return 1.0
    residuals = [
        model.family.first_guess(rows.response) - model.etas(rows, coefficients)[0]
        for rows in overview.sample
    ]
    return float(np.abs(np.concatenate(residuals)).mean()) or 1.0


def on_grid(
    sweep: Sweep[Rows], model: Model, overview: Overview, coefficients: Array, predictor: Predictor
) -> tuple[Array, Array]:
    """Coefficients that put one parameter at each point of a grid, and their log likelihoods."""
    candidates = np.tile(coefficients, (len(_GRID), 1))
    grid = _typical(model, overview, coefficients, predictor) + _GRID
    candidates[:, predictor.coefficients] = np.outer(grid, constant(sweep, predictor))
    stride = overview.rows // (overview.stride * _GRID_ROWS) + 1

    def log_likelihoods(rows: Rows) -> Array:
        few = rows.part(slice(None, None, stride))
        etas = list(model.etas(few, coefficients))
        etas[model.predictors.index(predictor)] = grid[:, None]
        return model.log_likelihood(few, etas).sum(axis=1)

    with np.errstate(all="ignore"):
        values = in_memory(*overview.sample)(log_likelihoods, operator.add)
    return candidates, np.where(np.isnan(values), -np.inf, values)
