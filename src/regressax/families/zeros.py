"""Extra zeros around any family, whose density is f. Each comes with a chance p.

| | A zero | Any other y |
| --- | --- | --- |
| Zero-inflated | p + (1 - p) f(0) | (1 - p) f(y) |
| Hurdle | p | (1 - p) f(y) / (1 - f(0)) |

A continuous family has f(0) = 0, and then the two are the same.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, ClassVar

import numpy as np

from regressax.arrays import Array, Namespace, Numeric

from .base import Family, Own, Parameter, Response, Wording
from .beta import Beta
from .derivatives import Index, Partials, chained
from .gamma import Gamma
from .links import LOGIT
from .lognormal import LogNormal
from .negbinomial import NegativeBinomial
from .poisson import Poisson
from .support import require, require_proportions

_STAND_IN = 0.5
"""Takes a zero's place where a continuous density is computed and not used."""
_STEP = 1e-4


def chance(name: str, label: str, meaning: str) -> Parameter:
    return Parameter(name, label, "beta(1, 1)", LOGIT, "logistic(0, 1)", 0.2, meaning=meaning)


ZI = chance(
    "zi",
    "probability of an extra zero",
    "A share of {value} of the responses are zero whatever the rest of the model says.",
)
HU = chance(
    "hu",
    "probability of a zero",
    "A share of {value} of the responses are zero, and the coefficients describe the others.",
)


def _softplus_slopes(p: Numeric, q: Numeric) -> list[Numeric]:
    """Its first three derivatives where the first is p, and q is 1 - p."""
    return [p, p * q, p * q * (q - p)]


def _renumbered(index: Index) -> Index:
    """As the inner family, which lacks predictor 1, numbers the others."""
    return tuple(max(j - 1, 0) for j in index)


def _parts_without_zi(index: Index) -> list[Index]:
    others = _renumbered(tuple(j for j in index if j != 1))
    return [part for size in (1, 2, 3) for part in combinations(others, size)]


