"""The coordinates of the parameters that set a model's spreads, on which all others depend.

They are `t = centre + root z`, and `t` holds in turn

- the group sds, then the family's own positive parameters, each an `x` for which
  `log(1 + (x / unit)^2) / 2 = squeeze(t)`,
- the coefficients of log sigma, if it has a formula, as `squeeze(t)`,
- for each factor with correlations, a square of the inverse tanh of their partial correlations.

An sd's unit is the sampling error of one level's effect. So its coordinate is the log of the spread
of the levels' own estimates, in which the likelihood is close to normal even at an sd of zero. The
family's parameters have a unit far below them, which makes the coordinate their log.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from scipy import linalg

from regressax.arrays import Array, Namespace, Numeric
from regressax.bayes.priors.prior import Prior
from regressax.bayes.sampler.coordinates import Box
from regressax.model.rows import spans


@jax.tree_util.register_static
@dataclass(frozen=True)
class Structure:
    """All about these parameters that a compiled program depends on."""

    blocks: tuple[tuple[int, ...], ...]
    """For each grouping factor, the sizes of its runs of correlated columns."""
    own: tuple[str, ...]
    """The family's positive parameters."""
    sigma_columns: int

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Of each block of parameters within `t`."""
        sizes = {"sd": sum(map(sum, self.blocks))} | dict.fromkeys(self.own, 1)
        sizes |= {"b_sigma": self.sigma_columns, "cor": sum(mask.size for mask in self.masks)}
        return dict(zip(sizes, spans(sizes.values()), strict=True))

    @cached_property
    def masks(self) -> list[Array]:
        """For each factor, the free entries of its square. It is empty if none is."""
        squares = [linalg.block_diag(*(np.tri(n, k=-1) for n in sizes)) for sizes in self.blocks]
        return [square > 0 if square.any() else np.zeros((0, 0), bool) for square in squares]

    @cached_property
    def free(self) -> Array:
        """The entries of `t` that are not held at zero."""
        flags = [np.ones(self.spans["cor"].start, bool), *self.masks]
        return np.flatnonzero(np.concatenate(flags, axis=None))


class Hyper(NamedTuple):
    """These parameters at one point."""

    values: Numeric
    """All but the correlations."""
    partials: Numeric
    correlation_roots: list[Numeric]
    """For each factor, the Cholesky factor of its correlation matrix."""
    roots: list[Numeric]
    """For each factor, `T`, where the effects of a level have the covariance `T T'`."""
    weight: Numeric
    """One over the square of a typical row's sigma, or 1 in a family that has none."""
    log_jacobian: Numeric


class HyperMap(NamedTuple):
    structure: Structure
    centre: Numeric
    root: Numeric
    """Entries of `t` by coordinates."""
    box: Box
    unit: Numeric
    """One for each positive parameter."""
    sigma_means: Numeric
    """Of the columns that predict log sigma, or zeros to hold the weight at 1."""

    @classmethod
    def around(
        cls,
        structure: Structure,
        priors: Sequence[Prior],
        values: Array,
        unit: Array,
        root: Array,
        sigma_means: Array,
    ) -> "HyperMap":
        """Centred at `values` and no correlation. `root` is over the free entries of `t`."""

        def unbent(values: Array) -> Array:
            return np.append(to_coordinate(values[: len(unit)], unit), values[len(unit) :])

        low, high = (unbent(np.array([getattr(p, end) for p in priors])) for end in ("low", "high"))
        size = structure.spans["cor"].stop
        spread = np.linalg.norm(root[: len(values)], axis=1)
        edge = np.minimum(spread / 3, (high - low) / 4)
        centre, rows = np.zeros(size), np.zeros((size, len(root)))
        centre[: len(values)] = np.clip(unbent(values), low + edge, high - edge)
        rows[structure.free] = root
        return cls(structure, centre, rows, Box.of(low, high, edge), unit, sigma_means)

    def place(self, z: Numeric, xp: Namespace) -> Hyper:
        """The Jacobian leaves out `det(root)`, a constant."""
        structure, count = self.structure, len(self.unit)
        t = self.centre + self.root @ z
        inside, log_slopes = self.box.squeeze(t[: structure.spans["cor"].start], xp)
        positive, log_growth = from_coordinate(inside[:count], self.unit, xp)
        values = xp.concatenate([positive, inside[count:]])
        partials = t[structure.spans["cor"]]

        widths = [sum(sizes) for sizes in structure.blocks]
        squares = spans(mask.size for mask in structure.masks)
        correlation_roots = [
            correlation_root(partials[span].reshape(width, width), xp)
            if span.stop > span.start
            else xp.eye(width)
            for span, width in zip(squares, widths, strict=True)
        ]
        pairs = zip(spans(widths), correlation_roots, strict=True)
        roots = [values[span, None] * root for span, root in pairs]
        log_jacobian = log_slopes.sum() + log_growth.sum()
        return Hyper(
            values, partials, correlation_roots, roots, self.weight(values, xp), log_jacobian
        )

    def weight(self, values: Numeric, xp: Namespace) -> Numeric:
        where = self.structure.spans
        if "sigma" in where:
            return 1 / values[where["sigma"].start] ** 2
        return xp.exp(-2 * (self.sigma_means * values[where["b_sigma"]]).sum())

    def refitted(self, z: Array) -> "HyperMap":
        """With the mean and covariance of some draws, whose correlations are shrunk a little."""
        count, size = z.shape
        covariance = np.cov(z.T).reshape(size, size)
        diagonal = np.diag(covariance.diagonal() + 1e-6)
        root = np.linalg.cholesky((count * covariance + size * diagonal) / (count + size))
        return self._replace(centre=self.centre + self.root @ z.mean(axis=0), root=self.root @ root)

    def coordinates_of(self, z: Array, other: "HyperMap") -> Array:
        """Where `z` of another map is in this one."""
        free = self.structure.free
        return np.linalg.solve(self.root[free], (other.centre - self.centre + other.root @ z)[free])


def to_coordinate(x: Numeric, unit: Numeric) -> Numeric:
    return np.log1p((x / unit) ** 2) / 2


def from_coordinate(v: Numeric, unit: Numeric, xp: Namespace) -> tuple[Numeric, Numeric]:
    """The positive parameter, and the log of its slope in `v`, over `unit`."""
    ratio = xp.sqrt(xp.expm1(2 * v))
    return unit * ratio, 2 * v - xp.log(ratio)


def log_cosh(y: Numeric, xp: Namespace) -> Numeric:
    return xp.abs(y) + xp.log((1 + xp.exp(-2 * xp.abs(y))) / 2)


def correlation_root(y: Numeric, xp: Namespace) -> Numeric:
    """From the inverse tanh of the partial correlations, below the diagonal of the last two axes.

    `L[i, k] = tanh(y[i, k]) / prod(cosh(y[i, :k]))`, with 1 in place of tanh on the diagonal.
    """
    size = y.shape[-1]
    before = (log_cosh(y, xp)[..., None, :] * np.tri(size, k=-1)).sum(axis=-1)
    return (xp.tanh(y) + np.eye(size)) * xp.exp(-before)


def lkj_shapes(blocks: Sequence[int], concentration: float) -> Array:
    """Under an LKJ prior each partial correlation is an independent `Beta(a, a)` on (-1, 1).

    This is the square of those `a` (Lewandowski, Kurowicka and Joe, 2009), and zero elsewhere.
    """
    squares = (np.tri(n, k=-1) * (concentration + (n - 2 - np.arange(n)) / 2) for n in blocks)
    return linalg.block_diag(*squares)
