"""What a fit of `y | se(s)` adds, from `lmer` or from `brm`."""

from typing import Any

import pandas as pd

from regressax.designs.matrix import require_response
from regressax.effects.heterogeneity import heterogeneity, observed_effects
from regressax.inference.summary import Style
from regressax.present.results import Results

from .base import Fit


class PoolsStudies(Fit):
    def heterogeneity(self, level: float = 0.95) -> pd.DataFrame:
        """Of a meta-analysis: the mean effect, that of a new study, tau and I squared.

        With moderators, the first two are at their averages, and the last two are what they leave.
        """
        return Results.of(heterogeneity(self._model, Style(level)))

    def plot_forest(self, ax: Any = None, *, level: float = 0.95) -> Any:
        """Of a meta-analysis: each estimate with its interval, their mean, and a new study's."""
        from regressax.present.plots.forest import plot_forest

        name = require_response(self.design.recipe.formula).text
        return plot_forest(
            observed_effects(self._model), self.heterogeneity(level), name, level, ax
        )
