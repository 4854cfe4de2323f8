"""The distinct values of some variables, or an even sample of them, from blocks of rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.data.statistics import Moments

_MOST = 50_000


def distinct_rows(x: Array) -> tuple[Array, Array]:
    """Of variables by rows: the distinct rows, and which of them each row is."""
    which, values = pd.factorize(x[0], use_na_sentinel=False)
    if len(x) == 1:
        return values[None], which
    for column in x[1:]:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        which = pd.factorize(which * len(values) + codes)[0]
    example = np.empty(which.max(initial=-1) + 1, dtype=int)
    example[which] = np.arange(len(which))
    return x[:, example], which


class DistinctPoints(NamedTuple):
    points: Array
    """Variables by points, in the order of their hashes: no order of the rows changes it."""
    moments: Sequence[Moments]

    @classmethod
    def of(cls, x: Array) -> "DistinctPoints":
        return cls(_thinned(x + 0.0), list(map(Moments.of, x)))  # which makes -0.0 zero

    def merge(self, other: "DistinctPoints") -> "DistinctPoints":
        points = _thinned(np.hstack([self.points, other.points]))
        return DistinctPoints(points, list(map(Moments.merge, self.moments, other.moments)))

    @property
    def ends(self) -> Array:
        """Variables by their least and greatest values."""
        return np.array([(moments.low, moments.high) for moments in self.moments])

    def values(self) -> Array:
        """Of one variable, in order."""
        return np.union1d(self.points[0], self.ends[0])

    def at_most(self, count: int) -> Array:
        """Variables by points. Those of one variable are in order, and evenly spread in rank."""
        if len(self.points) > 1:
            return self.points[:, :count]
        values = self.values()
        ranks = np.linspace(0, len(values) - 1, min(count, len(values)))
        return values[None, ranks.round().astype(int)]


def _thinned(x: Array) -> Array:
    points = distinct_rows(x)[0]
    hashes = np.zeros(points.shape[1], dtype=np.uint64)
    for column in points:
        hashes = pd.util.hash_array(hashes ^ pd.util.hash_array(column))
    return points[:, np.argsort(hashes)[:_MOST]]
