"""Calls that take or give several kinds of fit."""

from regressax.errors import RegressaxError
from regressax.frequentist.anova.comparisons import compare
from regressax.present.prose.tables import AnovaTable
from regressax.storage import models
from regressax.storage.netcdf import PathLike

from .aov import RepeatedMeasures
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
    "aov": RepeatedMeasures,
}


def load(path: PathLike) -> Fit:
    """Read what `.save(path)` wrote. Nothing in the file is run."""
    spec, model = models.load(path)
    return _CLASSES[spec.function](None, spec, model)


def anova(*fits: Frequentist) -> AnovaTable:
    """Tests between nested fits, each against the one before. Of one fit, its own `.anova()`.

    Fits from `lm` get F tests. For any others `statistic` is the likelihood ratio, for which a fit
    by REML is made again by maximum likelihood; where only coefficients differ, `p_value` is that
    of the larger fit's F test. Fits that are not nested get their AIC and BIC, and no test.
    """
    if not fits or not all(isinstance(one, Frequentist) for one in fits):
        raise RegressaxError(
            "anova takes fits from lm, lmer, glm or glmer. For fits from brm, use compare."
        )
    if len(fits) == 1:
        return fits[0].anova()
    if any(isinstance(one, RepeatedMeasures) for one in fits):
        raise RegressaxError(
            "A fit from aov tests its terms in .anova(). To compare models, use lmer."
        )
    return AnovaTable.of_tests(compare([one._model for one in fits]))
