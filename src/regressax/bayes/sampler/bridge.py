"""The integral `Z` of a target's density, from its draws, by bridge sampling (Meng and Wong, 1996).

Let `q` be a normal fitted to the draws, with the mean `m`. The target `p` is first made symmetric
about `m`, which keeps its integral and takes out its skew (Meng and Schilling, 2002):

    l(z) = log((p(z) + p(2 m - z)) / 2) - log q(z).

With `n_p` draws from the target and `n_q` from `q`, the optimal bridge solves

    sum over q's draws of expit(l - c) = sum over the target's of expit(c - l)

for `c = log Z + log(n_q / n_p)`. The squared error of `log Z` is the sum of the two sums' squared
relative errors. Using a draw both to fit `q` and in the bridge would bias it, so each half of the
draws is bridged to the normal of the other half.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from scipy import linalg, optimize, special

from regressax.arrays import Array
from regressax.bayes.results.integrals import LogIntegral, log_mean
from regressax.runtime import Kernel, settings
from regressax.threads import in_threads, one_blas_thread

from .dynamics import Target, log_density

_POINTS = 256  # to a compiled call
_FOLDS = 4
_REACH = 200  # of log Z, from the typical log ratio
_PARTS, _MOST_ROUNDS = 2, 6
_CLOSE_AT_ONCE, _CLOSE_ENOUGH = 0.0075, 0.011  # the errors that end the first round, and any other
_MOST_CORRELATED = 500  # coordinates
_KEPT_CELLS = 2**25


class Visited(NamedTuple):
    """A target, and where its chains went."""

    target: Target
    points: Array
    """Draws by the coordinates that move, chain after chain."""

    @classmethod
    def of(cls, target: Target, z: Array) -> "Visited":
        """From coordinates by draws, of which a very large model keeps an even sample."""
        return cls(target, z.T[:: z.size // _KEPT_CELLS + 1, np.asarray(target.moving)])


class _Proposal(NamedTuple):
    middle: Array
    spread: Array
    root: Array | None
    """Of the correlations, unless they are taken to be zero."""

    @classmethod
    def of(cls, points: Array) -> "_Proposal":
        """The coordinates are nearly a standard normal, so each estimate is shrunk towards that."""
        count, size = points.shape
        noise = 1.5 / count  # the variance of a mean or a log sd, with some autocorrelation
        middle = _shrunk(points.mean(axis=0), noise)
        spread = np.exp(_shrunk(np.log(np.maximum(points.std(axis=0), 1e-3)), noise))
        has_root = size <= min(count / 2, _MOST_CORRELATED) and count >= 10 * _FOLDS
        root = np.linalg.cholesky(_covariance((points - middle) / spread)) if has_root else None
        return cls(middle, spread, root)

    def offsets(self, standard: Array) -> Array:
        return (standard if self.root is None else standard @ self.root.T) * self.spread

    def log_density(self, offsets: Array) -> Array:
        standard, log_volume = offsets / self.spread, np.log(self.spread * np.sqrt(2 * np.pi)).sum()
        if self.root is not None:
            standard = linalg.solve_triangular(self.root, standard.T, lower=True).T
            log_volume += np.log(self.root.diagonal()).sum()
        return -(standard**2).sum(axis=1) / 2 - log_volume


def _shrunk(estimates: Array, noise: float) -> Array:
    """By the factor of James and Stein, but for those that stand far out of the noise."""
    is_clear = estimates**2 > 16 * noise
    rest = estimates[~is_clear]
    factor = max(1 - noise * len(rest) / (rest @ rest), 0) if rest.any() else 0
    return np.where(is_clear, estimates, factor * estimates)


def _covariance(offsets: Array) -> Array:
    """With eigenvectors from some draws and their variances from the others (Lam, 2016).

    The plain estimate has so much noise in many dimensions that none at all does better.
    """
    whole, estimates = offsets.T @ offsets, []
    for fold in np.array_split(offsets, _FOLDS):
        vectors = np.linalg.eigh(whole - fold.T @ fold).eigenvectors
        estimates.append(
            vectors * np.maximum(np.mean((fold @ vectors) ** 2, axis=0), 1e-4) @ vectors.T
        )
    return np.mean(estimates, axis=0)


@Kernel
def _log_densities(target: Target, points: jax.Array) -> jax.Array:
    return jax.lax.map(partial(log_density, target), points)


def _density_of(target: Target) -> Callable[[Array], Array]:
    """At any number of points, in the coordinates that move."""
    moving = np.asarray(target.moving)
    with settings():
        placed = jax.device_put(target)

    def of_batch(points: Array) -> Array:
        z = np.zeros((_POINTS, len(moving)))
        z[: len(points), moving] = points
        return np.asarray(_log_densities(placed, z))[: len(points)]

    def density(points: Array) -> Array:
        batches = [points[start : start + _POINTS] for start in range(0, len(points), _POINTS)]
        found = np.concatenate(list(in_threads(of_batch, batches, "Bridge sampling")))
        return np.where(np.isfinite(found), found, -np.inf)

    return density


@one_blas_thread()
def log_integral(visited: Visited, rng: np.random.Generator) -> LogIntegral:
    """Each round takes a further part of the draws, while any is left, and as many from `q`."""
    density, halves = _density_of(visited.target), np.array_split(visited.points.astype(float), 2)
    if not visited.points.size:  # every parameter is a constant
        return LogIntegral(float(density(visited.points[:1])[0]), 0.0)
    normals = [_Proposal.of(half) for half in reversed(halves)]

    def log_ratio(normal: _Proposal, offsets: Array) -> Array:
        both = np.logaddexp(density(normal.middle + offsets), density(normal.middle - offsets))
        return both - np.log(2) - normal.log_density(offsets)

    pairs = list(zip(normals, halves, strict=True))
    at_own, at_normal = np.full(len(visited.points), np.nan), []
    for round_ in range(_MOST_ROUNDS):
        for (q, half), ratios in zip(pairs, np.array_split(at_own, 2), strict=True):
            if round_ < _PARTS:
                ratios[round_::_PARTS] = log_ratio(q, half[round_::_PARTS] - q.middle)
            standard = rng.standard_normal(half[::_PARTS].shape)
            at_normal.append(log_ratio(q, q.offsets(standard)))
        found = _bridged(at_own[~np.isnan(at_own)], np.concatenate(at_normal))
        if found.std_error < (_CLOSE_ENOUGH if round_ else _CLOSE_AT_ONCE):
            break
    return found


def _bridged(at_own: Array, at_normal: Array) -> LogIntegral:
    """From `l` at the target's draws and at those of `q`."""

    def gap(c: float) -> float:
        return float(special.expit(at_normal - c).sum() - special.expit(c - at_own).sum())

    ends = np.median(at_own) + np.array([-_REACH, _REACH])
    if not gap(ends[0]) > 0 > gap(ends[1]):  # the draws and `q` have nothing in common
        return LogIntegral(float(np.median(at_own)), np.inf)
    c = optimize.brentq(gap, *ends)
    errors = [log_mean(special.log_expit(x)).std_error for x in (at_normal - c, c - at_own)]
    return LogIntegral(float(c - np.log(len(at_normal) / len(at_own))), math.hypot(*errors))
