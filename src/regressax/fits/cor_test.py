"""`cor_test`, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.data.data_frames import column_names
from regressax.designs.data.table import with_columns
from regressax.designs.data.values import Factor
from regressax.designs.expressions.evaluate import require_numbers
from regressax.designs.matrix import Design
from regressax.designs.prepare import prepare
from regressax.errors import RegressaxError, check_choice, check_fraction, warn
from regressax.formula.read import read_formula
from regressax.formula.terms import sides
from regressax.formula.tree import Chain, Node
from regressax.frequentist.models.correlation import SYMBOLS, correlate
from regressax.inference.adjust import METHODS, adjusted
from regressax.present.bayes_factors import BayesFactor, BayesFactors
from regressax.present.page import Note, Page, Printable, frame_grid
from regressax.present.prose.correlations import Correlated
from regressax.present.prose.phrases import plain_name
from regressax.present.results import Results
from regressax.words import listing

from .migration_hints import with_migration_hints
from .shared.default_bayes_factors import Scale, of_correlations

MAX_VARIABLES = 200
_SHAPES = "Write '~ x + y', '~ a + b + c' for a matrix, or '~ x + y | z' to take z out of both."


@with_migration_hints
def cor_test(
    formula: str,
    data: Any,
    method: str = "pearson",
    *,
    adjust: str = "holm",
    alternative: str = "two-sided",
    level: float = 0.95,
) -> "CorrelationTest":
    """R's `cor.test`, for a pair of variables or for every pair of several.

    Examples:
        >>> data = {"x": [1, 2, 3, 4, 5], "y": [2, 1, 4, 3, 5]}
        >>> cor_test("~ x + y", data).tidy().estimate.round(3).tolist()
        [0.8]

    Args:
        formula: `~ x + y`; `~ a + b + c` or `~ .` for every pair; `y ~ a + b` for `y` with each.
            After a `|` come the terms to take out of each, for partial correlations.
        data: A table or a dict of columns. Each pair keeps the rows that are complete for it.
        method: `"pearson"`, `"spearman"` or `"kendall"`.
        adjust: Of several p-values: `"holm"`, `"bonferroni"`, `"sidak"`, `"fdr"` or `"none"`.
        alternative: `"two-sided"`, `"less"` or `"greater"`.
        level: Of the intervals, which are not adjusted.
    """
    check_choice("`method`", method, SYMBOLS)
    check_choice("`adjust`", adjust, [name for name in METHODS if name != "tukey"])
    alternative = "two-sided" if alternative in ("two.sided", "two_sided") else alternative
    check_choice("`alternative`", alternative, ["two-sided", "less", "greater"])
    check_fraction("level", level)
    data = with_columns(data)
    pairs, given = _read(formula, data)
    if given and method == "kendall":
        raise RegressaxError("A partial Kendall's tau has no test. Use method='spearman'.")

    nodes = dict.fromkeys(node for pair in pairs for node in pair)
    values = {node: _numbers(node, data, ranked=method != "pearson") for node in nodes}
    controls = None if given is None else given.in_every_row(given.X)
    known = np.ones(len(data), bool) if controls is None else ~np.isnan(controls).any(axis=1)
    rows = []
    for x, y in pairs:
        used = known & ~np.isnan(values[x] + values[y])
        own = None if controls is None else controls[used]
        found = correlate(values[x][used], values[y][used], own, method, alternative, level)
        rows.append({"x": plain_name(x), "y": plain_name(y), **found._asdict(), "n": used.sum()})
    table = pd.DataFrame(rows)
    _check_defined(table)
    if len(table) > 1 and adjust != "none":
        table = table.assign(
            p_unadjusted=table.p_value, p_value=adjusted(table.p_value.to_numpy(), adjust)
        )

    columns = pd.DataFrame({plain_name(n): np.where(known, v, np.nan) for n, v in values.items()})
    taken_out = [plain_name(node) for node in given.recipe.formula.variables] if given else []
    return CorrelationTest(
        Correlated(table, columns, method, taken_out, adjust, alternative, level)
    )


def _read(formula: str, data: Any) -> tuple[Sequence[tuple[Node, Node]], Design | None]:
    """The pairs, and the design of what is to be taken out of them."""
    (left, right), given = sides(formula), None
    match right:
        case Chain(first, (("|", controls),)):
            right, given = first, prepare(f"~ {controls.text}", data)
    header, spare = column_names(data.columns, formula), given.recipe.predictors if given else ()
    read = read_formula(f"{left.text if left else ''} ~ {right.text}", header, spare)
    nodes = read.variables
    if (
        read.groups
        or read.offsets
        or read.trials
        or read.errors
        or any(len(term) > 1 for term in read.terms)
    ):
        raise RegressaxError(f"A correlation is of plain variables. {_SHAPES}")
    if len(nodes) > MAX_VARIABLES:
        raise RegressaxError(f"That is {len(nodes):,} variables; the limit is {MAX_VARIABLES}.")
    pairs = list(product([read.response], nodes) if read.response else combinations(nodes, 2))
    if not pairs:
        raise RegressaxError(f"A correlation needs two variables. {_SHAPES}")
    return pairs, given


def _numbers(node: Node, data: Any, ranked: bool) -> Array:
    """NaN where it is missing. An ordered factor has ranks, and one of two levels is 0 and 1."""
    design = prepare(f"~ ({node.text})", data)
    value, coding = design.frame.values[node.text], design.codings.get(node.text)
    if isinstance(value, Factor) and coding:
        if len(coding.levels) > 2 and not (ranked and value.levels.ordered):
            raise RegressaxError(
                f"{node.text} holds categories ({listing(coding.levels, 4)}), and no numbers. For "
                "ordered ones use method='spearman' on an ordered factor, and for others aov."
            )
        return design.in_every_row(value.codes_in(coding.levels))
    return design.in_every_row(require_numbers(node, value))


def _check_defined(table: pd.DataFrame) -> None:
    if len(lost := table[table.estimate.isna()]):
        message = (
            f"There is no correlation of {listing(lost.x + ' with ' + lost.y, 4)}: it needs three "
            "complete rows in which both vary, beyond anything that is taken out of them."
        )
        if len(lost) == len(table):
            raise RegressaxError(message)
        warn(message)


@dataclass(frozen=True, eq=False, repr=False)
class CorrelationTest(Printable):
    """What `cor_test` gives."""

    _correlated: Correlated

    def tidy(self) -> pd.DataFrame:
        """A row for each pair. `statistic` is R's: t, Spearman's S, or Kendall's T or z."""
        table = self._correlated.table.drop(columns="symbol")
        return Results.of(table if table.df.notna().any() else table.drop(columns="df"))

    @property
    def matrix(self) -> pd.DataFrame:
        """The correlations, with a row and a column for each variable."""
        return Results.of(self._correlated.square("estimate", diagonal=1))

    def summary(self) -> Page:
        found = self._correlated
        return Page.of(Note(found.title), frame_grid(self.tidy()), *map(Note, found.notes))

    def report(self) -> Page:
        """The tests in sentences, in APA style."""
        return Page.of(self._correlated.report())

    def bayes_factor(self, *, scale: Scale = "medium") -> BayesFactor | BayesFactors:
        """The default Bayes factor, as BayesFactor's `correlationBF`. Several pairs give a table.

        `scale` is the width of the stretched beta prior: a number, `"medium"` (1/3), `"wide"`
        (0.577) or `"ultrawide"` (1, which is uniform, and JASP's default).
        """
        return of_correlations(self._correlated, scale)

    def plot(self, ax: Any = None) -> Any:
        """A pair's scatter plot, or a map of several correlations."""
        from regressax.present.plots.correlations import plot_correlations

        return plot_correlations(self._correlated, ax)
