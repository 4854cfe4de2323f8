"""Power by simulation: the share of made-up data sets in which each test is significant."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from regressax import progress
from regressax.arrays import Array
from regressax.designs.data.data_frames import as_frame
from regressax.designs.data.table import Table, read_table
from regressax.designs.matrix import Design, require_response
from regressax.designs.prepare import prepare, refuse_additions, require_columns
from regressax.designs.recipe import Recipe
from regressax.errors import RegressaxError
from regressax.families import Family
from regressax.formula.terms import Formula
from regressax.model.describe import family_for
from regressax.refits.batches import Batches
from regressax.refits.likelihood.analysis import Analysis
from regressax.refits.likelihood.data_sets import from_runs
from regressax.refits.many.least_squares import (
    LeastSquaresFits,
    SharedColumns,
    fit_groups,
    frames_of_runs,
)
from regressax.words import listing

from .significance import LikelihoodCounter, PowerQuestion

_CHUNK_ROWS = 2**18
_WHOLE_BLOCKS = 64


class Study(NamedTuple):
    """How each simulated data set is to be analysed."""

    family: Family
    contrasts: Any
    weights: str | None
    parameters: Mapping[str, str]
    """The formulas of the family's own."""
    tests: str
    asked: PowerQuestion
    batches: Batches


def count_significant(
    formulas: Sequence[str], simulate: Callable[[], Any], n: int, study: Study
) -> list[pd.DataFrame]:
    """Each formula's tests of the same `n` data sets, of which only a chunk is held at a time."""
    counters: list[_LeastSquaresTally | _LikelihoodTally] = []
    with progress.bar("Simulating", n, "data set") as bar:
        for frame, sizes in _chunks(simulate, n, bar.update):
            counters = counters or [
                _counter(_learn(text, frame, study), study, n) for text in formulas
            ]
            for counter in counters:
                recipe = counter.recipe
                counter.add(
                    recipe.conform(read_table(frame, recipe.inputs, recipe.labelled)), sizes
                )
    return [counter.table() for counter in counters]


def _learn(formula: str, frame: pd.DataFrame, study: Study) -> Design:
    outcome, contrasts = study.family.outcome, study.contrasts

    def check(read: Formula) -> None:
        refuse_additions(read, allow_trials=outcome == "binary")
        require_response(read)
        if outcome == "ordered" and not read.intercept:
            raise RegressaxError(
                "A rating's thresholds need the intercept's place. Leave out the 0."
            )

    design = partial(
        prepare,
        formula,
        frame,
        weights=study.weights,
        parameters=study.parameters,
        outcome=outcome,
        check=check,
    )
    if isinstance(contrasts, Mapping):  # a coding may be for a factor that only some formulas have
        theirs = set(map(str, frame.columns)) - set(design().recipe.inputs)
        contrasts = {key: coding for key, coding in contrasts.items() if key not in theirs}
    return require_columns(design(contrasts=contrasts))


def _counter(design: Design, study: Study, n: int) -> "_LeastSquaresTally | _LikelihoodTally":
    is_plain = study.family.is_normal and not (study.parameters or design.recipe.groupings)
    if is_plain and study.asked.is_coefficients:
        return _LeastSquaresTally(SharedColumns.of(design), study)
    analysis = Analysis.of(design, family_for(design, study.family), tests=study.tests)
    return _LikelihoodTally(
        design.recipe, LikelihoodCounter.of(analysis, study.asked, study.batches, n)
    )


@dataclass
class _LeastSquaresTally:
    shared: SharedColumns
    study: Study
    parts: list[LeastSquaresFits] = field(default_factory=list)

    @property
    def recipe(self) -> Recipe:
        return self.shared.recipe

    def add(self, table: Table, sizes: Array) -> None:
        self.parts.append(
            fit_groups(self.shared, self.study.weights, table, sizes, self.study.batches)
        )

    def table(self) -> pd.DataFrame:
        fits, text = LeastSquaresFits.join(self.parts), self.recipe.formula.text
        valid = ~np.isnan(fits.sigma)
        trials, b = int(valid.sum()), fits.coefficients[valid]
        if not trials:
            reason = fits.failure[0] or "it fits exactly"
            raise RegressaxError(f"{text} could not be tested on any data set ({reason}).")
        dfs, which = np.unique(fits.df_residual[valid], return_inverse=True)
        critical = special.stdtrit(dfs, 1 - self.study.asked.alpha / 2)[which, None]
        hits = (np.abs(b) > critical * fits.std_errors[valid]).sum(axis=0)
        return pd.DataFrame(
            {
                "formula": text,
                "term": self.recipe.columns,
                "hits": np.where(np.isnan(b[0]), np.nan, hits),
                "mean_estimate": b.mean(axis=0),
                "fits": trials,
                "singular": len(valid) - trials,
                "failed": len(valid) - trials,
            }
        )


@dataclass
class _LikelihoodTally:
    recipe: Recipe
    counter: LikelihoodCounter

    def add(self, table: Table, sizes: Array) -> None:
        analysis, positions, parts = self.counter.refitter.analysis, [], []
        refused: dict[int, str] = {}
        for at, frame in frames_of_runs(analysis.design.framer, table, sizes, refused):
            positions.append(at)
            parts.append(analysis.rows(frame))
        if not sum(map(len, positions)):
            raise RegressaxError(next(iter(refused.values()), "No data set has a complete row."))
        owners = np.repeat(np.arange(len(sizes)), sizes)[np.concatenate(positions)]
        self.counter.add(from_runs(parts, owners, len(sizes)))

    def table(self) -> pd.DataFrame:
        return self.counter.table()


def _chunks(
    simulate: Callable[[], Any], n: int, tick: Callable[[], Any]
) -> Iterator[tuple[pd.DataFrame, Array]]:
    sets, sizes, rows, header = [], [], 0, None
    for i in range(n):
        data, size = _snapshot(simulate())
        header = header or set(data)
        if set(data) != header:
            raise RegressaxError(
                f"`simulate` must always give the columns {listing(sorted(header, key=str))}."
            )
        sets.append(data)
        sizes.append(size)
        rows += size
        tick()
        is_full = rows >= _CHUNK_ROWS and (
            len(sets) % _WHOLE_BLOCKS == 0 or rows >= 2 * _CHUNK_ROWS
        )
        if is_full or i == n - 1:
            if all(isinstance(data, dict) for data in sets):
                frame = pd.DataFrame(
                    {name: np.concatenate([data[name] for data in sets]) for name in sets[0]}
                )
            else:
                frame = pd.concat(map(pd.DataFrame, sets), ignore_index=True)
            yield frame, np.array(sizes)
            sets, sizes, rows = [], [], 0


def _snapshot(data: Any) -> tuple[Any, int]:
    """A copy, since `simulate` may fill the same arrays again. Plain arrays skip pandas."""
    if isinstance(data, dict) and all(type(column) is np.ndarray for column in data.values()):
        shapes = {column.shape for column in data.values()}
        if len(shapes) == 1 and len(shape := shapes.pop()) == 1:
            return {name: column.copy() for name, column in data.items()}, shape[0]
    if not isinstance(data, Mapping) and not hasattr(data, "columns"):
        raise RegressaxError("`simulate` must return a dict of columns or a DataFrame.")
    frame = as_frame(data).copy()
    return frame, len(frame)
