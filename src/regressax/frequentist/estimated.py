"""The one record of a frequentist fit: estimates with a covariance, a likelihood, any groups."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from regressax.arrays import Array
from regressax.designs.matrix import Design
from regressax.engines.leastsq.solve import Solution
from regressax.engines.penalised.groups import Groups
from regressax.families import Family
from regressax.inference.covariance import Covariance
from regressax.inference.fitted import coefficient_columns
from regressax.inference.normal import Normal
from regressax.inference.smooths import smooth_names
from regressax.inference.variances import variance_names, variance_values
from regressax.model.model import Model
from regressax.parameters import Parameters

from .checks.unidentified import Unidentified
from .engine_rows import RowReader
from .grouped import ConditionalModes
from .spread_errors import SpreadErrors

ASYMPTOTIC = "asymptotic"
KENWARD_ROGER = "kenward-roger"
SMALL_SAMPLE = "small-sample"


class Adequacy(NamedTuple):
    """How far the rows lie from a fit of any family. What it does not have is NaN."""

    pearson: float = np.nan
    is_overdispersed: bool = False
    deviance: float = np.nan
    null_deviance: float = np.nan
    left_out: float = 0.0
    """How many rows are not in `pearson`."""


@dataclass(frozen=True, eq=False)
class Estimated:
    """A fit in the coordinates of the design's orthonormal basis Q, which no unit or offset moves.

    It meets the `Fitted` protocol.
    """

    design: Design
    family: Family
    """As fitted, which may be the limit of the one that was asked for."""
    solution: Solution
    """That of least squares, for its rank and its basis."""
    estimate: Array
    """The coefficients of `model`. A linear model's are only those of Q, as sigma is apart."""
    covariance: Covariance
    """Of the `coordinates`."""
    log_lik: float
    is_linear_model: bool
    """Whether it is from least squares, or from the criterion of `lmer`."""
    groups: Groups | None = None
    reml: bool = False
    converged: bool = True
    tests: str = SMALL_SAMPLE
    quadrature: int = 1
    """The points for each group effect."""
    limit_of: Family | None = None
    own_solutions: Mapping[str, Solution] = field(default_factory=dict)
    """For the formulas of the family's parameters."""
    turn: Array | None = None
    """How `estimate` moves with the coordinates, where robust errors need ones of their own."""
    spread_errors: SpreadErrors | None = None
    """None takes the group effects' covariance as known."""
    adequacy: Adequacy = field(default_factory=Adequacy)
    rho: float | None = None
    """Of errors that follow an AR(1)."""
    noise: float | None = None
    """The sigma of a linear model, where neither least squares nor the `groups` have it."""

    @cached_property
    def reader(self) -> RowReader:
        return RowReader(self.family, self.solution, self.own_solutions)

    @cached_property
    def model(self) -> Model:
        return self.reader.model(self.design)

    @property
    def requested_family(self) -> Family:
        return self.limit_of or self.family

    @cached_property
    def coordinates(self) -> Array:
        if self.turn is None:
            return self.estimate
        size = self.turn.shape[1]
        return np.linalg.solve(self.turn[:size], self.estimate[:size])

    def on_coordinates(self, loadings: Array) -> Array:
        return loadings if self.turn is None else loadings @ self.turn

    def embed(self, basis: Array) -> Array:
        """Columns in the coordinates of Q, as columns in this fit's own."""
        own = basis[self.reader.first_column :]
        return self.on_coordinates(np.pad(own, [(0, len(self.estimate) - len(own)), (0, 0)]).T).T

    @cached_property
    def coefficients(self) -> Array:
        """One for each column of the design."""
        main = self.estimate[: self.solution.rank - self.reader.first_column]
        return self.solution.coefficients_at(np.append(np.zeros(self.reader.first_column), main))

    @property
    def undetermined(self) -> Array:
        return self.solution.null_space[coefficient_columns(self.design)]

    @cached_property
    def uncertain(self) -> Normal:
        """Any thresholds, and the coefficients of every formula."""
        return self.of_formulas(self.estimate)

    def of_formulas(self, estimate: Array) -> Normal:
        if self.is_linear_model:
            loadings = self.solution.to_coefficients
            return Normal.of(self.coefficients, loadings, self.covariance, self.undetermined)
        loadings, null = self.reader.to_printed(self.model), self.solution.null_space
        if cuts := len(self.design.threshold_names):
            null = np.vstack([np.tile(-null[0], (cuts, 1)), null[1:]])
        null = np.pad(null, [(0, len(loadings) - len(null)), (0, 0)])
        value = loadings @ estimate
        return Normal.of(value, self.on_coordinates(loadings), self.covariance, null)

    @property
    def sigma(self) -> float:
        """Of a linear model."""
        return self.noise or (self.groups.sigma if self.groups else self.solution.sigma)

    @property
    def smooth_coefficients(self) -> Array:
        """The penalised ones of the population's smooths."""
        smoothing = self.design.recipe.smoothing
        return self.estimate[-len(smoothing.targets) :] if smoothing else np.zeros(0)

    @property
    def modes(self) -> list[Array]:
        """Levels by effects, for each of `Recipe.penalised`."""
        modes = [factor.modes for factor in self.groups.factors] if self.groups else []
        return [*modes, self.smooth_coefficients[None]][: len(self.design.recipe.penalised)]

    @cached_property
    def constants(self) -> dict[str, float]:
        """The family's parameters that are one number. One that is at its limit is infinite."""
        if self.is_linear_model:
            return dict.fromkeys(self.family.parameter_names, self.sigma)
        fitted = {
            one.name: one.link.inverse(self.estimate[one.start]) for one in self.model.constants
        }
        names = (n for n in self.requested_family.parameter_names if n not in self.own_solutions)
        return {name: float(fitted.get(name, np.inf)) for name in names}

    @cached_property
    def parameters(self) -> Parameters:
        blocks, values = self.reader.printed_names(self.design), [self.uncertain.value]
        blocks |= smooth_names(self.design.recipe)
        if self.groups:
            blocks |= variance_names(self.design.recipe.groupings)
            matrices = [matrix[None] for matrix in self.groups.covariances]
            values.append(variance_values(self.design.recipe.groupings, matrices)[:, 0])
        blocks |= {name: [name] for name in self.constants}
        return Parameters(blocks, np.concatenate([*values, list(self.constants.values())])[:, None])

    @cached_property
    def joint(self) -> Normal:
        """Every parameter. Its coordinates go on with the errors that only the spreads have."""
        size, tested = len(self.coordinates), self.uncertain
        errors = self.spread_errors or SpreadErrors.without_groups(self._sigma_error)
        constants = np.zeros((len(self.constants), size + len(errors.in_log_sigma)))
        if self.is_linear_model:
            constants[:, size:] = self.sigma * errors.in_log_sigma
        else:
            moves = self.on_coordinates(np.eye(len(self.estimate)))
            for row, one in zip(constants, self.model.constants, strict=False):
                row[:size] = one.link.inverse_slope(self.estimate[one.start]) * moves[one.start]
        spreads = np.zeros((len(self.parameters.positions("sd", "cor")), constants.shape[1]))
        if self.groups and self.spread_errors:
            moved = errors.of_spreads(self.design.recipe, self.groups)
            spreads[:, -moved.shape[1] :] = moved

        others = np.vstack([spreads, constants])
        loadings = np.vstack([block_diag(tested.loadings, others[:0, size:]), others])
        covariance = self.covariance.with_independent(others.shape[1] - size)
        null = np.pad(tested.leak, [(0, len(others)), (0, 0)])
        return Normal.of(self.parameters.values[:, 0], loadings, covariance, null)

    @property
    def _sigma_error(self) -> float:
        """Of its log, where that is all that a linear model has to add."""
        df = self.solution.df_residual
        return (2 * df) ** -0.5 if self.is_linear_model and df else 0.0

    @cached_property
    def group_effects(self) -> ConditionalModes | None:
        return ConditionalModes(self.groups) if self.groups else None

    @cached_property
    def unidentified(self) -> Unidentified:
        return Unidentified.of(self.design.recipe, self.groups) if self.groups else Unidentified()

    @property
    def parameter_count(self) -> int:
        aliased = int(self.solution.aliased.sum())
        written = self.design.recipe.formula.autoregression
        estimates_rho = written is not None and written.rho is None
        return len(self.parameters.names) - aliased - self.unidentified.lost + estimates_rho

    @property
    def df_residual(self) -> float:
        return self.design.nobs - self.parameter_count + len(self.constants)

    @property
    def likelihood_kind(self) -> Hashable:
        """Equal for two fits of the same rows just when their likelihoods can be compared.

        REML's criterion is of the residuals, so it depends on the columns and their coding.
        """
        if not self.reml:
            return "probability" if self.family.discrete else "density"
        return "REML", frozenset(self.design.columns), round(log_volume(self.solution), 6)

    def criteria(self) -> dict[str, float]:
        log_lik = np.nan if self.family.is_quasi else self.log_lik
        count, deviance = self.parameter_count, -2 * log_lik
        return {
            "log_lik": log_lik,
            "aic": deviance + 2 * count,
            "bic": deviance + float(np.log(self.design.nobs)) * count,
        }


def log_volume(solution: Solution) -> float:
    """log |det R|, for X = Q R."""
    return float(np.log(np.abs(np.diag(solution.r))).sum())
