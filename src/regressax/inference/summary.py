"""An estimate, its error and its interval, and how to get them from draws."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from regressax.arrays import Array
from regressax.errors import check_choice, check_fraction

MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class Style:
    """How to summarise. `point` and `hdi` only matter for draws."""

    level: float = 0.95
    point: str = "mean"
    hdi: bool = False

    def __post_init__(self) -> None:
        check_fraction("level", self.level)
        check_choice("`point`", self.point, ["mean", "median"])


class Summary(NamedTuple):
    estimate: Array
    std_error: Array
    lower: Array
    upper: Array


def summarise_draws(draws: Array, style: Style) -> Summary:
    """Summarise each row. With the median goes the MAD, scaled to match an sd, as in brms."""
    ordered, count = np.sort(draws, axis=1), draws.shape[1]
    with np.errstate(all="ignore"):
        if style.point == "mean":
            point = draws.mean(axis=1)
            spread = draws.std(axis=1, ddof=1 if count > 1 else 0)
        else:
            point = _quantile(ordered, 0.5)
            spread = MAD_TO_SD * _quantile(np.sort(np.abs(ordered - point[:, None]), axis=1), 0.5)
        if not style.hdi:
            tail = (1 - style.level) / 2
            return Summary(point, spread, _quantile(ordered, tail), _quantile(ordered, 1 - tail))
        span, rows = int(style.level * count), np.arange(len(draws))
        start = (ordered[:, span:] - ordered[:, : count - span]).argmin(axis=1)
    return Summary(point, spread, ordered[rows, start], ordered[rows, start + span])


def even_errors(count: int) -> Array:
    """Standard normal errors, evenly spread and in a fixed random order.

    One set serves all rows, so that a row's summary does not depend on the others.
    """
    return special.ndtri((np.random.default_rng(0).permutation(count) + 0.5) / count)


def _quantile(ordered: Array, p: float) -> Array:
    """R's default quantile of rows that are already sorted."""
    last = ordered.shape[1] - 1
    below, share = divmod(p * last, 1)
    low = ordered[:, int(below)]
    high = ordered[:, min(int(below) + 1, last)]
    return np.where(low == high, low, low + share * (high - low))
