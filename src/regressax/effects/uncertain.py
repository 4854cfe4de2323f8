"""A vector of estimates with its uncertainty: either a covariance, or draws.

This is all that the effects know of a fit. Both forms answer the same few questions.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from regressax.arrays import Array
from regressax.errors import check_choice, check_fraction
from regressax.runtime import settings

from .adjust import Families

Formula = Callable[[Any, Any], Any]
"""Takes the vector and an array module, NumPy or JAX's, and gives one number."""

_MAD_TO_SD = 1.4826
_ESTIMABLE = 1e-7


class Curve(Protocol):
    """A monotonic function of an estimate, which may also depend on the residual spread."""

    def value(self, x: Array, sigma: Any) -> Array: ...
    def slope(self, x: Array, sigma: Any) -> Array: ...


@dataclass(frozen=True)
class Style:
    """How to summarise. `point` and `hdi` only matter for draws."""

    level: float = 0.95
    point: str = "mean"
    hdi: bool = False

    def __post_init__(self) -> None:
        check_fraction("level", self.level)
        check_choice("`point`", self.point, ["mean", "median"])


class Summary(NamedTuple):
    estimate: Array
    std_error: Array
    lower: Array
    upper: Array


class Uncertain(Protocol):
    @property
    def depth(self) -> int:
        """How many numbers each estimate takes to hold."""

    @property
    def estimable(self) -> Array: ...

    def as_printed(self) -> Self:
        """The coefficients of the model without its aliased columns, which are all determined."""

    def combine(self, weights: Any, shift: Any = 0.0) -> Self:
        """`weights @ self + shift`."""

    def apply(self, curve: Curve) -> Self: ...

    def compute(self, formulas: list[Formula]) -> Self: ...

    def with_noise(self, weights: Array) -> Self:
        """New observations around these expected values, good for summaries of each alone."""

    def summarise(
        self, style: Style, curve: Curve | None = None, families: Families | None = None
    ) -> Summary: ...

    def tests(self, families: Families) -> dict[str, Array]:
        """Columns of evidence that each estimate differs from zero."""


@dataclass(frozen=True, eq=False)
class Normal:
    """Estimates with covariance `root root'`, t-based inference, and the delta method."""

    value: Array
    root: Array
    df: float
    sigma: float
    leak: Array
    """How far each estimate moves along each direction that the data leave undetermined."""
    leak_scale: Array
    """The size of the sums behind `leak`, against which it is judged to be zero."""
    noise: Array | float = 0.0

    @property
    def depth(self) -> int:
        return int(self.root.shape[1])

    @property
    def estimable(self) -> Array:
        return np.asarray(~(np.abs(self.leak) > _ESTIMABLE * self.leak_scale).any(axis=1))

    @property
    def std_error(self) -> Array:
        variance = np.einsum("ij,ij->i", self.root, self.root) + self.noise
        return np.where(self.estimable, np.sqrt(variance), np.nan)

    def as_printed(self) -> Self:
        return replace(self, leak=self.leak[:, :0], leak_scale=self.leak[:, :0])

    def combine(self, weights: Any, shift: Any = 0.0) -> Self:
        return replace(
            self,
            value=weights @ self.value + shift,
            root=weights @ self.root,
            leak=weights @ self.leak,
            leak_scale=abs(weights) @ self.leak_scale,
        )

    def apply(self, curve: Curve) -> Self:
        # Past a curve, undetermined parts no longer cancel, so each gets a direction of its own.
        known = self.estimable
        x, leak = (
            np.where(known, self.value, 1),
            1.0 * (np.arange(len(known))[:, None] == np.flatnonzero(~known)),
        )
        root = curve.slope(x, self.sigma)[:, None] * self.root
        return replace(
            self, value=curve.value(x, self.sigma), root=root, leak=leak, leak_scale=leak
        )

    def compute(self, formulas: list[Formula]) -> Self:
        with settings():
            found = [jax.value_and_grad(formula)(self.value, jnp) for formula in formulas]
        values, gradients = (np.array(part) for part in zip(*found, strict=True))
        return replace(self.combine(gradients), value=values)

    def with_noise(self, weights: Array) -> Self:
        with np.errstate(divide="ignore"):
            return replace(self, noise=self.sigma**2 / weights)

    def summarise(
        self, style: Style, curve: Curve | None = None, families: Families | None = None
    ) -> Summary:
        value, std_error = np.where(self.estimable, self.value, np.nan), self.std_error
        if families is None:
            margin = std_error * special.stdtrit(self.df, (1 + style.level) / 2)
        else:
            margin = std_error * families.critical(style.level, self.df, self.estimable)
        if curve is None:
            return Summary(value, std_error, value - margin, value + margin)
        lower, upper = np.sort(
            curve.value(np.array([value - margin, value + margin]), self.sigma), 0
        )
        std_error = std_error * np.abs(curve.slope(value, self.sigma))
        return Summary(curve.value(value, self.sigma), std_error, lower, upper)

    def tests(self, families: Families) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            t = self.value / self.std_error
        return {"statistic": t, "p_value": families.p_values(t, self.df, self.estimable)}


