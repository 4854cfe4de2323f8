"""A journal's table as text in columns, before it has a file format."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.present import digits
from regressax.present.page import counts_rows, heading, index_columns
from regressax.present.prose import apa

from .labels import Renamer, term_label
from .side_by_side import (
    EXPLAINED,
    LIKELIHOODS,
)

SHOWN = {
    "se": ("std_error",),
    "ci": ("lower", "upper"),
    "statistic": ("statistic",),
    "p": ("p_value", "p_unadjusted", "q_value", "p_direction"),
}
"""The columns that each choice in `show` stands for."""
SYMBOLS = ("SE", "SS", "MS", "F", "t", "z", "df", "p", "q", "d", "M", "SD", "MSE", "W", "n")
"""Headings that are set in italics."""
FIGURE_SPACE = "\N{FIGURE SPACE}"

HEADINGS = {
    "std_error": "SE",
    "p_value": "p",
    "q_value": "q",
    "df": "df",
    "df_denominator": "Error df",
    "df_residual": "Residual df",
    "sum_sq": "SS",
    "mean_sq": "MS",
    "rss": "Residual SS",
    "partial_eta_sq": "Partial η²",
    "generalized_eta_sq": "Generalised η²",
    "mse": "MSE",
    "mauchly_w": "W",
    "epsilon_gg": "Greenhouse-Geisser ε",
    "epsilon_hf": "Huynh-Feldt ε",
    "p_unadjusted": "Unadjusted p",
    "omega_sq": "ω²",
    "partial_omega_sq": "Partial ω²",
    "cohens_d": "d",
    "p_direction": "Probability of direction",
    "evid_ratio": "Evidence ratio",
    "bf10": "BF10",
    "log_bf10": "Log BF10",
    "post_prob": "Posterior probability",
    "mean_estimate": "Mean estimate",
    "nobs": "Observations",
    "elpd": "ELPD",
    "elpd_diff": "Difference",
    "dse": "SE of the difference",
    **{
        name: name.capitalize()
        for name in ("error", "evidence", "formula", "size", "fits", "singular", "failed")
    },
    **{name: name.capitalize() for name in ("estimate", "term", "contrast", "model", "deviance")},
    **{name: name.capitalize() for name in ("parameters", "hypothesis", "category", "power")},
    **EXPLAINED,
    **LIKELIHOODS,
}
_USUAL_DECIMALS = {
    **dict.fromkeys(["statistic", "cohens_d"], 2),
    **dict.fromkeys(["partial_eta_sq", "generalized_eta_sq", "omega_sq", "partial_omega_sq"], 3),
}
_MOST_SPARE_DECIMALS = 2
_NUMBER = re.compile(r"(?:[<>] )?-?[\d,]*(\.\d+)?")


class SheetColumn(NamedTuple):
    heading: str
    cells: Sequence[str]
    is_numeric: bool = True
    """If so it is aligned right, and its cells hold nothing of the user's."""
    spanner: str = ""
    """A heading above it and those of its neighbours that have the same."""

    @property
    def shortfalls(self) -> list[str]:
        """For each cell, what it lacks on the right for the decimal points to line up: `.00`."""
        found = [
            _NUMBER.fullmatch(cell) if cell and self.is_numeric else None for cell in self.cells
        ]
        tails = [None if number is None else len(number[1] or "") for number in found]
        longest = ".".ljust(max(filter(None, tails), default=0), "0") if any(tails) else ""
        return ["" if tail is None else longest[tail:] for tail in tails]


@dataclass(frozen=True)
class Sheet:
    columns: Sequence[SheetColumn]
    notes: Sequence[str] = ()
    caption: str = ""
    titles: Collection[int] = ()
    """The rows that only head a section."""

    def __len__(self) -> int:
        return len(self.columns[0].cells)


class Choices(NamedTuple):
    """What the user chose."""

    show: Collection[str]
    places: int | None
    rename: Renamer


def _p_cell(p: float) -> str:
    return "" if math.isnan(p) else apa.p_value(p).removeprefix("p ").removeprefix("= ")


def _intervals(lower: Array, upper: Array, places: int) -> list[str]:
    """The upper ends are padded, so that both ends line up."""
    lows = digits.shared(lower, places)
    highs = digits.shared(upper, places)
    width = max(map(len, highs), default=0)
    pairs = zip(lows, highs, strict=True)
    return [f"[{low}, {high.rjust(width, FIGURE_SPACE)}]" if low else "" for low, high in pairs]


def _by_decimals(write: Callable[..., list[str]], places: Array, *columns: Array) -> list[str]:
    """`write(*columns, decimals)`, for each set of rows that have the same decimals."""
    cells = np.empty(len(places), dtype=object)
    for count in np.unique(places).tolist():
        rows = places == count
        cells[rows] = write(*(column[rows] for column in columns), count)
    return cells.tolist()


