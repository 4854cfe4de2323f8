"""Predictions and slopes averaged over the fitted rows, each given a grid's values in turn."""

from functools import reduce

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.matrix import GroupRows, require_response
from regressax.designs.table import Table
from regressax.inference.fitted import Fitted, group_part
from regressax.inference.uncertain import Uncertain
from regressax.parameters import MAIN
from regressax.threads import in_threads

from .expectation import Inputs
from .grid import ReferenceGrid, check_size
from .linear_predictors import entering, varying
from .predictors import count
from .question import Question
from .rows import DesignRows, build_rows, each_row_of

_BLOCK_CELLS = 2**21


def over_data(question: Question, grid: ReferenceGrid, slope_in: str | None) -> Uncertain:
    """The grid's `rest` holds only what was set by hand. All else is as each row has it."""
    from scipy.sparse import coo_array

    model, recipe = question.model, question.design.recipe
    data, shares = question.design.complete_rows, _shares(model)
    check_size(count({**grid.shown, **grid.rest}))
    settings = grid.predictors.table({**grid.shown, **grid.rest})
    codes = [grouping.groups.codes(question.design.frame.values) for grouping in recipe.groupings]
    fitted = model.group_effects
    effects = [fitted.values(i) for i in range(len(codes))] if fitted else []
    cells, width = count(grid.shown), len(question.categories) or 1

    def average(pairs: range) -> Uncertain:
        setting, row = np.divmod(np.arange(pairs.start, pairs.stop), len(data))
        columns = {**data[row].columns, **settings[setting].columns}
        each = each_row_of(Table(columns, pd.RangeIndex(len(row))))

        def in_own_groups(inputs: Inputs, rows: DesignRows) -> Inputs:
            own = [GroupRows(levels[row], z.T) for levels, z in zip(codes, rows.z, strict=True)]
            moved = dict(inputs)
            for name in varying(model, [question.subject, *question.others]):
                key = MAIN if name == question.subject else name
                moved[key] = moved[key].affine(
                    shift=group_part(effects, entering(model, own, name))
                )
            return moved

        rows = build_rows(recipe, each, parameters=[question.subject, *question.others])
        rises = None
        if slope_in is not None:
            slopes = build_rows(recipe, each, slope_in)
            rises = in_own_groups(question.inputs(rows, slopes), slopes)
        values = question.shown(in_own_groups(question.inputs(rows), rows), rises)
        # Each pair's estimates, one for each category, go to those of its cell.
        target = (setting % cells)[:, None] * width + np.arange(width)
        weights = (shares[row] / count(grid.rest)).repeat(width)
        matrix = coo_array(
            (weights, (target.ravel(), np.arange(target.size))), (cells * width, target.size)
        )
        return values.combine(matrix.tocsr())

    total = len(settings) * len(data)
    step = max(1, _BLOCK_CELLS // (width * max(model.uncertain.depth, len(recipe.columns))))
    blocks = [range(start, min(start + step, total)) for start in range(0, total, step)]
    return reduce(lambda a, b: a.plus(b), in_threads(average, blocks, "Averaging over the rows"))


def _shares(model: Fitted) -> Array:
    """A row counts for as many observations as it stands for. A precision weight is no count."""
    design, frame = model.design, model.design.frame
    if model.family.discrete or design.recipe.formula.weights:
        name = require_response(design.recipe.formula).text
        response = model.family.read(name, frame.y, frame.trials, frame.weights)
        counts = np.broadcast_to(response.trials * response.weights, len(frame.y))
    else:
        counts = np.where(frame.precision > 0, 1.0, 0.0)
    return counts / counts.sum()
