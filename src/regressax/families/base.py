"""What every family supplies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from regressax.arrays import Array, Namespace, Numeric

from .links import Link

LARGEST_LOG_MEAN = 300.0
"""A vague prior can ask for more, and then no variance of the draws could be computed."""

Own = Mapping[str, Numeric]
"""The family's own parameters by block. Each broadcasts against the linear predictor.

`thresholds` has one more axis, the first, which runs over the cut points.
"""


class Response(NamedTuple):
    """Some rows' responses, as the family's density takes them."""

    y: Numeric
    """Numbers, counts of successes, or a rating's position among its levels, from zero."""
    trials: Numeric = 1.0
    weights: Numeric = 1.0
    """How many times each row's log density counts."""


class Wording(NamedTuple):
    model: str
    """As in "we fitted a logistic regression"."""
    expected: str = ""
    """What the expected response is called, if more than its mean: "probability", "count"."""
    multiplied: str = ""
    """What the exponential of a coefficient multiplies, if anything: "odds", "rate"."""


@dataclass(frozen=True)
class Family(ABC):
    link: Link

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    own: ClassVar[tuple[str, ...]] = ()
    """The blocks of its own parameters."""
    outcome: ClassVar[Literal["numbers", "binary", "ordered"]] = "numbers"
    """A binary response may hold two labels or have trials, and an ordered one is levels."""
    discrete: ClassVar[bool] = False
    heavy_tailed: ClassVar[bool] = False
    """Whether outliers are expected, so that a default prior should not widen for them."""
    median_link: ClassVar[Link | None] = None
    """What takes a skewed response's median to `eta`."""

    @property
    @abstractmethod
    def wording(self) -> Wording: ...

    @property
    def is_linear(self) -> bool:
        """Whether the expected response is `eta` itself."""
        return self.link.name == "identity"

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        """Some rows of the response called `name`, or an error if they do not suit the family."""
        return Response(y, 1.0, 1.0 if weights is None else weights)

    @abstractmethod
    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        """Of each row, with all its constants and before its weight."""

    @abstractmethod
    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        """The probability of each row's response or a lower one."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        """A new response for each entry of `eta`."""

    def mean(self, eta: Array, own: Own, order: int = 0) -> Array:
        """The expected response of one trial, or its first or second derivative in `eta`."""
        return (self.link.inverse, self.link.inverse_slope, self.link.inverse_curvature)[order](eta)

    def normal_noise(self, own: Own) -> Numeric | None:
        """The noise's standard deviation, if a response is `eta` plus normal noise."""
        return None

    def as_predictor(self, y: Array) -> Array | None:
        """Responses on the scale of `eta`, if the default priors follow their middle and spread."""
        return None

    def default_priors(self, scale: float) -> dict[str, str]:
        """brms's, for the family's own parameters. `scale` is that of the intercept's prior."""
        return {}
