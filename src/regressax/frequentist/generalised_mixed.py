"""A generalised linear mixed model, by Laplace's approximation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regressax.designs.matrix import Design, require_response
from regressax.engines.glm.cases import Cases, working
from regressax.engines.glm.separation import Separation
from regressax.engines.laplace.fit import fit_mixed
from regressax.engines.penalised.groups import Groups
from regressax.errors import RegressaxError, warn
from regressax.families.discrete import Discrete
from regressax.inference.covariance import Covariance
from regressax.inference.freedom import Fixed
from regressax.model.rows import Refusal
from regressax.parameters import Parameters

from . import grouped
from .basis import solve_design
from .discrete import CaseReader, DiscreteModel, has_dispersion, separated


@dataclass(frozen=True, eq=False)
class GeneralisedMixedModel(DiscreteModel):
    groups: Groups

    @cached_property
    def parameters(self) -> Parameters:
        recipe = self.design.recipe
        return grouped.with_variances(self.leading, recipe, self.groups).joined(self.trailing)

    @cached_property
    def group_effects(self) -> grouped.Modes:
        return grouped.Modes(self.groups)

    def statistics(self) -> dict[str, float]:
        population = grouped.explained_variance(self.solution, self.coefficients)
        return {
            "nobs": self.design.nobs,
            **self.criteria(),
            "deviance": -2 * self.log_lik,
            **grouped.shares_of_variance(population, self.groups, self._latent_noise),
            **self.dispersion(),
            "singular": self.groups.singular,
        }

    @property
    def _latent_noise(self) -> float:
        """For counts, the log-normal approximation at their mean (Nakagawa et al., 2017)."""
        if (variance := self.family.latent_variance()) is not None:
            return variance
        mean = self.design.profile.moments[require_response(self.design.recipe.formula).text].mean
        return float(np.log1p(1 / mean + np.sum(1 / self.trailing.values)))


def fit_glmer(design: Design, family: Discrete) -> GeneralisedMixedModel:
    require_response(design.recipe.formula)
    if not design.in_memory:
        raise RegressaxError(
            "glmer needs every row in memory, so it does not take Dask data. Call .compute() on "
            "the formula's columns, or use glm with `cluster`."
        )
    solution = solve_design(design)
    reader, whole = CaseReader(family, solution), design.whole
    cases = reader(whole)
    rows = grouped.engine_rows(whole, whole.columns[:0], whole.frame.y)
    found = fit_mixed(cases, rows.codes, rows.z, grouped.factors_of(design.recipe), family)
    if isinstance(found, Separation):
        raise separated(found, design, reader)
    if isinstance(found, Refusal):
        raise grouped.refused(found, design)
    if not found.converged:
        warn(grouped.NOT_CONVERGED)

    pearson = np.nan
    if has_dispersion(design):
        offset = cases.offset + found.groups.predict(rows.codes, rows.z)
        given = working(found.family, found.parameters, Cases(cases.x, cases.response, offset))
        pearson = float(given.weights @ given.residuals**2)
    return GeneralisedMixedModel(
        design,
        found.family,
        solution,
        found.parameters,
        Covariance(found.root, Fixed(np.inf)),
        found.log_likelihood,
        estimate=found.parameters,
        turn=np.eye(len(found.parameters)),
        pearson=pearson,
        at_poisson_limit=found.family != family,
        converged=found.converged,
        groups=found.groups,
    )
