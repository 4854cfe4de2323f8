"""Correlation matrices by their partial correlations (Lewandowski, Kurowicka and Joe, 2009).

Let `y[i, k]`, for `k < i`, be the inverse tanh of the correlation of `i` and `k` given those before
`k`. Any real `y` gives a valid matrix `L L'`, with

    L[i, k] = tanh(y[i, k]) / prod(cosh(y[i, :k])),    and 1 in place of tanh on the diagonal.

Under the prior `lkj(eta)` on `n` effects each `tanh(y[i, k])` is an independent `Beta(a, a)` on
(-1, 1), with `a = eta + (n - 2 - k) / 2`. So `y` has a density in proportion to `cosh(y)^(-2a)`.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from regressax.arrays import Array, Namespace, Numeric, factor_of, spans


def log_cosh(y: Numeric, xp: Namespace) -> Numeric:
    return xp.abs(y) + xp.log((1 + xp.exp(-2 * xp.abs(y))) / 2)


def correlation_root(y: Numeric, xp: Namespace) -> Numeric:
    """`L`, from `y` below the diagonal of its last two axes."""
    size = y.shape[-1]
    before = (log_cosh(y, xp)[..., None, :] * np.tri(size, k=-1)).sum(axis=-1)
    return (xp.tanh(y) + np.eye(size)) * xp.exp(-before)


def partials_of(root: Array, blocks: Sequence[int]) -> Array:
    """`y` of the covariance `root root'`, with zeros between its blocks."""
    squares = []
    for span in spans(blocks):
        upper = factor_of(root[span].T)
        lower = upper.T * np.where(upper.diagonal() < 0, -1, 1)
        y = np.zeros_like(lower)
        for i, k in zip(*np.tril_indices(len(y), -1), strict=True):
            y[i, k] = np.arcsinh(lower[i, k] / np.linalg.norm(lower[i, k + 1 :]))
        squares.append(y)
    return linalg.block_diag(*squares)


def lkj_shapes(blocks: Sequence[int], eta: float) -> Array:
    """The square of the `a`, with zeros where there is no correlation."""
    squares = (np.tri(n, k=-1) * (eta + (n - 2 - np.arange(n)) / 2) for n in blocks)
    return linalg.block_diag(*squares)
