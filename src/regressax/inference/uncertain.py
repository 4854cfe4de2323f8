"""A vector of estimates with its uncertainty: either a covariance, or draws.

Anything that is known only as well as the parameters are, such as sigma, is passed as an array
with a row per estimate (or one for all) and a column per draw (or one, of its estimate).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, Self

from regressax.arrays import Array, Numeric

from .adjust import Adjustment
from .summary import Style, Summary


class Curve(Protocol):
    """A function of each estimate, or its derivative of some order. `x` is estimates by draws."""

    def __call__(self, x: Array, order: int = 0) -> Array: ...


class Expression(Protocol):
    """One number computed from a whole vector of estimates."""

    def value(self, estimates: Array) -> Array:
        """For each column of estimates by draws."""

    def gradient(self, estimates: Array) -> Array: ...


class JointTest(NamedTuple):
    """Wald's F. With no limit to `df_denominator`, `df` times it is chi-squared."""

    statistic: float
    df: int
    df_denominator: float
    p_value: float


class Uncertain(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, rows: Array) -> Self: ...

    @property
    def depth(self) -> int:
        """How many numbers each estimate takes to hold."""

    @property
    def estimable(self) -> Array: ...

    @property
    def draws(self) -> Array | None:
        """Estimates by draws, if there are any."""

    @property
    def df(self) -> Array | None:
        """Each estimate's degrees of freedom, if it has a t test."""

    def as_printed(self) -> Self:
        """The coefficients of the model without its aliased columns, which are all determined."""

    def combine(self, weights: Numeric, shift: Numeric = 0.0) -> Self:
        """`weights @ self + shift`. The weights may be a sparse matrix."""

    def affine(self, scale: Numeric = 1.0, shift: Numeric = 0.0) -> Self:
        """`scale * self + shift`."""

    def plus(self, other: Self) -> Self: ...

    def times(self, other: Self) -> Self: ...

    def apply(self, curve: Curve) -> Self: ...

    def apply_jointly(self, function: Callable[..., Array], *others: Self) -> Self:
        """A function of each estimate and its counterparts, each as an array by draws.

        One of the `others` may be a single estimate, which is then the counterpart of all.
        """

    def compute(self, expressions: Sequence[Expression]) -> Self: ...

    def with_error(self, variance: Array) -> Self:
        """With an independent normal error added to each. Good for summaries of each alone."""

    def in_units_of(self, spread: Array) -> Self:
        """Divided by a standard deviation that was itself estimated."""

    def scenarios(self) -> Array:
        """Likely values to simulate new responses from. Good for summaries of each alone."""

    def summarise(
        self, style: Style, curve: Curve | None = None, adjustment: Adjustment | None = None
    ) -> Summary:
        """The summary of a monotonic `curve` of each estimate."""

    def details(self, adjustment: Adjustment | None = None) -> dict[str, Array]:
        """Further columns: with an `adjustment`, the evidence that each differs from zero."""

    def joint_test(self) -> JointTest: ...

    def method(self, style: Style, adjustment: Adjustment | None = None) -> str:
        """A sentence on what the summaries are."""

    def cautions(self) -> list[str]:
        """Why some summaries are missing, if any are."""
