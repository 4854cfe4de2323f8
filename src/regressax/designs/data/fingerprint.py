"""Identify data by a hash of its rows."""

from typing import Any

import numpy as np
import pandas as pd

from .source import Pass, Source
from .table import Column, Table
from .values import Factor, payload


def fingerprint(source: Source) -> str:
    """The rows' hashes are added up, so that neither their order nor partitions matter."""
    total = source.reduce(Pass("Identifying the rows", _hash_rows, int.__add__))
    return f"{total % 2**64:016x}"


def _hash_rows(table: Table) -> int:
    columns = {name: _comparable(column) for name, column in sorted(table.columns.items())}
    columns[" "] = np.zeros(len(table), dtype=bool) if table.excluded is None else table.excluded
    return int(pd.util.hash_pandas_object(pd.DataFrame(columns), index=False).to_numpy().sum())


def _comparable(column: Column) -> Any:
    """A column in a form that does not depend on its dtype, or on the labels of other rows."""
    if isinstance(column, Factor):
        return pd.Categorical.from_codes(column.codes, pd.Index(column.levels.labels, dtype=object))
    values = payload(column)
    too_long = values.dtype.kind in "iu" and np.abs(values).max(initial=0) > 2**53
    return values if too_long else np.where(np.isnan(values), np.nan, values.astype(float))
