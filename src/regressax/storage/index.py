"""The index of a table's rows as a JSON record plus arrays, and back."""

import json
from datetime import date, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from regressax.arrays import Array

Arrays = dict[str, Array]

# Labels of an object index that JSON has no type for, with how to read their text back.
_READERS: dict[str, Any] = {
    "date": date.fromisoformat,
    "datetime": pd.Timestamp,
    "Timestamp": pd.Timestamp,
    "Timedelta": pd.Timedelta,
    "Decimal": Decimal,
}


def dump_index(index: pd.Index, key: str, arrays: Arrays) -> dict[str, Any]:
    """An index that could not be rebuilt from its record is saved as text, so that it loads."""
    parts: Arrays = {}
    try:
        record = _describe(index, key, parts)
        load_index(json.loads(json.dumps(record)), key, parts)
    except (TypeError, ValueError, ArithmeticError, NotImplementedError):
        name = None if index.name is None else str(index.name)
        return {"name": name, "dtype": "object", "labels": [str(label) for label in index]}
    arrays.update(parts)
    return record


def _describe(index: pd.Index, key: str, arrays: Arrays) -> dict[str, Any]:
    record: dict[str, Any] = {"name": _dump_label(index.name), "dtype": str(index.dtype)}
    if isinstance(index, pd.RangeIndex):
        return record | {"range": [index.start, index.stop, index.step]}
    if isinstance(index, pd.MultiIndex):
        levels = (index.get_level_values(i) for i in range(index.nlevels))
        return record | {
            "levels": [dump_index(x, f"{key}_level{i}", arrays) for i, x in enumerate(levels)]
        }
    if isinstance(index, pd.IntervalIndex):
        ends = [
            dump_index(getattr(index, end), f"{key}_{end}", arrays) for end in ("left", "right")
        ]
        return record | {"ends": ends, "closed": index.closed}
    if isinstance(index, pd.CategoricalIndex):
        arrays[key] = np.asarray(index.codes)
        categories = dump_index(index.categories, f"{key}_categories", arrays)
        return record | {"categories": categories, "ordered": bool(index.ordered)}
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        arrays[key] = index.asi8
        zone = _dump_zone(getattr(index, "tz", None))
        return record | {"ticks": f"{index.dtype.kind}8[{index.unit}]", "zone": zone}
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufb":
        arrays[key] = index.to_numpy()
        return record
    return record | {"labels": [_dump_label(label) for label in index]}


def load_index(record: dict[str, Any], key: str, arrays: Arrays) -> pd.Index:
    index: pd.Index
    match record:
        case {"range": [start, stop, step]}:
            index = pd.RangeIndex(start, stop, step)
        case {"levels": levels}:
            parts = [load_index(level, f"{key}_level{i}", arrays) for i, level in enumerate(levels)]
            return pd.MultiIndex.from_arrays(parts)
        case {"ends": [left, right], "closed": closed}:
            ends = (
                load_index(left, f"{key}_left", arrays),
                load_index(right, f"{key}_right", arrays),
            )
            index = pd.IntervalIndex.from_arrays(*ends, closed)
        case {"categories": categories, "ordered": ordered}:
            labels = load_index(categories, f"{key}_categories", arrays)
            index = pd.CategoricalIndex(pd.Categorical.from_codes(arrays[key], labels, ordered))
        case {"ticks": unit, "zone": zone}:
            index = pd.Index(arrays[key].view(unit))
            if zone is not None:
                index = _in_zone(pd.DatetimeIndex(index).tz_localize("UTC"), zone)
        case {"labels": labels, "dtype": dtype}:
            index = pd.Index([*map(_load_label, labels)], dtype=object, tupleize_cols=False)
            index = index if "pyarrow" in dtype else index.astype(dtype)
        case _:
            index = pd.Index(arrays[key])
    return index.rename(_load_label(record["name"]))


def _dump_zone(zone: tzinfo | None) -> str | float | None:
    """A zone's name, or its fixed offset in seconds. Any other is UTC, which keeps the instants."""
    if zone is None:
        return None
    if isinstance(zone, ZoneInfo) and zone.key:
        return zone.key
    offset = zone.utcoffset(None)
    return offset.total_seconds() if offset else "UTC"


def _in_zone(instants: pd.DatetimeIndex, zone: str | float) -> pd.DatetimeIndex:
    if not isinstance(zone, str):
        return instants.tz_convert(timezone(timedelta(seconds=zone)))
    try:
        return instants.tz_convert(zone)
    except (KeyError, ValueError):  # a name that this machine does not know
        return instants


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
