"""Calls that take or give either kind of fit."""

from collections.abc import Mapping

import pandas as pd

from regressax.errors import RegressaxError, check_count
from regressax.frequentist.model import Model
from regressax.present import summaries
from regressax.storage import models
from regressax.storage.netcdf import PathLike

from .base import named
from .least_squares import LeastSquares
from .posterior import Posterior

AnyFit = LeastSquares | Posterior


def load(path: PathLike) -> AnyFit:
    """Read what `.save(path)` wrote. Nothing in the file is run."""
    saved = models.load(path)
    return LeastSquares(None, saved) if isinstance(saved, Model) else Posterior(None, saved)


def side_by_side(
    *fits: AnyFit | Mapping[str, AnyFit], level: float = 0.95, digits: int = 3, **by_name: AnyFit
) -> pd.DataFrame:
    """A column of `estimate [lower, upper]` for each fit, as text that pandas can export."""
    found = named(fits, by_name)
    if not found or not all(isinstance(fit, LeastSquares | Posterior) for fit in found.values()):
        raise RegressaxError("side_by_side takes one or more fits from lm or brm.")
    columns = {name: (fit.tidy(level), fit.glance()) for name, fit in found.items()}
    return summaries.side_by_side(columns, check_count("digits", digits, 1, 17))
