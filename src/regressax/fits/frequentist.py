"""What fits from `lm`, `lmer`, `glm` and `glmer` share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from regressax.effects.effect import Effect
from regressax.effects.hypothesis import Claim
from regressax.frequentist.estimated import Estimated
from regressax.frequentist.fit_statistics import statistics
from regressax.frequentist.robust import CLUSTER_KINDS, ROW_KINDS
from regressax.inference.adjust import Adjustment
from regressax.inference.fitted import aliased
from regressax.inference.summary import Style
from regressax.inference.tables import tested_parameters
from regressax.present.prose.tables import AnovaTable
from regressax.present.results import Results

from .base import Fit
from .estimates import Estimates, Tests


@dataclass(frozen=True, eq=False, repr=False)
class Frequentist(Fit):
    _model: Estimated

    def _judged(self, effect: Effect, claims: Sequence[Claim]) -> Estimates:
        """A claim with < or > gets a one-sided p-value."""
        adjustment = Adjustment.none(len(claims))
        side = np.array([claim.side for claim in claims])
        tests = effect.values.details(adjustment)
        p = tests["p_value"]
        one_sided = np.where(side * tests["statistic"] > 0, p / 2, 1 - p / 2)
        notes = ("The p-value of a claim with < or > is one-sided.",) if side.any() else ()
        evidence = pd.DataFrame({"p_value": np.where(side, one_sided, p)})
        return Tests(replace(effect, adjustment=adjustment, notes=notes), evidence)

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """One row per coefficient. An aliased one is NaN."""
        cautions = self._model.uncertain.as_printed().cautions()
        return Results.of(tested_parameters(self._model, Style(level)), *cautions)

    def varcorr(self, level: float = 0.95) -> pd.DataFrame:
        """The standard deviations and correlations of the group effects, under brms's names.

        One that the data cannot identify is NaN.
        """
        unidentified = self._model.unidentified
        return Results.of(unidentified.blanked(super().varcorr(level)), *unidentified.notes)

    def glance(self) -> pd.Series:
        """The fit as a whole, with its log-likelihood, AIC and BIC."""
        return pd.Series(statistics(self._model), dtype=float)

    def anova(self, type: int | str = 3) -> AnovaTable:
        raise NotImplementedError

    def augment(self) -> pd.DataFrame:
        raise NotImplementedError

    def plot_diagnostics(self, ax: Any = None) -> Any:
        """Residual plots that suit the family, and a normal Q-Q plot of each group effect.

        `ax` may hold an Axes for each panel.
        """
        from regressax.present.plots.fits import plot_diagnostics

        if self._model.group_effects is None:
            return plot_diagnostics(self.augment(), self._model.solution.rank, ax)
        return plot_diagnostics(self.augment(), None, ax, ranef=self.ranef())

    def vcov(self) -> pd.DataFrame:
        """The covariance of the rows of `.tidy()`."""
        estimates = self._model.uncertain.as_printed()
        root = estimates.loadings @ estimates.covariance.root
        root[aliased(self._model) | np.isnan(estimates.std_error)] = np.nan
        names = self._model.parameters.names[: len(estimates)]
        return pd.DataFrame(root @ root.T, names, names)

    def update(self, formula: str | None = None, data: Any = None, **changes: Any) -> Self:
        """Make the same call with only these changes. In `formula`, `.` is the old side.

        A `vcov` lapses if `cluster` changes so that it no longer applies.
        """
        if "cluster" in changes and "vcov" not in changes:
            kinds = CLUSTER_KINDS if changes["cluster"] else ROW_KINDS
            if self._spec.arguments.get("vcov", "classical") not in kinds:
                changes["vcov"] = None
        return super().update(formula, data, **changes)
