"""Calls that take or give several kinds of fit."""

import pandas as pd

from regressax.errors import RegressaxError
from regressax.frequentist.anova import compare_nested
from regressax.present.results import Results
from regressax.storage import models
from regressax.storage.netcdf import PathLike

from .base import Fit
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
