"""Estimates with a covariance: t-based inference, and the delta method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from regressax.arrays import Array, Numeric
from regressax.errors import RegressaxError
from regressax.words import percent

from .adjust import Adjustment, t_quantile
from .covariance import Covariance
from .summary import Style, Summary, even_errors
from .uncertain import Curve, Expression, JointTest

_ESTIMABLE = 1e-7
_STEP = 1e-3  # standard errors, for central differences
_SCENARIOS = 4000


@dataclass(frozen=True, eq=False)
class Normal:
    value: Array
    loadings: Array
    """How each estimate moves with the coordinates that `covariance` is of."""
    covariance: Covariance
    leak: Array
    """How far each estimate moves along each direction that the data leave undetermined."""
    leak_scale: Array
    """The size of the sums behind `leak`, against which it is judged to be zero."""
    lost: Array
    """Positive where an undetermined estimate went through a curve, and so can never cancel."""
    own: Array
    """How each moves with a standard normal error of its own. A sum over rows leaves it out."""

    @classmethod
    def of(cls, value: Array, loadings: Array, covariance: Covariance, null: Array) -> Self:
        """`null` has a column for each change in the estimates that moves no fitted value."""
        zeros = np.zeros(len(value))
        return cls(value, loadings, covariance, null, np.abs(null), zeros, zeros)

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, rows: Array) -> Self:
        return replace(
            self,
            value=self.value[rows],
            loadings=self.loadings[rows],
            leak=self.leak[rows],
            leak_scale=self.leak_scale[rows],
            lost=self.lost[rows],
            own=self.own[rows],
        )

    @property
    def depth(self) -> int:
        return int(self.loadings.shape[1] + 2 * self.leak.shape[1])

    @property
    def draws(self) -> None:
        return None

    @cached_property
    def estimable(self) -> Array:
        leaks = (np.abs(self.leak) > _ESTIMABLE * self.leak_scale).any(axis=1)
        return ~leaks & ~(self.lost > 0)

    @cached_property
    def std_error(self) -> Array:
        root = self.loadings @ self.covariance.root
        variance = np.einsum("ij,ij->i", root, root) + self.own**2
        known = self.estimable & ~np.isnan(self.value) & self.covariance.shows(self.loadings)
        return np.where(known, np.sqrt(variance), np.nan)

    @cached_property
    def df(self) -> Array:
        df = np.full(len(self), np.nan)
        known = ~np.isnan(self.std_error)
        df[known] = self.covariance.freedom.each(self.loadings[known])
        # An estimate that no coefficient moves has no degrees of freedom to speak of.
        return np.where(known & np.isnan(df), np.inf, df)

    def as_printed(self) -> Self:
        return replace(self, leak=self.leak[:, :0], leak_scale=self.leak[:, :0])

    def combine(self, weights: Numeric, shift: Numeric = 0.0) -> Self:
        sizes = abs(weights)
        return replace(
            self,
            value=weights @ self.value + shift,
            loadings=weights @ self.loadings,
            leak=weights @ self.leak,
            leak_scale=sizes @ self.leak_scale,
            lost=sizes @ self.lost,
            own=np.zeros(weights.shape[0]),
        )

    def affine(self, scale: Numeric = 1.0, shift: Numeric = 0.0) -> Self:
        factor = self._first(scale)
        return replace(
            self,
            value=factor * self.value + self._first(shift),
            loadings=factor[:, None] * self.loadings,
            leak=factor[:, None] * self.leak,
            leak_scale=np.abs(factor)[:, None] * self.leak_scale,
            own=factor * self.own,
        )

    def plus(self, other: Self) -> Self:
        return replace(
            self,
            value=self.value + other.value,
            loadings=self.loadings + other.loadings,
            leak=self.leak + other.leak,
            leak_scale=self.leak_scale + other.leak_scale,
            lost=self.lost + other.lost,
            own=self.own + other.own,
        )

    def times(self, other: Self) -> Self:
        mine, theirs = self._past_a_curve(), other._past_a_curve()
        moved = mine.affine(other.value[:, None]).plus(theirs.affine(self.value[:, None]))
        return replace(moved, value=self.value * other.value)

    def apply(self, curve: Curve) -> Self:
        x = np.where(self.estimable, self.value, 0.5)[:, None]  # any curve is defined at a half
        return replace(self._past_a_curve().affine(curve(x, 1)), value=self._first(curve(x)))

    def apply_jointly(self, function: Callable[..., Array], *others: Self) -> Self:
        """The delta method, with derivatives by central differences."""
        parts = [self, *others]
        centre = [part.value[:, None] for part in parts]
        loadings, own, lost = np.zeros_like(self.loadings), np.zeros(len(self)), np.zeros(len(self))
        for i, part in enumerate(parts):
            size = np.linalg.norm(part.loadings @ part.covariance.root, axis=1) + np.abs(part.own)
            moves = (size > 0) & np.isfinite(size + part.value)
            step = np.where(moves, _STEP * size, 0)[:, None]
            up, down = (
                function(*centre[:i], centre[i] + h, *centre[i + 1 :]) for h in (step, -step)
            )
            slope = (up - down) / np.where(step > 0, 2 * step, np.inf)
            loadings = loadings + slope * np.where(moves[:, None], part.loadings, 0)
            own = np.hypot(own, slope[:, 0] * part.own)
            lost = lost + part._past_a_curve().lost
        value = function(*centre)[:, 0]
        return replace(self.as_printed(), value=value, loadings=loadings, lost=lost, own=own)

    def _past_a_curve(self) -> Self:
        return replace(self.as_printed(), lost=np.where(self.estimable, 0.0, 1.0))

    def _first(self, by_draws: Numeric) -> Array:
        """One number for each estimate. Of a bootstrap's columns, the first is the fit's own."""
        return np.broadcast_to(np.atleast_2d(by_draws)[:, 0], len(self))

    def compute(self, expressions: Sequence[Expression]) -> Self:
        values = np.concatenate([one.value(self.value[:, None]) for one in expressions])
        gradients = np.array([one.gradient(self.value) for one in expressions])
        return replace(self.combine(gradients), value=values)

    def with_error(self, variance: Array) -> Self:
        return replace(self, own=np.sqrt(self.own**2 + self._first(variance)))

    def in_units_of(self, spread: Array) -> Self:
        """On `df` degrees of freedom, a standard deviation's relative variance is `1 / (2 df)`."""
        scaled = self.affine(1 / spread)
        return scaled.with_error((scaled.value**2 / (2 * scaled.df))[:, None])

    def scenarios(self) -> Array:
        return self.value[:, None] + self.std_error[:, None] * even_errors(_SCENARIOS)

    def summarise(
        self, style: Style, curve: Curve | None = None, adjustment: Adjustment | None = None
    ) -> Summary:
        value, std_error = np.where(self.estimable, self.value, np.nan), self.std_error
        if adjustment is None:
            margin = std_error * t_quantile(self.df, (1 + style.level) / 2)
        else:
            margin = std_error * adjustment.critical(style.level, self.df, self._tested)
        if curve is None:
            return Summary(value, std_error, value - margin, value + margin)
        middle, *ends = (
            self._first(curve(x[:, None])) for x in (value, value - margin, value + margin)
        )
        slope = self._first(curve(value[:, None], 1))
        return Summary(middle, std_error * np.abs(slope), np.minimum(*ends), np.maximum(*ends))

    @property
    def _tested(self) -> Array:
        return ~np.isnan(self.std_error)

    def details(self, adjustment: Adjustment | None = None) -> dict[str, Array]:
        df = {"df": self.df} if self.covariance.lists_df else {}
        if adjustment is None:
            return df
        with np.errstate(all="ignore"):
            t = self.value / self.std_error
        return {"statistic": t, **df, "p_value": adjustment.p_values(t, self.df)}

    def joint_test(self) -> JointTest:
        if not self.estimable.all():
            raise RegressaxError("A joint test needs estimable rows. Leave the others out.")
        sizes = np.linalg.norm(self.loadings, axis=1)
        sizes[sizes == 0] = 1
        basis, lengths, _ = np.linalg.svd(self.loadings / sizes[:, None], full_matrices=False)
        independent = lengths > 1e-7 * lengths[0]
        if independent.all():
            return self.covariance.wald(self.value, self.loadings)
        weights = basis[:, independent].T / sizes  # pairs, for one, repeat each other
        return self.covariance.wald(weights @ self.value, weights @ self.loadings)

    def method(self, style: Style, adjustment: Adjustment | None = None) -> str:
        how = f"{percent(style.level)} confidence intervals {self.covariance.freedom.describe()}"
        adjusted = adjustment.describe(self._tested) if adjustment else ""
        return f"{how}, {adjusted}." if adjusted else f"{how}."

    def cautions(self) -> list[str]:
        found = []
        if not self.estimable.all():
            found.append("Rows of NaN cannot be estimated: the data lack a cell that they need.")
        if not self.covariance.shows(self.loadings[self.estimable]).all():
            found.append(self.covariance.why_blind)
        return found
