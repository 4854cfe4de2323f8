"""On the host: the normal posterior of the coefficients and effects under a quadratic likelihood.

The log likelihood is `-weight |y - X w - Z b|^2 / 2`, held as the cross-products of `[Z X y]`. The
effects of each level have the covariance `T T'`. Integrating them out (Bates et al., 2015) by the
penalised system `M = weight T'Z'Z T + I` leaves a quadratic in `w` alone, with the matrix

    S = [X y]'V^-1 [X y],    where V = I + weight Z T T'Z'.

Under a normal prior on `w`, with precision `P` and linear term `h`, its posterior precision is
`C = weight S_XX + P`. With `c = [-w 1]` at its mean, the log of the integral over both is

    -(weight c'S c + w'P w - 2 h'w + log |M| + log |C|) / 2.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.engines.penalised.algebra import block_diagonal, inverse_root, log_determinant
from regressax.engines.penalised.covariance import by_factor
from regressax.engines.penalised.layout import Arrangement, Gram
from regressax.engines.penalised.products import Products
from regressax.engines.penalised.system import PenalisedSystem, eliminate
from regressax.engines.penalised.traces import summed_precisions


class NormalPrior(NamedTuple):
    precision: Array
    linear: Array

    def log_density(self, w: Array) -> float:
        """Up to a constant."""
        return float(w @ (self.linear - self.precision @ w / 2))


class Quadratic(NamedTuple):
    arrangement: Arrangement | None
    gram: Gram | None
    """`Z'Z`. Both are None in a model without groups."""
    border: Array
    """`Z'[X y]`."""
    corner: Array
    """`[X y]'[X y]`."""

    @classmethod
    def of(cls, arrangement: Arrangement | None, products: Products) -> "Quadratic":
        if arrangement is None:
            return cls(None, None, products.corner[:0], products.corner)
        gram = arrangement.gram(products.own, [tally.sums for tally in products.crossed])
        return cls(arrangement, gram, arrangement.stacked(products.border), products.corner)

    def without_effects(self, roots: Sequence[Array], weight: float) -> "Marginal":
        """`roots` has each factor's `T`."""
        if self.arrangement is None or self.gram is None:
            return Marginal(self, weight, None, self.border, self.border, self.corner)
        root = np.sqrt(weight) * block_diagonal(roots)
        system = eliminate(self.arrangement.layout, self.gram, root)
        spherical, effects = system.solve(self.border)
        scores = self.border - self.gram.times(effects)
        # As a penalised sum of squares, S is stationary in the effects and forgives their rounding.
        squares = self.corner - effects.T @ (self.border + scores) + spherical.T @ spherical
        return Marginal(self, weight, system, effects, scores, squares)


class Marginal(NamedTuple):
    """The quadratic with the group effects integrated out."""

    quadratic: Quadratic
    weight: float
    system: PenalisedSystem | None
    effects: Array
    """Those that fit each column of `[X y]`."""
    scores: Array
    """`Z'V^-1 [X y]`."""
    squares: Array
    """`S`."""


@dataclass(frozen=True, eq=False)
class NormalPosterior:
    marginal: Marginal
    prior: NormalPrior

    @cached_property
    def root(self) -> Array:
        """Of the covariance of `w`, `C^-1`."""
        precision = self.marginal.weight * self.marginal.squares[:-1, :-1] + self.prior.precision
        return inverse_root(precision).T

    @cached_property
    def w(self) -> Array:
        pull = self.marginal.weight * self.marginal.squares[:-1, -1] + self.prior.linear
        return self.root @ (pull @ self.root)

    @property
    def contrast(self) -> Array:
        """`c`."""
        return np.append(-self.w, 1)

    @property
    def effects(self) -> list[Array]:
        """Their mean, for each factor as columns by levels."""
        arrangement, stacked = self.marginal.quadratic.arrangement, self.marginal.effects
        return [b.T for b in arrangement.unstacked(stacked @ self.contrast)] if arrangement else []

    @property
    def log_fit(self) -> float:
        """The log likelihood and the effects' log prior, at their mean and up to constants."""
        return -self.marginal.weight * (self.contrast @ self.marginal.squares @ self.contrast) / 2

    @property
    def log_volume(self) -> float:
        system = self.marginal.system
        return -(log_determinant(self.root) + (system.log_determinant() if system else 0)) / 2

    @property
    def log_integral(self) -> float:
        return self.log_fit + self.prior.log_density(self.w) + self.log_volume

    def slopes(self) -> tuple[Array, float]:
        """Of `log_integral`: in `weight T T'` over all the factors' columns, and in log weight.

        With `H = Z'V^-1 [X C^-1/2, y - X w]` and `Q = Z'V^-1 Z`, the first is the sum over the
        levels of their blocks of `(weight H H' - Q) / 2`.
        """
        _, weight, system, _, scores, squares = self.marginal
        in_weight = self.log_fit - weight * np.sum(squares[:-1, :-1] @ self.root * self.root) / 2
        if system is None:
            return np.zeros((0, 0)), in_weight
        h = np.column_stack([scores[:, :-1] @ self.root, scores @ self.contrast])
        by_level = (segment.of(h) for segment in system.layout.segments)
        explained = by_factor(system.layout, [np.einsum("lic,ljc->ij", h, h) for h in by_level])
        return (weight * explained - summed_precisions(system)) / 2, in_weight

    def row_variances(self, x: Array, codes: Sequence[Array], z: Sequence[Array]) -> Array:
        """Of `x'w + z'b` in each of some rows."""
        quadratic, weight, system, effects, *_ = self.marginal
        given_w = 0.0
        if system and (arrangement := quadratic.arrangement):
            slots = [slot[levels] for slot, levels in zip(arrangement.slots, codes, strict=True)]
            given_w = np.maximum(system.row_variances(slots, z), 0) / weight
            shifts = arrangement.unstacked(effects[:, :-1])
            for shift, levels, columns in zip(shifts, codes, z, strict=True):
                x = x - np.einsum("nqp,qn->pn", shift[levels], columns)
        return given_w + ((self.root.T @ x) ** 2).sum(axis=0)
