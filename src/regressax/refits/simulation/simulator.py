"""A fitted model taken for the truth, to draw responses from: as it is, or for a new study."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError, check_choice, unknown
from regressax.frequentist.checks.residuals import fitted_etas, working_rows
from regressax.frequentist.estimated import ASYMPTOTIC, Estimated
from regressax.frequentist.fit_statistics import pearson_ratio
from regressax.frequentist.serial import require_plain_errors
from regressax.model.rows import Rows
from regressax.refits.likelihood.data_sets import on_one_design, spelt_out

MAX_ROWS = 10**7
_STREAM = 64
_STREAM_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class Simulator:
    fit: Estimated
    rows: Rows
    origins: Array
    """Which of the fit's complete rows each is a copy of."""
    coefficients: Array
    """Of the fit's `Model`."""
    row_sd: float = 0.0
    """Of an effect that each row has to itself, which makes the response overdispersed."""

    @classmethod
    def of(cls, fit: Estimated) -> Self:
        fit.design.require_rows()
        require_plain_errors(fit.design, "simulations or batched refits")
        if fit.covariance.kind != "classical":
            raise RegressaxError(
                "Simulating from the model would ignore what its robust errors allow for. Refit "
                "without `vcov` and `cluster`, or model the clusters with a group term."
            )
        rows = spelt_out(fit.reader.all_rows(fit.design.whole))
        if not fit.is_linear_model:
            return cls(fit, *_counted_once(fit, rows), fit.estimate, _row_sd(fit))
        origins = np.flatnonzero(rows.weights)
        return cls(fit, rows.part(origins), origins, np.append(fit.estimate, np.log(fit.sigma)))

    def with_effects(self, effects: Mapping[str, float]) -> Self:
        """The same, but for some coefficients."""
        fit, loadings = self.fit, self.fit.reader.to_printed(self.fit.model)
        names = fit.parameters.names[: len(loadings)]
        changes, coefficients = np.zeros(len(names)), self.coefficients.copy()
        for name, value in effects.items():
            if name not in names[len(fit.design.threshold_names) :]:
                raise unknown("coefficient", name, names[len(fit.design.threshold_names) :])
            if not loadings[j := names.index(name)].any():
                raise RegressaxError(f"{name} is aliased, so these rows cannot show its effect.")
            changes[j] = value - fit.uncertain.value[j]
        printed, moved = loadings.any(axis=1), loadings.any(axis=0)
        coefficients[moved] += np.linalg.solve(loadings[printed][:, moved], changes[printed])
        return replace(self, coefficients=coefficients)

    def resized(self, along: str | None, size: int) -> Self:
        """With this many levels of a grouping factor, or else rows, as copies of those fitted.

        Each kind of level keeps its share, and factors nested in it get new levels with each copy.
        """
        rows = self.rows
        groupings = [g.name for g in self.fit.design.recipe.groupings]
        units = np.arange(len(rows.y))
        if groupings or along is not None:
            check_choice("grouping factor for `along`", along, groupings)
            units = np.unique(rows.codes[groupings.index(str(along))], return_inverse=True)[1]
        counts = np.bincount(units)
        if size * counts.mean() > MAX_ROWS:
            raise RegressaxError(f"A size of {size:,} would pass the limit of {MAX_ROWS:,} rows.")

        chosen = _in_proportion(self.fit.design.X[self.origins], units, size)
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
        rows = rows.part(taken)._replace(codes=codes)
        return replace(self, rows=rows, origins=self.origins[taken])

    def data_sets(self, seed: tuple[int, ...], count: int, chunk: int) -> Iterator[Rows]:
        for start in range(0, count, chunk):
            yield on_one_design(self.rows, self.responses(seed, start, min(start + chunk, count)))

    def responses(self, seed: tuple[int, ...], start: int, stop: int) -> Array:
        """Each depends only on the seed and its own number, however many are drawn at a time."""
        size = min(_STREAM, 2 ** max((_STREAM_CELLS // len(self.origins)).bit_length() - 1, 0))
        streams = range(start // size, (stop - 1) // size + 1)
        # Spawned, so that none is the generator that this seed gives the user for their data.
        seeds = (np.random.SeedSequence(seed, spawn_key=(stream,)) for stream in streams)
        drawn = [self._draw(np.random.default_rng(one), size) for one in seeds]
        return np.concatenate(drawn)[start % size :][: stop - start]

    def _draw(self, rng: np.random.Generator, count: int) -> Array:
        fit, rows, effects = self.fit, self.rows, []
        for codes, root in zip(rows.codes, fit.groups.roots if fit.groups else (), strict=True):
            standard = rng.standard_normal((count, len(root), codes.max() + 1))
            effects.append((root @ standard).swapaxes(0, 1))
        etas = fit.model.etas(rows, self.coefficients, effects)
        eta, own = np.broadcast_to(etas[0], (count, len(rows.y))), fit.model.own(etas)
        if self.row_sd:
            # Less what the link's curve would add to the mean.
            slope, curvature = (fit.family.mean(eta, own, order) for order in (1, 2))
            bend = np.divide(curvature, slope, out=np.zeros(eta.shape), where=slope != 0)
            eta = eta + rng.normal(0, self.row_sd, eta.shape) - bend * self.row_sd**2 / 2
        if fit.is_linear_model:  # whose weights are precisions
            own = {name: noise / np.sqrt(rows.weights) for name, noise in own.items()}
        return fit.family.simulate(rng, eta, own, rows.trials)


def _row_sd(fit: Estimated) -> float:
    """What gives the Pearson ratio of the data, if that counted in the fit's tests."""
    if not fit.adequacy.is_overdispersed or fit.tests == ASYMPTOTIC:
        return 0.0
    rows = fit.reader(fit.design.whole)
    weights = working_rows(fit.model, rows, fitted_etas(fit, rows)).weights
    count = rows.total_weight - fit.adequacy.left_out
    excess = max(pearson_ratio(fit) - 1, 0) * count / weights.sum()
    return float(np.sqrt(np.log1p(excess)))


def _counted_once(fit: Estimated, rows: Rows) -> tuple[Rows, Array]:
    """A row that counts several times stands for as many responses, each drawn afresh."""
    weights = rows.weights
    if (weights != np.rint(weights)).any():
        raise RegressaxError(
            "Responses can only be simulated for weights that count rows, and these are not "
            "whole numbers."
        )
    if fit.family.outcome == "binary":
        rows, weights = rows._replace(trials=rows.trials * weights), np.sign(weights)
    elif weights.sum() > MAX_ROWS:
        raise RegressaxError(f"The weights stand for over {MAX_ROWS:,} rows, which is the limit.")
    origins = np.repeat(np.arange(len(weights)), weights.astype(int))
    return rows.part(origins)._replace(weights=np.ones(len(origins))), origins


def _in_proportion(x: Array, units: Array, size: int) -> Array:
    """`size` units, evenly spaced once they are sorted by the columns that tell them apart."""
    _, firsts = np.unique(units, return_index=True)
    between = x[firsts][:, (x == x[firsts][units]).all(axis=0)].T
    # Columns with few values come first, so that the levels of factors are kept in step.
    keys = sorted(between, key=lambda column: -len(np.unique(column)))
    order = np.lexsort([np.arange(len(firsts)), *keys])
    return order[((np.arange(size) + 0.5) * len(order) / size).astype(int)]
