"""Savage and Dickey's ratio from draws: a quantity's posterior density at zero over its prior's.

Under a narrow prior both densities are spikes, which a smoother flattens. Their ratio is the
likelihood, which is smooth. So the ratio itself is fitted, as `exp(g)` for a quadratic `g` within
a window around zero, by local likelihood (Loader, 1996): `g` maximises

    mean over the posterior's draws of g  -  mean over the prior's of exp(g)

where draws outside the window count as zero.
"""

from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.bayes.results.integrals import LogIntegral
from regressax.engines.newton import Evaluation, descend

_MAX_ERROR = 0.08  # the standard error of a log ratio that counts as known
_ROUGHEST = 0.3  # the same of one that is worth giving with its error
_MAX_BEND = 3.0  # how far the log ratio may move within a window
_PLENTY = 4000  # prior draws in a window
_FEW = 20
_BATCHES = 20
_NODES = 400


class _LocalFit(NamedTuple):
    polynomial: Array
    """`g`, in powers of `x / width`."""
    width: float
    error: float

    @property
    def bend(self) -> float:
        return float(np.abs(self.polynomial[1:]).sum())

    def at(self, x: Array) -> Array:
        return np.exp(_powers(x / self.width) @ self.polynomial)


def density_ratio(posterior: Array, prior: Array) -> LogIntegral | None:
    """Its log, or None where either has too few draws near zero. They come chain by chain."""
    distances = np.sort(np.abs(posterior))
    count = len(distances) // 2
    while count >= 5 * _FEW and (width := distances[count]):
        if not (mass := _prior_mass(prior, width)):
            return None
        fit = _fit(posterior, *mass, width)
        if fit.bend < _MAX_BEND:
            return LogIntegral(fit.polynomial[0], fit.error) if fit.error < _ROUGHEST else None
        count //= 2
    return None


def _prior_mass(prior: Array, width: float) -> tuple[Array, Array] | None:
    """Points within the window, with the prior's mass at each."""
    inside = prior[np.abs(prior) <= width]
    if len(inside) >= _PLENTY:
        return inside, np.full(len(inside), 1 / len(prior))
    # The prior is thin here, so its density is fitted on a wider window, against an even grid.
    distances = np.sort(np.abs(prior))
    for count in (_PLENTY, _PLENTY // 4, _PLENTY // 8):
        wider = max(distances[count], width)
        fit = _fit(prior, *_even_grid(prior, wider), wider)
        if fit.bend < _MAX_BEND and fit.error < _MAX_ERROR:
            nodes, weights = _even_grid(prior, width)
            return (nodes, weights * fit.at(nodes)) if weights.any() else None
    return (inside, np.full(len(inside), 1 / len(prior))) if len(inside) >= _FEW else None


def _even_grid(prior: Array, width: float) -> tuple[Array, Array]:
    """The middles and lengths of equal parts of the window, within the prior's range."""
    low, high = np.clip([-width, width], prior.min(), prior.max())
    edges = np.linspace(low, high, _NODES + 1)
    return (edges[1:] + edges[:-1]) / 2, np.diff(edges)


def _fit(draws: Array, nodes: Array, weights: Array, width: float) -> _LocalFit:
    """The log ratio of the draws' density to that of some weighted points."""
    inside = np.abs(draws) <= width
    if not weights.any():
        return _LocalFit(np.zeros(3), width, np.inf)
    features = _powers(np.where(inside, draws / width, 0)) * inside[:, None]
    observed = features.mean(axis=0) / inside.mean()
    basis = _powers(nodes / width)
    level = np.log(inside.mean() / weights.sum())
    weights = weights / weights.sum()

    def criterion(g: Array) -> Evaluation:
        masses = weights * np.exp(np.minimum(basis @ g, 100))
        value, gradient = masses.sum() - observed @ g, masses @ basis - observed
        return Evaluation(g, value, gradient, (basis.T * masses) @ basis)

    g, _, _, information = descend(criterion, criterion(np.zeros(3)), 1e-10)
    # Each draw's influence on g[0], whose batch means allow for the chains' autocorrelation.
    influence = _batch_means(features @ np.linalg.pinv(information * inside.mean())[0])
    error = influence.std(ddof=1) / np.sqrt(len(influence))
    return _LocalFit(g + np.array([level, 0, 0]), width, float(error))


def _powers(x: Array) -> Array:
    return np.vander(x, 3, increasing=True)


def _batch_means(values: Array) -> Array:
    return np.array([batch.mean() for batch in np.array_split(values, min(_BATCHES, len(values)))])
