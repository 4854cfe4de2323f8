"""One mixed model of a batch, by Laplace's approximation. Only its main formula has group terms.

Steps are by the average information, which takes twice as many as the exact Hessian would, at a
small part of the cost of each. Only tests need the exact one, and only in a few directions.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regressax.engines.laplace import criterion
from regressax.engines.laplace.criterion import LaplaceProblem, Linearised
from regressax.engines.newton import Measured, minimise_in_lockstep, newton_step
from regressax.engines.penalised.axes import eigh
from regressax.engines.penalised.covariance import RelativeCovariance, chain_rule
from regressax.engines.penalised.identify import level_errors
from regressax.engines.penalised.layout import Layout
from regressax.engines.penalised.traces import summed_precisions
from regressax.engines.reml.criterion import RemlEstimates
from regressax.engines.small_samples import standardised_squares, working_estimates, working_model
from regressax.model.model import Model, up_to_second
from regressax.model.rows import Rows

from .reml import minimise_reml
from .scattered import Scattered
from .settled import is_plain, is_settled

_ESTIMATED = 1e-10
_TESTED = 1e-5
"""The gains that are left untaken: a test needs fewer digits than a table of estimates does."""
_MOST_MODE_STEPS = 12
_LONGEST_MODE_STEP = 2.0
_WIDEST_LATENT_SD = 4.0  # beyond which the groups may separate the data


class LaplacePosition(NamedTuple):
    covariance: RelativeCovariance
    coefficients: jax.Array
    effects: jax.Array


class WorkingFits(NamedTuple):
    """What `small_samples` makes its tests of."""

    by_ml: RemlEstimates
    by_reml: RemlEstimates
    pearson: jax.Array
    pearson_df: jax.Array


class BatchedLaplace(NamedTuple):
    coefficients: jax.Array
    root: jax.Array
    """Of the group effects' covariance."""
    criterion: jax.Array
    is_sure: jax.Array
    wald_root: jax.Array | None = None
    """Of the coefficients' covariance."""
    working: WorkingFits | None = None


def fit_laplace(
    rows: Rows,
    root: jax.Array,
    start: jax.Array,
    units: jax.Array,
    model: Model,
    layout: Layout,
    errors: Literal["none", "wald", "working"],
) -> BatchedLaplace:
    """`rows` have working columns, and a weight of zero where they are padding."""
    z = Scattered(layout, rows.codes, rows.z)
    problem = LaplaceProblem(model, rows, layout, {0: z}, {0: z.T}, lambda of: z.gram(-of[0, 0]))
    weights = abs(model.partials(rows, model.etas(rows, start), [(0, 0)])[0, 0])
    covariance = RelativeCovariance.of(layout.blocks, root, level_errors(z.own(weights)))
    k = len(covariance.directions(layout.blocks))

    def moved(at: LaplacePosition, step: jax.Array) -> LaplacePosition:
        covariance = at.covariance.moved(layout.blocks, step[:k])
        return LaplacePosition(covariance, at.coefficients + units * step[k:], at.effects)

    best, is_done = minimise_in_lockstep(
        lambda at, _: _measure(problem, units, at),
        moved,
        LaplacePosition(covariance, start, jnp.zeros((layout.size, 1), start.dtype)),
        (rows.weights > 0).sum(dtype=start.dtype),
        _ESTIMATED if errors == "none" else _TESTED,
    )
    covariance, coefficients, _ = best.position
    is_sure = is_done & is_settled(covariance, best.hessian)[0]
    if model.family.latent_variance() is not None:
        is_sure &= (covariance.lengths**2).sum() < _WIDEST_LATENT_SD**2
    found = BatchedLaplace(coefficients, covariance.root, best.criterion, is_sure)
    if errors == "none":
        return found
    mode = _linearised(problem, covariance.root, coefficients, best.kept)
    times_hessian = partial(_times_hessian, problem, units, covariance, mode)
    wald_root = units[:, None] * _wald_root(times_hessian, best.hessian[:k, :k], len(units))
    found = found._replace(wald_root=wald_root)
    if errors == "wald":
        return found
    working, are_sure = _working_fits(problem, covariance, mode)
    return found._replace(working=working, is_sure=is_sure & are_sure)


