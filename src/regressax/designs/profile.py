"""What the complete rows are like. Grids and effect sizes need this, and not the rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from regressax.arrays import Array

from .data.statistics import Moments

Nestings = Mapping[tuple[str, str], Mapping[Any, Any]]
"""By child and parent, two factors: the one level of the parent that each of the child's is in."""


class Cells(NamedTuple):
    """How many rows, or how much weight, each combination of some columns' values has."""

    names: tuple[str, ...]
    counts: Mapping[tuple[Any, ...], float]

    def over(self, names: Sequence[str]) -> "Cells":
        positions = [self.names.index(name) for name in names]
        counts: dict[tuple[Any, ...], float] = {}
        for cell, count in self.counts.items():
            key = tuple(cell[i] for i in positions)
            counts[key] = counts.get(key, 0) + count
        return Cells(tuple(names), counts)

    def merge(self, other: "Cells") -> "Cells":
        if not (self.counts and other.counts):
            return self if self.counts else other
        names = [name for name in self.names if name in other.names]
        counts = Counter(self.over(names).counts)
        counts.update(other.over(names).counts)
        return Cells(tuple(names), counts)


@dataclass(frozen=True)
class Profile:
    rows: int
    dropped: int
    weightless: int
    """Complete rows with a weight of zero."""
    moments: Mapping[str, Moments]
    """Of each numeric column and variable by its text, over the rows of positive weight."""
    cells: tuple[Cells, ...]
    """For each term, the joint counts of its discrete columns and derived factors.

    A column's missing value, which a complete row can have under `is.na`, is None.
    """
    nestings: Nestings
    group_factors: tuple[Array, ...] = ()
    """For each grouping, `R` such that `R'R` is the mean of `z z'` over its design's rows."""

    def merge(self, other: "Profile") -> "Profile":
        moments = dict(self.moments)
        for label, theirs in other.moments.items():
            moments[label] = moments.get(label, Moments()).merge(theirs)
        if self.rows and other.rows:
            cells = tuple(a.merge(b) for a, b in zip(self.cells, other.cells, strict=True))
            nestings = _agreed(self.nestings, other.nestings)
        else:
            only = self if self.rows else other
            cells, nestings = only.cells, only.nestings
        return Profile(
            self.rows + other.rows,
            self.dropped + other.dropped,
            self.weightless + other.weightless,
            moments,
            cells,
            nestings,
        )

    def counts(self, names: Sequence[str]) -> Cells | None:
        found = next((cells for cells in self.cells if set(names) <= set(cells.names)), None)
        return found and found.over(names)


def _agreed(mine: Nestings, theirs: Nestings) -> Nestings:
    """The nestings that hold in both of two sets of rows, and across them."""
    return {
        pair: {**parents, **theirs[pair]}
        for pair, parents in mine.items()
        if pair in theirs
        and all(parents.get(child, parent) == parent for child, parent in theirs[pair].items())
    }
