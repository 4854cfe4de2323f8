"""The curves that lead from a linear predictor to what is shown."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from regressax.arrays import Array
from regressax.families import Family
from regressax.families.base import Own
from regressax.families.links import Link
from regressax.inference.uncertain import Curve

from .scales import Transform

_SMALLEST = 1e-300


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
        top = float(self.link.inverse(np.array(np.inf)))
        inside = x if self.link.name == "identity" else np.clip(x, _SMALLEST, np.nextafter(top, 0))
        eta = self.link.apply(inside)
        return 1 / self.link.inverse_slope(eta) if order else eta


@dataclass(frozen=True, eq=False)
class Derivative:
    curve: Curve

    def __call__(self, x: Array, order: int = 0) -> Array:
        return self.curve(x, order + 1)


def reciprocal(x: Array, order: int = 0) -> Array:
    """NaN at zero, which is the slope of a curve that has rounded to the end of its range."""
    inverse = 1 / np.where(np.abs(x) > np.sqrt(_SMALLEST), x, np.nan)
    return -(inverse**2) if order else inverse
