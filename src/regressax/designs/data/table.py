"""Take columns from the user's data, in whatever dtype, into the few kinds that formulas know."""

import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from regressax.arrays import Array
from regressax.errors import RegressaxError
from regressax.formula.tree import quote_name

from .data_frames import as_frame, header_of, is_polars, locate
from .values import Factor, Levels, Logical, Selection, make_factor, numbered

Column = Array | Logical | Factor

# Above this many rows a numeric column is shared with its DataFrame, not copied. pandas copies
# on write, so later edits to the frame still do not reach the fit. `InMemory` catches the rest.
_SHARE_ABOVE = 200_000
_LANES = 4099  # a prime, so that no usual pattern of rows repeats with it
_EXACT_IN_FLOATS = 2**53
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

    def __getitem__(self, rows: Selection) -> "Table":
        columns = {name: column[rows] for name, column in self.columns.items()}
        excluded = None if self.excluded is None else self.excluded[rows]
        return Table(columns, self.index[rows], excluded, self.shared)

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.columns, self.index, self.excluded)

    def fingerprint(self) -> list[int]:
        """A checksum of each shared column."""
        arrays = (column for column in self.columns.values() if isinstance(column, np.ndarray))
        return [_checksum(array) for array in arrays] if self.shared else []

    def detached(self) -> "Table":
        """The same columns, sharing no memory with the caller's."""
        if not self.shared:
            return self
        columns = {
            name: column.copy() if isinstance(column, np.ndarray) else column
            for name, column in self.columns.items()
        }
        return Table(columns, self.index, self.excluded)

    def to_frame(self) -> pd.DataFrame:
        """A frame that `read_table` turns back into the same columns."""
        columns = {name: to_pandas(column) for name, column in self.columns.items()}
        return pd.DataFrame(columns, index=self.index)


def _checksum(values: Array) -> int:
    """A hash of the sums of every `_LANES`th value's bits, which is as fast as reading them.

    Flipping every sign can cancel in such sums, so one stretch is also hashed as it is.
    """
    values = values if values.itemsize <= 8 else values.astype(float)
    bits = values.view(f"u{values.itemsize}")
    whole = len(bits) - len(bits) % _LANES
    sums = bits[:whole].reshape(-1, _LANES).sum(axis=0, dtype=bits.dtype)
    return zlib.crc32(np.concatenate([sums, bits[-_LANES:], bits[::_LANES]]).data)


def to_pandas(column: Column) -> Any:
    if isinstance(column, Logical):
        return pd.array(column.values, dtype="boolean")
    if not isinstance(column, Factor):
        return column
    levels = column.levels
    if levels.order == "number" and all(label.lstrip("-").isdecimal() for label in levels.labels):
        return np.array([*map(int, levels.labels), None], dtype=object)[column.codes]
    labelled = pd.Categorical.from_codes(column.codes, pd.Index(levels.labels), levels.ordered)
    return labelled if levels.order == "declared" else np.asarray(labelled, dtype=object)


def with_columns(data: Any) -> Any:
    """A table that has `.columns`. One from polars stays so, until some are asked for."""
    if isinstance(data, Table):
        return data
    return data.clone() if is_polars(data, "DataFrame") else as_frame(data)


def read_table(data: Any, names: Iterable[str], labelling: Collection[str] = ()) -> Table:
    """The columns in `labelling` only tell rows apart, so they may also hold dates."""
    table = with_columns(data)
    labels = locate(names, header_of(table))
    if isinstance(table, Table):
        return Table({name: table.columns[label] for name, label in labels.items()}, table.index)
    frame = as_frame(table, labels.values())
    series = {name: frame[label] for name, label in labels.items()}
    columns = {
        name: read_column(name, values, name in labelling) for name, values in series.items()
    }
    shared = tuple(series.values()) if len(frame) > _SHARE_ABOVE else ()
    return Table(columns, frame.index.copy(), shared=shared)


def read_column(name: str, series: pd.Series, labelling: bool = False) -> Column:
    dtype = series.dtype
    if labelling and dtype.kind == "f":
        _refuse_rounded_labels(name, series)
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        native = dtype.newbyteorder("=")
        return series.to_numpy(native, copy=len(series) <= _SHARE_ABOVE)
    if isinstance(dtype, pd.ArrowDtype) and dtype.type is pd.CategoricalDtype.type:
        series = series.array.__arrow_array__().to_pandas()
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _read_categories(series)

    kind = infer_dtype(series, skipna=True)
    if kind != "string" and not pd.api.types.is_numeric_dtype(dtype):
        series = series.astype(object).where(series.notna(), None)
        kind = infer_dtype(series.dropna())
    if kind == "integer":
        return _read_integers(series, labelling)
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
            f"Turn it into a number first, such as {example}, or write factor({quote_name(name)}), "
            f"or only compare it with a date, as in I({quote_name(name)} >= '2020-03-31')."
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


def _read_categories(series: pd.Series) -> Factor:
    categories, ordered = series.cat.categories, bool(series.cat.ordered)
    is_text = infer_dtype(categories) == "string"
    # If pandas sorted these itself, a leading space would make its level the baseline.
    is_padded = is_text and any(label != label.strip() for label in categories.tolist())
    if is_padded and categories.is_monotonic_increasing and not ordered:
        series = series.cat.reorder_categories(sorted(categories, key=str.strip))
    levels = Levels((), "declared", ordered, numeric=categories.dtype.kind in "iuf")
    return make_factor(series.array.codes, series.array.categories, levels)


def _read_integers(series: pd.Series, labelling: bool) -> Column:
    """Integers in a dtype that can have gaps. IDs too long for a float become a factor."""
    present = series.dropna()
    size = max(int(present.max()), -int(present.min())) if len(present) else 0
    if labelling and size >= _EXACT_IN_FLOATS:
        codes, distinct = series.factorize()
        return numbered(codes, distinct.to_numpy())
    if len(present) == len(series) and size < 2**63:
        return series.to_numpy(np.int64, copy=True)
    return series.to_numpy(float, na_value=np.nan, copy=True)


def _refuse_rounded_labels(name: str, series: pd.Series) -> None:
    """Past its precision, a float that is not a round number is an ID that has lost digits."""
    values = series.dropna().to_numpy()
    limits = np.finfo(values.dtype)
    large = np.isfinite(values) & (np.abs(values) >= 2.0 ** (limits.nmant + 1))
    for value in np.unique(values[large]):
        if values.dtype.type(f"{value:.{limits.precision}g}") != value:
            raise RegressaxError(
                f"Column {name!r} holds labels such as {value:.0f} as floats, which cannot keep "
                "so many digits, so different ones may have merged. Read it again as integers or "
                f"text, as with dtype={{{name!r}: 'Int64'}} in pandas.read_csv."
            )
