"""Refit some models so that their likelihoods can be compared."""

from collections.abc import Sequence

from regressax.engines.laplace.accuracy import affordable
from regressax.errors import RegressaxError

from .additive.fit import by_maximum_likelihood
from .additive.record import Smoothed
from .estimated import ASYMPTOTIC, Estimated
from .models.generalised_mixed import fit_glmer
from .models.linear_mixed import fit_mixed


def by_one_likelihood(models: Sequence[Estimated]) -> list[Estimated]:
    """By maximum likelihood in place of REML, and all with the finest quadrature of any."""
    points = max(model.quadrature for model in models)
    if points > 1 and any(isinstance(model, Smoothed) for model in models):
        raise RegressaxError("gam uses Laplace's approximation. Give glmer quadrature=1 too.")
    return [_by_ml(model) if model.reml else with_points(model, points) for model in models]


def _by_ml(model: Estimated) -> Estimated:
    if isinstance(model, Smoothed):
        return by_maximum_likelihood(model)
    return fit_mixed(model.design, reml=False)


def with_points(model: Estimated, points: int) -> Estimated:
    if model.is_linear_model or not model.groups or isinstance(model, Smoothed):
        return model
    points = affordable(points, max(factor.width for factor in model.model.factors))
    if points <= model.quadrature:
        return model
    return fit_glmer(model.design, model.requested_family, ASYMPTOTIC, points)
