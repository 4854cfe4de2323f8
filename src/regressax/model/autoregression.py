"""Errors that follow an AR(1) within each series: rows g steps apart have the correlation rho^g."""

import numpy as np
import pandas as pd
from scipy import linalg

from regressax.arrays import Array
from regressax.designs.series import Series


def correlations(rho: float, gaps: Array) -> Array:
    """Of each row with the one before it."""
    is_start = np.isinf(gaps)
    return np.where(is_start, 0, rho ** np.where(is_start, 1, gaps))


def innovations(series: Series, rho: float, errors: Array) -> Array:
    """What is new in each error, scaled to the same variance. A row of no weight has none."""
    phi, own = correlations(rho, series.gaps), errors[series.order]
    found = np.full(len(errors), np.nan)
    found[series.order] = (own - phi * np.roll(own, 1)) / np.sqrt(1 - phi**2)
    return found


def autocorrelated(series: Series, rho: float, independent: Array) -> Array:
    """The errors that have these `innovations`, which are rows by draws."""
    phi, found = correlations(rho, series.gaps), independent.copy()
    new = np.sqrt(1 - phi**2)[:, None] * independent[series.order]
    found[series.order] = linalg.solve_banded((1, 0), [np.ones(len(phi)), np.roll(-phi, -1)], new)
    return found


def autocorrelation(series: Series, residuals: Array, lags: int) -> pd.DataFrame:
    """The mean product of the rows that are so many steps apart in a series, over the mean square.

    A gap counts for its nearest whole number of steps. Independent errors would leave 95% of the
    estimates within their `limit` of zero.
    """
    own, is_start = residuals[series.order], np.isinf(series.gaps)
    own, which = own - own.mean(), np.cumsum(is_start)
    position = np.cumsum(np.where(is_start, 0, series.gaps))
    sums, pairs = np.zeros((2, lags + 1))
    for apart in range(1, min(2 * lags + 1, len(own))):
        steps = np.round(position[apart:] - position[:-apart]).astype(int)
        is_pair = (which[apart:] == which[:-apart]) & (steps <= lags)
        if not is_pair.any():
            break
        products = (own[apart:] * own[:-apart])[is_pair]
        sums += np.bincount(steps[is_pair], products, lags + 1)
        pairs += np.bincount(steps[is_pair], minlength=lags + 1)
    seen = np.flatnonzero(pairs[1:]) + 1
    columns = {
        "estimate": sums[seen] / pairs[seen] / np.mean(own**2),
        "limit": 1.96 / np.sqrt(pairs[seen]),
        "pairs": pairs[seen].astype(int),
    }
    return pd.DataFrame(columns, pd.Index(seen, name="lag"))
