"""Refit some models so that their likelihoods can be compared."""

from collections.abc import Sequence

from regressax.engines.laplace.accuracy import affordable

from .estimated import ASYMPTOTIC, Estimated
from .generalised_mixed import fit_glmer
from .linear_mixed import fit_mixed


def by_one_likelihood(models: Sequence[Estimated]) -> list[Estimated]:
    """By maximum likelihood in place of REML, and all with the finest quadrature of any."""
    points = max(model.quadrature for model in models)
    return [
        fit_mixed(model.design, reml=False) if model.reml else with_points(model, points)
        for model in models
    ]


def with_points(model: Estimated, points: int) -> Estimated:
    if model.is_linear_model or not model.groups:
        return model
    points = affordable(points, max(factor.width for factor in model.model.factors))
    if points <= model.quadrature:
        return model
    return fit_glmer(model.design, model.requested_family, ASYMPTOTIC, points)
