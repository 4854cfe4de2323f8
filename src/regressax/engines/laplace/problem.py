"""From a model and its rows to the problem that Laplace's method solves, and where to start."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from regressax.arrays import Array, Numeric
from regressax.engines.glm.fit import Maximum, maximise, natural_units, survey
from regressax.engines.glm.passes import has_dispersion
from regressax.engines.glm.starting_values import noise_unit
from regressax.engines.penalised.basis import Spread, find_bases, in_working_columns
from regressax.engines.penalised.covariance import RelativeCovariance
from regressax.engines.penalised.layout import Arrangement, Gram, arrange
from regressax.engines.penalised.products import Sums, Tally, cells, summing
from regressax.engines.penalised.start import Ordinary
from regressax.engines.penalised.system import sparse_rows
from regressax.engines.separation import Separation
from regressax.families import Partials
from regressax.model.model import Model, up_to_second
from regressax.model.rows import Refusal, Rows, in_memory
from regressax.parameters import MAIN

from .criterion import LaplaceProblem

_WIDEST_START = 1.5
_NEAR_END = 5.0
_LEAST_WEIGHT = 1e-12


@dataclass(frozen=True, eq=False)
class Crossing:
    """The rows' levels and pairs of levels, which stay put while their weights change."""

    model: Model
    rows: Rows
    cells: list[tuple[Array, Array]]
    arrangement: Arrangement

    @cached_property
    def _columns(self) -> dict[int, list[Array]]:
        """Z_j, for each predictor that has group effects."""
        return {j: self.model.group_columns(self.rows, j) for j in self.model.grouped}

    @cached_property
    def _summing(self) -> dict[tuple[int, int], dict[int, Numeric]]:
        """For each factor with itself and then with each later one, Z_j' by level or by cell."""
        factors, codes = self.model.factors, self.rows.codes
        places = {(a, a): (codes[a], factor.levels) for a, factor in enumerate(factors)}
        for pair, (keys, cell) in zip(
            combinations(range(len(factors)), 2), self.cells, strict=True
        ):
            places[pair] = cell, len(keys)
        return {
            pair: {j: summing(*where, z[pair[0]]) for j, z in self._columns.items()}
            for pair, where in places.items()
        }

    def sums(self, partials: Partials) -> tuple[tuple[Array, ...], tuple[Tally, ...]]:
        """The blocks of -sum of Z_j' l_jk Z_k: those of each factor, and of each pair."""
        widths, columns, found = [f.width for f in self.model.factors], self._columns, []
        for (a, b), by_predictor in self._summing.items():
            terms = (
                by_predictor[j] @ (partials[j, k] * columns[k][b]).T
                for j, k in product(columns, columns)
            )
            found.append(-reduce(np.add, terms).reshape(-1, widths[a], widths[b]))
        crossed = zip(self.cells, found[len(widths) :], strict=True)
        return tuple(found[: len(widths)]), tuple(Tally(keys, sums) for (keys, _), sums in crossed)

    def gram(self, partials: Partials) -> Gram:
        own, crossed = self.sums(partials)
        return self.arrangement.gram(own, [tally.sums for tally in crossed])

    @property
    def problem(self) -> LaplaceProblem:
        model, layout = self.model, self.arrangement.layout
        pairs = zip(self.arrangement.slots, self.rows.codes, strict=True)
        rows = self.rows._replace(codes=[slot[levels] for slot, levels in pairs])
        designs = {
            j: sparse_rows(layout, rows.codes, model.group_columns(rows, j)) for j in model.grouped
        }
        transposed = {j: design.T.tocsr() for j, design in designs.items()}
        return LaplaceProblem(model, rows, layout, designs, transposed, self.gram)


class LaplaceStart(NamedTuple):
    spread: Spread
    bases: tuple[Array, ...]
    crossing: Crossing
    covariance: RelativeCovariance
    coefficients: Array
    units: Array


