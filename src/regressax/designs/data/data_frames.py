"""Make a pandas DataFrame of any table that a user gives, and find its columns by name."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from regressax.errors import RegressaxError, unknown

from .values import collation_key


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(data, "columns")


def is_polars(data: Any, kind: str) -> bool:
    return any(c.__module__.startswith("polars") and c.__name__ == kind for c in type(data).__mro__)


def header_of(table: Any) -> list[Any]:
    """Its labels. Iterating over them would take pandas several times as long."""
    return table.columns.tolist() if isinstance(table.columns, pd.Index) else list(table.columns)


def as_frame(data: Any, needed: Collection[Any] | None = None) -> pd.DataFrame:
    """Anything that pandas or the Arrow interface can make a DataFrame of.

    Columns that are not `needed` may be left out.
    """
    if isinstance(data, pd.DataFrame):
        return data
    if is_dask(data):
        raise RegressaxError(
            "This call does not take Dask data. Use .compute(), or .map_partitions()."
        )
    if is_polars(data, "LazyFrame"):
        raise RegressaxError("`data` is a polars LazyFrame. Pass data.collect().")
    remedy = "Pass a DataFrame, an Arrow table or a dict of equally long columns."
    if data is None or isinstance(data, str | bytes):
        raise RegressaxError(f"`data` is not a table. {remedy} Read a file with pandas first.")
    try:
        if isinstance(data, pd.Series):
            return pd.DataFrame([data.to_dict()], [data.name])
        if is_polars(data, "DataFrame"):
            columns = {
                n: _from_polars(data[n]) for n in (data.columns if needed is None else needed)
            }
            return pd.DataFrame(columns, pd.RangeIndex(len(data)), copy=False)
        if hasattr(data, "__arrow_c_stream__"):
            return _from_arrow(data)
        if isinstance(data, Mapping):
            one_row = all(map(pd.api.types.is_scalar, data.values()))
            if data and one_row:
                return pd.DataFrame([data])
            return pd.DataFrame({name: _keep_whole(values) for name, values in data.items()})
        return pd.DataFrame(data)
    except ImportError as error:
        raise RegressaxError("Reading this table needs pyarrow: pip install pyarrow.") from error
    except (TypeError, ValueError) as error:
        raise RegressaxError(f"`data` is not a table ({error}). {remedy}") from error


def _keep_whole(values: Any) -> Any:
    """pandas would make floats of a list of integers that has a gap."""
    if isinstance(values, list | tuple) and infer_dtype(values, skipna=True) == "integer":
        return np.array(values, dtype=object) if pd.isna(list(values)).any() else values
    return values


def _from_arrow(data: Any) -> pd.DataFrame:
    """Integers with gaps stay integers, where pyarrow would make floats of them."""
    import pyarrow as pa

    table = pa.table(data)
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) and column.null_count and name in frame:
            frame[name] = pd.arrays.ArrowExtensionArray(column)
    return frame


def _from_polars(column: Any) -> pd.Series:
    import pyarrow as pa

    try:
        series = _from_arrow({"values": pa.chunked_array(column)})["values"]
    except (
        pa.ArrowException
    ):  # a type that Arrow cannot give to pandas, as Int128 or a list of text
        return pd.Series(column.to_list(), dtype=object)
    if not isinstance(series.dtype, pd.CategoricalDtype):
        return series
    # An Enum arrives as ordered, and a Categorical in the order that its values were first seen.
    # Neither is meant: the first is a plain factor with declared levels, the second compact text.
    labels = series.cat.categories
    if not series.cat.ordered:
        labels = sorted(labels, key=lambda label: collation_key(label.strip()))
    return series.cat.reorder_categories(labels, ordered=False)


def column_names(header: Iterable[Any], formula: object) -> dict[str, None]:
    """The names that `.` goes by: without outer spaces, unless the formula or a twin needs them."""
    labels = dict.fromkeys(map(str, header))
    return dict.fromkeys(
        label if label.strip() in labels or f"`{label}`" in str(formula) else label.strip() or label
        for label in labels
    )


def locate(names: Iterable[str], header: Sequence[Any]) -> dict[str, Any]:
    """The label in `header` that each name means.

    Failing an exact match, outer spaces do not count and accents may be composed either way.
    """
    exact: dict[str, list[Any]] = {}
    loose: dict[str, list[Any]] = {}
    for label in header:
        exact.setdefault(str(label), []).append(label)
        loose.setdefault(_plain(str(label)), []).append(label)
    found: dict[str, Any] = {}
    spelling: dict[str, str] = {}
    for name in names:
        labels = exact.get(name) or loose.get(_plain(name))
        if not labels:
            raise RegressaxError(f"{unknown('column', name, exact)}{_misread(list(exact))}")
        if len(labels) > 1:
            raise RegressaxError(
                f"The data has {len(labels)} columns named {name!r}. Rename or drop all but one."
            )
        if (other := spelling.setdefault(str(labels[0]), name)) != name:
            raise RegressaxError(f"{other!r} and {name!r} are one column. Spell it in one way.")
        found[name] = labels[0]
    return found


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def _misread(header: Sequence[str]) -> str:
    """What a header says about a file that was read wrongly."""
    if len(header) == 1 and (marks := [mark for mark in ";\t|," if mark in header[0]]):
        return f" The file seems to be separated by {marks[0]!r}: read it with sep={marks[0]!r}."
    if len(header) == 1 or any(name.startswith("Unnamed: ") for name in header[1:]):
        return " If the file has lines above its header, read it with `skiprows`."
    return ""
