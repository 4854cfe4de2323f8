"""What a pass over the rows finds for a model without group effects. Each summary merges."""

import functools
import operator
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.families import Family, Response
from regressax.model.model import Etas, Model, up_to_second, weighted_products
from regressax.model.rows import Rows

SAMPLE_ROWS = 2**16
_SAMPLE_CELLS = 2**22
_TILE_CELLS = 2**19


class Overview(NamedTuple):
    """The first pass."""

    rows: int
    has_offset: bool
    has_dispersion: bool
    pooled: Response | None
    sample: tuple[Rows, ...]
    """One row in every `stride`, on which to come near the estimates cheaply."""
    stride: int

    @classmethod
    def of(cls, family: Family, rows: Rows) -> "Overview":
        flags = bool(np.any(rows.offset)), has_dispersion(family, rows)
        return cls(len(rows.y), *flags, family.pooled(rows.response), (rows,), 1)._thinned()

    def merge(self, family: Family, other: "Overview") -> "Overview":
        stride, pooled = max(self.stride, other.stride), None
        if self.pooled and other.pooled:
            pairs = zip(self.pooled, other.pooled, strict=True)
            pooled = family.pooled(Response(*map(np.concatenate, pairs)))
        return Overview(
            self.rows + other.rows,
            self.has_offset or other.has_offset,
            self.has_dispersion or other.has_dispersion,
            pooled,
            self._sample_at(stride) + other._sample_at(stride),
            stride,
        )._thinned()

    def _sample_at(self, stride: int) -> tuple[Rows, ...]:
        """Rows are drawn at random, as a regular choice could follow the order of a design."""
        if stride == self.stride:
            return self.sample
        generator, share = np.random.default_rng(self.rows), self.stride / stride
        return tuple(
            rows.part(np.flatnonzero(generator.random(len(rows.y)) < share)) for rows in self.sample
        )

    def _thinned(self) -> "Overview":
        most = min(SAMPLE_ROWS, _SAMPLE_CELLS // max(len(self.sample[0].x), 1))
        stride = 2 ** (self.rows // most).bit_length()
        return self._replace(sample=self._sample_at(stride), stride=stride)


def has_dispersion(family: Family, rows: Rows) -> bool:
    """A single yes or no, or a rating, has the variance that its probabilities give it."""
    return family.outcome == "numbers" or family.is_quasi or bool(np.any(rows.trials > 1))


def pearson_residuals(model: Model, rows: Rows, etas: Etas) -> Array:
    """With the rows' weights. They are NaN for a family that does not state its variance."""
    family, own = model.family, model.own(etas)
    residuals = rows.y - rows.trials * family.mean(etas[0], own)
    variances = np.maximum(
        rows.trials * family.variance(etas[0], own, rows.trials), np.finfo(float).tiny
    )
    return residuals * np.sqrt(rows.weights) / np.sqrt(variances)


def pearson_sums(model: Model, rows: Rows, etas: Etas) -> tuple[float, float]:
    """Pearson's statistic, and how many rows it leaves out: see `Family.count_part`."""
    if (part := model.family.count_part(rows.response, etas[0], model.own(etas))) is None:
        return np.sum(pearson_residuals(model, rows, etas) ** 2), 0.0
    residuals, variances = part
    squares = residuals**2 / np.maximum(variances, np.finfo(float).eps)
    return float(np.sum(rows.weighted(squares))), float(np.sum(rows.weighted(rows.y == 0)))


def expected_weight(model: Model, rows: Rows, etas: Etas) -> Array | None:
    weight = model.family.expected_weight(rows.response, etas[0], model.own(etas), np)
    return None if weight is None else rows.weighted(weight)


class Totals(NamedTuple):
    """The likelihood at some coefficients, as sums over the rows."""

    objective: float
    """The log likelihood, less what no coefficient changes."""
    magnitude: float
    """The sum of its terms' sizes, which sets its rounding."""
    score: Array
    information: Array


class FinalTotals(NamedTuple):
    """What is needed only at the estimates."""

    log_likelihood: float
    kernel: float
    saturated: float
    pearson: float
    left_out: float
    """The rows that are not in Pearson's statistic."""
    information: Array
    """As R's errors take it."""


Measured = tuple[Totals, FinalTotals | None]


def added(first: Measured, second: Measured) -> Measured:
    totals = Totals(*map(operator.add, first[0], second[0]))
    if first[1] is None or second[1] is None:
        return totals, None
    return totals, FinalTotals(*map(operator.add, first[1], second[1]))


def measure(
    model: Model, coefficients: Array, is_final: bool, with_pearson: bool, rows: Rows
) -> Measured:
    """A block's totals, taken in tiles that stay in the processor's cache."""

    def of_tile(tile: Rows) -> Measured:
        etas = model.etas(tile, coefficients)
        kernel = model.kernel(tile, etas)
        constant = model.constant(tile, etas) if is_final or model.family.parameters else 0
        partials = model.partials(tile, etas, up_to_second(model.arguments))
        totals = Totals(
            kernel.sum() + (constant if model.family.parameters else 0),
            np.abs(kernel).sum(),
            model.score(tile, [partials[j,] for j in model.arguments]),
            model.information(tile, partials),
        )
        if not is_final:
            return totals, None
        return totals, FinalTotals(
            kernel.sum() + constant,
            kernel.sum(),
            float(np.sum(tile.weighted(model.family.saturated(tile.response, model.own(etas))))),
            *(pearson_sums(model, tile, etas) if with_pearson else (np.nan, 0.0)),
            _as_r_has_it(model, tile, etas, totals.information),
        )

    size = max(_TILE_CELLS // max(model.size, 8), 4 * model.size)
    starts = range(0, max(len(rows.y), 1), size)
    with np.errstate(all="ignore"):
        tiles = (rows.part(slice(start, start + size)) for start in starts)
        return functools.reduce(added, map(of_tile, tiles))


def _as_r_has_it(model: Model, rows: Rows, etas: Etas, observed: Array) -> Array:
    """`glm` and `glm.nb` take the expected information. With more formulas, glmmTMB does not."""
    if len(model.widths) > 1 or (weight := expected_weight(model, rows, etas)) is None:
        return observed
    main, x = model.main.coefficients, model.main.columns(rows)
    information = observed.copy()
    information[main] = information[:, main] = 0
    information[main, main] = weighted_products(x, weight, x)
    return information
