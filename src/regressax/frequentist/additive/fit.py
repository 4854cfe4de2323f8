"""`gam`: smooths as penalised terms of the engines of `lmer` and `glmer`, fitted by REML."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from regressax.arrays import Array
from regressax.designs.matrix import Design, require_response
from regressax.engines.dispersion import Pearson
from regressax.engines.laplace.criterion import border, mode_scores
from regressax.engines.laplace.fit import fit_laplace
from regressax.engines.laplace.restricted import RestrictedFit, fit_restricted, have_formulas
from regressax.engines.penalised.axes import curved_root
from regressax.engines.penalised.smooth_effects import SmoothEffects
from regressax.engines.reml.criterion import RemlState, in_log_variance
from regressax.engines.reml.fit import RemlFit
from regressax.engines.reml.objective import NUDGE
from regressax.families import Family
from regressax.frequentist.basis import solve_design
from regressax.frequentist.engine_rows import RowReader
from regressax.frequentist.estimated import ASYMPTOTIC, Adequacy, log_volume
from regressax.frequentist.models.generalised_mixed import or_refused, row_reader, warn_of_failure
from regressax.frequentist.models.linear_mixed import run_reml
from regressax.model.describe import family_for
from regressax.model.model import Model
from regressax.model.rows import NO_EFFECTS, Rows, with_no_effects
from regressax.parameters import MAIN
from regressax.threads import one_blas_thread

from .record import EngineFit, Smoothed, correction, count_for_freedom, record

_SETTLED = 0.002  # the change in the log of a quasi family's scale
_MOST_ROUNDS = 6


def by_maximum_likelihood(fit: Smoothed) -> Smoothed:
    """With that likelihood in place of REML's. It is only for comparing, as all else stays."""
    design = fit.design
    if fit.is_linear_model:
        log_lik = -run_reml(design, fit.solution, reml=False).criterion / 2
    else:
        reader = replace(fit.reader, family=fit.requested_family)
        found = fit_laplace(*_rows_and_model(design, reader), points=1)
        log_lik = or_refused(found, design, reader).log_likelihood
    return replace(fit, log_lik=log_lik, reml=False)


def _rows_and_model(design: Design, reader: RowReader) -> tuple[Rows, Model]:
    rows, model = reader(design.whole), reader.model(design)
    if model.factors:
        return rows, model
    return with_no_effects(rows), model._replace(factors=(NO_EFFECTS,), targets=((MAIN,),))


@one_blas_thread()
def fit_gam(design: Design, family: Family, tests: str) -> Smoothed:
    require_response(design.recipe.formula)
    family = family_for(design, family)
    if family.is_normal and not design.recipe.parameters:
        return _linear(design, family, tests)
    return _generalised(design, family, tests)


def _linear(design: Design, family: Family, tests: str) -> Smoothed:
    solution = solve_design(design)
    found = run_reml(design, solution, reml=True)
    state, variance = found.state, float(found.estimates.sigma) ** 2
    effects, layout = _given(design, found, state, solution.effects), state.system.layout
    changes = state.covariance.changes(state.covariance.directions(layout.blocks))
    counts = count_for_freedom(design, changes)
    moves = effects.estimate_slopes(changes)
    in_sigma = in_log_variance(layout, state)[counts, None, None] * effects.covariance
    slopes = variance * (effects.covariance_slopes(changes[counts]) + in_sigma)
    if found.beside:
        beside = _given(design, found, found.beside.state, solution.effects)
        change = found.beside.state.rss / state.rss * beside.covariance - effects.covariance
        slopes = np.concatenate([slopes, [variance * change / NUDGE]])
        counts = [*counts, len(changes)]
        moves = np.column_stack([moves, (beside.estimate - effects.estimate) / NUDGE])
    spread, counts = found.estimates.parameter_covariance, [*counts, -1]
    fitted = EngineFit(
        effects,
        found.groups,
        variance,
        np.concatenate([slopes, [variance * effects.covariance]]),
        spread[np.ix_(counts, counts)],
        correction(moves, spread[:-1, :-1], state.covariance, len(changes)),
    )
    return record(
        fitted,
        np.arange(len(effects.estimate)),
        RowReader(family, solution),
        design,
        tests,
        edf=solution.rank + float(effects.edf.sum()),
        log_lik=-found.criterion / 2 - log_volume(solution),
        is_linear_model=True,
        converged=found.converged,
        rho=found.rho if design.recipe.formula.autoregression else None,
        noise=float(found.estimates.sigma),
    )


