"""What a fitted system says of its smooths: their errors, their size and their tests.

The effects of the last few factors, which have one level, join the coefficients c in one vector g.
With R R' the covariance of c, F = K Z'WX how far the effects fall as c rises, and subscript s for
those factors' rows, in units of the residual variance

    V = cov(g) = [R; -F_s R] [R; -F_s R]' + [0, 0; 0, K_ss].

Let N = S^-1 cov(b, g) over all the effects b, and z = S^-1 b. A change E in S moves V by N'E N, and
g by N'E z. With P = Q - H H' for H = Z'V^-1 X R, an effect has diag(S P) effective degrees of
freedom (Wood, 2017, sections 6.1.2 and 6.11).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from regressax.arrays import Array

from .covariance import by_factor, each_change, level_forms
from .layout import Arrangement
from .system import PenalisedSystem
from .traces import summed_precisions

_PROBES = 48
_SIGNS = 200  # over all levels and probes, as the error of a sum over many levels is small


class LevelSpread(NamedTuple):
    """How one factor's levels vary along some standardised estimates."""

    share: float
    """Of those estimates' variance, what comes from the levels, with their own noise."""
    observed: Array
    expected: Array
    """The levels' sums of products, as found and under the model. The second's diagonal is 1 on
    average."""
    df: float
    """How many equal squares their trace is worth."""


