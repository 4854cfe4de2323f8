"""Express one parameterisation of a model in another, from the recipe alone."""

from collections.abc import Mapping

import numpy as np

from .recipe import Recipe, cross
from .values import Array

Affine = Mapping[str, tuple[float, float]]
"""A centre and a scale for some numeric variables, by label."""


def change_of_basis(old: Recipe, new: Recipe, standardise: Affine | None = None) -> Array | None:
    """`T` such that `X_new = X_old T` for any data, or None if the two are different models.

    A column is linear in each of its variables, and in each factor's indicators. So it is enough
    to solve for T on made-up rows, in which each factor is a random blend of its levels.
    """
    rng, n = np.random.default_rng(0), 2 * len(old.columns) + 20
    blends = {}
    for label, variable in old.variables.items():
        coding = variable.coding
        blend = rng.standard_normal((len(coding.levels) if coding else variable.width, n))
        blends[label] = blend - blend.mean(axis=0) + 1 / len(blend) if coding else blend
    changed = {label: (blends[label] - c) / s for label, (c, s) in (standardise or {}).items()}
    before, after = _columns(old, blends, n), _columns(new, blends | changed, n)
    change: Array = np.linalg.lstsq(before, after)[0]
    size = np.abs(after).max(axis=0)
    if (np.abs(before @ change - after) > 1e-11 * size).any():
        return None
    return np.where(np.abs(change) < 1e-13 * size, 0, change)


def _columns(recipe: Recipe, blends: Mapping[str, Array], n: int) -> Array:
    columns = np.empty((len(recipe.columns), n))
    for term in recipe.terms:
        columns[term.columns] = cross(
            [
                blends[v.label]
                if indicators or not v.coding
                else v.coding.values.T @ blends[v.label]
                for v, indicators in term.parts
            ]
        )
    return columns.T
