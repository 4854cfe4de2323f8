"""One step of Newton's method, on NumPy or JAX (Nocedal and Wright, 2006, chapter 3).

The criterion is on the scale of a deviance, and its coordinates are of order one. With gradient g
and curvature H = V diag(h) V', the step is

    -V diag(1 / |h|) V'g,

halved until the criterion falls by a part of what the quadratic promised.
"""

from typing import NamedTuple

from regressax.arrays import Numeric, namespace
from regressax.engines.penalised.axes import eigh

OFF_SADDLE = 0.2
"""How far a step goes along negative curvature where there is no slope."""

_LONGEST_STEP = 3.0
_FLAT = 1e-7


class Step(NamedTuple):
    change: Numeric
    gain: Numeric
    """About twice the fall in the criterion that it promises."""

    def is_small(self, tolerance: Numeric) -> Numeric:
        return (self.gain < tolerance) | (abs(self.change).max(initial=0) < 2e-8)


def newton_step(gradient: Numeric, hessian: Numeric, leaves_saddles: bool = True) -> Step:
    """A step downhill, whatever the curvature.

    Negative curvature counts by its size. Where the gradient vanishes on a saddle, as it does at a
    zero variance that should be positive, the step leaves along that curvature. Where the
    criterion has levelled off, as it does towards the end of a parameter's range, it stays put.
    """
    xp = namespace(gradient)
    values, vectors = eigh(hessian)
    slopes = vectors.T @ gradient
    is_level = (abs(values) < _FLAT) & (abs(slopes) < 2 * _FLAT)
    lengths = xp.where(is_level, 0, abs(slopes) / xp.maximum(abs(values), _FLAT))
    on_saddle = (values < -100 * _FLAT) & (lengths @ abs(slopes) < 1e-2) & leaves_saddles
    lengths = xp.minimum(
        xp.where(on_saddle, xp.maximum(lengths, OFF_SADDLE), lengths), _LONGEST_STEP
    )
    gain = lengths @ abs(slopes) - xp.where(on_saddle, values, 0) @ lengths**2
    return Step(vectors @ xp.where(slopes > 0, -lengths, lengths), gain)


def least_fall(gain: Numeric, share: Numeric) -> Numeric:
    """By how much the criterion must fall for this share of a step to be taken."""
    return 0.05 * share**2 * gain
