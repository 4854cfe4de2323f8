"""The odds for a claim: by the share of draws or, at a point, by the Bayes factor for it.

| A point claim on | Is weighed by |
| --- | --- |
| One parameter | A refit with that held at the point |
| A linear combination of one formula's coefficients | A refit under that constraint |
| Anything else | Savage and Dickey's ratio, which needs draws near the point |
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from scipy import special

from regressax.arrays import Array
from regressax.bayes.results.chains import Chains
from regressax.errors import RegressaxError

from .constraint import Constraint, log_evidence_under, many_prior_draws, moving_along
from .marginal import Marginals
from .savage_dickey import density_ratio
from .tested import advice, unchosen

_ROUGH = 0.1  # in the log of a ratio
_NO_DENSITY = "the prior gives this value next to no density"
_TOO_FAR = (
    "too few draws of the prior or the posterior are near this value. Write it as a linear claim "
    "on coefficients, or fit the model that it describes and use rx.bayes_factor"
)

Difference = Callable[[Array], Array]


class Evidence(NamedTuple):
    evid_ratio: float = np.nan
    post_prob: float = np.nan
    note: str = ""


def for_side(chains: Chains, difference: Difference, side: int) -> Evidence:
    """For a function of the parameters having this sign."""
    draws = difference(chains.flat)
    share = float(np.mean(side * draws > 0))
    if share == 1:
        return Evidence(
            np.inf, 1.0, f"no draw is against it, so the ratio is beyond {len(draws):,}"
        )
    return Evidence(share / (1 - share), share)


def for_point(marginals: Marginals, difference: Difference, uses: Collection[int]) -> Evidence:
    """For a function of the parameters at `uses` being zero."""
    chains, task = marginals.chains, marginals.chains.task
    constraint = Constraint.of(chains, difference)
    needed = constraint.positions if constraint else [*uses, *moving_along(task, list(uses))]
    if vague := unchosen(task, needed):
        return Evidence(note=f"there is no ratio, as {advice(task, vague)}")
    if task.settings.prior_only:
        return Evidence(note="these are prior draws, so they hold no evidence")
    if not needed:
        return Evidence(note="no free parameter moves it")

    can_be_held = not np.isin(needed, chains.parameters.positions("cor", "thresholds")).any()
    try:
        if constraint and len(needed) == 1 and can_be_held:
            (j,) = needed
            null = marginals.fixed_at({j: float(f"{constraint.value / constraint.slopes[j]:.14g}")})
        elif constraint and (formula := constraint.formula_in(task)):
            if (constrained := log_evidence_under(chains, constraint, formula)) is None:
                return Evidence(note=_NO_DENSITY)
            null = constrained
        else:
            return _by_densities(chains, difference, needed)
        log_ratio, error = null.over(marginals.whole)
    except RegressaxError as refusal:
        return Evidence(note=f"there is no ratio. {str(refusal).removesuffix('.')}")
    if not np.isfinite(error):
        return Evidence(note=_TOO_FAR)
    note = f"the log of the ratio has a Monte Carlo error of {error:.2g}" if error > _ROUGH else ""
    with np.errstate(over="ignore"):
        return Evidence(float(np.exp(log_ratio)), float(special.expit(log_ratio)), note)


def _by_densities(chains: Chains, difference: Difference, needed: list[int]) -> Evidence:
    with np.errstate(all="ignore"):
        prior = difference(many_prior_draws(chains, needed))
    if not np.isfinite(prior).all():
        return Evidence(note="the expression is undefined for some of the prior")
    if (ratio := density_ratio(difference(chains.flat), prior)) is None:
        return Evidence(note=_TOO_FAR)
    return Evidence(ratio, ratio / (1 + ratio))
