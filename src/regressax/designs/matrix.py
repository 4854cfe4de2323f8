"""A recipe together with the rows that it was learned from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.errors import RegressaxError
from regressax.formula.terms import Formula
from regressax.formula.tree import Name, Node

from .codings import Coding
from .data.fingerprint import fingerprint
from .data.source import BLOCK_ROWS, InMemory, Pass, Source
from .data.statistics import Numbers
from .data.table import Table
from .data.values import payload
from .frame import Frame, Framer, Outcome
from .profile import Profile
from .recipe import Recipe

T = TypeVar("T")

MAX_CELLS = 2 * 10**9
_BLOCK_CELLS = 2**20


class GroupRows(NamedTuple):
    """Some rows' part of one grouping factor."""

    codes: Array
    """Each row's level. A row of weight zero may have none, and then has -1."""
    columns: Array
    """One column of its effects' design to a row."""


@dataclass(frozen=True, eq=False)
class Block:
    """Some complete rows, with their part of the design matrix."""

    frame: Frame
    columns: Array
    """One column of the design to a row."""
    recipe: Recipe

    @classmethod
    def of(cls, recipe: Recipe, frame: Frame) -> "Block":
        return cls(frame, recipe.build_columns(frame.values, len(frame.y)), recipe)

    def group_rows(self) -> list[GroupRows]:
        """For each of `Recipe.penalised`."""
        return self._group_rows

    @cached_property
    def _group_rows(self) -> list[GroupRows]:
        values, n = self.frame.values, len(self.frame.y)
        return [
            GroupRows(grouping.codes(values, n), grouping.build_columns(values, n))
            for grouping in self.recipe.penalised
        ]

    def parameter_columns(self, name: str) -> Array:
        """Those of a parameter's own formula, one to a row."""
        return self.recipe.parameters[name].build_columns(self.frame.values, len(self.frame.y))


