"""The curves that lead from a linear predictor to what is shown."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from regressax.arrays import Array
from regressax.families import Family, Link, Own
from regressax.inference.uncertain import Curve

from .transforms import Transform

_SMALLEST = 1e-300


@cache
def normal_nodes(count: int) -> list[tuple[float, float]]:
    """Gauss and Hermite's points and weights, for a mean over a standard normal variable."""
    nodes, weights = hermegauss(count)
    return list(zip(nodes, weights / weights.sum(), strict=True))


@dataclass(frozen=True, eq=False)
class Mean:
    """A family's expected response."""

    family: Family
    own: Own

    def __call__(self, x: Array, order: int = 0) -> Array:
        return self.family.mean(x, self.own, order)


@dataclass(frozen=True, eq=False)
class Score:
    """A rating's mean, when its categories have these numbers."""

    probabilities: Mean
    numbers: Array

    def __call__(self, x: Array, order: int = 0) -> Array:
        return np.tensordot(self.numbers, self.probabilities(x, order), 1)


@dataclass(frozen=True)
class Stretched:
    """A curve from 0 to 1, made to run from `low` to `high`."""

    curve: Curve
    low: float
    high: float

    def __call__(self, x: Array, order: int = 0) -> Array:
        return (self.high - self.low) * self.curve(x, order) + (0 if order else self.low)


@dataclass(frozen=True, eq=False)
class Original:
    """Back to the response's own scale: to its median there or, given the noise, to its mean."""

    transform: Transform
    noise: Array | None = None
    """The standard deviation of normal errors on the model's scale."""

    def __call__(self, x: Array, order: int = 0) -> Array:
        undo, bend = self.transform.undo, self.transform.bend
        if self.noise is None or bend == 1:
            return undo(x, order)
        if bend == "log":
            return undo(x + self.noise**2 / (2 * self.transform.scale), order)
        # A whole power is defined below zero too, and then the quadrature is exact.
        floor = 0 if isinstance(bend, str) or (1 / bend) % 1 else -np.inf
        terms = [w * undo(x + self.noise * z, order, floor) for z, w in normal_nodes(24)]
        return np.sum(terms, axis=0)


@dataclass(frozen=True)
class Inverse:
    """Of a link."""

    link: Link

    def __call__(self, x: Array, order: int = 0) -> Array:
        return (self.link.inverse, self.link.inverse_slope, self.link.inverse_curvature)[order](x)


@dataclass(frozen=True)
class Linked:
    """A link itself. A value that has rounded to the end of its range is taken as just inside."""

    link: Link

    def __call__(self, x: Array, order: int = 0) -> Array:
        low, high = self.link.low, self.link.high
        inside = np.clip(x, max(low + _SMALLEST, np.nextafter(low, high)), np.nextafter(high, low))
        eta = self.link.apply(inside)
        return 1 / self.link.inverse_slope(eta) if order else eta
