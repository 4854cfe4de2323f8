"""A recipe together with the rows that it was learned from."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.errors import RegressaxError
from regressax.formula.terms import Formula, read_formula
from regressax.formula.tree import Node

from .codings import Coding
from .evaluate import inputs_of_all, learning_calls
from .frame import Frame, Framer
from .learn import learn_calls, learn_recipe
from .recipe import Recipe
from .source import BLOCK_ROWS, InMemory, Partitioned, Pass, Source
from .statistics import Numbers
from .survey import Profile, factored
from .table import Table, as_frame, is_dask, locate, read_table

T = TypeVar("T")

MAX_CELLS = 2 * 10**9
_BLOCK_CELLS = 2**20


class Block(NamedTuple):
    """Some complete rows, with their part of the design matrix."""

    frame: Frame
    columns: Array
    """One column of the design to a row."""

    @classmethod
    def of(cls, recipe: Recipe, frame: Frame) -> "Block":
        return cls(frame, recipe.build_columns(frame.values, len(frame.y)))


@dataclass(frozen=True, eq=False)
class Design:
    """A design matrix, which is only built whole if you ask for `.X`."""

    recipe: Recipe
    profile: Profile
    source: Source | None
    """None in a saved or pickled fit of Dask data."""
    weights: str | None = None
    cluster: str | None = None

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
    def dropped(self) -> int:
        return self.profile.dropped

    @cached_property
    def X(self) -> Array:
        if self.profile.rows * len(self.columns) > MAX_CELLS:
            raise RegressaxError(
                f"The design matrix would pass the limit of {MAX_CELLS:,} cells. Use a sample of "
                "the rows for this; lm and brm themselves never build the whole matrix."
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
            raise RegressaxError(
                "This needs every row in memory, so it is not available for Dask data. Pass new "
                "data if the method takes it, or fit a sample: data.sample(frac=0.01).compute()."
            )
        return self.source.table

    @cached_property
    def framer(self) -> Framer:
        return Framer(self.recipe.formula, self.recipe.learned, self.weights, self.cluster)

    @cached_property
    def frame(self) -> Frame:
        return self.framer(self.table)

    def reduce(self, doing: str, summarise: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Summarise the design a block of rows at a time, in memory or across partitions."""
        recipe, framer, width = self.recipe, self.framer, len(self.recipe.columns) + 2
        rows = max(min(BLOCK_ROWS, 2 ** (_BLOCK_CELLS // width).bit_length() // 2), 4 * width)

        def count(table: Table) -> tuple[int, T]:
            frame = framer(table)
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
            framer = Framer(
                replace(framer.formula, terms=(), offsets=(), removed=()), framer.learned
            )
            columns = self.recipe.inputs_of(node)
        return Numbers(self._rows, lambda table: framer(table).y, columns, "Reading the response")

    @property
    def _rows(self) -> Source:
        return self.source or InMemory(self.table)

    def __reduce__(self) -> tuple[Any, ...]:
        source = self.source if self.in_memory else None  # a Dask graph may hold every column
        return Design, (self.recipe, self.profile, source, self.weights, self.cluster)

    def __repr__(self) -> str:
        shape = f"{self.profile.rows:,} rows, {len(self.columns):,} columns"
        return f"<Design {self.recipe.formula.text}: {shape}>"


def design(formula: str, data: Any, contrasts: Any = None) -> Design:
    """R's `model.matrix`, with the frozen recipe that builds the same columns from new data.

    Examples:
        >>> built = design("y ~ center(x) + g", {"y": [1, 4, 2], "x": [1, 2, 6], "g": list("aba")})
        >>> built.columns
        ['(Intercept)', 'center(x)', 'gb']
        >>> built.recipe.build({"x": [10], "g": ["b"]})
        array([[1., 7., 1.]])
    """
    return prepare(formula, data, contrasts)


def prepare(
    text: str,
    data: Any,
    contrasts: Any = None,
    weights: str | None = None,
    cluster: str | None = None,
    spare: Collection[str] = (),
) -> Design:
    """`design`, with the columns that only some fits have. `.` leaves out the `spare` ones."""
    for name, value in (("weights", weights), ("cluster", cluster)):
        if value is not None and not isinstance(value, str):
            raise RegressaxError(f"`{name}` is the name of a column. Add the values to the data.")
    frame = data if is_dask(data) else as_frame(data)
    header = dict.fromkeys(map(str, frame.columns))
    formula = read_formula(text, header, spare)
    unlearned = Framer(formula, {}, weights)
    nodes = [*unlearned.numeric, *formula.variables, *unlearned.removed]
    used = [*inputs_of_all(nodes, header), *([cluster] if cluster else [])]
    unused = [name for name in inputs_of_all(formula.removed, header) if name not in used]
    labelling = factored(formula.variables) | (
        {cluster} - set(inputs_of_all(nodes, header)) if cluster else set()
    )
    labels = locate([*used, *unused], list(frame.columns))

    read = partial(_read, used, labelling, {name: labels[name] for name in unused})
    source = Partitioned(frame, labels, read) if is_dask(data) else InMemory(read(frame, None))
    framer = Framer(formula, learn_calls(learning_calls(nodes), source, used, {}), weights, cluster)
    recipe, profile = learn_recipe(framer, source, contrasts)
    recipe.terms  # noqa: B018 (too wide a design is refused now, not on first use)
    return Design(recipe, profile, source, weights, cluster)


def require_response(formula: Formula) -> Node:
    if formula.response is None:
        raise RegressaxError(f"{formula.text!r} has no response. Name it on the left of ~.")
    return formula.response


def require_columns(design: Design) -> Design:
    if not design.columns:
        raise RegressaxError(f"{design.recipe.formula.text!r} has no coefficient. Add a term.")
    return design


def require_same_rows(designs: Sequence[Design]) -> None:
    """Refuse to compare fits that do not describe the same numbers."""
    first = designs[0]
    response = require_response(first.recipe.formula).text
    for other in designs[1:]:
        theirs = require_response(other.recipe.formula).text
        same = first.profile.rows == other.profile.rows and first.weights == other.weights
        if same and first.in_memory and other.in_memory:
            pairs = [(d.frame.y, d.frame.weights if d.weights else 1) for d in (first, other)]
            same = all(np.allclose(a, b, rtol=1e-12, atol=0) for a, b in zip(*pairs, strict=True))
        elif same:
            mine, yours = first.profile.moments[response], other.profile.moments[theirs]
            same = np.allclose(mine, yours, rtol=1e-9, atol=0)
        if not same and response != theirs:
            raise RegressaxError(
                f"These fits have different responses, {response} and {theirs}, so they cannot be "
                "compared. Give them the same response, transformed in the same way."
            )
        if not same:
            raise RegressaxError(
                f"These fits use different rows or weights ({first.profile.rows:,} and "
                f"{other.profile.rows:,} rows). Missing values are the usual cause: drop the rows "
                "that are incomplete for any of the formulas, and fit each to the rest."
            )


def _read(
    used: Collection[str],
    labelling: Collection[str],
    unused: Mapping[str, Any],
    frame: pd.DataFrame,
    only: Collection[str] | None,
) -> Table:
    table = read_table(frame, used if only is None else only, labelling)
    if only is None and unused:
        return replace(table, excluded=frame[list(unused.values())].isna().any(axis=1).to_numpy())
    return table


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
