"""Grouping factors: their levels, which may be millions, and which level each row is in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.errors import RegressaxError
from regressax.formula.terms import Formula
from regressax.formula.tree import Node

from .data.text import warn_of_lookalikes
from .data.values import Basis, Factor, Levels, Value, as_factor
from .frame import Frame

UNSEEN = -1
_MOST_COLLATED = 5000  # levels, which are worth a dictionary's order
_MOST_COMPARED = 100_000  # and a search for lookalikes


def groupings_of(formula: Formula) -> dict[str, tuple[Node, ...]]:
    """Each grouping factor by its name, in order of appearance."""
    return {term.group: term.factor for term in formula.groups}


def distinct_groups(factors: Sequence[Factor]) -> tuple[Array, Array]:
    """For rows with no missing label: which distinct group each is in, and a row of each group."""
    which = np.zeros(len(factors[0].codes), dtype=np.int64)
    for factor in factors:
        which = pd.factorize(which * len(factor.levels.labels) + factor.codes)[0]
    example = np.empty(which.max(initial=-1) + 1, dtype=int)
    example[which] = np.arange(len(which))
    return which, example


def factors_in(nodes: Sequence[Node], values: Mapping[str, Value]) -> list[Factor]:
    factors = []
    for node in nodes:
        value = values[node.text]
        if isinstance(value, Basis):
            raise RegressaxError(f"{node.text} has several columns, so it cannot name groups.")
        factors.append(as_factor(value))
    return factors


class Seen(NamedTuple):
    """The groups that some blocks of rows hold, as rows of each variable that names them."""

    factors: tuple[Factor, ...]
    settled: int = 0
    """How many rows there were when repeats were last taken out."""

    def merge(self, other: "Seen") -> "Seen":
        """Repeats are taken out each time that the rows have doubled, so the work is linear."""
        both = Seen(tuple(map(_stacked, self.factors, other.factors)), self.settled)
        return both.distinct() if len(both.factors[0].codes) > 2 * self.settled else both

    def distinct(self) -> "Seen":
        example = distinct_groups(self.factors)[1]
        return Seen(tuple(factor[example] for factor in self.factors), len(example))


def _stacked(first: Factor, second: Factor) -> Factor:
    levels = first.levels.merge(second.levels)
    return Factor(np.concatenate([f.codes_in(levels.labels) for f in (first, second)]), levels)


def see_groups(nodes: Sequence[Node], frame: Frame) -> Seen:
    """A group whose rows all have a weight of zero is as if it were not there."""
    counted = slice(None) if frame.weights is None else frame.weights > 0
    return Seen(tuple(factor[counted] for factor in factors_in(nodes, frame.values))).distinct()


@dataclass(frozen=True, eq=False)
class GroupLevels:
    """The fitted levels of one grouping factor, such as `speaker` or `school:class`."""

    nodes: tuple[Node, ...]
    names: Sequence[Sequence[str]]
    """For each variable, its labels in order."""
    cells: Array
    """Variables by levels: the position of each level's label among those."""

    @classmethod
    def of(cls, nodes: tuple[Node, ...], seen: Seen) -> "GroupLevels":
        names, cells = [], []
        for node, factor in zip(nodes, seen.distinct().factors, strict=True):
            present = factor.present()
            if len(present) > _MOST_COLLATED and factor.levels.order == "text":
                names.append(tuple(sorted(present)))
            else:
                names.append(factor.levels.arrange(present))
            if len(present) <= _MOST_COMPARED and factor.levels.order != "number":
                warn_of_lookalikes(node.text, names[-1])
            cells.append(factor.codes_in(names[-1]))
        return cls(nodes, names, np.array(cells, dtype=np.int64)[:, np.lexsort(cells[::-1])])

    def __len__(self) -> int:
        return int(self.cells.shape[1])

    def __reduce__(self) -> tuple[object, ...]:
        return GroupLevels, (self.nodes, self.names, self.cells)

    @cached_property
    def labels(self) -> list[str]:
        pairs = zip(self.names, self.cells.tolist(), strict=True)
        parts = ([names[i] for i in row] for names, row in pairs)
        return list(map(":".join, zip(*parts, strict=True)))

    def codes(self, values: Mapping[str, Value]) -> Array:
        """Each complete row's position among the fitted levels, or `UNSEEN`."""
        found = np.zeros(1, dtype=np.int64)
        for i, factor in enumerate(factors_in(self.nodes, values)):
            own = self._positions(i, factor.levels)[factor.codes]
            known = (found != UNSEEN) & (own != UNSEEN)
            numbers = np.where(known, found * len(self.names[i]) + own, -1)
            found = self._stages[i].get_indexer(numbers)
        return found

    @cached_property
    def _stages(self) -> list[pd.Index]:
        """The combinations of the first variable, the first two and so on, each as one number."""
        which, stages = np.zeros(len(self), dtype=np.int64), []
        for names, row in zip(self.names, self.cells, strict=True):
            which, numbers = pd.factorize(which * len(names) + row)
            stages.append(pd.Index(numbers))
        return stages

    @cached_property
    def _last_asked(self) -> dict[int, tuple[Levels, Array]]:
        return {}

    def _positions(self, variable: int, levels: Levels) -> Array:
        """Of some labels among the fitted ones. A table's blocks share theirs, so this is kept."""
        last = self._last_asked.get(variable)
        if last is None or last[0] is not levels:
            every_label = Factor(np.arange(len(levels.labels)), levels)
            last = self._last_asked[variable] = levels, every_label.codes_in(self.names[variable])
        return last[1]


ONE_LEVEL = GroupLevels((), [("",)], np.zeros((1, 1), dtype=np.int64))