def estimate_decimals(table: pd.DataFrame, layout: Choices) -> int:
    """Two decimals, or as many as give each error two digits.

    An error that needs far more than the largest does, as that of a slope per dollar, is left out
    here. Its row gets decimals of its own.
    """
    if layout.places is not None:
        return layout.places
    errors = _floats(table, "std_error")
    sizes = errors if (errors > 0).any() else np.abs(_floats(table, "estimate"))
    if not (sizes > 0).any():
        return 2
    needed = _needed_decimals(sizes[sizes > 0])
    return int(needed[needed <= needed.min() + _MOST_SPARE_DECIMALS].max())


def _needed_decimals(errors: Array) -> Array:
    return np.array([max(2, digits.decimals([error], 2)) for error in errors])


def _floats(table: pd.DataFrame, name: str) -> Array:
    found = table.get(name)
    if not (isinstance(found, pd.Series) and pd.api.types.is_float_dtype(found)):
        return np.zeros(0)
    return found.to_numpy(float, na_value=np.nan)


def _number_cells(name: str, values: Array, estimates: Array, chosen: int | None) -> list[str]:
    finite = np.abs(values[np.isfinite(values)])
    if name in digits.P_VALUES:
        return [_p_cell(p) for p in values]
    if name in digits.ESTIMATES:
        return _by_decimals(digits.shared, estimates, values)
    if name in digits.DEGREES_OF_FREEDOM or (finite == finite.round()).all():
        return digits.column_cells("df", values)
    if name in _USUAL_DECIMALS:
        return digits.shared(values, _USUAL_DECIMALS[name])
    usual = max(2, digits.decimals([finite.max()], 3))
    return digits.shared(values, usual if chosen is None else chosen)


def table_columns(
    table: pd.DataFrame, layout: Choices, symbol: str, level: str, decimals: int
) -> list[SheetColumn]:
    places = np.full(len(table), decimals)
    errors, estimates = _floats(table, "std_error"), _floats(table, "estimate")
    if layout.places is None and len(estimates):
        needed = _needed_decimals(
            np.where(errors > 0, errors, estimates) if len(errors) else estimates
        )
        shows_no_digit = (needed > decimals + 1) & (estimates != 0)
        places[shows_no_digit] = needed[shows_no_digit]
    hidden = {name for key, names in SHOWN.items() if key not in layout.show for name in names}
    if "statistic" in hidden and "estimate" in table:
        hidden.add("df")
    lower, upper = _floats(table, "lower"), _floats(table, "upper")
    has_interval, columns = len(lower) == len(upper) > 0, []
    for key, values in table.items():
        name = heading(key)
        if name in hidden or (name == "upper" and has_interval):
            continue
        title = symbol if name == "statistic" else HEADINGS.get(name, name)
        if name == "lower" and has_interval:
            title = f"{level} CI".strip()
            cells = _by_decimals(_intervals, places, lower, upper)
        elif pd.api.types.is_float_dtype(values):
            numbers = values.to_numpy(float, na_value=np.nan)
            cells = _number_cells(name, numbers, places, layout.places)
        else:
            cells = ["" if digits.is_blank(value) else str(value) for value in values]
        if not (is_numeric := values.dtype.kind in "iuf"):
            label = term_label if name == "term" else _cell_label
            cells = [label(cell, layout.rename) for cell in cells]
        columns.append(SheetColumn(layout.rename(title, name), cells, is_numeric))
    return columns


def _cell_label(text: str, rename: Renamer) -> str:
    """A comparison such as `a - b` takes the labels of its levels."""
    pieces = re.split(r"( - | / |, )", text)
    pieces[::2] = map(rename, pieces[::2])
    return rename("".join(pieces), text)


def frame_sheet(
    table: pd.DataFrame, layout: Choices, notes: Sequence[str], symbol: str = "", level: str = ""
) -> Sheet:
    """Any table. The columns that ours have get their usual headings and digits."""
    caption = str(table.columns.name or "")
    if "elpd" in table:  # whose p is no p-value
        headings = {"se": "SE", "p": "Effective parameters", "weight": "Stacking weight"}
        table = table.rename(columns=headings).drop(columns="rank", errors="ignore")
    if not counts_rows(table):
        names = ["" if name is None else name for name in table.index.names]
        index = index_columns(table).set_axis(names, axis=1)
        table = pd.concat([index, table.reset_index(drop=True)], axis=1)
    columns = table_columns(
        table, layout, symbol or _symbol(table), level, estimate_decimals(table, layout)
    )
    return Sheet(columns, notes, caption)


def _symbol(table: pd.DataFrame) -> str:
    """Of the statistic in one of our tables of tests."""
    if "log_lik" in table:
        return "χ²"
    is_joint_test = "df_residual" in table and "deviance" not in table
    if is_joint_test or "sum_sq" in table or np.isfinite(_floats(table, "df_denominator")).any():
        return "F"
    return "χ²" if "df_denominator" in table else "Statistic"
