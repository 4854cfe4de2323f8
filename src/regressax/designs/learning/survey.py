"""One pass over the complete rows: which levels occur, how often, and where the numbers lie."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.designs.columns import too_wide
from regressax.designs.data.statistics import Moments
from regressax.designs.data.table import Column, Table
from regressax.designs.data.text import refuse_numbers_as_text
from regressax.designs.data.values import Basis, Factor, Levels, Logical, Value, as_factor, payload
from regressax.designs.expressions.derived import derived_factors, factored
from regressax.designs.expressions.evaluate import inputs_of_all
from regressax.designs.frame import Frame, Framer
from regressax.designs.groups import Seen, groupings_of, see_groups
from regressax.designs.profile import Cells, Nestings, Profile
from regressax.designs.recipe import Input
from regressax.errors import RegressaxError
from regressax.formula.algebra import MAX_COLUMNS
from regressax.formula.tree import Name, Node
from regressax.words import counted

_MAX_CATEGORIES = 500
_MAX_BINS = 2**20
_GLANCE = 256  # rows, which is enough to show that most factors are crossed


@dataclass(frozen=True)
class Survey:
    profile: Profile
    inputs: Mapping[str, Input]
    levels: Mapping[str, Levels]
    """Of each factor, and of the response if it has levels."""
    used: Mapping[str, Counter[str]]
    widths: Mapping[str, int]
    groups: Mapping[str, Seen]
    undefined: Counter[Node]

    def merge(self, other: "Survey") -> "Survey":
        profile = self.profile.merge(other.profile)
        undefined = self.undefined + other.undefined
        if not (self.profile.rows and other.profile.rows):
            only = self if self.profile.rows else other
            return replace(only, profile=profile, undefined=undefined)
        inputs = {n: _merge_inputs(n, kind, other.inputs[n]) for n, kind in self.inputs.items()}
        levels = {label: mine.merge(other.levels[label]) for label, mine in self.levels.items()}
        used = {label: mine + other.used[label] for label, mine in self.used.items()}
        for label in used:
            _check_width(label, levels[label], used[label])
        groups = {name: mine.merge(other.groups[name]) for name, mine in self.groups.items()}
        return Survey(profile, inputs, levels, used, self.widths, groups, undefined)


class _Tabulated(NamedTuple):
    codes: Array
    """Positions in `values`, or -1 for missing."""
    values: Sequence[Any]
    is_factor: bool = True


def survey(framer: Framer, table: Table) -> Survey:
    frame, formula = framer(table), framer.formula
    if frame.weights is not None and (frame.weights < 0).any():
        raise RegressaxError(f"The weights in {framer.weights!r} must not be negative.")

    factors: dict[str, Factor] = {}
    widths, moments = {}, {}
    for node in formula.all_variables:
        value = frame.values[node.text]
        if isinstance(value, Factor | Logical):
            factors[node.text] = as_factor(value)
        elif isinstance(value, Basis):
            widths[node.text] = value.values.shape[1]
        else:
            moments[node.text] = _moments(value, frame)
    if formula.response:
        moments[formula.response.text] = _moments(frame.y, frame)
        if (labels := framer.labels(frame.values[formula.response.text])) is not None:
            factors[formula.response.text] = labels
            if framer.outcome in ("ordered", "choices"):
                check_categories(formula.response.text, len(labels.present()))
    used = {label: _used(label, factor) for label, factor in factors.items()}

    # Grouping and cluster columns that nothing else reads may have millions of labels.
    read = [node for node in framer.nodes if node not in formula.grouping_variables]
    measured = inputs_of_all([*read, *framer.removed, *formula.all_variables], table.columns)
    columns = {name: table.columns[name] for name in measured}
    if frame.complete is not None:
        columns = {name: column[frame.complete] for name, column in columns.items()}
    for name, column in columns.items():
        if not isinstance(column, Factor) and Name(name).text not in moments:
            moments[Name(name).text] = _moments(payload(column), frame)

    inputs: dict[str, Input] = {name: _kind(column) for name, column in columns.items()}
    for name in inputs_of_all(formula.grouping_variables, table.columns):
        inputs.setdefault(name, "groups")

    rows = len(frame.y)
    cells, nestings = _tabulate(framer, frame, columns, factors, moments)
    weightless = rows - int(np.count_nonzero(frame.precision))
    return Survey(
        profile=Profile(rows, len(table) - rows, weightless, moments, cells, nestings),
        inputs=inputs,
        levels={label: factor.levels for label, factor in factors.items()},
        used=used,
        widths=widths,
        groups={name: see_groups(nodes, frame) for name, nodes in groupings_of(formula).items()},
        undefined=frame.undefined,
    )


def _kind(column: Column) -> Input:
    if isinstance(column, Factor):
        return column.levels
    return "logical" if isinstance(column, Logical) else "number"


def _moments(values: Array, frame: Frame) -> Moments:
    values = np.asarray(values if frame.weights is None else values[frame.weights > 0], dtype=float)
    found = Moments.of(values)
    # A column can be missing in a complete row, as under is.na().
    return found if math.isfinite(found.mean) else Moments.of(values[np.isfinite(values)])


def _used(label: str, factor: Factor) -> Counter[str]:
    counts = np.bincount(factor.codes, minlength=len(factor.levels.labels)).tolist()
    used = +Counter(dict(zip(factor.levels.labels, counts, strict=True)))
    _check_width(label, factor.levels, used)
    return used


def _tabulate(
    framer: Framer,
    frame: Frame,
    columns: Mapping[str, Column],
    factors: Mapping[str, Factor],
    moments: Mapping[str, Moments],
) -> tuple[tuple[Cells, ...], Nestings]:
    """The joint counts of what is discrete in each term, and which factors nest in which."""
    formula = framer.formula
    categories = factored(formula.all_variables)
    derived = derived_factors(formula, factors, columns)
    discrete = {label: _discrete(factors.get(label, frame.values[label])) for label in derived}
    terms = [term for part in formula.predictors for term in part.variable_sets]
    terms += [(node,) for node in formula.offsets]
    sets = [
        (*inputs_of_all(term, columns), *(node.text for node in term if node.text in derived))
        for term in terms
    ]
    # Factors that are derived from one column cannot take every combination of their levels.
    sets += [
        tuple(label for label, names in derived.items() if name in names)
        for name in dict.fromkeys(name for names in derived.values() for name in names)
    ]
    for name in set().union(*sets) - set(derived):
        column = columns[name]
        if isinstance(column, Factor | Logical):
            discrete[name] = _discrete(column)
        elif name in categories or moments[Name(name).text].is_binary:
            discrete[name] = _discrete(column)._replace(is_factor=name in categories)

    cells = tuple(
        _count({name: discrete[name] for name in names if name in discrete}, frame)
        for names in dict.fromkeys(sets)
    )
    return cells, _nestings({name: d for name, d in discrete.items() if d.is_factor})


def _discrete(column: Value) -> _Tabulated:
    if isinstance(column, Factor | Logical):
        factor = as_factor(column)
        return _Tabulated(factor.codes, factor.levels.labels)
    numbers = payload(column)
    values, codes = np.unique(numbers, return_inverse=True)
    exact = values.astype(str).astype(float) if values.dtype.kind == "f" else values
    return _Tabulated(np.where(np.isnan(numbers), -1, codes), exact.tolist())


def _count(columns: Mapping[str, _Tabulated], frame: Frame) -> Cells:
    if not len(frame.y):
        return Cells(tuple(columns), {})
    if not columns:
        return Cells((), {(): 1.0})
    codes = [column.codes for column in columns.values()]
    lookups = [[*column.values, None] for column in columns.values()]  # -1 finds the None
    shape = [len(lookup) for lookup in lookups]
    if math.prod(shape) <= _MAX_BINS:
        flat = np.ravel_multi_index(codes, shape, mode="wrap")
        occupied = np.flatnonzero(np.bincount(flat))
        totals = np.bincount(flat, frame.weights)[occupied]
        cells = np.array(np.unravel_index(occupied, shape))
    else:
        cells, flat = np.unique(codes, axis=1, return_inverse=True)
        totals = np.bincount(flat, frame.weights)
    values = [[lookup[i] for i in row] for lookup, row in zip(lookups, cells, strict=True)]
    return Cells(tuple(columns), dict(zip(zip(*values, strict=True), totals.tolist(), strict=True)))


def _nestings(factors: Mapping[str, _Tabulated]) -> Nestings:
    names = [name for name, factor in factors.items() if (factor.codes >= 0).all()]
    if len(names) < 2:
        return {}
    codes, found = np.array([factors[name].codes for name in names]), {}
    for i, child in enumerate(names):
        parents = np.delete(np.arange(len(names)), i)
        for rows in (slice(_GLANCE), slice(None)):
            if len(parents):
                own, theirs = codes[i, rows], codes[parents, rows]
                levels, first, which = np.unique(own, return_index=True, return_inverse=True)
                parents = parents[(theirs == theirs[:, first[which]]).all(axis=1)]
        for j in parents:
            pairs = zip(levels.tolist(), codes[j, first].tolist(), strict=True)
            inner, outer = factors[child].values, factors[names[j]].values
            found[child, names[j]] = {inner[level]: outer[parent] for level, parent in pairs}
    return found


def check_categories(name: str, count: int) -> None:
    if count > _MAX_CATEGORIES:
        raise RegressaxError(
            f"{name} has at least {count:,} distinct values, but a rating has at most "
            f"{_MAX_CATEGORIES} categories. Merge them with cut(), or model the numbers themselves."
        )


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
