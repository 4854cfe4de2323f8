"""Tables for a paper."""

from collections.abc import Mapping

import pandas as pd

from regressax.errors import RegressaxError, check_count
from regressax.present import side_by_side as beside

from .base import Fit, named


def side_by_side(
    *fits: Fit | Mapping[str, Fit], level: float = 0.95, digits: int = 3, **by_name: Fit
) -> pd.DataFrame:
    """A column of `estimate [lower, upper]` for each fit, as text that pandas can export."""
    found = named(fits, by_name)
    if not found or not all(isinstance(fit, Fit) for fit in found.values()):
        raise RegressaxError("side_by_side takes one or more fits from lm or brm.")
    columns = {name: (fit.tidy(level), fit.glance()) for name, fit in found.items()}
    return beside.side_by_side(columns, check_count("digits", digits, 1, 17))
