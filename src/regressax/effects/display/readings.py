"""Which comparison of predictions each coefficient is, derived from the recipe and then checked."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from regressax.arrays import Array
from regressax.designs.columns import Term, Variable, cross
from regressax.designs.data.statistics import Moments
from regressax.designs.data.values import payload
from regressax.designs.expressions.functions import bind
from regressax.designs.matrix import Design
from regressax.designs.recipe import Recipe
from regressax.designs.recode import made_up_columns
from regressax.effects.grids.predictors import Predictors
from regressax.effects.scales.transforms import recognise
from regressax.formula.tree import Call, Name

Comparison = dict[str, dict[Any, float]]
"""Weights on each variable's values. Their products, over predictions, add up to a coefficient."""


@dataclass(frozen=True, eq=False)
class Move:
    """What a comparison does with one variable.

    A number takes a `step` of one, or is `held` at zero. A factor's levels get `weights`: ones
    that `compare` them, pick the one level that it lies `within`, or say where it is `held`.
    """

    variable: Variable
    role: Literal["step", "compare", "within", "held"]
    weights: Array
    at_mean: bool = False
    """Whether a number is held where its columns of the data have their means, and not at zero."""

    @property
    def differences(self) -> bool:
        return self.role in ("step", "compare")


@dataclass(frozen=True, eq=False)
class Reading:
    term: Term
    moves: tuple[Move, ...] = ()
    obstacle: Literal["curve", "entangled"] | None = None
    """Why there is no simple reading, if there is none."""

    def in_offset(self, recipe: Recipe) -> list[str]:
        """The columns that this moves and that an offset reads too."""
        moved = recipe.inputs_of(*(m.variable.node for m in self.moves if m.differences))
        return [name for name in recipe.inputs_of(*recipe.formula.offsets) if name in moved]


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
            own = [
                _move(v, whole, i, comparisons)
                for (v, whole), i in zip(term.parts, cell, strict=True)
            ]
            reading = Reading(term, (*own, *held))
            alone = np.eye(1, len(recipe.columns), column)[0]
            is_exact = np.abs(_weights(reading, relevant, len(alone)) - alone).max() < 1e-8
            if term.variables & recipe.curves:
                yield Reading(term, reading.moves if is_exact else (), "curve")
            else:
                yield reading if is_exact else Reading(term, obstacle="entangled")


def _move(
    variable: Variable, indicators: bool, column: int, comparisons: Mapping[str, Array]
) -> Move:
    if not variable.coding:
        return Move(variable, "step", np.eye(1, variable.width, column)[0])
    if indicators:
        return Move(variable, "within", np.eye(1, len(variable.coding.levels), column)[0])
    return Move(variable, "compare", comparisons[variable.label][column + 1])


def coefficient_weights(reading: Reading, recipe: Recipe) -> Array:
    """The weighted sum of coefficients that a comparison of predictions comes to."""
    moved = {move.variable.label for move in reading.moves if move.differences}
    relevant = [term for term in recipe.terms if moved <= term.variables]
    return _weights(reading, relevant, len(recipe.columns))


def _weights(reading: Reading, terms: Sequence[Term], width: int) -> Array:
    moves, found = {move.variable.label: move for move in reading.moves}, np.zeros(width)
    for term in terms:
        pieces = []
        for variable, indicators in term.parts:
            weights, coding = moves[variable.label].weights, variable.coding
            pieces.append(weights @ coding.values if coding and not indicators else weights)
        found[term.columns] = cross([piece[:, None] for piece in pieces])[:, 0]
    return found


def is_far(value: float, seen: Moments) -> bool:
    """Whether it lies more than a standard deviation beyond the data."""
    return not seen.low - seen.sd <= value <= seen.high + seen.sd


