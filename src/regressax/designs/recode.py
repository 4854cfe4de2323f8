"""Express one parameterisation of a model in another, from the recipe alone."""

from collections.abc import Mapping

import numpy as np

from regressax.arrays import Array

from .recipe import Recipe, cross


def change_of_basis(old: Recipe, new: Recipe, raised: str | None = None) -> Array | None:
    """`T` such that `X_new = X_old T` for any data, or None if the two are different models.

    In `X_new`, the numeric variable `raised` is higher by one.

    A column is linear in each of its variables, and in each factor's indicators. So it is enough
    to solve for T on made-up rows, in which each factor is a random blend of its levels.
    """
    rng, n = np.random.default_rng(0), 2 * len(old.columns) + 20
    blends = {}
    for label, variable in old.variables.items():
        coding = variable.coding
        blend = rng.standard_normal((len(coding.levels) if coding else variable.width, n))
        blends[label] = blend - blend.mean(axis=0) + 1 / len(blend) if coding else blend
    changed = {raised: blends[raised] + 1} if raised else {}
    before, after = _columns(old, blends, n), _columns(new, blends | changed, n)
    change: Array = np.linalg.lstsq(before, after)[0]
    size = np.abs(after).max(axis=0)
    if (np.abs(before @ change - after) > 1e-11 * size).any():
        return None
    return np.where(np.abs(change) < 1e-13 * size, 0, change)


def unit_shift(recipe: Recipe, label: str) -> Array | None:
    """What each column with a numeric variable gains, in the other columns, as that rises by 1."""
    terms = [term for term in recipe.terms if label in term.variables]
    if recipe.formula.intercept and [len(term.parts) for term in terms] == [1]:
        return np.eye(len(recipe.columns), 1)
    change, own = change_of_basis(recipe, recipe, label), [j for t in terms for j in t.columns]
    if change is None:
        return None
    change[own] = 0
    return change[:, own]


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
