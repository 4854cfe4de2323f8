"""One linear mixed model of a batch."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from regressax.engines.newton import Measured, minimise_in_lockstep, newton_step
from regressax.engines.penalised.algebra import inverse_root
from regressax.engines.penalised.covariance import RelativeCovariance
from regressax.engines.penalised.identify import level_errors
from regressax.engines.penalised.layout import Layout
from regressax.engines.penalised.search import may_have_rivals, unevenness
from regressax.engines.reml import criterion
from regressax.engines.reml.criterion import Border, RemlEstimates, RemlProblem, RemlState
from regressax.model.rows import Rows

from .scattered import Scattered
from .settled import is_plain, is_settled


class BatchedReml(NamedTuple):
    estimates: RemlEstimates
    root: jax.Array
    """Of the group effects' covariance, relative to sigma."""
    criterion: jax.Array
    is_sure: jax.Array
    least_curvature: jax.Array
    may_have_rivals: jax.Array | bool = False


def fit_reml(rows: Rows, root: jax.Array, layout: Layout, reml: bool) -> BatchedReml:
    """`rows` have working columns, and a weight of zero where they are padding."""
    x, weights, y = rows.x, rows.weights, rows.y - rows.offset
    squares = (x * weights) @ x.T
    whitener = inverse_root(squares)
    least_squares = whitener.T @ (whitener @ (x @ (weights * y)))
    residuals, eps = y - least_squares @ x, jnp.finfo(y.dtype).eps
    has_rank = (whitener**2).sum() * jnp.trace(squares) < eps**-0.5 + len(x) ** 2
    has_residual = weights @ residuals**2 > eps**0.75 * (weights @ y**2)

    z, columns = Scattered(layout, rows.codes, rows.z), jnp.vstack([x, residuals])
    # Apart, as the first is the same for every response on one design.
    scores = [z.T @ (weights * x).T, z.T @ (weights * residuals)[:, None]]
    border = Border(jnp.hstack(scores), (columns * weights) @ columns.T)
    count = (weights > 0).sum(dtype=y.dtype)
    log_weights = jnp.log(jnp.where(weights > 0, weights, 1)).sum()
    problem = RemlProblem(layout, z.gram(weights), border, count, log_weights, reml)

    own = z.own(weights)
    found = minimise_reml(problem, RelativeCovariance.of(layout.blocks, root, level_errors(own)))
    coefficients = least_squares + found.estimates.coefficients
    return found._replace(
        estimates=found.estimates._replace(coefficients=coefficients),
        is_sure=found.is_sure & has_rank & has_residual,
        # With a margin, as a single fit measures both in columns of its own.
        may_have_rivals=may_have_rivals(layout, 1.2 * unevenness(own), found.least_curvature / 1.2),
    )


def minimise_reml(
    problem: RemlProblem,
    start: RelativeCovariance,
    estimate: Callable[[RemlProblem, RemlState, jax.Array], RemlEstimates] = criterion.estimate,
    tolerance: float = 0.0,
) -> BatchedReml:
    def measure(covariance: RelativeCovariance, gain: jax.Array) -> Measured[RelativeCovariance]:
        state = criterion.evaluate(problem, covariance)
        slope = criterion.differentiate(problem, state)
        hessian, is_near = criterion.hessian(problem, state, slope), gain < 2
        step = newton_step(slope.gradient, jnp.where(is_near, hessian, slope.information))
        kept = state._replace(system=None, effects=None)  # type: ignore[arg-type]
        may_end = is_near & (is_plain(covariance) | step.is_small(tolerance**2) | (not tolerance))
        return Measured(covariance, state.criterion, step, may_end, hessian, kept)

    def moved(covariance: RelativeCovariance, step: jax.Array) -> RelativeCovariance:
        return covariance.moved(problem.layout.blocks, step)

    best, is_done = minimise_in_lockstep(measure, moved, start, problem.rows, tolerance)
    settled, least = is_settled(best.position, best.hessian)
    estimates = estimate(problem, best.kept, best.hessian)
    return BatchedReml(estimates, best.position.root, best.criterion, is_done & settled, least)