def within_data(reading: Reading, design: Design) -> Reading:
    """The same comparison, made at the mean of each number whose zero is far from the data."""
    recipe, moments = design.recipe, design.profile.moments
    own = recipe.inputs_of(*(variable.node for variable, _ in reading.term.parts))
    numbers = [
        move.variable
        for move in reading.moves
        if move.role == "held"
        and not move.variable.coding
        and not set(own) & set(recipe.inputs_of(move.variable.node))
    ]
    far: set[str] = set()
    for variable in numbers:
        column, value = zero_point(variable, recipe) or (None, 0.0)
        seen = moments.get(Name(column).text if column else variable.label)
        if seen and is_far(value, seen):
            far.update(recipe.inputs_of(variable.node))
    if not (nodes := [v.node for v in numbers if far & set(recipe.inputs_of(v.node))]):
        return reading
    typical = recipe.evaluate(Predictors(design).typical_row(), nodes)[0]
    moves = [
        replace(move, weights=payload(typical[label]).ravel(), at_mean=True)
        if (label := move.variable.label) in typical
        else move
        for move in reading.moves
    ]
    return replace(reading, moves=tuple(moves))


def compared_rows(reading: Reading, design: Design, step: float, predictors: Predictors) -> Array:
    """The design's rows at the low and high ends of a reading that makes one comparison.

    A number rises by `step` from its mean, or from the lower of its two values. Other numbers
    are at their means, and other factors are averaged over, unless the reading holds them.
    """
    recipe, typical = design.recipe, predictors.typical_row()
    numeric = [v.node for v in recipe.variables.values() if not v.coding]
    values = {
        label: payload(value).reshape(-1, 1)
        for label, value in recipe.evaluate(typical, numeric)[0].items()
    }
    for label, coding in recipe.codings.items():
        values[label] = np.full((len(coding.levels), 1), 1 / len(coding.levels))
    for move in reading.moves:
        label, weights = move.variable.label, move.weights
        if move.role == "step":
            seen = design.profile.moments.get(label)
            start = seen.low if seen and seen.is_binary else values[label][0, 0]
            values[label] = np.array([[start, start + step]])
        elif move.role == "compare":
            high = np.maximum(weights, 0) / weights[weights > 0].sum()
            values[label] = np.column_stack([high - step * weights, high])
        else:
            values[label] = weights[:, None]
    return made_up_columns(recipe, {k: v * np.ones(2) for k, v in values.items()})


def zero_point(variable: Variable, recipe: Recipe) -> tuple[str, float] | None:
    """The column, and its value, at which all of a numeric variable's columns are zero."""
    node = variable.node
    if isinstance(node, Call) and node.function in ("poly", "ns", "bs"):
        state, x = recipe.learned[node.text], recognise(bind(node)[1]["x"], recipe)
        if x is None or state.get("intercept") or "centres" in state:
            return None
        at = state.get("knots", [0.0])[0]
    else:
        x, at = recognise(node, recipe), 0.0
    return (x.column, value) if x and math.isfinite(value := float(x.undo(at)) + 0.0) else None


def as_comparison(reading: Reading, design: Design) -> Comparison | None:
    """A reading in values that `predict` takes, if each number leads back to one column."""
    if reading.in_offset(design.recipe):
        return None
    found: Comparison = {}
    for move in reading.moves:
        variable = move.variable
        weights: dict[Any, float]
        if variable.coding:
            pairs = zip(variable.coding.levels, move.weights.tolist(), strict=True)
            name, weights = variable.label, {level: weight for level, weight in pairs if weight}
        elif move.role == "step" and (x := recognise(variable.node, design.recipe)):
            start = design.profile.moments[variable.label].mean
            name = x.column
            weights = {float(x.undo(start + 1)): 1.0, float(x.undo(start)): -1.0}
        elif move.role == "held" and (zero := zero_point(variable, design.recipe)):
            name, weights = zero[0], {zero[1]: 1.0}
        else:
            return None
        if found.setdefault(name, weights) != weights:
            return None
    return found
