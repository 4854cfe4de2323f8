"""A Bayes factor and the tested estimates, along the scale of their prior.

Under another prior each draw takes the weight `w = new prior / old prior`, and the marginal
likelihood is the old one times the mean of `w`. Where that mean is not reliable the model is
sampled again, and those draws serve the further scales too.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.bayes.normalisation import log_mass
from regressax.bayes.prior_draws import as_in_priors
from regressax.bayes.priors.densities import log_prior
from regressax.bayes.priors.peaks import prior_peaks
from regressax.bayes.priors.prior import Prior
from regressax.bayes.priors.scales import rescaled
from regressax.bayes.results.chains import Chains
from regressax.bayes.results.integrals import LogIntegral, log_mean
from regressax.bayes.results.psis import leave_out
from regressax.errors import RegressaxError

from .constraint import centred_intercept, moving_along
from .marginal import Marginals, log_evidence, refitted, with_priors

_MOST_SCALES = 200
_MAX_ERROR = 0.03  # that reweighting may add to the log Bayes factor
_MAX_K = 0.5  # Pareto's, beyond which the weights have no variance
_FEW_DRAWS = 20
_FAR_AHEAD = np.log(200)


class _DrawsAtScale(NamedTuple):
    """Draws under one scale."""

    scale: float
    chains: Chains
    log_bf: LogIntegral


def read_scales(scales: Any, own: float) -> Array:
    """By default, from an eighth of the prior's own scale to eight times it."""
    if scales is None:
        return own * np.geomspace(1 / 8, 8, 13)
    try:
        found = np.array(scales, dtype=float).ravel()
    except (TypeError, ValueError):
        found = np.zeros(0)
    if not (0 < len(found) <= _MOST_SCALES and np.isfinite(found).all() and (found > 0).all()):
        raise RegressaxError(
            f"`scales` is a list of up to {_MOST_SCALES} positive numbers in the prior's units, "
            f"such as [{own / 2:g}, {own:g}, {own * 2:g}]."
        )
    return found


def sensitivity(
    marginals: Marginals, positions: Sequence[int], scales: Any, own: float, level: float
) -> pd.DataFrame:
    """A row for each scale and each of the parameters at `positions`, which are tested at zero.

    `own` is the scale that was fitted.
    """
    chains, problem = marginals.chains, marginals.chains.problem
    if moving_along(problem, positions):
        raise centred_intercept()
    priors = {j: problem.priors_of(*problem.blocks)[j] for j in positions}
    wanted, null = read_scales(scales, own), marginals.fixed_at(dict.fromkeys(positions, 0.0))
    anchors, rows = [_DrawsAtScale(own, chains, marginals.whole.over(null))], {}

    for scale in sorted(set(wanted), key=lambda scale: abs(np.log(scale / own))):
        changed = {j: rescaled(prior, scale) for j, prior in priors.items()}
        nearest = sorted(anchors, key=lambda anchor: abs(np.log(scale / anchor.scale)))
        found = next(filter(None, (_reweighted(anchor, changed) for anchor in nearest[:2])), None)
        if is_refit := found is None:
            again = refitted(chains, with_priors(problem, changed))
            anchors.append(_DrawsAtScale(scale, again, log_evidence(again).over(null)))
        draws, weights, log_bf = found or (
            again.flat,
            np.ones(again.flat.shape[1]),
            anchors[-1].log_bf,
        )
        rows[scale] = [
            (problem.names[j], scale, *log_bf, *_summary(draws[j], weights, level), is_refit)
            for j in positions
        ]
    columns = ["term", "scale", "log_bf10", "error", "estimate", "lower", "upper", "refitted"]
    return pd.DataFrame([row for scale in wanted for row in rows[scale]], columns=columns)


def _reweighted(
    anchor: _DrawsAtScale, priors: Mapping[int, Prior]
) -> tuple[Array, Array, LogIntegral] | None:
    """The draws, their weights and the log Bayes factor, or None if those are not reliable."""
    problem, draws = anchor.chains.problem, anchor.chains.flat
    old, at = problem.priors_of(*problem.blocks), as_in_priors(problem, draws)
    log_weights = np.zeros(draws.shape[1])
    for j, new in priors.items():
        if new.low < old[j].low or new.high > old[j].high:
            return None
        inside = (new.low <= at[j]) & (at[j] <= new.high)
        log_weights += np.where(inside, log_prior(new)(at[j]) - log_mass(new), -np.inf)
        log_weights -= log_prior(old[j])(at[j]) - log_mass(old[j])
    change = log_mean(log_weights)
    if not change.std_error < _MAX_ERROR:
        return None
    if leave_out(-np.maximum(log_weights, log_weights.max() - 700)[None], 1.0)[1, 0] > _MAX_K:
        return None

    log_bf = anchor.log_bf.over(change._replace(estimate=-change.estimate))
    for j, new in priors.items():
        # A narrow prior may hold a mode where no draw went. It would be worth about the null model.
        middle, spread, *_ = prior_peaks(new)[0]
        if np.sum(np.abs(at[j] - middle) < 2 * spread) < _FEW_DRAWS and (
            log_bf.estimate < _FAR_AHEAD or len(priors) > 1 or abs(middle) > 2 * spread
        ):
            return None
    return draws, np.exp(log_weights - log_weights.max()), log_bf


def _summary(draws: Array, weights: Array, level: float) -> tuple[float, ...]:
    shares = [(1 - level) / 2, (1 + level) / 2]
    ends = np.quantile(draws, shares, weights=weights, method="inverted_cdf")
    return float(np.average(draws, weights=weights)), *ends
