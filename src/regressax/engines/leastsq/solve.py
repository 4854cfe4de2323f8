"""Rank, coefficients and residuals from the triangular factor. Nothing here grows with the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from regressax.arrays import Array
from regressax.errors import RegressaxError

from .triangle import Triangle

# A column is aliased when earlier ones leave less than this share of its spread unexplained.
MEASURED = 1e-7  # R's tolerance, for a variable alone: a file may hold as few as seven digits
COMPUTED = 1e-10  # for products and powers, which we compute in full precision
# It is also aliased when rounding could account for what is left, however large its offset.
ROUNDING = 1e-14
FLOAT32_CONDITION = 100
_LARGEST = 1e150


def invert(r: Array) -> Array:
    # Not solve_triangular: that wakes BLAS's threads, which then spin while our kernels run.
    # Inverting the transpose makes `r @ inverse`, the order it is used in, the accurate product.
    return lapack.dtrtri(r.T, lower=True)[0].T if r.size else r


def orthogonalise(rows: Array, tolerance: Array) -> tuple[Array, Array, Array]:
    """The columns that are not aliased, with their Q and R. Of collinear ones the later goes.

    `rows` is laid out as `Triangle.rows`: all but the first are centred.
    """
    size = np.linalg.norm(rows, axis=0)
    floor = np.maximum(tolerance * np.linalg.norm(rows[1:], axis=0), ROUNDING * size)
    q, r = np.linalg.qr(rows)
    clear = np.abs(np.diag(r)) > floor
    if clear.all() and (ROUNDING * size @ np.abs(invert(r)) < 1).all():
        return np.arange(len(r)), q, r

    kept: list[int] = []
    basis, inverse = np.zeros_like(q.T), np.zeros_like(r)
    for j, column in enumerate(rows.T):
        k, along = len(kept), np.zeros(len(kept))
        for _ in range(2):  # Gram-Schmidt is orthogonal to working precision after two sweeps
            along += (step := basis[:k] @ column)
            column = column - step @ basis[:k]
        left, slopes = np.linalg.norm(column), inverse[:k, :k] @ along
        if left > max(floor[j], ROUNDING * (size[j] + np.abs(slopes) @ size[kept])):
            basis[k], inverse[:k, k], inverse[k, k] = column / left, -slopes / left, 1 / left
            kept.append(j)
    return np.array(kept, dtype=int), *np.linalg.qr(rows[:, kept])


@dataclass(frozen=True, eq=False)
class Solution:
    """A least-squares solution, with `X[:, kept] = Q r` for an orthonormal Q, never formed."""

    triangle: Triangle
    nobs: int
    tolerance: Array
    kept: Array
    q: Array
    """Q's counterpart for `triangle.rows`."""
    r: Array

    @property
    def width(self) -> int:
        return len(self.tolerance)

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def df_residual(self) -> int:
        return self.nobs - self.rank

    @cached_property
    def aliased(self) -> Array:
        aliased = np.ones(self.width, dtype=bool)
        aliased[self.kept] = False
        return aliased

    @cached_property
    def effects(self) -> Array:
        """The response along each column of Q."""
        effects: Array = self.triangle.rows[:, -1] @ self.q
        return effects

    @cached_property
    def unexplained(self) -> Array:
        residual: Array = self.triangle.rows[:, -1] - self.q @ self.effects
        return residual

    @property
    def rss(self) -> float:
        return float(self.unexplained @ self.unexplained) if self.df_residual else 0.0

    @property
    def sigma(self) -> float:
        return float(np.sqrt(self.rss / self.df_residual)) if self.df_residual else np.nan

    @property
    def is_perfect(self) -> bool:
        """Whether rounding could account for all that is left of the response."""
        size = np.linalg.norm(self.triangle.rows, axis=0)
        return bool(
            self.rss**0.5 <= ROUNDING / 10 * (size[-1] + size[:-1] @ np.abs(self.coefficients))
        )

    @cached_property
    def to_coefficients(self) -> Array:
        """The map from effects to coefficients, with zeros for the aliased ones."""
        inverse = np.zeros((self.width, self.rank))
        inverse[self.kept] = invert(self.r)
        return inverse

    @cached_property
    def coefficients(self) -> Array:
        return self.coefficients_at(self.effects)

    def coefficients_at(self, effects: Array) -> Array:
        coefficients = np.zeros(self.width)
        if self.rank:
            coefficients[self.kept] = blas.dtrsv(self.r, effects)
        return coefficients

    @cached_property
    def null_space(self) -> Array:
        """One column per aliased coefficient: a change that moves no fitted value."""
        if self.rank == self.width:
            return np.zeros((self.width, 0))
        rows = self.triangle.rows[:, :-1]
        null: Array = -self.to_coefficients @ (self.q.T @ rows[:, self.aliased])
        # Clear the entries that are only rounding, so that exact zeros can be relied on.
        spread = np.linalg.norm(rows[1:], axis=0)
        size = np.linalg.norm(rows, axis=0)
        scale = np.where(spread > ROUNDING * size, spread, size)
        noise = MEASURED / 10 * spread[self.aliased] + ROUNDING * size[self.aliased]
        null[np.abs(null) * scale[:, None] <= noise] = 0
        null[self.aliased] = np.eye(self.width - self.rank)
        return null

    def beyond(self, columns: Sequence[int], change: Array | None = None) -> Array:
        """An orthonormal basis, in Q's coordinates, of what is lost when some columns are dropped.

        `change` maps the coefficients to those of another coding, which `columns` then refer to.
        """
        pick = (np.eye(self.width) if change is None else change)[list(columns)]
        tests = pick @ self.to_coefficients
        if self.aliased.any():  # only combinations that no aliased column can stand in for count
            size = np.linalg.norm(self.triangle.rows[:, :-1], axis=0)
            size = np.where(size, size, 1)
            null = self.null_space / np.linalg.norm(self.null_space * size[:, None], axis=0)
            scale = 1 / np.linalg.norm(pick / size, axis=1)[:, None]
            left, singular, _ = np.linalg.svd(scale * pick @ null)
            tests = left[:, np.count_nonzero(singular > MEASURED / 100) :].T @ (scale * tests)
        return np.linalg.qr(tests.T).Q

    def basis_rows(self, columns: Array) -> Array:
        """Some rows of Q, one column to a row, before weighting."""
        return self._basis_rows(columns - self.triangle.shift[1:-1, None])

    def _basis_rows(self, shifted: Array) -> Array:
        # What the shift left of the means is kept apart: added to a large shift, it would round.
        first = self.triangle.r[0]
        q = self.to_coefficients.T @ shifted
        q += ((self.q[0] - first[1:-1] @ self.to_coefficients) / first[0])[:, None]
        return q

    def project(self, columns: Array, y: Array) -> tuple[Array, Array]:
        """The same, with the rows' residuals."""
        shift, first = self.triangle.shift[1:], self.triangle.r[0]
        shifted = columns - shift[:-1, None]
        at_shift = (self.unexplained[0] - first[-1] + first[1:-1] @ self.coefficients) / first[0]
        return self._basis_rows(shifted), y - shift[-1] - self.coefficients @ shifted + at_shift


def solve(triangle: Triangle, nobs: int, tolerance: Array) -> Solution:
    rows = triangle.rows
    size = np.abs(rows).max(axis=0)
    if not ((size < _LARGEST) & ((size > 1 / _LARGEST) | (size == 0))).all():
        raise RegressaxError(
            "A column's values are too large or too small to square in floating point (beyond "
            "1e150 or 1e-150). Change its unit, or take its logarithm."
        )
    kept, q, r = orthogonalise(rows[:, :-1], tolerance)
    return Solution(triangle, nobs, tolerance, kept[:nobs], q[:, :nobs], r[:nobs, :nobs])


def require_float32_accuracy(triangle: Triangle, intercept: bool) -> None:
    """Refuse a design on which single precision cannot promise five digits."""
    rows = triangle.rows[1:, 1:] if intercept else triangle.rows
    size = np.linalg.norm(rows, axis=0)
    if not size.all() or np.linalg.cond(rows / size) > FLOAT32_CONDITION:
        raise RegressaxError(
            "This design is too close to collinear, or fits too closely, for float32 to give five "
            "digits. Centre the variables in powers and interactions and drop redundant terms, or "
            "pass precision='float64' and device='cpu'."
        )
