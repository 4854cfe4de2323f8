"""Errors and degrees of freedom that keep a test's level when rows or groups are few.

Maximum likelihood underestimates variances, and Wald's z takes them as known. At the estimates,
the log likelihood is close to that of a linear mixed model, the working model of IRLS:

    z = eta + l' / W,    W = -l'',    z = X beta + Z b + e,    var(e) = scale / W.

Fitting that by REML allows for the coefficients having been estimated, and gives Satterthwaite's
degrees of freedom (Breslow and Clayton, 1993; Stroup, 2013, chapter 6). With few rows in a group
the working model's own errors are poor, so only its correction is kept:

    covariance = B C_reml B',    where B C_ml B' is Wald's covariance.

With many groups C_reml is C_ml, and this is Wald's. Without groups, it is Wald's times the scale,
which follows the formulas of the family's parameters if they have any.

The scale is 1 for binary rows and ratings. It is estimated where the family has a dispersion of
its own, and where counts or successes are overdispersed. Then each row also has an extra variance,
and C_reml is the sandwich that this gives the maximum-likelihood estimates, which ignore it.
Where zeros have a model of their own, all this is of the counts above zero.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize

from regressax.arrays import Array, Numeric, namespace
from regressax.families import Partials
from regressax.model.model import Model, up_to_second, weighted_products
from regressax.model.rows import Rows, Sweep
from regressax.threads import one_blas_thread

from .dispersion import Pearson
from .glm.fit import Maximum
from .laplace.criterion import LaplaceProblem, Trial, border, decoupled
from .laplace.fit import LaplaceFit
from .laplace.objective import LaplaceState
from .newton import Optimum, minimise
from .penalised.algebra import inverse_root
from .penalised.system import eliminate
from .reml.criterion import (
    Border,
    RemlEstimates,
    RemlProblem,
    RemlState,
    change_forms,
    estimate,
    in_log_variance,
)
from .reml.objective import RemlObjective

_LARGEST_SQUARE = 1e6


class SmallSample(NamedTuple):
    """The arguments of `Satterthwaite`."""

    covariance: Array
    derivatives: Array
    parameter_covariance: Array


def scale_without_groups(model: Model, count: float, pearson: Pearson) -> tuple[float, float]:
    """What multiplies Wald's covariance, and its degrees of freedom. `count` is of the rows."""
    if pearson.sets_scale_of(model.family):
        return pearson.ratio, pearson.df
    df = count - len(model.tested)
    return (count / df, df) if model.family.has_dispersion_parameter and df > 0 else (1.0, np.inf)


def has_one_scale(model: Model) -> bool:
    """Whether `scale_without_groups` serves all the coefficients."""
    return len(model.widths) == 1 or not model.family.has_dispersion_parameter


def without_groups(sweep: Sweep[Rows], fit: Maximum, count: float) -> SmallSample:
    """Where a parameter has a formula, each row's scale is 1 + v'psi, for that formula's columns v.

    With h the row's leverage, REML has psi = N^-1 sum of h v, of covariance 2 N^-1, where N is the
    sum of (1 - h) v v' (Smyth and Verbyla, 1999). For groups with their own sigma that is Welch's
    test, and for a constant v it is `scale_without_groups`.
    """
    model, wald, pearson = fit.model, fit.root @ fit.root.T, Pearson.without_groups(fit, count)
    if has_one_scale(model):
        scale, df = scale_without_groups(model, count, pearson)
        return SmallSample(scale * wald, scale * wald[None], np.full((1, 1), 2 / df))
    if pearson.sets_scale_of(model.family):  # of the counts, and so of their own coefficients
        main = model.main.coefficients
        share = wald[:, main] @ np.linalg.solve(wald[main, main], wald[main])
        parts = np.array([wald - share, pearson.ratio * share])
        df_of_parts = np.array([count - len(model.tested), pearson.df])
        return SmallSample(parts.sum(axis=0), parts, np.diag(2 / df_of_parts))
    sums = sweep(partial(_by_scale_column, fit, wald), lambda a, b: list(map(np.add, a, b)))
    leverages, free, informations = sums
    inverse = np.linalg.pinv(free, rtol=1e-10, hermitian=True)
    slopes = wald @ informations @ wald
    change = np.tensordot(inverse @ leverages, slopes, 1)
    b = _matching(wald, wald + change)
    return SmallSample(b @ wald @ b.T, b @ slopes @ b.T, 2 * inverse)


