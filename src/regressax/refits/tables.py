"""Many fits as one long table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from regressax.designs.source import in_threads
from regressax.designs.values import Array
from regressax.frequentist.model import TIDY_COLUMNS, t_table

from .stacks import Fits

_BLOCK_TESTS = 2**14


def with_keys(keys: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Results beside what they are of. A key named like one of them gets a trailing `_`."""
    return keys.rename(columns={name: f"{name}_" for name in columns}).assign(**columns)


def long_table(keys: pd.DataFrame, terms: list[str], fits: Fits, level: float) -> pd.DataFrame:
    step = max(1, _BLOCK_TESTS // len(terms))

    def test(start: int) -> Array:
        rows = slice(start, start + step)
        return t_table(
            fits.coefficients[rows], fits.std_errors[rows], fits.df_residual[rows, None], level
        )

    values = np.concatenate(list(in_threads(test, range(0, len(keys), step), "Testing")))
    columns = {
        "term": pd.Index(terms).take(np.tile(np.arange(len(terms)), len(keys))),
        **dict(zip(TIDY_COLUMNS, values.reshape(-1, len(TIDY_COLUMNS)).T, strict=True)),
        "q_value": np.column_stack([_false_discovery(p) for p in values[..., -1].T]).ravel(),
    }
    return with_keys(
        keys.take(np.arange(len(keys)).repeat(len(terms))).reset_index(drop=True), columns
    )


def _false_discovery(p: Array) -> Array:
    """Benjamini and Hochberg's adjustment, over the tests that exist."""
    from scipy.stats import false_discovery_control

    adjusted, known = p.copy(), ~np.isnan(p)
    adjusted[known] = false_discovery_control(p[known])
    return adjusted
