"""Predictions and slopes averaged over the fitted rows, each given a grid's values in turn."""

from dataclasses import replace
from functools import reduce
from operator import itemgetter

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.data.table import Table
from regressax.designs.matrix import require_response
from regressax.inference.draws import Draws
from regressax.inference.fitted import Fitted
from regressax.inference.uncertain import Uncertain
from regressax.parameters import MAIN
from regressax.threads import in_threads

from .grids.grid import ReferenceGrid, check_size
from .grids.predictors import count
from .grids.rows import DesignRows, build_rows, each_row_of
from .linear_predictors import varying
from .question import Question
from .scales.expectation import Inputs
from .skeleton import PILOT, Thinned, find_skeleton

_BUILT_CELLS = 2**17  # of the design, which is built at once
_COMPUTED_CELLS = 2**17  # of estimates by draws. Larger arrays are mapped afresh each time
_WORTH_A_PILOT = 2**26


def over_data(question: Question, grid: ReferenceGrid, slope_in: str | None) -> Uncertain:
    """The grid's `rest` holds only what was set by hand. All else is as each row has it."""
    from scipy import sparse

    check_size(count({**grid.shown, **grid.rest}))
    settings, model = grid.predictors.table({**grid.shown, **grid.rest}), question.model
    width, depth = len(question.categories) or 1, model.uncertain.depth
    is_long = len(settings) * model.design.nobs * depth > _WORTH_A_PILOT and depth > 8 * PILOT
    skeleton = None
    if type(model.uncertain) is Draws and is_long:
        pilot = _at_settings(replace(question, model=Thinned.of(model, PILOT)), settings, slope_in)
        skeleton = find_skeleton(pilot.scenarios().reshape(len(settings), width, PILOT))

    # The settings run through the cells once for each combination of the rest.
    repeats = count(grid.rest)
    weights = sparse.hstack([sparse.eye_array(count(grid.shown)) / repeats] * repeats)
    if skeleton:
        settings, weights = settings[skeleton.points], weights @ skeleton.weights
    by_category = sparse.kron(weights, sparse.eye_array(width), format="csr")
    return _at_settings(question, settings, slope_in).combine(by_category)


def _at_settings(question: Question, settings: Table, slope_in: str | None) -> Uncertain:
    """The mean of what is shown, for each setting and then each category."""
    from scipy.sparse import csr_array

    model, recipe = question.model, question.design.recipe
    data, shares, size = question.design.complete_rows, row_shares(model), len(settings)
    codes = [grouping.groups.codes(question.design.frame.values) for grouping in recipe.groupings]
    needed, outputs = [question.subject, *question.others], size * (len(question.categories) or 1)

    def in_own_groups(inputs: Inputs, rows: DesignRows, which: Array) -> Inputs:
        moved = dict(inputs)
        for name in varying(model, needed):
            key = MAIN if name == question.subject else name
            shift = _group_part(model, name, rows, [levels[which] for levels in codes])
            moved[key] = moved[key].affine(shift=shift)
        return moved

    def weighted_sum(which: Array, rows: DesignRows, slopes: DesignRows | None) -> Uncertain:
        rises = slopes and in_own_groups(question.inputs(rows, slopes), slopes, which)
        values = question.shown(in_own_groups(question.inputs(rows), rows, which), rises)
        columns = np.arange(len(values)).reshape(len(which), outputs).T.ravel()
        starts = len(which) * np.arange(outputs + 1)
        return values.combine(csr_array((np.tile(shares[which], outputs), columns, starts)))

    def block_sum(block: Array) -> Uncertain:
        row, setting = np.divmod(np.arange(len(block) * size), size)
        columns = {**data[block[row]].columns, **settings[setting].columns}
        each = each_row_of(Table(columns, pd.RangeIndex(len(row))))
        rows = build_rows(recipe, each, parameters=needed)
        slopes = None if slope_in is None else build_rows(recipe, each, slope_in, True, needed)

        def part_sum(start: int) -> Uncertain:
            own = itemgetter(slice(start * size, (start + step) * size))
            which = block[start : start + step]
            return weighted_sum(which, rows.map(own), slopes and slopes.map(own))

        return reduce(lambda a, b: a.plus(b), map(part_sum, range(0, len(block), step)))

    step = max(1, _COMPUTED_CELLS // (outputs * max(model.uncertain.depth, 1)))
    built = max(1, _BUILT_CELLS // (size * max(len(recipe.columns), 4)))
    blocks = np.split(np.arange(len(data)), range(built, len(data), built))
    return reduce(lambda a, b: a.plus(b), in_threads(block_sum, blocks, "Averaging over the rows"))


def _group_part(model: Fitted, parameter: str, rows: DesignRows, codes: list[Array]) -> Array:
    """What their own groups add to some rows, each at every setting, by draws.

    A row's effects are the same at all its settings, so they are gathered once, for one product.
    """
    assert model.group_effects is not None
    columns, effects = [], []
    for i, (grouping, levels) in enumerate(zip(model.design.recipe.groupings, codes, strict=True)):
        own = grouping.enters(parameter)
        z = rows.z[i].reshape(len(levels), -1, len(own))
        columns.append(z[..., own] * (levels >= 0)[:, None, None])
        effects.append(model.group_effects.values(i)[levels[:, None], np.flatnonzero(own)])
    return (np.concatenate(columns, axis=2) @ np.hstack(effects)).reshape(len(rows.x), -1)


def row_shares(model: Fitted) -> Array:
    """A row counts for as many observations as it stands for. A precision weight is no count."""
    design, frame = model.design, model.design.frame
    if model.family.discrete or design.recipe.formula.weights:
        name = require_response(design.recipe.formula).text
        response = model.family.read(name, frame.y, frame.trials, frame.weights)
        counts = np.broadcast_to(response.trials * response.weights, len(frame.y))
    else:
        counts = np.where(frame.precision > 0, 1.0, 0.0)
    return counts / counts.sum()