def _by_scale_column(fit: Maximum, wald: Array, rows: Rows) -> list[Array]:
    """The sums of h v, of (1 - h) v v', and of each row's information times each of v."""
    model, main = fit.model, fit.model.main
    partials = model.partials(
        rows, model.etas(rows, fit.coefficients), up_to_second(model.arguments)
    )
    x, v = main.columns(rows), rows.x[main.size :]
    variances = np.einsum("in,in->n", x, wald[main.coefficients, main.coefficients] @ x)
    leverages = np.minimum(np.abs(partials[0, 0]) * variances, rows.weights)
    informations = [
        model.information(rows, {index: column * values for index, values in partials.items()})
        for column in v
    ]
    return [
        v @ leverages,
        weighted_products(v, rows.weights - leverages, v),
        np.array(informations),
    ]


@one_blas_thread()
def with_groups(fit: LaplaceFit, pearson: Pearson) -> SmallSample:
    state, model, wald = fit.state, fit.model, fit.root @ fit.root.T
    problem, trial = state.objective.problem, state.mode.trial
    rows, is_scaled = problem.rows, pearson.sets_scale_of(model.family)
    partials = decoupled(model, model.partials(rows, trial.etas, up_to_second(model.arguments)))
    if is_scaled and (
        part := model.family.count_part(rows.response, trial.etas[0], model.own(trial.etas))
    ):
        partials = partials | {(0,): rows.weighted(part[0]), (0, 0): -rows.weighted(part[1])}
    linear = working_model(problem, trial, partials, not model.family.has_dispersion_parameter)
    with np.errstate(all="ignore"):
        by_ml = _fitted(linear._replace(reml=False), state)[1]
        by_reml = (
            _overdispersed(state, partials, pearson) if is_scaled else _fitted(linear, state)[1]
        )
    return corrected(model, wald, by_ml, by_reml)


def corrected(
    model: Model, wald: Array, by_ml: RemlEstimates, by_reml: RemlEstimates
) -> SmallSample:
    """Wald's covariance, moved as REML moves that of the working model."""
    rows, columns = tested = np.ix_(*[model.tested] * 2)
    ml, reml = np.diag(wald.diagonal()), np.diag(wald.diagonal())
    ml[tested], reml[tested] = by_ml.root @ by_ml.root.T, by_reml.root @ by_reml.root.T
    slopes = np.zeros((len(by_reml.slopes), *wald.shape))
    slopes[:, rows, columns] = by_reml.slopes
    if model.family.has_dispersion_parameter:
        slopes[-1] = reml
    if not np.isfinite(wald + ml + slopes).all():
        return SmallSample(wald, wald[None], by_reml.parameter_covariance[-1:, -1:])
    b = _matching(ml, wald)
    return SmallSample(b @ reml @ b.T, b @ slopes @ b.T, by_reml.parameter_covariance)


def _matching(start: Array, target: Array) -> Array:
    """B = (target start^-1)^(1/2), for which B start B' = target in any choice of coordinates."""
    whitener = inverse_root(start)
    values, vectors = np.linalg.eigh(whitener @ target @ whitener.T)
    return np.linalg.solve(whitener, (vectors * np.sqrt(values)) @ vectors.T @ whitener)


def working_model(
    problem: LaplaceProblem, trial: Trial, partials: Partials, known_scale: bool
) -> RemlProblem:
    """The cross-products of [Z X z], with z measured from the estimates: z = Z b + l' / W."""
    model, rows, xp = problem.model, problem.rows, namespace(trial.effects)
    count = xp.broadcast_to(rows.weights, rows.y.shape).sum()
    tested, effects = model.tested, trial.effects[:, 0]
    scores = [partials[j,] for j in model.arguments]
    gram, z_x = problem.gram(partials), border(problem, partials)[:, tested]
    z_scores = problem.gathered(scores)
    z_response = gram.times(trial.effects)[:, 0] + z_scores
    x_response = z_x.T @ effects + model.score(rows, scores)[tested]
    if model.family.has_dispersion_parameter:
        # At its estimate, a dispersion makes the penalised sum of squares the number of rows.
        residual_squares = count - xp.sum(trial.spherical**2)
    else:
        residual_squares = sum(standardised_squares(partials, j) for j in model.grouped)
    squares = effects @ (z_response + z_scores) + residual_squares + known_scale * len(rows.y)

    x_x = model.information(rows, partials)[np.ix_(tested, tested)]
    corner = xp.block([[x_x, x_response[:, None]], [x_response, squares]])
    products = Border(xp.column_stack([z_x, z_response]), corner)
    return RemlProblem(problem.layout, gram, products, count, 0.0, True, known_scale)


