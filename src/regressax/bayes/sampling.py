"""From a problem to its draws: find the posterior's modes, and sample them.

Each mode gets a plan: coordinates `z` in which it is close to a standard normal. They come from
`gaussian/` for a normal response with one sigma and no groups, and otherwise from `whitening/`.
`sampler/` runs the chains in `z`, and the plan reads their draws back as parameters.
"""

from collections.abc import Sequence

import numpy as np

from regressax import progress
from regressax.arrays import Numeric
from regressax.runtime import resolve_seed
from regressax.threads import one_blas_thread

from .gaussian.target import LinearPlan, linear_plans
from .prior_draws import prior_draws, prior_effects
from .problem import BayesProblem, is_large
from .propriety import require_overlap, require_proper
from .results.chains import Chains
from .sampler.run import Run, run_chains
from .sampler.settings import HMC, NUTS, SCARCE, Transitions
from .sampler.stratified import run_strata
from .whitening.modes import ModeSearch
from .whitening.plan import WhitenedPlan
from .whitening.sampled import SampledModel

_WANTED = np.array([0.5, 0.375])  # of HMC's draws: the effective shares, in the bulk and the tails
_HMC_THINNED = 4  # at most


@one_blas_thread()
def sample(problem: BayesProblem) -> Chains:
    """A large model tries the cheaper HMC first. Chains that mix slowly go on, and are thinned."""
    settings, seed = problem.settings, resolve_seed(problem.settings.seed)

    def chains_of(run: Run) -> Chains:
        (flat, effects), shape = run.draws, (settings.chains, settings.draws)
        values = flat.T.reshape(*shape, -1)
        stats = {name: drawn.reshape(shape) for name, drawn in run.stats.items()}
        return Chains(
            problem,
            seed,
            run.target_accept,
            values,
            stats,
            tuple(effects),
            run.transitions,
            run.visited,
        )

    if settings.prior_only:
        values = prior_draws(problem, settings.chains * settings.draws, seed)
        return chains_of(
            Run((values, prior_effects(problem, values, seed)), {}, 0.8, Transitions(), ())
        )
    with progress.announce("Locating the posterior"):
        plan, *others = plans(problem)
    if others:
        return chains_of(run_strata([plan, *others], settings, seed))

    is_ours = settings.target_accept is None  # so we may choose the kernel, and thin the chains
    if is_ours and is_large(problem.design):
        for run in run_chains(plan, settings, seed, HMC):  # which ends if a draw diverges
            if (shortfall := _shortfall(chains := chains_of(run), _WANTED)) <= 1:
                return chains
            needed = max(shortfall, 2) * run.transitions.thin  # as going on at least doubles it
            if needed > _HMC_THINNED:
                break

    for run in run_chains(plan, settings, seed, NUTS):
        chains = chains_of(run)
        if not (is_ours and _shortfall(chains, SCARCE) > 1 and run.can_go_on):
            break
    return chains


def _shortfall(chains: Chains, wanted: Numeric) -> float:
    """The wanted effective sample size over the smallest found, or 0 with under 1,000 draws."""
    total, least = chains.flat.shape[1], chains.mixing[["ess_bulk", "ess_tail"]].min().to_numpy()
    return float(np.nan_to_num(np.max(wanted * total / least))) if total >= 1000 else 0.0


def plans(problem: BayesProblem) -> Sequence[LinearPlan | WhitenedPlan]:
    """How to sample each mode that matters, the largest first."""
    noise = require_proper(problem)
    if problem.is_normal and not problem.design.recipe.penalised:
        return linear_plans(problem, noise)
    rows = None
    if not problem.is_normal:
        require_overlap(problem, rows := problem.gather())
    return [
        WhitenedPlan.of(mode) for mode in ModeSearch(SampledModel.of(problem, noise, rows)).run()
    ]
