"""A journal's table of one fit, or of several side by side."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import pandas as pd

from regressax.designs.matrix import require_response
from regressax.present import digits
from regressax.words import percent

from .labels import Renamer, baselines, group_label, parameter_labels, variable_label
from .sheet import HEADINGS, Choices, Sheet, SheetColumn, estimate_decimals, table_columns
from .side_by_side import (
    EXPLAINED,
    LIKELIHOODS,
    Compared,
    FitTable,
    attributed,
    merged_rows,
    statistic_names,
)

_TITLES = {"groups": "Variation", "statistics": "Fit"}


def fits_sheet(compared: Compared, layout: Choices) -> Sheet:
    """One or more fits: coefficients, then the groups' and the family's parameters, then fit."""
    tables, rename = _numbered(compared.tables), layout.rename
    own = {name: _labelled_rows(table, rename) for name, table in tables.items()}
    rows = merged_rows(part.index for part in own.values())
    varying = sum(1 for row in rows if row[0] != "coefficients")
    totals = statistic_names([*tables.values()])

    coefficients = pd.concat(table.parameters.xs("coefficients") for table in tables.values())
    places, columns = estimate_decimals(coefficients, layout), []
    for name, table in tables.items():
        part = own[name].reindex(rows)
        numbers = part.drop(columns="withheld").dropna(axis=1, how="all")
        numbers = numbers.reindex(columns=dict.fromkeys(["estimate", *numbers]))
        first, *others = table_columns(
            numbers, layout, table.symbol, percent(compared.level), places
        )
        if table.heading:
            first = first._replace(heading=rename(table.heading))
        dashed = [
            "—" if why else c for c, why in zip(first.cells, part.withheld.fillna(""), strict=True)
        ]
        values = [_statistic_cell(key, table.statistics.get(key, math.nan)) for key in totals]
        spanner = rename(name) if len(tables) > 1 else ""
        columns.append(first._replace(cells=[*dashed, *values], spanner=spanner))
        columns += [
            c._replace(cells=[*c.cells, *[""] * len(totals)], spanner=spanner) for c in others
        ]

    labels = [label for *_, label in rows] + _statistic_labels(totals, tables, rename)
    columns.insert(0, SheetColumn(rename("Term"), labels, is_numeric=False))
    starts = {len(rows) - varying: "groups", len(rows): "statistics"}
    columns, titles = _with_titles(columns, {at: rename(_TITLES[s]) for at, s in starts.items()})
    return Sheet(columns, _notes(compared, tables, rename), titles=titles)


def _numbered(tables: Mapping[str, FitTable]) -> dict[str, FitTable]:
    """A formula is too long to head a column."""
    return {
        f"Model {i + 1}" if str(name).startswith(table.recipe.formula.text) else str(name): table
        for i, (name, table) in enumerate(tables.items())
    }


def _labelled_rows(table: FitTable, rename: Renamer) -> pd.DataFrame:
    """Two fits share a row only if its name has the same meaning in both."""
    rows, known = table.parameters, parameter_labels(table.recipe, table.family, rename)
    labels: list[str] = []
    for block, size in Counter(rows.block).items():
        labels += known[block][-size:]
    keys = [(*row, rename(label, row[1])) for row, label in zip(rows.index, labels, strict=True)]
    return rows.drop(columns="block").set_axis(pd.Index(keys, tupleize_cols=False))


def _statistic_cell(name: str, value: float) -> str:
    if name in EXPLAINED or name in LIKELIHOODS:
        return digits.fixed(value, 3 if name in EXPLAINED else 1)
    return "" if math.isnan(value) else f"{value:,.0f}"


def _statistic_labels(
    names: Sequence[str], tables: Mapping[str, FitTable], rename: Renamer
) -> list[str]:
    counts = {
        f"n_{name}": f"Levels of {group_label(groups.nodes, rename)}"
        for table in tables.values()
        for name, groups in table.recipe.groups.items()
    }
    return [rename((HEADINGS | counts)[name], name) for name in names]


def _with_titles(
    columns: Sequence[SheetColumn], titles: Mapping[int, str]
) -> tuple[list[SheetColumn], list[int]]:
    """With a row for each title, put before the row that it is listed under."""
    cells = [list(column.cells) for column in columns]
    positions = [at + earlier for earlier, at in enumerate(titles)]
    for at, title in zip(positions, titles.values(), strict=True):
        for i, own in enumerate(cells):
            own.insert(at, "" if i else title)
    return [c._replace(cells=own) for c, own in zip(columns, cells, strict=True)], positions


def _notes(compared: Compared, tables: Mapping[str, FitTable], rename: Renamer) -> list[str]:
    notes = {}
    for (name, table), given in zip(tables.items(), compared.tables, strict=True):
        formula = [f"{table.recipe.formula.text}."] if name != given and len(tables) > 1 else []
        found = baselines(table.recipe, rename)
        references = [f"Reference levels: {'; '.join(found)}."] if found else []
        response = variable_label(require_response(table.recipe.formula), rename)
        scale = f"The response is {response}{table.scale}."
        notes[rename(name)] = [*formula, scale, *table.method, *references, *table.cautions]
    return [*attributed(notes), *compared.notes]
