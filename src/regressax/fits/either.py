"""Calls that take or give several kinds of fit."""

from regressax.errors import RegressaxError
from regressax.frequentist.anova import compare_nested
from regressax.frequentist.term_tests import likelihood_ratios
from regressax.present.table_reports import AnovaTable
from regressax.storage import models
from regressax.storage.netcdf import PathLike

from .base import Fit
from .frequentist import Frequentist
from .generalised import Generalised, GeneralisedMixed
from .least_squares import LeastSquares
from .mixed import LinearMixed
from .posterior import Posterior

_CLASSES: dict[str, type[Fit]] = {
    "lm": LeastSquares,
    "lmer": LinearMixed,
    "glm": Generalised,
    "glmer": GeneralisedMixed,
    "brm": Posterior,
}


def load(path: PathLike) -> Fit:
    """Read what `.save(path)` wrote. Nothing in the file is run."""
    spec, model = models.load(path)
    return _CLASSES[spec.function](None, spec, model)


def anova(*fits: Frequentist) -> AnovaTable:
    """Tests between nested fits, each against the one before. Of one fit, its own `.anova()`.

    Fits from `lm` get F tests. Any others get likelihood-ratio tests, for which a fit by REML is
    made again by maximum likelihood.
    """
    if not fits or not all(isinstance(one, Frequentist) for one in fits):
        raise RegressaxError(
            "anova takes fits from lm, lmer, glm or glmer. For fits from brm, use compare."
        )
    if len(fits) == 1:
        return fits[0].anova()
    linear = [one._model for one in fits if isinstance(one, LeastSquares)]
    if len(linear) == len(fits):
        return AnovaTable.of_tests(compare_nested(linear))
    return AnovaTable.of_tests(likelihood_ratios([one._model for one in fits]))
