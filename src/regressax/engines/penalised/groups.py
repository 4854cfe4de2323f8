"""The fitted group effects of a linear or a generalised mixed model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, spans
from regressax.errors import RegressaxError
from regressax.model.rows import GroupingFactor, Refusal

from .algebra import block_diagonal
from .basis import Spread, raw_effects, working_columns
from .covariance import RelativeCovariance
from .layout import Arrangement, arrange
from .products import NO_PAIRS, Tally
from .system import PenalisedSystem, eliminate


class FactorFit(NamedTuple):
    """One factor. Its arrays are in the working columns, and its properties in the raw ones."""

    blocks: Array
    basis: Array
    """Raw z = basis @ working z."""
    triangle: Array
    """R, with R'R the mean of z z' in the raw columns."""
    working_root: Array
    """Relative to sigma. A column of zeros is a dimension that a singular block has lost."""
    working_modes: Array
    """(levels, q)."""
    shifts: Array
    """(levels, q, p): how far the modes fall as each coefficient rises."""
    own: Array
    """(levels, q, q): Z'WZ."""

    @property
    def shape(self) -> GroupingFactor:
        return GroupingFactor(len(self.own), tuple(self.blocks.tolist()))

    @property
    def ranks(self) -> list[int]:
        """The rank of each correlated block. The fit is singular if one is below its size."""
        sizes = np.abs(self.working_root).sum(axis=0)
        return [int(np.count_nonzero(sizes[span])) for span in spans(self.shape.blocks)]

    @property
    def modes(self) -> Array:
        return self.working_modes @ raw_effects(self.basis).T


