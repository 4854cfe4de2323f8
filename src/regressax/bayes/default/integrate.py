"""The integral of a density with one peak over a few unbounded coordinates, the same every time.

Let `u = mode + L t`, where `L L'` is the inverse of the curvature at the mode. In one dimension the
trapezoidal rule in `asinh(t)` is all but exact. In more, each `t` is drawn from the density's own
slice along its axis, which follows skew and long tails (after Geweke, 1989), and importance weights
correct the rest. The draws are Sobol points, in several scramblings whose spread gives the error.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # which loads its slow submodules when they are first used
from scipy import special

from regressax.arrays import Array
from regressax.bayes.results.integrals import LogIntegral, log_mean
from regressax.engines.newton import Evaluation, descend

LogDensity = Callable[[Array], Array]
"""Of points by coordinates."""

_SCRAMBLINGS, _FEWEST_POINTS = 16, 32
_CLOSE_ENOUGH = 0.002
_FLATTENED = 0.9  # the power of each slice, which widens its tails
_WIDEST = 3.0  # sd of the normal at the mode


class NormalApproximation(NamedTuple):
    mode: Array
    root: Array
    """`L`. It is lower triangular, so a later axis leaves the earlier coordinates alone."""


def normal_approximation(log_density: LogDensity, start: Array) -> NormalApproximation:
    size, axes = len(start), np.eye(len(start))

    def deviance(u: Array, step: float = 1e-3) -> Evaluation:
        values = -2 * log_density(u + step * np.vstack([0 * u, axes, -axes]))
        here, up, down = values[0], values[1 : size + 1], values[size + 1 :]
        curvatures = np.maximum((up + down - 2 * here) / step**2, 2 / _WIDEST**2)
        return Evaluation(u, here, (up - down) / (2 * step), np.diag(curvatures))

    mode = descend(deviance, deviance(start), 1e-4, secants=size > 1).position
    step, (rows, columns) = 0.02, np.tril_indices(size)
    diagonal = step * (axes[rows] + axes[columns])
    here = log_density(mode[None])[0]
    along_axes = log_density(mode + step * axes) + log_density(mode - step * axes) - 2 * here
    along_both = log_density(mode + diagonal) + log_density(mode - diagonal) - 2 * here
    curvature = np.zeros((size, size))
    curvature[rows, columns] = (along_axes[rows] + along_axes[columns] - along_both) / (2 * step**2)
    values, vectors = np.linalg.eigh(curvature)
    covariance = vectors / np.maximum(values, _WIDEST**-2) @ vectors.T
    return NormalApproximation(mode, np.linalg.cholesky(covariance))


def log_integral(
    log_density: LogDensity, near: NormalApproximation, most_points: int = 2**15
) -> LogIntegral:
    (mode, root), log_volume = near, np.log(near.root.diagonal()).sum()
    if len(mode) == 1:
        s, step = np.linspace(-5.5, 5.5, 401, retstep=True)
        logs = log_density(mode + np.sinh(s)[:, None] * root) + np.log(step * np.cosh(s))
        fine, coarse = special.logsumexp(logs), special.logsumexp(logs[::2]) + np.log(2)
        return LogIntegral(float(fine + log_volume), float(abs(fine - coarse)))

    slices = [_Slice.of(log_density, mode, axis) for axis in root.T]
    engines = [scipy.stats.qmc.Sobol(len(mode), rng=i) for i in range(_SCRAMBLINGS)]
    logs = np.zeros((_SCRAMBLINGS, 0))
    while True:
        shares = np.vstack([one.random(logs.shape[1] or _FEWEST_POINTS) for one in engines])
        t, log_proposal = np.transpose(list(map(_Slice.at, slices, shares.T)), (1, 2, 0))
        weights = log_density(mode + t @ root.T) - log_proposal.sum(axis=1) + log_volume
        logs = np.hstack([logs, weights.reshape(_SCRAMBLINGS, -1)])
        found = log_mean(logs.ravel(), _SCRAMBLINGS)
        if found.std_error < _CLOSE_ENOUGH or logs.size >= most_points:
            return found


class _Slice(NamedTuple):
    """A distribution of one `t`, whose density is constant between edges."""

    edges: Array
    cumulative: Array

    @classmethod
    def of(cls, log_density: LogDensity, mode: Array, axis: Array) -> "_Slice":
        knots, fine = np.linspace(-3.5, 3.5, 21), np.linspace(-3.5, 3.5, 1001)
        heights = log_density(mode + np.sinh(knots)[:, None] * axis)
        # The root of the fall from the top is close to a straight line, and so interpolates well.
        roots = np.sign(knots - knots[heights.argmax()]) * np.sqrt(
            np.minimum(heights.max() - heights, 400)
        )
        falls = scipy.interpolate.PchipInterpolator(knots, roots)((fine[1:] + fine[:-1]) / 2) ** 2
        masses = np.exp(-_FLATTENED * np.minimum(falls, 25)) * np.diff(edges := np.sinh(fine))
        return cls(edges, np.append(0, np.cumsum(masses)) / masses.sum())

    def at(self, shares: Array) -> tuple[Array, Array]:
        """The quantiles, and the log density at each."""
        cells = np.searchsorted(self.cumulative[1:-1], shares)
        densities = np.diff(self.cumulative) / np.diff(self.edges)
        return np.interp(shares, self.cumulative, self.edges), np.log(densities[cells])


def log_prior_of_variance(u: Array, scale: Array | float) -> Array:
    """Of `u = log g`, where a normal of the variance `g` is a Cauchy of this scale overall.

    That makes `g` an inverse gamma with the shape 1/2 and the scale `scale^2 / 2`.
    """
    relative = np.maximum(u - 2 * np.log(scale), -300)
    return -(relative + np.exp(-relative) + np.log(2 * np.pi)) / 2
