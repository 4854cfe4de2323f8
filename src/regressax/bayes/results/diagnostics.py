"""The checks on whether to trust a posterior's draws."""

import numpy as np

from regressax.words import counted, listing

from .chains import Chains
from .mixing import rhat, split

_MAX_RHAT = 1.05
_MIN_ESS_PER_CHAIN = 100
_MOST_LEVELS = 500


def troubles(chains: Chains) -> list[str]:
    """Reasons not to rely on these draws, each with its remedy."""
    settings, found = chains.problem.settings, []
    if settings.prior_only:
        return []
    if divergent := int(chains.stats["diverging"].sum()):
        found.append(
            f"There {'was' if divergent == 1 else 'were'} "
            f"{counted(divergent, 'divergent transition')} after warm-up, so the draws may be "
            f"biased. Raise `target_accept` above {chains.target_accept}, or use priors with "
            "lighter tails."
        )
    mixed = chains.mixing[np.isnan(chains.problem.constants(*chains.problem.blocks))]
    if stuck := unconverged(chains):
        found.append(
            f"The chains have not converged: R-hat is above {_MAX_RHAT} for {listing(stuck)}. "
            "Do not use these results. Raise `warmup` and `draws`, or use stronger priors."
        )
    least = mixed[["ess_bulk", "ess_tail"]].min(axis=1)
    if scarce := list(mixed.index[least < _MIN_ESS_PER_CHAIN * settings.chains]):
        found.append(
            f"The effective sample size is below {_MIN_ESS_PER_CHAIN} per chain for "
            f"{listing(scarce)}, so estimates and intervals are rough. Raise `draws`."
        )
    cut = int((chains.stats["n_steps"] >= 2**settings.max_treedepth - 1).sum())
    if found and cut:
        found.append(f"{counted(cut, 'draw')} hit the maximum tree depth. Raise `max_treedepth`.")
    return found


def unconverged(chains: Chains) -> list[str]:
    """The parameters and group effects whose R-hat is too high."""
    mixed = chains.mixing[np.isnan(chains.problem.constants(*chains.problem.blocks))]
    stuck = [f"r_{name}" for name, most in effects_rhat(chains).items() if not most <= _MAX_RHAT]
    return [*mixed.index[~(mixed.rhat <= _MAX_RHAT)], *stuck]


def effects_rhat(chains: Chains) -> dict[str, float]:
    """By grouping, the largest split R-hat among its effects, or an even sample of many.

    It is the plain one of Gelman and Rubin, which needs no time for ranks.
    """
    largest = {}
    for grouping, values in zip(chains.design.recipe.penalised, chains.effects, strict=True):
        some = values[:: len(values) // _MOST_LEVELS + 1].reshape(-1, *chains.values.shape[:2])
        with np.errstate(all="ignore"):
            largest[grouping.name] = float(rhat(split(some)).max())
    return largest
