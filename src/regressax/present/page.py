"""Lines and tables that print as plain text in a terminal and as HTML in a notebook."""

import html
import math
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from .digits import table_cells

WIDTH = 80
NO_MATHS = "tex2jax_ignore mathjax_ignore"
"""The classes that keep MathJax 2 and 3 from reading a level such as `$20k-$50k` as a formula."""
_SMALLEST_P = 2.2e-16
_MOST_COLUMNS = 40
_GAP = "  "
_UNPRINTABLE = ("Cc", "Cs", "Cn", "Zl", "Zp")


class Grid(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """How many of the first columns are aligned left."""
    folds: bool = False
    """Whether to keep within `WIDTH`, by going on in further blocks that repeat the labels."""


class Note(str):
    """A sentence that is wrapped in a terminal, and left to the browser in a notebook."""


class Page(str):
    """Text that shows itself without quotes, and as HTML where that is understood."""

    blocks: Sequence[str | Grid]

    @classmethod
    def of(cls, *blocks: str | Grid) -> Self:
        page = cls("\n".join(map(_block_text, blocks)))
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
        return f'<div class="{NO_MATHS}">{"".join(parts)}</div>'


class Printable:
    """For results, which show their summary."""

    def summary(self) -> Page:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def visible(text: str) -> str:
    """Control characters spelt out, so that a label cannot break a row or drive the terminal."""
    if text.isprintable():
        return text
    return "".join(repr(c)[1:-1] if unicodedata.category(c) in _UNPRINTABLE else c for c in text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    marks = ("Mn", "Me", "Cf")
    shown = (c for c in text if unicodedata.category(c) not in marks)
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in shown)


def _wrapped(text: str, width: int) -> list[str]:
    if _width(text) <= width:
        return [text]
    characters = width if _width(text) <= len(text) else width // 2
    return textwrap.wrap(text, max(characters, 1), break_on_hyphens=False)


def _block_text(block: str | Grid) -> str:
    if isinstance(block, Note):
        return "\n".join(_wrapped(visible(block), WIDTH))
    if isinstance(block, str):
        return block
    rows = [[visible(cell) for cell in row] for row in [block.header, *block.rows]]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    fits_closely = sum(widths) + len(widths) - 1 <= WIDTH < _span(widths)
    if not block.folds or fits_closely:
        return "\n".join(_line(row, widths, block.labels, " ") for row in rows)

    widths, parts = _narrowed(widths, block.labels), []
    for columns in _folded(widths, block.labels):
        own = [widths[i] for i in columns]
        wrapped = ([_wrapped(row[i], widths[i]) for i in columns] for row in rows)
        lines = (line for row in wrapped for line in zip_longest(*row, fillvalue=""))
        parts.append("\n".join(_line(line, own, block.labels, _GAP) for line in lines))
    return "\n\n".join(parts)


def _line(cells: Sequence[str], widths: Sequence[int], labels: int, gap: str) -> str:
    padded = []
    for i, (cell, width) in enumerate(zip(cells, widths, strict=True)):
        padding = " " * (width - _width(cell))
        padded.append(cell + padding if i < labels else padding + cell)
    return gap.join(padded).rstrip()


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _narrowed(widths: Sequence[int], labels: int) -> list[int]:
    """The widest columns give way, until the labels fit beside any one of the others."""
    for limit in range(WIDTH, 8, -1):
        capped = [min(width, limit) for width in widths]
        if _span([*capped[:labels], max(capped[labels:], default=0)]) <= WIDTH:
            break
    return capped


def _folded(widths: Sequence[int], labels: int) -> list[list[int]]:
    """The columns of each block. As few blocks as fit, and as even as can be."""

    def within(limit: int) -> list[list[int]]:
        blocks = [list(range(labels))]
        for column in range(labels, len(widths)):
            is_full = _span([widths[i] for i in [*blocks[-1], column]]) > limit
            if is_full and len(blocks[-1]) > labels:
                blocks.append(list(range(labels)))
            blocks[-1].append(column)
        return blocks

    return min(map(within, range(WIDTH + 1)), key=len)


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


def frame_grid(table: pd.DataFrame, most: int = 60, index: bool = False) -> Grid:
    """A table of results, with its middle left out if it is very long or wide."""
    long, wide = len(table) > most, table.shape[1] > _MOST_COLUMNS
    ends = [*range(5), *range(-5, 0)]
    shown = table.iloc[ends if long else slice(None), ends if wide else slice(None)]
    header = list(map(heading, shown.columns))
    columns = table_cells(shown)
    labels = label_columns(shown)
    if wide:
        header.insert(5, "...")
        columns.insert(5, ["..."] * len(shown))
    if index:
        names = ["" if name is None else str(name) for name in shown.index.names]
        header = [*names, *header]
        columns = [*table_cells(index_columns(shown)), *columns]
        labels += len(names)
    rows: list[Sequence[str]] = list(zip(*columns, strict=True))
    if long:
        rows.insert(5, ["..."] * len(columns))
    return Grid(header, rows, labels, folds=True)


def index_columns(table: pd.DataFrame) -> pd.DataFrame:
    levels = range(table.index.nlevels)
    return pd.DataFrame({i: table.index.get_level_values(i) for i in levels})


def heading(name: object) -> str:
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)


def label_columns(table: pd.DataFrame) -> int:
    """How many of the first columns say what a row is about: its grid, or else any text."""
    names = list(table.columns)
    if "estimate" in names and names.index("estimate") <= 4:
        return names.index("estimate")
    numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]
    return min(numeric.index(True), 4) if True in numeric else 0


def counts_rows(table: pd.DataFrame) -> bool:
    """Whether the index is only pandas's default."""
    return table.index.names == [None] and table.index.equals(pd.RangeIndex(len(table)))
