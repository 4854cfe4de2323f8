"""The formula functions that make a factor, or choose the order of its levels."""

from collections.abc import Callable
from typing import Any

from regressax.designs.data.values import Factor, Levels, as_factor, label_of, make_factor
from regressax.errors import RegressaxError, unknown
from regressax.words import listing

from .bases import State
from .conversions import labels_given


def learn_factor(
    x: Callable[[], tuple[str, ...]],
    levels: Any = None,
    labels: Any = None,
    ordered: bool | None = None,
) -> State:
    if levels is None and labels is None:
        return {"ordered": ordered}
    found = x()
    levels = list(found) if levels is None else labels_given(levels)
    labels = levels if labels is None else labels_given(labels)
    if len(set(levels)) < len(levels) or len(labels) != len(levels):
        raise RegressaxError(f"give each of the levels {listing(levels)} once, and one label each")
    # Leaving values out is a way to drop rows, and an empty level is harmless. Both is a typo.
    if (empty := [level for level in levels if level not in found]) and set(found) - set(levels):
        raise unknown("level", empty[0], found)
    return {"ordered": ordered, "levels": levels, "labels": labels}


def learn_coded(
    x: Callable[[], tuple[str, ...]], contrast: Any = None, *, base: Any = None, levels: Any = None
) -> State:
    return learn_factor(x, levels)


def to_factor(x: Any, ordered: bool | None, levels: Any = None, labels: Any = None) -> Factor:
    factor = as_factor(x)
    ordered = factor.levels.ordered if ordered is None else bool(ordered)
    if levels is None:
        return factor.with_levels(ordered=ordered, guessed=False)
    return make_factor(factor.codes_in(levels), labels, Levels((), "declared", ordered))


def learn_relevel(x: Callable[[], tuple[str, ...]], ref: str | float) -> State:
    levels = x()
    if not isinstance(ref, str | bool) and ref in range(1, len(levels) + 1):
        return {"first": levels[int(ref) - 1]}
    if label_of(ref) not in levels:
        raise unknown("level", ref, levels)
    return {"first": label_of(ref)}


def relevel(x: Any, first: str) -> Factor:
    factor = as_factor(x)
    if factor.levels.ordered:
        raise RegressaxError("an ordered factor has no baseline; use factor(x, ordered = FALSE)")
    return factor.with_levels(first=first, guessed=False)
