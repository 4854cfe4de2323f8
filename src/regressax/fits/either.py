"""Calls that take or give several kinds of fit."""

from collections.abc import Mapping

import pandas as pd

from regressax.errors import RegressaxError, check_count
from regressax.frequentist.anova import compare_nested
from regressax.present import summaries
from regressax.present.results import Results
from regressax.storage import models
from regressax.storage.netcdf import PathLike

from .base import Fit, named
from .least_squares import LeastSquares
from .posterior import Posterior

_CLASSES: dict[str, type[Fit]] = {"lm": LeastSquares, "brm": Posterior}


def load(path: PathLike) -> Fit:
    """Read what `.save(path)` wrote. Nothing in the file is run."""
    spec, model = models.load(path)
    return _CLASSES[spec.function](None, spec, model)


def anova(*fits: LeastSquares) -> pd.DataFrame:
    """F tests between nested fits, each against the one before. Of one fit, its type I table."""
    if not fits or not all(isinstance(one, LeastSquares) for one in fits):
        raise RegressaxError("anova takes fits from lm. For fits from brm, use compare.")
    return (
        Results.of(compare_nested([one._model for one in fits]))
        if len(fits) > 1
        else fits[0].anova()
    )


def side_by_side(
    *fits: Fit | Mapping[str, Fit], level: float = 0.95, digits: int = 3, **by_name: Fit
) -> pd.DataFrame:
    """A column of `estimate [lower, upper]` for each fit, as text that pandas can export."""
    found = named(fits, by_name)
    if not found or not all(isinstance(fit, Fit) for fit in found.values()):
        raise RegressaxError("side_by_side takes one or more fits from lm or brm.")
    columns = {name: (fit.tidy(level), fit.glance()) for name, fit in found.items()}
    return summaries.side_by_side(columns, check_count("digits", digits, 1, 17))
