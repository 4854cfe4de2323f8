"""The checks on whether to trust a posterior's draws."""

import numpy as np
import pandas as pd

from regressax.errors import silenced
from regressax.words import counted, listing

from .chains import Chains

_MAX_RHAT = 1.05
_MIN_ESS_PER_CHAIN = 100
_MOST_LEVELS = 500


def mixing(chains: Chains) -> pd.DataFrame:
    """Rank-normalised R-hat, and bulk and tail effective sample sizes."""
    from arviz_stats.base import array_stats

    values = np.ascontiguousarray(np.moveaxis(chains.values, -1, 0))
    halves = (
        values[..., : values.shape[-1] // 2 * 2].reshape(len(values), 2, -1)
        if values.shape[1] == 1
        else values
    )
    with np.errstate(all="ignore"), silenced():
        columns = {
            "rhat": array_stats.rhat(halves),
            "ess_bulk": array_stats.ess(values, method="bulk"),
            "ess_tail": array_stats.ess(values, method="tail", prob=(0.05, 0.95)),
        }
    return pd.DataFrame(columns, pd.Index(chains.task.names, name="term"))


def troubles(chains: Chains, mixed: pd.DataFrame) -> list[str]:
    """Reasons not to rely on these draws, each with its remedy."""
    settings, found = chains.task.settings, []
    if settings.prior_only:
        return []
    if divergent := int(chains.stats["diverging"].sum()):
        found.append(
            f"There were {counted(divergent, 'divergent transition')} after warm-up, so the draws "
            f"may be biased. Raise `target_accept` above {chains.target_accept}, or use priors "
            "with lighter tails."
        )
    stuck = list(mixed.index[~(mixed.rhat <= _MAX_RHAT)])
    stuck += [f"r_{name}" for name, rhat in effects_rhat(chains).items() if not rhat <= _MAX_RHAT]
    if stuck:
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


def effects_rhat(chains: Chains) -> dict[str, float]:
    """By grouping, the largest split R-hat among its effects, or an even sample of many.

    It is the plain one of Gelman and Rubin, which takes a hundredth of the time of ranks.
    """
    count, half = len(chains.values), chains.values.shape[1] // 2
    largest = {}
    for grouping, values in zip(chains.design.recipe.groupings, chains.effects, strict=True):
        some = values[:: len(values) // _MOST_LEVELS + 1].reshape(-1, count, chains.values.shape[1])
        halves = some[..., : 2 * half].reshape(len(some), 2 * count, half)
        within = halves.var(axis=2, ddof=1).mean(axis=1)
        between = halves.mean(axis=2).var(axis=1, ddof=1)
        with np.errstate(all="ignore"):
            largest[grouping.name] = float(np.sqrt((half - 1) / half + between / within).max())
    return largest
