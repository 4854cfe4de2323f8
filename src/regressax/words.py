"""Small pieces of English, for messages and prose alike."""

import math
from collections.abc import Iterable, Sequence


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote the first few items, and count the rest."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def counted(count: float, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def joined(items: Sequence[str], most: int = 8) -> str:
    """`a, b and c`."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} others"]
    return " and ".join([", ".join(items[:-1]), items[-1]]) if len(items) > 1 else "".join(items)


def figure(value: float, digits: int = 3) -> str:
    """A number to some significant digits, without rounding away any before the point.

    >>> figure(0.21501), figure(4201.75), figure(2.0), figure(3.2e-9)
    ('0.215', '4202', '2', '3.2e-09')
    """
    whole = math.isfinite(value) and 10**digits - 0.5 <= abs(value) < 1e15
    return f"{value:.0f}" if whole else f"{value + 0.0:.{digits}g}"


def percent(level: float) -> str:
    return f"{100 * level:.6g}%"