@dataclass(frozen=True, eq=False)
class Groups:
    """The covariance of the group effects, and their distribution given the data."""

    factors: tuple[FactorFit, ...]
    crossed: tuple[Tally, ...]
    sigma: float
    """1 for a family with no residual variance."""
    within: Mapping[int, Tally] = field(default_factory=dict)
    """As in `Products`."""

    @classmethod
    def of(
        cls,
        factors: Sequence[GroupingFactor],
        spread: Spread,
        bases: Sequence[Array],
        own: Sequence[Array],
        crossed: tuple[Tally, ...],
        covariance: RelativeCovariance,
        modes: Sequence[Array],
        shifts: Sequence[Array],
        sigma: float,
        within: Mapping[int, Tally] = NO_PAIRS,
    ) -> "Groups":
        fits = [
            FactorFit(
                blocks=np.array(factors[i].blocks),
                basis=bases[i],
                triangle=spread.triangles[i] / np.sqrt(spread.rows),
                working_root=covariance.root[span, span],
                working_modes=modes[i],
                shifts=shifts[i],
                own=own[i],
            )
            for i, span in enumerate(spans(factor.width for factor in factors))
        ]
        return cls(tuple(fits), crossed, sigma, dict(within))

    @property
    def singular(self) -> bool:
        return any(factor.ranks != factor.blocks.tolist() for factor in self.factors)

    @property
    def roots(self) -> list[Array]:
        """For each factor, a root of the covariance of its effects in the raw columns."""
        return [self.sigma * raw_effects(f.basis) @ f.working_root for f in self.factors]

    @property
    def covariances(self) -> list[Array]:
        return [root @ root.T for root in self.roots]

    @property
    def mean_variances(self) -> Array:
        """For each factor, the mean over the rows of z'Sz: its part in R squared and the ICC."""
        pairs = zip(self.factors, self.roots, strict=True)
        return np.array([np.sum((factor.triangle @ root) ** 2) for factor, root in pairs])

    @cached_property
    def _system(self) -> tuple[Arrangement, PenalisedSystem]:
        arrangement = arrange([factor.shape for factor in self.factors], self.crossed, self.within)
        if isinstance(arrangement, Refusal):
            raise RegressaxError("This fit has more crossed group effects than the limit allows.")
        own = [f.own for f in self.factors]
        crossed = [tally.sums for tally in self.crossed]
        root = block_diagonal([factor.working_root for factor in self.factors])
        return arrangement, eliminate(
            arrangement.layout, arrangement.gram(own, crossed, self.within), root
        )

    def conditional_variances(self) -> list[Array]:
        """For each factor, (levels, q, q): the covariance of its effects given the coefficients."""
        arrangement, system = self._system
        blocks = dict(zip(system.layout.segments, system.variances(), strict=True))
        variances = []
        for segment, factor in zip(system.layout.by_factor, self.factors, strict=True):
            raw = self.sigma * raw_effects(factor.basis)
            variances.append(raw @ blocks[segment][arrangement.slots[segment.factor]] @ raw.T)
        return variances

    def _working(self, codes: Sequence[Array], z: Sequence[Array]) -> list[Array]:
        return [
            np.where(levels < 0, 0, working_columns(factor.basis, columns))
            for factor, levels, columns in zip(self.factors, codes, z, strict=True)
        ]

    def predict(self, codes: Sequence[Array], z: Sequence[Array]) -> Array:
        """The group effects' part of each row's prediction. A code of -1 has no fitted effect."""
        parts = zip(self.factors, codes, self._working(codes, z), strict=True)
        return np.sum([(f.working_modes[at].T * columns).sum(0) for f, at, columns in parts], 0)

    def prediction_error(
        self, x: Array, codes: Sequence[Array], z: Sequence[Array]
    ) -> tuple[Array, Array]:
        """The error in x'beta + z'b, as two independent parts.

        The first is (p, n): the rows' loadings on the error in the coefficients, allowing for how
        the modes move with them. The second is the variance given the coefficients.
        """
        working = self._working(codes, z)
        loadings = np.array(x, dtype=float)
        if not loadings.shape[1]:
            return loadings, np.zeros(0)
        for factor, levels, columns in zip(self.factors, codes, working, strict=True):
            for i, column in enumerate(columns):
                loadings[: factor.shifts.shape[2]] -= factor.shifts[levels, i].T * column
        arrangement, system = self._system
        slots = [slot[levels] for slot, levels in zip(arrangement.slots, codes, strict=True)]
        return loadings, self.sigma**2 * np.maximum(system.row_variances(slots, working), 0)

    def prediction_variances(
        self, root: Array, x: Array, codes: Sequence[Array], z: Sequence[Array]
    ) -> Array:
        """The variance of that error, where root @ root' is the covariance of the coefficients.

        For a fitted row of a linear model, weight * variance / sigma^2 is its leverage.
        """
        loadings, given = self.prediction_error(x, codes, z)
        return given + ((root.T @ loadings) ** 2).sum(axis=0)

    def first(self, shifts: Sequence[Array]) -> "Groups":
        """The first factors, with these shifts for the others' effects as coefficients."""
        factors = (f._replace(shifts=own) for f, own in zip(self.factors, shifts, strict=False))
        pairs = zip(_pairs(len(self.factors)), self.crossed, strict=True)
        crossed = tuple(tally for (_, j), tally in pairs if j < len(shifts))
        return replace(self, factors=tuple(factors), crossed=crossed)

    def to_arrays(self) -> dict[str, Array]:
        arrays = {"sigma": np.array(self.sigma), "factors": np.array(len(self.factors))}
        for i, factor in enumerate(self.factors):
            arrays |= {f"{name}_{i}": value for name, value in factor._asdict().items()}
        for (i, j), tally in zip(_pairs(len(self.factors)), self.crossed, strict=True):
            arrays |= {f"{name}_{i}_{j}": value for name, value in tally._asdict().items()}
        for i, tally in self.within.items():
            arrays |= {f"{name}_{i}_{i}": value for name, value in tally._asdict().items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Groups":
        count = int(arrays["factors"])
        factors = [
            FactorFit(*(arrays[f"{name}_{i}"] for name in FactorFit._fields)) for i in range(count)
        ]

        def tally(i: int, j: int) -> Tally:
            return Tally(arrays[f"keys_{i}_{j}"], arrays[f"sums_{i}_{j}"])

        crossed = tuple(tally(i, j) for i, j in _pairs(count))
        within = {i: tally(i, i) for i in range(count) if f"keys_{i}_{i}" in arrays}
        return cls(tuple(factors), crossed, float(arrays["sigma"]), within)


def _pairs(count: int) -> list[tuple[int, int]]:
    return list(combinations(range(count), 2))
