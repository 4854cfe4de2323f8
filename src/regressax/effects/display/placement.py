"""Where in a plot of effects each of the fitted rows belongs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from regressax.arrays import Array, Numeric
from regressax.designs.data.table import Column
from regressax.designs.data.values import as_factor, label_of, payload
from regressax.designs.matrix import Design
from regressax.effects.grids.grid import ReferenceGrid
from regressax.effects.grids.predictors import count, positions

MOST_POINTS = 20_000
MOST_GROUPS = 200
BINS = 10
NO_CELL = -1


def sample_of(total: int, most: int = MOST_POINTS) -> Array:
    """Positions in order: all of them, or the same random few every time."""
    return np.sort(np.random.default_rng(0).choice(total, min(total, most), replace=False))


class Pooled(NamedTuple):
    cells: Array
    along: Array
    values: Array
    subjects: Array


@dataclass(frozen=True, eq=False)
class Placement:
    design: Design
    grid: ReferenceGrid
    line: str | None
    """The predictor that the estimates are drawn along, unless they are drawn as points."""

    def _column(self, name: str) -> Column:
        complete = self.design.frame.complete
        column = self.grid.predictors.observed(name)
        return column if complete is None else column[complete]

    def numbers(self, name: str) -> Array:
        return payload(self._column(name)).astype(float)

    def _positions(self, name: str, values: Sequence[Any], exact: bool) -> Array:
        """Which of some values of a predictor each row has or, of a number, is nearest to."""
        if exact or self.grid.predictors.levels(name):
            return as_factor(self._column(name)).codes_in([*map(label_of, values)]).astype(int)
        numbers, order = self.numbers(name), np.argsort(values)
        ordered = np.take(values, order)
        nearest = order[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, numbers)]
        return np.where(np.isnan(numbers), NO_CELL, nearest)

    @cached_property
    def cells(self) -> Array:
        """The cell of the grid that each complete row is in."""
        shown = self.grid.shown
        on_ticks = next(iter(shown)) if self.line is None else None
        each = [self._positions(name, values, name == on_ticks) for name, values in shown.items()]
        cells = np.ravel_multi_index(each, [*map(len, shown.values())], mode="clip", order="F")
        counts = (np.min(each, axis=0) >= 0) & (self.design.frame.precision > 0)
        return np.where(counts, cells, NO_CELL)

    @cached_property
    def _curves(self) -> Array:
        """For each cell, a number that it shares with the other cells of its line."""
        at = positions(self.grid.shown)
        others = [np.zeros_like(p) if name == self.line else p for name, p in at.items()]
        return np.ravel_multi_index(others, [*map(len, self.grid.shown.values())], order="F")

    @cached_property
    def _places(self) -> Array:
        """Where each cell lies along its line."""
        if self.line is None:
            return np.zeros(count(self.grid.shown))
        return np.take(self.grid.shown[self.line], positions(self.grid.shown)[self.line])

    def drawn(self, estimates: Array, rows: Array, along: Array) -> Array:
        """The height of each row's line where the row is: rows by categories. NaN past its ends."""
        by_cell = estimates.reshape(len(self._curves), -1)
        heights = by_cell[self.cells[rows]]
        for curve in np.unique(self._curves) if self.line else ():
            cells = np.flatnonzero(self._curves == curve)
            cells = cells[np.argsort(self._places[cells])]
            on_it = self._curves[self.cells[rows]] == curve
            for k, line in enumerate(by_cell[cells].T):
                heights[on_it, k] = np.interp(
                    along[on_it], self._places[cells], line, np.nan, np.nan
                )
        return heights

    def pooled(
        self, cells: Array, along: Array, values: Array, subjects: Numeric = 0, weights: Numeric = 1
    ) -> Pooled:
        """Means in each cell or, along a line, at each of a few values or in each tenth of rows."""
        edges = np.unique(along)
        if len(edges) > BINS:
            edges = np.quantile(along, np.arange(BINS) / BINS)
        subjects, weights = (np.broadcast_to(v, len(cells)) for v in (subjects, weights))
        keys = self._curves[cells] * (BINS + 1) + np.searchsorted(edges, along, "right")
        keys = keys * (int(subjects.max(initial=0)) + 1) + subjects
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        sums = np.array([np.bincount(which, weights * column) for column in (along, *values.T)])
        means = sums / np.bincount(which, weights)
        return Pooled(cells[first], means[0], means[1:].T, subjects[first])

    def present(self, codes: Array, levels: int) -> dict[int, Array]:
        """For some groups, the cells where they have rows: on a line, from their first to last."""
        usable = (self.cells != NO_CELL) & (codes >= 0)
        for name, held in self.grid.rest.items():
            if len(held) == 1 and name in self.grid.predictors.categorical:
                has_level = np.zeros(levels, dtype=bool)
                has_level[codes[(self._positions(name, held, True) == 0) & (codes >= 0)]] = True
                usable &= has_level[codes]
        candidates, found = np.unique(codes[usable]), {}
        for level in candidates[sample_of(len(candidates), MOST_GROUPS)].tolist():
            cells = np.unique(self.cells[usable & (codes == level)])
            low, high = np.full((2, len(self._curves)), [[np.inf], [-np.inf]])
            np.minimum.at(low, self._curves[cells], self._places[cells])
            np.maximum.at(high, self._curves[cells], self._places[cells])
            found[level] = (low[self._curves] <= self._places) & (
                self._places <= high[self._curves]
            )
        return found
