"""Comparisons among estimates: all pairs, against a control, by weights, and of differences."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.codings import level_weights
from regressax.designs.values import label_of
from regressax.errors import RegressaxError, check_choice, unknown
from regressax.words import joined

from .adjust import METHODS, Families
from .effect import Effect
from .grid import check_size
from .predictors import show
from .scales import Exp, Log

Contrasts = list[tuple[str, Mapping[int, float]]]
"""Each one's name, and its weights by position within a group."""
Scheme = Callable[[pd.DataFrame, str], Contrasts]
"""Takes one group's part of the grid and the sign for a comparison, `-` or `/`."""


def all_pairs(cells: pd.DataFrame, sign: str) -> Contrasts:
    check_size(math.comb(len(cells), 2))
    names = _bracketed(_labels(cells))
    return [
        (f"{names[i]} {sign} {names[j]}", {i: 1, j: -1})
        for i, j in combinations(range(len(cells)), 2)
    ]


def against(control: Any) -> Scheme:
    def scheme(cells: pd.DataFrame, sign: str) -> Contrasts:
        labels = _labels(cells)
        wanted = labels[0] if control is None else _label(control)
        if wanted not in labels:
            raise unknown("control level", control, labels)
        base, names = labels.index(wanted), _bracketed(labels)
        return [
            (f"{name} {sign} {names[base]}", {i: 1, base: -1})
            for i, name in enumerate(names)
            if i != base
        ]

    return scheme


def weighted(weights: Mapping[str, Any]) -> Scheme:
    if not isinstance(weights, Mapping) or not weights:
        raise RegressaxError("Give named weights, as in {'b_vs_a': {'b': 1, 'a': -1}}.")

    def scheme(cells: pd.DataFrame, sign: str) -> Contrasts:
        contrasts: Contrasts = []
        for name, given in weights.items():
            row = (
                {_label(cell): w for cell, w in given.items()}
                if isinstance(given, Mapping)
                else given
            )
            contrasts.append(
                (name, dict(enumerate(level_weights(name, row, tuple(_labels(cells))))))
            )
        return contrasts

    return scheme


def crossed_pairs(cells: pd.DataFrame, sign: str) -> Contrasts:
    """Every pair on the first variable, compared across every pair on the second, and so on."""
    if cells.shape[1] < 2:
        raise RegressaxError("Differences of differences need two variables, as in 'a:b'.")
    codes = {name: pd.factorize(cells[name])[0] for name in cells}
    pairs = [all_pairs(cells[[name]].drop_duplicates(), sign) for name in cells]
    check_size(math.prod(map(len, pairs)))
    contrasts: Contrasts = []
    for chosen in (choice[::-1] for choice in product(*reversed(pairs))):
        signs = [
            sum(w * (c == i) for i, w in pair.items())
            for c, (_, pair) in zip(codes.values(), chosen, strict=True)
        ]
        row: Array = np.asarray(reduce(np.multiply, signs))
        contrasts.append(
            (
                " by ".join(f"({name})" for name, _ in chosen),
                {int(i): row[i] for i in np.flatnonzero(row)},
            )
        )
    return contrasts


def compare(effect: Effect, scheme: Scheme, by: Sequence[str], adjust: str, kind: str) -> Effect:
    from scipy.sparse import coo_array

    check_choice("`adjust`", adjust, [m for m in METHODS if m != "tukey" or scheme is all_pairs])
    check_choice("`compare`", kind, ["difference", "ratio"])
    grid, ratio = effect.grid, kind == "ratio"
    if strays := [name for name in by if name not in grid]:
        raise unknown("variable in `by`", strays[0], map(str, grid.columns))
    across = [name for name in grid if name not in by]
    groups = (
        grid.groupby(list(by), sort=False, observed=True).indices.values()
        if by
        else [np.arange(len(grid))]
    )
    groups = sorted(groups, key=lambda rows: rows[0])
    if not across or len(groups[0]) < 2:
        raise RegressaxError(
            "Each group has one estimate, so there is nothing to compare. See `at`."
        )

    names: list[str] = []
    firsts, entries = [], []
    for rows in groups:
        for name, weights in scheme(grid.iloc[rows][across], "/" if ratio else "-"):
            entries += [(w, len(names), rows[i]) for i, w in weights.items() if w]
            names.append(name)
            firsts.append(rows[0])
        check_size(len(names))
    weight, contrast, cell = np.array(entries).reshape(-1, 3).T
    matrix = coo_array((weight, (contrast.astype(int), cell.astype(int))), (len(names), len(grid)))

    values = effect.shown
    labels = grid.iloc[firsts][list(by)].reset_index(drop=True)
    labels = labels.rename(columns={"contrast": "of"})
    labels.insert(0, "contrast", names)
    quantity = effect.quantity.replace("Slope of", "slope of", 1)
    return replace(
        effect,
        title=f"Comparisons across {joined(list(map(str, across)))}",
        quantity=("Ratio of " if ratio else "Difference in ") + quantity,
        grid=labels,
        values=(values.apply(Log()) if ratio else values).combine(matrix.tocsr()),
        curve=Exp() if ratio else None,
        by=tuple(labels.columns[1:]),
        continuous=False,
        families=Families(adjust, np.array(firsts)),
    )


def _label(cell: Any) -> str:
    parts = cell if isinstance(cell, tuple) else (cell,)
    return " ".join(map(show, parts))


def _labels(cells: pd.DataFrame) -> list[str]:
    rows = list(cells.itertuples(index=False, name=None))
    short = [_label(row) for row in rows]
    return (
        short if len(set(short)) == len(short) else [" ".join(map(label_of, row)) for row in rows]
    )


def _bracketed(labels: list[str]) -> list[str]:
    return [f"({label})" if re.search(r" [-/] |^-", label) else label for label in labels]
