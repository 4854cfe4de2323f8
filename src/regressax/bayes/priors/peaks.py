"""Locate and measure the peaks of a one-dimensional density, however narrow or far away.

The density is evaluated on a grid that is dense at each guess and reaches far out (`sinh` spacing),
cut at its valleys, and each piece is integrated by the trapezoidal rule.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import jax
import numpy as np

from regressax.arrays import Array

from .densities import NODES, log_prior
from .prior import Prior

_DEEP_VALLEY = 1.0  # how far the log density must dip for two peaks to count as two peaks
_ONE_SD = (0.158655, 0.5, 0.841345)


class Peak(NamedTuple):
    middle: float
    spread: float
    """Half the width of the central 68%, which heavy tails do not inflate."""
    log_mass: float = 0.0
    start: float = -np.inf
    """Where the valley to its left is."""


@lru_cache(256)
def prior_peaks(prior: Prior) -> list[Peak]:
    """Where a prior's own mass lies, the main peak first. A flat or constant one has none."""
    if prior.spec is None or prior.constant is not None:
        return []
    (arguments,) = prior.spec.values()
    if not prior.is_bounded and {"loc", "scale"} <= set(arguments):
        return [Peak(arguments["loc"], arguments["scale"])]
    numbers = sorted({0.0, 1.0, *(n for n in jax.tree.leaves(prior.spec) if np.isfinite(n))})[:6]
    guesses = [Peak(number, abs(number) / 100 or 1e-3) for number in numbers]
    peaks = find_peaks(log_prior(prior), guesses, prior.low, prior.high)
    return sorted(peaks, key=lambda peak: -peak.log_mass)[:3]


def nodes_around(peaks: Sequence[Peak], low: float, high: float) -> Array:
    """`NODES` points within the bounds: dense at each peak and bound, and reaching far out."""
    ends = [(end, sign) for end, sign in ((low, 1), (high, -1)) if np.isfinite(end)]
    share = (NODES - 64 * len(ends)) // len(peaks)
    parts = [h.middle + h.spread * np.sinh(np.linspace(-12, 12, share)) / 2 for h in peaks]
    parts += [end + sign * peaks[0].spread * np.geomspace(1e-9, 10, 64) for end, sign in ends]
    margin = 1e-9 * min(peaks[0].spread, high - low)  # a density may be infinite at a bound
    first, last = np.nextafter([low + margin, high - margin], [np.inf, -np.inf])
    inside = np.clip(np.concatenate(parts), first, last)
    return np.sort(np.resize(inside, NODES))


def find_peaks(
    log_density: Callable[[Array], Array],
    guesses: Sequence[Peak],
    low: float,
    high: float,
    spike: Peak | None = None,
) -> list[Peak]:
    """The peaks from left to right, zooming in until the one at the first guess is resolved.

    A `spike` is told from a wide peak beside it even if hardly any valley lies between them.
    """
    for _ in range(12):
        nodes = nodes_around(guesses, low, high)
        with np.errstate(all="ignore"):
            peaks = _measure(
                nodes,
                np.nan_to_num(log_density(nodes), nan=-1e300, neginf=-1e300, posinf=-1e300),
                spike,
            )
        found, guess = containing(peaks, guesses[0].middle), guesses[0]
        if (
            abs(found.middle - guess.middle)
            < 2 * found.spread
            < 8 * guess.spread
            < 32 * found.spread
        ):
            break
        guesses = [found, *guesses[1:]]
    return peaks


def containing(peaks: Sequence[Peak], point: float) -> Peak:
    return [peak for peak in peaks if peak.start <= point][-1]


def _measure(nodes: Array, heights: Array, spike: Peak | None) -> list[Peak]:
    if spike is None:
        valleys = _valleys(heights, _DEEP_VALLEY)
    else:  # by the density of the log of the distance from the spike
        stretch = np.log(np.hypot(nodes - spike.middle, spike.spread))
        valleys = _valleys(heights + stretch, _DEEP_VALLEY / 10)
    peaks = []
    cuts = [0, *valleys, len(nodes) - 1]
    for left, right in itertools.pairwise(cuts):
        x, top = nodes[left : right + 1], heights[left : right + 1].max()
        density = np.exp(heights[left : right + 1] - top)
        mass = np.append(0, np.cumsum(np.diff(x) * (density[1:] + density[:-1]) / 2))
        lower, middle, upper = np.interp(np.multiply(_ONE_SD, mass[-1]), mass, x)
        spread = max((upper - lower) / 2, 4 * np.spacing(abs(middle)))
        peaks.append(Peak(middle, spread, top + np.log(mass[-1]), x[0] if left else -np.inf))
    return peaks


def _valleys(heights: Array, depth: float) -> list[int]:
    """The lowest point of each dip that is deep below the peaks on both sides of it."""
    water = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
    deep = np.flatnonzero(water - heights > depth + 1e-9 * np.abs(heights))
    pools = np.split(deep, np.flatnonzero(np.diff(deep) > 1) + 1) if len(deep) else []
    return [int(pool[heights[pool].argmin()]) for pool in pools]
