"""What every frequentist fit has: estimates with a covariance, and a likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Design
from regressax.engines.leastsq.solve import Solution
from regressax.families import Family
from regressax.inference.covariance import Covariance
from regressax.inference.fitted import GroupEffects
from regressax.inference.normal import Normal
from regressax.parameters import Parameters

from .unidentified import Unidentified


@dataclass(frozen=True, eq=False)
class Estimated(ABC):
    """A fit in the coordinates of the design's orthonormal basis Q, which no unit or offset moves.

    It meets the `Fitted` protocol.
    """

    design: Design
    family: Family
    solution: Solution
    """That of least squares, for its rank and its basis."""
    coordinates: Array
    covariance: Covariance
    log_lik: float

    @property
    @abstractmethod
    def parameters(self) -> Parameters: ...

    @abstractmethod
    def statistics(self) -> dict[str, float]:
        """Those of the fit as a whole."""

    @property
    def group_effects(self) -> GroupEffects | None:
        return None

    @property
    def undetermined(self) -> Array:
        return self.solution.null_space

    @cached_property
    def uncertain(self) -> Normal:
        loadings = self.solution.to_coefficients
        return Normal.of(self.coefficients, loadings, self.covariance, self.undetermined)

    @cached_property
    def coefficients(self) -> Array:
        return self.solution.coefficients_at(self.coordinates)

    def embed(self, basis: Array) -> Array:
        """Columns in the coordinates of Q, as columns in this fit's own."""
        return basis

    @property
    def parameter_count(self) -> int:
        aliased = int(self.solution.aliased.sum())
        return len(self.parameters.names) - aliased - self.unidentified.lost

    @cached_property
    def unidentified(self) -> Unidentified:
        groups = getattr(self, "groups", None)
        return Unidentified.of(self.design.recipe, groups) if groups else Unidentified()

    @property
    def likelihood_kind(self) -> Hashable:
        """Equal for two fits of the same rows just when their likelihoods can be compared."""
        return "probability" if self.family.discrete else "density"

    def by_maximum_likelihood(self) -> "Estimated":
        return self

    def criteria(self) -> dict[str, float]:
        count, deviance = self.parameter_count, -2 * self.log_lik
        return {
            "log_lik": self.log_lik,
            "aic": deviance + 2 * count,
            "bic": deviance + float(np.log(self.design.nobs)) * count,
        }
