"""Degrees of freedom, which in clustered and mixed fits differ from one estimate to the next.

An estimate is a linear combination of a fit's own coordinates, and its weights are its loadings.
Satterthwaite's idea is to match its estimated variance `v` to a scaled chi-squared variable:

    df = 2 E[v]^2 / Var[v]
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from regressax.arrays import Array

_BLOCK_CELLS = 2**22


class Reference(NamedTuple):
    """Wald's F times `shrink` follows an F distribution with `df` in its denominator."""

    df: float
    shrink: float = 1.0


class Freedom(Protocol):
    def each(self, loadings: Array) -> Array:
        """The degrees of freedom of each row of loadings."""

    def joint(self, loadings: Array) -> Reference:
        """For the test that some independent rows are all zero."""

    def describe(self) -> str:
        """As in "confidence intervals ..."."""


@dataclass(frozen=True)
class Fixed:
    """The same for every estimate. Infinitely many make t tests z tests."""

    df: float

    def each(self, loadings: Array) -> Array:
        return np.full(len(loadings), float(self.df))

    def joint(self, loadings: Array) -> Reference:
        return Reference(self.df)

    def describe(self) -> str:
        if np.isinf(self.df):
            return "from the normal approximation"
        return f"on {self.df:.0f} degrees of freedom"


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    """Of a mixed model, whose covariance `V` depends on variance parameters `theta`.

    By the delta method, `Var[l'Vl] = g'Ag`, where `g_k = l' (dV/dtheta_k) l` and `A` is the
    covariance of `theta`. For `each`, the arrays may have a first axis of fits.
    """

    covariance: Array
    """`V`."""
    derivatives: Array
    """`dV/dtheta`, parameters first."""
    parameter_covariance: Array
    """`A`."""

    def each(self, loadings: Array) -> Array:
        variance = _quadratic(self.covariance, loadings)
        slopes = np.moveaxis(self.derivatives, -3, 0)
        gradient = np.stack([_quadratic(slope, loadings) for slope in slopes], axis=-1)
        with np.errstate(all="ignore"):
            return 2 * variance**2 / _quadratic(self.parameter_covariance, gradient)

    def joint(self, loadings: Array) -> Reference:
        """Fai and Cornelius (1996): F is a mean of independent squared t's; match its mean."""
        axes = np.linalg.eigh(loadings @ self.covariance @ loadings.T).eigenvectors
        df = self.each(axes.T @ loadings)
        if np.ptp(df) < 1e-6 * df.mean():
            return Reference(float(df.mean()))
        if (df <= 2).any():
            return Reference(2.0)
        mean = np.sum(df / (df - 2))
        return Reference(float(2 * mean / (mean - len(df))))

    def describe(self) -> str:
        return "with Satterthwaite's degrees of freedom"


class KenwardRoger(Satterthwaite):
    """`V` is the plain covariance, and `A` is from the expected information.

    One estimate's degrees of freedom are then Satterthwaite's. For several, F is scaled too, to
    match both its mean and its variance (Kenward and Roger, 1997).
    """

    def joint(self, loadings: Array) -> Reference:
        q, spread = len(loadings), loadings @ self.covariance @ loadings.T
        slopes = np.linalg.solve(spread, loadings @ self.derivatives @ loadings.T)
        traces = np.trace(slopes, axis1=1, axis2=2)
        a1 = traces @ self.parameter_covariance @ traces
        a2 = np.einsum("ab,aij,bji->", self.parameter_covariance, slopes, slopes, optimize=True)
        if abs(a1 - q * a2) < 1e-6 * a1:  # an exact F, where the rest can divide zero by zero
            return Reference(float(2 * q / a2))
        b, g = (a1 + 6 * a2) / (2 * q), ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
        v0, v1, v2 = 1 + np.array([g, g - q, g - q - 2]) * b / (3 * q + 2 * (1 - g))
        df = 4 + (q + 2) / (((1 - a2 / q) / v1) ** 2 * v0 / v2 - 1)
        shrink = df * (1 - a2 / q) / (df - 2)
        return (
            Reference(float(df), float(shrink)) if min(df, shrink) > 0 else super().joint(loadings)
        )

    def describe(self) -> str:
        return "with Kenward and Roger's degrees of freedom"


