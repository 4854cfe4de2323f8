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
from regressax.bayes.results.integrals import LogIntegral
from regressax.errors import RegressaxError

from .constraint import Constraint, log_evidence_under, many_prior_draws, moving_along
from .marginal import Marginals
from .savage_dickey import density_ratio
from .tested import advice, unchosen

_ROUGH = 0.1  # in the log of a ratio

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
    chains, problem = marginals.chains, marginals.chains.problem
    constraint = Constraint.of(chains, difference)
    needed = constraint.positions if constraint else [*uses, *moving_along(problem, list(uses))]
    if vague := unchosen(problem, needed):
        return Evidence(note=f"there is no ratio, as {advice(problem, vague)}")
    if problem.settings.prior_only:
        return Evidence(note="these are prior draws, so they hold no evidence")
    if not needed:
        return Evidence(note="no free parameter moves it")

    try:
        log_ratio, error = _log_ratio(marginals, difference, constraint, needed)
    except RegressaxError as refusal:
        return Evidence(note=f"there is no ratio. {str(refusal).removesuffix('.')}")
    note = f"the log of the ratio has a Monte Carlo error of {error:.2g}" if error > _ROUGH else ""
    with np.errstate(over="ignore"):
        return Evidence(float(np.exp(log_ratio)), float(special.expit(log_ratio)), note)


def _log_ratio(
    marginals: Marginals, difference: Difference, constraint: Constraint | None, needed: list[int]
) -> LogIntegral:
    chains = marginals.chains
    can_be_held = not np.isin(needed, chains.parameters.positions("cor", "thresholds")).any()
    if constraint and len(needed) == 1 and can_be_held:
        value = float(f"{constraint.value / constraint.slopes[needed[0]]:.14g}")
        return marginals.fixed_at({needed[0]: value}).over(marginals.whole)
    if constraint and (formula := constraint.formula_in(chains.problem)):
        return log_evidence_under(chains, constraint, formula).over(marginals.whole)

    with np.errstate(all="ignore"):
        prior = difference(many_prior_draws(chains, needed))
    if not np.isfinite(prior).all():
        raise RegressaxError("The expression is undefined for some of the prior.")
    if (found := density_ratio(difference(chains.flat), prior)) is None:
        raise RegressaxError(
            "Only a linear claim on one formula's coefficients is weighed by a refit. This one "
            "needs draws of the prior and the posterior near its value, and there are too few. Fit "
            "the model that it describes, as with || for no correlation, and use rx.bayes_factor."
        )
    return found
