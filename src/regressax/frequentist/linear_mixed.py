"""A linear mixed model, fitted by REML or maximum likelihood."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from regressax.designs.matrix import Block, Design, require_response
from regressax.engines.leastsq.solve import Solution
from regressax.engines.penalised.groups import Groups
from regressax.engines.reml.fit import fit_linear
from regressax.errors import warn
from regressax.families import GAUSSIAN
from regressax.inference.covariance import Covariance
from regressax.inference.freedom import Satterthwaite
from regressax.model.rows import Refusal, Rows
from regressax.parameters import Parameters

from . import grouped
from .basis import solve_design
from .estimated import Estimated

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class MixedModel(Estimated):
    groups: Groups
    reml: bool
    converged: bool

    @cached_property
    def parameters(self) -> Parameters:
        coefficients = Parameters({"b": self.design.columns}, self.coefficients[:, None])
        sigma = Parameters({"sigma": ["sigma"]}, np.array([[self.groups.sigma]]))
        return grouped.with_variances(coefficients, self.design.recipe, self.groups).joined(sigma)

    @cached_property
    def group_effects(self) -> grouped.Modes:
        return grouped.Modes(self.groups)

    @property
    def likelihood_kind(self) -> Hashable:
        """REML's criterion is of the residuals, so it depends on the columns and their coding."""
        if not self.reml:
            return super().likelihood_kind
        volume = float(np.log(np.abs(np.diag(self.solution.r))).sum())
        return "REML", frozenset(self.design.columns), round(volume, 6)

    def statistics(self) -> dict[str, float]:
        sigma = self.groups.sigma
        population = grouped.explained_variance(self.solution, self.coefficients)
        residual = sigma**2 / self.design.mean_weight  # of an average row
        return {
            "nobs": self.design.nobs,
            "sigma": sigma,
            **self.criteria(),
            **grouped.shares_of_variance(population, self.groups, residual),
            "singular": self.groups.singular,
        }

    def by_maximum_likelihood(self) -> "MixedModel":
        return fit_mixed(self.design, reml=False) if self.reml else self


def fit_mixed(design: Design, reml: bool) -> MixedModel:
    """The engine is given Q and the least-squares residuals, so no offset or unit can matter."""
    require_response(design.recipe.formula)
    solution = solve_design(design)

    def sweep(summarise: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        return design.reduce("Fitting", partial(_summarise, summarise, solution), merge)

    factors = grouped.factors_of(design.recipe)
    found = Refusal("exact") if solution.is_perfect else fit_linear(sweep, factors, reml)
    if isinstance(found, Refusal):
        raise grouped.refused(found, design)
    if not found.converged:
        warn(grouped.NOT_CONVERGED)

    estimates, criterion = found.estimates, found.criterion
    if reml:
        criterion += 2 * float(np.log(np.abs(np.diag(solution.r))).sum())
    matrix = estimates.root @ estimates.root.T
    freedom = Satterthwaite(matrix, estimates.slopes, estimates.parameter_covariance)
    return MixedModel(
        design,
        GAUSSIAN,
        solution,
        solution.effects + estimates.coefficients,
        Covariance(estimates.root, freedom),
        -criterion / 2,
        found.groups,
        reml,
        found.converged,
    )


def _summarise(summarise: Callable[[Rows], T], solution: Solution, block: Block) -> T:
    q, residuals = solution.project(block.columns, block.frame.target)
    return summarise(grouped.engine_rows(block, q, residuals))
