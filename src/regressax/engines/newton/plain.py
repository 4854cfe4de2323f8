"""A criterion that is a function of a vector, with no state to carry from point to point."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array

from .search import Rounding, approach


class Evaluation(NamedTuple):
    position: Array
    criterion: float
    gradient: Array
    information: Array
    """The Hessian or, for secants to correct, a guess at it."""


class _PlainObjective(NamedTuple):
    evaluate: Callable[[Array], Evaluation]

    def moved(self, point: Evaluation, step: Array) -> Evaluation:
        there = self.evaluate(point.position + step)
        is_finite = np.isfinite(there.criterion) and np.isfinite(there.gradient).all()
        return there if is_finite else there._replace(criterion=np.nan)

    def slope(self, point: Evaluation) -> Evaluation:
        return point

    def rounding(self, point: Evaluation) -> Rounding:
        return Rounding(0, 0)


def descend(
    evaluate: Callable[[Array], Evaluation],
    start: Evaluation,
    tolerance: float,
    secants: bool = False,
) -> Evaluation:
    """Downhill, until the gain that is left is under the `tolerance`."""
    return approach(_PlainObjective(evaluate), start, tolerance, secants)
