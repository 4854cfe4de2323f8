"""Formula functions that turn one kind of value into another: `cut`, `as.numeric` and so on.

As with the bases, a `learn_` half takes R's arguments and returns those of the other half.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.designs.data.statistics import Numbers
from regressax.designs.data.text import PLAIN_NUMBER, looks_like_numbers, odd_one
from regressax.designs.data.values import Factor, Levels, Logical, as_factor, label_of, make_factor
from regressax.errors import RegressaxError, check_choice, check_count, unknown, warn
from regressax.words import listing

from .bases import State

_MAX_INTERVALS = 10_000
_MAX_COMBINATIONS = 100_000
_MAX_RANKED = 1_000_000
_TRUTHS = {"TRUE": 1.0, "T": 1.0, "FALSE": 0.0, "F": 0.0}


class Labelled(NamedTuple):
    """All the labels that an expression takes, in order."""

    name: str
    labels: tuple[str, ...]
    is_text: bool
    """False for a factor: a Categorical, or what a call such as `factor(x)` gives."""


def labels_given(values: Any) -> list[str]:
    """An option that lists labels, or gives just one."""
    return [label_of(value) for value in (values if isinstance(values, tuple) else [values])]


def learn_cut(
    x: Numbers,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: float = 3,
    ordered_result: bool = False,
) -> State:
    points = sorted(map(float, breaks)) if isinstance(breaks, tuple) else _even_breaks(x, breaks)
    if len(points) < 2 or not all(a < b for a, b in itertools.pairwise(points)):
        raise RegressaxError("it needs two or more breaks, all different")
    names = None
    if labels is None:
        digits = check_count("dig.lab", dig_lab, most=17)
        names = _interval_names(points, bool(include_lowest), bool(right), digits)
    elif labels is not False and len(names := labels_given(labels)) != len(points) - 1:
        raise RegressaxError(f"give one label for each of the {len(points) - 1} intervals")
    return {
        "breaks": points,
        "labels": names,
        "closed": bool(include_lowest),
        "right": bool(right),
        "ordered": bool(ordered_result),
    }


def _even_breaks(x: Numbers, count: float) -> list[float]:
    """Equal intervals, with the outer two widened by a thousandth of the range."""
    count = check_count("breaks", count, 2, _MAX_INTERVALS)
    moments = x.moments()
    if not moments.low < moments.high:
        raise RegressaxError("the values do not vary, so they cannot be cut; drop this term")
    points = np.linspace(moments.low, moments.high, count + 1)
    margin = (moments.high - moments.low) / 1000
    points[0], points[-1] = moments.low - margin, moments.high + margin
    return points.tolist()


def _interval_names(breaks: Sequence[float], closed: bool, right: bool, least: int) -> list[str]:
    """As in `(0,2.5]`, with as many digits as it takes to tell the breaks apart."""
    infinite = {math.inf: " Inf", -math.inf: "-Inf"}
    for digits in range(least, 18):
        ends = [infinite.get(point, f"{point + 0.0:.{digits}g}") for point in breaks]
        if len(set(ends)) == len(ends):
            break
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in itertools.pairwise(ends)]
    if closed and right:
        names[0] = f"[{names[0][1:]}"
    elif closed:
        names[-1] = f"{names[-1][:-1]}]"
    return names


def cut(
    x: Array,
    breaks: Sequence[float],
    labels: Sequence[str] | None,
    closed: bool,
    right: bool,
    ordered: bool,
) -> Factor | Array:
    """The interval that each value is in: its label or, without labels, its number."""
    intervals = len(breaks) - 1
    codes = np.searchsorted(breaks, x, "left" if right else "right") - 1
    if closed:
        codes = np.where(x == breaks[0], 0, np.where(x == breaks[-1], intervals - 1, codes))
    codes = np.where(np.isnan(x) | (codes == intervals), -1, codes)
    if labels is None:
        return np.where(codes < 0, np.nan, codes + 1.0)
    return make_factor(codes, labels, Levels((), "declared", ordered))


def learn_interaction(
    *factors: Callable[[], tuple[str, ...]],
    sep: str = ".",
    lex_order: bool = False,
    drop: bool = False,
) -> State:
    """`drop` changes nothing, as a design never has a column for an empty level."""
    levels = [list(find()) for find in factors]
    if math.prod(map(len, levels)) > _MAX_COMBINATIONS:
        raise RegressaxError(
            f"it has more than {_MAX_COMBINATIONS:,} combinations. For groups, write (1 | a:b)"
        )
    names = Counter(map(sep.join, itertools.product(*levels)))
    if twice := [name for name, count in names.items() if count > 1]:
        raise RegressaxError(f"two combinations are both {twice[0]!r}; choose another `sep`")
    return {"levels": levels, "sep": sep, "lex_order": bool(lex_order)}


def interaction(*values: Any, levels: Sequence[Sequence[str]], sep: str, lex_order: bool) -> Factor:
    """A level for each combination. The first factor changes fastest, unless in `lex_order`."""
    factors = [as_factor(value) for value in values]
    labels = [
        Levels(tuple(known), "declared").extended(factor.present())
        for known, factor in zip(levels, factors, strict=True)
    ]
    each = np.broadcast_arrays(*map(Factor.codes_in, factors, labels))
    shape = [max(len(own), 1) for own in labels]
    codes = np.ravel_multi_index(each, shape, mode="clip", order="C" if lex_order else "F")
    if lex_order:
        names = map(sep.join, itertools.product(*labels))
    else:
        names = map(sep.join, (key[::-1] for key in itertools.product(*labels[::-1])))
    return make_factor(np.where(np.min(each, axis=0) < 0, -1, codes), names, Levels((), "declared"))


def learn_numeric(x: Callable[[], Labelled | None]) -> State:
    """As in R, a factor becomes its levels' positions, and numbers in text are read."""
    found = x()
    if found is None:
        return {}
    name, labels, is_text = found
    spells_numbers = all(PLAIN_NUMBER.fullmatch(label) for label in labels)
    if is_text and spells_numbers:
        return {}
    if is_text and looks_like_numbers(dict.fromkeys(labels, 1)):
        raise RegressaxError(
            f"{odd_one(labels)!r} is not a number. Convert the column: see `decimal`, `thousands` "
            "and `na_values` in pandas.read_csv, or pandas.to_numeric"
        )
    if looks_like_numbers(dict.fromkeys(labels, 1)):
        warn(
            f"{name} is a factor whose labels are numbers ({listing(labels, 4)}). As in R, it "
            "becomes the positions of its levels, 1, 2, 3 and so on. For the numbers themselves, "
            f"write as.numeric(as.character({name}))."
        )
    return {"levels": list(labels)}


