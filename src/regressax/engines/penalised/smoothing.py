"""The variances of smooths' effects, which many columns share.

Each penalty j has a standard deviation s_j, and a diagonal D_j over the columns. The effect of a
column is independent of the others, with the standard deviation

    length = (sum over j of D_j / s_j^2)^(-1/2).

The coordinates t have s = unit |sinh(t)|, which is a log far from zero and makes zero an ordinary
point. With h_j = length^2 D_j / s_j^2 a penalty's share of a column, and c = coth(t),

    d length / dt_a = length h_a c_a,
    d^2 length / dt_a dt_b = length (3 h_a h_b c_a c_b + [a = b] h_a (1 - 3 c_a^2)).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from regressax.arrays import Array
from regressax.model.rows import GroupingFactor

_LEAST = 1e-8  # of |t|, at which no criterion can tell a smooth from a straight line
_FLAT = 1e6  # sampling errors, a prior that no estimate feels


class Smoothing(NamedTuple):
    penalties: Array
    """D: penalties by the columns of all the factors."""
    flat: Array
    """The length of each column that is not penalised at all, and zero for the others."""
    units: Array
    """The s at which the data first show each penalty's effects above their noise."""
    t: Array

    @classmethod
    def first(cls, factors: Sequence[GroupingFactor], information: Array) -> "Smoothing":
        """At which the effects are about half shrunk. `information` is a level's, by column."""
        penalties = linalg.block_diag(*(np.reshape(f.penalties, (-1, f.width)) for f in factors))
        is_flat = np.concatenate([np.arange(f.width) >= f.width - f.flat for f in factors])
        units, halves = np.ones((2, len(penalties)))
        for j, own in enumerate(penalties):
            if (seen := (own > 0) & (information > 0)).any():
                shown_at = np.sqrt(own[seen] / information[seen])
                units[j], halves[j] = shown_at.min(), np.median(shown_at)
        flat = is_flat * _FLAT / np.sqrt(np.where(information > 0, information, 1))
        return cls(penalties, flat, units, np.arcsinh(halves / units))

    @property
    def columns(self) -> Array:
        """Those whose lengths it gives."""
        return self.penalties.any(axis=0) | (self.flat > 0)

    @property
    def sds(self) -> Array:
        return self.units * np.abs(np.sinh(self.t))

    @property
    def lengths(self) -> Array:
        precisions = self.sds**-2 @ self.penalties
        return self.flat + np.where(precisions > 0, precisions, np.inf) ** -0.5

    @property
    def _shares(self) -> Array:
        return self.penalties * (self.lengths / self.sds[:, None]) ** 2

    @property
    def slopes(self) -> Array:
        """Of each length in each t."""
        return self.lengths * self._shares / np.tanh(self.t)[:, None]

    def curvature(self, in_lengths: Array) -> Array:
        """What the lengths' own curvature adds to a Hessian in t, given the gradient in them."""
        shares, c, weights = self._shares, 1 / np.tanh(self.t), in_lengths * self.lengths
        together = 3 * np.outer(c, c) * (shares * weights @ shares.T)
        return together + np.diag(shares @ weights * (1 - 3 * c**2))

    def moved(self, step: Array) -> "Smoothing":
        t = self.t + step
        return self._replace(t=np.where(np.abs(t) < _LEAST, _LEAST, t))
