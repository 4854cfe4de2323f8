"""Take columns from the user's data, in whatever dtype, into the few kinds that formulas know."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from regressax.arrays import Array
from regressax.errors import RegressaxError, unknown
from regressax.formula.tree import quote_name

from .values import Factor, Levels, Logical, Rows, collation_key, make_factor

Column = Array | Logical | Factor

# Above this many rows a numeric column is shared with its DataFrame, not copied. pandas copies
# on write, so later edits to the frame still do not reach the fit.
_SHARE_ABOVE = 200_000
_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}
_TIMES = {"datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period"}


@dataclass(frozen=True, eq=False)
class Table:
    """The columns that a model uses. It never changes, whatever happens to its source."""

    columns: Mapping[str, Column]
    index: pd.Index
    excluded: Array | None = None
    """Rows that are incomplete for a reason that `columns` does not show."""
    shared: tuple[pd.Series, ...] = field(default=(), repr=False)
    """Held so that pandas knows it must copy before it writes."""

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Rows) -> "Table":
        columns = {name: column[rows] for name, column in self.columns.items()}
        excluded = None if self.excluded is None else self.excluded[rows]
        return Table(columns, self.index[rows], excluded, self.shared)

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.columns, self.index, self.excluded)

    def to_frame(self) -> pd.DataFrame:
        """A frame that `read_table` turns back into the same columns."""
        columns = {name: to_pandas(column) for name, column in self.columns.items()}
        return pd.DataFrame(columns, index=self.index)


def to_pandas(column: Column) -> Any:
    if isinstance(column, Logical):
        return pd.array(column.values, dtype="boolean")
    if not isinstance(column, Factor):
        return column
    levels = column.levels
    labelled = pd.Categorical.from_codes(column.codes, pd.Index(levels.labels), levels.ordered)
    return labelled if levels.order == "declared" else np.asarray(labelled, dtype=object)


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(data, "columns")


def as_frame(data: Any) -> pd.DataFrame:
    """Anything that pandas or the Arrow interface can make a DataFrame of."""
    if isinstance(data, pd.DataFrame):
        return data
    if is_dask(data):
        raise RegressaxError(
            "Only lm and brm take Dask data. Use .compute(), or .map_partitions()."
        )
    remedy = "Pass a DataFrame, an Arrow table or a dict of equally long columns."
    if data is None or isinstance(data, str | bytes):
        raise RegressaxError(f"`data` is not a table. {remedy} Read a file with pandas first.")
    try:
        if isinstance(data, pd.Series):
            return pd.DataFrame([data.to_dict()], [data.name])
        if hasattr(data, "__arrow_c_stream__"):
            frame = pd.DataFrame.from_arrow(data)
            return _from_polars(frame) if type(data).__module__.startswith("polars") else frame
        if isinstance(data, Mapping):
            one_row = all(map(pd.api.types.is_scalar, data.values()))
            return pd.DataFrame([data] if data and one_row else dict(data))
        return pd.DataFrame(data)
    except ImportError as error:
        raise RegressaxError("Reading this table needs pyarrow: pip install pyarrow.") from error
    except (TypeError, ValueError) as error:
        raise RegressaxError(f"`data` is not a table ({error}). {remedy}") from error


def _from_polars(frame: pd.DataFrame) -> pd.DataFrame:
    """An Enum arrives as ordered, and a Categorical in the order that its values were first seen.

    Neither is meant: the first is a plain factor with declared levels, the second compact text.
    """
    for name, column in frame.select_dtypes("category").items():
        labels = column.cat.categories
        labels = labels if column.cat.ordered else sorted(labels, key=collation_key)
        frame[name] = column.cat.reorder_categories(labels, ordered=False)
    return frame


def locate(names: Iterable[str], header: Sequence[Any]) -> dict[str, Any]:
    """The label in `header` that each name means. Accents may be composed either way."""
    exact: dict[str, list[Any]] = {}
    composed: dict[str, list[Any]] = {}
    for label in header:
        exact.setdefault(str(label), []).append(label)
        composed.setdefault(unicodedata.normalize("NFC", str(label)), []).append(label)
    found = {}
    for name in names:
        labels = exact.get(name) or composed.get(unicodedata.normalize("NFC", name))
        if not labels:
            raise RegressaxError(f"{unknown('column', name, exact)}{_misread(list(exact))}")
        if len(labels) > 1:
            raise RegressaxError(
                f"The data has {len(labels)} columns named {name!r}. Rename or drop all but one."
            )
        found[name] = labels[0]
    return found


def _misread(header: Sequence[str]) -> str:
    """What a header says about a file that was read wrongly."""
    if len(header) == 1 and (marks := [mark for mark in ";\t|," if mark in header[0]]):
        return f" The file seems to be separated by {marks[0]!r}: read it with sep={marks[0]!r}."
    if len(header) == 1 or any(name.startswith("Unnamed: ") for name in header[1:]):
        return " If the file has lines above its header, read it with `skiprows`."
    return ""


def read_table(frame: pd.DataFrame, names: Iterable[str], labelling: Collection[str] = ()) -> Table:
    """The columns in `labelling` only tell rows apart, so they may also hold dates."""
    series = {name: frame[label] for name, label in locate(names, list(frame.columns)).items()}
    columns = {
        name: read_column(name, values, name in labelling) for name, values in series.items()
    }
    shared = tuple(series.values()) if len(frame) > _SHARE_ABOVE else ()
    return Table(columns, frame.index.copy(), shared=shared)


def read_column(name: str, series: pd.Series, labelling: bool = False) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        native = dtype.newbyteorder("=")
        return series.to_numpy(native, copy=len(series) <= _SHARE_ABOVE)
    if isinstance(dtype, pd.ArrowDtype) and dtype.type is pd.CategoricalDtype.type:
        series = series.array.__arrow_array__().to_pandas()
    if isinstance(series.dtype, pd.CategoricalDtype):
        levels = Levels((), "declared", bool(series.cat.ordered))
        return make_factor(series.cat.codes.to_numpy(), series.cat.categories, levels)

    kind = infer_dtype(series, skipna=True)
    if kind != "string" and not pd.api.types.is_numeric_dtype(dtype):
        series = series.astype(object).where(series.notna(), None)
        kind = infer_dtype(series.dropna())
    if kind == "integer" and not series.hasnans and series.abs().max() < 2**63:
        return series.to_numpy(np.int64, copy=True)  # long IDs do not survive as floats
    if kind in _NUMBERS or kind == "boolean":
        numbers = series.to_numpy(float, na_value=np.nan, copy=True)
        return Logical(numbers) if kind == "boolean" else numbers
    if kind in _TIMES and labelling:
        codes, distinct = series.factorize()
        labels = [str(time).removesuffix(" 00:00:00") for time in distinct]
        return make_factor(codes, labels, Levels((), "text"))
    if kind in _TIMES:
        column = f"data[{name!r}]"
        example = (
            f"{column}.dt.total_seconds()"
            if "delta" in kind
            else f"({column} - {column}.min()).dt.days"
        )
        raise RegressaxError(
            f"Column {name!r} holds dates or times, which have no unit that a slope could use. "
            f"Turn it into a number first, such as {example}, or write factor({quote_name(name)})."
        )
    if kind == "string" or all(isinstance(v, str | bytes | int | float) for v in series.dropna()):
        codes, distinct = series.factorize()
        labels = distinct.tolist()
        if kind == "bytes":
            labels = [label.decode(errors="backslashreplace") for label in labels]
        return make_factor(codes, labels, Levels((), "text", guessed=True))
    raise RegressaxError(
        f"Column {name!r} holds values such as {series.dropna().iloc[0]!r}, which are not real "
        f"numbers, text or truth values. Convert {quote_name(name)} to one of those."
    )
