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

from regressax.engines.newton import Step, newton_step
from regressax.engines.penalised.algebra import inverse_root
from regressax.engines.penalised.axes import eigh
from regressax.engines.penalised.covariance import RelativeCovariance
from regressax.engines.penalised.identify import level_errors
from regressax.engines.penalised.layout import Layout
from regressax.engines.penalised.search import NEAR_ZERO, may_have_rivals, unevenness
from regressax.engines.reml import criterion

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


def refit_block(
    batched: tuple[DataSets, Start], shared: DataSets, *, setup: Setup, layout: Layout | None
) -> Outcome:
    """Each array of the data is in one of the two arguments, and is None in the other."""

    def one(own: DataSets, start: Start) -> Outcome:
        data = jax.tree.map(
            lambda a, b: b if a is None else a, own, shared, is_leaf=lambda a: a is None
        )
        return _linear(data, start, setup, layout)

    with jax.enable_x64(batched[0].y.dtype == np.float64):
        return jax.vmap(one)(*batched)
