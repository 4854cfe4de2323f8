"""The coordinates of the parameters that set a model's spreads, on which all others depend.

They are `t = centre + root z`, and `t` holds in turn

- the group sds, then those of the family's parameters that are one number, each an `x` for which
  `log(1 + ((x - floor) / unit)^2) / 2 = squeeze(t)`, or just `squeeze(t)` if it has no floor,
- for each factor with correlations, the square `y = t sqrt(1 + 0.15 t^2)` of
  `priors/correlations.py`. Its tails are exponential, and those of `t` about normal.

An sd's unit is the sampling error of one level's effect. So its coordinate is the log of the spread
of the levels' own estimates, in which the likelihood is close to normal even at an sd of zero. The
family's parameters have a unit far below them, which makes the coordinate their log.

The sds and correlations may be those of centred columns while the priors are on others. Both give
one covariance `S`, by a map with a Jacobian of one. In a block of `q` effects,

    |dS / d(sd, cor)| = 2^q prod(sd)^q    and    det(cor) = det(S) / prod(sd)^2,

so under `lkj(eta)` the density takes the factor `prod(sd here / sd there)^(q + 2 eta - 2)`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import jax
import numpy as np

from regressax.arrays import Array, Namespace, Numeric, spans
from regressax.bayes.priors.correlations import correlation_root, log_cosh
from regressax.bayes.priors.densities import PriorTable
from regressax.bayes.sampler.bounds import Box

_STEEP = 1e3  # of the wall that stands for a prior's bound on an sd that is no coordinate
_STRETCH = 0.15


@jax.tree_util.register_static
@dataclass(frozen=True)
class VarianceLayout:
    """All about these parameters that a compiled program depends on."""

    sd_of_column: tuple[tuple[int, ...], ...]
    """For each grouping factor, which of its sds each column has. A smooth's columns share one."""
    may_correlate: tuple[bool, ...]
    noise: int | None
    """Which of the family's numbers is the noise's scale."""

    @property
    def columns(self) -> list[slice]:
        return spans(map(len, self.sd_of_column))

    @property
    def sds(self) -> list[slice]:
        """Of each factor."""
        return spans(max(own) + 1 for own in self.sd_of_column)

    @property
    def sd_count(self) -> int:
        return sum(max(own) + 1 for own in self.sd_of_column)

    @property
    def squares(self) -> list[slice]:
        """Of each factor among the `y`."""
        pairs = zip(self.sd_of_column, self.may_correlate, strict=True)
        return spans(len(own) ** 2 * has_square for own, has_square in pairs)

    def flattened(self, squares: Sequence[Array]) -> Array:
        return np.concatenate([np.zeros(0), *compress(squares, self.may_correlate)], axis=None)

    def by_sd(self, by_column: Sequence[Numeric], xp: Namespace = np) -> Numeric:
        """From a value for each column of each factor, that of the first column with each sd."""
        firsts = (np.unique(own, return_index=True)[1] for own in self.sd_of_column)
        parts = [values[..., first] for values, first in zip(by_column, firsts, strict=True)]
        return xp.concatenate(parts, axis=-1) if parts else np.zeros(0)


def unstretched(y: Array) -> Array:
    """The `t` of some correlations."""
    return y * np.sqrt(2 / (1 + np.sqrt(1 + 4 * _STRETCH * y**2)))


class Variances(NamedTuple):
    """These parameters at one point, or at several along leading axes."""

    values: Numeric
    """The sds that the priors are on, then the family's numbers."""
    scalars: Numeric
    """Those numbers alone."""
    roots: list[Numeric]
    """For each factor, `T`: a level's effects of the working columns have the covariance `T T'`."""
    weight: Numeric
    """`(VarianceMap.reference / noise's scale)^2`, or 1 if no such scale is among `scalars`."""
    log_density: Numeric
    """Of `z` under the priors."""


