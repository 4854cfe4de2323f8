"""Many fits as one long table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.errors import check_fraction
from regressax.inference.adjust import false_discovery, t_quantile
from regressax.threads import in_threads


def with_keys(keys: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Results beside what they are of. A key named like one of them gets a trailing `_`."""
    named = {f"{name}_" if name in columns else name: key for name, key in keys.items()}
    return pd.DataFrame({**named, **columns}, copy=False)


def long_table(
    keys: pd.DataFrame, terms: list[str], estimates: Array, errors: Array, dfs: Array, level: float
) -> pd.DataFrame:
    """`dfs` has one for each fit or, and then the table lists them, for each fit and term."""
    check_fraction("level", level)

    def test(j: int) -> dict[str, Array]:
        estimate = estimates[:, j]
        std_error = errors[:, j]
        df = dfs if dfs.ndim == 1 else dfs[:, j]
        margin = std_error * t_quantile(df, (1 + level) / 2)
        with np.errstate(all="ignore"):
            t = estimate / std_error
        p = 2 * special.stdtr(df, -np.abs(t))
        return {
            "estimate": estimate,
            "std_error": std_error,
            "lower": estimate - margin,
            "upper": estimate + margin,
            "statistic": t,
            **({} if dfs.ndim == 1 else {"df": df}),
            "p_value": p,
            "q_value": false_discovery(p),
        }

    by_term = list(in_threads(test, range(len(terms)), "Testing", "term"))
    numbers = {name: np.ravel([one[name] for one in by_term], order="F") for name in by_term[0]}
    which_fit, which_term = np.divmod(np.arange(len(keys) * len(terms)), len(terms))
    repeated = keys.take(which_fit).reset_index(drop=True)
    return with_keys(repeated, {"term": pd.Index(terms).take(which_term), **numbers})
