"""The kernels that iterate: Newton's method on the engines' own criteria, for a block of data sets.

A kernel only does the easy fits. It marks as unsure any that is slow, near a limit of the
arithmetic or close to having no estimate, and those are then fitted singly.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag

from regressax.engines.glm.cases import Cases, own_slopes_of, slopes_of
from regressax.engines.laplace import criterion as laplace
from regressax.engines.newton import Step, newton_step
from regressax.engines.penalised.algebra import inverse_root
from regressax.engines.penalised.axes import eigh
from regressax.engines.penalised.covariance import RelativeCovariance, chain_rule
from regressax.engines.penalised.identify import level_errors
from regressax.engines.penalised.layout import Layout
from regressax.engines.penalised.search import NEAR_ZERO, may_have_rivals, unevenness
from regressax.engines.reml import criterion
from regressax.families.base import Response
from regressax.families.discrete import Discrete

from .datasets import DataSets, Refitted, Setup
from .scattered import Scattered
from .singly import least_squares

P = TypeVar("P")
K = TypeVar("K")
_Search = tuple[jax.Array, jax.Array, jax.Array, jax.Array]

_MOST_STEPS = 30
_MOST_MODE_STEPS = 12
_LEAST_CURVATURE = 1e-4
_WIDEST_LATENT_SD = 4.0


class Start(NamedTuple):
    parameters: jax.Array
    root: jax.Array


class Outcome(NamedTuple):
    fit: Refitted
    is_sure: jax.Array
    may_have_rivals: jax.Array


class _Descent(NamedTuple):
    position: Any
    kept: Any
    value: jax.Array
    step: Step
    share: jax.Array
    is_done: jax.Array
    turns: jax.Array


def _descend(
    measure: Callable[[P, jax.Array], tuple[jax.Array, Step, jax.Array, P, K]],
    moved: Callable[[P, jax.Array], P],
    start: P,
    rows: jax.Array,
) -> tuple[P, K, jax.Array, jax.Array]:
    """The optimum, what was kept of it, its criterion, and whether it was reached.

    From a position and the last gain, `measure` gives the criterion, the next step, whether that
    step could be the last, the position as it should be remembered, and what else to keep. Each
    turn tries one point, so that fits that halve a step and fits that take it stay in lockstep.
    """
    eps = jnp.finfo(rows.dtype).eps
    tolerance = jnp.minimum(10 * eps * rows, 1e-6)
    far = jnp.full((), np.inf, rows.dtype)

    def turn(old: _Descent) -> _Descent:
        position = moved(old.position, old.share * old.step.change)
        value, step, may_end, position, kept = measure(position, old.step.gain)
        is_done = may_end & step.is_small(tolerance)
        new = _Descent(position, kept, value, step, jnp.ones_like(old.share), is_done, old.turns)
        promised = jnp.where(old.turns > 0, 0.05 * old.share**2 * old.step.gain, 0)
        is_better = value <= old.value - promised + 200 * eps * (rows + abs(value))
        halved = old._replace(share=old.share / 2)
        chosen = jax.tree.map(partial(jnp.where, is_better & jnp.isfinite(step.gain)), new, halved)
        return chosen._replace(turns=old.turns + 1)

    shapes = jax.eval_shape(measure, start, far)
    _, step, _, _, kept = jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), shapes)
    first = _Descent(
        start,
        kept,
        far,
        step._replace(gain=far),
        jnp.ones_like(far),
        jnp.array(False),
        jnp.array(0),
    )
    last = jax.lax.while_loop(lambda s: ~s.is_done & (s.turns < _MOST_STEPS), turn, first)
    return last.position, last.kept, last.value, last.is_done


def _least_squares(data: DataSets) -> tuple[Refitted, jax.Array, jax.Array]:
    """The fit, its residuals, and whether its columns and its residual are well away from none."""
    x, weights, y = data.x, data.weights, data.y - data.offset
    squares = (x * weights) @ x.T
    whitener = inverse_root(squares)
    coefficients = whitener.T @ (whitener @ (x @ (weights * y)))
    residuals = y - coefficients @ x
    rss, limit = weights @ residuals**2, jnp.finfo(y.dtype).eps ** 0.5
    is_sound = _has_rank(squares, whitener) & (rss > limit**1.5 * (weights @ y**2))
    log_weights = jnp.log(jnp.where(weights > 0, weights, 1)).sum()
    return least_squares(coefficients, whitener, rss, _rows(data), log_weights), residuals, is_sound


def _has_rank(squares: jax.Array, whitener: jax.Array) -> jax.Array:
    inflation = (whitener**2).sum() * jnp.trace(squares)
    return inflation < jnp.finfo(squares.dtype).eps ** -0.5 + len(squares) ** 2


def _rows(data: DataSets) -> jax.Array:
    return (data.weights > 0).sum(dtype=data.y.dtype)


def _is_settled(covariance: RelativeCovariance, hessian: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Whether the optimum is strict and plainly on or off the boundary, and its least curvature."""
    least = eigh(hessian)[0].min()
    is_plain = (covariance.without(NEAR_ZERO).lengths == covariance.lengths).all()
    is_modest = covariance.stretch < jnp.finfo(hessian.dtype).eps ** -0.2
    return is_plain & is_modest & (least > _LEAST_CURVATURE), least


