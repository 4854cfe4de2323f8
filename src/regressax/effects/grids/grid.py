"""Grids of the predictors, and the rows of the design that stand for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.data.table import to_pandas
from regressax.designs.data.values import Factor, Logical, as_factor, label_of
from regressax.designs.learning.survey import survey
from regressax.designs.profile import Profile
from regressax.errors import RegressaxError
from regressax.formula.tree import Node
from regressax.words import listing

from .nesting import possible_cells
from .predictors import Predictors, Values, count, positions
from .rows import Columns, DesignRows, build_rows

MAX_ESTIMATES = 20_000
_MAX_ROWS = 2_000_000


def check_size(size: int, most: int = MAX_ESTIMATES) -> None:
    if size > most:
        raise RegressaxError(
            f"That would be {size:,} estimates; the limit is {most:,}. Choose fewer variables, or "
            "fewer values with `at`."
        )


@dataclass(frozen=True, eq=False)
class ReferenceGrid:
    """A cell for each combination of the `shown` values, averaged over the `rest`."""

    predictors: Predictors
    shown: Values
    rest: Values
    proportional: Profile | None = None
    """Whose counts weight the average. Without it the weights are equal."""

    @property
    def frame(self) -> pd.DataFrame:
        table, columns = self.predictors.table(self.shown), {}
        for name, values in self.shown.items():
            column = table.columns[name]
            if isinstance(column, Factor):
                columns[name] = pd.Categorical.from_codes(column.codes_in(values), values)
            elif isinstance(column, Logical):
                columns[name] = column.values > 0
            else:
                columns[name] = to_pandas(column)
        return pd.DataFrame(columns, table.index)

    @property
    def extrapolated(self) -> Array:
        """Which cells ask a smooth for a value outside its fitted range."""
        recipe = self.predictors.design.recipe
        if not recipe.smooths:
            return np.zeros(count(self.shown), dtype=bool)
        numbers = {n: v for n, v in self.rest.items() if n not in self.predictors.categorical}
        outside = recipe.extrapolated(self.predictors.table({**self.shown, **numbers}))
        return np.asarray(outside.reshape(-1, count(self.shown)).any(axis=0))

    def rows(
        self, slope_in: str | None = None, cells: Mapping[str, Array] | None = None
    ) -> DesignRows:
        """The design's rows, or their derivatives. `cells` picks combinations by position."""
        if cells is None:
            check_size(count(self.shown))
            cells = positions(self.shown)
        possible = possible_cells(self.predictors, self.shown, self.rest, cells, self.proportional)
        if possible is None:
            return self._crossed_rows(cells, slope_in)
        tied = {name: self.rest[name] for name in possible.cells if name in self.rest}
        finer = replace(self, shown={**self.shown, **tied})
        return finer._crossed_rows(possible.cells, slope_in).map(possible.average.dot)

    def _crossed_rows(self, cells: Mapping[str, Array], slope_in: str | None) -> DesignRows:
        """A term only depends on its own predictors, so each is averaged over those alone.

        The full grid of all predictors, which grows exponentially, is never built.
        """
        size = max(map(len, cells.values()), default=1)

        def average(nodes: Sequence[Node], build: Columns) -> Array:
            names = self.predictors.read_by(nodes)
            own = [name for name in names if name in cells]
            other = {name: self.rest[name] for name in names if name not in cells}
            stacked = np.array([np.zeros(size, dtype=int), *(cells[name] for name in own)])
            distinct, which = np.unique(stacked, axis=1, return_inverse=True)
            width = distinct.shape[1]
            check_size(width * count(other), _MAX_ROWS)
            at = {
                name: np.tile(row, count(other))
                for name, row in zip(own, distinct[1:], strict=True)
            }
            at |= {name: row.repeat(width) for name, row in positions(other).items()}
            columns = build(self.predictors.table({**self.shown, **other}, at))
            if not np.isfinite(columns).all():
                fault = "is missing" if slope_in is None else "has no slope"
                raise RegressaxError(f"{nodes[0].text} {fault} at some of these values. Set `at`.")
            shares = _shares(other, self.proportional)
            means = np.einsum(
                "cog,o->gc", columns.reshape(len(columns), len(shares), width), shares
            )
            return means[which]

        return build_rows(self.predictors.design.recipe, average, slope_in)

    def weighted_as_data(self, at: Values) -> "ReferenceGrid":
        """With the counts of the rows that have the levels in `at`."""
        predictors, design = self.predictors, self.predictors.design
        inside = [
            as_factor(predictors.observed(name)).codes_in([*map(label_of, values)]) >= 0
            for name, values in at.items()
            if set(values) < set(predictors.levels(name))
        ]
        if not inside:
            return replace(self, proportional=design.profile)
        profile = survey(design.framer, design.table[np.all(inside, axis=0)]).profile
        return replace(self, proportional=profile)


def _shares(values: Values, profile: Profile | None) -> Array:
    """The share of each combination of `values`: equal, or as often as the data have it."""
    weights = np.ones(count(values))
    counted = [n for n, v in values.items() if profile and len(v) > 1 and _observed(profile, n, v)]
    if profile and counted and (cells := profile.counts(counted)):
        at = positions(values)
        keys = zip(*([values[name][i] for i in at[name]] for name in counted), strict=True)
        weights = np.array([cells.counts.get(key, 0) for key in keys])
    if not weights.sum():
        raise RegressaxError(f"No row has these levels of {listing(values)}. Use equal weights.")
    return weights / weights.sum()


def _observed(profile: Profile, name: str, values: Sequence[Any]) -> bool:
    cells = profile.counts([name])
    return bool(cells and {value for (value,) in cells.counts} <= {*values, None})
