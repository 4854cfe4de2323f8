"""From trials to one mean for each subject in each cell of the factors within subjects."""

import math
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.errors import RegressaxError, warn
from regressax.formula.strata import Strata
from regressax.formula.tree import Name, Node
from regressax.words import counted, joined, listing

from .data.table import Column, Table, read_table
from .data.text import warn_of_lookalikes
from .data.values import Factor, Levels, as_factor, is_missing, payload
from .expressions.derived import factored
from .expressions.evaluate import inputs_of_all, require_numbers, undefined
from .matrix import Design

MAX_WITHIN_CELLS = 1000


class CellMeans(NamedTuple):
    predictors: Table
    """Subject by subject, with the last factor within subjects changing fastest."""
    means: Array
    trials: int
    """Those that were averaged."""
    incomplete: int
    """Rows with a missing value."""
    left_out: list[str]
    """The subjects who have an empty cell."""


def cell_means(strata: Strata, data: Any, transformed: Design | None) -> CellMeans:
    """`transformed` is the design of the response alone, unless that is a plain column."""
    subject, variables = str(strata.subject), [node for term in strata.between for node in term]
    between = inputs_of_all(variables, [str(name) for name in data.columns])
    labels = [subject, *strata.within]
    table = read_table(data, [*labels, *between], {*labels, *factored(variables)})
    y, everyone = _responses(strata.response, data, transformed), as_factor(table.columns[subject])
    table = replace(table, columns={**table.columns, subject: everyone})
    complete = ~reduce(np.logical_or, map(is_missing, [y, *table.columns.values()]))
    if not complete.any():
        raise RegressaxError(f"No row is complete for {joined(list(table.columns))}.")
    if not complete.all():
        table, y = table[complete], y[complete]

    people, *factors = (_in_order(table.columns[name]) for name in labels)
    if everyone.levels.order != "number":
        warn_of_lookalikes(subject, people.levels.labels)
    shape = [len(factor.levels.labels) for factor in factors]
    if (cells := math.prod(shape)) > MAX_WITHIN_CELLS:
        raise RegressaxError(
            f"{joined(strata.within)} make {cells:,} cells within each subject; the limit is "
            f"{MAX_WITHIN_CELLS:,}. For a measured number that varies within subjects, use lmer."
        )
    example, cell = np.empty(len(people.levels.labels), dtype=int), people.codes.astype(np.intp)
    if between:
        example[cell] = np.arange(len(y))
    for name in between:
        _require_constant(name, table.columns[name], people, example, strata)

    for factor, size in zip(factors, shape, strict=True):
        cell *= size
        cell += factor.codes
    counts, sums = (
        np.bincount(cell, w, len(example) * cells).reshape(-1, cells) for w in (None, y)
    )
    whole = np.flatnonzero(counts.all(axis=1))
    if not len(whole):
        raise _never_whole(strata, counts)
    kept = {people.levels.labels[i] for i in whole}
    left_out: list[str] = []
    if len(kept) < len(everyone.levels.labels):
        left_out = [
            name for name in everyone.levels.arrange(everyone.present()) if name not in kept
        ]
    if left_out:
        warn(
            f"{counted(len(left_out), 'subject')} had an empty cell, and had to be left out: "
            f"{listing(left_out)}. lmer would keep them."
        )

    person, within = np.divmod(np.arange(len(whole) * cells), cells)
    columns = {name: table.columns[name][example[whole][person]] for name in between}
    columns[subject] = Factor(whole[person], people.levels)
    positions = np.unravel_index(within, shape) if shape else ()
    for name, factor, codes in zip(strata.within, factors, positions, strict=True):
        columns[name] = Factor(codes, factor.levels)
    predictors = Table(columns, pd.RangeIndex(len(person)))
    means = (sums[whole] / counts[whole]).ravel()
    return CellMeans(predictors, means, int(counts[whole].sum()), int((~complete).sum()), left_out)


def _responses(node: Node, data: Any, transformed: Design | None) -> Array:
    """In every row, with NaN where it is missing."""
    if transformed:
        return transformed.in_every_row(transformed.frame.y)
    assert isinstance(node, Name)
    y = require_numbers(node, read_table(data, [node.name]).columns[node.name])
    if infinite := int(np.isinf(y).sum()):
        raise undefined(node, infinite)
    return y


def _in_order(column: Column) -> Factor:
    """With the levels that occur, in their order. A number is a code, and so a level too."""
    factor = as_factor(column)
    used = np.flatnonzero(np.bincount(factor.codes))
    labels = factor.levels.arrange(factor.levels.labels[code] for code in used)
    return Factor(factor.codes_in(labels), Levels(labels, "declared"))


def _require_constant(
    name: str, column: Column, people: Factor, example: Array, strata: Strata
) -> None:
    values = payload(column)
    if len(differing := np.flatnonzero(values != values[example][people.codes])):
        subject, who = strata.subject, people.levels.labels[people.codes[differing[0]]]
        within = " * ".join([*strata.within, name])
        raise RegressaxError(
            f"{name} is between subjects in this formula, but it varies within {subject} {who!r}. "
            f"If each group numbers its own subjects, give every subject its own id, as with "
            f"data[{name!r}].astype(str) + '-' + data[{subject!r}].astype(str). If it is a factor "
            f"within subjects, write Error({subject} / ({within})). For a number that varies from "
            "trial to trial, use lmer."
        )


def _never_whole(strata: Strata, counts: Array) -> RegressaxError:
    return RegressaxError(
        f"No {strata.subject} has trials in all {counts.shape[1]:,} cells of "
        f"{joined(strata.within)}; the most is {np.count_nonzero(counts, axis=1).max():,}. "
        "A factor that is between subjects belongs outside Error(). "
        "For a design with empty cells, use lmer."
    )
