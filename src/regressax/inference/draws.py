"""Estimates as draws: from a posterior, or from a bootstrap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from regressax.arrays import Array, Numeric
from regressax.errors import RegressaxError
from regressax.words import percent

from .adjust import Adjustment
from .normal import Normal
from .summary import Style, Summary, even_errors, summarise_draws
from .uncertain import Curve, Expression, JointTest


@dataclass(frozen=True, eq=False)
class Draws:
    values: Array
    """Estimates by draws."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows])

    @property
    def depth(self) -> int:
        return int(self.values.shape[1])

    @property
    def estimable(self) -> Array:
        return np.ones(len(self), dtype=bool)

    @property
    def draws(self) -> Array:
        return self.values

    @property
    def df(self) -> None:
        return None

    @property
    def p_direction(self) -> Array:
        return np.maximum((self.values > 0).mean(axis=1), (self.values < 0).mean(axis=1))

    def as_printed(self) -> Self:
        return self

    def combine(self, weights: Numeric, shift: Numeric = 0.0) -> Self:
        values = weights @ self.values
        if np.any(shift):
            values += np.reshape(shift, (-1, 1))
        return replace(self, values=values)

    def affine(self, scale: Numeric = 1.0, shift: Numeric = 0.0) -> Self:
        return replace(
            self, values=(self.values if _is_one(scale) else scale * self.values) + shift
        )

    def plus(self, other: Self) -> Self:
        return replace(self, values=self.values + other.values)

    def times(self, other: Self) -> Self:
        return replace(self, values=self.values * other.values)

    def apply(self, curve: Curve) -> Self:
        return replace(self, values=curve(self.values))

    def apply_jointly(self, function: Callable[..., Array], *others: Self) -> Self:
        return replace(self, values=function(self.values, *(other.values for other in others)))

    def compute(self, expressions: Sequence[Expression]) -> Self:
        return replace(self, values=np.array([one.value(self.values) for one in expressions]))

    def with_error(self, variance: Array) -> Self:
        return replace(self, values=self.values + np.sqrt(variance) * even_errors(self.depth))

    def in_units_of(self, spread: Array) -> Self:
        return self.affine(1 / spread)

    def scenarios(self) -> Array:
        return self.values

    def summarise(
        self, style: Style, curve: Curve | None = None, adjustment: Adjustment | None = None
    ) -> Summary:
        return summarise_draws(curve(self.values) if curve else self.values, style)

    def details(self, adjustment: Adjustment | None = None) -> dict[str, Array]:
        return {"p_direction": self.p_direction} if adjustment else {}

    def joint_test(self) -> JointTest:
        raise RegressaxError(
            "A joint test needs a fit from lm, lmer, glm or glmer, and not draws. To weigh a whole "
            "term in a posterior, fit the model without it and use compare."
        )

    def method(self, style: Style, adjustment: Adjustment | None = None) -> str:
        kind = "highest-density" if style.hdi else "credible"
        return f"Posterior {style.point}s with {percent(style.level)} {kind} intervals."

    def cautions(self) -> list[str]:
        return []


@dataclass(frozen=True, eq=False)
class Replicates(Draws):
    """Bootstrap refits, after a first column that holds the fit to the data themselves."""

    original: Normal
    """The same estimates from that fit, which knows what can be estimated, and with what error."""

    def __getitem__(self, rows: Array) -> Self:
        return replace(super().__getitem__(rows), original=self.original[rows])

    @property
    def estimable(self) -> Array:
        return self.original.estimable

    @property
    def draws(self) -> Array:
        return self.values[:, 1:]

    def as_printed(self) -> Self:
        return replace(self, original=self.original.as_printed())

    def combine(self, weights: Numeric, shift: Numeric = 0.0) -> Self:
        original = self.original.combine(weights, shift)
        return replace(super().combine(weights, shift), original=original)

    def affine(self, scale: Numeric = 1.0, shift: Numeric = 0.0) -> Self:
        return replace(super().affine(scale, shift), original=self.original.affine(scale, shift))

    def plus(self, other: Self) -> Self:
        return replace(super().plus(other), original=self.original.plus(other.original))

    def times(self, other: Self) -> Self:
        return replace(super().times(other), original=self.original.times(other.original))

    def apply(self, curve: Curve) -> Self:
        return replace(super().apply(curve), original=self.original.apply(curve))

    def apply_jointly(self, function: Callable[..., Array], *others: Self) -> Self:
        original = self.original.apply_jointly(function, *(other.original for other in others))
        return replace(super().apply_jointly(function, *others), original=original)

    def compute(self, expressions: Sequence[Expression]) -> Self:
        return replace(super().compute(expressions), original=self.original.compute(expressions))

    def with_error(self, variance: Array) -> Self:
        errors = np.append(0, even_errors(self.depth - 1))  # the fit's own estimate gets none
        values = self.values + np.sqrt(variance) * errors
        return replace(self, values=values, original=self.original.with_error(variance))

    def summarise(
        self, style: Style, curve: Curve | None = None, adjustment: Adjustment | None = None
    ) -> Summary:
        values = curve(self.values) if curve else self.values
        spread = summarise_draws(values[:, 1:], replace(style, point="mean"))
        return self.guarded(spread._replace(estimate=values[:, 0]), style, curve)

    def guarded(self, found: Summary, style: Style, curve: Curve | None = None) -> Summary:
        """The refits' summary, without what they cannot show.

        Resampling a few clusters understates their spread: with six, a plain 95% interval misses
        a quarter of the time. So it is widened to hold the CR2 interval, which keeps its level.
        """
        analytic = self.original.summarise(style, curve)
        estimate, std_error, lower, upper = found
        if self.original.covariance.clusters:
            std_error = np.maximum(std_error, analytic.std_error)
            lower = np.minimum(lower, analytic.lower)
            upper = np.maximum(upper, analytic.upper)
        shown = self.estimable & self.original.covariance.shows(self.original.loadings)
        uncertainty = (np.where(shown, column, np.nan) for column in (std_error, lower, upper))
        return Summary(np.where(self.estimable, estimate, np.nan), *uncertainty)

    def details(self, adjustment: Adjustment | None = None) -> dict[str, Array]:
        return {}

    def method(self, style: Style, adjustment: Adjustment | None = None) -> str:
        how = (
            f"{percent(style.level)} percentile intervals from {self.depth - 1:,} bootstrap refits"
        )
        if self.original.covariance.clusters:
            return f"{how}, widened where needed to hold the cluster-robust t interval."
        return f"{how}."

    def cautions(self) -> list[str]:
        return self.original.cautions()


def _is_one(scale: Numeric) -> bool:
    return np.ndim(scale) == 0 and bool(scale == 1)
