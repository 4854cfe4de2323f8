"""From a design and priors to checked posterior draws."""

from collections.abc import Sequence

import numpy as np

from regressax import progress
from regressax.arrays import Array
from regressax.errors import RegressaxError
from regressax.factorise import tolerances
from regressax.leastsq.solve import Solution, orthogonalise, solve
from regressax.runtime import resolve_seed
from regressax.words import listing

from .chains import Chains
from .priors import by_parameter, is_centred
from .quadrature import Hump
from .task import Task


def sample(task: Task) -> Chains:
    settings, seed = task.settings, resolve_seed(task.settings.seed)
    if settings.prior_only:
        if flat := [a.key for a in task.priors if a.prior.spec is None]:
            raise RegressaxError(
                f"A flat prior cannot be sampled, and {listing(flat)} has one. Give it a proper "
                f"one, as in prior={{{flat[0]!r}: 'normal(0, 1)'}}."
            )
        values = prior_draws(task, settings.chains * settings.draws, seed).T
        return Chains(task, seed, 0.8, values.reshape(settings.chains, settings.draws, -1), {})

    with progress.announce("Locating the posterior"):
        from .approximate import Problem
        from .linear import Linear
        from .modes import MAX_MODES, find_modes
        from .sampler import run_chains

        design, rows = task.design, task.rows
        solution = solve(task.triangle, design.nobs, tolerances(design.recipe))
        _require_proper(task, solution)
        priors, (sigma,) = task.priors_of("b"), task.priors_of("sigma")
        guess = solution.sigma if solution.rss else float(np.linalg.norm(rows[:, -1])) or 1.0
        problem = Problem(rows[:, :-1], rows[:, -1], design.nobs, priors, sigma)
        log_sigma = Hump(np.log(guess), 1 / np.sqrt(2 * design.nobs))
        linear = Linear(problem, find_modes(problem, log_sigma, task.blocks["b"], MAX_MODES))

    atlas = linear.target()
    run = run_chains(atlas, settings, seed)
    blocks = linear.parameters(atlas, run.record)
    values = np.concatenate([blocks[block] for block in task.blocks], axis=-1)
    return Chains(task, seed, run.target_accept, task.uncentre(values), run.stats)


def prior_draws(task: Task, count: int, seed: int, only: Sequence[int] | None = None) -> Array:
    """Independent draws, parameters by draws. Those left out of `only` are zero."""
    from .distributions import draw

    values = np.zeros((len(task.names), count))
    for j, assigned in enumerate(by_parameter(task.priors)):
        if only is None or j in only:
            values[j] = draw(assigned.prior, count, seed, stream=j)
    return task.uncentre(values.T).T


def _require_proper(task: Task, solution: Solution) -> None:
    from .densities import log_prior

    priors, (sigma,) = task.priors_of("b"), task.priors_of("sigma")
    flat = np.flatnonzero([prior.spec is None for prior in priors])
    if is_centred(task.design.recipe):
        # Centring takes the intercept's direction out of the slopes, whatever its own prior.
        flat = np.union1d([0], flat).astype(int)
    kept = flat[orthogonalise(task.triangle.rows[:, flat], solution.tolerance[flat])[0]]
    if redundant := [task.names[j] for j in flat if j not in kept]:
        raise RegressaxError(
            f"The posterior is improper: the data cannot tell {listing(redundant)} from the "
            "columns before, and their priors are flat. Remove those terms, or set a proper "
            "prior, as in prior={'b': 'normal(0, 1)'}."
        )
    flat_count = sum(prior.spec is None for prior in priors)
    if sigma.spec is None and sigma.high == np.inf and solution.nobs < flat_count + 2:
        raise RegressaxError(
            "With so few rows the posterior is improper. Give sigma a proper prior."
        )
    if solution.df_residual and solution.is_perfect and not sigma.low:
        near, nearer = log_prior(sigma)(np.array([1e-100, 1e-120]))
        if np.isfinite(nearer) and (near - nearer) / np.log(1e20) < solution.df_residual - 1 + 1e-6:
            raise RegressaxError(
                "The posterior is improper: the model fits the response exactly, so sigma would "
                "be zero. Check whether the response is constant or computed from the predictors."
            )
