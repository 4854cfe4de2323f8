"""Fit a model without group effects by maximum likelihood, from passes over the rows.

The criterion is -2 log likelihood, and its Hessian twice the observed information: see `Model`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from regressax.arrays import Array
from regressax.engines.newton import Optimum, Rounding, minimise
from regressax.engines.penalised.algebra import inverse_root
from regressax.engines.separation import Separation, SeparationProgram
from regressax.model.model import Model
from regressax.model.rows import Rows, Sweep, in_memory
from regressax.parameters import MAIN
from regressax.threads import one_blas_thread

from .passes import FinalTotals, Overview, Totals, added, measure
from .starting_values import noise_unit, on_grid, starting_values

T = TypeVar("T")

_USUAL_STEPS = 10
_EPSILON = float(np.finfo(float).eps)
_FLAT = 1e-5
_FAR = 12.0
"""On the scale of its link, a parameter this large has all but reached its limit."""


class Maximum(NamedTuple):
    model: Model
    """As fitted: the limit of the one that was asked for, where that fits best."""
    coefficients: Array
    totals: FinalTotals
    converged: bool

    @property
    def root(self) -> Array:
        """root @ root' is the coefficients' covariance, from the information alone."""
        return inverse_root(with_ends_held(self.model, self.totals.information)).T


class _State(NamedTuple):
    criterion: float
    coefficients: Array
    totals: Totals
    final: FinalTotals | None


class _Curvature(NamedTuple):
    gradient: Array
    information: Array


class _Deviance(NamedTuple):
    """The criterion as `minimise` takes it. It moves the first so many coefficients."""

    sweep: Sweep[Rows]
    model: Model
    overview: Overview
    units: Array
    """For each, a change that moves its predictor by about its natural unit."""

    @property
    def close_enough(self) -> float:
        """A step that the errors would not feel. More rows need fewer of their digits."""
        return 1e-7 * (1 + self.overview.rows / 1000)

    def at(self, coefficients: Array, is_final: bool = False) -> _State:
        each = partial(measure, self.model, coefficients, is_final, self.overview.has_dispersion)
        totals, final = self.sweep(each, added)
        return _State(-2 * totals.objective, coefficients, totals, final)

    def shifted(self, coefficients: Array, step: Array) -> Array:
        return coefficients + np.pad(self.units * step, (0, len(coefficients) - len(step)))

    def moved(self, point: _State, step: Array) -> _State:
        """Each step squares the error, so the pass after a short one is likely to be the last."""
        is_short = bool(step @ step < 10 * self.close_enough)
        return self.at(self.shifted(point.coefficients, step), is_short)

    def slope(self, point: _State) -> _Curvature:
        free = slice(len(self.units))
        information = point.totals.information[free, free] * np.outer(self.units, self.units)
        return _Curvature(-2 * point.totals.score[free] * self.units, 2 * information)

    def hessian(self, point: _State, slope: _Curvature) -> Array:
        return slope.information

    def rounding(self, point: _State) -> Rounding:
        unfelt = self.overview.rows * self.close_enough**2 / 20
        return Rounding(20 * _EPSILON * point.totals.magnitude + unfelt, 0)

    def finished(self, optimum: Optimum[_State]) -> Maximum:
        point = optimum.point
        final = point.final or self.at(point.coefficients, is_final=True).final
        assert final is not None
        last_step = optimum.remaining if optimum.converged else 0 * optimum.remaining
        return Maximum(
            self.model, self.shifted(point.coefficients, last_step), final, optimum.converged
        )


def natural_units(model: Model, overview: Overview, coefficients: Array) -> Array:
    """For each coefficient, a change that moves its predictor by about 1, or by the noise."""
    units = np.ones(model.size)
    for predictor in model.predictors:
        columns = np.hstack([predictor.columns(rows) for rows in overview.sample])
        if columns.any():
            units[predictor.coefficients] = np.sqrt(columns.size) / np.linalg.norm(columns)
    units[model.main.coefficients] *= noise_unit(model, overview, coefficients)
    return units


def survey(sweep: Sweep[Rows], model: Model) -> tuple[Sweep[Rows], Overview]:
    """The first pass, and the cheapest way to make the others."""
    family = model.family
    overview = sweep(partial(Overview.of, family), lambda a, b: a.merge(family, b))
    return (in_memory(*overview.sample) if overview.stride == 1 else sweep), overview


@one_blas_thread()
def maximise(sweep: Sweep[Rows], model: Model, overview: Overview) -> Maximum | Separation:
    if (limit := model.limit) is None:
        return _ascend(sweep, model, overview, _near_estimates(sweep, model, overview))
    best = maximise(sweep, limit, overview)
    if isinstance(best, Separation):
        return best
    for start in _off_the_limit(sweep, model, overview, best.coefficients):
        rival = _ascend(sweep, model, overview, start)
        if isinstance(rival, Maximum) and (
            rival.totals.log_likelihood > best.totals.log_likelihood + 1e-8
        ):
            best = rival
    return best


def _near_estimates(sweep: Sweep[Rows], model: Model, overview: Overview) -> Array:
    """With many rows, the estimates of a sample of them save most of the passes."""
    if overview.stride > 1:
        sample = in_memory(*overview.sample)
        start = starting_values(sample, model, overview)
        deviance = _Deviance(sample, model, overview, natural_units(model, overview, start))
        near = minimise(deviance, deviance.at(start), _USUAL_STEPS)
        if _is_finite(near, overview.rows // overview.stride):
            return near.point.coefficients
    return starting_values(sweep, model, overview)


def _ascend(
    sweep: Sweep[Rows], model: Model, overview: Overview, start: Array
) -> Maximum | Separation:
    deviance = _Deviance(sweep, model, overview, natural_units(model, overview, start))
    optimum = minimise(deviance, deviance.at(start), _USUAL_STEPS)
    if not _is_finite(optimum, overview.rows):
        if model.main.size and (separation := SeparationProgram(sweep, model).solve()):
            return separation
        optimum = minimise(deviance, optimum.point)
        if runs_off(model, optimum.hessian):
            optimum = optimum._replace(converged=False)
    return deviance.finished(optimum)


def with_ends_held(model: Model, information: Array) -> Array:
    """A parameter that is one number counts as known once it has run to an end of its range."""
    ends = [one.start for one in model.constants if abs(information[one.start, one.start]) < _FLAT]
    held = information.copy()
    held[ends] = held[:, ends] = 0
    held[ends, ends] = 1 / _EPSILON
    return held


def runs_off(model: Model, hessian: Array) -> bool:
    """Whether the criterion has gone flat in some coefficients of another parameter's formula."""
    is_other = [one.has_formula and one is not model.main for one in model.predictors]
    others = np.repeat(is_other, [one.size for one in model.predictors])
    return bool(np.linalg.eigvalsh(hessian[np.ix_(others, others)]).min(initial=1) < _FLAT)


