"""The raw columns that a model reads, and the values that questions about them take."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.columns import Variable
from regressax.designs.data.statistics import Moments
from regressax.designs.data.table import Column, Table
from regressax.designs.data.values import Factor, Levels, Logical, as_factor, label_of, payload
from regressax.designs.expressions.derived import derived_factors, factored
from regressax.designs.expressions.evaluate import Scope
from regressax.designs.matrix import Design
from regressax.errors import RegressaxError, unknown
from regressax.formula.parser import parse
from regressax.formula.tree import Chain, Name, Node, children
from regressax.words import figure

Names = str | Iterable[str]
At = Mapping[str, Any] | None
Values = Mapping[str, Sequence[Any]]
"""For some columns, the values to take: labels for categories, and otherwise numbers."""


@dataclass(frozen=True, eq=False)
class Predictors:
    """What a model's right-hand side depends on, and the usual values of each.

    These are the data's own columns, but for those that the model sees only through a factor.
    """

    design: Design
    pinned: frozenset[str] = frozenset()
    """Columns that a question gives values to. The factors derived from them follow those."""

    @classmethod
    def asked(cls, design: Design, at: At, *specs: Names | None) -> "Predictors":
        """For a question that sets `at` and names some predictors."""
        if not isinstance(at, Mapping | None):
            raise RegressaxError("`at` maps predictors to values, as in {'age': [20, 40]}.")
        recipe = design.recipe
        named = [name for spec in specs for name in _split(spec)]
        # A column of few values can be asked about level by level, if no row of it is missing.
        whole = [
            name
            for name in named
            if name in recipe.inputs
            and (cells := design.profile.counts([name]))
            and (None,) not in cells.counts
        ]
        return cls(design, frozenset([*(at or ()), *whole]))

    @cached_property
    def derived(self) -> dict[str, list[str]]:
        """The factors that stand in for the columns that they hide: see `derived_factors`."""
        recipe = self.design.recipe
        found = derived_factors(recipe.formula, recipe.codings, recipe.inputs)
        # A step's values are known only from its counts, which a file saved without rows may lack.
        known = (n for n in found if n in recipe.codings or self.design.profile.counts([n]))
        return {label: found[label] for label in known if not self.pinned & set(found[label])}

    @cached_property
    def names(self) -> list[str]:
        formula = self.design.recipe.formula
        return self.read_by([*formula.variables, *formula.offsets, *formula.all_variables])

    def read_by(self, nodes: Iterable[Node]) -> list[str]:
        """The predictors that some variables depend on."""
        inputs_of = self.design.recipe.inputs_of
        each = ([node.text] if node.text in self.derived else inputs_of(node) for node in nodes)
        return list(dict.fromkeys(name for names in each for name in names))

    @cached_property
    def categorical(self) -> set[str]:
        recipe = self.design.recipe
        declared = factored(recipe.formula.all_variables)
        return {n for n in self.names if n in declared or recipe.inputs.get(n) != "number"}

    def moments(self, name: str) -> Moments:
        return self.design.profile.moments[Name(name).text]

    def levels(self, name: str) -> list[Any]:
        """The values of a categorical or two-valued column, in order. Otherwise none."""
        recipe, cells = self.design.recipe, self.design.profile.counts([name])
        found = [value for (value,) in cells.counts if value is not None] if cells else []
        if name in self.derived:
            return list(recipe.codings[name].levels) if name in recipe.codings else sorted(found)
        kind = recipe.inputs[name]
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
        return [v for v in recipe.all_variables.values() if recipe.inputs_of(v.node) == (name,)]

    def typical(self, name: str) -> Any:
        return self.levels(name)[0] if name in self.categorical else self.moments(name).mean

    def setting(self, name: str, value: Any) -> str:
        """As in "age = 41.5"."""
        return f"{name} = {show(value, self.design.profile.moments.get(Name(name).text))}"

    def typical_row(self) -> Table:
        """One row, with every predictor at its typical value."""
        return self.table({name: [self.typical(name)] for name in self.names})

    def spread(self, name: str) -> list[Any]:
        """A column's levels, or its mean and one standard deviation either side."""
        if levels := self.levels(name):
            return levels
        moments = self.moments(name)
        values = moments.mean + moments.sd * np.array([-1, 0, 1])
        nodes = [variable.node for variable in self._variables_of(name)]
        try:
            self.design.recipe.evaluate(self.table({name: values.tolist()}), nodes)
        except RegressaxError:  # a skewed column under a log, say
            values = np.clip(values, moments.low, moments.high)
        return values.tolist()

    def resolve(self, spec: Names | None) -> list[str]:
        """The predictors named by `"a"`, `"a:b"` or a list. `"log(x)"` means `x`."""
        return list(dict.fromkeys(name for text in texts(spec) for name in self._named_by(text)))

    def _named_by(self, text: str) -> list[str]:
        if text in self.names:
            return [text]
        if hiding := [label for label, names in self.derived.items() if text in names]:
            return hiding
        parts = [part.strip() for part in text.split(":")]
        if len(parts) > 1 and all(part in self.names for part in parts):
            return parts
        try:
            tree = parse(text)
        except RegressaxError:
            raise unknown("predictor", text, self.names) from None
        if tree.text in self.derived:
            return [tree.text]
        if isinstance(tree, Chain) and tree.rest[0][0] == "|":
            raise RegressaxError(f"In {text!r}, give what follows | as `by`, as in ('a', by='b').")
        if isinstance(tree, Chain) and tree.rest[0][0] in (":", "*", "+"):
            return self.resolve([node.text for node in children(tree)])
        inputs = self.design.recipe.inputs_of(tree)
        if not inputs or inputs == (text,):
            raise self._unknown("predictor", text)
        return self.resolve(inputs)

    def _unknown(self, kind: str, name: str) -> RegressaxError:
        recipe = self.design.recipe
        if name not in recipe.inputs_of(*recipe.formula.grouping_variables):
            return unknown(kind, name, self.names)
        return RegressaxError(
            f"{name} is a grouping factor, and effects are of predictors. For each of its levels, "
            f"use .marginal_means({name!r}), .group_coefficients(), or "
            f"an effect's .plot(groups={name!r})."
        )

    def read_at(self, at: At) -> dict[str, list[Any]]:
        chosen = {}
        for key, given in (at or {}).items():
            spelt = (name for name in self.derived if _compact(name) == _compact(key))
            if (name := key if key in self.names else next(spelt, None)) is None:
                raise self._unknown("predictor in `at`", key)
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

    def table(self, values: Values, at: Mapping[str, Array] | None = None) -> Table:
        """A row for each combination of some values: by default all, the first changing fastest."""
        recipe, at = self.design.recipe, positions(values) if at is None else at
        raw: dict[str, Column] = {}
        derived: dict[str, Column] = {}
        for name, chosen in at.items():
            if name in self.derived and name not in recipe.codings:
                derived[name] = np.array(values[name], dtype=float)[chosen]
            elif name in self.derived:
                derived[name] = Factor(chosen, Levels(tuple(values[name]), "declared"))
            elif isinstance(kind := recipe.inputs[name], Levels):
                raw[name] = Factor(chosen, replace(kind, labels=tuple(values[name])))
            elif kind == "logical":
                raw[name] = Logical(np.where(np.array(values[name])[chosen] == "TRUE", 1.0, 0.0))
            else:
                raw[name] = np.array(values[name])[chosen]
        index = pd.RangeIndex(max(map(len, at.values()), default=1))
        return Table({**recipe.conform(Table(raw, index)).columns, **derived}, index)

    def observed(self, name: str) -> Column:
        """A predictor's value in each of the data's rows, complete or not."""
        recipe, table = self.design.recipe, self.design.table
        if name not in self.derived:
            return table.columns[name]
        value = Scope(table.columns, recipe.learned).rows(parse(name), len(table))
        return as_factor(value) if isinstance(value, Factor | Logical) else payload(value)


