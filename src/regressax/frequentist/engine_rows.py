"""A design as the engines take it: its `Model`, and its rows on orthonormal columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np

from regressax.arrays import Array, spans
from regressax.designs.columns import brms_name
from regressax.designs.matrix import Block, Design, require_response
from regressax.engines.glm.fit import survey
from regressax.engines.glm.passes import Overview
from regressax.engines.leastsq.solve import Solution
from regressax.families import Family
from regressax.inference.fitted import coefficient_columns
from regressax.model.describe import model_of
from regressax.model.model import Model
from regressax.model.predictor import THRESHOLDS
from regressax.model.rows import Rows, Sweep, in_memory
from regressax.parameters import MAIN

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class RowReader:
    """It holds none of the data, and so can be sent to workers."""

    family: Family
    solution: Solution
    own_solutions: Mapping[str, Solution] = field(default_factory=dict)
    """For the formulas of the family's parameters."""
    subspace: Array | None = None
    """A basis of the part of the main formula to fit. By default, all of it."""

    @property
    def first_column(self) -> int:
        """Of Q. A rating's thresholds take the constant's place, which centres the rest."""
        return 1 if self.family.outcome == "ordered" else 0

    def model(self, design: Design) -> Model:
        whole = self.solution.rank - self.first_column
        widths = {name: solution.rank for name, solution in self.own_solutions.items()}
        main = whole if self.subspace is None else self.subspace.shape[1]
        return model_of(design, self.family, widths | {MAIN: main})

    def printed_names(self, design: Design) -> dict[str, list[str]]:
        """The blocks of the estimates that have tests."""
        blocks = {THRESHOLDS: design.threshold_names} if design.threshold_names else {}
        blocks["b"] = [design.columns[j] for j in coefficient_columns(design)]
        for name in self._with_formulas:
            columns = design.recipe.parameters[name].columns
            blocks[f"b_{name}"] = [brms_name(column, name) for column in columns]
        return blocks

    def to_printed(self, model: Model) -> Array:
        """From a model's coefficients to those estimates. An aliased one has a row of zeros."""
        picks = {one.name: np.eye(model.size)[one.coefficients] for one in model.predictors}
        main = self.solution.to_coefficients[:, self.first_column :] @ picks[MAIN]
        if THRESHOLDS in picks:
            # The centred predictor is the raw one plus an intercept, which the thresholds take on.
            return np.vstack([picks[THRESHOLDS] - main[0], main[1:]])
        own = (
            self.own_solutions[name].to_coefficients @ picks[name] for name in self._with_formulas
        )
        return np.vstack([main, *own])

    @property
    def _with_formulas(self) -> list[str]:
        return [name for name in self.family.parameter_names if name in self.own_solutions]

    def all_rows(self, block: Block) -> Rows:
        return self.on_basis(self.as_built(block))

    def on_basis(self, rows: Rows) -> Rows:
        """Of rows from `as_built`."""
        solutions = [self.solution, *(self.own_solutions[name] for name in self._with_formulas)]
        places = zip(solutions, spans(solution.width for solution in solutions), strict=True)
        x, *own = (solution.basis_rows(rows.x[span]) for solution, span in places)
        x = x[self.first_column :]
        x = x if self.subspace is None else self.subspace.T @ x
        return rows._replace(x=np.vstack([x, *own]) if own else x)

    def as_built(self, block: Block) -> Rows:
        """With the design's own columns."""
        frame, name = block.frame, require_response(block.recipe.formula).text
        own = [block.parameter_columns(name) for name in self._with_formulas]
        x = np.vstack([block.columns, *own]) if own else block.columns
        y, trials, weights = self.family.read(name, frame.y, frame.trials, frame.weights)
        groups = block.group_rows()
        codes, z = [one.codes for one in groups], [one.columns for one in groups]
        return Rows(x, y, weights, codes, z, trials, 0.0 if frame.offset is None else frame.offset)

    def __call__(self, block: Block) -> Rows:
        return counted(self.all_rows(block), block)


def linear_rows(block: Block, x: Array, y: Array) -> Rows:
    """A block's groups and precisions, with these columns and responses."""
    groups, weights = block.group_rows(), block.frame.weights
    codes, z = [one.codes for one in groups], [one.columns for one in groups]
    return counted(Rows(x, y, 1.0 if weights is None else weights, codes, z), block)


def counted(rows: Rows, block: Block) -> Rows:
    """Those of a block's rows that have any weight."""
    weights = block.frame.weights
    return rows if weights is None or weights.all() else rows.part(weights > 0)


def row_count(design: Design) -> float:
    """A row counts as often as its weight says, unless that is a proportion's trials."""
    are_trials = design.outcome == "binary" and not design.recipe.formula.trials
    return design.nobs * (1.0 if are_trials else design.mean_weight)


def survey_of(design: Design, reader: RowReader, model: Model) -> tuple[Sweep[Rows], Overview]:
    """The engine's first pass, which needs the basis only for the rows that it keeps."""
    _, overview = survey(sweep_of(design, partial(_as_built, reader)), model)
    overview = overview._replace(sample=tuple(map(reader.on_basis, overview.sample)))
    is_whole = overview.stride == 1
    return in_memory(*overview.sample) if is_whole else sweep_of(design, reader), overview


def _as_built(reader: RowReader, block: Block) -> Rows:
    return counted(reader.as_built(block), block)


def sweep_of(design: Design, read: Callable[[Block], Rows]) -> Sweep[Rows]:
    def sweep(summarise: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        return design.reduce("Fitting", partial(_summarise, summarise, read), merge)

    return sweep


def _summarise(summarise: Callable[[Rows], T], read: Callable[[Block], Rows], block: Block) -> T:
    return summarise(read(block))
