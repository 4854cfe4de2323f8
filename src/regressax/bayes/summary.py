"""Summaries of draws as brms gives them, and the checks on whether to trust them."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.errors import silenced
from regressax.words import counted, listing

from .chains import Chains
from .posterior import prior_draws
from .priors import by_parameter, is_centred
from .ratio import density_ratio

_MAX_RHAT = 1.05
_MIN_ESS_PER_CHAIN = 100
_PRIOR_DRAWS = 200_000
_BOUND = "an upper bound: too few draws are near this value to show how far below it the ratio is"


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
    if stuck := list(mixed.index[~(mixed.rhat <= _MAX_RHAT)]):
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
    if cut := int((chains.stats["n_steps"] >= 2**settings.max_treedepth - 1).sum()) if found else 0:
        found.append(f"{counted(cut, 'draw')} hit the maximum tree depth. Raise `max_treedepth`.")
    return found


def r_squared(chains: Chains) -> Array:
    """Per draw, the fitted values' variance over that plus the residuals' (Gelman et al., 2019)."""
    task, b = chains.task, chains.flat[:-1]
    centred = task.triangle.rows[1:]
    residual = np.sum((centred[:, -1:] - centred[:, :-1] @ b) ** 2, axis=0)
    fitted = centred[:, :-1] @ b
    if task.offsets:
        fitted = task.offsets.rows[1:, :-1] @ b + task.offsets.rows[1:, -1:]
    explained = np.sum(fitted**2, axis=0)
    with np.errstate(invalid="ignore"):
        return np.asarray(explained / (explained + residual))


class Evidence(NamedTuple):
    evid_ratio: float
    post_prob: float
    note: str = ""


def evidence(chains: Chains, side: int, formula: Any, uses: Collection[int]) -> Evidence:
    """The odds for a claim: by the share of draws, or at a point by Savage and Dickey's ratio."""
    draws = formula(chains.flat, np)
    if side:
        share = float(np.mean(side * draws > 0))
        if share == 1:
            return Evidence(
                np.inf, 1.0, f"no draw is against it, so the ratio is beyond {len(draws):,}"
            )
        return Evidence(share / (1 - share), share)

    task = chains.task
    moves_all = 0 in uses and is_centred(task.design.recipe)
    needed = sorted({*uses, *(range(len(task.names) - 1) if moves_all else ())})
    priors = by_parameter(task.priors)
    if flat := [task.names[j] for j in needed if priors[j].prior.spec is None]:
        return Evidence(np.nan, np.nan, f"a ratio needs a proper prior on {listing(flat, 3)}")
    if task.settings.prior_only:
        return Evidence(np.nan, np.nan, "these are prior draws, so they hold no evidence")
    count = min(_PRIOR_DRAWS, 200 * _PRIOR_DRAWS // len(task.names))
    with np.errstate(all="ignore"):
        prior = formula(prior_draws(task, count, chains.seed, needed), np)
    if not np.isfinite(prior).all():
        return Evidence(np.nan, np.nan, "the expression is undefined for some of the prior")
    ratio = density_ratio(draws, prior)
    if ratio is None:
        return Evidence(np.nan, np.nan, "the prior gives this value next to no density")
    note = _BOUND if ratio.is_bound else ""
    return Evidence(ratio.value, ratio.value / (1 + ratio.value), note)
