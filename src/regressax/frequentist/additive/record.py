"""A fitted `gam`, with a covariance that allows for its smoothness being estimated.

The covariance is the Bayesian one, V, plus J A J' for the variance parameters having been estimated
with the covariance A, where J has the estimates' slopes in them (Kass and Steffey, 1989; Wood, Pya
and Saefken, 2016). The degrees of freedom are Satterthwaite's, in the parameters of the groups and
of the errors, so that a few speakers count as few.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from regressax.arrays import Array
from regressax.designs.matrix import Design
from regressax.engines.penalised.covariance import RelativeCovariance
from regressax.engines.penalised.groups import Groups
from regressax.engines.penalised.smooth_effects import SmoothEffects
from regressax.frequentist.checks.unidentified import Unidentified
from regressax.frequentist.engine_rows import RowReader
from regressax.frequentist.estimated import ASYMPTOTIC, Estimated
from regressax.inference.covariance import Covariance
from regressax.inference.freedom import Fixed, Satterthwaite
from regressax.inference.normal import Normal
from regressax.inference.variances import matrix_root

from .smooth_tests import SmoothTests, smooth_tests

_WIDEST = 1.5
"""The most that the log of a smooth's sd is taken to be in doubt: a slope holds only so far."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Smoothed(Estimated):
    """Its `estimate` ends with the penalised coefficients of the population's smooths."""

    smooths: SmoothTests
    edf: float
    """Of all the coefficients and effects."""

    @cached_property
    def uncertain(self) -> Normal:
        own = self.of_formulas(self.estimate[: len(self.estimate) - len(self.smooth_coefficients)])
        loadings = block_diag(own.loadings, np.eye(len(self.smooth_coefficients)))
        null = np.pad(own.leak, [(0, len(self.smooth_coefficients)), (0, 0)])
        value = np.append(own.value, self.smooth_coefficients)
        return Normal.of(value, loadings, self.covariance, null)

    @cached_property
    def unidentified(self) -> Unidentified:
        return Unidentified()

    @property
    def df_residual(self) -> float:
        return self.design.nobs - self.edf

    @property
    def parameter_count(self) -> int:
        """A smooth's sds count in place of its penalised coefficients."""
        smoothing = self.design.recipe.smoothing
        sds = len(smoothing.sd_names) if smoothing else 0
        return super().parameter_count - len(self.smooth_coefficients) + sds


class EngineFit(NamedTuple):
    """What either engine found, in the order of `SmoothEffects.estimate`."""

    effects: SmoothEffects
    groups: Groups
    scale: float
    """What multiplies the covariances of `effects`."""
    slopes: Array
    """Of the covariance, in the parameters that count for the degrees of freedom."""
    slope_covariance: Array
    correction: Array
    """J A J'."""


def count_for_freedom(design: Design, changes: Array) -> list[int]:
    """The variance parameters of the groupings, whose columns come first."""
    width = sum(len(grouping.targets) for grouping in design.recipe.groupings)
    return np.flatnonzero(changes[:, :width].any(axis=(1, 2))).tolist()


def correction(moves: Array, spread: Array, covariance: RelativeCovariance, end: int) -> Array:
    """J A J'. The smooths' parameters are the last before the `end`."""
    count = len(covariance.smoothing.t) if covariance.smoothing else 0
    prior = np.zeros(len(spread))
    prior[end - count : end] = _WIDEST**-2
    return moves @ np.linalg.solve(np.eye(len(spread)) + spread * prior, spread) @ moves.T


def record(
    fitted: EngineFit, order: Array, reader: RowReader, design: Design, tests: str, **fields: Any
) -> Smoothed:
    """`order` takes the engine's vector to the record's, in which a smooth has its own units."""
    effects, recipe = fitted.effects, design.recipe
    units = np.ones(len(order))
    if recipe.smoothing:
        basis = fitted.groups.factors[len(recipe.groupings)].basis
        units[-len(basis) :] = 1 / basis.diagonal()

    def arranged(matrices: Array) -> Array:
        return matrices[..., order[:, None], order] * np.outer(units, units)

    given = arranged(fitted.scale * effects.covariance)
    residual_df = fitted.slope_covariance[-1, -1]
    plain = Covariance(matrix_root(given), Fixed(2 / residual_df if residual_df else np.inf))
    covariance = plain
    if tests != ASYMPTOTIC:
        whole = given + arranged(fitted.correction)
        freedom = Satterthwaite(given, arranged(fitted.slopes), fitted.slope_covariance)
        has_freedom = len(fitted.slopes) > 1
        plain = replace(plain, freedom=freedom) if has_freedom else plain
        covariance = replace(plain, root=matrix_root(whole))
    groups = None
    if recipe.groupings:
        shifts = effects.shifts_given_all()
        groups = fitted.groups.first([shift[..., order] / units for shift in shifts])
    fit = Smoothed(
        design,
        reader.family,
        reader.solution,
        effects.estimate[order] * units,
        covariance,
        groups=groups,
        reml=True,
        tests=tests,
        own_solutions=reader.own_solutions,
        smooths=SmoothTests.none(),
        **fields,
    )
    to_record = units[:, None] * np.eye(len(effects.estimate))[order]
    tested = smooth_tests(replace(fit, covariance=plain), effects, to_record, fitted.scale)
    return replace(fit, smooths=tested)
