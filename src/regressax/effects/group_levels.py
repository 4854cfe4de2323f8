"""Each level of a grouping factor by itself: its coefficients, and its marginal means."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.data.values import as_factor, label_of, payload
from regressax.designs.grouping import Grouping
from regressax.designs.matrix import GroupRows
from regressax.designs.recipe import Recipe
from regressax.designs.recode import made_up_columns, made_up_values, solve_change
from regressax.errors import RegressaxError
from regressax.inference import tables
from regressax.inference.fitted import Fitted
from regressax.inference.summary import Style, Summary
from regressax.parameters import MAIN
from regressax.words import joined

from .display import captions
from .effect import Effect, by_category
from .grids.grid import ReferenceGrid, check_size
from .grids.predictors import Predictors, Values, count, positions
from .grids.rows import DesignRows
from .linear_predictors import LinearPredictors, entering, varying
from .question import Question

_BLOCK_CELLS = 2**21


def group_coefficients(model: Fitted, style: Style) -> pd.DataFrame:
    """The rows of `tables.group_effects`, each with the population's coefficient added."""
    table = tables.group_effects(model, style)
    recipe = model.design.recipe
    effects = model.group_effects
    assert effects is not None
    predictors, parts = LinearPredictors(model, model.uncertain), []
    for which, grouping in enumerate(recipe.groupings):
        width, rows = len(grouping.columns), _population_rows(recipe, grouping)
        population = predictors.population(rows)
        for name in rows.others:
            population = population.plus(predictors.population(rows, name))
        step = max(1, _BLOCK_CELLS // population.depth)
        for start in range(0, grouping.effect_count, step):
            level, column = np.divmod(np.arange(grouping.effect_count)[start : start + step], width)
            groups = [
                GroupRows(np.full(len(level), -1), np.zeros((len(other.columns), len(level))))
                for other in recipe.groupings
            ]
            groups[which] = GroupRows(level, np.eye(width)[:, column])
            parts.append(effects.added_to(population[column], groups).summarise(style))
    return table.assign(**Summary(*np.hstack(parts))._asdict())


def _population_rows(recipe: Recipe, grouping: Grouping) -> DesignRows:
    """For each group effect, the weights on the coefficients that it is a departure from.

    The group terms may code a factor in another way than the formula does.
    """
    formulas = {MAIN: recipe, **recipe.parameters}
    if recipe.smooths:
        raise RegressaxError(
            "With smooths, a level has a curve and no coefficients of its own. Use .predict(), or "
            f"an effect's .plot(groups={grouping.name!r})."
        )
    values = made_up_values(recipe, *recipe.parameters.values(), *grouping.effects)
    z = np.hstack([made_up_columns(part, values) for part in grouping.effects])
    names = [name for part in grouping.effects for name in part.columns]
    weights = {}
    for parameter, formula in formulas.items():
        x, own = made_up_columns(formula, values), np.flatnonzero(grouping.enters(parameter))
        weights[parameter] = np.zeros((len(names), len(formula.columns)))
        for j, name in enumerate(formula.columns):
            for among in ([k for k in own if names[k] == name], own):
                if len(among) and (change := solve_change(z[:, among], x[:, [j]])) is not None:
                    weights[parameter][among, j] = change[:, 0].round(10)
                    break
    return DesignRows(weights.pop(MAIN), np.zeros(len(names)), (), weights)


def means_of_levels(
    question: Question, grid: ReferenceGrid, name: str, chosen: Values, weights: str
) -> Effect:
    """The grid's cells for each level, with what belongs to the level at its own value."""
    model, design = question.model, question.design
    if question.over is not None:
        raise RegressaxError(f"Each level of {name} has its own effects. Leave out `over`.")
    if model.group_effects is None:
        raise RegressaxError(f"A bootstrap has no effects for the levels of {name}. Ask the fit.")
    design.require_rows()
    groupings = design.recipe.groupings
    codes = [grouping.groups.codes(design.frame.values) for grouping in groupings]
    which = [grouping.name for grouping in groupings].index(name)
    levels, first = np.unique(codes[which], return_index=True)

    def belongs(values: Array) -> bool:
        return bool(np.all(values == values[first][np.searchsorted(levels, codes[which])]))

    observed = {n: _observed(grid.predictors, n) for n in grid.predictors.names if n not in chosen}
    own = {n: found for n, found in observed.items() if belongs(found[1])}
    crossed = {n: values for n, values in grid.shown.items() if n not in own}
    check_size(len(levels) * count(crossed))
    level, cell = np.divmod(np.arange(len(levels) * count(crossed)), count(crossed))
    cells = {n: at[cell] for n, at in positions(crossed).items()}
    cells |= {n: at[first][level] for n, (_, at) in own.items()}
    shown = crossed | {n: values for n, (values, _) in own.items()}
    rest = {n: values for n, values in grid.rest.items() if n not in own}
    rows = replace(grid, shown=shown, rest=rest).rows(cells=cells or None)
    rows = rows if cells else rows.map(lambda columns: columns[cell])

    groups = [
        GroupRows(one[first][level], z.T)
        if belongs(one)
        else GroupRows(np.full(len(level), -1), 0 * z.T)
        for one, z in zip(codes, rows.z, strict=True)
    ]
    at = dict(question.inputs(rows))
    for parameter in varying(model, [question.subject, *question.others]):
        key = MAIN if parameter == question.subject else parameter
        at[key] = model.group_effects.added_to(at[key], entering(model, groups, parameter))

    frame = pd.DataFrame(
        {n: _column(shown[n], cells[n]) for n in grid.shown}
        | {name: pd.Categorical.from_codes(levels[level], groupings[which].groups.labels)}
    )
    if question.categories:
        frame = by_category(frame, question.categories).reset_index(drop=True)
    held, notes = captions.rest_of_grid(question, grid.predictors, rest, weights)
    taken = [*own, *(g.name for g, one in zip(groupings, codes, strict=True) if belongs(one))]
    taken.remove(name)
    also = f", and its own {joined(taken)}" if taken else ""
    notes.append(f"Each {name} has its own effects, which are shrunk towards the others'{also}.")
    return Effect(
        question,
        f"Marginal means by {joined([*grid.shown, name])}",
        captions.quantity(question),
        frame,
        *question.as_curve(at),
        by=(str(frame.columns[-1]),) if question.categories else (),
        has_joint_errors=model.uncertain.draws is not None,
        held=held,
        notes=tuple(notes),
    )


def _observed(predictors: Predictors, name: str) -> tuple[list[object], Array]:
    """A predictor's values, and which of them each complete row has."""
    column, complete = predictors.observed(name), predictors.design.frame.complete
    column = column if complete is None else column[complete]
    if levels := predictors.levels(name):
        return levels, as_factor(column).codes_in([*map(label_of, levels)]).astype(int)
    values, at = np.unique(payload(column), return_inverse=True)
    return values.tolist(), at


def _column(values: Sequence[Any], at: Array) -> pd.Categorical | Array:
    is_text = isinstance(values[0], str)
    return pd.Categorical.from_codes(at, values) if is_text else np.take(values, at)
