"""Grouping factors: their levels, which may be millions, and which level each row is in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.errors import RegressaxError
from regressax.formula.terms import Formula
from regressax.formula.tree import Node

from .frame import Frame
from .text import warn_of_lookalikes
from .values import Basis, Factor, Levels, Value, as_factor

Key = tuple[str, ...]
"""A group, as the label that it has in each variable of a factor such as `school:class`."""

UNSEEN = -1
_CHECKED_FOR_LOOKALIKES = 5000


def groupings_of(formula: Formula) -> dict[str, tuple[Node, ...]]:
    """Each grouping factor by its name, in order of appearance."""
    return {term.group: term.factor for term in formula.groups}


def keys_of(factors: Sequence[Factor]) -> tuple[Array, list[Key]]:
    """The distinct groups in some rows with no missing label, and which each row is in."""
    which = np.zeros(len(factors[0].codes), dtype=np.int64)
    for factor in factors:
        which = pd.factorize(which * len(factor.levels.labels) + factor.codes)[0]
    example = np.empty(which.max(initial=-1) + 1, dtype=int)
    example[which] = np.arange(len(which))
    labels = [map(f.levels.labels.__getitem__, f.codes[example].tolist()) for f in factors]
    return which, list(zip(*labels, strict=True))


def factors_in(nodes: Sequence[Node], values: Mapping[str, Value]) -> list[Factor]:
    factors = []
    for node in nodes:
        value = values[node.text]
        if isinstance(value, Basis):
            raise RegressaxError(f"{node.text} has several columns, so it cannot name groups.")
        factors.append(as_factor(value))
    return factors


class Seen(NamedTuple):
    """The groups that some blocks of rows hold."""

    orders: tuple[Levels, ...]
    """How each variable's labels are ordered."""
    keys: tuple[frozenset[Key], ...]
    """In sets that overlap. They are joined as they double, which keeps the work linear."""

    def merge(self, other: "Seen") -> "Seen":
        orders = tuple(a.merge(b) for a, b in zip(self.orders, other.orders, strict=True))
        first, *rest = sorted(self.keys + other.keys, key=len, reverse=True)
        joined = sum(map(len, rest)) >= len(first)
        return Seen(orders, (first.union(*rest),) if joined else (first, *rest))


def see_groups(nodes: Sequence[Node], frame: Frame) -> Seen:
    """A group whose rows all have a weight of zero is as if it were not there."""
    factors = factors_in(nodes, frame.values)
    if frame.weights is not None:
        factors = [factor[frame.weights > 0] for factor in factors]
    orders = tuple(
        f.levels if f.levels.order == "declared" else replace(f.levels, labels=()) for f in factors
    )
    return Seen(orders, (frozenset(keys_of(factors)[1]),))


@dataclass(frozen=True, eq=False)
class Groups:
    """The fitted levels of one grouping factor."""

    nodes: tuple[Node, ...]
    keys: Sequence[Key]

    @classmethod
    def of(cls, nodes: tuple[Node, ...], seen: Seen) -> "Groups":
        keys = list(frozenset[Key]().union(*seen.keys))
        ranks = []
        for node, order, labels in zip(nodes, seen.orders, zip(*keys, strict=True), strict=True):
            arranged = order.arrange(set(labels))
            if len(arranged) <= _CHECKED_FOR_LOOKALIKES:
                warn_of_lookalikes(node.text, arranged)
            rank = {label: i for i, label in enumerate(arranged)}
            ranks.append([rank[label] for label in labels])
        return cls(nodes, [keys[i] for i in np.lexsort(ranks[::-1]).tolist()])

    def __len__(self) -> int:
        return len(self.keys)

    def __reduce__(self) -> tuple[object, ...]:
        return Groups, (self.nodes, self.keys)

    @cached_property
    def labels(self) -> list[str]:
        return [":".join(key) for key in self.keys]

    @cached_property
    def _positions(self) -> dict[Key, int]:
        return {key: i for i, key in enumerate(self.keys)}

    def find(self, keys: Sequence[Key]) -> Array:
        """Each key's position among the fitted levels, or `UNSEEN`."""
        return np.fromiter(map(self._positions.get, keys, repeat(UNSEEN)), np.int64, len(keys))

    def codes(self, values: Mapping[str, Value]) -> Array:
        """The same for each of some complete rows."""
        which, keys = keys_of(factors_in(self.nodes, values))
        return self.find(keys)[which]