def _given(design: Design, found: RemlFit, state: RemlState, least_squares: Array) -> SmoothEffects:
    """At the fit's own state, or at one beside it."""
    moved = found.state.contrast[:-1] - state.contrast[:-1]
    return SmoothEffects(
        found.arrangement,
        state.system,
        count=1 if design.recipe.smoothing else 0,
        coefficients=least_squares + found.estimates.coefficients + moved,
        root=state.inverse[:-1, :-1].T,
        effects=state.effects @ state.contrast,
        scores=state.scores[:, -1] / state.inverse[-1, -1],
        shifts=state.effects[:, :-1],
        h=state.scores[:, :-1],
    )


def _generalised(design: Design, family: Family, tests: str) -> Smoothed:
    reader = row_reader(design, family, "gam with this family")
    model = reader.model(design)
    found, pearson, dispersion = _restricted(design, reader)
    fit = found.fit
    state, problem, k = fit.state, fit.state.objective.problem, len(fit.state.directions)
    shared = border(problem, state.partials)
    shifts = state.mode.system.solve(shared)[1]
    effects = SmoothEffects(
        found.arrangement,
        state.mode.system,
        count=2 if design.recipe.smoothing else 1,
        coefficients=fit.coefficients,
        root=fit.root,
        effects=state.mode.trial.effects[:, 0],
        scores=problem.gathered(mode_scores(problem, state.mode, state.partials)),
        shifts=shifts,
        h=(shared - state.mode.system.gram.times(shifts)) @ fit.root,
    )
    is_scaled = pearson.sets_scale_of(family) and (family.is_quasi or tests != ASYMPTOTIC)
    scale = pearson.ratio / dispersion if is_scaled else 1.0
    changes = state.covariance.changes(state.directions)
    counts = count_for_freedom(design, changes)
    root = curved_root(fit.hessian[:k, :k])
    spread = 2 * root @ root.T
    edf = len(problem.rows.x) + float(effects.edf[: -len(problem.rows.x)].sum())
    is_estimated = is_scaled or family.has_dispersion_parameter
    of_scale = 2 / max(problem.rows.total_weight * dispersion - edf, 1) if is_estimated else 0.0
    fitted = EngineFit(
        effects,
        fit.groups,
        scale,
        scale * np.concatenate([effects.covariance_slopes(changes[counts]), [effects.covariance]]),
        block_diag(spread[np.ix_(counts, counts)], of_scale),
        correction(effects.estimate_slopes(changes), spread, state.covariance, k),
    )

    # The engine has the numbers without a formula, then the smooths, then the formulas.
    is_formula = have_formulas(model if fit.model.family == family else model.limit or model)
    own, smooth, formulas = np.split(
        np.arange(len(effects.estimate)), [len(fit.coefficients), -is_formula.sum()]
    )
    order = np.empty(len(is_formula), dtype=int)
    order[is_formula], order[~is_formula] = formulas, own
    solutions = [reader.solution, *reader.own_solutions.values()]
    is_excessive = pearson.is_too_much_for(family)
    return record(
        fitted,
        np.append(order, smooth),
        replace(reader, family=fit.model.family),
        design,
        tests,
        edf=edf,
        log_lik=found.log_likelihood - sum(map(log_volume, solutions)),
        is_linear_model=False,
        converged=fit.converged,
        limit_of=None if fit.model.family == family else family,
        adequacy=Adequacy(pearson.statistic, is_excessive, left_out=pearson.left_out),
    )


def _restricted(design: Design, reader: RowReader) -> tuple[RestrictedFit, Pearson, float]:
    """A quasi family's rows count for less, by a dispersion that goes to the mean deviance."""
    (rows, model), dispersion = _rows_and_model(design, reader), 1.0
    for _ in range(_MOST_ROUNDS):
        weighted = rows if dispersion == 1 else rows._replace(weights=rows.weights / dispersion)
        found = or_refused(fit_restricted(weighted, model), design, reader)
        own = Pearson.given_groups(found.fit.state)
        df = own.df + rows.total_weight - weighted.total_weight
        pearson = Pearson(own.statistic * dispersion, df, own.left_out)
        if not (model.family.is_quasi and df > 0):
            break
        shortfall = weighted.weighted(model.family.saturated(rows.response, {}))
        ratio = 2 * np.sum(shortfall - found.fit.state.mode.trial.kernel) / df
        if abs(np.log(ratio)) < _SETTLED:
            break
        dispersion *= ratio
    if not found.fit.converged:
        warn_of_failure(design)
    return found, pearson, dispersion
