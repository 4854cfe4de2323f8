"""A design and its rows as a JSON record plus arrays, and back."""

from dataclasses import asdict
from typing import Any

from regressax.designs.data.source import InMemory
from regressax.designs.data.statistics import Moments
from regressax.designs.data.table import Column, Table
from regressax.designs.data.values import Factor, Levels, Logical, payload
from regressax.designs.matrix import Design
from regressax.designs.profile import Cells, Profile
from regressax.designs.recipe import Recipe

from .index import Arrays, dump_index, load_index


def dump_design(design: Design, arrays: Arrays) -> dict[str, Any]:
    profile = design.profile
    arrays |= {f"group_factor{i}": factor for i, factor in enumerate(profile.group_factors)}
    return {
        "recipe": design.recipe.to_json(),
        "weights": design.weights,
        "cluster": design.cluster,
        "counts": [profile.rows, profile.dropped, profile.weightless],
        "moments": profile.moments,
        "cells": [[cells.names, list(cells.counts.items())] for cells in profile.cells],
        "nestings": [[pair, list(parents.items())] for pair, parents in profile.nestings.items()],
        "groupings": len(profile.group_factors),
        "outcome": design.outcome,
        # Rows that are saved can be hashed again. Those of Dask data are not read just for this.
        "fingerprint": design.saved_fingerprint,
        "table": _dump_table(design.table, arrays) if design.in_memory else None,
    }


def load_design(record: dict[str, Any], arrays: Arrays) -> Design:
    rows, dropped, weightless = record["counts"]
    moments = {label: Moments(*values) for label, values in record["moments"].items()}
    cells = [
        Cells(tuple(names), {tuple(k): n for k, n in counts}) for names, counts in record["cells"]
    ]
    nestings = {(child, parent): dict(pairs) for (child, parent), pairs in record["nestings"]}
    factors = tuple(arrays[f"group_factor{i}"] for i in range(record["groupings"]))
    return Design(
        Recipe.from_json(record["recipe"]),
        Profile(rows, dropped, weightless, moments, tuple(cells), nestings, factors),
        InMemory(_load_table(record["table"], arrays)) if record["table"] else None,
        record["weights"],
        record["cluster"],
        record["outcome"],
        record["fingerprint"],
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
    return {"columns": kinds, "index": dump_index(table.index, "index", arrays)}


def _load_table(record: dict[str, Any], arrays: Arrays) -> Table:
    columns: dict[str, Column] = {}
    for i, (name, kind) in enumerate(record["columns"].items()):
        values = arrays[f"column{i}"]
        if isinstance(kind, dict):
            columns[name] = Factor(values, Levels.from_record(kind))
        else:
            columns[name] = Logical(values) if kind else values
    return Table(columns, load_index(record["index"], "index", arrays), arrays.get("excluded"))
