"""The odds for a claim: by the share of draws, or at a point by Savage and Dickey's ratio."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.bayes.prior_draws import prior_draws
from regressax.bayes.priors.assign import by_parameter
from regressax.parameters import block_of
from regressax.words import listing

from .chains import Chains
from .savage_dickey import density_ratio

_PRIOR_DRAWS = 200_000
_PRIOR_CELLS = 4 * 10**7
_BOUND = "the ratio and probability are each an upper bound, as too few draws are near this value"


class Evidence(NamedTuple):
    evid_ratio: float = np.nan
    post_prob: float = np.nan
    note: str = ""


def evidence(
    chains: Chains, value: Callable[[Array], Array], side: int, uses: Collection[int]
) -> Evidence:
    """For `value` of the parameters being on one `side` of zero, or at zero if that is 0."""
    task, draws = chains.task, value(chains.flat)
    if side:
        share = float(np.mean(side * draws > 0))
        if share == 1:
            return Evidence(
                np.inf, 1.0, f"no draw is against it, so the ratio is beyond {len(draws):,}"
            )
        return Evidence(share / (1 - share), share)

    priors = by_parameter(task.priors)
    # An intercept's prior is on the centred one, so its value depends on its formula's slopes.
    blocks: dict[str, tuple[str, ...]] = {
        f"{name}_Intercept": (block_of(name),) for name in task.recipes
    }
    blocks["Intercept"] = ("thresholds", "b")
    followed = [block for j in uses for block in blocks.get(priors[j].key, ())]
    needed = sorted({*uses, *chains.parameters.positions(*followed).tolist()})
    if flat := [task.names[j] for j in needed if priors[j].prior.spec is None]:
        return Evidence(note=f"a ratio needs a proper prior on {listing(flat, 3)}")
    if task.settings.prior_only:
        return Evidence(note="these are prior draws, so they hold no evidence")
    count = min(_PRIOR_DRAWS, _PRIOR_CELLS // len(task.names))
    with np.errstate(all="ignore"):
        prior = value(prior_draws(task, count, chains.seed, needed))
    if not np.isfinite(prior).all():
        return Evidence(note="the expression is undefined for some of the prior")
    if (ratio := density_ratio(draws, prior)) is None:
        return Evidence(note="the prior gives this value next to no density")
    return Evidence(ratio.value, ratio.value / (1 + ratio.value), _BOUND if ratio.is_bound else "")