def _fitted(problem: RemlProblem, near: LaplaceState) -> tuple[Optimum[RemlState], RemlEstimates]:
    objective = RemlObjective(problem)
    optimum = minimise(objective, objective.at(near.covariance))
    return optimum, working_estimates(problem, optimum.point, optimum.hessian)


def working_estimates(problem: RemlProblem, state: RemlState, hessian: Numeric) -> RemlEstimates:
    """The rows' own share of a variance always counts as estimated, so the rows bound the df."""
    found, xp = estimate(problem, state, hessian), namespace(hessian)
    if not problem.sigma_is_known:
        return found
    root, scores = state.covariance.root, state.scores[:, :-1]
    (of_groups,) = change_forms(problem.layout, (root @ root.T)[None], scores)
    of_rows = found.root @ (xp.eye(len(of_groups)) - of_groups) @ found.root.T
    return found._replace(slopes=xp.concatenate([found.slopes[:-1], of_rows[None]]))


def standardised_squares(partials: Partials, j: int = 0) -> Numeric:
    """The sum of l'^2 / W, which under a canonical link is Pearson's statistic.

    Each row's share is bounded, as a success under the log link has a slope but no curvature.
    """
    xp, squares = namespace(partials[j,]), partials[j,] ** 2
    least = squares / _LARGEST_SQUARE + xp.finfo(squares.dtype).tiny
    return xp.sum(squares / xp.maximum(-partials[j, j], least))


def _overdispersed(state: LaplaceState, partials: Partials, pearson: Pearson) -> RemlEstimates:
    """Rows have the variance scale (1 / W + extra), where `extra` makes the Pearson ratio 1.

    The estimates are L z, for L = C R W, where R is X less what the group effects fit of it and
    C = (R W X')^-1. So their covariance is scale (L (1 / W + extra) L' + L Z S Z'L').
    """
    problem = state.objective.problem
    model, rows, layout = problem.model, problem.rows, problem.layout
    score, weight = partials[0,], np.maximum(-partials[0, 0], 1e-300)
    weight_of_one = weight / rows.weights

    def excess(extra: float) -> float:
        return float(np.sum(score**2 / weight / (1 + extra * weight_of_one)) - pearson.df)

    enough = np.sum(score**2 / weight / np.maximum(weight_of_one, 1e-100)) / pearson.df
    extra = optimize.brentq(excess, 0, enough, rtol=1e-4, disp=False) if excess(0) > 0 else 0
    inflation = 1 + extra * weight_of_one
    deflated = partials | {index: partials[index] / inflation for index in [(0,), (0, 0)]}
    optimum, estimates = _fitted(
        working_model(problem, state.mode.trial, deflated, known_scale=False), state
    )

    # Each predictor has a copy of the rows, and only the main one's are inflated.
    system = eliminate(layout, problem.gram(partials), state.mode.trial.root)
    shifts = system.solve(border(problem, partials)[:, model.tested])[1]
    x = [model.by_row(rows, list(unit))[model.tested] for unit in np.eye(len(model.arguments))]
    left = [
        x[j] - (problem.designs[j] @ shifts).T if j in model.grouped else x[j]
        for j in model.arguments
    ]
    weights = np.array([-partials[j, j] for j in model.arguments])
    whitener = inverse_root(weighted_products(np.hstack(left), weights.ravel(), np.hstack(x)))
    loadings = [whitener.T @ whitener @ part for part in left]
    on_effects = problem.gathered({j: (loadings[j] * weights[j]).T for j in model.grouped})
    weights[0] *= inflation
    stacked = np.hstack(loadings)
    covariance = optimum.point.covariance
    changes = covariance.changes(covariance.directions(layout.blocks))
    relative = np.concatenate([changes, [covariance.root @ covariance.root.T]])
    *in_changes, of_effects = estimates.sigma**2 * change_forms(layout, relative, on_effects)
    total = of_effects + estimates.sigma**2 * weighted_products(stacked, weights.ravel(), stacked)
    slopes = np.array(in_changes) + np.multiply.outer(in_log_variance(layout, optimum.point), total)
    return estimates._replace(root=np.linalg.cholesky(total), slopes=np.array([*slopes, total]))
