"""Lines and tables that print as plain text in a terminal and as HTML in a notebook."""

import html
import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

_SMALLEST_P = 2.2e-16


class Grid(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """How many of the first columns are aligned left."""


class Page(str):
    """Text that shows itself without quotes, and as HTML where that is understood."""

    blocks: Sequence[str | Grid]

    @classmethod
    def of(cls, *blocks: str | Grid) -> Self:
        page = cls("\n".join(_grid_text(b) if isinstance(b, Grid) else b for b in blocks))
        page.blocks = blocks
        return page

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        line = '<div style="white-space: pre-wrap; min-height: 0.6em">{}</div>'
        parts = (
            _grid_html(b) if isinstance(b, Grid) else line.format(html.escape(b))
            for b in self.blocks
        )
        return f"<div>{''.join(parts)}</div>"


class Printable:
    """For results, which show their summary."""

    def summary(self) -> Page:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _visible(text: str) -> str:
    """Control characters spelt out, so that a label cannot break a row or drive the terminal."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def _width(text: str) -> int:
    marks = ("Mn", "Me", "Cf")
    return sum(
        1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
        if unicodedata.category(c) not in marks
    )


def _grid_text(grid: Grid) -> str:
    rows = [[_visible(cell) for cell in row] for row in [grid.header, *grid.rows]]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [
            c + gap if i < grid.labels else gap + c
            for i, (c, gap) in enumerate(zip(row, gaps, strict=True))
        ]
        lines.append(" ".join(cells).rstrip())
    return "\n".join(lines)


def _grid_html(grid: Grid) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        sides = ["left"] * grid.labels + ["right"] * (len(cells) - grid.labels)
        pairs = zip(cells, sides, strict=True)
        inner = "".join(
            f'<{tag} style="text-align: {s}">{html.escape(c)}</{tag}>' for c, s in pairs
        )
        return f"<tr>{inner}</tr>"

    body = "".join(row(cells, "td") for cells in grid.rows)
    return f"<table><thead>{row(grid.header, 'th')}</thead><tbody>{body}</tbody></table>"


def aligned(values: Iterable[float], digits: int = 4) -> list[str]:
    """Numbers in one shared format, as R prints them: fixed, unless scientific is narrower."""
    numbers = [float(value) + 0.0 for value in values]
    parts = [f"{n:.{digits - 1}e}".partition("e") for n in numbers if math.isfinite(n)]
    needed = [(len(m.rstrip("0").partition(".")[2]), int(e)) for m, _, e in parts] or [(0, 0)]
    styles = (
        f".{max(0, *(places - e for places, e in needed))}f",
        f".{max(p for p, _ in needed)}e",
    )
    options = [
        [format(n, style) if not math.isnan(n) else "NaN" for n in numbers] for style in styles
    ]
    return min(options, key=lambda cells: max(map(len, cells), default=0))


def p_values(values: Iterable[float], digits: int = 3) -> list[str]:
    p = np.array(list(values), dtype=float)
    cells = np.full(len(p), "NaN", dtype=object)
    for group in (p >= 1e-4, (p < 1e-4) & (p >= _SMALLEST_P)):
        cells[group] = aligned(p[group], digits)
    cells[p < _SMALLEST_P] = "< 2.2e-16" if digits > 3 else "< 2e-16"
    return list(cells)


def frame_grid(table: pd.DataFrame, most: int = 60) -> Grid:
    """A table of results, with its middle left out if it is long."""
    long = len(table) > most
    shown = pd.concat([table.head(5), table.tail(5)]) if long else table
    columns = [_cells(str(name), column) for name, column in shown.items()]
    rows: list[Sequence[str]] = list(zip(*columns, strict=True))
    if long:
        rows.insert(5, ["..."] * len(columns))
    numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]
    labels = [*numeric, True].index(True)
    # One more space than R's own tables have, since these have no stars to break them up.
    spaced = [
        [cell if not i else f" {cell}" for i, cell in enumerate(row)]
        for row in [list(map(str, table.columns)), *rows]
    ]
    return Grid(spaced[0], spaced[1:], labels)


def _cells(name: str, column: "pd.Series[Any]") -> list[str]:
    if not pd.api.types.is_float_dtype(column):
        return [str(value) for value in column]
    if name in ("p_value", "q_value"):
        return p_values(column)
    largest = column[np.isfinite(column)].abs().max()
    noise = column.abs() < 1e-12 * largest
    return aligned(column.mask(noise, 0), 3 if (column.abs() < largest / 30).any() else 4)