def _is_finite(optimum: Optimum[_State], rows: int) -> bool:
    """A Newton step that moves no row's predictor far proves that the estimates are finite.

    It corrects the rows' scores to ones that sum to zero, with none changing its sign.
    """
    farthest = np.linalg.norm(optimum.remaining) * np.sqrt(rows)
    is_curved = np.linalg.eigvalsh(optimum.hessian).min(initial=np.inf) > _FLAT
    return bool(optimum.converged and is_curved and farthest < 0.5)


def _off_the_limit(
    sweep: Sweep[Rows], model: Model, overview: Overview, at_limit: Array
) -> list[Array]:
    """Starts for the last parameter: each peak on a grid, or else far out, if it rises from there.

    The limit can be a peak but not the highest, if large counts vary little and small ones much.
    """
    far, sample = np.append(at_limit, _FAR), in_memory(*overview.sample)
    candidates, values = on_grid(sample, model, overview, far, model.predictors[-1])
    rises = np.diff(values, prepend=-np.inf) > 0
    peaks = list(candidates[:-1][rises[:-1] & ~rises[1:]])
    if not peaks and sweep(partial(measure, model, far, False, False), added)[0].score[-1] < 0:
        return [far]
    return peaks


@one_blas_thread()
def null_deviance(
    sweep: Sweep[Rows], fit: Maximum, overview: Overview, has_intercept: bool
) -> float:
    """Of the model with the offset, any constant or thresholds, and other parameters as fitted."""
    full, outcome = fit.model, fit.model.family.outcome
    constants = list(full.widths)[1:] if outcome == "choices" else [MAIN] * (outcome != "ordered")
    widths = full.widths | {MAIN: 0} | dict.fromkeys(constants, int(has_intercept))
    model = Model.of(full.family, widths, categories=full.predictors[-1].size + 1)
    width = len(constants) * has_intercept

    def bare(rows: Rows) -> Rows:
        kept = rows.x[:0] if outcome == "choices" else rows.x[full.main.size :]
        return rows._replace(x=np.vstack([np.ones((width, len(rows.y))), kept]))

    def every_row(summarise: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        return sweep(lambda rows: summarise(bare(rows)), merge)

    passes: Sweep[Rows] = every_row
    sample = tuple(map(bare, overview.sample))
    if overview.pooled and not overview.has_offset and len(full.widths) == 1:
        y, trials, weights = overview.pooled
        sample = (Rows(np.ones((width, len(y))), y, weights, trials=trials),)
        passes = in_memory(*sample)
    overview = overview._replace(sample=sample, has_dispersion=False)

    start = starting_values(in_memory(*sample), model, overview)
    free = model.size if outcome == "ordered" else width
    start[free:] = fit.coefficients[full.size - model.size + free :]
    deviance = _Deviance(passes, model, overview, natural_units(model, overview, start)[:free])
    optimum = minimise(deviance, deviance.at(start))
    return 2 * float(fit.totals.saturated - deviance.finished(optimum).totals.kernel)
