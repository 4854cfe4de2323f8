"""Which estimates to compare: all pairs, against a control, by weights, and of differences."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import reduce
from itertools import combinations, pairwise, product
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.codings import level_weights
from regressax.designs.data.values import label_of
from regressax.effects.grids.grid import check_size
from regressax.effects.grids.predictors import show
from regressax.errors import RegressaxError, check_choice, unknown

Contrasts = list[tuple[str, Mapping[int, float]]]
"""Each one's name, and its weights by position within a group."""
Scheme = Callable[[pd.DataFrame, str], Contrasts]
"""Takes one group's part of the grid and the sign for a comparison, `-` or `/`."""

_DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")


def all_pairs(cells: pd.DataFrame, sign: str) -> Contrasts:
    check_size(math.comb(len(cells), 2))
    return _differences(cells, sign, combinations(range(len(cells)), 2))


def reversed_pairs(cells: pd.DataFrame, sign: str) -> Contrasts:
    """Each later cell minus each earlier one."""
    check_size(math.comb(len(cells), 2))
    return _differences(cells, sign, ((j, i) for j in range(len(cells)) for i in range(j)))


def consecutive(cells: pd.DataFrame, sign: str) -> Contrasts:
    return _differences(cells, sign, ((j, i) for i, j in pairwise(range(len(cells)))))


def polynomial(cells: pd.DataFrame, sign: str) -> Contrasts:
    """Trends across equally spaced levels, with the smallest whole-number weights."""
    if cells.shape[1] > 1:
        raise RegressaxError("A trend runs along one variable. Give the others as `by`.")
    n, contrasts = len(cells), list[tuple[str, Mapping[int, float]]]()
    # Chebyshev's recurrence for the polynomials that are orthogonal on n equally spaced points.
    x = np.array([Fraction(2 * i - n + 1, 2) for i in range(n)])
    before, current = x**0, x
    for degree, name in enumerate(_DEGREES[: n - 1], start=1):
        whole = [int(value * math.lcm(*(v.denominator for v in current))) for value in current]
        contrasts.append((name, {i: value // math.gcd(*whole) for i, value in enumerate(whole)}))
        shrink = Fraction(degree**2 * (n**2 - degree**2), 4 * (4 * degree**2 - 1))
        before, current = current, x * current - shrink * before
    return contrasts


NAMED = {
    "polynomial": polynomial,
    "poly": polynomial,
    "consecutive": consecutive,
    "consec": consecutive,
}


def _differences(cells: pd.DataFrame, sign: str, pairs: Iterable[tuple[int, int]]) -> Contrasts:
    names = [_bracketed(label, cells) for label in _labels(cells)]
    return [(f"{names[i]} {sign} {names[j]}", {i: 1, j: -1}) for i, j in pairs]


def against(control: Any) -> Scheme:
    def scheme(cells: pd.DataFrame, sign: str) -> Contrasts:
        base = 0 if control is None else _position("control level", control, cells)
        return _differences(cells, sign, ((i, base) for i in range(len(cells)) if i != base))

    return scheme


def weighted(weights: Mapping[str, Any] | str) -> Scheme:
    if isinstance(weights, str):
        check_choice("contrast", weights, NAMED)
        return NAMED[weights]
    if not isinstance(weights, Mapping) or not weights:
        raise RegressaxError("Give named weights, as in {'b_vs_a': {'b': 1, 'a': -1}}.")

    def scheme(cells: pd.DataFrame, sign: str) -> Contrasts:
        contrasts: Contrasts = []
        labels = tuple(_labels(cells))
        for name, given in weights.items():
            if isinstance(given, Mapping):
                given = {labels[_position("level", cell, cells)]: w for cell, w in given.items()}
            contrasts.append((name, dict(enumerate(level_weights(name, given, labels)))))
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


def _position(kind: str, cell: Any, cells: pd.DataFrame) -> int:
    """A cell of several variables is a tuple, or its values joined by commas or spaces."""
    labels = _labels(cells)
    wanted = ", ".join(map(show, cell if isinstance(cell, tuple) else (cell,)))
    for spelt in (labels, [label.replace(", ", " ") for label in labels]):
        if wanted in spelt:
            return spelt.index(wanted)
    raise unknown(kind, cell, labels)


def _labels(cells: pd.DataFrame) -> list[str]:
    rows = list(cells.itertuples(index=False, name=None))
    short = [", ".join(map(show, row)) for row in rows]
    if len(set(short)) == len(short):
        return short
    return [", ".join(map(label_of, row)) for row in rows]


def _bracketed(label: str, cells: pd.DataFrame) -> str:
    return f"({label})" if cells.shape[1] > 1 or re.search(r" [-/] |^-", label) else label
