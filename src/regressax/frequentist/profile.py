"""Profile intervals for a fit's coefficients, standard deviations and correlations.

As in lme4, they are of the likelihood, also for a fit by REML.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from regressax.arrays import Array, spans
from regressax.engines.glm.passes import added, measure
from regressax.engines.laplace.fit import LaplaceFit, fit_laplace
from regressax.engines.penalised.basis import raw_effects
from regressax.engines.penalised.covariance import by_factor, chain_rule
from regressax.engines.penalised.groups import Groups
from regressax.engines.penalised.traces import summed_precisions
from regressax.engines.profile import Deviance, LikelihoodRegion
from regressax.engines.reml.criterion import evaluate
from regressax.errors import RegressaxError, warn
from regressax.inference.variances import correlated_pairs, variance_values
from regressax.threads import one_blas_thread

from .engine_rows import survey_of
from .estimated import ASYMPTOTIC, Estimated
from .fit_statistics import pearson_ratio
from .models.linear_mixed import run_reml
from .serial import require_plain_errors

_ZERO = 1e-3  # of an sd's upper end


class Surface(NamedTuple):
    """A fit's deviance at steps from its maximum, and the parameters at some rows of steps."""

    deviance: Deviance
    size: int
    coefficients: Callable[[Array], Array]
    """(steps, coefficients), as `Estimated.estimate` has them."""
    roots: Callable[[Array], Array] | None = None
    """(steps, q, q): of the group effects' covariance, in the working columns of `groups`."""
    groups: Groups | None = None
    sigma: Callable[[Array], Array] | None = None
    """Of a linear model, where it is not among the coefficients."""


@one_blas_thread()
@np.errstate(all="ignore")
def profile_intervals(fit: Estimated, rows: Array, level: float) -> Array:
    """(rows, 2), for some rows of `fit.parameters` that are finite."""
    require_plain_errors(fit.design, "profile intervals")
    surface = _surface(fit)
    cutoff = float(special.chdtri(1, 1 - level))
    plain = scaled = LikelihoodRegion(surface.deviance, surface.size, cutoff)
    if (scale := _dispersion(fit)) != 1:  # of the counts, and not of the chance of a zero
        scaled = LikelihoodRegion(surface.deviance, surface.size, scale * cutoff)
    loadings = fit.reader.to_printed(fit.model)[:, : len(fit.estimate)]

    def ends(target: Callable[[Array], Array], region: LikelihoodRegion = scaled) -> Array:
        return np.array([region.extreme(target, sign) for sign in (-1, 1)])

    def coefficient(row: int, steps: Array) -> Array:
        return surface.coefficients(steps) @ loadings[row]

    def variance(row: int, steps: Array) -> Array:
        return spread(row, steps) ** 2

    def spread(row: int, steps: Array) -> Array:
        assert surface.groups and surface.roots
        factors, roots = surface.groups.factors, surface.roots(steps)
        places = zip(factors, spans(len(factor.basis) for factor in factors), strict=True)
        raw = [raw_effects(factor.basis) @ roots[:, span, span] for factor, span in places]
        return variance_values(fit.design.recipe.groupings, [r @ r.mT for r in raw])[
            row - len(loadings)
        ]

    def constant(name: str) -> Array:
        if surface.sigma:
            return ends(surface.sigma)
        one = next(one for one in fit.model.constants if one.name == name)
        return np.sort(
            one.link.inverse(ends(lambda steps: surface.coefficients(steps)[:, one.start], plain))
        )

    found, sds_of, names = {}, _sds_of_correlations(fit), fit.parameters.names
    of_others = fit.parameters.positions(*(f"b_{name}" for name in fit.own_solutions))
    for row in sorted(rows.tolist()):
        if row >= len(names) - len(fit.constants):
            found[row] = constant(names[row])
        elif row < len(loadings):
            found[row] = ends(partial(coefficient, row), plain if row in of_others else scaled)
        elif row not in sds_of:  # as a variance, which is smooth at zero
            variances = ends(partial(variance, row))
            lower, upper = np.sqrt(np.maximum(variances, 0))
            found[row] = np.array([0 if lower < _ZERO * upper < np.inf else lower, upper])
        elif any(found[sd][0] == 0 for sd in sds_of[row] if sd in found):
            found[row] = np.array([-1.0, 1.0])  # where an effect does not vary, any fits as well
        else:
            found[row] = np.clip(ends(partial(spread, row)).round(8), -1, 1)
    intervals = np.array([found[row] for row in rows]).reshape(-1, 2)
    if np.isnan(intervals).any():
        warn("The search for some ends of the intervals failed, so they are NaN. Use .bootstrap().")
    return intervals


