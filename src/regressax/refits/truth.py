"""A fitted model taken for the truth, to draw responses from: as it is, or for a new study."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import jax
import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError, check_choice, unknown
from regressax.families.base import Own
from regressax.frequentist.estimated import Estimated
from regressax.inference.fitted import coefficient_columns

from .coordinates import Coordinates, on_one_design
from .datasets import DataSets

MAX_ROWS = 10**7
_STREAM = 64
_STREAM_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class Truth:
    model: Estimated
    coordinates: Coordinates
    rows: DataSets
    """With no axis of data sets."""
    origins: Array
    """Which of the fit's complete rows each is a copy of."""
    coefficients: Array
    roots: tuple[Array, ...]
    """Of each factor's covariance, in its working columns."""

    @classmethod
    def of(cls, model: Estimated) -> Self:
        design, family = model.design, model.requested_family
        design.require_rows()
        if model.covariance.kind != "classical":
            raise RegressaxError(
                "Simulating from the model would ignore what its robust errors allow for. Refit "
                "without `vcov` and `cluster`, or model the clusters with a group term."
            )
        coordinates, roots = Coordinates(design, family, model.solution), []
        if model.groups:
            roots = [
                b.T @ root for b, root in zip(coordinates.bases, model.groups.roots, strict=True)
            ]
        rows, origins = _counted_once(coordinates, coordinates.rows(design.frame))
        return cls(model, coordinates, rows, origins, model.parameters["b"][:, 0], tuple(roots))

    @property
    def reml(self) -> bool:
        return self.model.reml

    def with_effects(self, effects: Mapping[str, float]) -> Self:
        """The same, but for some coefficients."""
        names, coefficients = self.coordinates.names["b"], self.coefficients.copy()
        aliased = self.model.solution.aliased[coefficient_columns(self.model.design)]
        for name, value in effects.items():
            if name not in names:
                raise unknown("coefficient", name, names)
            if aliased[names.index(name)]:
                raise RegressaxError(f"{name} is aliased, so these rows cannot show its effect.")
            coefficients[names.index(name)] = value
        return replace(self, coefficients=coefficients)

    def resized(self, along: str | None, size: int) -> Self:
        """With this many levels of a grouping factor, or else rows, as copies of those fitted.

        Each kind of level keeps its share, and factors nested in it get new levels with each copy.
        """
        rows = self.rows
        groupings = [g.name for g in self.model.design.recipe.groupings]
        units = np.arange(len(rows.y))
        if groupings or along is not None:
            check_choice("grouping factor for `along`", along, groupings)
            units = np.unique(rows.codes[groupings.index(str(along))], return_inverse=True)[1]
        counts = np.bincount(units)
        if size * counts.mean() > MAX_ROWS:
            raise RegressaxError(f"A size of {size:,} would pass the limit of {MAX_ROWS:,} rows.")

        chosen = _in_proportion(self.model.design.X[self.origins], units, size)
        copies = np.repeat(np.arange(size), counts[chosen])
        steps = np.arange(len(copies)) - (np.cumsum(counts[chosen]) - counts[chosen])[copies]
        taken = np.argsort(units, kind="stable")[
            (np.cumsum(counts) - counts)[chosen][copies] + steps
        ]
        codes = []
        for levels in rows.codes:
            count = int(levels.max()) + 1
            is_nested = len(np.unique(units * count + levels)) == len(np.unique(levels))
            keys = copies * count + levels[taken] if is_nested else levels[taken]
            codes.append(np.unique(keys, return_inverse=True)[1].astype(np.int32))
        rows = jax.tree.map(lambda part: part[..., taken], rows)._replace(codes=tuple(codes))
        return replace(self, rows=rows, origins=self.origins[taken])

    def data_sets(self, seed: tuple[int, ...], count: int, chunk: int) -> Iterator[DataSets]:
        for start in range(0, count, chunk):
            yield on_one_design(self.rows, self.responses(seed, start, min(start + chunk, count)))

    def responses(self, seed: tuple[int, ...], start: int, stop: int) -> Array:
        """Each depends only on the seed and its own number, however many are drawn at a time."""
        size = min(_STREAM, 2 ** max((_STREAM_CELLS // len(self.origins)).bit_length() - 1, 0))
        design, rows, parameters = self.model.design, self.rows, self.model.parameters
        fixed = (design.X[:, coefficient_columns(design)] @ self.coefficients)[self.origins]
        own: Own = {
            "thresholds": parameters["thresholds"][:, 0],
            "shape": parameters["shape"][:, 0],
        }
        if "sigma" in parameters:
            own = {"sigma": parameters["sigma"][0, 0] / np.sqrt(rows.weights)}
        streams = []
        for stream in range(start // size, (stop - 1) // size + 1):
            generator = np.random.default_rng([*seed, stream])
            eta = np.tile(fixed + rows.offset, (size, 1))
            for codes, z, root in zip(rows.codes, rows.z, self.roots, strict=True):
                effects = root @ generator.standard_normal((size, len(root), codes.max() + 1))
                eta += np.einsum("sqn,qn->sn", effects.take(codes, axis=2), z)
            streams.append(self.model.family.simulate(generator, eta, own, rows.trials))
        return np.concatenate(streams)[start % size :][: stop - start]


def _counted_once(coordinates: Coordinates, rows: DataSets) -> tuple[DataSets, Array]:
    """A discrete row that counts several times stands for as many responses, each drawn afresh."""
    origins, weights = np.flatnonzero(rows.weights), rows.weights
    if coordinates.family.discrete:
        if (weights != np.rint(weights)).any():
            raise RegressaxError(
                "Responses can only be simulated for weights that count rows, and these are not "
                "whole numbers."
            )
        if coordinates.family.outcome == "binary":
            rows = rows._replace(trials=rows.trials * weights)
        elif weights.sum() > MAX_ROWS:
            raise RegressaxError(
                f"The weights stand for over {MAX_ROWS:,} rows, which is the limit."
            )
        else:
            origins = np.repeat(np.arange(len(weights)), weights.astype(int))
        rows = rows._replace(weights=np.ones(len(weights)))
    return jax.tree.map(lambda part: part[..., origins], rows), origins


def _in_proportion(x: Array, units: Array, size: int) -> Array:
    """`size` units, evenly spaced once they are sorted by the columns that tell them apart."""
    _, firsts = np.unique(units, return_index=True)
    between = x[firsts][:, (x == x[firsts][units]).all(axis=0)].T
    # Columns with few values come first, so that the levels of factors are kept in step.
    keys = sorted(between, key=lambda column: -len(np.unique(column)))
    order = np.lexsort([np.arange(len(firsts)), *keys])
    return order[((np.arange(size) + 0.5) * len(order) / size).astype(int)]
