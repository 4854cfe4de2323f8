"""Which comparison of predictions each coefficient is, derived from the recipe and then checked."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from regressax.designs.recipe import Recipe, Term, Variable, cross
from regressax.designs.values import Array


@dataclass(frozen=True, eq=False)
class Move:
    """What a comparison does with one variable.

    A number takes a `step` of one, or is `held` at zero. A factor's levels get `weights`: ones
    that `compare` them, pick the one level that it lies `within`, or say where it is `held`.
    """

    variable: Variable
    role: Literal["step", "compare", "within", "held"]
    weights: Array

    @property
    def differences(self) -> bool:
        return self.role in ("step", "compare")


@dataclass(frozen=True, eq=False)
class Reading:
    term: Term
    moves: tuple[Move, ...] = ()
    obstacle: Literal["curve", "entangled"] | None = None
    """Why there is no simple reading, if there is none."""


def read_coefficients(recipe: Recipe) -> Iterator[Reading]:
    """One reading for each column of the design."""
    comparisons = {label: coding.comparisons.to_numpy() for label, coding in recipe.codings.items()}
    for term in recipe.terms:
        moved = {v.label for v, indicators in term.parts if not indicators}
        # Any other term lacks a variable that is differenced, so it cancels.
        relevant = [other for other in recipe.terms if moved <= other.variables]
        others = {v.label: v for t in relevant for v, _ in t.parts if v.label not in term.variables}
        held = [
            Move(v, "held", comparisons[label][0] if v.coding else np.zeros(v.width))
            for label, v in others.items()
        ]
        for column, cell in zip(term.columns, term.cells(), strict=True):
            if term.variables & recipe.curves:
                yield Reading(term, obstacle="curve")
                continue
            moves = [
                _move(v, whole, i, comparisons)
                for (v, whole), i in zip(term.parts, cell, strict=True)
            ]
            exact = _isolates(column, {m.variable.label: m for m in moves + held}, relevant)
            yield Reading(term, (*moves, *held)) if exact else Reading(term, obstacle="entangled")


def _move(
    variable: Variable, indicators: bool, column: int, comparisons: Mapping[str, Array]
) -> Move:
    if not variable.coding:
        return Move(variable, "step", np.ones(1))
    if indicators:
        return Move(variable, "within", 1.0 * (np.arange(len(variable.coding.levels)) == column))
    return Move(variable, "compare", comparisons[variable.label][column + 1])


def _isolates(column: int, moves: Mapping[str, Move], terms: list[Term]) -> bool:
    """Whether this comparison of predictions comes to the one coefficient, and nothing else."""
    for term in terms:
        pieces = []
        for variable, indicators in term.parts:
            weights, coding = moves[variable.label].weights, variable.coding
            pieces.append(
                (weights @ coding.values if coding and not indicators else weights)[:, None]
            )
        if np.abs(cross(pieces)[:, 0] - (np.array(term.columns) == column)).max() > 1e-8:
            return False
    return True
