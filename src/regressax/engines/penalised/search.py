"""Look past the first optimum, for a better one and for one that is exactly singular."""

from collections.abc import Iterator, Sequence
from typing import Protocol, TypeVar

import numpy as np

from regressax.arrays import Array, Numeric, namespace
from regressax.engines.newton import Objective, Optimum, Scored, Sloped, approach, minimise

from .algebra import block_diagonal
from .covariance import RelativeCovariance
from .layout import Layout

_WELL_CURVED = 5.0
_UNEVEN = 0.05
_VERY_UNEVEN = 0.5
_RANDOM_STARTS = 6
_MOST_EFFECTS = 2000
_MOST_WORK = 10**7
NEAR_ZERO = 0.02


class Placed(Scored, Protocol):
    @property
    def covariance(self) -> RelativeCovariance: ...


P = TypeVar("P", bound=Placed)
S = TypeVar("S", bound=Sloped)


class Restartable(Objective[P, S], Protocol):
    def at(self, covariance: RelativeCovariance, near: P) -> P:
        """The point with this covariance, and any other parameters as they are at `near`."""


def unevenness(own: Sequence[Numeric]) -> Numeric:
    """How much a factor's levels differ in Z'WZ: the largest squared coefficient of variation."""
    ratios = [
        sums.any(axis=(1, 2)).sum() * (sums**2).sum() / (sums.sum(axis=0) ** 2).sum()
        for sums in own
    ]
    return namespace(own[0]).stack(ratios).max() - 1


def may_have_rivals(layout: Layout, uneven: Numeric, least_curvature: Numeric) -> Numeric:
    """Rival optima arise when a few levels of unequal precision disagree about a variance.

    Other starts are worth their time if the levels are very uneven, or are somewhat so and the
    criterion has little curvature.
    """
    is_flat = least_curvature < _WELL_CURVED
    return _is_cheap(layout) & ((uneven > _VERY_UNEVEN) | (is_flat & (uneven > _UNEVEN)))


def _is_cheap(layout: Layout) -> bool:
    return layout.size <= _MOST_EFFECTS and layout.size * layout.tail_size**2 <= _MOST_WORK


def other_starts(blocks: tuple[int, ...], errors: Array) -> Iterator[RelativeCovariance]:
    """The same for any data: near zero, far from it, and scattered in size and direction."""
    for lengths in (0.1 * errors, 5 * errors + 1):
        yield RelativeCovariance.of(blocks, np.diag(lengths), errors)
    generator = np.random.default_rng(0)
    for _ in range(min(_RANDOM_STARTS, 2 * (len(errors) - 1))):
        root = block_diagonal([generator.normal(size=(size, size)) for size in blocks])
        lengths = errors * generator.lognormal(0.5, 1.5, len(errors))
        yield RelativeCovariance.of(blocks, root * lengths[:, None], errors)


def best_optimum(
    objective: Restartable[P, S], layout: Layout, best: Optimum[P], uneven: float
) -> Optimum[P]:
    has_rivals = may_have_rivals(layout, uneven, np.linalg.eigvalsh(best.hessian)[0])
    if has_rivals or (_is_cheap(layout) and not best.converged):
        for start in other_starts(layout.blocks, best.point.covariance.errors):
            start = start._replace(smoothing=best.point.covariance.smoothing).without(0)
            rival = approach(objective, objective.at(start, best.point), 1e-5)
            if rival.criterion < best.point.criterion - objective.rounding(rival).noise - 1e-6:
                best = minimise(objective, rival)

    # Where the gradient also vanishes on the boundary, Newton's method only creeps towards it.
    covariance = best.point.covariance
    simpler = covariance.without(NEAR_ZERO)
    if (simpler.lengths != covariance.lengths).any():
        rival = objective.at(simpler, best.point)
        if rival.criterion <= best.point.criterion + objective.rounding(best.point).noise:
            return minimise(objective, rival)
    return best
