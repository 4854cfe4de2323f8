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

    widths: tuple[int, ...]
    """How many columns each grouping factor has."""
    noise: int | None
    """Which of the family's numbers is the noise's scale."""

    @property
    def columns(self) -> list[slice]:
        return spans(self.widths)

    @property
    def sd_count(self) -> int:
        return sum(self.widths)

    @property
    def squares(self) -> list[slice]:
        """Of each factor among the `y`. One of a single column has none."""
        return spans(width**2 * (width > 1) for width in self.widths)

    def flattened(self, squares: Sequence[Array]) -> Array:
        kept = [y for y in squares if len(y) > 1]
        return np.concatenate([np.zeros(0), *kept], axis=None)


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

    def sds(self, own: Numeric, roots: Sequence[Numeric], xp: Namespace) -> tuple[Numeric, Numeric]:
        """The priors' sds from the coordinates' own, and the log of the density's factor."""
        rows = (matrix @ root for matrix, root in zip(self.matrices, roots, strict=True))
        sds = xp.concatenate([xp.sqrt((root**2).sum(axis=-1)) for root in rows], axis=-1)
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
        for columns, square in zip(layout.columns, layout.squares, strict=True):
            width = columns.stop - columns.start
            correlations = np.eye(width)
            if square.stop > square.start:
                correlations = correlation_root(
                    y[..., square].reshape(*t.shape[:-1], width, -1), xp
                )
            roots.append(values[..., columns, None] * correlations)
        if self.to_priors is not None:
            sds, log_factor = self.to_priors.sds(values[..., : layout.sd_count], roots, xp)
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
