"""Comparisons of a column with a date in quotes, as in `I(day >= "2020-03-01")`.

Such a column is read as labels, which spell its dates in ISO's way.
"""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import numpy as np

from regressax.arrays import Array
from regressax.designs.data.values import Factor
from regressax.errors import RegressaxError
from regressax.formula.parser import COMPARISONS
from regressax.formula.tree import Chain, Literal, Name, Node, walk

_DATE = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)([ T].*)?")
_EPOCH = datetime(1970, 1, 1)


def compared_with_dates(nodes: Iterable[Node]) -> set[str]:
    """The columns that some expressions read for nothing but such comparisons."""
    parts = [part for node in nodes for part in walk(node)]
    mentions = Counter(part for part in parts if isinstance(part, Name))
    compared = Counter[Name]()
    for part in parts:
        match part:
            case Chain(left, ((symbol, right),)) if symbol in (*COMPARISONS, "%in%"):
                for column, other in ((left, right), (right, left)):
                    if isinstance(column, Name) and _quotes_date(other):
                        compared[column] += 1
    return {column.name for column, count in compared.items() if count == mentions[column]}


def _quotes_date(node: Node) -> bool:
    quoted = (part.value for part in walk(node) if isinstance(part, Literal))
    return any(isinstance(text, str) and _DATE.fullmatch(text) for text in quoted)


def _read(label: str) -> datetime | None:
    if not (found := _DATE.fullmatch(label)):
        return None
    year, month, day, time = found.groups(default="")
    try:
        return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}{time}")
    except ValueError:
        return None


def _require_date(label: str) -> datetime:
    if (date := _read(label)) is None:
        raise RegressaxError(
            f"{label!r} is not a date such as '2020-03-31' or '2020-03-31 14:30'. For a column, "
            "use pandas.to_datetime"
        )
    return date


def as_date(x: Any) -> Factor:
    """R's way to quote a date, which is not needed here."""
    if not isinstance(x, Factor) or x.codes.ndim:
        raise RegressaxError("it takes a date in quotes. For a column, use pandas.to_datetime")
    _require_date(x.levels.labels[0])
    return x


def as_seconds(left: Factor, right: Factor, ordering: bool) -> tuple[Array, Array] | None:
    """Both sides of a comparison as times, if one is a quoted date and the other holds dates.

    A date with no time zone is on the column's own clock.
    """
    column, quoted = (left, right) if left.codes.ndim else (right, left)
    if quoted.codes.ndim or quoted.codes < 0 or not _DATE.fullmatch(quoted.present()[0]):
        return None
    if not ordering and not all(map(_read, column.present())):
        return None
    in_utc = _require_date(quoted.present()[0]).tzinfo is not None

    def seconds(label: str) -> float:
        date = _require_date(label)
        if in_utc and date.tzinfo is None:
            raise RegressaxError("the column has no time zone, so leave it out of the date")
        date = date.astimezone(UTC) if in_utc else date
        return (date.replace(tzinfo=None) - _EPOCH).total_seconds()

    def times(side: Factor) -> Array:
        found = {label: seconds(label) for label in side.present()}
        return np.array([*map(found.get, side.levels.labels), None], dtype=float).take(side.codes)

    return times(left), times(right)
