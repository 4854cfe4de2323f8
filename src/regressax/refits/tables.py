"""Many fits as one long table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.frequentist.model import TIDY_COLUMNS, t_table
from regressax.threads import in_threads

from .stacks import Fits


def with_keys(keys: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Results beside what they are of. A key named like one of them gets a trailing `_`."""
    named = {f"{name}_" if name in columns else name: key for name, key in keys.items()}
    return pd.DataFrame({**named, **columns}, copy=False)


def long_table(keys: pd.DataFrame, terms: list[str], fits: Fits, level: float) -> pd.DataFrame:
    values = np.empty((len(TIDY_COLUMNS) + 1, len(keys), len(terms)))

    def test(j: int) -> list[Array]:
        columns = t_table(fits.coefficients[:, j], fits.std_errors[:, j], fits.df_residual, level)
        return [*columns, _false_discovery(columns[-1])]

    for j, columns in enumerate(in_threads(test, range(len(terms)), "Testing", "term")):
        values[..., j] = columns
    which_fit, which_term = np.divmod(np.arange(values[0].size), len(terms))
    numbers = dict(zip([*TIDY_COLUMNS, "q_value"], values.reshape(len(values), -1), strict=True))
    repeated = keys.take(which_fit).reset_index(drop=True)
    return with_keys(repeated, {"term": pd.Index(terms).take(which_term), **numbers})


def _false_discovery(p: Array) -> Array:
    """Benjamini and Hochberg's adjustment, over the tests that exist."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))][::-1]
    adjusted = p.copy()
    adjusted[order] = np.minimum.accumulate(p[order] * len(order) / np.arange(len(order), 0, -1))
    return adjusted
