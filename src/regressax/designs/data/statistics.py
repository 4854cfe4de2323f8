"""Exact summaries of a column of numbers that is only ever seen a block at a time."""

import math
import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from regressax.arrays import Array

from .source import Pass, Source
from .table import Table

T = TypeVar("T")

_SKETCH = 512


class Moments(NamedTuple):
    n: int = 0
    mean: float = 0.0
    squares: float = 0.0
    """The sum of squared deviations from the mean."""
    low: float = math.inf
    high: float = -math.inf

    @classmethod
    def of(cls, values: Array) -> "Moments":
        if not len(values):
            return cls()
        low, high = float(values.min()), float(values.max())
        with np.errstate(all="ignore"):
            mean = low if low == high else float(values.sum()) / len(values)
            deviations = values - mean
            squares = float(np.einsum("i,i", deviations, deviations))
        return cls(len(values), mean, squares, low, high)

    def merge(self, other: "Moments") -> "Moments":
        if not (self.n and other.n):
            return self if self.n else other
        n, gap = self.n + other.n, other.mean - self.mean
        return Moments(
            n,
            self.mean + gap * other.n / n,
            self.squares + other.squares + gap * gap * self.n * other.n / n,
            min(self.low, other.low),
            max(self.high, other.high),
        )

    @property
    def sd(self) -> float:
        return math.sqrt(self.squares / (self.n - 1)) if self.n > 1 else 0.0

    @property
    def is_binary(self) -> bool:
        """At most two distinct values: only then does the variance reach its upper bound."""
        bound = self.n * (self.mean - self.low) * (self.high - self.mean)
        return math.isclose(self.squares, bound, rel_tol=1e-9)

    @property
    def is_zero_or_one(self) -> bool:
        return self.is_binary and {self.low, self.high} <= {0, 1}


@dataclass(frozen=True)
class Numbers:
    """Finite numbers drawn from every block of a source."""

    source: Source
    extract: Callable[[Table], Array]
    columns: Collection[str] | None
    doing: str

    def reduce(self, summarise: Callable[[Array], T], merge: Callable[[T, T], T]) -> T:
        extract = self.extract  # workers need this, and not the whole source
        return self.source.reduce(
            Pass(self.doing, lambda table: summarise(extract(table)), merge, self.columns)
        )

    def map(self, function: Callable[[Array], Array]) -> "Numbers":
        extract = self.extract
        return replace(self, extract=lambda table: function(extract(table)))

    def moments(self) -> Moments:
        return self.reduce(Moments.of, Moments.merge)

    def median(self) -> float:
        return float(self.quantiles([0.5])[0])

    def quantiles(self, probabilities: Sequence[float] | Array) -> Array:
        """R's default quantiles, exactly, holding about 1% of the values for each.

        One pass keeps every so-manyth value of each sorted block, which brackets any rank.
        A second counts what lies below each bracket and collects what lies inside.
        """
        sketches = self.reduce(lambda values: [_sketch(values)], operator.add)
        n = sum(size for _, _, size in sketches)
        marks = np.concatenate([kept for kept, _, _ in sketches])
        if not n or not len(probabilities):
            return np.full(len(probabilities), np.nan)
        if len(marks) == n:
            return np.quantile(marks, probabilities)

        order = np.argsort(marks)
        covered = np.cumsum(np.concatenate([np.full(len(k), s) for k, s, _ in sketches])[order])
        marks = np.concatenate([[-np.inf], marks[order], [np.inf]])
        slack = sum(stride for _, stride, _ in sketches)
        ranks = np.asarray(probabilities) * (n - 1)
        lows = marks[np.searchsorted(covered, ranks - slack)]
        highs = marks[np.searchsorted(covered, ranks + 2) + 1]
        brackets = self.reduce(
            lambda values: [[_bracket(values, a, b)] for a, b in zip(lows, highs, strict=True)],
            lambda left, right: [a + b for a, b in zip(left, right, strict=True)],
        )
        return np.array([_select(parts, rank) for parts, rank in zip(brackets, ranks, strict=True)])


def _sketch(values: Array) -> tuple[Array, int, int]:
    stride = max(1, len(values) // _SKETCH)
    return np.sort(values)[stride - 1 :: stride].copy(), stride, len(values)


def _bracket(values: Array, low: float, high: float) -> tuple[int, Array, Array]:
    inside, counts = np.unique(values[(values >= low) & (values <= high)], return_counts=True)
    return int(np.count_nonzero(values < low)), inside, counts


def _select(parts: list[tuple[int, Array, Array]], rank: float) -> float:
    below, values, counts = zip(*parts, strict=True)
    inside = np.concatenate(values)
    order = np.argsort(inside)
    reached = sum(below) + np.cumsum(np.concatenate(counts)[order])
    low, high = inside[order][
        np.searchsorted(reached, [math.floor(rank), math.ceil(rank)], "right")
    ]
    return float(low + (rank % 1) * (high - low))
