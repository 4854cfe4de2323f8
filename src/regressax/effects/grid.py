"""Grids of the raw predictors, and the rows of the design that stand for them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from regressax.designs.evaluate import require_numbers
from regressax.designs.matrix import Design
from regressax.designs.statistics import Moments
from regressax.designs.survey import Profile, factored, survey
from regressax.designs.table import Column, Table
from regressax.designs.values import TRUTH, Array, Factor, Levels, Logical, as_factor, label_of
from regressax.errors import RegressaxError, unknown
from regressax.formula.parser import parse
from regressax.formula.tree import Chain, Name, Node
from regressax.words import figure, listing

MAX_ESTIMATES = 20_000
_MAX_ROWS = 2_000_000

Values = Mapping[str, Sequence[Any]]
"""For some columns, the values to take: labels for categories, and otherwise numbers."""


@dataclass(frozen=True, eq=False)
class Predictors:
    """The columns of the data that a model's right-hand side reads, and their usual values."""

    design: Design

    @property
    def names(self) -> tuple[str, ...]:
        return self.design.recipe.predictors

    @cached_property
    def categorical(self) -> set[str]:
        recipe = self.design.recipe
        return factored(recipe.formula.variables) | {
            n for n in self.names if recipe.inputs[n] != "number"
        }

    def moments(self, name: str) -> Moments:
        return self.design.profile.moments[Name(name).text]

    def levels(self, name: str) -> list[Any]:
        """The values of a categorical or two-valued column, in order. Otherwise none."""
        cells, kind = self.design.profile.counts([name]), self.design.recipe.inputs[name]
        found = [value for (value,) in cells.counts] if cells else []
        if isinstance(kind, Levels):
            return list(kind.arrange(found))
        return sorted(found) if name in self.categorical or len(found) == 2 else []

    def typical(self, name: str) -> Any:
        return self.levels(name)[0] if name in self.categorical else self.moments(name).mean

    def spread(self, name: str) -> list[Any]:
        """A column's levels, or its mean and one standard deviation either side."""
        if name in self.categorical:
            return self.levels(name)
        moments = self.moments(name)
        return [moments.mean + k * moments.sd for k in (-1, 0, 1)]

    def resolve(self, spec: str | Iterable[str] | None) -> list[str]:
        """The columns named by `"a"`, `"a:b"` or a list. `"log(x)"` means `x`."""
        if spec is None:
            return []
        if not isinstance(spec, Iterable):
            raise RegressaxError(f"Name predictors as 'a', 'a:b' or ['a', 'b'], not as {spec!r}.")
        if not isinstance(spec, str):
            return list(dict.fromkeys(name for part in spec for name in self.resolve(part)))
        if spec in self.names:
            return [spec]
        if all(part.strip() in self.names for part in spec.split(":")):
            return self.resolve([part.strip() for part in spec.split(":")])
        try:
            nodes = [parse(spec)]
        except RegressaxError:
            raise unknown("predictor", spec, self.names) from None
        if isinstance(chain := nodes[0], Chain) and chain.rest[0][0] in ":*+":
            nodes = [chain.first, *(node for _, node in chain.rest)]
        names = self.design.recipe.inputs_of(*nodes)
        if strays := [name for name in names or [spec] if name not in self.names]:
            raise unknown("predictor", strays[0], self.names)
        return list(names)

    def read_at(self, at: Mapping[str, Any] | None) -> dict[str, list[Any]]:
        if not isinstance(at, Mapping | None):
            raise RegressaxError("`at` maps predictors to values, as in {'age': [20, 40]}.")
        chosen = {}
        for name, given in (at or {}).items():
            if name not in self.names:
                raise unknown("predictor in `at`", name, self.names)
            values = list(given) if pd.api.types.is_list_like(given) else [given]
            if name in self.categorical:
                levels = {label_of(level): level for level in self.levels(name)}
                if strays := [value for value in values if label_of(value) not in levels]:
                    raise unknown(f"level of {name}", strays[0], levels)
                values = [levels[label_of(value)] for value in values]
            else:
                values = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").tolist()
            if not values or not all(isinstance(v, str) or math.isfinite(v) for v in values):
                raise RegressaxError(
                    f"`at` needs one or more finite values for {name}, not {given!r}."
                )
            chosen[name] = list(dict.fromkeys(values))
        return chosen

    def grid(self, values: Values) -> pd.DataFrame:
        """Every combination, the first column changing fastest."""
        if (size := math.prod(map(len, values.values()))) > MAX_ESTIMATES:
            raise too_many(size)
        columns: dict[str, Any] = {}
        for name, positions in _positions(values).items():
            kind = self.design.recipe.inputs[name]
            if isinstance(kind, Levels):
                columns[name] = pd.Categorical.from_codes(positions, pd.Index(values[name]))
            else:
                chosen = np.array(values[name])[positions]
                columns[name] = chosen == TRUTH[1] if kind == "logical" else chosen
        return pd.DataFrame(columns, pd.RangeIndex(size))

    def rows(
        self, shown: Values, rest: Values, proportional: Profile | None = None
    ) -> tuple[Array, Array]:
        """The design's row and offset for each cell of `shown`, averaged over the cells of `rest`.

        A term only depends on its own columns, so each is averaged over those alone. The full
        grid of all predictors, which grows exponentially, is never built.
        """
        recipe, cells = self.design.recipe, _positions(shown)
        size = math.prod(map(len, shown.values()))

        def average(nodes: Sequence[Node], build: Any) -> Array:
            names = recipe.inputs_of(*nodes)
            own = {name: shown[name] for name in names if name in shown}
            other = {name: rest[name] for name in names if name not in shown}
            table = self._table(own | other)
            values, missing = recipe.evaluate(table, nodes)
            if missing.any():
                raise RegressaxError(
                    f"{nodes[0].text} is missing at some of these values. Set `at`."
                )
            weights = _weights(other, proportional)
            columns = build(values)
            means = np.einsum("cog,o->gc", columns.reshape(len(columns), len(weights), -1), weights)
            where = (
                np.ravel_multi_index(
                    [cells[n] for n in own], [len(v) for v in own.values()], order="F"
                )
                if own
                else 0
            )
            return np.asarray(means[where])

        matrix, offset = np.empty((size, len(recipe.columns))), np.zeros((size, 1))
        for term in recipe.terms:
            matrix[:, term.columns] = average(
                [part.variable.node for part in term.parts], term.build
            )
        for node in recipe.formula.offsets:
            offset += average(
                [node], lambda values, n=node: require_numbers(n, values[n.text])[None]
            )
        return matrix, offset[:, 0]

    def profile_within(self, at: Values) -> Profile:
        """The profile of the rows that have the levels in `at`."""
        chosen = {n: v for n, v in at.items() if set(v) < set(self.levels(n))}
        if not chosen:
            return self.design.profile
        table = self.design.table
        found = [
            as_factor(table.columns[n]).codes_in([*map(label_of, v)]) >= 0
            for n, v in chosen.items()
        ]
        return survey(self.design.framer, table[np.all(found, axis=0)]).profile

    def _table(self, values: Values) -> Table:
        if (size := math.prod(map(len, values.values()))) > _MAX_ROWS:
            raise too_many(size)
        columns: dict[str, Column] = {}
        for name, positions in _positions(values).items():
            kind = self.design.recipe.inputs[name]
            if isinstance(kind, Levels):
                columns[name] = Factor(positions, replace(kind, labels=tuple(values[name])))
            else:
                chosen = np.array(values[name])[positions]
                columns[name] = Logical(1.0 * (chosen == TRUTH[1])) if kind == "logical" else chosen
        return self.design.recipe.conform(Table(columns, pd.RangeIndex(size)))


