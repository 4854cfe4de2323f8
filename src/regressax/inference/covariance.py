"""The covariance of a fit's own coordinates, and what can be tested with it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from regressax.arrays import Array

from .freedom import Fixed, Freedom, OfLeading
from .uncertain import JointTest

# An estimate has no error once this share of its variance comes from rows that cannot show it.
_HIDDEN_SHARE = 1e-3


@dataclass(frozen=True, eq=False)
class Covariance:
    root: Array
    """The covariance is this times its transpose."""
    freedom: Freedom
    kind: str = "classical"
    clusters: int = 0
    blind: Array | None = None
    """An orthonormal basis of the directions whose noise leaves no residual.

    Robust errors rest on each row's or cluster's own residuals. Where one has a coefficient to
    itself, the fit absorbs its noise, and the root says nothing about that.
    """
    why: str = ""
    """The reason for `kind`, where that is neither the usual one nor the user's choice."""

    @property
    def lists_df(self) -> bool:
        """Whether tables should give each estimate's degrees of freedom."""
        return self.freedom != Fixed(np.inf) and (
            self.clusters > 0 or not isinstance(self.freedom, Fixed)
        )

    @property
    def why_blind(self) -> str:
        unit = "cluster" if self.clusters else "row"
        return (
            f"Some estimates have no error, interval or p, as they rest on a {unit} that has a "
            "coefficient to itself: it leaves no residual to show how much it varies."
        )

    def with_independent(self, count: int) -> "Covariance":
        """With this many more coordinates, each a standard normal error of its own."""
        size, freedom = len(self.root), self.freedom
        return replace(
            self,
            root=block_diag(self.root, np.eye(count)),
            freedom=freedom if isinstance(freedom, Fixed) else OfLeading(freedom, size),
            blind=None if self.blind is None else np.pad(self.blind, [(0, count), (0, 0)]),
        )

    def shows(self, loadings: Array) -> Array:
        """Whether the root holds the whole variance of each row of loadings."""
        if self.blind is None:
            return np.ones(len(loadings), dtype=bool)
        hidden = np.sum((loadings @ self.blind) ** 2, axis=1)
        return ~(hidden > _HIDDEN_SHARE * np.sum(loadings**2, axis=1))

    def wald(self, values: Array, loadings: Array) -> JointTest:
        """That some independent estimates are all zero. It is NaN if that cannot be tested."""
        count, root = len(values), loadings @ self.root
        untestable = JointTest(np.nan, count, np.nan, np.nan)
        if not count or not np.isfinite(root).all():
            return untestable
        if self.blind is not None:
            span = np.linalg.qr(loadings.T).Q
            if np.linalg.norm(span.T @ self.blind, 2) ** 2 > _HIDDEN_SHARE:
                return untestable
        if root.any():
            whitened, _, rank, _ = np.linalg.lstsq(root, values, rcond=1e-7)
            if rank < count:
                return untestable
            statistic = float(whitened @ whitened / count)
        else:
            statistic = np.inf if values.any() else np.nan
        df, shrink = self.freedom.joint(loadings)
        return JointTest(shrink * statistic, count, df, f_tail(shrink * statistic, count, df))


def f_tail(statistic: float, df: float, df_denominator: float) -> float:
    if np.isinf(df_denominator):
        return float(special.chdtrc(df, df * statistic))
    return float(special.fdtrc(df, df_denominator, statistic))
