"""Laplace's approximation to the likelihood of a mixed model, and its exact gradient.

The group effects are b = T u. Predictor j of a row is eta_j = X_j beta_j + Z_j b, and subscripts on
the log density l are derivatives in those. With u at its mode, A = -sum of Z_j' l_jk Z_k and
M = T'AT + I,

    criterion = -2 l + u'u + log |M|.

At the mode the first two terms do not feel a change in u, but log |M| does, through A. Its slope in
eta_j is t_j = -sum of l_jkm diag(Z_k K Z_m'), and v = K sum of Z_j't_j carries that back to every
parameter. With r_j = t_j + sum of l_jk Z_k v, s = sum of Z_j'l_j and r = sum of Z_j'r_j, the
gradient is

    in the covariance of a factor:   the sum over its levels of Q - s s' + (r s' + s r') / 2,
    in beta_j:                       X_j'(r_j - 2 l_j).

K and Q are those of `PenalisedSystem`. The method is that of Skaug and Fournier (2006), with the
derivatives written out. All but `find_mode` runs on JAX as well as NumPy.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, Numeric, namespace
from regressax.engines.newton import backtrack
from regressax.engines.penalised.algebra import inverse_root
from regressax.engines.penalised.axes import curved_root, eigh
from regressax.engines.penalised.covariance import by_factor, each_change
from regressax.engines.penalised.layout import Gram, Layout
from regressax.engines.penalised.system import PenalisedSystem, eliminate
from regressax.engines.penalised.traces import summed_precisions
from regressax.families import Partials
from regressax.model.model import Etas, Model, up_to_second
from regressax.model.rows import Rows

MODE_TOLERANCE = 1e-11
_MODE_STEPS = 100
_EPSILON = float(np.finfo(float).eps)


class LaplaceProblem(NamedTuple):
    model: Model
    rows: Rows
    """With working columns for the group effects, and their slots in the layout for codes."""
    layout: Layout
    designs: Mapping[int, Numeric]
    """Z_j, (n, effects), for each predictor that has group effects. It may be sparse."""
    transposed: Mapping[int, Numeric]
    """Z_j', as a sparse array takes longer to transpose than to use."""
    gram: Callable[[Partials], Gram]
    """A, from the rows' second derivatives."""
    step_sizes: Numeric = 1.0
    """How much a step in each u counts: more than 1 where its prior is far wider than its error."""

    def gathered(self, by_predictor: Sequence[Numeric] | Mapping[int, Numeric]) -> Numeric:
        """The sum of Z_j' times each predictor's values."""
        return sum(z @ by_predictor[j] for j, z in self.transposed.items())

    def response_to(self, effects: Numeric, partials: Partials) -> list[Numeric]:
        """The change in each l_j that a small change in the effects makes."""
        moves = {k: z @ effects[:, 0] for k, z in self.designs.items()}
        return [sum(partials[j, k] * moves[k] for k in moves) for j in self.model.arguments]


class Trial(NamedTuple):
    """Some parameters and effects."""

    root: Numeric
    coefficients: Numeric
    spherical: Numeric
    """u, as one column."""
    effects: Numeric
    etas: Etas
    kernel: Numeric
    criterion: Numeric
    """The penalised deviance, which the mode minimises."""


class Linearised(NamedTuple):
    """A trial with its factorisation, and Newton's step from it towards the mode."""

    trial: Trial
    partials: Partials
    system: PenalisedSystem
    spherical_step: Numeric
    effects_step: Numeric


def attempt(
    problem: LaplaceProblem,
    root: Numeric,
    coefficients: Numeric,
    spherical: Numeric,
    effects: Numeric,
) -> Trial:
    etas = list(problem.model.etas(problem.rows, coefficients))
    for j, z in problem.designs.items():
        etas[j] = etas[j] + z @ effects[:, 0]
    kernel = moving_part(problem.model, problem.rows, etas)
    deviance = (spherical**2).sum() - 2 * kernel.sum()
    return Trial(root, coefficients, spherical, effects, etas, kernel, deviance)


