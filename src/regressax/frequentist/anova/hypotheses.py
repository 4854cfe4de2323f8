"""What an ANOVA tests: subspaces of the model, as orthonormal bases in the coordinates of Q.

| Type | A term is tested after |
| --- | --- |
| I | The terms before it |
| II | Those that do not contain it |
| III | All others, with factors under sum coding and numbers at their means |
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.designs.columns import Term
from regressax.designs.matrix import Design
from regressax.designs.recipe import Recipe
from regressax.designs.recode import change_of_basis
from regressax.engines.leastsq.solve import Solution
from regressax.errors import RegressaxError

from .centring import centring, degrees

_NUMBERS = {"1": 1, "2": 2, "3": 3, "I": 1, "II": 2, "III": 3}


class TermSpace(NamedTuple):
    term: Term
    own: Array
    """What the term adds to those that it is tested after."""
    later: Array
    """What the terms that are left out of the comparison add to both."""


class StandardForm(NamedTuple):
    """The fitted model with one coding for every factor, and its numbers at their means."""

    recipe: Recipe
    change: Array
    """From the fitted coefficients to this form's."""

    @classmethod
    def of(cls, design: Design, scheme: str) -> "StandardForm | None":
        """None if the model lacks margins, so that another coding would be another model."""
        recipe = tested_recipe(design.recipe).recoded(scheme)
        change = change_of_basis(recipe, design.recipe)
        return None if change is None else cls(recipe, centring(design, recipe) @ change)

    @classmethod
    def as_coded(cls, design: Design) -> "StandardForm":
        return cls(design.recipe, centring(design, design.recipe))


def tested_recipe(recipe: Recipe) -> Recipe:
    """With an intercept, if only their order says which of several factors stands in for it."""
    factors = [t for t in recipe.terms if len(t.parts) == 1 and t.parts[0].variable.coding]
    if recipe.formula.intercept or len(factors) < 2:
        return recipe
    return replace(recipe, formula=replace(recipe.formula, intercept=True))


def read_type(kind: int | str) -> int:
    if str(kind) not in _NUMBERS:
        raise RegressaxError(f"`type` is 1, 2 or 3, not {kind!r}.")
    return _NUMBERS[str(kind)]


def standard_form(design: Design, number: int, scheme: str = "sum") -> StandardForm:
    """That in which tests of type II or III are stated."""
    if form := StandardForm.of(design, scheme):
        return form
    if number == 3:
        raise needs_margins()
    return StandardForm.as_coded(design)


def term_spaces(design: Design, solution: Solution, number: int) -> list[TermSpace]:
    """For each term that adds a column."""
    if number == 1:
        axes, kept = np.eye(solution.rank), solution.kept
        spaces = [
            TermSpace(t, axes[:, np.isin(kept, t.columns)], axes[:, kept >= t.columns.stop])
            for t in design.recipe.terms
        ]
    else:
        spaces = _adjusted_spaces(standard_form(design, number), solution, number)
        for space in spaces:  # or rounding would let in some of a large mean
            space.own[: design.recipe.slopes.start] = 0
    return [space for space in spaces if space.term.parts and space.own.size]


def _adjusted_spaces(form: StandardForm, solution: Solution, number: int) -> list[TermSpace]:
    powers, spaces = {term: degrees(term) for term in form.recipe.terms}, []
    for term in (term for term in powers if term.parts):
        containing = [other for other in powers if number == 2 and powers[term] < powers[other]]
        after = [j for other in containing for j in other.columns]
        later = solution.beyond(after, form.change)
        own = complement(later, solution.beyond([*after, *term.columns], form.change))
        spaces.append(TermSpace(term, own, later))
    return spaces


def needs_margins() -> RegressaxError:
    return RegressaxError(
        "Type III tests need sum coding, under which this would be another model, as it lacks "
        "terms that its interactions contain. Add them, or use type=2."
    )


def complement(part: Array, whole: Array) -> Array:
    """An orthonormal basis of the rest of `whole`."""
    return whole @ np.linalg.qr(whole.T @ part, mode="complete").Q[:, part.shape[1] :]
