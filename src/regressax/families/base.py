"""What a family declares, and what follows from that unless it knows better."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np

from regressax.arrays import Array, Namespace, Numeric

from .derivatives import Index, Partials, automatic, compiled, directions_for
from .links import LOG, Link

LARGEST_LOG_MEAN = 300.0
"""A vague prior can ask for more, and then no variance of the draws could be computed."""

Own = Mapping[str, Numeric]
"""The values of a family's parameters by name. Each broadcasts against the linear predictor.

A rating has `thresholds`, with one more axis, the first, which runs over the cut points.
"""


class Response(NamedTuple):
    """Some rows' responses, as the family's density takes them."""

    y: Numeric
    """Numbers, counts of successes, or a rating's position among its levels, from zero."""
    trials: Numeric = 1.0
    """Or whatever else is known of each row's distribution, such as its standard error."""
    weights: Numeric = 1.0
    """How many times each row's log density counts."""


class Parameter(NamedTuple):
    """One of a family's parameters besides `eta`. It is one number, or has a formula."""

    name: str
    label: str
    """As in "the residual standard deviation"."""
    prior: str
    """Its default where it is one number. `{scale}` stands for the intercept prior's scale."""
    link: Link = LOG
    """Takes its range to the whole line, where it is fitted and where a formula predicts it."""
    intercept_prior: str = "student_t(3, 0, 2.5)"
    """The default for the intercept of its formula."""
    start: float = 1.0
    """A typical value, around which a search for its estimate begins."""
    is_scale: bool = False
    """Whether it is the noise's spread, in the units of `eta`."""
    meaning: str = ""
    """A sentence that explains it, with `{value}` to fill."""
    is_below_response: bool = False
    """Whether it must lie below every response. `{least}` in its prior is the least of those."""


class Wording(NamedTuple):
    model: str
    """As in "we fitted a logistic regression"."""
    expected: str = ""
    """What the expected response is called, if more than its mean: "probability", "count"."""
    multiplied: str = ""
    """What the exponential of a coefficient multiplies, if anything: "odds", "rate"."""
    part: str = ""
    """Which part of the response `eta` describes, if not all: "apart from its extra zeros"."""