@dataclass(frozen=True, eq=False)
class SmoothEffects:
    arrangement: Arrangement
    system: PenalisedSystem
    count: int
    """Of the last factors, whose effects are coefficients."""
    coefficients: Array
    root: Array
    """R."""
    effects: Array
    scores: Array
    """z."""
    shifts: Array
    """F."""
    h: Array

    @cached_property
    def _rows(self) -> Array:
        segments = self.system.layout.by_factor
        own = segments[len(segments) - self.count :]
        return np.array([j for s in own for j in range(s.start, s.effects.stop)], dtype=int)

    @property
    def estimate(self) -> Array:
        """g."""
        return np.append(self.coefficients, self.effects[self._rows])

    @cached_property
    def _joint(self) -> tuple[Array, Array]:
        """V and N."""
        size, rows = len(self.coefficients), self._rows
        units = np.zeros((self.system.layout.size, len(rows)))
        units[rows, np.arange(len(rows))] = 1
        k = self.system.solve(units)[1]
        through = np.vstack([self.root, -self.shifts[rows] @ self.root])
        covariance, n = through @ through.T, -self.h @ through.T
        covariance[size:, size:] += (k[rows] + k[rows].T) / 2
        n[:, size:] += units - self.system.gram.times(k)
        return covariance, n

    @property
    def covariance(self) -> Array:
        """V."""
        return self._joint[0]

    def covariance_slopes(self, changes: Array) -> Array:
        """N'E N for each change."""
        n, segments = self._joint[1], self.system.layout.segments
        forms = np.zeros((len(changes), n.shape[1], n.shape[1]))
        for s in segments if len(changes) else ():
            forms += level_forms(changes[:, s.columns, s.columns], s.of(n))
        return forms

    def estimate_slopes(self, changes: Array) -> Array:
        """(g, changes): N'E z."""
        moved = each_change(self.system.layout, changes, self.scores[:, None])
        return self._joint[1].T @ moved[:, 0]

    def shifts_given_all(self) -> list[Array]:
        """For each other factor, how far its effects fall as each of g rises: -S N V^-1."""
        covariance, n = self._joint
        layout, root = self.system.layout, self.system.root
        sizes = np.sqrt(covariance.diagonal())
        inverse = linalg.pinvh(covariance / np.outer(sizes, sizes)) / np.outer(sizes, sizes)
        shifts = self.arrangement.unstacked(-layout.times(root @ root.T, n) @ inverse)
        return shifts[: len(shifts) - self.count]

    @cached_property
    def edf(self) -> Array:
        """Of each column of every factor, over all its levels."""
        layout, root = self.system.layout, self.system.root
        taken = [np.einsum("lic,ljc->ij", s.of(self.h), s.of(self.h)) for s in layout.segments]
        p = summed_precisions(self.system) - by_factor(layout, taken)
        return np.maximum(np.sum(root @ root.T * p, axis=1), 0)

    @property
    def ranks(self) -> Array:
        """For each of g, the diagonal of 2 A - A^2, where that of A has the edf."""
        layout, root = self.system.layout, self.system.root
        n = self._joint[1][:, len(self.coefficients) :]
        lengths = layout.times(root, np.ones((layout.size, 1)))[self._rows, 0]
        shrunk = (layout.times(root.T, n) ** 2).sum(axis=0) / lengths**2
        return np.append(np.ones(len(self.coefficients)), 1 - shrunk)

    def _times_p(self, effects: Array) -> Array:
        pulls = self.system.gram.times(effects)
        pulls = pulls - self.system.gram.times(self.system.solve(pulls)[1])
        return pulls - self.h @ (self.h.T @ effects)

    def level_spread(self, factor: int, loadings: Array) -> LevelSpread | None:
        """Along the estimates L g, where L V L' = I. None if the factor has no part in them.

        A level adds a'b to their error, for its rows a of N L'. That has the variance a'S a, and is
        predicted as a'S z, whose own variance a'S P S a is less by the level's reliability. Its sum
        over the levels is Hutchinson's, with a random sign for each.
        """
        layout, root = self.system.layout, self.system.root
        segment, a = layout.by_factor[factor], self._joint[1] @ loadings.T
        weights = segment.of(layout.times(root @ root.T, a))
        variances = (segment.of(a) * weights).sum(axis=1)
        predicted = (weights * segment.of(self.scores[:, None])).sum(axis=1)

        count = _SIGNS // len(weights) + 1
        signs = np.random.default_rng(0).choice([-1, 1], (len(weights), 1, 1, count))
        probes = np.zeros((layout.size, len(loadings) * count))
        probes[segment.effects] = (weights[..., None] * signs).reshape(-1, probes.shape[1])
        shape = layout.size, len(loadings), count
        sides = probes.reshape(shape), self._times_p(probes).reshape(shape)
        expected = np.einsum("eip,ejp->ij", *sides) / count
        if not (unit := expected.diagonal().mean()) > 0:
            return None
        return LevelSpread(
            share=(variances.sum() / len(loadings)) ** 2 / unit,
            observed=predicted.T @ predicted / unit,
            expected=expected / unit,
            df=variances.sum() ** 2 / np.sum(variances**2),
        )

    def variance_test(self, columns: Array) -> tuple[float, float]:
        """That some columns' independent effects are all zero: F, and its first degrees of freedom.

        The statistic is their penalty, |T'z|^2. Were they zero, T'z would have the covariance
        C = G - G^2, for their part G of T'P T, so it is matched to a scaled chi-squared by the
        traces of C and C^2. For one balanced factor that is the F test of an analysis of variance.
        With many effects the traces are Hutchinson's, from fixed vectors of random signs.
        """
        system, layout = self.system, self.system.layout
        own = np.diag(np.where(columns, system.root.diagonal(), 0))
        lengths = layout.times(own, np.ones((layout.size, 1)))
        if not len(chosen := np.flatnonzero(lengths)):
            return 0.0, float(columns.sum())
        probes = np.eye(len(chosen))
        if len(chosen) > _PROBES:
            signs = np.random.default_rng(0).choice([-1, 1], (len(chosen), _PROBES))
            probes = signs / np.sqrt(_PROBES)

        def times_g(vectors: Array) -> Array:
            effects = np.zeros((layout.size, vectors.shape[1]))
            effects[chosen] = lengths[chosen] * vectors
            return (lengths * self._times_p(effects))[chosen]

        once = times_g(probes)
        c = once - times_g(once)
        if not (mean := np.sum(probes * c)) > 0:
            return np.nan, np.nan
        penalty = np.sum((lengths[:, 0] * self.scores) ** 2)
        return float(penalty / mean), float(mean**2 / np.sum(c**2))