def _sds_of_correlations(fit: Estimated) -> dict[int, tuple[int, int]]:
    """By rows of the parameters."""
    groupings, sds = fit.design.recipe.groupings, fit.parameters.positions("sd").tolist()
    places = zip(groupings, spans(len(grouping.columns) for grouping in groupings), strict=True)
    pairs = [(sds[span][i], sds[span][j]) for g, span in places for i, j in correlated_pairs(g)]
    return dict(zip(fit.parameters.positions("cor").tolist(), pairs, strict=True))


def _dispersion(fit: Estimated) -> float:
    """What scales the cutoff, as for a quasi-likelihood."""
    is_scaled = fit.family.is_quasi or (fit.adequacy.is_overdispersed and fit.tests != ASYMPTOTIC)
    least = 1 if fit.groups else 0
    return max(pearson_ratio(fit) if is_scaled else 1, least)


def _surface(fit: Estimated) -> Surface:
    if fit.covariance.kind != "classical":
        raise RegressaxError(
            "A profile of the likelihood would ignore the robust errors. Leave out `method`, or "
            "refit without `vcov` and `cluster`."
        )
    if not fit.groups:
        return _without_groups(fit)
    return _of_linear_mixed(fit) if fit.is_linear_model else _of_generalised_mixed(fit)


def _without_groups(fit: Estimated) -> Surface:
    sweep, _ = survey_of(fit.design, fit.reader, fit.model)
    units = np.linalg.norm(fit.covariance.root, axis=1)

    def deviance(step: Array) -> tuple[float, Array]:
        each = partial(measure, fit.model, fit.estimate + units * step, False, False)
        totals, _ = sweep(each, added)
        return -2 * totals.objective, -2 * totals.score * units

    return Surface(deviance, len(units), lambda steps: fit.estimate + units * steps)


def _of_generalised_mixed(fit: Estimated) -> Surface:
    found = fit_laplace(fit.reader(fit.design.whole), fit.model, fit.quadrature)
    assert isinstance(found, LaplaceFit)  # as it was the first time
    objective, state = found.state.objective.held_at(found.state)
    k, trial = len(state.directions), state.mode.trial

    def deviance(step: Array) -> tuple[float, Array]:
        moved = objective.moved(state, step)
        return moved.criterion, moved.gradient if np.isfinite(moved.criterion) else step

    return Surface(
        deviance,
        len(state.gradient),
        lambda steps: trial.coefficients + objective.units * steps[:, k:],
        lambda steps: trial.root + np.tensordot(steps[:, :k], state.directions, 1),
        found.groups,
    )


def _of_linear_mixed(fit: Estimated) -> Surface:
    """A step is in T, the coefficients and log sigma. With c = [-beta, 1], in `criterion`'s terms

    deviance = log |M| + 2 n log sigma + |L'c|^2 / sigma^2.
    """
    found = run_reml(fit.design, fit.solution, reml=False)
    problem, state, (change, root, sigma, *_) = found.problem, found.state, found.estimates
    layout, directions = problem.layout, state.covariance.directions(problem.layout.blocks)
    k = len(directions)

    def relative(steps: Array) -> Array:
        return state.covariance.root + np.tensordot(steps[..., :k], directions, 1)

    def deviance(step: Array) -> tuple[float, Array]:
        t, noise = relative(step), sigma * np.exp(step[-1])
        at = evaluate(problem, state.covariance._replace(axes=t, lengths=np.ones(len(t))))
        if not np.isfinite(at.criterion):
            return np.nan, step
        lower = np.linalg.inv(at.inverse)
        residuals = (state.contrast - np.append(root @ step[k:-1], 0)) @ lower / noise
        scores = [segment.of(at.scores @ residuals) for segment in layout.segments]
        in_s = summed_precisions(at.system) - by_factor(layout, [h.T @ h for h in scores])
        in_coefficients = -2 * root.T @ lower[:-1] @ residuals / noise
        in_noise = 2 * (problem.rows - residuals @ residuals)
        value = at.system.log_determinant() + 2 * problem.rows * step[-1] + residuals @ residuals
        return value, np.hstack([chain_rule(directions, t, in_s)[0], in_coefficients, in_noise])

    return Surface(
        deviance,
        k + len(change) + 1,
        lambda steps: fit.solution.effects + change + steps[:, k:-1] @ root.T,
        lambda steps: relative(steps) * sigma * np.exp(steps[:, -1:, None]),
        found.groups,
        lambda steps: sigma * np.exp(steps[:, -1]),
    )