class OtherBasis(NamedTuple):
    """For priors on other effects than the coordinates'."""

    matrices: list[Numeric]
    """For each factor, from the coordinates' effects to the priors'."""
    powers: Numeric
    """For each sd, `q + 2 eta - 2`."""
    low: Numeric
    high: Numeric

    def sds(
        self, layout: VarianceLayout, own: Numeric, roots: Sequence[Numeric], xp: Namespace
    ) -> tuple[Numeric, Numeric]:
        """The priors' sds from the coordinates' own, and the log of the density's factor."""
        rows = (matrix @ root for matrix, root in zip(self.matrices, roots, strict=True))
        sds = layout.by_sd([xp.sqrt((root**2).sum(axis=-1)) for root in rows], xp)
        inside = xp.clip(sds, self.low, self.high)
        log_factor = self.powers * xp.log(own / sds) - (_STEEP * xp.log(sds / inside)) ** 2
        return inside, log_factor.sum(axis=-1)


class VarianceMap(NamedTuple):
    layout: VarianceLayout
    centre: Numeric
    root: Numeric
    """Entries of `t` by coordinates. The rows of constants, and of no correlation, are zero."""
    box: Box
    """Gives `squeeze`, which keeps the priors' bounds."""
    floor: Numeric
    unit: Numeric
    """Zero where there is no floor."""
    priors: PriorTable
    lkj_shapes: Numeric
    to_working: list[Numeric] | None
    """For each factor, from the coordinates' effects to those of the working columns."""
    to_priors: OtherBasis | None
    reference: Numeric
    """The noise's scale at which the quadratic has a weight of one."""
    log_volume: Numeric
    """The log of `det(root) prod(unit)`."""

    def place(self, z: Numeric, xp: Namespace) -> Variances:
        layout, count, has_floor = self.layout, len(self.unit), self.unit > 0
        t = self.centre + z @ self.root.T
        v, log_slopes = self.box.squeeze(t[..., :count], xp)
        ratio = xp.sqrt(xp.expm1(2 * xp.where(has_floor, v, 1)))
        values = xp.where(has_floor, self.floor + self.unit * ratio, v)
        log_slopes += xp.where(has_floor, 2 * v - xp.log(ratio), 0)
        moves = self.root[:count].any(axis=1)
        scalars, squares = values[..., layout.sd_count :], 1 + _STRETCH * t[..., count:] ** 2
        y, slopes = t[..., count:] * xp.sqrt(squares), (2 * squares - 1) / xp.sqrt(squares)
        log_density = self.log_volume + xp.where(moves, log_slopes, 0).sum(axis=-1)
        log_density += (xp.log(slopes) - 2 * self.lkj_shapes * log_cosh(y, xp)).sum(axis=-1)

        roots = []
        for sds, tied, square in zip(layout.sds, layout.sd_of_column, layout.squares, strict=True):
            width, sd = len(tied), values[..., sds]
            if sd.shape[-1] < width:
                sd = sd[..., np.array(tied)]
            correlations = np.eye(width)
            if square.stop > square.start:
                correlations = correlation_root(
                    y[..., square].reshape(*t.shape[:-1], width, -1), xp
                )
            roots.append(sd[..., None] * correlations)
        if self.to_priors is not None:
            sds, log_factor = self.to_priors.sds(layout, values[..., : layout.sd_count], roots, xp)
            values, log_density = xp.concatenate([sds, scalars], axis=-1), log_density + log_factor
        if self.to_working is not None:
            roots = [matrix @ root for matrix, root in zip(self.to_working, roots, strict=True)]
        log_density += self.priors.log_density(values, xp)
        return Variances(values, scalars, roots, self.weight(scalars), log_density)

    @property
    def typical(self) -> Variances:
        return self.place(np.zeros(self.root.shape[1]), np)

    def weight(self, scalars: Numeric) -> Numeric:
        noise = self.layout.noise
        return 1.0 if noise is None else (self.reference / scalars[..., noise]) ** 2

    def landmarks(self, values: Numeric, xp: Namespace) -> Numeric:
        """The values, or their logs where they have a floor."""
        has_floor = self.unit > 0
        return xp.where(has_floor, xp.log(xp.where(has_floor, values - self.floor, 1)), values)

    def moved(self, z: Array, root: Array) -> "VarianceMap":
        """The map whose coordinates `z_new` are this one's `z + root z_new`."""
        return self._replace(
            centre=self.centre + self.root @ z,
            root=self.root @ root,
            log_volume=self.log_volume + np.linalg.slogdet(root).logabsdet,
        )
