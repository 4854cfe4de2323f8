"""Fit a generalised linear model from passes over the rows."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar, cast

import numpy as np

from regressax.arrays import Array, Namespace, Numeric
from regressax.engines.penalised.algebra import inverse_root
from regressax.errors import RegressaxError
from regressax.families.base import Own, Response
from regressax.families.discrete import Discrete
from regressax.families.negbinomial import NegativeBinomial
from regressax.families.poisson import Poisson
from regressax.model.rows import Sweep
from regressax.threads import one_blas_thread

from .ascent import USUAL_STEPS, Ascent, ascend
from .cases import Cases, weighted
from .passes import Overview, first_equations
from .separation import Program, Separation

T = TypeVar("T")

_LOG_SHAPES = np.arange(-5.0, 12)


class Generalised(NamedTuple):
    family: Discrete
    """The family as fitted: Poisson, where a negative binomial has reached that limit."""
    parameters: Array
    """The coefficients, then any thresholds or the log of the shape."""
    root: Array
    """root @ root' is their covariance."""
    log_likelihood: float
    deviance: float
    null_deviance: float
    pearson: float
    converged: bool


def _in_memory(blocks: Sequence[Cases]) -> Sweep[Cases]:
    return lambda summarise, merge: functools.reduce(merge, map(summarise, blocks))


def _first_parameters(sweep: Sweep[Cases], family: Discrete, pooled: Response) -> Array:
    if family.outcome != "ordered":
        equations = sweep(partial(first_equations, family), operator.add)
        return np.linalg.lstsq(equations[:, :-1], equations[:, -1])[0]
    if len(pooled.y) < 2 or not pooled.weights.all():
        raise RegressaxError("A rating needs two or more categories, and rows in each of them.")
    equations = sweep(_offset_equations, operator.add)
    *coefficients, middle = np.linalg.lstsq(equations[:, :-1], equations[:, -1])[0]
    shares = np.cumsum(pooled.weights)[:-1] / pooled.weights.sum()
    return np.concatenate([np.negative(coefficients), family.link.apply(shares) + middle])


def _offset_equations(cases: Cases) -> Array:
    """The normal equations for the offset on X and a constant."""
    ones = np.ones(len(cases.response.y))
    columns = np.vstack([cases.x, ones, cases.offset * ones])
    return columns[:-1] @ columns.T


def _maximise(sweep: Sweep[Cases], family: Discrete, overview: Overview) -> Ascent | Separation:
    """For a family whose log likelihood is concave."""
    sample = _in_memory(overview.sample)
    start = _first_parameters(sample, family, overview.pooled)
    if overview.stride > 1:
        near = cast(Ascent, ascend(sample, family, overview, start, steps=USUAL_STEPS))
        is_usable = near.converged and np.isfinite(inverse_root(near.summary.information)).all()
        start = near.parameters if is_usable else _first_parameters(sweep, family, overview.pooled)
    return ascend(
        sweep, family, overview, start, lambda: Program(sweep, family, len(start)).solve()
    )


def maximise(
    sweep: Sweep[Cases], family: Discrete
) -> tuple[Discrete, Overview, Ascent] | Separation:
    """The estimates, and the family that they belong to."""
    overview = sweep(partial(Overview.of, family), lambda a, b: a.merge(family, b))
    if overview.stride == 1:
        sweep = _in_memory(overview.sample)
    simple = Poisson(family.link) if isinstance(family, NegativeBinomial) else family
    ascent = _maximise(sweep, simple, overview)
    if isinstance(ascent, Separation):
        return ascent
    best: tuple[Discrete, Overview, Ascent] = simple, overview, ascent
    if simple is not family:
        for log_shape in _promising_shapes(family, overview, ascent):
            rival = cast(
                Ascent, ascend(sweep, family, overview, np.append(ascent.parameters, log_shape))
            )
            if rival.summary.log_likelihood > best[2].summary.log_likelihood + 1e-8:
                best = family, overview, rival
    return best


def _promising_shapes(family: Discrete, overview: Overview, poisson: Ascent) -> list[float]:
    """Log shapes to start from: the peaks on a grid, and the first step from the Poisson limit.

    The limit can be a peak but not the highest, if large counts vary little and small ones much.
    """

    def on_grid(cases: Cases) -> Array:
        eta, _ = cases.predictor(Poisson(family.link), poisson.parameters)
        shapes = {"shape": np.exp(_LOG_SHAPES)[:, None]}
        densities = family.log_density(cases.response, eta, shapes, np)
        return weighted(cases.response, densities).sum(axis=1)

    values = _in_memory(overview.sample)(on_grid, operator.add)
    rises = np.diff(values, prepend=-np.inf) > 0
    peaks = list(_LOG_SHAPES[:-1][rises[:-1] & ~rises[1:]])
    if poisson.summary.excess > 1e-9 * overview.pooled.weights.sum():
        first = np.log(poisson.summary.mean_squares / poisson.summary.excess)
        if all(abs(first - peak) > 3 for peak in peaks):
            peaks.append(first)
    return peaks


@one_blas_thread()
def fit_generalised(
    sweep: Sweep[Cases], family: Discrete, has_intercept: bool = True
) -> Generalised | Separation:
    """The null model has the offset, the fitted shape and, if `has_intercept`, a constant."""
    found = maximise(sweep, family)
    if isinstance(found, Separation):
        return found
    family, overview, (parameters, summary, converged) = found
    own = family.own_at(parameters[len(overview.reach) :], np)
    root = inverse_root(summary.information).T
    return Generalised(
        family=family,
        parameters=parameters,
        root=root,
        log_likelihood=float(summary.log_likelihood),
        deviance=max(2 * float(summary.saturated - summary.kernel), 0),
        null_deviance=2
        * float(summary.saturated - _null_kernel(sweep, family, overview, own, has_intercept)),
        pearson=float(summary.pearson),
        converged=converged and bool(np.isfinite(root).all()),
    )


@dataclass(frozen=True)
class _KnownShape(NegativeBinomial):
    """A negative binomial with no parameter of its own to fit."""

    shape: float

    def own_at(self, free: Numeric, xp: Namespace) -> Own:
        return {"shape": self.shape}


def _null_kernel(
    sweep: Sweep[Cases], family: Discrete, overview: Overview, own: Own, has_intercept: bool
) -> float:
    width = 1 if has_intercept and family.outcome != "ordered" else 0

    def bare(cases: Cases) -> Cases:
        return cases._replace(x=np.ones((width, len(cases.response.y))))

    def every_row(summarise: Callable[[Cases], T], merge: Callable[[T, T], T]) -> T:
        return sweep(lambda cases: summarise(bare(cases)), merge)

    if overview.has_offset:
        few = _in_memory([bare(cases) for cases in overview.sample])
        rows = few if overview.stride == 1 else every_row
    else:
        rows = few = _in_memory([bare(Cases(np.empty(0), overview.pooled))])
    simple = Poisson(family.link) if isinstance(family, NegativeBinomial) else family
    start = _first_parameters(few, simple, overview.pooled)
    if isinstance(family, NegativeBinomial):
        family = _KnownShape(family.link, own["shape"])
    ascent = ascend(rows, family, overview._replace(reach=np.ones(width)), start)
    return cast(Ascent, ascent).summary.kernel
