"""From a task to its draws: find the posterior's modes, and sample them."""

from collections.abc import Sequence

from regressax import progress
from regressax.runtime import resolve_seed
from regressax.threads import one_blas_thread

from .gaussian.target import LinearPlan, linear_plans
from .prior_draws import prior_draws, prior_effects
from .propriety import require_overlap, require_proper
from .results.chains import Chains
from .sampler.run import run_chains
from .sampler.stratified import run_strata
from .task import Task
from .whitening.modes import ModeSearch
from .whitening.plan import WhitenedPlan
from .whitening.sampled import SampledModel


@one_blas_thread()
def sample(task: Task) -> Chains:
    settings, seed = task.settings, resolve_seed(task.settings.seed)
    if settings.prior_only:
        values = prior_draws(task, settings.chains * settings.draws, seed)
        effects, stats, accept = prior_effects(task, values, seed), {}, 0.8
    else:
        with progress.announce("Locating the posterior"):
            found = plans(task)
        run = (
            run_strata(found, settings, seed) if found[1:] else run_chains(found[0], settings, seed)
        )
        (values, effects), stats, accept, _ = run
    shape = settings.chains, settings.draws
    stats = {name: drawn.reshape(shape) for name, drawn in stats.items()}
    return Chains(task, seed, accept, values.T.reshape(*shape, -1), stats, tuple(effects))


def plans(task: Task) -> Sequence[LinearPlan | WhitenedPlan]:
    """How to sample each mode that matters, the largest first."""
    noise = require_proper(task)
    if task.is_normal and not task.design.recipe.groupings:
        return linear_plans(task, noise)
    rows = None
    if not task.is_normal:
        require_overlap(task, rows := task.gather())
    return [WhitenedPlan.of(mode) for mode in ModeSearch(SampledModel.of(task, noise, rows)).run()]
