"""A fit's call as JSON, and back. Whatever JSON has no type for is tagged with its kind."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from regressax.bayes.priors.prior import Prior
from regressax.designs.codings import Coding, Hypotheses, Treatment, coding_record, read_coding
from regressax.designs.data.values import label_of
from regressax.designs.learning.learn import Inherited
from regressax.spec import Spec


def dump_spec(spec: Spec) -> dict[str, Any]:
    arguments = {name: _dump(value) for name, value in spec.portable.items()}
    return {"function": spec.function, "formula": spec.formula, "arguments": arguments}


def load_spec(record: Mapping[str, Any]) -> Spec:
    arguments = {name: _load(value) for name, value in record["arguments"].items()}
    return Spec(record["function"], record["formula"], arguments)


def _dump(value: Any) -> Any:
    match value:
        case None | str() | bool() | int() | float():
            return value
        case Inherited():
            return {"Inherited": _dump(value.value)}
        case Prior():
            return {"Prior": asdict(value)}
        case Coding():
            return {"Coding": coding_record(value)}
        case Treatment():
            return {"Treatment": None if value.base is None else label_of(value.base)}
        case Hypotheses():
            return {"Hypotheses": _dump(value.weights)}
        case pd.DataFrame():
            axes = [
                None if isinstance(a, pd.RangeIndex) else [*map(label_of, a)] for a in value.axes
            ]
            return {"DataFrame": [value.to_numpy(float).tolist(), *axes]}
        case pd.Series():
            return {"Series": [value.to_numpy(float).tolist(), [*map(label_of, value.index)]]}
        case Mapping():
            return {"dict": {label_of(key): _dump(item) for key, item in value.items()}}
    if value is Treatment:
        return _dump(Treatment())
    is_scalar = isinstance(value, np.generic)
    return value.item() if is_scalar else np.asarray(value, dtype=float).tolist()


def _load(saved: Any) -> Any:
    match saved:
        case {"Inherited": value}:
            return Inherited(_load(value))
        case {"Prior": fields}:
            return Prior(**fields)
        case {"Coding": record}:
            return read_coding(record)
        case {"Treatment": base}:
            return Treatment(base)
        case {"Hypotheses": weights}:
            return Hypotheses(_load(weights))
        case {"DataFrame": parts}:
            return pd.DataFrame(*parts)
        case {"Series": parts}:
            return pd.Series(*parts)
        case {"dict": items}:
            return {key: _load(item) for key, item in items.items()}
    return saved
