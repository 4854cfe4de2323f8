"""A factorial design as papers report it: the ANOVA, then comparisons between named levels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product

import numpy as np

from regressax.designs.columns import Term, Variable
from regressax.designs.data.values import payload
from regressax.designs.matrix import Design
from regressax.effects.display.readings import Move, Reading
from regressax.effects.grids.predictors import Predictors
from regressax.inference.fitted import Fitted
from regressax.parameters import MAIN
from regressax.words import joined

from . import phrases
from .phrases import Change, Naming
from .statements import Statement


def level_count(variable: Variable, design: Design) -> int:
    """A number with two values is a factor in all but name. Any other has no levels."""
    if variable.label in design.recipe.curves:
        return 0
    if variable.coding:
        return len(variable.coding.levels)
    seen = design.profile.moments[variable.label]
    return 2 if seen.is_binary and seen.low < seen.high else 0


def factor_terms(design: Design) -> list[Term]:
    """Those of nothing but factors."""
    terms = (term for term in design.recipe.terms if term.parts)
    return [term for term in terms if all(level_count(v, design) for v, _ in term.parts)]


def has_factor(term: Term, design: Design) -> bool:
    return any(level_count(variable, design) for variable, _ in term.parts)


def is_factorial(model: Fitted) -> bool:
    """Whether factors interact, with each other alone, in a design that has every cell it needs."""
    design = model.design
    terms, every = factor_terms(design), {term.variables for term in design.recipe.terms}
    return (
        any(len(term.parts) > 1 for term in terms)
        and all(term in terms for term in design.recipe.terms if has_factor(term, design))
        and all(term.variables - {label} in every for term in terms for label in term.variables)
        and not model.undetermined.any()
    )


def comparisons(term: Term, design: Design, names: Naming) -> Iterator[list[Statement]]:
    """All the pairs of the term's smallest factor, within each cell of its others."""
    variables = [variable for variable, _ in term.parts]
    focal = min(variables, key=lambda variable: level_count(variable, design))
    others = [variable for variable in variables if variable is not focal]
    for cell in product(*(range(level_count(variable, design)) for variable in others)):
        places = [_at(v, i, design, names) for v, i in zip(others, cell, strict=True)]
        where = f" when {joined([words for _, words in places])}" if places else ""
        pairs = combinations(range(level_count(focal, design)), 2)
        yield [
            _statement(term, [_between(focal, *pair, design, names)], places, where, design)
            for pair in pairs
        ]


def interaction(term: Term, design: Design, names: Naming) -> Statement | None:
    """The one difference of differences of a term whose factors all have two levels."""
    if math.prod(level_count(variable, design) - 1 for variable, _ in term.parts) > 1:
        return None
    return _statement(
        term, [_between(v, 0, 1, design, names) for v, _ in term.parts], [], "", design
    )


def _between(
    variable: Variable, low: int, high: int, design: Design, names: Naming
) -> tuple[Move, Change]:
    if not variable.coding:
        return Move(variable, "step", np.ones(1)), phrases.step(variable, design)
    levels = np.eye(len(variable.coding.levels))
    move = Move(variable, "compare", levels[high] - levels[low])
    words = [phrases.levels(move, levels[i], names) for i in (high, low)]
    return move, Change(high=words[0], low=words[1])


def _at(variable: Variable, level: int, design: Design, names: Naming) -> tuple[Move, str]:
    if variable.coding:
        move = Move(variable, "within", np.eye(len(variable.coding.levels))[level])
        return move, phrases.levels(move, move.weights, Naming(names.tidy))
    seen, change = design.profile.moments[variable.label], phrases.step(variable, design)
    value, words = ((seen.low, change.low), (seen.high, change.high))[level]
    return Move(variable, "held", np.array([value])), words


def _statement(
    term: Term,
    compared: Sequence[tuple[Move, Change]],
    places: Sequence[tuple[Move, str]],
    where: str,
    design: Design,
) -> Statement:
    moves = {**_averages(design), **{m.variable.label: m for m, _ in [*compared, *places]}}
    reading, changes = Reading(term, tuple(moves.values())), [change for _, change in compared]
    return Statement(term.label, MAIN, None, reading, math.nan, changes=changes, where=where)


def _averages(design: Design) -> Mapping[str, Move]:
    """Each factor's levels equally, and each number at its mean, as in a type III test."""
    recipe = design.recipe
    numbers = [variable.node for variable in recipe.variables.values() if not variable.coding]
    typical = recipe.evaluate(Predictors(design).typical_row(), numbers)[0] if numbers else {}

    def weights(variable: Variable) -> np.ndarray:
        if not variable.coding:
            return payload(typical[variable.label]).ravel()
        return np.full(count := len(variable.coding.levels), 1 / count)

    return {label: Move(v, "held", weights(v)) for label, v in recipe.variables.items()}