@dataclass(frozen=True, eq=False)
class Draws:
    """Estimates as draws from a posterior, one row to an estimate."""

    values: Array
    sigma: Array

    @property
    def depth(self) -> int:
        return len(self.sigma)

    @property
    def estimable(self) -> Array:
        return np.ones(len(self.values), dtype=bool)

    def as_printed(self) -> Self:
        return self

    def combine(self, weights: Any, shift: Any = 0.0) -> Self:
        values = weights @ self.values
        values += np.reshape(shift, (-1, 1))
        return replace(self, values=values)

    def apply(self, curve: Curve) -> Self:
        return replace(self, values=curve.value(self.values, self.sigma))

    def compute(self, formulas: list[Formula]) -> Self:
        with np.errstate(all="ignore"):
            return replace(
                self, values=np.array([formula(self.values, np) for formula in formulas])
            )

    def with_noise(self, weights: Array) -> Self:
        # One evenly spread set of errors serves all rows, so a row's summary is its own.
        errors = special.ndtri(
            (np.random.default_rng(0).permutation(self.depth) + 0.5) / self.depth
        )
        with np.errstate(all="ignore"):
            return replace(self, values=self.values + np.outer(weights**-0.5, self.sigma * errors))

    def summarise(
        self, style: Style, curve: Curve | None = None, families: Families | None = None
    ) -> Summary:
        return summarise_draws((self.apply(curve) if curve else self).values, style)

    @property
    def p_direction(self) -> Array:
        return np.asarray(
            np.maximum((self.values > 0).mean(axis=1), (self.values < 0).mean(axis=1))
        )

    def tests(self, families: Families) -> dict[str, Array]:
        return {"p_direction": self.p_direction}


@dataclass(frozen=True, eq=False)
class Replicates(Draws):
    """Bootstrap refits, after a first column that holds the fit to the data themselves."""

    original: Normal
    """The same estimates from that fit, which knows what can be estimated."""

    @property
    def estimable(self) -> Array:
        return self.original.estimable

    def as_printed(self) -> Self:
        return replace(self, original=self.original.as_printed())

    def combine(self, weights: Any, shift: Any = 0.0) -> Self:
        return replace(
            super().combine(weights, shift), original=self.original.combine(weights, shift)
        )

    def apply(self, curve: Curve) -> Self:
        return replace(super().apply(curve), original=self.original.apply(curve))

    def compute(self, formulas: list[Formula]) -> Self:
        return replace(super().compute(formulas), original=self.original.compute(formulas))

    def summarise(
        self, style: Style, curve: Curve | None = None, families: Families | None = None
    ) -> Summary:
        values = (self.apply(curve) if curve else self).values
        spread = summarise_draws(values[:, 1:], replace(style, point="mean"))
        return Summary(*np.where(self.estimable, spread._replace(estimate=values[:, 0]), np.nan))

    def tests(self, families: Families) -> dict[str, Array]:
        return {}


def summarise_draws(draws: Array, style: Style) -> Summary:
    """Summarise each row. With the median goes the MAD, scaled to match an sd, as in brms."""
    ordered, count = np.sort(draws, axis=1), draws.shape[1]

    def quantile(values: Array, p: float) -> Array:
        below, share = divmod(p * (count - 1), 1)
        low, high = values[:, int(below)], values[:, min(int(below) + 1, count - 1)]
        return np.where(low == high, low, low + share * (high - low))

    with np.errstate(all="ignore"):
        if style.point == "mean":
            point, spread = draws.mean(axis=1), draws.std(axis=1, ddof=int(count > 1))
        else:
            point = quantile(ordered, 0.5)
            spread = _MAD_TO_SD * quantile(np.sort(np.abs(ordered - point[:, None]), axis=1), 0.5)
        if not style.hdi:
            tail = (1 - style.level) / 2
            return Summary(point, spread, quantile(ordered, tail), quantile(ordered, 1 - tail))
        span, rows = int(style.level * count), np.arange(len(draws))
        start = (ordered[:, span:] - ordered[:, : count - span]).argmin(axis=1)
    return Summary(point, spread, ordered[rows, start], ordered[rows, start + span])
