"""On the host: make the maps of `variance_parameters.py` around a point, in a chosen basis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regressax.arrays import Array
from regressax.bayes.priors.centring import changed_effects
from regressax.bayes.priors.correlations import lkj_shapes, partials_of
from regressax.bayes.priors.densities import PriorTable
from regressax.bayes.priors.peaks import prior_peaks
from regressax.bayes.priors.prior import Prior
from regressax.bayes.sampler.bounds import Box

from .variance_parameters import OtherBasis, VarianceLayout, VarianceMap, unstretched

_FAR_BELOW = 1e-6  # a unit that makes a coordinate the log


@dataclass(frozen=True, eq=False)
class VarianceSpace:
    """Some priors, and a choice of the effects whose sds and correlations are the coordinates."""

    layout: VarianceLayout
    blocks: Sequence[Sequence[int]]
    """For each factor, the sizes of its runs of correlated columns."""
    priors: Sequence[Prior]
    floors: Array
    """Of the sds, then the family's numbers."""
    etas: Sequence[float]
    """Of each factor's LKJ prior."""
    levels: Sequence[int]
    rows: float
    basis: Sequence[Array]
    prior_basis: Sequence[Array]
    working_basis: Sequence[Array]
    """For each factor, the `E` of `priors/centring.py`: of the coordinates' effects, of those that
    the priors are on, and of the working columns, in which the rows are read."""

    def _towards(self, bases: Sequence[Array]) -> list[Array] | None:
        if all(map(np.array_equal, bases, self.basis)):
            return None
        return list(map(np.linalg.solve, bases, self.basis))

    @cached_property
    def to_working(self) -> list[Array] | None:
        return self._towards(self.working_basis)

    @cached_property
    def changed(self) -> Array:
        """Which of the coordinates' values are not those that the priors are on."""
        flags = np.zeros(len(self.priors), bool)
        if matrices := self._towards(self.prior_basis):
            flags[: self.layout.sd_count] = self.layout.by_sd(list(map(changed_effects, matrices)))
        return flags

    @cached_property
    def _template(self) -> VarianceMap:
        """All of a map that does not depend on where it is."""
        layout, to_priors = self.layout, None
        low, high = np.reshape([(prior.low, prior.high) for prior in self.priors], (-1, 2)).T
        if matrices := self._towards(self.prior_basis):
            pairs = zip(self.blocks, self.etas, strict=True)
            powers = layout.by_sd([np.repeat(sizes, sizes) + 2 * eta - 2 for sizes, eta in pairs])
            to_priors = OtherBasis(matrices, powers, low[: len(powers)], high[: len(powers)])
        return VarianceMap(
            layout,
            centre=None,
            root=None,
            box=Box(np.where(self.changed, 0, low), np.where(self.changed, np.inf, high), None),
            floor=np.nan_to_num(self.floors, neginf=0),
            unit=None,
            priors=PriorTable.of(self.priors),
            lkj_shapes=layout.flattened(list(map(lkj_shapes, self.blocks, self.etas))),
            to_working=self.to_working,
            to_priors=to_priors,
            reference=np.float64(1),
            log_volume=None,
        )

    @cached_property
    def _constants(self) -> Array:
        return np.array([prior.constant for prior in self.priors], dtype=float)

    def values_of(self, roots: Sequence[Array], scalars: Array) -> tuple[Array, Array]:
        """The coordinates' sds with the scalars, and the correlations' `t`, from each `T`."""
        if self.to_working is not None:
            roots = list(map(np.linalg.solve, self.to_working, roots))
        values = np.append(self.layout.by_sd([np.linalg.norm(t, axis=1) for t in roots]), scalars)
        return values, unstretched(
            self.layout.flattened(list(map(partials_of, roots, self.blocks)))
        )

    def for_search(self, roots: Sequence[Array], scalars: Array) -> VarianceMap:
        """In logs, where every posterior has a mode: centred on a point, and roughly scaled."""
        values, y = self.values_of(roots, scalars)
        values = np.where(np.isnan(self._constants), values, self._constants)
        sizes = np.where(np.isfinite(self.floors), values - self.floors, 1)
        pairs = zip(self.levels, self.layout.sd_of_column, strict=True)
        counts = [float(n) for levels, tied in pairs for n in levels * np.bincount(tied)]
        counts += [self.rows if j == self.layout.noise else 4 for j in range(len(scalars))]
        spreads = np.array(counts, dtype=float) ** -0.5
        for j, prior in enumerate(self.priors):  # near a narrow prior, steps must be as small
            for peak in prior_peaks(prior)[:1]:
                spreads[j] = min(
                    spreads[j], (abs(values[j] - peak.middle) + peak.spread) / sizes[j]
                )
        entries = [square.stop - square.start for square in self.layout.squares]
        spreads = np.append(spreads, np.repeat(self.levels, entries) ** -0.5)
        unit = np.where(np.isfinite(self.floors), _FAR_BELOW * sizes, 0)
        return self._around(values, y, unit, np.diag(spreads)[:, self._is_free])

    def for_sampling(self, found: VarianceMap, errors: Array) -> VarianceMap:
        """From a map in logs that is a normal approximation, and the sds' sampling errors.

        A prior that is narrower than an sd's error gives the unit in its place.
        """
        count, unit = len(self.priors), np.array(found.unit)
        for j, error in enumerate(errors):
            peaks = [] if self.changed[j] else prior_peaks(self.priors[j])
            unit[j] = min([error, *(2 * (peak.middle + peak.spread) for peak in peaks)])

        # The log of an sd has a long tail to the left, so most of the mass is below its mode.
        spreads = np.linalg.norm(found.root[:count], axis=1)
        steps = np.where(np.arange(count) < len(errors), [[-1.5], [0.5]], [[-1], [1]])
        ends = found.box.squeeze(found.centre[:count] + spreads * steps, np)[0]
        low, high = self._coordinates(self._values(ends, found.unit), unit)
        root = np.array(found.root)
        root[:count] *= ((high - low) / 2 / np.where(spreads, spreads, 1))[:, None]
        return self._around(self._values((low + high) / 2, unit), found.centre[count:], unit, root)

    @property
    def _is_free(self) -> Array:
        return np.append(np.isnan(self._constants), self._template.lkj_shapes > 0)

    def _coordinates(self, values: Array, unit: Array) -> Array:
        ratio = np.maximum(values - self._template.floor, 0) / np.where(unit, unit, 1)
        return np.where(unit, np.log1p(ratio**2) / 2, values)

    def _values(self, v: Array, unit: Array) -> Array:
        ratio = np.sqrt(np.expm1(2 * np.where(unit, v, 0)))
        return np.where(unit, self._template.floor + unit * ratio, v)

    def _around(self, values: Array, y: Array, unit: Array, root: Array) -> VarianceMap:
        template, moves = self._template, np.isnan(self._constants)
        v, low, high = self._coordinates(np.array([values, *template.box[:2]]), unit)
        low = np.where(moves, low, -np.inf)
        spreads = np.linalg.norm(root[: len(v)], axis=1)
        # For an sd near zero, a sharper edge slows its lower tail, and a softer one its upper.
        edge = np.where(moves, np.minimum(spreads / 2, (high - low) / 4), 1)
        box = Box.of(low, high, edge)
        inside = np.where((low < v) & (v < high), v, np.clip(v, low + edge, high - edge))
        log_volume = np.linalg.slogdet(root[self._is_free]).logabsdet
        return template._replace(
            centre=np.append(box.unsqueeze(inside), y),
            root=root,
            box=box,
            unit=unit,
            log_volume=log_volume + np.log(unit[moves & (unit > 0)]).sum(),
        )

    def with_priors(self, priors: Sequence[Prior]) -> "VarianceSpace":
        """Other priors, which are on the coordinates' own sds, with uniform correlations."""
        return replace(self, priors=priors, etas=[1.0] * len(self.etas), prior_basis=self.basis)
