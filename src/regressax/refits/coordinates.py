"""Between a design and the well-scaled arrays on which many data sets are fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from regressax.arrays import Array
from regressax.designs.frame import Frame
from regressax.designs.groups import distinct_groups, factors_in
from regressax.designs.matrix import Block, Design
from regressax.engines.leastsq.solve import Solution
from regressax.engines.penalised.basis import Spread, find_bases, raw_effects, working_columns
from regressax.engines.penalised.products import distinct
from regressax.errors import RegressaxError
from regressax.families import Family
from regressax.frequentist import grouped
from regressax.inference.fitted import coefficient_columns
from regressax.inference.variances import variance_names, variance_values
from regressax.model.describe import factors_of
from regressax.model.rows import Refusal, spans
from regressax.parameters import Parameters

from .batches import padded_size
from .datasets import DataSets, Refitted, Setup


@dataclass(frozen=True, eq=False)
class Coordinates:
    """One design's orthonormal columns, which are near enough to that for others like it."""

    design: Design
    family: Family
    solution: Solution

    @property
    def scale(self) -> float:
        """What makes the columns of Q of unit size."""
        return abs(float(self.solution.triangle.r[0, 0]))

    @cached_property
    def bases(self) -> tuple[Array, ...]:
        design = self.design
        triangles = tuple(factor * np.sqrt(design.nobs) for factor in design.profile.group_factors)
        spread = Spread(
            design.nobs, design.nobs if self.family.discrete else self.scale**2, triangles
        )
        bases = find_bases(spread, factors_of(design.recipe))
        if isinstance(bases, Refusal):
            raise grouped.refused(bases, design)
        return bases

    @property
    def thresholds(self) -> list[str]:
        return self.design.threshold_names

    def setup(self, reml: bool) -> Setup:
        own = 1 if "shape" in self.family.own else len(self.thresholds)
        return Setup(self.family, tuple(g.blocks for g in self.design.recipe.groupings), reml, own)

    def rows(self, frame: Frame) -> DataSets:
        """Some rows, with no axis of data sets. Levels are numbered as they first appear."""
        recipe, n = self.design.recipe, len(frame.y)
        name = recipe.formula.response.text if recipe.formula.response else "the response"
        y, trials, weights = self.family.read(name, frame.y, frame.trials, frame.weights)
        if recipe.outcomes and (y < 0).any():
            raise RegressaxError(f"{name} has a level that the first data sets did not have.")
        q = self.solution.basis_rows(Block.of(recipe, frame).columns)
        columns = (grouping.build_columns(frame.values, n) for grouping in recipe.groupings)
        labels = (factors_in(grouping.groups.nodes, frame.values) for grouping in recipe.groupings)
        return DataSets(
            y=y,
            x=q[coefficient_columns(self.design).start :] * self.scale,
            trials=np.full(n, trials, dtype=float),
            weights=np.full(n, weights, dtype=float),
            offset=np.zeros(n) if frame.offset is None else frame.offset,
            codes=tuple(distinct_groups(factors)[0].astype(np.int32) for factors in labels),
            z=tuple(map(working_columns, self.bases, columns)),
        )

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """The blocks of the estimates that have errors, as a fit prints them."""
        columns = [self.design.columns[j] for j in coefficient_columns(self.design)]
        return {"thresholds": self.thresholds, "b": columns} if self.thresholds else {"b": columns}

    @cached_property
    def loadings(self) -> Array:
        """From the fitted parameters to those estimates. An aliased one has a row of zeros."""
        raw = (
            self.solution.to_coefficients[:, coefficient_columns(self.design).start :] * self.scale
        )
        raw = np.pad(raw, [(0, 0), (0, self.setup(False).own)])
        if not self.thresholds:
            return raw
        # A rating's columns are centred, and the thresholds take over the intercept that this adds.
        return np.vstack([np.eye(raw.shape[1])[-len(self.thresholds) :] - raw[0], raw[1:]])

    def estimates(self, fits: Refitted) -> Array:
        """Those estimates, by fits."""
        return self.loadings @ np.nan_to_num(fits.parameters, nan=np.nan, posinf=0).T

    def parameters(self, fits: Refitted) -> Parameters:
        """Every block, with a column for each fit."""
        found = Parameters(self.names, self.estimates(fits))
        recipe = self.design.recipe
        if self.bases:
            places = zip(self.bases, spans(map(len, self.bases)), strict=True)
            roots = [raw_effects(basis) @ fits.root[:, span, span] for basis, span in places]
            matrices = [root @ root.mT * fits.sigma[:, None, None] ** 2 for root in roots]
            found = found.joined(
                Parameters(variance_names(recipe), variance_values(recipe, matrices))
            )
        if "shape" in self.family.own:
            return found.joined(Parameters({"shape": ["shape"]}, np.exp(fits.parameters[:, -1:].T)))
        if "sigma" in self.family.own:
            return found.joined(Parameters({"sigma": ["sigma"]}, fits.sigma[None]))
        return found


def on_one_design(rows: DataSets, responses: Array) -> DataSets:
    """A data set for each row of `responses`, in which a missing value leaves its row out."""
    size = padded_size(responses.shape[1])

    def padded(values: Array) -> Array:
        return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, size - values.shape[-1])])

    data: DataSets = jax.tree.map(lambda part: part[None], rows)._replace(y=responses)
    if (gaps := np.isnan(responses)).any():
        data = data._replace(
            y=np.where(gaps, 0, responses), weights=np.where(gaps, 0, rows.weights)
        )
    return jax.tree.map(padded, data)


def from_runs(parts: Sequence[DataSets], owners: Array, count: int) -> DataSets:
    """`count` data sets from runs of rows. `owners` rises, and says which each row belongs to."""
    rows: DataSets = jax.tree.map(lambda *pieces: np.concatenate(pieces, axis=-1), *parts)
    sizes = np.bincount(owners, minlength=count)
    starts = np.cumsum(sizes) - sizes
    steps = np.arange(padded_size(int(sizes.max())))
    is_real = steps < sizes[:, None]
    places = np.where(is_real, starts[:, None] + steps, 0)

    def renumbered(codes: Array) -> Array:
        levels = int(codes.max()) + 1
        keys, numbers = distinct(owners * levels + codes, count * levels)
        return (numbers - np.searchsorted(keys, np.arange(count) * levels)[owners]).astype(np.int32)

    def stacked(values: Array) -> Array:
        sets = np.moveaxis(np.where(is_real, values.take(places, axis=-1), 0), -2, 0)
        return sets[:1] if (sets == sets[:1]).all() else sets

    data: DataSets = jax.tree.map(stacked, rows._replace(codes=tuple(map(renumbered, rows.codes))))
    return data._replace(y=np.broadcast_to(data.y, places.shape))
