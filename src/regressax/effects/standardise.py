"""Coefficients as they would be with the response and numeric variables as z-scores."""

import numpy as np

from regressax.designs.matrix import Design, require_response
from regressax.designs.recode import change_of_basis
from regressax.errors import RegressaxError

from .uncertain import Uncertain


def standardise(design: Design, coefficients: Uncertain) -> Uncertain:
    recipe, moments = design.recipe, design.profile.moments
    response = moments[require_response(recipe.formula).text]
    if not response.sd:
        raise RegressaxError("The response is constant, so it cannot be standardised.")
    numeric = {v: moments[v] for v in recipe.variables if v in moments and moments[v].sd}
    change = change_of_basis(recipe, recipe, {v: (m.mean, m.sd) for v, m in numeric.items()})
    shift = np.zeros(len(recipe.columns))
    if change is not None and recipe.formula.intercept:
        shift[0] = -response.mean / response.sd
    else:
        change = change_of_basis(recipe, recipe, {v: (0, m.sd) for v, m in numeric.items()})
    assert change is not None
    return coefficients.combine(np.linalg.inv(change) / response.sd, shift)
