"""The rows to predict, with their groups, trials and weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.data.table import Table, with_columns
from regressax.designs.expressions.evaluate import require_numbers
from regressax.designs.grouping import Grouping
from regressax.designs.groups import UNSEEN, distinct_groups, factors_in
from regressax.designs.matrix import Design, GroupRows
from regressax.designs.recipe import Recipe
from regressax.errors import RegressaxError, check_choice, unknown, warn
from regressax.formula.terms import Formula
from regressax.formula.tree import Name, Node
from regressax.inference.fitted import Fitted
from regressax.parameters import MAIN
from regressax.words import joined

from .rows import DesignRows, build_rows, each_row_of


@dataclass(frozen=True, eq=False)
class NewRows:
    recipe: Recipe
    table: Table
    codes: tuple[Array, ...]
    """For each grouping, if groups count: each row's fitted level or, below zero, a new one."""
    missing: Array
    """The rows that get NaN because their group is missing."""
    trials: Array
    weights: Array
    parameters: Sequence[str]
    """Those whose predictors the rows have."""

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice | Array) -> "NewRows":
        return replace(
            self,
            table=self.table[rows],
            codes=tuple(codes[rows] for codes in self.codes),
            missing=self.missing[rows],
            trials=self.trials[rows],
            weights=self.weights[rows],
        )

    def build(self) -> tuple[DesignRows, list[GroupRows]]:
        each = each_row_of(self.table)
        rows = build_rows(self.recipe, each, groups=bool(self.codes), parameters=self.parameters)
        gaps = self.missing | np.isnan(np.hstack([rows.x[:, :0], *rows.z])).any(axis=1)
        rows = rows._replace(
            offset=np.where(gaps, np.nan, rows.offset), z=tuple(map(np.nan_to_num, rows.z))
        )
        pairs = zip(self.codes, rows.z, strict=True)
        return rows, [GroupRows(np.maximum(codes, UNSEEN), z.T) for codes, z in pairs]


def read_rows(
    model: Fitted, newdata: Any, groups: str, parameters: Sequence[str] | None = None
) -> NewRows:
    """Only the columns that some `parameters` need are asked for. None is for new observations."""
    noisy = parameters is None
    parameters = [MAIN, *model.family.parameter_names] if parameters is None else parameters
    check_choice("`groups`", groups, ["fitted", "new", "none"])
    design, recipe = model.design, model.design.recipe
    data = None if newdata is None else with_columns(newdata)
    header = recipe.inputs if data is None else {str(name).strip() for name in data.columns}
    groupings = () if groups == "none" else recipe.groupings
    needed = [g for g in groupings if set(g.targets) & set(parameters)]
    named = [g for g in needed if set(recipe.inputs_of(*g.groups.nodes)) <= set(header)]
    if groups == "fitted" and (absent := [g.name for g in needed if g not in named]):
        raise RegressaxError(
            f"The new data does not say which {absent[0]} each row is of. Add that, or pass "
            "groups='none' for the population, or groups='new' for a group that was not fitted."
        )

    trials = (recipe.formula.trials or recipe.formula.errors) if noisy else None
    if trials and (lacking := [name for name in recipe.inputs_of(trials) if name not in header]):
        what, size, mean = (
            ("estimates", "their standard errors", "true effect")
            if recipe.formula.errors
            else ("successes", "the number of trials", "probability")
        )
        raise RegressaxError(
            f"To predict {what}, the new data must give {size}, {trials.text}. "
            f"Add {joined(lacking)}, or use interval='confidence' for the {mean}."
        )
    weights = _weights_column(model, header) if noisy else None
    nodes = [
        *_variables(recipe.formula, parameters, bool(groupings)),
        *(node for grouping in named for node in grouping.groups.nodes),
        *(node for node in (trials, weights) if node is not None),
    ]
    table = design.complete_rows if data is None else recipe.read(data, nodes)

    codes, missing = [], np.zeros(len(table), dtype=bool)
    for grouping in groupings:
        if grouping in named:
            strict = groups == "fitted" and data is not None
            levels, gaps = _find_levels(recipe, grouping, table, strict)
            missing |= gaps & strict
        else:
            levels = -1 - np.arange(len(table))
        codes.append(levels)
    counts = _sizes(design, trials, table)
    precisions = _sizes(design, weights, table)
    return NewRows(recipe, table, tuple(codes), missing, counts, precisions, parameters)


def _variables(formula: Formula, parameters: Sequence[str], with_groups: bool) -> list[Node]:
    parts = [
        part for part in (formula, *formula.parameters.values()) if part.parameter in parameters
    ]
    if with_groups:
        parts += [term.effects for term in formula.groups if term.parameter in parameters]
    return [node for part in parts for node in (*part.variables, *part.offsets)]


def _weights_column(model: Fitted, header: Any) -> Node | None:
    """The weights, where they change a new observation: as precisions, or a proportion's trials."""
    design, formula = model.design, model.design.recipe.formula
    are_precisions = model.family.is_linear and not formula.weights
    are_trials = design.outcome == "binary" and not formula.trials
    if design.weights is None or not (are_precisions or are_trials):
        return None
    if design.weights not in header:
        warn(f"The new data has no {design.weights!r}, so these intervals are for a weight of 1.")
        return None
    return Name(design.weights)


def _sizes(design: Design, node: Node | None, table: Table) -> Array:
    if node is None:
        return np.ones(len(table))
    values = require_numbers(node, design.recipe.evaluate(table, [node])[0][node.text])
    if not (values >= 0).all():
        raise RegressaxError(f"In the new rows, {node.text} must be there, and not negative.")
    return values


def _find_levels(
    recipe: Recipe, grouping: Grouping, table: Table, strict: bool
) -> tuple[Array, Array]:
    """Each row's code, and where its group is missing. Rows of one new level share a code."""
    values, gaps = recipe.evaluate(table, grouping.groups.nodes)
    values = {label: value[~gaps] for label, value in values.items()}
    found = grouping.groups.codes(values)
    factors = factors_in(grouping.groups.nodes, values)
    if strict and (found == UNSEEN).any():
        row = int(np.argmin(found))
        stray = ":".join(factor.levels.labels[factor.codes[row]] for factor in factors)
        error = unknown(f"level of {grouping.name}", stray, grouping.groups.labels, most=8)
        raise RegressaxError(
            f"{error} To allow for groups that were not fitted, pass groups='new'; for the "
            "population, groups='none'."
        )
    codes = np.empty(len(table), dtype=int)
    codes[~gaps] = np.where(found == UNSEEN, -1 - distinct_groups(factors)[0], found)
    codes[gaps] = -1 - len(table) - np.arange(gaps.sum())
    return codes, gaps


def redrawn(new: NewRows) -> NewRows:
    """The same rows, with every fitted level taken for a new one."""
    return replace(new, codes=tuple(-1 - pd.factorize(codes)[0] for codes in new.codes))
