"""Fit a generalised mixed model by Laplace's approximation. Its rows are in memory."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.engines.glm.cases import Cases, working
from regressax.engines.glm.fit import maximise
from regressax.engines.glm.separation import Separation
from regressax.engines.newton import Optimum, approach, minimise
from regressax.engines.penalised.algebra import block_diagonal, inverse_root
from regressax.engines.penalised.basis import Spread, find_bases, in_working_columns
from regressax.engines.penalised.covariance import RelativeCovariance
from regressax.engines.penalised.groups import Groups
from regressax.engines.penalised.identify import (
    check_counts,
    check_moments,
    find_moments,
    first_root,
    level_errors,
)
from regressax.engines.penalised.layout import Arrangement, Gram, arrange
from regressax.engines.penalised.products import Sums, Tally, cells, sum_products
from regressax.engines.penalised.search import best_optimum
from regressax.engines.penalised.system import sparse_rows
from regressax.families.discrete import Discrete
from regressax.families.negbinomial import NegativeBinomial
from regressax.families.poisson import Poisson
from regressax.model.rows import GroupingFactor, Refusal, Rows, in_memory
from regressax.threads import one_blas_thread

from .criterion import Linearised, Model, parameter_root
from .objective import Laplace, Point, find_mode, fixed_products

_WIDEST_START = 1.5
_DWARFS_THE_NOISE = 30


class GeneralisedMixed(NamedTuple):
    family: Discrete
    """The family as fitted: Poisson, where a negative binomial has reached that limit."""
    parameters: Array
    """The coefficients, then any thresholds or the log of the shape."""
    root: Array
    """root @ root' is their covariance, which allows for that of the effects being estimated."""
    log_likelihood: float
    groups: Groups
    """Its `x` has a row for each parameter, with zeros for the family's own."""
    converged: bool


class Crossing(NamedTuple):
    """The rows' levels and pairs of levels, which stay put while their weights change."""

    factors: Sequence[GroupingFactor]
    rows: Rows
    cells: list[tuple[Array, Array]]
    arrangement: Arrangement

    def sums(self, weight: Array) -> tuple[tuple[Array, ...], tuple[Tally, ...]]:
        codes, z = self.rows.codes, self.rows.z
        scaled = [columns * weight for columns in z]
        own = [
            sum_products(codes[i], f.levels, scaled[i], z[i]) for i, f in enumerate(self.factors)
        ]
        pairs = zip(combinations(range(len(z)), 2), self.cells, strict=True)
        crossed = [
            Tally(keys, sum_products(places, len(keys), scaled[i], z[j]))
            for (i, j), (keys, places) in pairs
        ]
        return tuple(own), tuple(crossed)

    def gram(self, weight: Array) -> Gram:
        own, crossed = self.sums(weight)
        return self.arrangement.gram(own, [tally.sums for tally in crossed])


class Prepared(NamedTuple):
    spread: Spread
    bases: tuple[Array, ...]
    crossing: Crossing
    model: Model
    start: RelativeCovariance
    parameters: Array
    """Those of the model without group effects."""


def _check_variation(
    family: Discrete, cases: Cases, factors: Sequence[GroupingFactor], rows: Rows
) -> Refusal | None:
    """If each level's rows are all at one end of the scale, no variance is large enough."""
    above, below = family.limits(cases.response)
    if family.outcome == "ordered":
        below = rows.y < rows.y.max()
    for index, (factor, codes, z) in enumerate(zip(factors, rows.codes, rows.z, strict=True)):
        ups, downs = (np.bincount(codes, side, factor.levels) for side in (above, below))
        if not (ups * downs).any() and (np.ptp(z, axis=1) == 0).any():
            return Refusal("constant", index)
    return None


