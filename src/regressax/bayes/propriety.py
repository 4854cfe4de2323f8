"""Refuse a posterior that flat priors leave without a finite mass."""

from collections.abc import Sequence

import numpy as np

from regressax.arrays import Array
from regressax.designs.choices import require_every_choice
from regressax.engines.leastsq.solve import Solution, orthogonalise, solve
from regressax.engines.separation import SeparationProgram, blame
from regressax.errors import RegressaxError
from regressax.factorise import tolerances
from regressax.inference.fitted import coefficient_columns
from regressax.model.model import Model
from regressax.model.rows import Rows, in_memory
from regressax.parameters import MAIN, block_of
from regressax.words import counted, listing

from .priors.assign import is_centred
from .priors.densities import log_prior
from .priors.prior import FLAT, Prior
from .problem import BayesProblem


def require_proper(problem: BayesProblem) -> float:
    """The result is a first guess at the noise's scale, from least squares, or 1 if it has none."""
    design, family = problem.design, problem.family
    for name in problem.recipes:
        _require_full_rank(problem, name)

    if design.outcome == "choices" and all(
        problem.priors_of(block_of(name))[-1].spec is None for name in family.parameter_names
    ):
        require_every_choice(design, "Set a proper prior, as in prior={'b': 'normal(0, 2.5)'}.")

    flat = sum(prior.spec is None for prior in problem.priors_of("b"))
    sds = iter(problem.priors_of("sd"))
    for grouping in design.recipe.penalised:
        unbounded = [name for name in grouping.sd_names if _is_endless(next(sds))]
        if smooths := [name for name in unbounded if name.startswith("sds_")]:
            raise RegressaxError(
                f"A flat prior on {listing(smooths)} may leave the posterior improper. Give it a "
                "proper one."
            )
        if unbounded and len(grouping.groups) < flat + 3:
            raise RegressaxError(
                f"With {counted(len(grouping.groups), 'level')} of {grouping.name}, a flat prior "
                "on its sd may leave the posterior improper. Give it a proper one."
            )
    if family.limit:  # towards which the likelihood levels off
        name = family.parameter_names[-1]
        if all(map(_is_endless, problem.priors_of(name, block_of(name)))):
            raise RegressaxError(
                f"The posterior is improper: no data can rule out a very large {name}. Give it a "
                "proper prior."
            )
    if not family.noise_parameter:
        return 1.0
    solution = solve(problem.triangles[MAIN], design.nobs, tolerances(design.recipe))
    _require_noise(problem, family.noise_parameter, solution, flat)
    if not solution.rss:
        return float(np.linalg.norm(problem.rows(MAIN)[:, -1])) or 1.0
    return solution.sigma * float(np.sqrt(design.nobs / problem.total_weight))


def _is_endless(prior: Prior) -> bool:
    return prior.spec is None and prior.high == np.inf


def _require_full_rank(problem: BayesProblem, name: str) -> None:
    recipe, key = problem.recipes[name], block_of(name)
    names: Sequence[str] = problem.blocks[key]
    priors = problem.priors_of(key)
    if len(names) < len(recipe.columns):  # thresholds stand for the intercept
        names, priors = ["", *names], [FLAT, *priors]
    flat: Array = np.flatnonzero([prior.spec is None for prior in priors])
    if is_centred(recipe):
        # Centring takes the intercept's direction out of the slopes, whatever its own prior.
        flat = np.union1d([0], flat).astype(int)
    kept = flat[orthogonalise(problem.triangles[name].rows[:, flat], tolerances(recipe)[flat])[0]]
    if redundant := [names[j] for j in flat if j not in kept]:
        raise RegressaxError(
            f"The posterior is improper: the data cannot tell {listing(redundant)} from the "
            "columns before, and their priors are flat. Remove those terms, or set a proper "
            f"prior, as in prior={{{key!r}: 'normal(0, 1)'}}."
        )


def _require_noise(problem: BayesProblem, name: str, solution: Solution, flat: int) -> None:
    (prior,) = problem.priors_of(name) or [Prior("flat", None, 0.0)]
    if name in problem.blocks and _is_endless(prior) and problem.total_weight < flat + 2:
        raise RegressaxError(
            f"With so few rows the posterior is improper. Give {name} a proper prior."
        )
    if solution.df_residual and solution.is_perfect and not prior.low and prior.constant is None:
        near, nearer = log_prior(prior)(np.array([1e-100, 1e-120]))
        if np.isfinite(nearer) and (near - nearer) / np.log(1e20) < solution.df_residual - 1 + 1e-6:
            raise fitted_exactly(name)


def fitted_exactly(noise: str) -> RegressaxError:
    return RegressaxError(
        f"The posterior is improper: the model fits the response exactly, so {noise} would be "
        "zero. Check whether the response is constant, in all, within groups or at a level of a "
        f"predictor of {noise}, or is computed from the predictors."
    )


def require_overlap(problem: BayesProblem, rows: Rows) -> None:
    """Refuse data on which the likelihood keeps rising along coefficients whose priors are flat.

    The intercept may move along whatever its prior, whose tail would be all that held them.
    """
    family, recipe = problem.family, problem.design.recipe
    flat = [j for j, prior in enumerate(problem.priors_of("b")) if prior.spec is None]
    if not family.discrete or not flat:
        return
    columns = np.array(coefficient_columns(problem.design))
    cuts = len(problem.priors_of("thresholds"))
    free = np.union1d(flat, [0] if is_centred(recipe) and not cuts else []).astype(int)
    sweep = in_memory(rows._replace(x=rows.x[free]))
    model = Model.of(family, {MAIN: len(free)}, categories=cuts + 1)
    if not (found := SeparationProgram(sweep, model).solve()):
        return

    slopes = [t for t in recipe.terms if t.parts and np.isin(columns[free], t.columns).any()]
    picks = [np.eye(len(free))[np.isin(columns[free], t.columns)] for t in slopes]
    cause = "the response is at one end of its range in every row"
    if blamed := [slopes[i].label for i in blame(sweep, model, found, picks)[0]]:
        cause = (
            f"{listing(blamed)} separates the data, predicting some rows without error, as when a "
            "level has only successes, only failures or only zeros"
        )
    key = "b" if slopes or not is_centred(recipe) else "Intercept"
    raise RegressaxError(
        f"No finite estimate exists under flat priors: {cause}. Set a proper prior, as in "
        f"prior={{{key!r}: 'normal(0, 2.5)'}}."
    )
