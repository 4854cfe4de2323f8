"""Rows of every design that a model has: the population's, each grouping's, each parameter's."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.designs.columns import Term
from regressax.designs.data.table import Table
from regressax.designs.data.values import Value, payload
from regressax.designs.expressions.derivatives import slopes_of
from regressax.designs.expressions.derived import is_step
from regressax.designs.expressions.evaluate import Scope, require_numbers
from regressax.designs.grouping import Grouping
from regressax.designs.recipe import Recipe
from regressax.formula.tree import Node
from regressax.parameters import MAIN

Columns = Callable[[Table], Array]
"""Builds some columns for a table's rows, one column to a row of the result."""
Over = Callable[[Sequence[Node], Columns], Array]
"""Gives those columns for the rows wanted, one to a row, told which variables they read."""


class DesignRows(NamedTuple):
    x: Array
    """The main formula's columns, and then the penalised ones of its smooths."""
    offset: Array
    z: tuple[Array, ...]
    """For each grouping, or none at all if they were not asked for."""
    others: Mapping[str, Array]
    """For each of the family's parameters that has a formula."""

    def map(self, change: Callable[[Array], Array]) -> "DesignRows":
        others = {name: change(x) for name, x in self.others.items()}
        return DesignRows(change(self.x), change(self.offset), tuple(map(change, self.z)), others)


def build_rows(
    recipe: Recipe,
    over: Over,
    slope_in: str | None = None,
    groups: bool = True,
    parameters: Collection[str] | None = None,
) -> DesignRows:
    """The rows, or their derivatives in the column `slope_in`. Each term is built by itself.

    The terms of other formulas than those of `parameters` are left as zeros, and need no data.
    """
    wanted = [MAIN, *recipe.parameters] if parameters is None else parameters

    def matrix(part: Recipe, parameter: str) -> Array:
        if parameter not in wanted:
            return np.zeros((len(none), len(part.columns)))
        nodes = [[variable.node for variable, _ in term.parts] for term in part.all_terms]
        builders = [partial(_term_columns, recipe, term, slope_in) for term in part.all_terms]
        return np.hstack([none, *map(over, nodes, builders)])

    def population(part: Recipe, parameter: str) -> Array:
        return np.hstack(
            [matrix(one, parameter) for one in (part, *recipe.penalised_parts(parameter))]
        )

    def effects(grouping: Grouping) -> Array:
        return np.hstack([*map(matrix, grouping.effects, (t.parameter for t in grouping.terms))])

    none = over([], lambda table: np.zeros((0, len(table))))
    nodes = recipe.formula.offsets if MAIN in wanted else ()
    offsets = [over([node], partial(_offset, recipe, node, slope_in)) for node in nodes]
    return DesignRows(
        x=population(recipe, MAIN),
        offset=np.hstack([none, *offsets]).sum(axis=1),
        z=tuple(map(effects, recipe.groupings)) if groups else (),
        others={name: population(part, name) for name, part in recipe.parameters.items()},
    )


def each_row_of(table: Table) -> Over:
    return lambda nodes, columns: columns(table).T


def _term_columns(recipe: Recipe, term: Term, slope_in: str | None, table: Table) -> Array:
    nodes = [variable.node for variable, _ in term.parts]
    values, missing = recipe.evaluate(table, nodes)
    if slope_in is None:
        columns = term.build(values)
    else:
        numeric = [variable.node for variable, _ in term.parts if not variable.coding]
        columns = term.differentiate(values, variable_slopes(recipe, numeric, slope_in, table))
    return np.where(missing, np.nan, columns)


def _offset(recipe: Recipe, node: Node, slope_in: str | None, table: Table) -> Array:
    values = require_numbers(node, recipe.evaluate(table, [node])[0][node.text])
    if slope_in is not None:
        values = payload(
            variable_slopes(recipe, [node], slope_in, table).get(node.text, 0 * values)
        )
    return values[None]


def variable_slopes(
    recipe: Recipe, nodes: Sequence[Node], name: str, table: Table
) -> Mapping[str, Value]:
    """The derivatives of those variables that move smoothly with a column."""
    moving = [node for node in nodes if name in recipe.inputs_of(node) and not is_step(node)]
    return slopes_of(moving, Scope(table.columns, recipe.learned), name, len(table))
