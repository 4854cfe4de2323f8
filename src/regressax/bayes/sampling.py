"""From a task to its draws, by the engine that suits it."""

from collections.abc import Sequence

import jax
import numpy as np

from regressax import progress
from regressax.arrays import Array
from regressax.bayes.gaussian.expectation_propagation import LinearPosterior
from regressax.bayes.gaussian.modes import find_modes
from regressax.bayes.gaussian.target import Linear
from regressax.bayes.priors.peaks import Peak
from regressax.bayes.results.chains import Chains
from regressax.bayes.sampler.run import run_chains
from regressax.bayes.whitening.plan import Multilevel
from regressax.runtime import resolve_seed
from regressax.threads import one_blas_thread

from .prior_draws import prior_draws, prior_effects
from .propriety import require_proper
from .task import Task


@one_blas_thread()
def sample(task: Task) -> Chains:
    settings, seed = task.settings, resolve_seed(task.settings.seed)
    total = settings.chains * settings.draws

    def chains(
        values: Array, effects: Sequence[Array], stats: dict[str, Array], accept: float
    ) -> Chains:
        by_chain = values.T.reshape(settings.chains, settings.draws, -1)
        return Chains(task, seed, accept, by_chain, stats, tuple(effects))

    if settings.prior_only:
        values = prior_draws(task, total, seed)
        return chains(values, prior_effects(task, values, seed), {}, 0.8)

    with progress.announce("Locating the posterior"):
        sigma = require_proper(task)
        is_linear = task.is_normal and not task.design.recipe.groupings
        plan = _linear(task, sigma) if is_linear else Multilevel.of(task, sigma)
    run = run_chains(plan, settings, seed)
    draws = jax.tree.map(lambda leaf: leaf.reshape(*leaf.shape[:-2], total), run.draws)
    if isinstance(plan, Linear):
        blocks, effects = plan.parameters(*draws), []
    else:
        blocks, effects = plan.parameters(draws), plan.effects(draws)
    return chains(task.uncentred(blocks), effects, run.stats, run.target_accept)


def _linear(task: Task, sigma: float) -> Linear:
    rows = task.rows
    nobs = task.total_weight
    (prior,) = task.priors_of("sigma")
    problem = LinearPosterior(rows[:, :-1], rows[:, -1], nobs, task.priors_of("b"), prior)
    log_sigma = Peak(np.log(sigma), 1 / np.sqrt(2 * nobs))
    return Linear(problem, find_modes(problem, log_sigma, task.blocks["b"]))
