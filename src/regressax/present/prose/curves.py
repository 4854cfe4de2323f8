"""A curve in words: where it starts, turns and ends, and where it differs from no effect."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.effects.effect import Effect
from regressax.effects.grids.predictors import show
from regressax.formula.tree import Name
from regressax.words import joined

from . import apa

_LEAST_POINTS = 13
_LEAST_MOVE = 0.02
"""Of a curve's range. A smaller turn is not worth a word, and may be the draws' own noise."""


def runs_along(effect: Effect) -> str | None:
    """The grid's column that has so many values that they trace a curve, if any has."""
    grid = effect.grid
    numbers = [name for name in grid if grid[name].dtype.kind == "f"]
    return next((name for name in numbers if grid[name].nunique() >= _LEAST_POINTS), None)


def describe_curve(effect: Effect, along: str, rows: pd.DataFrame, x: Array, kind: str) -> str:
    """As in "rose from 3 to 5". `rows` are the table's for one curve, in the order of `x`."""
    seen = effect.design.profile.moments.get(Name(along).text)
    known = rows.estimate.notna().to_numpy()
    if not known.any():
        return "was not estimable"
    rows, x = rows[known], x[known]

    def point(i: int) -> str:
        row, place = rows.iloc[i], f"at {along} = {show(x[i], seen)}"
        if np.isnan(row.lower):
            return f"{show(row.estimate)} {place}"
        estimate, lower, upper = apa.shared_decimals(row.estimate, row.lower, row.upper)
        return f"{estimate} {place} ({apa.interval(lower, upper, effect.level, kind)})"

    heights = rows.estimate.to_numpy()
    if np.ptp(heights) <= 1e-9 * np.abs(heights).max():
        said = f"was the same throughout: {point(0)}"
    else:
        legs: list[str] = []
        for start, end in pairwise(_turns(heights)):
            origin = "" if legs else f" from {point(start)}"
            legs.append(
                f"{'rose' if heights[end] > heights[start] else 'fell'}{origin} to {point(end)}"
            )
        said = ", then ".join(legs)
    if effect.null is None:
        return said
    apart = ((rows.lower > effect.null) | (rows.upper < effect.null)).to_numpy()
    stretches = [f"from {show(x[a], seen)} to {show(x[b], seen)}" for a, b in _stretches(apart)]
    if not stretches:
        return f"{said}, and its pointwise interval held {effect.null:g} throughout"
    where = f"for {along} {joined(stretches)}"
    return f"{said}, and its pointwise interval left out {effect.null:g} {where}"


def _turns(heights: Array) -> list[int]:
    """The ends, and each peak or trough that the curve then leaves by more than `_LEAST_MOVE`."""
    least, turns, extreme, direction = _LEAST_MOVE * np.ptp(heights), [0], 0, 0.0
    for i, height in enumerate(heights):
        change = height - heights[extreme]
        if change * direction > 0:
            extreme = i
        elif abs(change) > least:
            turns += [extreme] if direction else []
            extreme, direction = i, np.sign(change)
    return [*turns, len(heights) - 1]


def _stretches(flags: Array) -> Iterator[tuple[int, int]]:
    """The first and last position of each run."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return zip(edges[::2], edges[1::2] - 1, strict=True)
