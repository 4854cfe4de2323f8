"""Grids of the raw predictors, and the rows of the design that stand for them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.evaluate import require_numbers
from regressax.designs.profile import Profile
from regressax.designs.survey import survey
from regressax.designs.table import to_pandas
from regressax.designs.values import Factor, Logical, Value, as_factor, label_of
from regressax.errors import RegressaxError
from regressax.formula.tree import Node
from regressax.words import listing

from .predictors import Predictors, Values, count, positions

MAX_ESTIMATES = 20_000
_MAX_ROWS = 2_000_000


def check_size(size: int, most: int = MAX_ESTIMATES) -> None:
    if size > most:
        raise RegressaxError(
            f"That would be {size:,} estimates; the limit is {most:,}. Choose fewer variables, or "
            "fewer values with `at`."
        )


def grid_frame(predictors: Predictors, shown: Values) -> pd.DataFrame:
    columns = {}
    for name, column in predictors.table(shown).columns.items():
        if isinstance(column, Factor):
            columns[name] = pd.Categorical.from_codes(column.codes_in(shown[name]), shown[name])
        else:
            columns[name] = column.values > 0 if isinstance(column, Logical) else to_pandas(column)
    return pd.DataFrame(columns, pd.RangeIndex(count(shown)))


def design_rows(
    predictors: Predictors, shown: Values, rest: Values, proportional: Profile | None = None
) -> Array:
    """For each cell of `shown`, the design's row and then the offset, averaged over `rest`."""
    check_size(count(shown))
    averaged = [name for name, values in rest.items() if len(values) > 1]
    parents = _nesting(predictors, [*shown, *averaged]) if averaged else {}
    related = {name for child, (parent, _) in parents.items() for name in (child, parent)}
    inner = {name: rest[name] for name in averaged if name in related}
    if not inner:
        return _crossed_rows(predictors, shown, rest, proportional)

    # A factor nested in another, as items in conditions, is averaged over within its own parent.
    both = {**shown, **inner}
    check_size(count(both), _MAX_ROWS // 10)
    cells = {name: np.array(both[name], dtype=object)[at] for name, at in positions(both).items()}
    weights: Array = np.ones(count(both))
    for child, (parent, parent_of) in parents.items():
        owner = np.array([parent_of[value] for value in cells[child]], dtype=object)
        weights *= owner == cells[parent]
        if child in inner and not proportional:
            siblings = [parent_of[value] for value in inner[child]]
            weights /= [max(siblings.count(value), 1) for value in owner]
    for name in inner if proportional else ():
        if name not in {parent for parent, _ in parents.values()}:
            weights *= _weights({name: inner[name]}, proportional)[positions(both)[name]]
    weights = weights.reshape(-1, count(shown))
    weights[:, ~weights.any(axis=0)] = 1  # no such cell, which then shows as not estimable
    rows = _crossed_rows(predictors, both, rest, proportional).reshape(*weights.shape, -1)
    return np.einsum("igc,ig->gc", rows, weights / weights.sum(axis=0))


def _nesting(predictors: Predictors, names: Sequence[str]) -> dict[str, tuple[str, dict[Any, Any]]]:
    """For each factor whose every level lies within one of another's: that factor, and which."""
    design, found = predictors.design, {}
    levels = {name: predictors.levels(name) for name in names if name in predictors.categorical}
    for parent, child in permutations(sorted(levels, key=lambda name: len(levels[name])), 2):
        if len(levels[child]) <= len(levels[parent]):
            continue
        if cells := design.profile.counts([child, parent]):
            pairs = list(cells.counts)
        elif design.in_memory:
            mine, theirs = (_codes(predictors, name, levels[name]) for name in (child, parent))
            known = (mine >= 0) & (theirs >= 0)
            known &= True if design.frame.complete is None else design.frame.complete
            width = len(levels[parent])
            joint = np.flatnonzero(np.bincount(mine[known].astype(int) * width + theirs[known]))
            pairs = [(levels[child][k // width], levels[parent][k % width]) for k in joint]
        else:
            continue
        if len(pairs) == len(levels[child]):
            found[child] = parent, {pair[0]: pair[1] for pair in pairs}  # the finest comes last
    return found


def _crossed_rows(
    predictors: Predictors, shown: Values, rest: Values, proportional: Profile | None
) -> Array:
    """A term only depends on its own columns, so each is averaged over those alone.

    The full grid of all predictors, which grows exponentially, is never built.
    """
    recipe, cells = predictors.design.recipe, positions(shown)

    def average(nodes: Sequence[Node], build: Callable[[Mapping[str, Value]], Array]) -> Array:
        names = recipe.inputs_of(*nodes)
        own = {name: shown[name] for name in names if name in shown}
        other = {name: rest[name] for name in names if name not in shown}
        check_size(count(own | other), _MAX_ROWS)
        values, missing = recipe.evaluate(predictors.table(own | other), nodes)
        if missing.any():
            raise RegressaxError(f"{nodes[0].text} is missing at some of these values. Set `at`.")
        weights, columns = _weights(other, proportional), build(values)
        means = np.einsum("cog,o->gc", columns.reshape(len(columns), len(weights), -1), weights)
        shape = [len(chosen) for chosen in own.values()]
        return means[np.ravel_multi_index([cells[n] for n in own], shape, order="F") if own else 0]

    rows = np.zeros((count(shown), len(recipe.columns) + 1))
    for term in recipe.terms:
        rows[:, term.columns] = average([part.variable.node for part in term.parts], term.build)
    for node in recipe.formula.offsets:
        rows[:, -1:] += average([node], partial(_offset, node))
    return rows


def _offset(node: Node, values: Mapping[str, Value]) -> Array:
    return require_numbers(node, values[node.text])[None]


def profile_within(predictors: Predictors, at: Values) -> Profile:
    """The profile of the rows that have the levels in `at`."""
    design = predictors.design
    chosen = [n for n, values in at.items() if set(values) < set(predictors.levels(n))]
    if not chosen:
        return design.profile
    inside = np.all([_codes(predictors, name, at[name]) >= 0 for name in chosen], axis=0)
    return survey(design.framer, design.table[inside]).profile


def _codes(predictors: Predictors, name: str, values: Sequence[Any]) -> Array:
    """Which of some values each row of the data has."""
    return as_factor(predictors.design.table.columns[name]).codes_in([*map(label_of, values)])


def _weights(values: Values, profile: Profile | None) -> Array:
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
    return bool(cells and all(value in values for (value,) in cells.counts))
