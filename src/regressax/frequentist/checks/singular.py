"""Say which variance or correlation of a singular fit is at its limit, and what is simpler."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regressax.arrays import Array
from regressax.designs.grouping import Grouping
from regressax.designs.recipe import Recipe
from regressax.engines.penalised.groups import Groups
from regressax.formula.terms import Formula, GroupTerm, sides
from regressax.inference.variances import block_ranges
from regressax.words import counted, joined


def singular_note(recipe: Recipe, groups: Groups, unidentified: Sequence[Array] = ()) -> list[str]:
    """What is at its limit, then what to do. Nothing, if the fit is not singular.

    `unidentified` marks, for each grouping, the entries of its covariance that are arbitrary.
    """
    if not groups.singular:
        return []
    zeros, ties, kept = [], [], []
    arbitrary = unidentified or [np.zeros(matrix.shape, bool) for matrix in groups.covariances]
    fits = zip(recipe.groupings, groups.factors, groups.covariances, arbitrary, strict=True)
    for grouping, fit, matrix, unknown in fits:
        pairs = list(zip(grouping.terms, grouping.effects, strict=True))
        terms = [term.text for term, effects in pairs for _ in effects.columns]
        varies = (np.diag(matrix) > 0) | np.diag(unknown)
        zeros += [
            f"the standard deviation of {grouping.columns[i]} in {terms[i]} is 0"
            for i in np.flatnonzero(~varies)
        ]
        for block, rank in zip(block_ranges(grouping), fit.ranks, strict=True):
            varying = [i for i in block if varies[i]]
            if rank < len(varying) and not unknown[varying][:, varying].any():
                ties.append(_tie(grouping, matrix, varying, rank, terms[block.start]))
        ends = np.cumsum([len(effects.columns) for effects in grouping.effects])
        for (term, effects), own in zip(pairs, np.split(varies, ends[:-1]), strict=True):
            kept += _without_zeros(term, effects, own)

    if not (zeros or ties):
        return []
    note = [
        f"The fit is singular: {joined([*zeros, *ties])}.",
        "That is a result, and no failure to converge.",
    ]
    if ties:
        note.append("Keep the effects that vary: without one, its test would reject too often.")
    if set(kept) == set(recipe.formula.groups):
        return note
    without = "" if kept else ", with no group term,"
    return [*note, f"A simpler model{without} is {_written(recipe.formula, tuple(kept))}"]


def _tie(grouping: Grouping, matrix: Array, varying: list[int], rank: int, term: str) -> str:
    if len(varying) > 2:
        return (
            f"the correlations in {term} leave its {len(varying)} effects only "
            f"{counted(rank, 'dimension')} to vary in"
        )
    i, j = varying
    names, sign = grouping.columns, "+1" if matrix[i, j] > 0 else "-1"
    return f"the correlation of {names[i]} and {names[j]} in {term} is {sign}"


def _without_zeros(term: GroupTerm, effects: Recipe, varies: Array) -> list[GroupTerm]:
    """The same fit, without the effects that do not vary and are part of none that does."""
    varying = [one for one in effects.terms if varies[one.columns].any()]
    if not varying:
        return []
    slopes = [
        one
        for one in effects.terms
        if one.parts and any(one.variables <= other.variables for other in varying)
    ]
    # Without an intercept, a factor would get a column for every level.
    has_factor = any(variable.coding for one in slopes for variable, _ in one.parts)
    intercept = term.effects.intercept and (has_factor or not varying[0].parts)
    nodes = tuple(tuple(variable.node for variable, _ in one.parts) for one in slopes)
    simpler = replace(term.effects, terms=nodes, intercept=intercept)
    if simpler == term.effects:
        return [term]
    return [term._replace(effects=simpler, correlated=term.correlated or not nodes)]


def _written(formula: Formula, groups: tuple[GroupTerm, ...]) -> str:
    left = sides(formula.text)[0]
    others = (
        f", {name}='~ {replace(part, groups=groups).right_side}'"
        for name, part in formula.parameters.items()
    )
    right = replace(formula, groups=groups).right_side
    return f"{left.text if left else ''} ~ {right}{''.join(others)}"