def _wald_root(
    times_hessian: Callable[[jax.Array], jax.Array], information: jax.Array, size: int
) -> jax.Array:
    """As `coefficient_root`, from the exact Hessian H in a few directions.

    The spreads s matter to the coefficients c only along H_ss^-1 H_sc. Their average `information`
    finds those directions, and an error in them has an effect of the second order.
    """
    k, (values, vectors) = len(information), eigh(information)
    own = jnp.eye(k + size, dtype=values.dtype)[:, k:]

    def turn(directions: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        products = times_hessian(directions)
        along = vectors @ (vectors.T @ products[:k] / values[:, None])
        along = along / (jnp.linalg.norm(along, axis=0) + jnp.finfo(values.dtype).tiny)
        return jnp.pad(along, [(0, size), (0, 0)]), (directions, products)

    directions, products = (jnp.hstack(both[::-1]) for both in jax.lax.scan(turn, own, length=2)[1])
    return criterion.coefficient_root(directions.T @ products, size)


def _times_hessian(
    problem: LaplaceProblem,
    units: jax.Array,
    covariance: RelativeCovariance,
    mode: Linearised,
    steps: jax.Array,
) -> jax.Array:
    """The exact Hessian times some columns. A Newton step follows the mode, to the first order."""
    layout, spherical = problem.layout, mode.trial.spherical
    directions = covariance.directions(layout.blocks)

    def gradient(shares: jax.Array) -> jax.Array:
        in_spreads, in_units = jnp.split(steps @ shares, [len(directions)])
        root = covariance.root + (directions * in_spreads[:, None, None]).sum(axis=0)
        moved = mode.trial.coefficients + units * in_units
        etas = criterion.attempt(
            problem, root, moved, spherical, layout.times(root, spherical)
        ).etas
        scores = problem.gathered({0: problem.model.partials(problem.rows, etas, [(0,)])[0,]})
        near = _linearised(problem, root, moved, criterion.followed(mode, root, scores[:, None]))
        partials = criterion.gradient_partials(problem, near)
        in_covariance, in_coefficients = criterion.gradient(problem, near, partials)
        in_root = chain_rule(directions, root, in_covariance)[0]
        return jnp.concatenate([in_root, in_coefficients * units])

    return jax.jacfwd(gradient)(jnp.zeros_like(units))


def _working_fits(
    problem: LaplaceProblem, covariance: RelativeCovariance, mode: Linearised
) -> tuple[WorkingFits, jax.Array]:
    model, rows = problem.model, problem.rows
    partials = model.partials(rows, mode.trial.etas, up_to_second(model.arguments))
    partials = criterion.decoupled(model, partials)
    linear = working_model(problem, mode.trial, partials, not model.family.parameters)
    by_ml, by_reml = (
        minimise_reml(linear._replace(reml=reml), covariance, working_estimates, _TESTED)
        for reml in (False, True)
    )
    used = jnp.sum(covariance.root @ covariance.root.T * summed_precisions(mode.system))
    pearson = standardised_squares(partials), linear.df - used
    return WorkingFits(
        by_ml.estimates, by_reml.estimates, *pearson
    ), by_ml.is_sure & by_reml.is_sure


def _measure(
    problem: LaplaceProblem, units: jax.Array, at: LaplacePosition
) -> Measured[LaplacePosition]:
    root, directions = at.covariance.root, at.covariance.directions(problem.layout.blocks)
    spherical, is_found = _mode(problem, at)
    mode = _linearised(problem, root, at.coefficients, spherical)
    partials = criterion.gradient_partials(problem, mode)
    in_covariance, in_coefficients = criterion.gradient(problem, mode, partials)
    in_root, bending = chain_rule(directions, root, in_covariance)
    slopes = jnp.concatenate([in_root, in_coefficients * units])
    hessian = criterion.average_information(problem, mode, partials, directions, bending, units)
    value = jnp.where(is_found, criterion.criterion(problem, mode), np.nan)
    position = at._replace(effects=mode.trial.effects)
    step = newton_step(slopes, hessian)
    may_end = is_plain(at.covariance) | step.is_small(_ESTIMATED)
    return Measured(position, value, step, may_end, hessian, spherical + mode.spherical_step)


def _linearised(
    problem: LaplaceProblem, root: jax.Array, coefficients: jax.Array, spherical: jax.Array
) -> Linearised:
    effects = problem.layout.times(root, spherical)
    trial = criterion.attempt(problem, root, coefficients, spherical, effects)
    return criterion.linearise(problem, trial)


def _mode(problem: LaplaceProblem, at: LaplacePosition) -> tuple[jax.Array, jax.Array]:
    """The spherical effects after short steps from the last mode, and whether they reach this."""
    root = at.covariance.root
    tolerance = jnp.finfo(root.dtype).eps ** 0.28

    def turn(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        _, effects, _, count = state
        trial = criterion.attempt(problem, root, at.coefficients, 0 * effects, effects)
        near = criterion.linearise(problem, trial)
        scores = problem.gathered({0: near.partials[0,]})[:, None]
        spherical, target = near.system.solve(scores + near.system.gram.times(effects))
        size = abs(target - effects).max()
        step = (target - effects) / jnp.maximum(size / _LONGEST_MODE_STEP, 1)
        return spherical, effects + step, size, count + 1

    first: tuple[jax.Array, ...] = (
        at.effects,
        at.effects,
        jnp.full((), np.inf, root.dtype),
        jnp.array(0),
    )
    spherical, _, size, _ = jax.lax.while_loop(
        lambda state: (state[2] > tolerance) & (state[3] < _MOST_MODE_STEPS), turn, first
    )
    return spherical, size <= tolerance
