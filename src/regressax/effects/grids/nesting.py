"""Average only over the combinations of levels that can occur.

An item that is nested in a condition is averaged within that condition alone. Factors that are
derived from one column, as `I(x > 2)` and `I(x > 4)` are, rule out some of each other's levels.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array, Numeric
from regressax.designs.profile import Profile

from .predictors import Predictors, Values

_CELL = " cell"  # no predictor can have this name


class Possible(NamedTuple):
    cells: dict[str, Array]
    """Finer cells: for each predictor that they fix, the position of its value."""
    average: Numeric
    """A sparse matrix that takes the finer cells to the ones that were asked for."""


class _Tie(NamedTuple):
    names: tuple[str, ...]
    allowed: Iterable[tuple[Any, ...]]
    nested: bool
    """Whether the names are a child and its parent, and not derived factors."""


def possible_cells(
    predictors: Predictors,
    shown: Values,
    rest: Values,
    cells: Mapping[str, Array],
    proportional: Profile | None,
) -> Possible | None:
    """None if every predictor that is averaged over is free of the others."""
    averaged = {name for name, chosen in rest.items() if len(chosen) > 1}
    ties = [tie for tie in _ties(predictors) if averaged & set(tie.names)] if averaged else []
    if not ties:
        return None
    from scipy.sparse import coo_array

    values, size = {**shown, **rest}, max(map(len, cells.values()), default=1)
    asked = pd.DataFrame({_CELL: np.arange(size), **cells})
    finer, pending = asked, list(ties)
    while pending:
        # Joining on what is already there keeps the table as small as the result.
        tie = max(pending, key=lambda tie: len(finer.columns.intersection(tie.names)))
        pending.remove(tie)
        allowed = _by_position(tie, values)
        shared = list(finer.columns.intersection(tie.names))
        finer = finer.merge(allowed, on=shared) if shared else finer.merge(allowed, how="cross")
    # A cell that cannot occur takes the first levels, and then shows as not estimable.
    absent = asked[~asked[_CELL].isin(finer[_CELL])].reindex(columns=finer.columns, fill_value=0)
    finer = pd.concat([finer, absent], ignore_index=True)

    tied = [name for name in finer.columns if name in averaged]
    if proportional is None:
        weights = _equal_weights(finer, _stages(tied, ties, values))
    else:
        parents = {tie.names[1] for tie in ties if tie.nested and tie.names[0] in tied}
        finest = _stages([name for name in tied if name not in parents], ties, values)
        weights = _counted_weights(finer, finest, values, proportional)
    cell = finer.pop(_CELL).to_numpy()
    shares = weights / np.bincount(cell, weights)[cell]
    average = coo_array((shares, (cell, np.arange(len(cell)))), (size, len(cell)))
    return Possible({name: at.to_numpy() for name, at in finer.items()}, average.tocsr())


def following(predictors: Predictors, set_by_hand: Collection[str]) -> set[str]:
    """The factors that cannot be held, as a smooth's `by` is another column for their cells."""
    by, found = _by_factors(predictors), set()
    for pair in (set(tie.names) for tie in _ties(predictors) if tie.nested):
        found |= pair if pair & by & set(set_by_hand) else pair & by
    return found - set(set_by_hand)


def _by_factors(predictors: Predictors) -> set[str]:
    calls = predictors.design.recipe.formula.all_smooths
    return set(predictors.read_by(call.by for call in calls if call.by))


def _ties(predictors: Predictors) -> Iterator[_Tie]:
    profile, factors = predictors.design.profile, predictors.categorical
    for (child, parent), parent_of in profile.nestings.items():
        is_finer = len(parent_of) > len(set(parent_of.values()))
        if {child, parent} <= factors and (is_finer or {child, parent} & _by_factors(predictors)):
            yield _Tie((child, parent), list(parent_of.items()), nested=True)
    derived = predictors.derived
    for column in dict.fromkeys(name for names in derived.values() for name in names):
        labels = tuple(label for label, names in derived.items() if column in names)
        if len(labels) > 1 and (seen := profile.counts(labels)):
            yield _Tie(labels, list(seen.counts), nested=False)


def _by_position(tie: _Tie, values: Values) -> pd.DataFrame:
    """The allowed combinations of the values in use."""
    lookups = [{value: i for i, value in enumerate(values[name])} for name in tie.names]
    rows = [list(map(dict.get, lookups, combination)) for combination in tie.allowed]
    return pd.DataFrame([row for row in rows if None not in row], columns=tie.names, dtype=int)


def _stages(names: Sequence[str], ties: Sequence[_Tie], values: Values) -> list[list[str]]:
    """The predictors from coarse to fine, with the factors derived from one column together."""
    stages = [[name] for name in sorted(names, key=lambda name: len(values[name]))]
    for tie in (tie for tie in ties if not tie.nested):
        if joined := [stage for stage in stages if set(stage) & set(tie.names)]:
            stages = [stage for stage in stages if stage not in joined[1:]]
            joined[0] += [name for stage in joined[1:] for name in stage]
    return stages


def _equal_weights(finer: pd.DataFrame, stages: Sequence[Sequence[str]]) -> Array:
    """Each stage shares out the weight of the one before equally among its own levels."""
    weights, before = np.ones(len(finer)), [_CELL]
    for stage in stages:
        combination = finer.groupby(list(stage)).ngroup()
        weights /= combination.groupby([finer[name] for name in before]).transform("nunique")
        before = [*before, *stage]
    return np.asarray(weights)


def _counted_weights(
    finer: pd.DataFrame, stages: Sequence[Sequence[str]], values: Values, profile: Profile
) -> Array:
    weights = np.ones(len(finer))
    for stage in stages:
        if seen := profile.counts(stage):
            keys = zip(*([values[name][i] for i in finer[name]] for name in stage), strict=True)
            weights *= [seen.counts.get(key, 0) or np.finfo(float).tiny for key in keys]
    return weights
