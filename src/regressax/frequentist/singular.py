"""Say which variance or correlation of a singular fit is at its limit, and what is simpler."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.designs.recipe import Recipe, brms_name
from regressax.engines.penalised.groups import Groups
from regressax.formula.terms import GroupTerm, sides
from regressax.words import counted, joined


class _Fitted(NamedTuple):
    term: GroupTerm
    recipe: Recipe
    covariance: Array
    rank: int


def singular_note(recipe: Recipe, groups: Groups) -> list[str]:
    """What is at its limit, then what to do. Nothing, if the fit is not singular."""
    if not groups.singular:
        return []
    terms, limits, kept = list(_terms(recipe, groups)), [], []
    for fitted in terms:
        limits += _limits(fitted)
        if (simpler := _simpler(fitted)) is not None:
            kept.append(simpler)
    note = [
        f"The fit is singular: {joined(limits)}.",
        "That is a result, and no failure to converge.",
    ]
    if any(fitted.rank < np.count_nonzero(np.diag(fitted.covariance)) for fitted in terms):
        note.append("Keep the effects that vary: without one, its test would reject too often.")
    if set(kept) == set(recipe.formula.groups):
        return note
    right = replace(recipe.formula, groups=tuple(kept)).right_side
    left = sides(recipe.formula.text)[0]
    without = "" if kept else ", with no group term,"
    return [*note, f"A simpler model{without} is {left.text if left else ''} ~ {right}"]


def _terms(recipe: Recipe, groups: Groups) -> Iterator[_Fitted]:
    for grouping, fit, matrix in zip(
        recipe.groupings, groups.factors, groups.covariances, strict=True
    ):
        terms = [term for term in recipe.formula.groups if term.group == grouping.name]
        start = 0
        ranks = iter(fit.ranks)
        for term, effects in zip(terms, grouping.effects, strict=True):
            own = slice(start, start + len(effects.columns))
            rank = sum(islice(ranks, 1 if term.correlated else len(effects.columns)))
            yield _Fitted(term, effects, matrix[own, own], rank)
            start = own.stop


def _limits(fitted: _Fitted) -> list[str]:
    names, term = [brms_name(name) for name in fitted.recipe.columns], fitted.term
    varies = np.diag(fitted.covariance) > 0
    limits = [
        f"the standard deviation of {name} in {term.text} is 0"
        for name, positive in zip(names, varies, strict=True)
        if not positive
    ]
    if fitted.rank < varies.sum() == 2:
        i, j = np.flatnonzero(varies)
        sign = "+1" if fitted.covariance[i, j] > 0 else "-1"
        limits.append(f"the correlation of {names[i]} and {names[j]} in {term.text} is {sign}")
    elif fitted.rank < varies.sum():
        limits.append(
            f"the correlations in {term.text} leave its {varies.sum()} effects only "
            f"{counted(fitted.rank, 'dimension')} to vary in"
        )
    return limits


def _simpler(fitted: _Fitted) -> GroupTerm | None:
    """The same fit, without the terms that do not vary and are part of none that does."""
    variances, every = np.diag(fitted.covariance), fitted.recipe.terms
    varying = [term for term in every if variances[term.columns].any()]
    terms = [
        term
        for term in every
        if term in varying or (term.parts and any(term.variables < t.variables for t in varying))
    ]
    intercept = any(not term.parts for term in terms)
    if not intercept and any(v.coding for t in terms for v, whole in t.parts if not whole):
        intercept = True  # or else a factor would get a column for every level
    if not terms:
        return None
    nodes = tuple(tuple(v.node for v, _ in term.parts) for term in terms if term.parts)
    effects = replace(fitted.term.effects, terms=nodes, intercept=intercept)
    return fitted.term._replace(effects=effects, correlated=fitted.term.correlated or not nodes)
