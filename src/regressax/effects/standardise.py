"""Coefficients as they would be with the response and numeric variables as z-scores."""

import numpy as np

from regressax.designs.matrix import Design, require_response
from regressax.designs.recode import unit_shift
from regressax.errors import RegressaxError

from .uncertain import Uncertain


def standardise(design: Design, coefficients: Uncertain) -> Uncertain:
    recipe, moments = design.recipe, design.profile.moments
    response = moments[require_response(recipe.formula).text]
    if not response.sd:
        raise RegressaxError("The response is constant, so it cannot be standardised.")
    numeric = {v: moments[v] for v in recipe.variables if v in moments and moments[v].sd}
    shifts = {label: unit_shift(recipe, label) for label in numeric}
    centre = recipe.formula.intercept and all(shift is not None for shift in shifts.values())

    # With x = sd z + mean, a column that holds x is sd times itself, plus mean times its margin.
    change = np.eye(len(recipe.columns))
    for label, shift in shifts.items():
        own = [j for term in recipe.terms if label in term.variables for j in term.columns]
        margins = numeric[label].mean * shift @ change[own] if centre and shift is not None else 0
        change[own] *= numeric[label].sd
        change += margins
    intercept = -response.mean * centre * (np.arange(len(change)) == 0)
    return coefficients.combine(change / response.sd, intercept / response.sd)
