"""Check that the data identify the variances, and say where the search for them starts.

The checks and the moment estimates of `identify.py` are for the ordinary columns. A smooth needs no
check, as its penalty makes it straight wherever the data cannot tell it from other terms.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, spans
from regressax.model.rows import GroupingFactor, Refusal, block_sizes

from .covariance import RelativeCovariance
from .identify import check_counts, check_moments, find_moments, first_root, level_errors
from .products import Products, Tally
from .smoothing import Smoothing

_EPSILON = float(np.finfo(float).eps)


class Ordinary(NamedTuple):
    """The columns of some factors that have variances of their own."""

    every: Sequence[GroupingFactor]
    columns: dict[int, Array]
    """For each factor that has any."""
    blocks: dict[int, list[int]]

    @classmethod
    def of(cls, factors: Sequence[GroupingFactor]) -> "Ordinary":
        columns, blocks = {}, {}
        for i, factor in enumerate(factors):
            if (is_ordinary := factor.is_ordinary).any():
                columns[i] = np.flatnonzero(is_ordinary)
                blocks[i] = [b for b, s in enumerate(spans(factor.blocks)) if is_ordinary[s.start]]
        return cls(factors, columns, blocks)

    @property
    def factors(self) -> list[GroupingFactor]:
        return [
            GroupingFactor(self.every[i].levels, tuple(self.every[i].blocks[b] for b in blocks))
            for i, blocks in self.blocks.items()
        ]

    def check_counts(self, rows_per_level: Sequence[Array], has_residual: bool) -> Refusal | None:
        counts = [rows_per_level[i] for i in self.columns]
        refusal = check_counts(self.factors, counts, has_residual)
        return refusal and self._blamed(refusal)

    def first_covariance(
        self, products: Products, rows: int, has_residual: bool, variance: float | None
    ) -> RelativeCovariance | Refusal:
        """`variance` is the residual's, if that is known."""
        if all(factor.is_ordinary.all() for factor in self.every):
            return self._by_moments(products, rows, has_residual, variance)
        information = np.concatenate([own.mean(axis=0).diagonal() for own in products.own])
        smoothing = Smoothing.first(self.every, information)
        errors = np.maximum(np.where(information > 0, information, 1) ** -0.5, smoothing.flat)
        root, is_ordinary = np.zeros((len(errors), len(errors))), ~smoothing.columns
        if self.columns:
            found = self._by_moments(self._part(products), rows, has_residual, variance)
            if isinstance(found, Refusal):
                return found
            root[np.ix_(is_ordinary, is_ordinary)], errors[is_ordinary] = found.root, found.errors
        return RelativeCovariance.of(block_sizes(self.every), root, errors, smoothing)

    def _by_moments(
        self, products: Products, rows: int, has_residual: bool, variance: float | None
    ) -> RelativeCovariance | Refusal:
        factors = self.factors
        moments = find_moments(factors, products, rows)
        if refusal := check_moments(factors, moments, has_residual):
            return self._blamed(refusal)
        if variance is None and moments.observed[-1] <= 10 * _EPSILON * products.corner[-1, -1]:
            return Refusal("exact")
        blocks, errors = block_sizes(factors), level_errors(products.own)
        return RelativeCovariance.of(blocks, first_root(blocks, moments, errors, variance), errors)

    def _part(self, products: Products) -> Products:
        columns = self.columns
        crossed = dict(zip(combinations(range(len(self.every)), 2), products.crossed, strict=True))
        return Products(
            tuple(products.own[i][:, own[:, None], own] for i, own in columns.items()),
            tuple(
                Tally(crossed[i, j].keys, crossed[i, j].sums[:, columns[i][:, None], columns[j]])
                for i, j in combinations(columns, 2)
            ),
            tuple(products.border[i][:, own] for i, own in columns.items()),
            products.corner,
        )

    def _blamed(self, refusal: Refusal) -> Refusal:
        """With the factors and blocks numbered as among all of them."""

        def place(factor: int, block: int) -> tuple[int, int]:
            number = list(self.blocks)[factor]
            return number, self.blocks[number][block]

        others = tuple(place(*other) for other in refusal.others)
        return Refusal(refusal.cause, *place(refusal.factor, refusal.block), others)