@dataclass(frozen=True, eq=False)
class Clustered:
    """Of the CR2 covariance (Pustejovsky and Tipton, 2018).

    Under the working model, the scores of clusters `g` and `h` for loadings `L` have the covariance

        P_gh = -L' T_g' J T_h L    for g != h,        P_gg = L' S_g L,

    where `J` is diagonal and holds `signs`. The estimated covariance has the mean `sum P_gg`, and
    once `L` is scaled to make that the identity, its entries' variances add up to

        total = sum_gh f(P_gh),        f(P) = tr(PP) + tr(P)^2.

    It is matched to a Wishart matrix on `q (q + 1) / total` degrees of freedom, for `q` estimates.
    Each sum over clusters is quadratic in their matrices, so any fewer matrices with the same
    cross-products serve as well: see `leastsq.clusters`.
    """

    visible: Array
    """An orthonormal basis, in whose coordinates `L` is taken."""
    mean: Array
    """`sum S_g`."""
    own: Array
    """The `S_g`."""
    reach: Array
    """The `T_g`."""
    overlap: Array
    """The `T_g' J T_g`, which the sum over all pairs counts and must give back."""
    signs: Array

    def each(self, loadings: Array) -> Array:
        columns = (loadings @ self.visible)[:, :, None]
        width = len(self.signs)
        step = max(1, _BLOCK_CELLS // (width * max(width, len(self.reach), len(self.own))))
        totals = [self._total(columns[i : i + step]) for i in range(0, len(columns), step)]
        with np.errstate(all="ignore"):
            return 2 * _quadratic(self.mean, columns[..., 0]) ** 2 / np.concatenate([[], *totals])

    def joint(self, loadings: Array) -> Reference:
        """Hotelling's T-squared on the Wishart's degrees of freedom: clubSandwich's HTZ."""
        columns, q = (loadings @ self.visible).T, len(loadings)
        values, vectors = np.linalg.eigh(columns.T @ self.mean @ columns)
        wishart = q * (q + 1) / self._total((columns @ vectors / np.sqrt(values))[None])[0]
        df = wishart - q + 1
        return Reference(df, df / wishart) if df > 0 else Reference(np.nan, np.nan)

    def _total(self, loadings: Array) -> Array:
        """For each of a stack of matrices `L`."""

        def within(matrices: Array) -> Array:
            moved = np.tensordot(loadings, matrices, (1, 2))  # L, column, cluster, coordinate
            p = np.einsum("lsga,lat->lgst", moved, loadings, optimize=True)
            return np.einsum("lgst,lgts->l", p, p) + (np.einsum("lgss->lg", p) ** 2).sum(axis=1)

        # With Z[s, t] = sum_g T_g L_s (T_g L_t)', the sum over pairs takes time linear in clusters.
        reach = np.tensordot(loadings, self.reach, (1, 2))
        signs = np.outer(self.signs, self.signs)
        pairs = np.zeros(len(loadings))
        for s in range(loadings.shape[2]):
            z = reach[:, s, None].mT @ reach
            pairs += (signs * z * (z + z.mT)).sum(axis=(1, 2, 3))
        return pairs - within(self.overlap) + within(self.own)

    def describe(self) -> str:
        return "with Satterthwaite's degrees of freedom"


@dataclass(frozen=True, eq=False)
class OfLeading:
    """Those of the part of each estimate that lies in the first so many coordinates."""

    freedom: Freedom
    size: int

    def each(self, loadings: Array) -> Array:
        return self.freedom.each(loadings[:, : self.size])

    def joint(self, loadings: Array) -> Reference:
        return self.freedom.joint(loadings[:, : self.size])

    def describe(self) -> str:
        return self.freedom.describe()


def _quadratic(matrix: Array, rows: Array) -> Array:
    """`r' M r` for each row `r`."""
    return np.einsum("...ij,...ij->...i", rows @ matrix, rows)