def _positions(values: Values) -> dict[str, Array]:
    shape = [len(chosen) for chosen in values.values()]
    indices = np.unravel_index(np.arange(math.prod(shape)), shape, order="F") if shape else ()
    return dict(zip(values, indices, strict=True))


def _weights(values: Values, profile: Profile | None) -> Array:
    """The share of each combination of `values`: equal, or as often as the data have it."""
    weights = np.ones(math.prod(map(len, values.values())))
    counted = [n for n, v in values.items() if profile and len(v) > 1 and _observed(profile, n, v)]
    if profile and counted and (cells := profile.counts(counted)):
        combinations = (
            dict(zip(reversed(list(values)), c, strict=True))
            for c in product(*reversed(list(values.values())))
        )
        weights = np.array(
            [cells.counts.get(tuple(c[n] for n in counted), 0) for c in combinations]
        )
    if not weights.sum():
        raise RegressaxError(
            f"No row has the chosen levels of {listing(values)}. Use equal weights."
        )
    return np.asarray(weights / weights.sum())


def _observed(profile: Profile, name: str, values: Sequence[Any]) -> bool:
    cells = profile.counts([name])
    return bool(cells and all(value in values for (value,) in cells.counts))


def too_many(count: int) -> RegressaxError:
    return RegressaxError(
        f"That would be {count:,} estimates; the limit is {MAX_ESTIMATES:,}. Choose fewer "
        "variables, or fewer values with `at`."
    )


def show(value: Any) -> str:
    """A grid value in a label or a sentence."""
    return figure(value, 4) if isinstance(value, float) else label_of(value)
