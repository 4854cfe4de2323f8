"""What fits from `lm`, `lmer`, `glm` and `glmer` share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from regressax.effects.comparisons.hypothesis import Claim
from regressax.effects.effect import Effect
from regressax.effects.simulate import simulate
from regressax.errors import check_choice
from regressax.fits.results.estimates import Estimates, Tests
from regressax.frequentist.anova.likelihood_ratios import likelihood_ratio_table
from regressax.frequentist.anova.tables import TestTable
from regressax.frequentist.checks.diagnostics import variance_inflation
from regressax.frequentist.estimated import Estimated
from regressax.frequentist.fit_statistics import statistics
from regressax.frequentist.profile import profile_intervals
from regressax.frequentist.robust import CLUSTER_KINDS, ROW_KINDS
from regressax.inference.adjust import Adjustment
from regressax.inference.fitted import aliased
from regressax.inference.normal import Normal
from regressax.inference.summary import Style
from regressax.inference.tables import tested_parameters
from regressax.present.prose.tables import AnovaTable
from regressax.present.results import Results

from .base import Fit

_ENDS = ["lower", "upper"]
_PROFILED = "The intervals are from the profile likelihood."


def _is_profile(method: str) -> bool:
    check_choice("`method`", method, ["wald", "profile"])
    return method == "profile"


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

    def tidy(
        self, level: float = 0.95, method: str = "wald", *, exponentiate: bool = False
    ) -> pd.DataFrame:
        """One row per coefficient. An aliased one is NaN.

        `method="profile"` gives profile-likelihood intervals, as R's `confint` does, and
        `exponentiate=True` odds ratios or rate ratios.
        """
        model = self._model
        table = tested_parameters(self._tabled, Style(level))
        notes = model.uncertain.as_printed().cautions()
        if _is_profile(method) and (model.groups or model.reml or not model.is_linear_model):
            rows = np.flatnonzero(table.estimate.notna())
            table.iloc[rows, table.columns.get_indexer(_ENDS)] = profile_intervals(
                model, rows, level
            )
            notes.append(_PROFILED)
        return self._tidied(table, exponentiate, *notes)

    def varcorr(self, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """The standard deviations and correlations of the group effects, under brms's names.

        One that the data cannot identify is NaN. `method="profile"` adds profile-likelihood
        intervals, and the family's own parameters.
        """
        model = self._model
        table, notes = model.unidentified.blanked(super().varcorr(level)), model.unidentified.notes
        if method is None:
            return Results.of(table, *notes)
        check_choice("`method`", method, ["profile"])
        for name, value in model.constants.items():
            table.loc[name] = value
        rows = model.parameters.positions("sd", "cor", *model.constants)
        known, ends = np.isfinite(table.estimate.to_numpy()), np.full((len(table), 2), np.nan)
        ends[known] = profile_intervals(model, rows[known], level)
        return Results.of(table.assign(**dict(zip(_ENDS, ends.T, strict=True))), *notes, _PROFILED)

    def glance(self) -> pd.Series:
        """The fit as a whole, with its log-likelihood, AIC and BIC."""
        return pd.Series(statistics(self._model), dtype=float)

    def anova(self, type: int | str = 3, method: str | None = None) -> AnovaTable:
        raise NotImplementedError

    def _anova(
        self,
        usual: Callable[[Estimated, int | str], TestTable],
        type: int | str,
        method: str | None,
    ) -> AnovaTable:
        if method is not None:
            check_choice("`method`", method, ["lrt"])
        return AnovaTable.of_tests((likelihood_ratio_table if method else usual)(self._model, type))

    def vif(self) -> pd.DataFrame:
        """Variance inflation per term. `se_inflation` is comparable across terms of any df."""
        return Results.of(variance_inflation(self._model))

    def augment(self) -> pd.DataFrame:
        raise NotImplementedError

    def plot_diagnostics(self, ax: Any = None) -> Any:
        """Residual plots that suit the family, and a normal Q-Q plot of each group effect.

        `ax` may hold an Axes for each panel.
        """
        from regressax.present.plots.fits import plot_diagnostics

        if self._model.group_effects is None:
            return plot_diagnostics(self.augment(), self._model.solution.rank, ax)
        return plot_diagnostics(self.augment(), None, ax, ranef=self._without_curves(self.ranef()))

    def simulate(self, n: int = 1, seed: int | None = None, *, groups: str = "new") -> pd.DataFrame:
        """`n` new responses for each fitted row, on the model's scale: one set to a row.

        Group effects are drawn afresh, or with `groups="fitted"` are those that were fitted.
        """
        return simulate(self._model, n, seed, groups, self._model.rho)

    def vcov(self) -> pd.DataFrame:
        """The covariance of the rows of `.tidy()`."""
        model = self._tabled
        estimates = model.uncertain.as_printed()
        assert isinstance(estimates, Normal)
        root = estimates.loadings @ estimates.covariance.root
        root[aliased(model) | np.isnan(estimates.std_error)] = np.nan
        names = model.parameters.names[: len(estimates)]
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
