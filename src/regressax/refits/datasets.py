"""Many data sets for one model that is fitted by its likelihood, and their fits."""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import numpy as np

from regressax.arrays import Array, Numeric
from regressax.engines.penalised.covariance import free_entries
from regressax.families import Family
from regressax.model.rows import GroupingFactor


class Setup(NamedTuple):
    """What a kernel is compiled for, besides the sizes of its arrays."""

    family: Family
    blocks: tuple[tuple[int, ...], ...]
    """For each grouping factor, the sizes of its correlated blocks."""
    reml: bool
    own: int
    """How many parameters a discrete family has of its own."""

    @property
    def all_blocks(self) -> tuple[int, ...]:
        return sum(self.blocks, ())

    @property
    def variances(self) -> int:
        """How many parameters the covariance of the group effects has."""
        return len(free_entries(self.all_blocks)[0]) if self.blocks else 0


class DataSets(NamedTuple):
    """Data sets along the first axis, and rows along the last. A row of weight zero is padding.

    An array whose first axis has the length 1 serves all the data sets.
    """

    y: Numeric
    x: Numeric
    """(sets, p, rows): near enough orthogonal columns of about unit size."""
    trials: Numeric
    weights: Numeric
    offset: Numeric
    codes: tuple[Numeric, ...]
    z: tuple[Numeric, ...]
    """For each factor, (sets, q, rows): its working columns."""

    def one(self, item: int) -> "DataSets":
        """Without the first axis, or the padding."""
        own = jax.tree.map(lambda part: part[item if len(part) > 1 else 0], self)
        return jax.tree.map(lambda part: part[..., own.weights > 0], own)

    def factors(self, setup: Setup) -> list[GroupingFactor]:
        pairs = zip(self.codes, setup.blocks, strict=True)
        return [GroupingFactor(int(codes.max(initial=0)) + 1, blocks) for codes, blocks in pairs]


class Refitted(NamedTuple):
    """Fits along the first axis. One that failed has NaN throughout, and a reason."""

    parameters: Numeric
    """The coefficients of `x`, then a discrete family's own. A Poisson limit has infinite shape."""
    covariance: Numeric
    slopes: Numeric
    variance_covariance: Numeric
    """With `slopes`, what Satterthwaite's degrees of freedom need. Both are 0 if tests are z."""
    root: Numeric
    """Of the covariance of the group effects in the working columns, relative to sigma."""
    sigma: Numeric
    criterion: Numeric
    """-2 log likelihood, or REML's."""
    singular: Numeric
    failure: Numeric = None

    @classmethod
    def blank(cls, setup: Setup, count: int, width: int) -> "Refitted":
        size = width + setup.own
        k = setup.variances + 1
        q = sum(setup.all_blocks)
        shapes = [(size,), (size, size), (k, size, size), (k, k), (q, q), (), ()]
        numbers = [np.full((count, *shape), np.nan) for shape in shapes]
        return cls._make([*numbers, np.zeros(count, dtype=bool), np.full(count, "", dtype=object)])

    @classmethod
    def join(cls, parts: Iterable["Refitted"]) -> "Refitted":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def put(self, where: Array | int, fits: "Refitted") -> None:
        for mine, theirs in zip(self, fits, strict=True):
            if theirs is not None:
                mine[where] = theirs

    def part(self, where: Array) -> "Refitted":
        return jax.tree.map(lambda values: values[where], self)

    @property
    def succeeded(self) -> Array:
        return self.failure == ""

    def tests(self, loadings: Array) -> tuple[Array, Array]:
        """The errors and degrees of freedom of (fits or 1, estimates, parameters) combinations."""
        variances = ((loadings @ self.covariance) * loadings).sum(axis=-1)
        slopes = ((loadings[:, None] @ self.slopes) * loadings[:, None]).sum(axis=-1)
        with np.errstate(all="ignore"):
            df = 2 * variances**2 / ((self.variance_covariance @ slopes) * slopes).sum(axis=1)
            return np.sqrt(variances), df
