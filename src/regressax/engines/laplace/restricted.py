"""REML for any family: Laplace's approximation with the coefficients integrated out too.

They become the effects of one more factor, with one level and a prior that is as good as flat. What
is left to search over is the variances, and any of the family's parameters that have no formula.
That is mgcv's criterion (Wood, 2011; Wood, Pya and Saefken, 2016).
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from regressax.arrays import Array
from regressax.engines.penalised.basis import Spread
from regressax.engines.penalised.covariance import RelativeCovariance
from regressax.engines.penalised.layout import Arrangement, arrange
from regressax.engines.penalised.products import Tally, cells
from regressax.engines.penalised.smoothing import Smoothing
from regressax.engines.separation import Separation
from regressax.model.model import Model, up_to_second
from regressax.model.rows import GroupingFactor, Refusal, Rows, block_sizes
from regressax.threads import one_blas_thread

from .fit import LaplaceFit, by_laplace, groups_at, is_separated
from .objective import MarginalLikelihood
from .problem import Crossing, LaplaceStart, prepare


class RestrictedFit(NamedTuple):
    fit: LaplaceFit
    """Its last factor holds the coefficients of all the formulas."""
    arrangement: Arrangement
    log_likelihood: float
    """The restricted one, in the given X."""


def have_formulas(model: Model) -> Array:
    """Which coefficients are those of a formula."""
    return np.array([one.has_formula for one in model.predictors for _ in range(one.size)], bool)


@one_blas_thread()
def fit_restricted(rows: Rows, model: Model) -> RestrictedFit | Refusal | Separation:
    start = prepare(rows, model)
    if not isinstance(start, LaplaceStart):
        return start
    moved = _with_coefficients_as_effects(start)
    if isinstance(moved, Refusal):
        return moved
    start, objective = moved
    with np.errstate(all="ignore"):
        point, hessian, converged, _ = by_laplace(objective, start)
        groups = groups_at(start, point)
    if is_separated(point, groups.mean_variances[:-1].sum()):
        return Refusal("separated", int(groups.mean_variances[:-1].argmax()))
    fit = LaplaceFit(point, hessian, groups, 1, bool(converged and np.isfinite(point.criterion)))
    flat = groups.factors[-1]
    lengths = flat.working_root.diagonal()
    of_prior = np.sum((flat.working_modes / lengths) ** 2 + np.log(2 * np.pi * lengths**2))
    return RestrictedFit(fit, start.crossing.arrangement, fit.log_likelihood + of_prior / 2)


def _with_coefficients_as_effects(
    start: LaplaceStart,
) -> tuple[LaplaceStart, MarginalLikelihood] | Refusal:
    model, rows = start.crossing.model, start.crossing.rows
    is_moved, width = have_formulas(model), len(rows.x)
    factors = [*model.factors, GroupingFactor(1, (1,) * width, flat=width)]
    targets = [*model.targets, [name for name, size in model.widths.items() for _ in range(size)]]
    categories = model.predictors[-1].size + 1
    without = Model.of(model.family, dict.fromkeys(model.widths, 0), factors, targets, categories)
    rows = rows._replace(codes=[*rows.codes, np.zeros(len(rows.y), np.intp)], z=[*rows.z, rows.x])
    met = cells(factors, rows.codes)
    arrangement = arrange(factors, [Tally(keys, keys) for keys, _ in met])
    if isinstance(arrangement, Refusal):
        return arrangement

    etas = model.etas(rows, start.coefficients)
    partials = model.partials(rows, etas, up_to_second(model.arguments))
    information = np.abs(model.information(rows, partials).diagonal()[is_moved])
    flat, old = Smoothing.first(factors[-1:], information).flat, start.covariance
    smoothing = old.smoothing or Smoothing.first(model.factors, old.errors)
    smoothing = smoothing._replace(
        penalties=np.pad(smoothing.penalties, [(0, 0), (0, width)]),
        flat=np.append(smoothing.flat, flat),
    )
    root, errors = linalg.block_diag(old.root, np.diag(flat)), np.append(old.errors, flat)
    covariance = RelativeCovariance.of(block_sizes(factors), root, errors, smoothing)

    crossing, layout = Crossing(without, rows, met, arrangement), arrangement.layout
    own = layout.by_factor[-1].effects
    effects, step_sizes = np.zeros((layout.size, 1)), np.ones((layout.size, 1))
    effects[own, 0], step_sizes[own, 0] = start.coefficients[is_moved], flat * np.sqrt(information)
    problem, units = crossing.problem._replace(step_sizes=step_sizes), start.units[~is_moved]
    spread = Spread(*start.spread[:2], (*start.spread.triangles, np.zeros((width, width))))
    bases = (*start.bases, np.eye(width))
    moved = LaplaceStart(spread, bases, crossing, covariance, start.coefficients[~is_moved], units)
    return moved, MarginalLikelihood(problem, units, start=effects)
