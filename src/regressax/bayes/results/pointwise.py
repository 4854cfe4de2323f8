"""What each draw says of the fitted rows, a block of them at a time."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.bayes.problem import read_response
from regressax.designs.matrix import Block, GroupRows
from regressax.errors import RegressaxError
from regressax.families import Family, Own, Response
from regressax.inference.fitted import coefficient_columns, group_part
from regressax.parameters import MAIN, Parameters, block_of

from .chains import Chains

_BLOCK_CELLS = 2**22
_PIECE_CELLS = 2**17  # rows by draws, which stay in the cache
_R_SQUARED_CELLS = 4 * 10**8
_FEWEST_DRAWS = 200


class _Drawn(NamedTuple):
    """Some draws without the data, so that they can go to a worker."""

    family: Family
    columns: range
    parameters: Parameters
    effects: Sequence[Array]

    @classmethod
    def of(cls, chains: Chains, stride: int = 1) -> "_Drawn":
        parameters = Parameters(chains.problem.blocks, chains.flat[:, ::stride])
        effects = [values[..., ::stride] for values in chains.effects]
        return cls(chains.family, coefficient_columns(chains.design), parameters, effects)

    def pieces(self, block: Block) -> Iterator[tuple[Response, Array, Own]]:
        """The response, the predictor and the family's own parameters, as rows by draws."""
        parameters, frame = self.parameters, block.frame
        response = np.broadcast_arrays(*read_response(self.family, block))
        x = block.columns[self.columns]
        groups = block.group_rows()
        others = {name: block.parameter_columns(name) for name in block.recipe.parameters}
        own = {name: parameters[name] for name in self.family.own if name in parameters}
        if "thresholds" in own:
            own["thresholds"] = own["thresholds"][:, None]
        step = max(1, _PIECE_CELLS // parameters.values.shape[1])
        for rows in (slice(start, start + step) for start in range(0, len(frame.y), step)):
            some = [GroupRows(codes[rows], columns[:, rows]) for codes, columns in groups]
            eta = x[:, rows].T @ parameters["b"] + self._group_part(block, some, MAIN)
            if frame.offset is not None:
                eta += frame.offset[rows, None]
            for one in (one for one in self.family.parameters if one.name in others):
                fixed = others[one.name][:, rows].T @ parameters[block_of(one.name)]
                own = own | {
                    one.name: one.link.inverse(fixed + self._group_part(block, some, one.name))
                }
            yield Response(*(part[rows, None] for part in response)), eta, own

    def _group_part(self, block: Block, rows: Sequence[GroupRows], name: str) -> Array:
        """What the group effects add to one parameter's predictor."""
        masks = [grouping.enters(name)[:, None] for grouping in block.recipe.penalised]
        own = [GroupRows(codes, mask * z) for (codes, z), mask in zip(rows, masks, strict=True)]
        return group_part(self.effects, own)


def log_densities(chains: Chains) -> Iterator[Array]:
    """Of the complete rows in order, by draws. As in brms, each is multiplied by its weight."""
    design, drawn = chains.design, _Drawn.of(chains)
    design.require_rows()
    table, step = design.complete_rows, max(1, _BLOCK_CELLS // len(chains.problem.names))
    for start in range(0, len(table), step):
        block = Block.of(design.recipe, design.framer(table[start : start + step]))
        for response, eta, own in drawn.pieces(block):
            yield response.weights * drawn.family.log_density(response, eta, own, np)


def rows_with_mass(chains: Chains) -> int:
    """How many responses have a probability and no density, as counts and a hurdle's zeros do."""
    if chains.family.discrete:
        return chains.design.profile.rows
    summarise = functools.partial(_count_masses, _Drawn.of(chains, stride=chains.flat.shape[1]))
    return chains.design.reduce("Reading the response", summarise, operator.add)


def _count_masses(drawn: _Drawn, block: Block) -> int:
    family = drawn.family
    return sum(int(np.sum(family.cdf(*at) > family.cdf_below(*at))) for at in drawn.pieces(block))


class _SquaresByDraw(NamedTuple):
    """Of the fitted values and of the residuals over some rows, by draws."""

    rows: int
    means: Array
    squares: Array

    @classmethod
    def of(cls, drawn: _Drawn, block: Block) -> "_SquaresByDraw":
        total = cls(0, *np.zeros((2, 2, 1)))
        for response, eta, own in drawn.pieces(block):
            fitted = drawn.family.size(response) * drawn.family.mean(eta, own)
            both = np.array([fitted, response.y - fitted])
            total = total.merge(cls(len(eta), both.mean(axis=1), len(eta) * both.var(axis=1)))
        return total

    def merge(self, other: "_SquaresByDraw") -> "_SquaresByDraw":
        rows, gap = self.rows + other.rows, other.means - self.means
        share = other.rows / max(rows, 1)
        squares = self.squares + other.squares + gap**2 * self.rows * share
        return _SquaresByDraw(rows, self.means + gap * share, squares)


def has_r_squared(chains: Chains) -> bool:
    is_at_hand = _is_in_the_factor(chains) or chains.design.source is not None
    return is_at_hand and not chains.design.has_categories


def r_squared(chains: Chains) -> Array:
    """Per draw, the fitted values' variance over that plus the residuals' (Gelman et al., 2019).

    The fitted values hold the group effects. With very many rows, only some draws are used.
    """
    problem, b = chains.problem, chains.parameters["b"]
    if chains.design.has_categories:
        raise RegressaxError("A rating or a choice has no variance to explain. Compare by .loo().")
    if _is_in_the_factor(chains):
        centred = problem.triangles[MAIN].rows[1:]
        fitted = centred[:, :-1] @ b
        residual = np.sum((centred[:, -1:] - fitted) ** 2, axis=0)
        if problem.offsets:
            fitted = problem.offsets.rows[1:, :-1] @ b + problem.offsets.rows[1:, -1:]
        explained = np.sum(fitted**2, axis=0)
    else:
        kept = max(_R_SQUARED_CELLS // problem.design.profile.rows, _FEWEST_DRAWS)
        summarise = functools.partial(
            _SquaresByDraw.of, _Drawn.of(chains, max(1, b.shape[1] // kept))
        )
        explained, residual = problem.design.reduce(
            "R squared", summarise, _SquaresByDraw.merge
        ).squares
    with np.errstate(invalid="ignore"):
        return np.asarray(explained / (explained + residual))


def _is_in_the_factor(chains: Chains) -> bool:
    return chains.family.is_linear and not (chains.effects or chains.design.is_weighted)
