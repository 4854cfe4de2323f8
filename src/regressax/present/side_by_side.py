"""Several fits in one table."""

import numpy as np
import pandas as pd

from regressax.words import figure


def side_by_side(columns: dict[str, tuple[pd.DataFrame, pd.Series]], digits: int) -> pd.DataFrame:
    """From each fit's `.tidy()` and `.glance()`."""
    terms, totals = {}, {}
    for name, (table, stats) in columns.items():
        table = table.iloc[:-1] if "rhat" in table else table
        terms[name] = {
            "(Intercept)" if term == "Intercept" else term: "aliased"
            if np.isnan(b)
            else f"{figure(b, digits)} [{figure(lower, digits)}, {figure(upper, digits)}]"
            for term, b, lower, upper in table[["estimate", "lower", "upper"]].itertuples()
        }
        shown = stats.filter(["nobs", "sigma", "r_squared", "adj_r_squared", "aic"])
        totals[name] = {
            key: f"{v:.0f}" if key == "nobs" else figure(v, digits) for key, v in shown.items()
        }
    return pd.concat([pd.DataFrame(terms), pd.DataFrame(totals)]).fillna("").rename_axis("term")
