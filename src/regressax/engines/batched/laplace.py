"""One mixed model of a batch, by Laplace's approximation. Only its main formula has group terms.

The Hessian is the automatic derivative of the exact gradient, in which one Newton step follows the
mode: that is right to the first order, which is all that it takes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regressax.engines.laplace import criterion
from regressax.engines.laplace.criterion import LaplaceProblem, Linearised
from regressax.engines.newton import newton_step
from regressax.engines.penalised.covariance import RelativeCovariance, chain_rule
from regressax.engines.penalised.identify import level_errors
from regressax.engines.penalised.layout import Layout
from regressax.model.model import Model
from regressax.model.rows import Rows

from .lockstep import Measured, is_settled, minimise_in_lockstep
from .scattered import Scattered

_MOST_MODE_STEPS = 12
_LONGEST_MODE_STEP = 2.0
_WIDEST_LATENT_SD = 4.0  # beyond which the groups may separate the data


class LaplacePosition(NamedTuple):
    covariance: RelativeCovariance
    coefficients: jax.Array
    effects: jax.Array


class BatchedLaplace(NamedTuple):
    coefficients: jax.Array
    wald_root: jax.Array
    """Of their covariance."""
    root: jax.Array
    """Of the group effects' covariance."""
    criterion: jax.Array
    is_sure: jax.Array


def fit_laplace(
    rows: Rows, root: jax.Array, start: jax.Array, units: jax.Array, model: Model, layout: Layout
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
    )
    covariance, coefficients, _ = best.position
    is_sure = is_done & is_settled(covariance, best.hessian)[0]
    if model.family.latent_variance() is not None:
        is_sure &= (covariance.lengths**2).sum() < _WIDEST_LATENT_SD**2
    wald_root = units[:, None] * criterion.coefficient_root(best.hessian, k)
    return BatchedLaplace(coefficients, wald_root, covariance.root, best.criterion, is_sure)


def _measure(
    problem: LaplaceProblem, units: jax.Array, at: LaplacePosition
) -> Measured[LaplacePosition]:
    layout, directions = problem.layout, at.covariance.directions(problem.layout.blocks)
    spherical, is_found = _mode(problem, at)
    mode, k = _linearised(problem, at.covariance.root, at.coefficients, spherical), len(directions)

    def gradient(step: jax.Array) -> tuple[jax.Array, jax.Array]:
        root = at.covariance.root + (directions * step[:k, None, None]).sum(axis=0)
        coefficients = at.coefficients + units * step[k:]
        effects = layout.times(root, spherical)
        etas = criterion.attempt(problem, root, coefficients, spherical, effects).etas
        scores = problem.gathered({0: problem.model.partials(problem.rows, etas, [(0,)])[0,]})
        pull = layout.times(root.T, scores[:, None]) - spherical
        followed = spherical + mode.system.solve(jnp.zeros_like(pull), -pull)[0]
        near = _linearised(problem, root, coefficients, followed)
        partials = criterion.gradient_partials(problem, near)
        in_covariance, in_coefficients = criterion.gradient(problem, near, partials)
        in_root = chain_rule(directions, root, in_covariance)[0]
        slopes = jnp.concatenate([in_root, in_coefficients * units])
        return slopes, slopes

    hessian, slopes = jax.jacfwd(gradient, has_aux=True)(jnp.zeros(k + len(units), units.dtype))
    hessian = (hessian + hessian.T) / 2
    value = jnp.where(is_found, criterion.criterion(problem, mode), np.nan)
    position = at._replace(effects=mode.trial.effects)
    return Measured(position, value, newton_step(slopes, hessian), jnp.array(True), hessian)


def _linearised(
    problem: LaplaceProblem, root: jax.Array, coefficients: jax.Array, spherical: jax.Array
) -> Linearised:
    effects = problem.layout.times(root, spherical)
    trial = criterion.attempt(problem, root, coefficients, spherical, effects)
    return criterion.linearise(problem, trial)


def _mode(problem: LaplaceProblem, at: LaplacePosition) -> tuple[jax.Array, jax.Array]:
    """The spherical effects after short steps from the last mode, and whether they reach this."""
    root = at.covariance.root
    tolerance = jnp.finfo(root.dtype).eps ** 0.4

    def turn(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        _, effects, _, count = state
        trial = criterion.attempt(problem, root, at.coefficients, 0 * effects, effects)
        near = criterion.linearise(problem, trial)
        scores = problem.gathered({0: near.partials[0,]})[:, None]
        spherical, target = near.system.solve(scores + near.system.gram.times(effects))
        size = abs(target - effects).max()
        step = (target - effects) / jnp.maximum(size / _LONGEST_MODE_STEP, 1)
        return spherical, effects + step, size, count + 1

    first = at.effects, at.effects, jnp.full((), np.inf, root.dtype), jnp.array(0)
    spherical, _, size, _ = jax.lax.while_loop(
        lambda state: (state[2] > tolerance) & (state[3] < _MOST_MODE_STEPS), turn, first
    )
    return spherical, size <= tolerance