def moving_part(model: Model, rows: Rows, etas: Etas) -> Numeric:
    """Each row's log likelihood, perhaps less what no group effect moves."""
    return model.kernel(rows, etas) if model.grouped == (0,) else model.log_likelihood(rows, etas)


def linearise(problem: LaplaceProblem, trial: Trial, downhill: bool = False) -> Linearised:
    """Away from the mode M may not be positive. The `downhill` step's always is."""
    grouped = problem.model.grouped
    partials = problem.model.partials(problem.rows, trial.etas, up_to_second(grouped))
    curvatures = decoupled(problem.model, partials) if downhill else partials
    system = eliminate(problem.layout, problem.gram(curvatures), trial.root)
    scores = problem.gathered({j: partials[j,] for j in grouped})
    return Linearised(trial, partials, system, *system.solve(scores[:, None], trial.spherical))


def followed(near: Linearised, root: Numeric, scores: Numeric) -> Numeric:
    """The mode for a T close to that of `near`, to the first order and by its factorisation.

    That is u + M^-1 (T's - u), where the `scores` s are those at the effects T u.
    """
    spherical, system = near.trial.spherical, near.system
    pull = system.layout.times(root.T, scores) - spherical
    return spherical + system.solve(namespace(pull).zeros_like(pull), -pull)[0]


def decoupled(model: Model, partials: Partials) -> Partials:
    """With second derivatives that are negative in each parameter, and zero between them."""
    if not model.family.parameters:
        return partials
    second = {index: value for index, value in partials.items() if len(index) == 2}
    return partials | {(j, k): -abs(value) * (j == k) for (j, k), value in second.items()}


@np.errstate(all="ignore")
def find_mode(
    problem: LaplaceProblem, root: Array, coefficients: Array, spherical: Array, effects: Array
) -> tuple[float, Linearised]:
    """The criterion, or NaN if the mode was not found."""

    def along(near: Linearised, share: float) -> Trial:
        spherical = near.trial.spherical + share * near.spherical_step
        effects = near.trial.effects + share * near.effects_step
        return attempt(problem, root, coefficients, spherical, effects)

    trial, last = attempt(problem, root, coefficients, spherical, effects), np.inf
    for _ in range(_MODE_STEPS):
        near = linearise(problem, trial)
        size = np.abs(near.spherical_step * problem.step_sizes).max()
        if size < MODE_TOLERANCE or last / 2 < size < 1e-6:
            return float(criterion(problem, near)), near
        if np.isnan(size):
            near = linearise(problem, trial, downhill=True)
        if not np.isfinite(near.spherical_step.sum() + trial.criterion):
            break
        rounding = 100 * _EPSILON * np.abs(trial.kernel).sum() + 1e-10
        if (found := backtrack(partial(along, near), trial.criterion + rounding, 0)) is None:
            break
        trial, last = found[0], size
    return np.nan, near


def criterion(problem: LaplaceProblem, mode: Linearised) -> Numeric:
    model, trial = problem.model, mode.trial
    constant = model.constant(problem.rows, trial.etas) if model.grouped == (0,) else 0
    return trial.criterion - 2 * constant + mode.system.log_determinant()


def gradient_partials(problem: LaplaceProblem, mode: Linearised) -> Partials:
    """All the derivatives that a gradient needs."""
    every, grouped = problem.model.arguments, problem.model.grouped
    wanted = [*product(every), *product(every, grouped), *product(every, grouped, grouped)]
    return problem.model.partials(problem.rows, mode.trial.etas, wanted)


def mode_scores(problem: LaplaceProblem, mode: Linearised, partials: Partials) -> list[Numeric]:
    """Each l_j after the last small step, which takes up the rounding that large counts magnify."""
    changes = problem.response_to(mode.effects_step, partials)
    return [partials[j,] + change for j, change in enumerate(changes)]


