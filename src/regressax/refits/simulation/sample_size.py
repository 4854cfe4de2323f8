"""From counts of significant tests to power, and to the smallest study that has enough."""

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.errors import check_fraction


def with_power(counts: pd.DataFrame, level: float) -> pd.DataFrame:
    """The share of hits among all the studies, with Clopper and Pearson's exact interval."""
    check_fraction("level", level)
    studies = counts.fits + counts.failed
    hits, misses, tail = counts.hits, studies - counts.hits, (1 - level) / 2
    table = counts.assign(
        power=hits / studies,
        lower=np.where(hits, special.betaincinv(hits, misses + 1, tail), 0),
        upper=np.where(misses, special.betaincinv(hits + 1, misses, 1 - tail), 1),
    )
    counted = ["mean_estimate", "fits", "singular", "failed"]
    return table.filter(["formula", "term", "size", "power", "lower", "upper", *counted])


def smallest_sizes(table: pd.DataFrame, target: float) -> pd.DataFrame:
    """From `with_power`: where each test's curve and its interval reach the target."""
    rows = []
    for (formula, term), curve in table.sort_values("size").groupby(
        ["formula", "term"], sort=False
    ):
        sizes = curve["size"].to_numpy(float)
        tried = sizes[curve.power >= target].min(initial=np.inf)
        ends = (
            _crossing(sizes, curve[end].to_numpy(), target) for end in ("power", "upper", "lower")
        )
        rows.append((formula, term, tried, *ends))
    return pd.DataFrame(rows, columns=["formula", "term", "size", "estimate", "lower", "upper"])


def _crossing(sizes: Array, power: Array, target: float) -> float:
    """Between two sizes, the probit of power is close to linear in the root of the size."""
    reached = np.flatnonzero(power >= target)
    if not len(reached) or reached[0] == 0:
        return float(sizes[0]) if len(reached) else np.inf
    pair = slice(reached[0] - 1, reached[0] + 1)
    probits = special.ndtri(np.clip(power[pair], 1e-4, 1 - 1e-4))
    return float(
        np.ceil(np.interp(special.ndtri(target), probits, np.sqrt(sizes[pair])) ** 2 - 1e-9)
    )
