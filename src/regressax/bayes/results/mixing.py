"""How well chains have mixed, as in Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

These are the figures of Stan and ArviZ. Every posterior is checked by them, and calling ArviZ
would take a quarter of a small fit's time.

Each chain is cut in two, which gives `m` halves of `n` draws. With `W` their mean variance and `B`
the variance of their means,

    V = (n - 1) / n W + B
    R-hat = sqrt(V / W)
    rho[t] = 1 - (W - the halves' mean autocovariance at lag t) / V
    ESS = m n / (1 + 2 rho[1] + 2 rho[2] + ...)
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from regressax.arrays import Array

_TAILS = (0.05, 0.95)


class Mixing(NamedTuple):
    rhat: float
    """Of the draws' ranks, or of the ranks of their distances from the median if that is larger."""
    ess_bulk: float
    """Of the ranks."""
    ess_tail: float
    """The smaller of those of being below the 5% quantile, and below the 95% one."""


def mixing_of(draws: Array) -> Mixing:
    """Of one parameter, from its chains by draws."""
    halves = split(draws)
    with np.errstate(all="ignore"):
        scores = _normal_scores(halves)
        folded = _normal_scores(np.abs(halves - np.median(halves)))
        tails = [_effective_size(halves <= end) for end in np.quantile(draws, _TAILS)]
        return Mixing(float(max(rhat(scores), rhat(folded))), _effective_size(scores), min(tails))


def split(draws: Array) -> Array:
    """Chains by draws, on the last two axes, as halves. An odd chain loses its middle draw."""
    half = draws.shape[-1] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=-2)


def rhat(halves: Array) -> Array:
    within, total = _variances(halves)
    return np.sqrt(total / within)


def _variances(halves: Array) -> tuple[Array, Array]:
    """`W` and `V`."""
    n = halves.shape[-1]
    within = halves.var(axis=-1, ddof=1).mean(axis=-1)
    between = halves.mean(axis=-1).var(axis=-1, ddof=1)
    return within, (n - 1) / n * within + between


def _normal_scores(values: Array) -> Array:
    """Each value's rank as a normal quantile, by Blom's formula. Ties share their mean rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return special.ndtri((ranks - 3 / 8) / (values.size + 1 / 4))[places].reshape(values.shape)


def _effective_size(halves: Array) -> float:
    n, (within, total) = halves.shape[1], _variances(halves)
    if total == 0:
        return float(halves.size)
    # Autocovariances are the transform of the power spectrum. The padding stops lags wrapping.
    spectrum = np.fft.rfft(halves - halves.mean(axis=1, keepdims=True), 2 * n)
    autocovariances = np.fft.irfft((np.abs(spectrum) ** 2).mean(axis=0))[:n] / n
    rho = np.append(1, 1 - (within - autocovariances[1:]) / total)

    # Geyer (1992): the true sums of pairs of lags are positive and falling, and the rest is noise.
    pairs = rho[0 : n - 1 : 2] + rho[1:n:2]
    longest = max(n - 3, 0) // 2
    end = int(np.flatnonzero(pairs <= 0).min(initial=longest))
    time = 2 * np.minimum.accumulate(pairs[:end]).sum() - 1 + max(rho[2 * end], 0)
    return float(halves.size / max(time, 1 / np.log10(halves.size)))
