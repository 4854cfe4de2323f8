"""Express one parameterisation of a model in another, from the recipe alone.

A column is linear in each of its variables, and in each factor's indicators. So it is enough to
compare the two on made-up rows, in which each factor is a random blend of its levels.
"""

from collections.abc import Mapping

import numpy as np

from regressax.arrays import Array

from .columns import Variable, cross
from .recipe import Recipe


def change_of_basis(old: Recipe, new: Recipe) -> Array | None:
    """`T` such that `X_new = X_old T` for any data, or None if the two are different models."""
    pairs = zip(old.variables.values(), new.variables.values(), strict=False)
    if old.formula == new.formula and all(_coded_alike(*pair) for pair in pairs):
        return np.eye(len(old.columns))
    values = made_up_values(old)
    return solve_change(made_up_columns(old, values), made_up_columns(new, values))


def _coded_alike(old: Variable, new: Variable) -> bool:
    if old.coding and new.coding:
        return np.array_equal(old.coding.values, new.coding.values)
    return old.coding is new.coding


def solve_change(before: Array, after: Array) -> Array | None:
    """`T` such that `after = before T`, if there is one."""
    lengths = np.linalg.norm(before, axis=0) / np.sqrt(len(before))
    lengths[lengths == 0] = 1
    change = np.linalg.lstsq(before / lengths, after)[0]
    size = np.abs(after).max(axis=0)
    if (np.abs(before / lengths @ change - after) > 1e-11 * size).any():
        return None
    return np.where(np.abs(change) < 1e-13 * size, 0, change) / lengths[:, None]


def made_up_values(*recipes: Recipe) -> dict[str, Array]:
    """For each variable, a row for each of its columns or levels."""
    rng, size = np.random.default_rng(0), 2 * sum(len(one.columns) for one in recipes) + 20
    values = {}
    for label, variable in (pair for one in recipes for pair in one.variables.items()):
        if variable.coding:
            blend = rng.standard_normal((len(variable.coding.levels), size))
            values[label] = blend - blend.mean(axis=0) + 1 / len(blend)
        else:
            values[label] = rng.standard_normal((variable.width, size))
    return values


def made_up_columns(recipe: Recipe, values: Mapping[str, Array]) -> Array:
    size = max((rows.shape[1] for rows in values.values()), default=1)
    columns = np.empty((len(recipe.columns), size))
    for term in recipe.terms:
        pieces = [
            v.coding.values.T @ values[v.label] if v.coding and not indicators else values[v.label]
            for v, indicators in term.parts
        ]
        columns[term.columns] = cross(pieces)
    return columns.T