def gradient(
    problem: LaplaceProblem,
    mode: Linearised,
    partials: Partials,
    further: Sequence[Numeric] | None = None,
) -> tuple[Numeric, Numeric]:
    """In the covariance, as a block-diagonal matrix, and in the coefficients.

    `further` has the slope in each eta_j of anything else that is added to the criterion.
    """
    model, layout, system = problem.model, problem.layout, mode.system
    variances = _row_covariances(problem, system)
    t = [-sum(partials[j, *km] * variances[km] for km in variances) for j in model.arguments]
    if further is not None:
        t = [own + more for own, more in zip(t, further, strict=True)]
    v = system.solve(problem.gathered(t)[:, None])[1]
    r = [own + carried for own, carried in zip(t, problem.response_to(v, partials), strict=True)]
    scores = mode_scores(problem, mode, partials)

    s = problem.gathered(scores)
    gap = problem.gathered(r) - s
    outer = by_factor(layout, [part.of(gap).T @ part.of(s) for part in layout.segments])
    in_coefficients = model.score(problem.rows, [r[j] - 2 * scores[j] for j in model.arguments])
    return summed_precisions(system) + (outer + outer.T) / 2, in_coefficients


def _row_covariances(problem: LaplaceProblem, system: PenalisedSystem) -> Partials:
    """diag(Z_j K Z_k') for each pair of predictors: var(a + b) = var a + var b + 2 cov."""
    model, rows = problem.model, problem.rows
    z = {j: model.group_columns(rows, j) for j in model.grouped}
    found: Partials = {(j, j): system.row_variances(rows.codes, z[j]) for j in z}
    for j, k in combinations(z, 2):
        of_sum = system.row_variances(rows.codes, [a + b for a, b in zip(z[j], z[k], strict=True)])
        found[j, k] = found[k, j] = (of_sum - found[j, j] - found[k, k]) / 2
    return found


def border(problem: LaplaceProblem, partials: Partials) -> Numeric:
    """(effects, coefficients): the information that they share."""
    model, rows = problem.model, problem.rows
    by_row = {
        k: model.by_row(rows, [-partials[j, k] for j in model.arguments]).T for k in model.grouped
    }
    return problem.gathered(by_row)


def average_information(
    problem: LaplaceProblem,
    mode: Linearised,
    partials: Partials,
    directions: Numeric,
    bending: Numeric,
    units: Numeric,
) -> Numeric:
    """A cheap Hessian: that of the linear model that the rows' curvatures define.

    It is in the `directions` of T, with the `bending` of `chain_rule`, and then in `units` of each
    coefficient.
    """
    model, system, xp = problem.model, mode.system, namespace(units)
    second = product(model.arguments, model.arguments)
    corner = model.information(problem.rows, model.partials(problem.rows, mode.trial.etas, second))
    shared_with_effects = border(problem, partials)
    shifts = system.solve(shared_with_effects)[1]
    fixed = (corner - shared_with_effects.T @ shifts) * xp.outer(units, units)

    scores = problem.gathered(mode_scores(problem, mode, partials))
    half = directions @ mode.trial.root.T
    moved = each_change(problem.layout, half + half.mT, scores[:, None])
    shared = moved[:, 0].T @ (shared_with_effects - system.gram.times(shifts)) * units
    values, vectors = eigh(xp.where(xp.isfinite(fixed).all(), fixed, 0))
    along = shared @ vectors
    is_curved = abs(values) > 1e-15 * abs(values).max(initial=0)
    spread = system.precision_form(moved) + along / xp.where(is_curved, values, np.inf) @ along.T
    return xp.block([[spread + bending, 2 * shared], [2 * shared.T, 2 * fixed]])


def coefficient_root(hessian: Numeric, variances: int) -> Numeric:
    """A root of the covariance of all but the first `variances` parameters, allowing for those."""
    k = variances
    shared = hessian[k:, :k] @ curved_root(hessian[:k, :k])
    return inverse_root((hessian[k:, k:] - shared @ shared.T) / 2).T
