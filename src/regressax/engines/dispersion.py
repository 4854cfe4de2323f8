"""Whether counts or successes vary more than their family allows, by Pearson's statistic.

Under the family it is about chi-squared, on the rows less what the fit has used up of them.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from regressax.families import Family

from .glm.fit import Maximum
from .glm.passes import has_dispersion, pearson_sums
from .laplace.objective import LaplaceState
from .penalised.traces import summed_precisions

_HARMLESS = 1.15
"""Up to this Pearson ratio, a test at 5% that ignores it rejects under 7% of true nulls."""
_DOUBT = 0.2
"""A stricter test of overdispersion would miss too much of it in few rows."""


class Pearson(NamedTuple):
    """The sum of the squared Pearson residuals, or NaN where it says nothing of the dispersion."""

    statistic: float
    df: float
    left_out: float = 0.0
    """How many rows are zeros with a model of their own, and so count in neither."""

    @classmethod
    def without_groups(cls, fit: Maximum, count: float) -> "Pearson":
        """`count` is of the rows."""
        statistic, left_out = float(fit.totals.pearson), float(fit.totals.left_out)
        return cls(statistic, count - left_out - len(fit.model.tested), left_out)

    @classmethod
    def given_groups(cls, state: LaplaceState) -> "Pearson":
        """The group effects use up tr(S Z'V^-1 Z) degrees of freedom."""
        model, rows = state.objective.problem.model, state.objective.problem.rows
        if not has_dispersion(model.family, rows):
            return cls(np.nan, np.nan)
        root = state.mode.trial.root
        used = np.sum(root @ root.T * summed_precisions(state.mode.system))
        statistic, left_out = pearson_sums(model, rows, state.mode.trial.etas)
        df = rows.total_weight - left_out - len(model.tested) - used
        return cls(float(statistic), df, left_out)

    @property
    def ratio(self) -> float:
        return self.statistic / self.df if self.df > 0 else np.nan

    @property
    def is_excessive(self) -> bool:
        return bool(self.ratio > _HARMLESS and special.chdtrc(self.df, self.statistic) < _DOUBT)

    def is_too_much_for(self, family: Family) -> bool:
        return family.can_be_overdispersed and self.is_excessive

    def sets_scale_of(self, family: Family) -> bool:
        return self.is_too_much_for(family) or (family.is_quasi and self.df > 0)
