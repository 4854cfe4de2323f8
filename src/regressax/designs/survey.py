"""One pass over the complete rows: which levels occur, how often, and where the numbers lie."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError
from regressax.formula.parser import COMPARISONS
from regressax.formula.terms import MAX_COLUMNS
from regressax.formula.tree import Chain, Name, Node, walk
from regressax.words import counted

from .evaluate import inputs_of, inputs_of_all, learning_calls
from .frame import Framer
from .functions import bind
from .recipe import Input, too_wide
from .statistics import Moments
from .table import Table
from .text import refuse_numbers_as_text
from .values import Basis, Factor, Levels, Logical, as_factor, payload

_MAX_BINS = 2**20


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
    """What the complete rows are like. Grids and effect sizes need this, and not the rows."""

    rows: int
    dropped: int
    weightless: int
    """Complete rows with a weight of zero."""
    moments: Mapping[str, Moments]
    """Of each numeric column and variable by its text, over the rows of positive weight."""
    cells: tuple[Cells, ...]
    """For each term, the joint counts of its discrete columns."""

    def merge(self, other: "Profile") -> "Profile":
        moments = dict(self.moments)
        for label, theirs in other.moments.items():
            moments[label] = moments.get(label, Moments()).merge(theirs)
        return Profile(
            self.rows + other.rows,
            self.dropped + other.dropped,
            self.weightless + other.weightless,
            moments,
            tuple(a.merge(b) for a, b in zip(self.cells, other.cells, strict=True)),
        )

    def counts(self, names: Sequence[str]) -> Cells | None:
        found = next((cells for cells in self.cells if set(names) <= set(cells.names)), None)
        return found and found.over(names)


@dataclass(frozen=True)
class Survey:
    profile: Profile
    inputs: Mapping[str, Input]
    levels: Mapping[str, Levels]
    used: Mapping[str, Counter[str]]
    widths: Mapping[str, int]
    undefined: Counter[Node]

    def merge(self, other: "Survey") -> "Survey":
        profile = self.profile.merge(other.profile)
        undefined = self.undefined + other.undefined
        if not (self.profile.rows and other.profile.rows):
            only = self if self.profile.rows else other
            return Survey(profile, only.inputs, only.levels, only.used, only.widths, undefined)
        inputs = {n: _merge_inputs(n, kind, other.inputs[n]) for n, kind in self.inputs.items()}
        levels = {label: mine.merge(other.levels[label]) for label, mine in self.levels.items()}
        used = {label: mine + other.used[label] for label, mine in self.used.items()}
        for label in used:
            _check_width(label, levels[label], used[label])
        return Survey(profile, inputs, levels, used, self.widths, undefined)


def survey(framer: Framer, table: Table) -> Survey:
    frame, formula = framer(table), framer.formula
    weights = frame.weights
    if weights is not None and (weights < 0).any():
        raise RegressaxError(f"The weights in {framer.weights!r} must not be negative.")

    def moments_of(values: Array) -> Moments:
        values = np.asarray(values if weights is None else values[weights > 0], dtype=float)
        found = Moments.of(values)
        # A column can be missing in a complete row, as under is.na().
        return found if math.isfinite(found.mean) else Moments.of(values[np.isfinite(values)])

    levels, used, widths, moments = {}, {}, {}, {}
    for node in formula.variables:
        value = frame.values[node.text]
        if isinstance(value, Factor | Logical):
            factor = as_factor(value)
            counts = np.bincount(factor.codes, minlength=len(factor.levels.labels)).tolist()
            levels[node.text] = factor.levels
            used[node.text] = +Counter(dict(zip(factor.levels.labels, counts, strict=True)))
            _check_width(node.text, factor.levels, used[node.text])
        elif isinstance(value, Basis):
            widths[node.text] = value.values.shape[1]
        else:
            moments[node.text] = moments_of(value)
    if formula.response:
        moments[formula.response.text] = moments_of(frame.y)

    nodes = [*formula.terms, *([node] for node in formula.offsets)]
    sets = dict.fromkeys(tuple(inputs_of_all(term, table.columns)) for term in nodes)
    predictors, categories = set().union(*sets), factored(formula.variables)
    discrete: dict[str, tuple[Array, Sequence[Any]]] = {}
    for name, column in table.columns.items():
        column, label = (
            column if frame.complete is None else column[frame.complete],
            Name(name).text,
        )
        if not isinstance(column, Factor) and label not in moments:
            moments[label] = moments_of(payload(column))
        if name not in predictors:
            continue
        if isinstance(column, Factor | Logical):
            discrete[name] = (factor := as_factor(column)).codes, factor.levels.labels
        elif name in categories or moments[label].is_binary:
            values, codes = np.unique(column, return_inverse=True)
            exact = values.astype(str).astype(float) if values.dtype.kind == "f" else values
            discrete[name] = np.where(np.isnan(column), -1, codes), exact.tolist()

    rows = len(frame.y)
    profile = Profile(
        rows=rows,
        dropped=len(table) - rows,
        weightless=0 if weights is None else rows - int(np.count_nonzero(weights)),
        moments=moments,
        cells=tuple(
            _count({name: discrete[name] for name in names if name in discrete}, rows, weights)
            for names in sets
        ),
    )
    inputs: dict[str, Input] = {
        name: c.levels
        if isinstance(c, Factor)
        else "logical"
        if isinstance(c, Logical)
        else "number"
        for name, c in table.columns.items()
        if name != framer.cluster or name in predictors
    }
    return Survey(profile, inputs, levels, used, widths, frame.undefined)


def factored(variables: Collection[Node]) -> set[str]:
    """The columns whose values the formula takes as categories, as in `factor(year - 2000)`.

    A column that is only compared, as in `factor(age > 40)`, stays a number.
    """
    names = set()
    for call in learning_calls(variables):
        function, arguments = bind(call)
        inside = list(walk(arguments["x"]))
        compared = any(
            isinstance(n, Chain) and n.rest[0][0] in (*COMPARISONS, "%in%") for n in inside
        )
        if function.takes == "levels" and not compared:
            names.update(inputs_of(arguments["x"], {n.name for n in inside if isinstance(n, Name)}))
    return names


def _count(
    columns: Mapping[str, tuple[Array, Sequence[Any]]], n: int, weights: Array | None
) -> Cells:
    if not columns or not n:
        return Cells(tuple(columns), {(): 1.0} if n else {})
    codes = [codes for codes, _ in columns.values()]
    shape = [len(values) + 1 for _, values in columns.values()]  # with room for missing
    if math.prod(shape) <= _MAX_BINS:
        flat = np.ravel_multi_index(codes, shape, mode="wrap")
        occupied = np.flatnonzero(np.bincount(flat))
        totals = np.bincount(flat, weights)[occupied]
        cells = np.array(np.unravel_index(occupied, shape))
    else:
        cells, flat = np.unique(codes, axis=1, return_inverse=True)
        totals = np.bincount(flat, weights)
    lookups = [[*values, None] for _, values in columns.values()]
    keys = zip(
        *([lookup[i] for i in row] for lookup, row in zip(lookups, cells, strict=True)), strict=True
    )
    counts = zip(keys, totals.tolist(), strict=True)
    return Cells(tuple(columns), {key: total for key, total in counts if None not in key})


def _check_width(label: str, levels: Levels, used: Counter[str]) -> None:
    if len(used) > MAX_COLUMNS:
        if levels.guessed:
            refuse_numbers_as_text(label, used)
        raise too_wide(f"{label} has at least {counted(len(used), 'level')}")


def _merge_inputs(name: str, mine: Input, theirs: Input) -> Input:
    if isinstance(mine, Levels) and isinstance(theirs, Levels):
        return mine.merge(theirs)
    if mine != theirs:
        raise RegressaxError(
            f"Column {name!r} differs in type between partitions. Give it one dtype."
        )
    return mine
