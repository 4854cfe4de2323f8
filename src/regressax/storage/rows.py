"""A design and its rows as a JSON record plus arrays, and back."""

from dataclasses import asdict
from datetime import timezone
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.matrix import Design
from regressax.designs.recipe import Recipe
from regressax.designs.source import InMemory
from regressax.designs.statistics import Moments
from regressax.designs.survey import Cells, Profile
from regressax.designs.table import Column, Table
from regressax.designs.values import Factor, Levels, Logical, payload

Arrays = dict[str, Array]

# Labels of an object index that JSON has no type for, with how to read their text back.
_READERS: dict[str, Any] = {
    "date": lambda text: pd.Timestamp(text).date(),
    "datetime": pd.Timestamp,
    "Timestamp": pd.Timestamp,
    "Timedelta": pd.Timedelta,
    "Decimal": Decimal,
}


def dump_design(design: Design, arrays: Arrays) -> dict[str, Any]:
    profile = design.profile
    return {
        "recipe": design.recipe.to_json(),
        "weights": design.weights,
        "cluster": design.cluster,
        "counts": [profile.rows, profile.dropped, profile.weightless],
        "moments": profile.moments,
        "cells": [[cells.names, list(cells.counts.items())] for cells in profile.cells],
        "table": _dump_table(design.table, arrays) if design.in_memory else None,
    }


def load_design(record: dict[str, Any], arrays: Arrays) -> Design:
    rows, dropped, weightless = record["counts"]
    moments = {label: Moments(*values) for label, values in record["moments"].items()}
    cells = [
        Cells(tuple(names), {tuple(k): n for k, n in counts}) for names, counts in record["cells"]
    ]
    return Design(
        Recipe.from_json(record["recipe"]),
        Profile(rows, dropped, weightless, moments, tuple(cells)),
        InMemory(_load_table(record["table"], arrays)) if record["table"] else None,
        record["weights"],
        record["cluster"],
    )


def _dump_table(table: Table, arrays: Arrays) -> dict[str, Any]:
    kinds = {}
    for i, (name, column) in enumerate(table.columns.items()):
        values = payload(column)
        arrays[f"column{i}"] = (
            values.astype(float, copy=False) if values.dtype.kind == "f" else values
        )
        kinds[name] = (
            asdict(column.levels) if isinstance(column, Factor) else isinstance(column, Logical)
        )
    if table.excluded is not None:
        arrays["excluded"] = table.excluded
    return {"columns": kinds, "index": _dump_index(table.index, "index", arrays)}


def _load_table(record: dict[str, Any], arrays: Arrays) -> Table:
    columns: dict[str, Column] = {}
    for i, (name, kind) in enumerate(record["columns"].items()):
        values = arrays[f"column{i}"]
        if isinstance(kind, dict):
            columns[name] = Factor(values, Levels.from_record(kind))
        else:
            columns[name] = Logical(values) if kind else values
    return Table(columns, _load_index(record["index"], "index", arrays), arrays.get("excluded"))


def _dump_index(index: pd.Index, key: str, arrays: Arrays) -> dict[str, Any]:
    record: dict[str, Any] = {"name": _dump_label(index.name), "dtype": str(index.dtype)}
    if isinstance(index, pd.RangeIndex):
        return record | {"range": [index.start, index.stop, index.step]}
    if isinstance(index, pd.MultiIndex):
        levels = (index.get_level_values(i) for i in range(index.nlevels))
        return record | {
            "levels": [_dump_index(x, f"{key}_level{i}", arrays) for i, x in enumerate(levels)]
        }
    if isinstance(index, pd.IntervalIndex):
        ends = [
            _dump_index(getattr(index, end), f"{key}_{end}", arrays) for end in ("left", "right")
        ]
        return record | {"ends": ends, "closed": index.closed}
    if isinstance(index, pd.CategoricalIndex):
        arrays[key] = np.asarray(index.codes)
        categories = _dump_index(index.categories, f"{key}_categories", arrays)
        return record | {"categories": categories, "ordered": bool(index.ordered)}
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        arrays[key] = index.asi8
        zone = getattr(index, "tz", None)
        # A zone that has no name is saved as UTC, which keeps the instants.
        named = zone and (str(zone) if isinstance(zone, ZoneInfo | timezone) else "UTC")
        return record | {"ticks": f"{index.dtype.kind}8[{index.unit}]", "zone": named}
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufb":
        arrays[key] = index.to_numpy()
        return record
    return record | {"labels": [_dump_label(label) for label in index]}


def _load_index(record: dict[str, Any], key: str, arrays: Arrays) -> pd.Index:
    index: pd.Index
    match record:
        case {"range": [start, stop, step]}:
            index = pd.RangeIndex(start, stop, step)
        case {"levels": levels}:
            parts = [
                _load_index(level, f"{key}_level{i}", arrays) for i, level in enumerate(levels)
            ]
            return pd.MultiIndex.from_arrays(parts)
        case {"ends": [left, right], "closed": closed}:
            ends = (
                _load_index(left, f"{key}_left", arrays),
                _load_index(right, f"{key}_right", arrays),
            )
            index = pd.IntervalIndex.from_arrays(*ends, closed)
        case {"categories": categories, "ordered": ordered}:
            labels = _load_index(categories, f"{key}_categories", arrays)
            index = pd.CategoricalIndex(pd.Categorical.from_codes(arrays[key], labels, ordered))
        case {"ticks": unit, "zone": zone}:
            index = pd.Index(arrays[key].view(unit))
            index = pd.DatetimeIndex(index).tz_localize("UTC").tz_convert(zone) if zone else index
        case {"labels": labels, "dtype": dtype}:
            index = pd.Index([*map(_load_label, labels)], dtype=object, tupleize_cols=False)
            index = index if "pyarrow" in dtype else index.astype(dtype)
        case _:
            index = pd.Index(arrays[key])
    return index.rename(_load_label(record["name"]))


def _dump_label(label: Any) -> Any:
    """A label of any other type than these is saved as its text."""
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    if isinstance(label, tuple):
        return [_dump_label(part) for part in label]
    if label is None or isinstance(label, str | int | float):
        return label
    if label is pd.NA or label is pd.NaT:
        return None
    return {type(label).__name__: str(label)}


def _load_label(saved: Any) -> Any:
    if isinstance(saved, dict):
        ((kind, text),) = saved.items()
        return _READERS.get(kind, str)(text)
    return tuple(map(_load_label, saved)) if isinstance(saved, list) else saved