def prepare(rows: Rows, model: Model) -> LaplaceStart | Refusal | Separation:
    """The start is the fit without group effects, with a moment estimate of their covariance."""
    family, factors = model.family, model.factors
    rows = rows._replace(codes=[np.asarray(codes, np.intp) for codes in rows.codes])
    spread = Spread.of(rows._replace(weights=1.0))
    bases = find_bases(spread, factors, model.targets)
    if isinstance(bases, Refusal):
        return bases
    # One row cannot tell its own effect from normal noise, or that behind a single yes or no.
    is_single = not has_dispersion(family, rows)
    has_residual = bool(is_single or family.is_normal_on_link)
    ordinary = Ordinary.of(factors)
    if refusal := ordinary.check_counts(list(map(np.bincount, rows.codes)), has_residual):
        return refusal
    sweep, overview = survey(in_memory(rows), model)
    plain = maximise(sweep, model, overview)
    if isinstance(plain, Separation):
        return plain

    bases = _in_units(bases, model, noise_unit(plain.model, overview, plain.coefficients))
    rows = in_working_columns(rows, bases)
    linear, border = _linearised(rows, plain)
    products = Sums.of(factors, linear, border).products(factors)
    start = ordinary.first_covariance(products, len(linear.y), has_residual, variance=1.0)
    if isinstance(start, Refusal):
        return start
    arrangement = _check_variation(model, rows) or arrange(factors, products.crossed)
    if isinstance(arrangement, Refusal):
        return arrangement

    start = start._replace(lengths=np.minimum(start.lengths, _WIDEST_START)).without(0)
    coefficients = plain.coefficients.copy()
    for one in plain.model.constants:
        if one.link.high == 1:  # a chance that has run to an end could not come back
            coefficients[one.start] = np.clip(coefficients[one.start], -_NEAR_END, _NEAR_END)
    if plain.model != model:  # at its limit, which the group effects may yet draw it from
        coefficients = np.append(coefficients, near_limit(rows))
    crossing = Crossing(model, rows, cells(factors, rows.codes), arrangement)
    units = natural_units(model, overview, coefficients)
    return LaplaceStart(spread, bases, crossing, start, coefficients, units)


def near_limit(rows: Rows) -> float:
    """On its link's scale, a last parameter that leaves the family hardly unlike its limit."""
    return float(np.log(10 * np.clip(rows.y.mean(), 1, 100)))


def _in_units(bases: Sequence[Array], model: Model, noise: float) -> tuple[Array, ...]:
    """So that an effect of 1 moves the main predictor by about the size of the noise."""
    pairs = zip(bases, model.targets, strict=True)
    return tuple(basis / np.where(np.array(targets) == MAIN, noise, 1) for basis, targets in pairs)


def _linearised(rows: Rows, plain: Maximum) -> tuple[Rows, Array]:
    """The rows of the linear model that IRLS would fit next, and their [X y].

    Each predictor that has group effects gets a copy of the rows, with only its own columns.
    """
    model, n = plain.model, len(rows.y)
    partials = model.partials(
        rows, model.etas(rows, plain.coefficients), up_to_second(model.grouped)
    )
    weights = [np.maximum(np.abs(partials[j, j]), _LEAST_WEIGHT) for j in model.grouped]
    if model.family.parameters:  # whose curvatures can pass through zero
        weights = [np.full(n, weight.mean()) for weight in weights]
    y = np.concatenate([partials[j,] / w for j, w in zip(model.grouped, weights, strict=True)])
    x = block_diag(*(model.predictors[j].columns(rows) for j in model.grouped))
    constant = np.ones((1 if model.family.outcome == "ordered" else 0, len(y)))
    codes = [np.tile(levels, len(weights)) for levels in rows.codes]
    z = list(
        map(np.hstack, zip(*(model.group_columns(rows, j) for j in model.grouped), strict=True))
    )
    return Rows(x, y, np.concatenate(weights), codes, z), np.vstack([x, constant, y])


def _check_variation(model: Model, rows: Rows) -> Refusal | None:
    """If each level's rows are all at one end of the scale, no variance is large enough."""
    above, below = model.family.limits(rows.response)
    if model.family.outcome == "ordered":
        below = rows.y < rows.y.max()
    for index, (factor, codes, z) in enumerate(zip(model.factors, rows.codes, rows.z, strict=True)):
        ups, downs = (np.bincount(codes, side, factor.levels) for side in (above, below))
        if not (ups * downs).any() and factor.levels > 1 and (np.ptp(z, axis=1) == 0).any():
            return Refusal("constant", index)
    return None
