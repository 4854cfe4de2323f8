"""Power by simulation: the share of made-up data sets in which each coefficient is significant."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from regressax import progress
from regressax.arrays import Array
from regressax.designs.prepare import prepare
from regressax.designs.recipe import Recipe
from regressax.designs.table import as_frame, read_table
from regressax.errors import RegressaxError, check_fraction
from regressax.words import listing

from .batches import Batches
from .stacks import Fits, Plan, fit_groups

_CHUNK_ROWS = 2**18


def simulate_fits(
    formulas: Sequence[str], simulate: Callable[[], Any], n: int, contrasts: Any, batches: Batches
) -> Iterator[tuple[Recipe, Fits]]:
    """Each formula's fits to the same `n` data sets, of which only a chunk is held at a time."""
    plans: list[Plan] = []
    parts: list[list[Fits]] = [[] for _ in formulas]
    with progress.bar("Simulating", n, "data set") as bar:
        for frame, sizes in _chunks(simulate, n, bar.update):
            plans = plans or [_learn(formula, frame, contrasts) for formula in formulas]
            for plan, fits in zip(plans, parts, strict=True):
                recipe = plan.recipe
                table = read_table(frame, recipe.inputs, recipe.labelled)
                fits.append(fit_groups(plan, None, recipe.conform(table), sizes, batches))
    return zip((plan.recipe for plan in plans), map(Fits.join, parts), strict=True)


def _learn(formula: str, frame: pd.DataFrame, contrasts: Any) -> Plan:
    if isinstance(contrasts, Mapping):  # a coding may be for a factor that only some formulas have
        used = prepare(formula, frame, None).recipe
        theirs = set(map(str, frame.columns)) - set(used.inputs)
        contrasts = {key: coding for key, coding in contrasts.items() if key not in theirs}
    return Plan.of(prepare(formula, frame, contrasts))


def _chunks(
    simulate: Callable[[], Any], n: int, tick: Callable[[], Any]
) -> Iterator[tuple[pd.DataFrame, Array]]:
    sets, sizes, rows, header = [], [], 0, None
    for i in range(n):
        data, size = _snapshot(simulate())
        header = header or set(data)
        if set(data) != header:
            raise RegressaxError(
                f"`simulate` must always give the columns {listing(sorted(header, key=str))}."
            )
        sets.append(data)
        sizes.append(size)
        rows += size
        tick()
        if rows >= _CHUNK_ROWS or i == n - 1:
            if all(isinstance(data, dict) for data in sets):
                frame = pd.DataFrame(
                    {name: np.concatenate([data[name] for data in sets]) for name in sets[0]}
                )
            else:
                frame = pd.concat(map(pd.DataFrame, sets), ignore_index=True)
            yield frame, np.array(sizes)
            sets, sizes, rows = [], [], 0


def _snapshot(data: Any) -> tuple[Any, int]:
    """A copy, since `simulate` may fill the same arrays again. Plain arrays skip pandas."""
    if isinstance(data, dict) and all(type(column) is np.ndarray for column in data.values()):
        shapes = {column.shape for column in data.values()}
        if len(shapes) == 1 and len(shape := shapes.pop()) == 1:
            return {name: column.copy() for name, column in data.items()}, shape[0]
    if not isinstance(data, Mapping) and not hasattr(data, "columns"):
        raise RegressaxError("`simulate` must return a dict of columns or a DataFrame.")
    frame = as_frame(data).copy()
    return frame, len(frame)


def count_significant(recipe: Recipe, fits: Fits, alpha: float) -> pd.DataFrame:
    valid = ~np.isnan(fits.sigma)
    trials, b = int(valid.sum()), fits.coefficients[valid]
    if not trials:
        reason = fits.failure[0] or "it fits exactly"
        raise RegressaxError(
            f"{recipe.formula.text} could not be tested on any data set ({reason})."
        )
    dfs, which = np.unique(fits.df_residual[valid], return_inverse=True)
    critical = special.stdtrit(dfs, 1 - alpha / 2)[which, None]
    hits = (np.abs(b) > critical * fits.std_errors[valid]).sum(axis=0)
    return pd.DataFrame(
        {
            "formula": recipe.formula.text,
            "term": recipe.columns,
            "hits": np.where(np.isnan(b[0]), np.nan, hits),
            "mean_estimate": b.mean(axis=0),
            "fits": trials,
            "singular": len(valid) - trials,
        }
    )


def with_power(counts: pd.DataFrame, level: float) -> pd.DataFrame:
    """The share of hits, with Clopper and Pearson's exact interval."""
    check_fraction("level", level)
    hits, misses, tail = counts.hits, counts.fits - counts.hits, (1 - level) / 2
    table = counts.assign(
        power=hits / counts.fits,
        lower=np.where(hits, special.betaincinv(hits, misses + 1, tail), 0),
        upper=np.where(misses, special.betaincinv(hits + 1, misses, 1 - tail), 1),
    )
    return table.filter(
        ["formula", "term", "size", "power", "lower", "upper", "mean_estimate", "fits", "singular"]
    )