def texts(spec: Names | None) -> list[str]:
    if spec is None:
        return []
    if isinstance(spec, str):
        return [spec]
    if not isinstance(spec, Iterable):
        raise RegressaxError(f"Name predictors as 'a', 'a:b' or ['a', 'b'], not as {spec!r}.")
    return [text for part in spec for text in texts(part)]


def _split(spec: Names | None) -> list[str]:
    return [part.strip() for text in texts(spec) for part in [text, *text.split(":")]]


def _compact(text: object) -> str:
    return "".join(str(text).split())


def count(values: Values) -> int:
    return math.prod(map(len, values.values()))


def positions(values: Values) -> dict[str, Array]:
    """For each column, which of its values each combination has."""
    shape = [len(chosen) for chosen in values.values()]
    indices = np.unravel_index(np.arange(count(values)), shape, order="F") if shape else ()
    return dict(zip(values, indices, strict=True))


def show(value: Any, seen: Moments | None = None) -> str:
    """A grid value in a label or a sentence. One far from zero, as a year is, keeps more digits."""
    if not isinstance(value, float):
        return label_of(value)
    spreads = abs(value) / seen.sd if seen and seen.sd else 0
    return figure(value, 4 if spreads < 100 else min(15, 3 + int(math.log10(spreads))))
