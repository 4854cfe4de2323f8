"""Refuse a posterior that flat priors leave without a finite mass."""

from collections.abc import Sequence

import numpy as np

from regressax.arrays import Array
from regressax.bayes.priors.assign import is_centred
from regressax.bayes.priors.densities import log_prior
from regressax.bayes.priors.prior import FLAT, Prior
from regressax.designs.recipe import Recipe
from regressax.engines.leastsq.solve import Solution, orthogonalise, solve
from regressax.engines.leastsq.triangle import Triangle
from regressax.errors import RegressaxError
from regressax.factorise import tolerances
from regressax.words import counted, listing

from .task import Task


def require_proper(task: Task) -> float:
    """The result is a first guess at sigma, from least squares."""
    design = task.design
    recipe = task.design.recipe
    priors = task.priors_of("b")
    solution = solve(task.triangle, design.nobs, tolerances(recipe))
    if "thresholds" in task.blocks:
        _require_full_rank(recipe, task.triangle, ["", *task.blocks["b"]], [FLAT, *priors], "b")
    else:
        _require_full_rank(recipe, task.triangle, task.blocks["b"], priors, "b")
    if recipe.parameters.get("sigma") and task.sigma_triangle:
        names, own = task.blocks["b_sigma"], task.priors_of("b_sigma")
        _require_full_rank(recipe.parameters["sigma"], task.sigma_triangle, names, own, "b_sigma")

    flat = sum(prior.spec is None for prior in priors)
    sds = iter(task.priors_of("sd"))
    for grouping in recipe.groupings:
        unbounded = [_is_endless(next(sds)) for _ in grouping.columns]
        if any(unbounded) and len(grouping.groups) < flat + 3:
            raise RegressaxError(
                f"With {counted(len(grouping.groups), 'level')} of {grouping.name}, a flat prior "
                "on its sd may leave the posterior improper. Give it a proper one."
            )
    for block in ("shape", "nu"):
        if any(map(_is_endless, task.priors_of(block))):
            raise RegressaxError(
                f"The posterior is improper: no data can rule out a very large {block}. Give it a "
                "proper prior."
            )
    if "sigma" in task.family.own:
        _require_noise(task, solution, flat)
    if not solution.rss:
        return float(np.linalg.norm(task.rows[:, -1])) or 1.0
    return solution.sigma * float(np.sqrt(design.nobs / task.total_weight))


def _is_endless(prior: Prior) -> bool:
    return prior.spec is None and prior.high == np.inf


def _require_full_rank(
    recipe: Recipe, triangle: Triangle, names: Sequence[str], priors: Sequence[Prior], key: str
) -> None:
    flat: Array = np.flatnonzero([prior.spec is None for prior in priors])
    if is_centred(recipe):
        # Centring takes the intercept's direction out of the slopes, whatever its own prior.
        flat = np.union1d([0], flat).astype(int)
    kept = flat[orthogonalise(triangle.rows[:, flat], tolerances(recipe)[flat])[0]]
    if redundant := [names[j] for j in flat if j not in kept]:
        raise RegressaxError(
            f"The posterior is improper: the data cannot tell {listing(redundant)} from the "
            "columns before, and their priors are flat. Remove those terms, or set a proper "
            f"prior, as in prior={{{key!r}: 'normal(0, 1)'}}."
        )


def _require_noise(task: Task, solution: Solution, flat: int) -> None:
    (sigma,) = task.priors_of("sigma") or [Prior("flat", None, 0.0)]
    if "sigma" in task.blocks and _is_endless(sigma) and task.total_weight < flat + 2:
        raise RegressaxError(
            "With so few rows the posterior is improper. Give sigma a proper prior."
        )
    if solution.df_residual and solution.is_perfect and not sigma.low:
        near, nearer = log_prior(sigma)(np.array([1e-100, 1e-120]))
        if np.isfinite(nearer) and (near - nearer) / np.log(1e20) < solution.df_residual - 1 + 1e-6:
            raise fitted_exactly()


def fitted_exactly() -> RegressaxError:
    return RegressaxError(
        "The posterior is improper: the model fits the response exactly, so sigma would be zero. "
        "Check whether the response is constant, in all, within groups or at a level of a "
        "predictor of sigma, or is computed from the predictors."
    )