@dataclass(frozen=True, eq=False)
class Design:
    """A design matrix, which is only built whole if you ask for `.X`."""

    recipe: Recipe
    profile: Profile
    source: Source | None
    """None in a saved or pickled fit of Dask data."""
    weights: str | None = None
    cluster: str | None = None
    outcome: Outcome = "numbers"
    saved_fingerprint: str | None = None

    @property
    def columns(self) -> list[str]:
        return list(self.recipe.columns)

    @property
    def codings(self) -> dict[str, Coding]:
        """Each factor's coding, with its `.matrix` and the `.comparisons` that it implies."""
        return self.recipe.codings

    @property
    def nobs(self) -> int:
        return self.profile.rows - self.profile.weightless

    @property
    def has_categories(self) -> bool:
        """Whether the response is a rating or a choice, with a probability for each level."""
        return self.outcome in ("ordered", "choices")

    @property
    def threshold_names(self) -> list[str]:
        """Of a rating's cut points, as clm names them. Other responses have none."""
        levels = self.recipe.outcomes if self.outcome == "ordered" else ()
        return [f"{lower}|{upper}" for lower, upper in pairwise(levels)]

    @property
    def outcome_numbers(self) -> Array:
        """The number that stands for each of the response's levels in simulated data."""
        outcomes = self.recipe.outcomes
        if self.outcome == "binary":
            return np.arange(len(outcomes), dtype=float)
        numbers = pd.to_numeric(pd.Series(outcomes), errors="coerce")
        return np.arange(1.0, len(outcomes) + 1) if numbers.hasnans else numbers.to_numpy(float)

    @property
    def is_weighted(self) -> bool:
        """By a column of weights, or by known standard errors."""
        return bool(self.weights or self.recipe.formula.errors)

    @property
    def mean_weight(self) -> float:
        """Over the rows that have any."""
        return self.profile.moments[Name(self.weights).text].mean if self.weights else 1.0

    @property
    def dropped(self) -> int:
        return self.profile.dropped

    @cached_property
    def X(self) -> Array:
        if self.profile.rows * len(self.columns) > MAX_CELLS:
            raise RegressaxError(
                f"The design matrix would pass the limit of {MAX_CELLS:,} cells. Use a sample of "
                "the rows for this; lm, lmer and glm never build the whole matrix."
            )
        return _read_only(Block.of(self.recipe, self.frame).columns.T)

    @property
    def y(self) -> Array | None:
        return _read_only(self.frame.y) if self.recipe.formula.response else None

    @property
    def offset(self) -> Array | None:
        return None if self.frame.offset is None else _read_only(self.frame.offset)

    @property
    def index(self) -> pd.Index:
        """The caller's labels for the complete rows."""
        complete = self.frame.complete
        return self.table.index if complete is None else self.table.index[complete]

    @property
    def in_memory(self) -> bool:
        return isinstance(self.source, InMemory)

    @property
    def table(self) -> Table:
        if not isinstance(self.source, InMemory):
            raise _needs_rows()
        return self.source.table

    @cached_property
    def framer(self) -> Framer:
        recipe = self.recipe
        return Framer(
            recipe.formula,
            recipe.learned,
            self.weights,
            self.cluster,
            self.outcome,
            recipe.outcomes,
        )

    @cached_property
    def frame(self) -> Frame:
        return self.framer(self.table, is_complete=not self.dropped)

    @property
    def complete_rows(self) -> Table:
        complete = self.frame.complete
        return self.table if complete is None else self.table[complete]

    @cached_property
    def whole(self) -> Block:
        """Every complete row as one block."""
        return Block(self.frame, self.X.T, self.recipe)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the rows that the model reads, whatever their order, dtypes or partitions."""
        return self.saved_fingerprint or fingerprint(self._rows)

    def in_every_row(self, values: Array) -> Array:
        """Values of the complete rows, with NaN put in for the others."""
        complete = self.frame.complete
        filled = np.full((len(self.table), *values.shape[1:]), np.nan)
        filled[slice(None) if complete is None else complete] = values
        return filled

    def require_rows(self) -> None:
        if not self.in_memory:
            raise _needs_rows()

    def shifted(self, amounts: Mapping[str, float]) -> "Design":
        """The same recipe, on rows that have had some amounts taken from some columns."""
        return replace(self, source=_Shifted(self._rows, amounts))

    @property
    def block_rows(self) -> int:
        """How many rows to build at a time."""
        width = len(self.columns) + 2 + sum(len(term.columns) for term in self.recipe.all_smooths)
        return max(min(BLOCK_ROWS, 2 ** (_BLOCK_CELLS // width).bit_length() // 2), 4 * width)

    def reduce(self, doing: str, summarise: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Summarise the design a block of rows at a time, in memory or across partitions."""
        recipe, framer, rows = self.recipe, self.framer, self.block_rows
        if isinstance(self.source, InMemory) and self.profile.rows + self.dropped <= rows:
            return summarise(self.whole)  # which is kept, as most fits make several passes

        is_complete = self.in_memory and not self.dropped

        def count(table: Table) -> tuple[int, T]:
            frame = framer(table, is_complete)
            return len(frame.y), summarise(Block.of(recipe, frame))

        sweep = Pass(doing, count, lambda a, b: (a[0] + b[0], merge(a[1], b[1])), None, rows)
        seen, summary = self._rows.reduce(sweep)
        if seen != self.profile.rows:
            raise RegressaxError(
                f"The data had {self.profile.rows:,} complete rows on one pass and {seen:,} on "
                "another. Seed any random step in the Dask graph, or call .persist() first."
            )
        return summary

    def response(self) -> Numbers:
        """The response in the complete rows."""
        framer, columns = self.framer, None
        if not self.dropped and (node := self.recipe.formula.response):
            # With no rows to drop, the other columns need not be read at all.
            bare = replace(
                framer.formula,
                terms=(),
                offsets=(),
                groups=(),
                removed=(),
                trials=None,
                parameters={},
                shared=None,
                smooths=(),
                autoregression=None,
            )
            framer = replace(framer, formula=bare, weights=None, cluster=None)
            columns = self.recipe.inputs_of(node)
        return Numbers(self._rows, lambda table: framer(table).y, columns, "Reading the response")

    @property
    def _rows(self) -> Source:
        return self.source or InMemory(self.table)

    def __reduce__(self) -> tuple[Any, ...]:
        source = self.source if self.in_memory else None  # a Dask graph may hold every column
        return Design, (self.recipe, self.profile, source, self.weights, self.cluster, self.outcome)

    def __repr__(self) -> str:
        shape = f"{self.profile.rows:,} rows, {len(self.columns):,} columns"
        return f"<Design {self.recipe.formula.text}: {shape}>"


def require_response(formula: Formula) -> Node:
    if formula.response is None:
        raise RegressaxError(f"{formula.text!r} has no response. Name it on the left of ~.")
    return formula.response


def _needs_rows() -> RegressaxError:
    return RegressaxError(
        "This needs every row in memory, so it is not available for Dask data. Pass new "
        "data if the method takes it, or fit a sample: data.sample(frac=0.01).compute()."
    )


@dataclass(frozen=True, eq=False)
class _Shifted:
    source: Source
    amounts: Mapping[str, float]

    def reduce(self, sweep: Pass[T]) -> T:
        amounts, summarise = self.amounts, sweep.summarise

        def shifted(table: Table) -> T:
            moved = {name: payload(table.columns[name]) - by for name, by in amounts.items()}
            return summarise(replace(table, columns={**table.columns, **moved}))

        return self.source.reduce(replace(sweep, summarise=shifted))


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