def as_numeric(x: Any, levels: Sequence[str] | None = None) -> Array:
    if levels is not None:
        factor = as_factor(x)
        codes = factor.codes_in(levels, absent=-2)
        if (codes == -2).any():
            raise unknown("level", factor[codes == -2].present()[0], levels)
        return np.where(codes < 0, np.nan, codes + 1.0)
    if isinstance(x, Factor):
        return _read_labels(
            x, "a number", lambda s: float(s) if PLAIN_NUMBER.fullmatch(s) else None
        )
    return np.asarray(x.values if isinstance(x, Logical) else x, dtype=float)


def as_logical(x: Any) -> Logical:
    if isinstance(x, Factor):
        return Logical(_read_labels(x, "TRUE or FALSE", lambda label: _TRUTHS.get(label.upper())))
    return Logical(np.asarray(np.sign(np.abs(as_numeric(x)))))


def as_character(x: Any) -> Factor:
    factor = as_factor(x)
    return Factor(factor.codes, Levels(factor.levels.labels, "text"))


def _read_labels(x: Factor, kind: str, read: Callable[[str], float | None]) -> Array:
    """R makes a label that it cannot read missing, which would drop rows without a word."""
    numbers = {label: read(label) for label in x.present()}
    if strays := [label for label, number in numbers.items() if number is None]:
        raise RegressaxError(f"{strays[0]!r} is not {kind}. Clean the column, or compare with ==")
    return np.array([*map(numbers.get, x.levels.labels), None], dtype=float).take(x.codes)


def learn_rank(x: Numbers, *, ties_method: str = "average") -> State:
    if ties_method in ("first", "last", "random"):
        raise RegressaxError("such ranks depend on the order of the rows; use 'average'")
    check_choice("`ties.method`", ties_method, ["average", "min", "max"])
    values, counts = x.reduce(lambda block: np.unique(block, return_counts=True), _merge_counts)
    _check_ranked(values)
    return {"values": values.tolist(), "below": [0, *counts.cumsum().tolist()], "ties": ties_method}


def _merge_counts(first: Sequence[Array], second: Sequence[Array]) -> tuple[Array, Array]:
    values, which = np.unique(np.concatenate([first[0], second[0]]), return_inverse=True)
    _check_ranked(values)
    return values, np.bincount(which, np.concatenate([first[1], second[1]])).astype(np.int64)


def _check_ranked(values: Array) -> None:
    if len(values) > _MAX_RANKED:
        raise RegressaxError(
            f"a fit keeps the ranks of at most {_MAX_RANKED:,} distinct values. Round them, or add "
            "the ranks to the data"
        )


def rank(x: Array, values: Sequence[float], below: Sequence[int], ties: str) -> Array:
    """Among the fitted values. A new one is half a rank above those that it exceeds."""
    less, at_most = (np.take(below, np.searchsorted(values, x, side)) for side in ("left", "right"))
    middle = (less + 1 + at_most) / 2
    tied = {"average": middle, "min": less + 1, "max": at_most}[ties]
    return np.where(np.isnan(x), np.nan, np.where(less < at_most, tied, middle))
