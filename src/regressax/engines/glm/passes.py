"""What a pass over the rows finds for a generalised linear model. Each summary merges."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.families.base import Own
from regressax.families.discrete import Discrete, Slopes

from .cases import Cases, bordered, joined, own_slopes_of, slopes_of, squares, weighted

SAMPLE_ROWS = 2**16
_SAMPLE_CELLS = 2**22
_TILE_CELLS = 2**19


class Overview(NamedTuple):
    """The first pass."""

    rows: int
    reach: Array
    """The largest size of each column."""
    has_offset: bool
    pooled: Any
    sample: tuple[Cases, ...]
    """Every `stride`th row, on which to come near the estimates cheaply."""
    stride: int

    @classmethod
    def of(cls, family: Discrete, cases: Cases) -> "Overview":
        reach = np.maximum(cases.x.max(axis=1, initial=0), -cases.x.min(axis=1, initial=0))
        pooled, rows = family.pooled(cases.response), len(cases.response.y)
        return cls(rows, reach, bool(np.any(cases.offset)), pooled, (cases,), 1)._thinned()

    def merge(self, family: Discrete, other: "Overview") -> "Overview":
        stride = max(self.stride, other.stride)
        return Overview(
            self.rows + other.rows,
            np.maximum(self.reach, other.reach),
            self.has_offset or other.has_offset,
            family.pooled(joined(self.pooled, other.pooled)),
            self._sample_at(stride) + other._sample_at(stride),
            stride,
        )._thinned()

    def _sample_at(self, stride: int) -> tuple[Cases, ...]:
        """Rows are drawn at random, as a regular choice could follow the order of a design."""
        if stride == self.stride:
            return self.sample
        generator, kept = np.random.default_rng(self.rows), []
        for cases in self.sample:
            chosen = generator.random(len(cases.response.y)) < self.stride / stride
            kept.append(cases.part(np.flatnonzero(chosen)))
        return tuple(kept)

    def _thinned(self) -> "Overview":
        most = min(SAMPLE_ROWS, _SAMPLE_CELLS // max(len(self.reach), 1))
        stride = 2 ** (self.rows // most).bit_length()
        return self._replace(sample=self._sample_at(stride), stride=stride)


def first_equations(family: Discrete, cases: Cases) -> Array:
    """[X'WX X'Wz] for a least-squares fit to the responses themselves, on the scale of the link."""
    eta = family.first_guess(cases.response)
    weight = slopes_of(family, cases.response, eta, {}, np).weight
    return np.column_stack([squares(cases.x, weight), cases.x @ (weight * (eta - cases.offset))])


class Totals(NamedTuple):
    """The likelihood at some parameters, as sums over the rows."""

    objective: float
    """The log likelihood, less what no parameter changes."""
    magnitude: float
    """The sum of its terms' sizes, which sets its rounding."""
    gradient: Array
    information: Array


class Summary(NamedTuple):
    """What is needed only at the estimates."""

    log_likelihood: float
    kernel: float
    saturated: float
    pearson: float
    excess: float
    """For counts, the sum of (y - mu)^2 - y: twice the score for leaving Poisson's variance."""
    mean_squares: float
    """For counts, the sum of mu^2: twice the information for that."""
    information: Array
    """As R's errors take it."""


def added(
    first: tuple[Totals, Summary | None], second: tuple[Totals, Summary | None]
) -> tuple[Totals, Summary | None]:
    totals = Totals(*map(operator.add, first[0], second[0]))
    if first[1] is None or second[1] is None:
        return totals, None
    return totals, Summary(*map(operator.add, first[1], second[1]))


def measure(
    family: Discrete, parameters: Array, in_full: bool, cases: Cases
) -> tuple[Totals, Summary | None]:
    """A block's totals, taken in tiles that stay in the processor's cache."""
    size = max(_TILE_CELLS // max(len(parameters), 8), 4 * len(parameters))
    starts = range(0, max(len(cases.response.y), 1), size)
    tiles = (cases.part(slice(start, start + size)) for start in starts)
    with np.errstate(all="ignore"):
        return functools.reduce(added, (_tile(family, parameters, in_full, t) for t in tiles))


def _tile(
    family: Discrete, parameters: Array, in_full: bool, cases: Cases
) -> tuple[Totals, Summary | None]:
    x = cases.x
    response = cases.response
    eta, own = cases.predictor(family, parameters)
    kernel = weighted(response, family.kernel(response, eta, own, np))
    slopes = slopes_of(family, response, eta, own, np)
    gradient = np.dot(x, slopes.score)
    information = squares(x, slopes.weight)
    terms = kernel
    if len(parameters) > len(x):
        own_slopes = own_slopes_of(family, response, eta, own, np)
        gradient = np.concatenate([gradient, own_slopes.of_density.sum(axis=1)])
        corner = family.own_information(response, eta, own)
        information = bordered(information, -x @ own_slopes.of_score.T, corner)
        terms = kernel + weighted(response, family.constant(response, own, np))
    totals = Totals(terms.sum(), np.abs(kernel).sum(), gradient, information)
    if not in_full:
        return totals, None
    return totals, _summary(family, cases, eta, own, kernel, slopes, information)


def _summary(
    family: Discrete,
    cases: Cases,
    eta: Array,
    own: Own,
    kernel: Array,
    slopes: Slopes,
    information: Array,
) -> Summary:
    response, p = cases.response, len(cases.x)

    def total(values: Array) -> float:
        return float(np.sum(weighted(response, values)))

    weight = slopes.weight
    if (expected := family.expected_weight(response, eta, own, np)) is not None:
        weight = weighted(response, expected)
        unrelated = np.zeros_like(information[:p, p:])
        information = bordered(squares(cases.x, weight), unrelated, information[p:, p:])
    if family.outcome == "ordered":
        pearson = total(np.expm1(-kernel / response.weights))
    else:
        pearson = np.sum(slopes.score**2 / weight, where=weight > 0)
    excess = mean_squares = 0.0
    if family.outcome == "numbers":
        mean = family.mean(eta, own)
        excess = total((response.y - mean) ** 2 - response.y)
        mean_squares = total(mean**2)
    log_likelihood = kernel.sum() + total(family.constant(response, own, np))
    saturated = total(family.saturated(response, own))
    return Summary(
        log_likelihood, kernel.sum(), saturated, pearson, excess, mean_squares, information
    )