class _WithZeros(Family):
    inner: ClassVar[type[Family]]
    zero: ClassVar[Parameter]
    title: ClassVar[str]
    is_linear = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if hasattr(cls, "inner"):
            cls.links, cls.discrete = cls.inner.links, cls.inner.discrete
            cls.parameters = (cls.zero, *cls.inner.parameters)

    @property
    def _rest(self) -> Family:
        return self.inner(self.link)

    @property
    def wording(self) -> Wording:
        rest = self._rest.wording
        part = "apart from its extra zeros" if self.discrete else "when it is not zero"
        return rest._replace(model=f"{self.title} {rest.model}", part=part)

    def _standing_in(self, response: Response, xp: Namespace = np) -> Response:
        if self.discrete:
            return response
        return response._replace(y=xp.where(response.y == 0, _STAND_IN, response.y))

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        if self.discrete:
            return self._rest.read(name, y, trials, weights)
        require(
            f"{name!r} must be zero or more", y, y < 0, "Leave such rows out if they are errors."
        )
        return super().read(name, y, trials, weights)

    def as_predictor(self, y: Array) -> Array | None:
        return self._rest.as_predictor(np.where(y > 0, y, 0.1))

    def first_guess(self, response: Response) -> Array:
        """A zero says little of `eta`, so it gets that of the other rows."""
        guesses, others = self._rest.first_guess(self._standing_in(response)), response.y > 0
        return np.where(others, guesses, guesses[others].mean() if others.any() else 0)

    def limits(self, response: Response) -> tuple[Array, Array]:
        return response.y > 0, np.full(len(response.y), True)

    def cdf_below(self, response: Response, eta: Array, own: Own) -> Array:
        return np.where(response.y > 0, super().cdf_below(response, eta, own), 0)

    def _above_zero(self, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        """1 - f(0). At zero, a count's kernel is all of its density."""
        return -xp.expm1(self._rest.kernel(Response(0.0), eta, own, xp))

    @property
    def can_be_overdispersed(self) -> bool:
        return self._rest.can_be_overdispersed

    def count_part(self, response: Response, eta: Array, own: Own) -> tuple[Array, Array] | None:
        if not self.can_be_overdispersed:
            return None
        uncut, share = self._rest.mean(eta, own), self._above_zero(eta, own, np)
        mean = uncut / share
        variance = (self._rest.variance(eta, own) + uncut**2) / share - mean**2
        is_count = response.y > 0
        return np.where(is_count, response.y - mean, 0), np.where(is_count, variance, 0)

    def _others(self, eta: Array, own: Own) -> Numeric:
        """What multiplies f at any y but zero."""
        return 1 - own[self.zero.name]

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        below = self._rest.cdf(self._standing_in(response), eta, own)
        above = 1 - np.where((response.y == 0) & (not self.discrete), 0, below)
        return np.where(response.y < 0, 0.0, 1 - self._others(eta, own) * above)

    def mean(self, eta: Array, own: Own, order: int = 0) -> Array:
        return self._others(eta, own) * self._rest.mean(eta, own, order)

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Array:
        square = self._rest.variance(eta, own) + self._rest.mean(eta, own) ** 2
        return self._others(eta, own) * square - self.mean(eta, own) ** 2

    def variance_on_link(self, eta: Array, own: Own) -> float:
        return np.nan

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        others = self._draw_others(rng, eta, own)
        return np.where(rng.uniform(size=others.shape) < own[self.zero.name], 0.0, others)

    def _draw_others(self, rng: np.random.Generator, eta: Array, own: Own) -> Array:
        return self._rest.simulate(rng, eta, own, 1.0)


class ZeroInflated(_WithZeros):
    """Of counts."""

    zero = ZI
    title = "zero-inflated"

    def includes(self, other: Family) -> bool:
        return super().includes(other) or self._rest.includes(other)

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        others = xp.log1p(-own["zi"]) + self._rest.log_density(response, eta, own, xp)
        return xp.where(response.y == 0, xp.logaddexp(xp.log(own["zi"]), others), others)

    def derivatives(
        self, response: Response, eta: Numeric, own: Own, wanted: Sequence[Index], xp: Namespace
    ) -> Partials:
        """With a = logit(p), l = a - softplus(a) + g(log f - a).

        At a zero g is softplus, and elsewhere the identity. Predictor 1 is a.
        """
        p, needed = own["zi"], {part for index in wanted for part in _parts_without_zi(index)}
        log_f = self._rest.derivatives(response, eta, own, sorted(needed), xp) if needed else {}
        f0 = xp.exp(self._rest.kernel(Response(0.0), eta, own, xp))
        extra = xp.where(response.y == 0, p / (p + (1 - p) * f0), 0)  # its chance, given y
        g = _softplus_slopes(1 - extra, extra)

        def inner(index: Index) -> Numeric:
            return -float(index == (1,)) if 1 in index else log_f[_renumbered(index)]

        of_a = dict(zip([(1,), (1, 1), (1, 1, 1)], _softplus_slopes(p, 1 - p), strict=True))
        found = {index: chained(g, inner, index) - of_a.get(index, 0) for index in wanted}
        return found | {(1,): extra - p}

    def saturated(self, response: Response, own: Own) -> Array:
        best = self._rest.saturated(response, own) + self._rest.constant(response, own, np)
        return np.where(response.y == 0, 0, np.log1p(-own["zi"]) + best)


class Hurdle(_WithZeros):
    """Of measurements."""

    zero = HU
    title = "hurdle"

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        p, others = own[self.zero.name], self._log_others(response, eta, own, xp)
        return xp.where(response.y == 0, xp.log(p), xp.log1p(-p) + others)

    def _log_others(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        return self._rest.log_density(self._standing_in(response, xp), eta, own, xp)


class CountHurdle(Hurdle):
    """Of counts, whose own zeros are cut off."""

    @property
    def wording(self) -> Wording:
        return super().wording._replace(part="before its zeros are cut off")

    def _log_others(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        return super()._log_others(response, eta, own, xp) - xp.log(self._above_zero(eta, own, xp))

    def _others(self, eta: Array, own: Own) -> Array:
        return (1 - own["hu"]) / self._above_zero(eta, own, np)

    def limits(self, response: Response) -> tuple[Array, Array]:
        return response.y > 1, np.full(len(response.y), True)

    def mean(self, eta: Array, own: Own, order: int = 0) -> Array:
        if not order:
            return super().mean(eta, own)
        up, down = (self.mean(eta + step, own, order - 1) for step in (_STEP, -_STEP))
        return (up - down) / (2 * _STEP)

    def _draw_others(self, rng: np.random.Generator, eta: Array, own: Own) -> Array:
        """A zero is drawn again from the counts above it, by bisection of the distribution."""
        counts = self._rest.simulate(rng, eta, own, 1.0)
        again = counts == 0
        eta = np.broadcast_to(eta, again.shape)[again]
        own = {name: np.broadcast_to(value, again.shape)[again] for name, value in own.items()}
        target = 1 - self._above_zero(eta, own, np) * rng.uniform(size=len(eta))
        low, high = np.zeros(len(eta)), np.full(len(eta), np.inf)
        while (high - low > np.maximum(1, low * 1e-9)).any():
            middle = np.where(np.isinf(high), 2 * low + 1, np.ceil((low + high) / 2))
            is_short = self._rest.cdf(Response(middle), eta, own) < target
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
        counts[again] = high
        return counts


class ZeroInflatedPoisson(ZeroInflated):
    name = "zero_inflated_poisson"
    inner = Poisson


class ZeroInflatedNegativeBinomial(ZeroInflated):
    name = "zero_inflated_negbinomial"
    inner = NegativeBinomial
    limit = ZeroInflatedPoisson


class HurdlePoisson(CountHurdle):
    name = "hurdle_poisson"
    inner = Poisson


class HurdleNegativeBinomial(CountHurdle):
    name = "hurdle_negbinomial"
    inner = NegativeBinomial
    limit = HurdlePoisson


class HurdleLogNormal(Hurdle):
    name = "hurdle_lognormal"
    inner = LogNormal


class HurdleGamma(Hurdle):
    name = "hurdle_gamma"
    inner = Gamma


class ZeroInflatedBeta(Hurdle):
    name = "zero_inflated_beta"
    inner = Beta
    zero = HU._replace(name="zi")
    title = "zero-inflated"

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        require_proportions(name, y)
        require(f"{name!r} must be below 1", y, y == 1, "Use family='zero_one_inflated_beta'.")
        return super().read(name, y, trials, weights)


FAMILIES: list[type[Family]] = [
    ZeroInflatedPoisson,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedBeta,
    HurdlePoisson,
    HurdleNegativeBinomial,
    HurdleLogNormal,
    HurdleGamma,
]
