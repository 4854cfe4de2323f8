"""`load`: from a file to the kind of fit that was saved in it."""

from regressax.storage import models
from regressax.storage.netcdf import PathLike

from .additive import Additive
from .aov import RepeatedMeasures
from .generalised import Generalised, GeneralisedMixed
from .least_squares import LeastSquares
from .mixed import LinearMixed
from .posterior import Posterior
from .shared.base import Fit

_CLASSES: dict[str, type[Fit]] = {
    "lm": LeastSquares,
    "lmer": LinearMixed,
    "glm": Generalised,
    "glmer": GeneralisedMixed,
    "gam": Additive,
    "brm": Posterior,
    "aov": RepeatedMeasures,
}


def load(path: PathLike) -> Fit:
    """Read what `.save(path)` wrote. Nothing in the file is run."""
    spec, model = models.load(path)
    return _CLASSES[spec.function](None, spec, model)
