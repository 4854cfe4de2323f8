"""Whether one model's group terms are a special case of another's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.matrix import Design


class _Varying(NamedTuple):
    """Some correlated effects: each row's level, and the columns that vary over the levels."""

    codes: Array
    z: Array
    """Rows by columns."""


def groups_within(small: Design, large: Design) -> bool:
    """Whether some covariance of the larger model's effects gives each of the smaller's."""
    if not small.recipe.groupings:
        return True
    if not large.recipe.groupings:
        return False
    if not (small.in_memory and large.in_memory):
        return _written(small) <= _written(large)
    theirs = list(_blocks(large))
    return all(any(_fits_in(mine, other) for other in theirs) for mine in _blocks(small))


def _written(design: Design) -> set[tuple[str, str]]:
    return {(group.name, column) for group in design.recipe.groupings for column in group.columns}


def _blocks(design: Design) -> Iterator[_Varying]:
    for grouping, rows in zip(design.recipe.groupings, design.whole.group_rows(), strict=True):
        for z in np.split(rows.columns, np.cumsum(grouping.blocks)[:-1]):
            yield _Varying(rows.codes, z.T)


def _fits_in(mine: _Varying, other: _Varying) -> bool:
    """With the same levels, my columns must be combinations of the other's.

    With finer levels, as `(1 | s:f)` has beside `(f | s)`, so must each of those levels' own.
    """
    pairs = pd.DataFrame({"mine": mine.codes, "other": other.codes}).drop_duplicates()
    if not pairs.mine.is_unique:
        return False
    if pairs.other.is_unique:
        return _spans(other.z, mine.z)
    # The other's columns must tell my levels apart, within each of its own.
    settings = np.unique(other.z, axis=0, return_inverse=True)[1]
    cells = pd.DataFrame({"other": other.codes, "setting": settings, "mine": mine.codes})
    is_told = len(cells.drop_duplicates()) == len(cells[["other", "setting"]].drop_duplicates())
    count = settings.max() + 1
    return is_told and count <= other.z.shape[1] and _spans(other.z, mine.z)


def _spans(columns: Array, inside: Array) -> bool:
    left = inside - columns @ np.linalg.lstsq(columns, inside)[0]
    return bool((np.linalg.norm(left, axis=0) <= 1e-7 * np.linalg.norm(inside, axis=0)).all())
