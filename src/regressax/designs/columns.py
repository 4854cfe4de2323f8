"""The columns of the model matrix that each term makes from its variables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError, unknown
from regressax.formula.algebra import MAX_COLUMNS
from regressax.formula.terms import Formula
from regressax.formula.tree import Node
from regressax.parameters import MAIN

from .codings import Coding
from .data.values import Basis, Value, as_factor, payload


@dataclass(frozen=True, eq=False)
class Variable:
    """One expression of the formula: a factor with its coding, or `width` numeric columns."""

    node: Node
    coding: Coding | None = None
    width: int = 1

    @property
    def label(self) -> str:
        return self.node.text


class Part(NamedTuple):
    """A variable within a term. A factor whose margin is absent gets a column for every level."""

    variable: Variable
    indicators: bool = False

    @property
    def suffixes(self) -> Sequence[str]:
        coding, width = self.variable.coding, self.variable.width
        if coding:
            return coding.levels if self.indicators else coding.labels
        return [str(i + 1) for i in range(width)] if width > 1 else [""]


@dataclass(frozen=True, eq=False)
class Term:
    parts: tuple[Part, ...]
    """Empty for the intercept."""
    columns: range

    @property
    def label(self) -> str:
        return ":".join(part.variable.label for part in self.parts) or "(Intercept)"

    @property
    def variables(self) -> frozenset[str]:
        return frozenset(part.variable.label for part in self.parts)

    @property
    def names(self) -> list[str]:
        """Of its columns. The intercept's is empty."""
        pieces = [[p.variable.label + s for s in p.suffixes] for p in reversed(self.parts)]
        return [":".join(reversed(cell)) for cell in product(*pieces)]

    def build(self, values: Mapping[str, Value]) -> Array:
        return cross([piece_of(part, values[part.variable.label]) for part in self.parts])

    def differentiate(self, values: Mapping[str, Value], slopes: Mapping[str, Value]) -> Array:
        """The columns' derivatives by the product rule, given those of the variables that move."""
        moving = [label for label in self.variables if label in slopes]
        summands = (self.build({**values, label: slopes[label]}) for label in moving)
        return sum(summands, np.zeros((len(self.columns), 1)))

    def cells(self) -> Iterator[tuple[int, ...]]:
        """For each column, which column of each part it multiplies. The first changes fastest."""
        ranges = [range(len(part.suffixes)) for part in reversed(self.parts)]
        return (cell[::-1] for cell in product(*ranges))


def brms_name(column: str, parameter: str = MAIN) -> str:
    name = "Intercept" if column == "(Intercept)" else column
    return name if parameter == MAIN else f"{parameter}_{name}"


def cross(pieces: Sequence[Array]) -> Array:
    """Every product of one row from each piece, with the first piece changing fastest."""
    result = pieces[0] if pieces else np.ones((1, 1))
    for piece in pieces[1:]:
        result = (piece[:, None] * result).reshape(len(piece) * len(result), piece.shape[1])
    return result


def too_wide(cause: str) -> RegressaxError:
    return RegressaxError(
        f"{cause}, which takes the design past its limit of {MAX_COLUMNS:,} columns. Leave out "
        "columns that only identify rows, merge rare levels, or use fewer interactions."
    )


def piece_of(part: Part, value: Value) -> Array:
    """A part's columns, one to a row of the result."""
    coding = part.variable.coding
    if isinstance(value, Basis):
        return value.values.T
    if coding is None:
        return np.asarray(payload(value), dtype=float)[None]
    factor = as_factor(value)
    codes = factor.codes_in(coding.levels, absent=-2)
    if codes.min(initial=0) == -2:
        stray = factor[codes == -2].present()[0]
        raise unknown(f"level of {part.variable.label}", stray, coding.levels)
    if part.indicators:
        return (np.arange(len(coding.levels))[:, None] == codes).astype(float)
    return coding.values.T.take(codes, axis=1)


def choose_parts(formula: Formula, variables: Mapping[str, Variable]) -> Iterator[tuple[Part, ...]]:
    """R's rule: a factor gets contrasts when the term without it lies within an earlier term."""
    earlier: set[frozenset[str]] = {frozenset()}
    stands_for_intercept = not formula.intercept
    for nodes in formula.terms:
        labels = frozenset(node.text for node in nodes)
        parts = []
        for variable in (variables[node.text] for node in nodes):
            indicators = False
            if variable.coding:
                margin = labels - {variable.label}
                covered = margin in earlier or any(margin <= term for term in earlier)
                indicators, stands_for_intercept = stands_for_intercept or not covered, False
            parts.append(Part(variable, indicators))
        earlier.add(labels)
        yield tuple(parts)
