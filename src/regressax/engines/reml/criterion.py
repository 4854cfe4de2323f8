"""The REML or ML criterion of a linear mixed model, and its derivatives, on NumPy or JAX.

With C = [X y]'V^-1 [X y] = L L', the residual sum of squares is the last L_ii^2. The coefficients
and sigma are profiled out, which leaves, for df = n - p under REML and n under ML,

    criterion = log |M| + log |C_XX| (REML only) + df (1 + log(2 pi rss / df)) - sum of log weights.

Let H = Z'V^-1 [X y] L^-T, with last column h. A change E in the covariance changes the criterion by

    tr(E Q) - tr(H_X'E H_X) (REML only) - df h'E h.

Where sigma is known to be 1, the criterion has rss in place of its term in df, and rss multiplies
h'E h. The criterion is that of Bates, Maechler, Bolker and Walker (2015), sections 3.4 and 3.5.
"""

from typing import NamedTuple

import numpy as np

from regressax.arrays import Numeric, namespace
from regressax.engines.penalised.algebra import (
    CHUNK_CELLS,
    block_diagonal,
    inverse_root,
    log_determinant,
)
from regressax.engines.penalised.axes import curved_root
from regressax.engines.penalised.covariance import (
    RelativeCovariance,
    by_factor,
    chain_rule,
    each_change,
    level_forms,
)
from regressax.engines.penalised.layout import Gram, Layout
from regressax.engines.penalised.system import PenalisedSystem, eliminate
from regressax.engines.penalised.traces import summed_precisions, traces


class Border(NamedTuple):
    """The cross-products of the dense columns, B = [X y] - Z @ anchor."""

    scores: Numeric
    """Z'WB."""
    corner: Numeric
    """B'WB."""
    anchor: Numeric | None = None
    """Effects near the fitted ones, for when the groups explain so much that C would cancel."""


class RemlProblem(NamedTuple):
    layout: Layout
    gram: Gram
    border: Border
    rows: Numeric
    log_weights: Numeric
    reml: bool
    sigma_is_known: bool = False

    @property
    def df(self) -> Numeric:
        return self.rows - (len(self.border.corner) - 1) if self.reml else self.rows


class RemlState(NamedTuple):
    """The fit at one value of the covariance."""

    criterion: Numeric
    covariance: RelativeCovariance
    system: PenalisedSystem
    effects: Numeric
    """The group effects that fit each column of [X y]."""
    scores: Numeric
    """H."""
    inverse: Numeric
    """L^-1."""

    @property
    def rss(self) -> Numeric:
        return self.inverse[-1, -1] ** -2

    @property
    def contrast(self) -> Numeric:
        """Minus the coefficients, then 1: what takes [X y] to the residual."""
        return self.inverse[-1] / self.inverse[-1, -1]


class RemlSlope(NamedTuple):
    gradient: Numeric
    information: Numeric
    """The average of the observed and the expected Hessian, which needs no traces."""
    without_traces: Numeric
    """The terms of the exact Hessian that come with it."""


def evaluate(problem: RemlProblem, covariance: RelativeCovariance) -> RemlState:
    gram, (scores, corner, anchor) = problem.gram, problem.border
    system = eliminate(problem.layout, gram, covariance.root)
    if anchor is None:
        spherical, effects = system.solve(scores)
        shift = effects
        left = scores - gram.times(shift)
    else:
        spherical, effects = system.solve(scores + gram.times(anchor))
        shift = effects - anchor
        left = scores - gram.times(shift)
        refinement, further = system.solve(left, spherical)
        spherical = spherical + refinement
        shift = shift + further
        left = left - gram.times(further)

    # As a penalised sum of squares, C is stationary in the effects and forgives their rounding.
    inverse = inverse_root(corner - shift.T @ (scores + left) + spherical.T @ spherical)
    xp, df = namespace(inverse), problem.df
    criterion = system.log_determinant() - problem.log_weights
    if problem.sigma_is_known:
        criterion += df * np.log(2 * np.pi) + inverse[-1, -1] ** -2
    else:
        criterion += df * (1 + xp.log(2 * np.pi / df) - 2 * xp.log(inverse[-1, -1]))
    if problem.reml:
        criterion += log_determinant(inverse[:-1, :-1])
    return RemlState(criterion, covariance, system, effects, left @ inverse.T, inverse)