def _linear(data: DataSets, start: Start, setup: Setup, layout: Layout | None) -> Outcome:
    plain, residuals, is_sound = _least_squares(data)
    if layout is None:
        return Outcome(plain, is_sound, jnp.array(False))
    design = Scattered(layout, data.codes, data.z)
    weights = data.weights
    rows = _rows(data)
    scores = [design.T @ (weights * data.x).T, design.T @ (weights * residuals)[:, None]]
    columns = jnp.vstack([data.x, residuals])
    border = criterion.Border(jnp.hstack(scores), (columns * weights) @ columns.T)
    log_weights = jnp.log(jnp.where(weights > 0, weights, 1)).sum()
    problem = criterion.RemlProblem(
        layout, design.gram(weights), border, rows, log_weights, setup.reml
    )

    def measure(covariance: RelativeCovariance, last_gain: jax.Array) -> Any:
        point = criterion.evaluate(problem, covariance)
        slope = criterion.differentiate(problem, point)
        hessian = criterion.hessian(problem, point, slope)
        is_near = last_gain < 2
        step = newton_step(slope.gradient, jnp.where(is_near, hessian, slope.information))
        kept = point._replace(system=None, effects=None), hessian  # type: ignore[arg-type]
        return point.criterion, step, is_near, covariance, kept

    own = design.own(weights)
    first = RelativeCovariance.of(layout.blocks, start.root, level_errors(own))
    covariance, (point, hessian), value, is_done = _descend(
        measure, lambda old, step: old.moved(layout.blocks, step), first, rows
    )
    change, root, sigma, slopes, variances = criterion.estimate(problem, point, hessian)
    estimates = plain.parameters + change, root @ root.T, slopes, variances
    fit = Refitted(*estimates, covariance.root, sigma, value, (covariance.lengths == 0).any())
    is_settled, least = _is_settled(covariance, hessian)
    # With a margin, as a single fit measures both in columns of its own.
    has_rivals = may_have_rivals(layout, 1.2 * unevenness(own), least / 1.2)
    return Outcome(fit, is_done & is_sound & is_settled, has_rivals)


def _discrete_fit(
    setup: Setup, parameters: jax.Array, root: jax.Array, value: jax.Array, groups: jax.Array
) -> Refitted:
    size, k = len(parameters), setup.variances + 1
    no_df = jnp.zeros((k, size, size), root.dtype), jnp.zeros((k, k), root.dtype)
    singular = ~groups.any(axis=0).all()
    return Refitted(
        parameters, root @ root.T, *no_df, groups, jnp.ones_like(value), value, singular
    )


def _generalised(cases: Cases, start: Start, setup: Setup, family: Discrete) -> Outcome:
    x, response = cases.x, cases.response

    def gradient(parameters: jax.Array) -> jax.Array:
        eta, own = cases.predictor(family, parameters, jnp)
        in_own = own_slopes_of(family, response, eta, own, jnp).of_density.sum(axis=1)
        return -2 * jnp.concatenate([x @ slopes_of(family, response, eta, own, jnp).score, in_own])

    def measure(parameters: jax.Array, _: jax.Array) -> Any:
        eta, own = cases.predictor(family, parameters, jnp)
        value = -2 * response.weights @ family.log_density(response, eta, own, jnp)
        hessian = jax.jacfwd(gradient)(parameters)
        step = newton_step(gradient(parameters), hessian)
        return value, step, jnp.array(True), parameters, (hessian, step.change)

    rows = (response.weights > 0).sum(dtype=x.dtype)
    parameters, (hessian, change), value, is_done = _descend(
        measure, jnp.add, start.parameters, rows
    )
    eta, own = cases.predictor(family, parameters, jnp)
    information, p = hessian / 2, len(x)
    if (expected := family.expected_weight(response, eta, own, jnp)) is not None:
        information = block_diag((x * response.weights * expected) @ x.T, information[p:, p:])
    root = inverse_root(information).T
    fit = _discrete_fit(setup, parameters + change, root, value, jnp.zeros((0, 0), x.dtype))
    # Where there is no finite estimate, the curvature has died away by the time that the gain has.
    return Outcome(fit, is_done & (eigh(hessian)[0].min() > _LEAST_CURVATURE), jnp.array(False))