@dataclass(frozen=True)
class Family(ABC):
    """A distribution for each row's response, given `eta` and the family's `own` parameters.

    A new one needs `name`, `links`, `parameters`, `wording`, `log_density`, `cdf` and `simulate`,
    and `mean` unless that is the inverse of the link. All else has a default.
    """

    link: Link

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    outcome: ClassVar[Literal["numbers", "binary", "ordered", "choices"]] = "numbers"
    """A binary response may hold two labels or have trials, and the last two are levels."""
    discrete: ClassVar[bool] = False
    is_normal_on_link: ClassVar[bool] = False
    """Whether `as_predictor(y)` is `eta` plus normal noise."""
    is_exponential: ClassVar[bool] = False
    """Whether, given its other parameters, it is a GLM in the classical sense, with leverages."""
    is_quasi: ClassVar[bool] = False
    """Whether it states only a mean and a variance, up to a scale, and so has no likelihood."""
    only_in: ClassVar[tuple[str, ...]] = ()
    """The functions that can fit it, if not all."""
    heavy_tailed: ClassVar[bool] = False
    """Whether outliers are expected, so that a default prior should not widen for them."""
    median_link: ClassVar[Link | None] = None
    """What takes a skewed response's median to `eta`."""
    limit: ClassVar[type["Family"] | None] = None
    """The family that this one becomes as its last parameter goes to infinity."""

    @property
    @abstractmethod
    def wording(self) -> Wording: ...

    @abstractmethod
    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        """Of each row, with all its constants and before its weight, on NumPy or JAX."""

    @abstractmethod
    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        """The probability of each row's response or a lower one."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        """A new response for each entry of `eta`."""

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        """Some rows of the response called `name`, or an error if they do not suit the family."""
        return Response(y, 1.0, 1.0 if weights is None else weights)

    def size(self, response: Response) -> Numeric:
        """How many times `mean` each row's expected response is."""
        return response.trials

    def mean(self, eta: Array, own: Own, order: int = 0) -> Array:
        """The expected response of one trial, or its first or second derivative in `eta`."""
        return (self.link.inverse, self.link.inverse_slope, self.link.inverse_curvature)[order](eta)

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Numeric:
        """Per trial, for Pearson's residuals and R squared. NaN if the family does not say."""
        return np.nan

    def cdf_below(self, response: Response, eta: Array, own: Own) -> Array:
        """The probability of a lower response than each row's."""
        return self.cdf(response._replace(y=response.y - self.discrete), eta, own)

    # What the declarations imply.

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    def takes_formula_for(self, name: str) -> bool:
        return name in self.parameter_names

    def for_outcomes(self, outcomes: tuple[str, ...]) -> "Family":
        """Once the response's levels are known, if its parameters depend on those."""
        return self

    @property
    def has_dispersion_parameter(self) -> bool:
        return bool(self.parameters)

    @property
    def can_be_overdispersed(self) -> bool:
        """Whether its mean fixes its variance, which no parameter is left to widen."""
        return not self.parameters

    @property
    def own(self) -> tuple[str, ...]:
        """The keys of `Own`."""
        return ("thresholds",) if self.outcome == "ordered" else self.parameter_names

    @property
    def noise_parameter(self) -> str | None:
        return next((parameter.name for parameter in self.parameters if parameter.is_scale), None)

    @property
    def is_linear(self) -> bool:
        """Whether the expected response is `eta` itself."""
        return self.link.name == "identity"

    @property
    def is_normal(self) -> bool:
        return self.is_linear and self.is_normal_on_link

    @property
    def priors_follow_response(self) -> bool:
        return self.as_predictor(np.ones(0)) is not None

    def includes(self, other: "Family") -> bool:
        """Whether the other is this one, with some of its parameters at their limits."""
        return other == self or (self.limit is not None and self.limit(self.link).includes(other))

    def default_priors(self, scale: float, least: float = 0.0) -> dict[str, str]:
        """`scale` is that of the intercept's prior, and `least` the lowest response."""
        fills = {"scale": repr(scale), "least": repr(least)}
        return {one.name: one.prior.format(**fills) for one in self.parameters}

    # On the scale of the link.

    def as_predictor(self, y: Array) -> Array | None:
        """Responses on the scale of `eta`, if the default priors follow their middle and spread."""
        return y if self.is_linear and self.outcome == "numbers" else None

    def first_guess(self, response: Response) -> Array:
        """A finite `eta` near each row's own response."""
        shares = response.y / self.size(response)
        with np.errstate(divide="ignore"):
            exact: Array = self.link.apply(shares)
        halfway: Array = self.link.apply((shares + shares.mean()) / 2)
        return np.where(np.isfinite(exact), exact, halfway)

    def typical(self, parameter: Parameter, y: Array) -> float:
        """Its `start`, unless that depends on the response's units. A scale's is a multiple."""
        return parameter.start

    def latent_variance(self) -> float | None:
        """The variance of the noise on the scale of `eta`, if the response is that noise, cut."""
        return None

    def variance_on_link(self, eta: Array, own: Own) -> Numeric:
        """Of the noise. Under a log link it is matched by a lognormal (Nakagawa et al., 2017)."""
        if (latent := self.latent_variance()) is not None:
            return latent
        relative = self.variance(eta, own) / self.mean(eta, own, 1) ** 2
        return np.log1p(relative) if self.link == LOG else relative

    # For maximum likelihood. Only `limits` changes an estimate; the others save time or add detail.

    def limits(self, response: Response) -> tuple[Array, Array]:
        """Which rows are above the least response that they could have, and below the greatest."""
        inside = np.full(len(response.y), True)
        return (response.y > 0 if self.discrete else inside), inside

    def derivatives(
        self, response: Response, eta: Numeric, own: Own, wanted: Sequence[Index], xp: Namespace
    ) -> Partials:
        """Of `log_density`, up to the third. Each index is in order: see `derivatives.py`."""
        on_links = [parameter.link.apply(own[parameter.name]) for parameter in self.parameters]
        columns = [eta, *on_links, response.y, response.trials]
        directions = directions_for(wanted, 1 + len(on_links))
        if xp is np:
            return compiled(_OnLinks(self), columns, directions, wanted)
        return automatic(_OnLinks(self), jnp.broadcast_arrays(*columns), directions)

    def expected_weight(
        self, response: Response, eta: Numeric, own: Own, xp: Namespace
    ) -> Numeric | None:
        """The mean of -l'' in `eta`, if R's errors are taken from it and not from -l'' itself."""
        return None

    def count_part(self, response: Response, eta: Array, own: Own) -> tuple[Array, Array] | None:
        """Each row's residual and variance given that it is above zero, and 0 and 0 for a zero.

        It is for counts whose zeros have a model of their own, and so hide any overdispersion.
        """
        return None

    def kernel(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        """The log density, less a `constant` that `eta` does not move."""
        return self.log_density(response, eta, own, xp)

    def constant(self, response: Response, own: Own, xp: Namespace) -> Numeric:
        return 0.0

    def saturated(self, response: Response, own: Own) -> Numeric:
        """The kernel where each row is fitted exactly, from which its deviance is measured."""
        return self.kernel(response, self.first_guess(response), own, np)

    def pooled(self, response: Response) -> Response | None:
        """A few weighted rows whose kernel, at any one `eta`, has the sum of these rows'."""
        return None


@dataclass(frozen=True)
class _OnLinks:
    """A family's log density as a function of its linear predictors, the response and trials."""

    family: Family

    def __call__(self, columns: Sequence[Numeric]) -> Numeric:
        eta, *on_links, y, trials = columns
        pairs = zip(self.family.parameters, on_links, strict=True)
        own = {parameter.name: parameter.link.inverse(value) for parameter, value in pairs}
        return self.family.log_density(Response(y, trials), eta, own, jnp)
