"""A linear model's columns as the default priors take them, and their cross-products.

A factor has orthonormal contrasts, so that its prior treats all levels alike, and a number is
standardised. Neither the coding that was fitted nor any unit or offset then matters.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from regressax.arrays import Array
from regressax.bayes.whitening.quadratic import Quadratic
from regressax.designs.columns import Part, Term, Variable, cross
from regressax.designs.data.values import Value
from regressax.designs.matrix import Block, Design
from regressax.engines.leastsq.triangle import Triangle, triangle_of
from regressax.engines.penalised.layout import arrange
from regressax.engines.penalised.products import Sums
from regressax.model.rows import GroupingFactor, Refusal, Rows


class GroupTerms(NamedTuple):
    """The terms that vary by one grouping factor."""

    name: str
    levels: int
    terms: Sequence[Term]


def fitted_groups(design: Design) -> list[GroupTerms]:
    """Those of a mixed model's formula."""
    return [
        GroupTerms(g.name, len(g.groups), [term for part in g.effects for term in part.terms])
        for g in design.recipe.groupings
    ]


def subject_terms(
    design: Design, within: Sequence[str], subjects: int, slopes: bool
) -> list[GroupTerms]:
    """Those of repeated measures, with `within` the labels of the factors within subjects.

    The slope of the highest interaction is the residual, as there is one mean to a cell.
    """
    if not within:
        return []
    terms = [
        t for t in design.recipe.terms if t.variables < set(within) and (slopes or not t.parts)
    ]
    return [GroupTerms(str(design.cluster), subjects, terms)]


def cross_products(design: Design, groups: Sequence[GroupTerms]) -> Quadratic:
    """Of the groups' columns, the design's and the response, with weights whose mean is one."""
    terms = [*design.recipe.terms, *(term for group in groups for term in group.terms)]
    numbers = {v.label: v for term in terms for v, _ in term.parts if not v.coding}
    moments = design.reduce(
        "Standardising", partial(_moments, list(numbers.values())), Triangle.merge
    )
    spreads = np.linalg.norm(moments.rows[1:], axis=0) / abs(moments.r[0, 0])
    cuts = np.cumsum([variable.width for variable in numbers.values()], dtype=int)
    means, sds = (
        np.split(part[:, None], cuts) for part in (moments.means, np.where(spreads, spreads, 1))
    )
    standards = dict(zip([*numbers, ""], zip(means, sds, strict=True), strict=True))

    factors = [
        GroupingFactor(g.levels, (1,) * sum(len(t.columns) for t in g.terms)) for g in groups
    ]
    summarise = partial(_sums, groups, factors, standards, design.mean_weight)
    products = design.reduce("Summing the products", summarise, Sums.merge).products(factors)
    arrangement = arrange(factors, products.crossed) if factors else None
    assert not isinstance(arrangement, Refusal)  # the same effects have been fitted
    return Quadratic.of(arrangement, products)


Standards = Mapping[str, tuple[Array, Array]]
"""The means and sds of each number's columns. The response's label is empty."""


def _response(block: Block) -> Array:
    return block.frame.y - (0 if block.frame.offset is None else block.frame.offset)


def _moments(numbers: Sequence[Variable], block: Block) -> Triangle:
    frame = block.frame
    columns = [_plain(Part(variable), frame.values) for variable in numbers]
    stacked = np.vstack([np.zeros((0, len(frame.y))), *columns])
    return triangle_of(stacked, _response(block), frame.weights)


def _plain(part: Part, values: Mapping[str, Value]) -> Array:
    """A number's columns, or a factor's indicators."""
    return Term((Part(part.variable, indicators=True),), range(0)).build(values)


def _columns(terms: Sequence[Term], standards: Standards, block: Block) -> Array:
    """A number is not centred where the model lacks its margin, as zero is then part of it."""
    present, columns = {term.variables for term in terms}, []
    for term in terms:
        pieces = [np.ones((1, len(block.frame.y)))]
        for part in term.parts:
            piece, label = _plain(part, block.frame.values), part.variable.label
            if not part.variable.coding:
                mean, sd = standards[label]
                piece = (piece - mean * (term.variables - {label} in present)) / sd
            elif not part.indicators:
                piece = linalg.helmert(len(piece)) @ piece
            pieces.append(piece)
        columns.append(cross(pieces))
    return np.vstack(columns)


def _sums(
    groups: Sequence[GroupTerms],
    factors: Sequence[GroupingFactor],
    standards: Standards,
    mean_weight: float,
    block: Block,
) -> Sums:
    frame, (mean, sd) = block.frame, standards[""]
    codes = [frame.cluster.codes] if frame.cluster else [rows.codes for rows in block.group_rows()]
    x = _columns(block.recipe.terms, standards, block)
    z = [_columns(g.terms, standards, block) for g in groups]
    y = (_response(block) - mean[0]) / sd[0]
    rows = Rows(x, y, frame.precision / mean_weight + 0 * y, codes[: len(groups)], z)
    rows = rows.part(rows.weights > 0)
    return Sums.of(factors, rows, np.vstack([rows.x, rows.y]))