def prepare(
    cases: Cases,
    codes: Sequence[Array],
    z: Sequence[Array],
    factors: Sequence[GroupingFactor],
    family: Discrete,
) -> Prepared | Refusal | Separation:
    rows = Rows(cases.x, cases.response.y, 1.0, [np.asarray(c, np.intp) for c in codes], z)
    spread = Spread.of(rows)
    bases = find_bases(spread, factors)
    if isinstance(bases, Refusal):
        return bases
    # One row cannot tell its own effect from the noise behind a single yes, no or rating.
    is_single = bool(np.max(cases.response.trials) <= 1)
    has_residual = family.latent_variance() is not None and is_single
    if refusal := check_counts(factors, list(map(np.bincount, rows.codes)), has_residual):
        return refusal
    found = maximise(in_memory(cases), family)
    if isinstance(found, Separation):
        return found

    plain, _, (parameters, *_) = found
    rows = in_working_columns(rows, bases)
    linear = working(plain, parameters, cases)
    constant = np.ones((1 if family.outcome == "ordered" else 0, spread.rows))
    border = np.vstack([cases.x, constant, linear.residuals])
    rows = rows._replace(weights=np.maximum(linear.weights, 1e-12))
    products = Sums.of(factors, rows, border).products(factors)
    moments = find_moments(factors, products, spread.rows)
    refusal = check_moments(factors, moments, has_residual)
    if refusal := refusal or _check_variation(family, cases, factors, rows):
        return refusal
    arrangement = arrange(factors, products.crossed)
    if isinstance(arrangement, Refusal):
        return arrangement

    layout, errors = arrangement.layout, level_errors(products.own)
    crossing = Crossing(factors, rows, cells(factors, rows.codes), arrangement)
    slots = [slot[levels] for slot, levels in zip(arrangement.slots, rows.codes, strict=True)]
    design = sparse_rows(layout, slots, rows.z)
    model = Model(family, cases, layout, slots, rows.z, design, design.T.tocsr(), crossing.gram)
    start = RelativeCovariance.of(
        layout.blocks, first_root(layout.blocks, moments, errors, 1.0), errors
    )
    start = start._replace(lengths=np.minimum(start.lengths, _WIDEST_START))
    if plain is not family:
        parameters = np.append(parameters, np.log(10 * cases.response.y.mean()))
    return Prepared(spread, bases, crossing, model, start, parameters)


def _optimise(
    model: Model, start: RelativeCovariance, parameters: Array
) -> tuple[Laplace, Optimum[Point]]:
    x = model.cases.x
    own = np.eye(len(parameters) - len(x))
    objective = Laplace(model, block_diagonal([inverse_root(x @ x.T / x.shape[1]).T, own]))
    nothing = np.zeros((model.layout.size, 1))
    value, mode = find_mode(model, start.root, parameters, nothing, nothing)
    near = approach(objective, Point(value, start, mode), 1.0)
    first = minimise(objective, objective.refined(near))
    # No far starts: with binary rows the approximation has false optima at absurd variances.
    return objective, best_optimum(objective, model.layout, first, uneven=0.0)


def _is_separated(model: Model, mode: Linearised, groups: Groups) -> bool:
    """Whether the effects call every row right, with a variance that makes the noise negligible.

    The true likelihood is all but flat out there, and any optimum is the approximation's own.
    """
    noise, response = model.family.latent_variance(), model.cases.response
    if noise is None or groups.mean_variances.sum() < _DWARFS_THE_NOISE * noise:
        return False
    return bool((mode.trial.kernel >= np.log(0.5) * response.weights).all())


@one_blas_thread()
def fit_mixed(
    cases: Cases,
    codes: Sequence[Array],
    z: Sequence[Array],
    factors: Sequence[GroupingFactor],
    family: Discrete,
) -> GeneralisedMixed | Refusal | Separation:
    """`codes` and `z` have an entry for each factor, as in `Rows`."""
    prepared = prepare(cases, codes, z, factors, family)
    if not isinstance(prepared, Prepared):
        return prepared
    spread, bases, crossing, model, start, parameters = prepared
    with np.errstate(all="ignore"):
        objective, optimum = _optimise(model, start, parameters)
        point = optimum.point
        parameters = point.mode.trial.parameters
        if isinstance(family, NegativeBinomial) and parameters[-1] > np.log(cases.response.y.max()):
            simple = model._replace(family=Poisson(family.link))
            limit = _optimise(simple, point.covariance, parameters[:-1])
            if limit[1].point.criterion <= point.criterion + objective.rounding(point).noise + 1e-8:
                objective, optimum = limit

    (value, covariance, mode), model = optimum.point, objective.model
    arrangement, k = crossing.arrangement, len(optimum.hessian) - len(objective.units)
    root = objective.units @ parameter_root(optimum.hessian, k)
    modes = arrangement.unstacked(mode.trial.effects[:, 0])
    shifts = arrangement.unstacked(mode.system.solve(fixed_products(model, mode)[0])[1])
    own, crossed = crossing.sums(mode.slopes.weight)
    groups = Groups.of(factors, spread, bases, own, crossed, covariance, modes, shifts, 1.0)
    if _is_separated(model, mode, groups):
        return Refusal("separated", int(groups.mean_variances.argmax()))
    converged = optimum.converged and bool(np.isfinite(root).all() and np.isfinite(value))
    return GeneralisedMixed(
        model.family, mode.trial.parameters, root, -value / 2, groups, converged
    )