def differentiate(problem: RemlProblem, point: RemlState) -> RemlSlope:
    """Derivatives in the parameters of `RelativeCovariance.moved`."""
    layout, covariance = problem.layout, point.covariance
    df = point.rss if problem.sigma_is_known else problem.df
    fixed, last = point.scores[:, :-1], point.scores[:, -1:]
    explained = []
    for segment in layout.segments:
        own = segment.of(last)[:, :, 0]
        explained.append(df * own.T @ own)
        if problem.reml:
            own = segment.of(fixed).mT.reshape(segment.slots * fixed.shape[1], segment.width)
            explained[-1] += own.T @ own
    in_covariance = summed_precisions(point.system) - by_factor(layout, explained)
    directions = covariance.directions(layout.blocks)
    gradient, bending = chain_rule(directions, covariance.root, in_covariance)

    # With v = E h for each change: v'Z'PZv, where P also projects out X, and h'v.
    moved = each_change(layout, covariance.changes(directions), last)
    with_fixed, with_last = fixed.T @ moved[:, 0], last.T @ moved[:, 0]
    projected = df * (point.system.precision_form(moved) - with_fixed.T @ with_fixed)
    profiled = 0 if problem.sigma_is_known else df * with_last.T @ with_last
    information = projected - profiled + covariance.with_curvature(bending, in_covariance)
    return RemlSlope(gradient, information, information + projected)


def change_forms(layout: Layout, changes: Numeric, scores: Numeric) -> Numeric:
    """H'EH for each change E."""
    return sum(level_forms(changes[:, s.columns, s.columns], s.of(scores)) for s in layout.segments)


def in_log_variance(layout: Layout, point: RemlState) -> Numeric:
    """The slope of the profiled log sigma^2 in each parameter of the covariance."""
    changes = point.covariance.changes(point.covariance.directions(layout.blocks))
    return -change_forms(layout, changes, point.scores[:, -1:])[:, 0, 0]


def hessian(problem: RemlProblem, point: RemlState, slope: RemlSlope) -> Numeric:
    """The exact second derivatives."""
    layout, fixed = problem.layout, point.scores[:, :-1]
    directions = point.covariance.directions(layout.blocks)
    changes = point.covariance.changes(directions)
    total = slope.without_traces - traces(point.system, directions, changes)
    if problem.reml and fixed.shape[1]:
        # REML's traces are of Q - H_X H_X'.
        step = max(CHUNK_CELLS // (layout.size * len(changes)), 1)
        for start in range(0, fixed.shape[1], step):
            moved = each_change(layout, changes, fixed[:, start : start + step])
            total += 2 * point.system.precision_form(moved)
        forms = change_forms(layout, changes, fixed).reshape(len(changes), -1)
        total -= forms @ forms.T
    return (total + total.T) / 2


class RemlEstimates(NamedTuple):
    coefficients: Numeric
    root: Numeric
    """(p, p): root @ root' is the covariance of the coefficients."""
    sigma: Numeric
    slopes: Numeric
    """(k, p, p): the derivative of that covariance in each variance parameter."""
    parameter_covariance: Numeric
    """(k, k), from the observed Hessian."""

    def df(self, contrasts: Numeric) -> Numeric:
        """Satterthwaite's degrees of freedom for each row of `contrasts`."""
        variances = ((contrasts @ self.root) ** 2).sum(axis=-1)
        slopes = ((contrasts @ self.slopes) * contrasts).sum(axis=-1)
        return 2 * variances**2 / ((self.parameter_covariance @ slopes) * slopes).sum(axis=0)


def estimate(problem: RemlProblem, point: RemlState, curvature: Numeric) -> RemlEstimates:
    """The estimates at the optimum, where the exact Hessian is `curvature`.

    The last variance parameter is the log of sigma^2 over its profiled value, which is orthogonal
    to the others. Those that would leave the boundary change nothing, and so drop out of the df.
    """
    xp = namespace(curvature)
    layout = problem.layout
    covariance = point.covariance
    sigma = xp.ones(()) if problem.sigma_is_known else xp.sqrt(point.rss / problem.df)
    root = sigma * point.inverse[:-1, :-1].T
    changes = covariance.changes(covariance.directions(layout.blocks))
    forms = change_forms(layout, changes, point.scores)
    identity = xp.eye(len(root)) * (0 if problem.sigma_is_known else 1)
    relative = xp.concatenate([forms[:, :-1, :-1] - forms[:, -1:, -1:] * identity, identity[None]])
    parameters = parameter_covariance(problem, curvature)
    return RemlEstimates(-point.contrast[:-1], root, sigma, root @ relative @ root.T, parameters)


def parameter_covariance(problem: RemlProblem, curvature: Numeric) -> Numeric:
    """Of the parameters that a Hessian is in, and then of the log of sigma^2."""
    xp, root = namespace(curvature), curved_root(curvature, 1e-8)
    return block_diagonal([2 * root @ root.T, xp.full((1, 1), 2 / problem.df)])
