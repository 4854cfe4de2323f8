"""The raw columns that a model reads, and the values that questions about them take."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.derived import factored
from regressax.designs.matrix import Design
from regressax.designs.recipe import Variable
from regressax.designs.statistics import Moments
from regressax.designs.table import Column, Table
from regressax.designs.values import TRUTH, Factor, Levels, Logical, label_of
from regressax.errors import RegressaxError, unknown
from regressax.formula.parser import parse
from regressax.formula.tree import Chain, Name, walk
from regressax.words import figure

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
        return (factored(recipe.formula.variables) & set(self.names)) | {
            n for n in self.names if recipe.inputs[n] != "number"
        }

    def moments(self, name: str) -> Moments:
        return self.design.profile.moments[Name(name).text]

    def levels(self, name: str) -> list[Any]:
        """The values of a categorical or two-valued column, in order. Otherwise none."""
        recipe, cells = self.design.recipe, self.design.profile.counts([name])
        found, kind = [value for (value,) in cells.counts] if cells else [], recipe.inputs[name]
        if name not in self.categorical:
            return sorted(found) if len(found) == 2 else []
        found = list(kind.arrange(found)) if isinstance(kind, Levels) else sorted(found)
        # relevel() and factor(levels = ) have the last word on the order.
        for variable in self._variables_of(name):
            if (
                variable.coding
                and variable.label not in recipe.curves
                and factored([variable.node])
            ):
                value = recipe.evaluate(self.table({name: found}), [variable.node])[0][
                    variable.label
                ]
                assert isinstance(value, Factor)
                order = np.argsort(value.codes_in(variable.coding.levels), kind="stable")
                return [found[i] for i in order]
        return found

    def _variables_of(self, name: str) -> list[Variable]:
        """Those that read this column and no other."""
        recipe = self.design.recipe
        return [v for v in recipe.variables.values() if recipe.inputs_of(v.node) == (name,)]

    def typical(self, name: str) -> Any:
        return self.levels(name)[0] if name in self.categorical else self.moments(name).mean

    def spread(self, name: str) -> list[Any]:
        """A column's levels, or its mean and one standard deviation either side."""
        if name in self.categorical:
            return self.levels(name)
        moments = self.moments(name)
        values = moments.mean + moments.sd * np.array([-1, 0, 1])
        nodes = [variable.node for variable in self._variables_of(name)]
        try:
            self.design.recipe.evaluate(self.table({name: values.tolist()}), nodes)
        except RegressaxError:  # a skewed column under a log, say
            values = np.clip(values, moments.low, moments.high)
        return values.tolist()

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
            tree = parse(spec)
        except RegressaxError:
            raise unknown("predictor", spec, self.names) from None
        if any(isinstance(node, Chain) and node.rest[0][0] == "|" for node in walk(tree)):
            raise RegressaxError(f"In {spec!r}, give what follows | as `by`, as in ('a', by='b').")
        names = self.design.recipe.inputs_of(tree)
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

    def table(self, values: Values) -> Table:
        """Every combination of some values, the first column changing fastest."""
        columns: dict[str, Column] = {}
        for name, at in positions(values).items():
            kind = self.design.recipe.inputs[name]
            if isinstance(kind, Levels):
                columns[name] = Factor(at, replace(kind, labels=tuple(values[name])))
            else:
                chosen = np.array(values[name])[at]
                columns[name] = Logical(1.0 * (chosen == TRUTH[1])) if kind == "logical" else chosen
        return self.design.recipe.conform(Table(columns, pd.RangeIndex(count(values))))


def count(values: Values) -> int:
    return math.prod(map(len, values.values()))


def positions(values: Values) -> dict[str, Array]:
    """For each column, which of its values each combination has."""
    shape = [len(chosen) for chosen in values.values()]
    indices = np.unravel_index(np.arange(count(values)), shape, order="F") if shape else ()
    return dict(zip(values, indices, strict=True))


def show(value: Any) -> str:
    """A grid value in a label or a sentence."""
    return figure(value, 4) if isinstance(value, float) else label_of(value)
