"""The sampling error of the group effects' covariance, and of a linear model's sigma."""

from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, spans
from regressax.designs.recipe import Recipe
from regressax.engines.penalised.basis import raw_effects
from regressax.engines.penalised.groups import Groups
from regressax.inference.variances import variance_values

_NUDGE = 1e-6


class SpreadErrors(NamedTuple):
    """How they move with each of some independent standard normal errors."""

    in_root: Array
    """(errors, q, q): of T. It may begin with how T moves with each of the fit's coordinates."""
    in_log_sigma: Array

    @classmethod
    def without_groups(cls, error: float) -> "SpreadErrors":
        return cls(np.zeros((1, 0, 0)), np.array([error]))

    def of_spreads(self, recipe: Recipe, groups: Groups) -> Array:
        """For each standard deviation and correlation, by central differences."""
        in_log_sigma = np.pad(self.in_log_sigma, (len(self.in_root) - len(self.in_log_sigma), 0))
        places = spans(len(factor.basis) for factor in groups.factors)
        pairs = list(zip(groups.factors, places, strict=True))

        def nudged(share: float) -> Array:
            sigma = groups.sigma * np.exp(share * in_log_sigma)[:, None, None]
            roots = [
                sigma
                * raw_effects(f.basis)
                @ (f.working_root + share * self.in_root[:, span, span])
                for f, span in pairs
            ]
            return variance_values(recipe.groupings, [root @ root.mT for root in roots])

        return np.nan_to_num(nudged(_NUDGE) - nudged(-_NUDGE)) / (2 * _NUDGE)
