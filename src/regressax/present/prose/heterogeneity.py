"""What a meta-analysis says about how its studies differ."""

import numpy as np

from regressax.effects.heterogeneity import heterogeneity
from regressax.inference.fitted import Fitted
from regressax.inference.summary import Style
from regressax.words import figure

from . import apa


def heterogeneity_sentences(model: Fitted, level: float = 0.95) -> list[str]:
    """None for other models, or where the rows that they need are not at hand."""
    design = model.design
    if not (design.recipe.formula.errors and design.recipe.groupings and design.in_memory):
        return []
    table = heterogeneity(model, Style(level))
    tau, share = table.estimate[["tau", "i_squared"]]
    _, lower, upper = apa.shared_decimals(*table.loc["prediction", ["estimate", "lower", "upper"]])
    given, where = "", ""
    if design.recipe.slopes:
        given, where = "Given the predictors, ", " with their average values"
    opening = f"{given}true effects" if given else "True effects"
    return [
        f"{opening} varied with a standard deviation of τ = {figure(np.round(tau, 10))}, which is "
        f"I² = {100 * share:.0f}% of the variance among estimates. The true effect in a new study"
        f"{where} has a {apa.interval(lower, upper, level, 'prediction interval')}."
    ]
