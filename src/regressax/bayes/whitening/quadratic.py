"""On the host: the normal posterior of the coefficients and effects under a quadratic likelihood.

The quadratic is held as the cross-products of `[Z X y]`, times a weight. The largest factor is
block-diagonal, and is integrated out first. What is left is dense.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from regressax.arrays import Array
from regressax.bayes.gaussian.expectation_propagation import Sites
from regressax.engines.penalised.algebra import (
    dense,
    diagonal_blocks,
    inverse_root,
    inverse_roots,
    times,
)
from regressax.engines.penalised.products import Products
from regressax.model.rows import GroupingFactor, spans

_SMALL_LINK = 2**16


def smallest_first(factors: Sequence[GroupingFactor]) -> list[int]:
    return sorted(range(len(factors)), key=lambda i: factors[i].levels * factors[i].width)


class Solved(NamedTuple):
    sites: Sites
    """The priors' normal approximation, as a matrix and a vector over the working coefficients."""
    w: Array
    effects: dict[int, Array]
    """By factor, levels by effects."""
    precisions: dict[int, Array]
    """By factor, (levels, q, q): what the data say of each level."""
    penalised: float
    """The weighted residual sum of squares, plus the squares of the spherical effects."""


@dataclass(frozen=True, eq=False)
class Quadratic:
    factors: Sequence[GroupingFactor]
    products: Products

    @cached_property
    def order(self) -> list[int]:
        return smallest_first(self.factors)

    @cached_property
    def spans(self) -> dict[int, slice]:
        """Of each smaller factor's effects among them all."""
        smaller = self.order[:-1]
        sizes = (self.factors[i].levels * self.factors[i].width for i in smaller)
        return dict(zip(smaller, spans(sizes), strict=True))

    @property
    def size(self) -> int:
        """How many effects the smaller factors have."""
        return max((span.stop for span in self.spans.values()), default=0)

    def between(self, first: int, second: int) -> sparse.coo_array:
        """Z'Z between two factors, or of one with itself."""
        if first > second:
            return self.between(second, first).T
        a, b = self.factors[first], self.factors[second]
        if first == second:
            rows = columns = np.arange(a.levels)
            sums = self.products.own[first]
        else:
            pair = list(combinations(range(len(self.factors)), 2)).index((first, second))
            keys, sums = self.products.crossed[pair]
            rows, columns = np.divmod(keys, b.levels)
        starts = np.searchsorted(rows, np.arange(a.levels + 1))
        shape = (a.levels * a.width, b.levels * b.width)
        return sparse.bsr_array((sums, columns, starts), shape=shape).tocoo()

    @cached_property
    def link(self) -> sparse.coo_array:
        """The largest factor's effects by the others'."""
        return sparse.hstack([self.between(self.order[-1], i) for i in self.spans], "coo")

    @cached_property
    def among_smaller(self) -> sparse.coo_array:
        return sparse.block_array(
            [[self.between(i, j) for j in self.spans] for i in self.spans]
        ).tocoo()

    def border(self, factor: int) -> Array:
        return self.products.border[factor].reshape(-1, len(self.products.corner))

    @cached_property
    def rest(self) -> Array:
        """The cross-products of the smaller factors, the coefficients and the response."""
        if not self.spans:
            return self.products.corner
        border = np.vstack([self.border(i) for i in self.spans])
        return np.block([[self.among_smaller.toarray(), border], [border.T, self.products.corner]])

    @cached_property
    def across(self) -> Array | sparse.csr_array:
        """Those of the largest factor with all of these."""
        border = self.border(self.order[-1])
        if not self.spans:
            return border
        if np.prod(self.link.shape) <= _SMALL_LINK:
            return np.hstack([self.link.toarray(), border])
        return sparse.hstack([self.link, sparse.coo_array(border)], "csr")

    def whitener(self, root: Array, weight: float) -> Array:
        """`L^-1 T'` for each level of the largest factor, where `L L' = I + weight T'Z'Z T`."""
        precision = weight * root.T @ self.products.own[self.order[-1]] @ root
        return inverse_roots(precision + np.eye(len(root))) @ root.T

    def without_largest(self, roots: Sequence[Array], weight: float) -> Array:
        """`rest`, with its weight, once the largest factor is integrated out."""
        if not self.factors:
            return weight * self.rest
        taken = times(weight * self.whitener(roots[self.order[-1]], weight), self.across)
        return weight * self.rest - dense(taken.T @ taken)

    def solve(
        self, roots: Sequence[Array], weight: float, match_priors: Callable[[Array, Array], Sites]
    ) -> Solved:
        """`match_priors` is given the coefficients' marginal precision and pull from the data."""
        reduced, size = self.without_largest(roots, weight), self.size

        def scaled(matrix: Array, transposed: bool = True) -> Array:
            """`T'`, or `T`, of each smaller factor's levels times the rows of a matrix."""
            parts = [
                times(roots[i].T if transposed else roots[i], matrix[s])
                for i, s in self.spans.items()
            ]
            return np.vstack([matrix[:0], *parts])

        inverse = inverse_root(scaled(scaled(reduced[:size, :size]).T) + np.eye(size))
        taken = inverse @ scaled(reduced[:size, size:])
        marginal = reduced[size:, size:] - taken.T @ taken
        sites = match_priors(marginal[:-1, :-1], marginal[:-1, -1])
        w = np.linalg.solve(marginal[:-1, :-1] + sites.precision, marginal[:-1, -1] + sites.linear)

        contrast = np.append(-w, 1)
        smaller = scaled((taken @ contrast @ inverse)[:, None], transposed=False)[:, 0]
        effects, precisions = {}, {}
        for i, span in self.spans.items():
            effects[i] = smaller[span].reshape(-1, self.factors[i].width)
            precisions[i] = diagonal_blocks(reduced[span, span], self.factors[i].width)
        for i in self.order[-1:]:
            whitener = self.whitener(roots[i], weight)
            pull = weight * (self.across @ np.append(-smaller, contrast))[:, None]
            effects[i] = times(whitener.mT, times(whitener, pull)).reshape(len(whitener), -1)
            precisions[i] = weight * self.products.own[i]
        return Solved(sites, w, effects, precisions, float(contrast @ marginal @ contrast))
