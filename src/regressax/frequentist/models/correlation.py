"""Tests of correlation, as R's `cor.test` makes them, with an interval for each kind.

| Kind | Test | Variance of atanh(r) |
| --- | --- | --- |
| Pearson | t = r sqrt(df / (1 - r^2)), with df = n - 2 | 1 / (n - 3) |
| Spearman | S = (n^3 - n)(1 - r) / 6, or with ties that t | (1 + r^2 / 2) / (n - 3) |
| Kendall | The concordant pairs T, or with ties or 50 rows z | 0.437 / (n - 4) |

The last two variances are those of Bonett and Wright (2000) and of Fieller, Hartley and Pearson
(1957). A partial correlation is that of residuals, and each column taken out costs it one row.
"""

import math
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
import scipy  # which loads its slow submodules when they are first used
from numpy.polynomial.polynomial import polyval
from scipy import special

from regressax.arrays import Array

SYMBOLS = {"pearson": "r", "spearman": "\N{GREEK SMALL LETTER RHO}", "kendall": "τ"}
_MOST_ENUMERATED = 9
_MOST_BY_SERIES = 1289
_MOST_EXACT_KENDALL = 49


class Correlation(NamedTuple):
    estimate: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    statistic: float = math.nan
    df: float = math.nan
    p_value: float = math.nan
    symbol: str = ""
    """Of the statistic."""


class _Test(NamedTuple):
    statistic: float
    below: float
    above: float
    """The probability of a correlation as low as this one, and as high."""
    symbol: str
    df: float = math.nan


def correlate(
    x: Array, y: Array, controls: Array | None, method: str, alternative: str, level: float
) -> Correlation:
    """Of complete rows. It is all NaN if they are too few, or a variable does not vary."""
    pair, size = np.column_stack([x, y]), len(x)
    if size < 3 or not np.ptp(pair, axis=0).all():
        return Correlation()
    has_ties = method != "pearson" and min(len(np.unique(x)), len(np.unique(y))) < size
    if method == "spearman":
        pair = scipy.stats.rankdata(pair, axis=0)
        controls = None if controls is None else scipy.stats.rankdata(controls, axis=0)
    pair = _standardised(pair)
    if controls is not None:
        columns = _standardised(controls[:, np.ptp(controls, axis=0) > 0])
        coefficients, _, rank, _ = np.linalg.lstsq(columns, pair, rcond=1e-9)
        pair, size = pair - columns @ coefficients, size - int(rank)
        if size < 3 or np.linalg.norm(pair, axis=0).min() < 1e-9:
            return Correlation()
        pair = _standardised(pair)

    if method == "kendall":
        r, test = _kendall(x, y, has_ties)
        rows, variance = size - 4, 0.437
    else:
        r = float(np.clip(pair[:, 0] @ pair[:, 1], -1, 1))
        test, rows, variance = _student(r, size - 2), size - 3, 1.0
        if method == "spearman":
            variance += r**2 / 2
            test = test if controls is not None else _spearman(r, size, has_ties, test)

    sides = {"two-sided": min(2 * test.below, 2 * test.above, 1), "less": test.below}
    lower, upper = _interval(r, variance / rows if rows > 0 else math.nan, alternative, level)
    p = sides.get(alternative, test.above)
    return Correlation(r, lower, upper, test.statistic, test.df, float(p), test.symbol)


def _standardised(columns: Array) -> Array:
    """Centred, and of length one."""
    centred = columns - columns.mean(axis=0)
    centred = centred / np.abs(centred).max(axis=0, initial=0)
    return centred / np.linalg.norm(centred, axis=0)


def _interval(r: float, variance: float, alternative: str, level: float) -> tuple[float, float]:
    margin = special.ndtri((1 + level) / 2 if alternative == "two-sided" else level)
    with np.errstate(divide="ignore"):
        lower, upper = np.tanh(np.arctanh(r) + margin * np.sqrt(variance) * np.array([-1, 1]))
    return -1.0 if alternative == "less" else lower, 1.0 if alternative == "greater" else upper


def _student(r: float, df: int) -> _Test:
    t = r * math.sqrt(df / (1 - r**2)) if abs(r) < 1 else r * math.inf
    return _Test(t, special.stdtr(df, t), special.stdtr(df, -t), "t", df)


def _spearman(r: float, n: int, has_ties: bool, by_t: _Test) -> _Test:
    s = (n**3 - n) * (1 - r) / 6
    if has_ties or n > _MOST_BY_SERIES:
        return _Test(s, by_t.below, by_t.above, "S")
    # S is even, and symmetric about its mean. Far out the series fails, and t takes over.
    below, above = _at_least(round(s), n), _at_least((n**3 - n) // 3 - round(s), n)
    return _Test(s, below if below > 0 else by_t.below, above if above > 0 else by_t.above, "S")


def _at_least(s: int, n: int) -> float:
    """P(S >= s): by counting, or by the Edgeworth series of Best and Roberts (1975, AS 89)."""
    if n <= _MOST_ENUMERATED:
        return float(np.mean(_every_s(n) >= s))
    b = 1 / n
    x = (6 * (s - 1) / (n**3 - n) - 1) * math.sqrt(n - 1)
    in_x_squared = [
        0.2274 + 0.2531 * b + 0.1745 * b**2,
        -0.0758 + 0.1033 * b + 0.3932 * b**2,
        -0.0879 * b - 0.0151 * b**2,
        0.0072 * b - 0.0831 * b**2,
        0.0131 * b**2,
        -0.00046 * b**2,
    ]
    correction = x * b * polyval(x**2, in_x_squared) * math.exp(-(x**2) / 2)
    return float(min(special.ndtr(-x) + correction, 1))


@cache
def _every_s(n: int) -> Array:
    orders = np.array(list(permutations(range(n))), dtype=np.int16)
    return np.sum((orders - np.arange(n, dtype=np.int16)) ** 2, axis=1)


def _kendall(x: Array, y: Array, has_ties: bool) -> tuple[float, _Test]:
    n, is_exact = len(x), len(x) <= _MOST_EXACT_KENDALL and not has_ties
    how = "exact" if is_exact else "asymptotic"
    (tau, below), (_, above) = (
        scipy.stats.kendalltau(x, y, method=how, alternative=side) for side in ("less", "greater")
    )
    if is_exact:
        return tau, _Test(round((tau + 1) * n * (n - 1) / 4), below, above, "T")
    return tau, _Test(_kendall_z(x, y, tau), below, above, "z")


def _kendall_z(x: Array, y: Array, tau: float) -> float:
    """The score over its standard deviation with ties (Kendall, 1970). SciPy gives only p."""
    n, (t, u) = len(x), (np.unique(v, return_counts=True)[1].astype(float) for v in (x, y))
    pairs, tied_x, tied_y = n * (n - 1.0), t @ (t - 1), u @ (u - 1)
    score = tau * math.sqrt((pairs - tied_x) * (pairs - tied_y)) / 2
    variance = (
        (pairs * (2 * n + 5) - (t * (t - 1)) @ (2 * t + 5) - (u * (u - 1)) @ (2 * u + 5)) / 18
        + tied_x * tied_y / (2 * pairs)
        + ((t * (t - 1)) @ (t - 2)) * ((u * (u - 1)) @ (u - 2)) / (9 * pairs * (n - 2))
    )
    return float(score / math.sqrt(variance))
