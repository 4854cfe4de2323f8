"""Whether one model is a special case of another: in its columns, offset and group terms."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.matrix import Design
from regressax.frequentist.estimated import Estimated

from .hypotheses import complement


class _Varying(NamedTuple):
    """Some correlated effects: each row's level, and the columns that vary over the levels."""

    codes: Array
    z: Array
    """Rows by columns."""


class Restriction(NamedTuple):
    """The smaller model is the larger with `(coordinates - origin) @ lost` at zero."""

    lost: Array
    """An orthonormal basis, in the larger's Q, of what the smaller lacks."""
    origin: Array


def restriction(small: Estimated, large: Estimated) -> Restriction | None:
    """None unless the one is nested in the other."""
    if not (_family_within(small, large) and groups_within(small.design, large.design)):
        return None
    if not _errors_within(small.design, large.design):
        return None
    span, origin = span_within(small, large), offset_within(small, large)
    if span is None or origin is None:
        return None
    return Restriction(complement(span, np.eye(large.solution.rank)), origin)


def _family_within(small: Estimated, large: Estimated) -> bool:
    mine, theirs = small.requested_family, large.requested_family
    if not theirs.includes(mine):
        return False
    formulas = large.design.recipe.parameters
    for name, recipe in small.design.recipe.parameters.items():
        columns = formulas[name].columns if name in formulas else ("(Intercept)",)
        if not set(recipe.columns) <= set(columns):
            return False
    return other_parameters(small) <= other_parameters(large)


def _errors_within(small: Design, large: Design) -> bool:
    mine, theirs = (design.recipe.formula.autoregression for design in (small, large))
    if theirs is None or (mine is None and theirs.rho is not None):
        return mine is theirs
    is_alike = mine is None or (mine.time, mine.series) == (theirs.time, theirs.series)
    return is_alike and (theirs.rho is None or (mine is not None and mine.rho == theirs.rho))


def other_parameters(model: Estimated) -> int:
    """How many are not coefficients."""
    return model.parameter_count - model.solution.rank


def span_within(model: Estimated, largest: Estimated) -> Array | None:
    """An orthonormal basis of a model's columns in another's coordinates, if they lie in it."""
    outer, inner = largest.solution, model.solution
    if model is largest:
        return np.eye(outer.rank)
    if model.design.in_memory and largest.design.in_memory:
        frame = largest.design.frame
        q, own = (m.solution.project(m.design.X.T, frame.target)[0] for m in (largest, model))
        basis = (q * frame.precision) @ own.T
    else:
        names = largest.design.columns
        if not set(model.design.columns) <= set(names):
            return None
        columns = [names.index(model.design.columns[j]) for j in inner.kept]
        basis = outer.q.T @ outer.triangle.rows[:, columns] @ inner.to_coefficients[inner.kept]
    return basis if np.allclose(basis.T @ basis, np.eye(inner.rank), atol=1e-6) else None


def offset_within(model: Estimated, largest: Estimated) -> Array | None:
    """How a model's offset differs from another's, if that one's columns can make it up."""
    mine, theirs = model.design, largest.design
    if set(mine.recipe.formula.offsets) == set(theirs.recipe.formula.offsets):
        return np.zeros(largest.solution.rank)
    gap, weights = theirs.frame.target - mine.frame.target, theirs.frame.precision
    along = largest.solution.project(theirs.X.T, gap)[0] @ (weights * gap)
    return along if np.isclose(along @ along, gap @ (weights * gap), rtol=1e-9, atol=0) else None


def groups_within(small: Design, large: Design) -> bool:
    """Whether some covariance of the larger model's effects gives each of the smaller's."""
    if not small.recipe.penalised:
        return True
    if not large.recipe.penalised:
        return False
    if not (small.in_memory and large.in_memory):
        return _written(small) <= _written(large)
    theirs = list(_blocks(large))
    return all(any(_fits_in(mine, other) for other in theirs) for mine in _blocks(small))


def _written(design: Design) -> set[tuple[str, str]]:
    return {(group.name, column) for group in design.recipe.penalised for column in group.columns}


def _blocks(design: Design) -> Iterator[_Varying]:
    for grouping, rows in zip(design.recipe.penalised, design.whole.group_rows(), strict=True):
        starts = np.cumsum(grouping.blocks)[:-1]
        starts = starts[np.diff(grouping.sd_of_column)[starts - 1] != 0]  # a smooth stays whole
        for z in np.split(rows.columns, starts):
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