def _mode(model: laplace.Model, root: jax.Array, parameters: jax.Array, effects: jax.Array) -> Any:
    """Newton's steps from some effects, kept short, with whether they reached the mode."""
    tolerance = jnp.finfo(root.dtype).eps ** 0.4

    def turn(state: _Search) -> _Search:
        _, effects, _, count = state
        trial = laplace.attempt(model, root, parameters, jnp.zeros_like(effects), effects)
        mode = laplace.linearise(model, trial)
        scores = model.transposed @ mode.slopes.score[:, None] + mode.system.gram.times(effects)
        spherical, target = mode.system.solve(scores)
        size = abs(target - effects).max()
        return spherical, effects + (target - effects) / jnp.maximum(size / 2, 1), size, count + 1

    first = effects, effects, jnp.full((), np.inf, root.dtype), jnp.array(0)
    spherical, _, size, _ = jax.lax.while_loop(
        lambda state: (state[2] > tolerance) & (state[3] < _MOST_MODE_STEPS), turn, first
    )
    return spherical, size <= tolerance


def _generalised_mixed(
    cases: Cases, data: DataSets, start: Start, setup: Setup, family: Discrete, layout: Layout
) -> Outcome:
    design, k = Scattered(layout, data.codes, data.z), setup.variances
    model = laplace.Model(family, cases, layout, data.codes, data.z, design, design.T, design.gram)

    def linearised(root: jax.Array, parameters: jax.Array, u: jax.Array) -> laplace.Linearised:
        trial = laplace.attempt(model, root, parameters, u, layout.times(root, u))
        return laplace.linearise(model, trial)

    def measure(position: tuple[RelativeCovariance, jax.Array, jax.Array], _: jax.Array) -> Any:
        covariance, parameters, effects = position
        spherical, is_found = _mode(model, covariance.root, parameters, effects)
        mode = linearised(covariance.root, parameters, spherical)
        directions = covariance.directions(layout.blocks)

        def gradient(step: jax.Array) -> tuple[jax.Array, jax.Array]:
            # One Newton step follows the mode exactly to the first order, which is all it takes.
            root = covariance.root + (directions * step[:k, None, None]).sum(axis=0)
            moved, effects = parameters + step[k:], layout.times(root, spherical)
            trial = laplace.attempt(model, root, moved, spherical, effects)
            score = slopes_of(family, cases.response, trial.eta, trial.own, jnp).score
            pull = layout.times(root.T, design.T @ score[:, None]) - spherical
            followed = spherical + mode.system.solve(jnp.zeros_like(pull), -pull)[0]
            in_covariance, in_others = laplace.gradient(model, linearised(root, moved, followed))
            slopes = jnp.concatenate([chain_rule(directions, root, in_covariance)[0], in_others])
            return slopes, slopes

        hessian, slopes = jax.jacfwd(gradient, has_aux=True)(
            jnp.zeros(k + len(parameters), spherical.dtype)
        )
        hessian = (hessian + hessian.T) / 2
        value = jnp.where(is_found, laplace.criterion(model, mode), np.nan)
        remembered = covariance, parameters, mode.trial.effects
        return value, newton_step(slopes, hessian), jnp.array(True), remembered, hessian

    def moved(position: tuple[RelativeCovariance, jax.Array, jax.Array], step: jax.Array) -> Any:
        covariance, parameters, effects = position
        return covariance.moved(layout.blocks, step[:k]), parameters + step[k:], effects

    eta, own = cases.predictor(family, start.parameters, jnp)
    errors = level_errors(design.own(slopes_of(family, cases.response, eta, own, jnp).weight))
    nothing = jnp.zeros((layout.size, 1), eta.dtype)
    first = RelativeCovariance.of(layout.blocks, start.root, errors), start.parameters, nothing
    (covariance, parameters, _), hessian, value, is_done = _descend(
        measure, moved, first, _rows(data)
    )
    fit = _discrete_fit(
        setup, parameters, laplace.parameter_root(hessian, k), value, covariance.root
    )
    is_sure = is_done & _is_settled(covariance, hessian)[0]
    if family.latent_variance() is not None:
        is_sure &= (covariance.lengths**2).sum() < _WIDEST_LATENT_SD**2
    return Outcome(fit, is_sure, jnp.array(False))


def refit_block(
    batched: tuple[DataSets, Start], shared: DataSets, *, setup: Setup, layout: Layout | None
) -> Outcome:
    """Each array of the data is in one of the two arguments, and is None in the other."""

    def one(own: DataSets, start: Start) -> Outcome:
        data = jax.tree.map(
            lambda a, b: b if a is None else a, own, shared, is_leaf=lambda a: a is None
        )
        if not isinstance(setup.family, Discrete):
            return _linear(data, start, setup, layout)
        cases = Cases(data.x, Response(data.y, data.trials, data.weights), data.offset)
        if layout is None:
            return _generalised(cases, start, setup, setup.family)
        return _generalised_mixed(cases, data, start, setup, setup.family, layout)

    with jax.enable_x64(batched[0].y.dtype == np.float64):
        return jax.vmap(one)(*batched)
