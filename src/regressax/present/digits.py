"""How many digits the numbers of a table get."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from regressax.arrays import Array

ESTIMATES = ("estimate", "std_error", "lower", "upper")
P_VALUES = ("p_value", "p_unadjusted", "q_value")
DEGREES_OF_FREEDOM = ("df", "df_denominator", "df_residual")
_WIDEST = 12
_NOISE = 1e-12


def decimals(sizes: Iterable[float], digits: int) -> int:
    """The decimals that show the smallest of some numbers to so many significant digits.

    >>> decimals([120.0, 0.0456, 0], 2)
    3
    """
    found = np.abs(np.array(list(sizes), dtype=float))
    found = found[np.isfinite(found) & (found > 0)]
    if not len(found):
        return 0
    return max(0, digits - 1 - int(f"{found.min():.{digits - 1}e}".partition("e")[2]))


def fixed(value: float, places: int) -> str:
    """Nothing for NaN, and no sign on a zero."""
    if math.isnan(value):
        return ""
    return f"{value:z.{places}f}".replace("inf", "Inf")


def shared(values: Array, places: int) -> list[str]:
    """With the same decimals or, if that would be very wide, each with four significant digits."""
    cells = [fixed(value, places) for value in values]
    if max(map(len, cells), default=0) <= _WIDEST or (places <= 4 and _is_modest(values)):
        return cells
    return [f"{value:z.4g}" if math.isfinite(value) else fixed(value, 0) for value in values]


def _is_modest(values: Array) -> bool:
    return bool((np.abs(values[np.isfinite(values)]) < 1e15).all())


def column_cells(name: str, values: Array) -> list[str]:
    """A column of floats by itself."""
    finite = values[np.isfinite(values)]
    if name in P_VALUES:
        return ["<0.0001" if 0 <= p < 1e-4 else fixed(p, 4) for p in values]
    if name == "statistic":
        return shared(values, 2)
    if (np.abs(finite - finite.round()) <= _NOISE * np.abs(finite)).all():
        return shared(values, 0)
    if name in DEGREES_OF_FREEDOM:
        return shared(values, 2 if finite.min() < 3 else 1)  # as after a correction for sphericity
    # Four digits for the largest and three for the smallest, as far as any number has them.
    # Estimates may be in any units. Elsewhere, what is tiny beside the rest is rounding error.
    sizes = np.abs(finite)
    real = sizes if name in ESTIMATES else sizes[sizes > _NOISE * sizes.max()]
    places = max(decimals([sizes.max()], 4), decimals(real, 3))
    exact = (k for k in range(min(places, 4)) if (finite.round(k) == finite).all())
    return shared(values, next(exact, places))


def table_cells(table: pd.DataFrame) -> list[Sequence[str]]:
    """Each column as text. Estimates share their decimals with their errors and intervals."""
    floats = {
        i: column.to_numpy(float, na_value=np.nan)
        for i, (_, column) in enumerate(table.items())
        if pd.api.types.is_float_dtype(column)
    }
    errors = next((floats[i] for i in floats if table.columns[i] == "std_error"), np.zeros(0))
    columns: list[Sequence[str]] = []
    for i, (name, column) in enumerate(table.items()):
        if i not in floats:
            columns.append(["" if is_blank(value) else str(value) for value in column])
        elif name in ESTIMATES and (errors > 0).any():
            columns.append(shared(floats[i], decimals(errors, 3)))
        else:
            columns.append(column_cells(str(name), floats[i]))
    return columns


def is_blank(value: object) -> bool:
    return bool(pd.api.types.is_scalar(value) and pd.isna(value))


def ratio_symbol(df: Array | None) -> str:
    """What the ratio of an estimate to its error is called, given its degrees of freedom."""
    return "t" if df is not None and np.isfinite(df).any() else "z"
