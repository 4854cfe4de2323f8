"""Allow for making several comparisons at once."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from regressax import progress
from regressax.arrays import Array

METHODS = {
    "tukey": "Tukey's method",
    "holm": "Holm's method",
    "bonferroni": "Bonferroni's method",
    "none": "",
}


@dataclass(frozen=True, eq=False)
class Families:
    """Which comparisons are adjusted together, and how. Only estimable ones count."""

    method: str
    labels: Array

    @classmethod
    def unadjusted(cls, count: int) -> "Families":
        return cls("none", np.zeros(count, dtype=int))

    def members(self, estimable: Array) -> Iterator[Array]:
        for label in np.unique(self.labels[estimable]) if self.method != "none" else ():
            if len(family := np.flatnonzero((self.labels == label) & estimable)) > 1:
                yield family

    def critical(self, level: float, df: float, estimable: Array) -> Array:
        """Each interval's half-width in standard errors. Holm has none, so takes Bonferroni's."""
        critical = np.full(len(self.labels), special.stdtrit(df, (1 + level) / 2))
        for family in self.members(estimable):
            if self.method == "tukey":
                critical[family] = _tukey_critical(level, len(family), df)
            else:
                critical[family] = special.stdtrit(df, 1 - (1 - level) / (2 * len(family)))
        return critical

    def p_values(self, t: Array, df: float, estimable: Array) -> Array:
        p: Array = 2 * special.stdtr(df, -np.abs(t))
        for family in self.members(estimable):
            size, raw = len(family), p[family]
            if self.method == "tukey":
                # The integral is only good to about 1e-11. Below that, these bounds take over.
                p[family] = np.clip(_tukey_tail(t[family], size, df), raw, size * raw)
            elif self.method == "bonferroni":
                p[family] = size * raw
            else:
                order = np.argsort(raw)
                p[family[order]] = np.maximum.accumulate(raw[order] * np.arange(size, 0, -1))
        return np.minimum(p, 1)


def _means_behind(pairs: int) -> float:
    return float(1 + np.sqrt(1 + 8 * pairs)) / 2


@lru_cache
def _tukey_critical(level: float, pairs: int, df: float) -> float:
    from scipy.stats import studentized_range

    return float(studentized_range.ppf(level, _means_behind(pairs), df) / np.sqrt(2))


def _tukey_tail(t: Array, pairs: int, df: float) -> Array:
    from scipy.integrate import IntegrationWarning
    from scipy.stats import studentized_range

    with progress.announce(f"Adjusting {pairs:,} comparisons"), warnings.catch_warnings():
        warnings.simplefilter("ignore", IntegrationWarning)  # in the far tail, which is bounded
        return np.asarray(studentized_range.sf(np.sqrt(2) * np.abs(t), _means_behind(pairs), df))
