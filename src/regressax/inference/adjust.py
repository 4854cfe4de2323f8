"""Allow for making several comparisons at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from regressax import progress
from regressax.arrays import Array
from regressax.errors import silenced

METHODS = {
    "tukey": "Tukey's method",
    "holm": "Holm's method",
    "bonferroni": "Bonferroni's method",
    "sidak": "Šidák's method",
    "fdr": "Benjamini and Hochberg's false discovery rate",
    "none": "",
}


@dataclass(frozen=True, eq=False)
class Adjustment:
    """Which comparisons are adjusted together, and how. Only those with a test count."""

    method: str
    sets: Array
    """A label for each comparison, which those that are adjusted together share."""

    @classmethod
    def none(cls, count: int) -> "Adjustment":
        return cls("none", np.zeros(count, dtype=int))

    def members(self, tested: Array) -> Iterator[Array]:
        """The comparisons in each set that has several."""
        if self.method != "none":
            for label in np.unique(self.sets[tested]):
                if len(members := np.flatnonzero((self.sets == label) & tested)) > 1:
                    yield members

    def describe(self, tested: Array) -> str:
        """As in "adjusted by ...", or nothing if no adjustment was made."""
        sizes = [len(members) for members in self.members(tested)]
        if not sizes:
            return ""
        most = f"{max(sizes):,}" if min(sizes) == max(sizes) else f"up to {max(sizes):,}"
        where = " in each group" if len(np.unique(self.sets)) > 1 else ""
        return f"adjusted by {METHODS[self.method]} for {most} tests{where}"

    def critical(self, level: float, df: Array, tested: Array) -> Array:
        """Each interval's half-width in standard errors.

        The stepwise methods have no intervals of their own, so take Bonferroni's.
        """
        critical = t_quantile(df, (1 + level) / 2)
        for members in self.members(tested):
            size = len(members)
            if self.method == "tukey":
                with progress.announce(f"Adjusting {size:,} intervals"):
                    critical[members] = [_tukey_critical(level, size, d) for d in df[members]]
            else:
                miss = 1 - level ** (1 / size) if self.method == "sidak" else (1 - level) / size
                critical[members] = t_quantile(df[members], 1 - miss / 2)
        return critical

    def p_values(self, t: Array, df: Array) -> Array:
        p: Array = 2 * special.stdtr(df, -np.abs(t))
        for members in self.members(~np.isnan(p)):
            size, raw = len(members), p[members]
            match self.method:
                case "tukey":
                    with progress.announce(f"Adjusting {size:,} comparisons"):
                        tail = _tukey_tail(t[members], size, df[members])
                    # The integral is only good to about 1e-11. Below that, these bounds take over.
                    p[members] = np.clip(tail, raw, size * raw)
                case _:
                    p[members] = adjusted(raw, self.method)
        return np.minimum(p, 1)


def adjusted(p: Array, method: str) -> Array:
    """Some p-values by any method but Tukey's, which needs more. Only those that exist count."""
    found, exists = p.copy(), ~np.isnan(p)
    size, raw = exists.sum(), p[exists]
    match method:
        case "bonferroni":
            found[exists] = size * raw
        case "sidak":
            with np.errstate(divide="ignore"):
                found[exists] = -np.expm1(size * np.log1p(-raw))
        case "fdr":
            found = false_discovery(p)
        case "holm":
            order = np.flatnonzero(exists)[np.argsort(raw)]
            found[order] = np.maximum.accumulate(p[order] * np.arange(size, 0, -1))
    return np.minimum(found, 1)


def t_quantile(df: Array, p: float) -> Array:
    """Of Student's t, worked out once for each distinct `df`."""
    distinct = np.unique(df)
    return special.stdtrit(distinct, p)[np.searchsorted(distinct, df)]


def false_discovery(p: Array) -> Array:
    """Benjamini and Hochberg's adjustment, over the tests that exist."""
    from scipy.stats import false_discovery_control

    adjusted, exists = p.copy(), ~np.isnan(p)
    if exists.any():
        adjusted[exists] = false_discovery_control(p[exists])
    return adjusted


@lru_cache(maxsize=1024)
def _tukey_critical(level: float, pairs: int, df: float) -> float:
    """It lies between the unadjusted value and Bonferroni's, so a few integrals find it."""
    from scipy.optimize import brentq

    low, high = special.stdtrit(df, 1 - (1 - level) / np.array([2, 2 * pairs]))

    def excess(t: float) -> float:
        return float(np.log(_tukey_tail(np.array(t), pairs, np.array(df)) / (1 - level)))

    return float(brentq(excess, low, high, xtol=1e-10))


def _tukey_tail(t: Array, pairs: int, df: Array) -> Array:
    from scipy.integrate import IntegrationWarning
    from scipy.stats import studentized_range

    means = (1 + np.sqrt(1 + 8 * pairs)) / 2
    with silenced(IntegrationWarning):  # in the far tail, which is bounded
        return np.asarray(studentized_range.sf(np.sqrt(2) * np.abs(t), means, df))
