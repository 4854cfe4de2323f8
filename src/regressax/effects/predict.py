"""Predictions for many rows, a block at a time so that draws by rows is never held whole."""

import operator
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.evaluate import require_numbers
from regressax.designs.matrix import Design
from regressax.designs.source import InMemory, Pass
from regressax.designs.table import Table, as_frame, read_table
from regressax.errors import RegressaxError, check_choice, warn
from regressax.formula.tree import Name
from regressax.words import counted

from .means import Question
from .uncertain import Summary

_BLOCK_CELLS = 2**21


def rows_to_predict(design: Design, newdata: Any) -> Table:
    if newdata is not None:
        return design.recipe.read(newdata)
    complete = design.frame.complete
    return design.table if complete is None else design.table[complete]


def _weights_of(design: Design, newdata: Any, rows: int) -> Array:
    """What the variance of a new observation is divided by."""
    if design.weights is None:
        return np.ones(rows)
    if newdata is None:
        return np.asarray(design.frame.weights)
    if design.weights not in map(str, (data := as_frame(newdata)).columns):
        warn(f"The new data has no {design.weights!r}, so these intervals are for a weight of 1.")
        return np.ones(rows)
    column = read_table(data, [design.weights]).columns[design.weights]
    if not ((weights := require_numbers(Name(design.weights), column)) >= 0).all():
        raise RegressaxError(
            f"The new weights in {design.weights!r} must be there, and not negative."
        )
    return weights


def check_interval(interval: str, question: Question) -> bool:
    """Whether `interval` asks for new observations."""
    check_choice("`interval`", interval, ["mean", "confidence", "prediction"])
    if interval == "prediction" and question.curve and question.curve.mean:
        raise RegressaxError(
            "average='mean' is about expected values. Use it with interval='mean'."
        )
    return interval == "prediction"


def predict(question: Question, newdata: Any, interval: str) -> pd.DataFrame:
    recipe, coefficients = question.design.recipe, question.coefficients
    noisy = check_interval(interval, question)
    table = rows_to_predict(question.design, newdata)
    weights = _weights_of(question.design, newdata, len(table)) if noisy else None

    def summarise(block: Table) -> list[Array]:
        values = coefficients.combine(*recipe.rows(block))
        shown = values if weights is None else values.with_noise(weights[block.index])
        summary = shown.summarise(question.style, question.curve)
        return [np.array([*summary, values.estimable])]

    rows = max(1, _BLOCK_CELLS // max(coefficients.depth, len(recipe.columns), 16))
    numbered = InMemory(Table(table.columns, pd.RangeIndex(len(table))))
    *columns, estimable = np.hstack(
        numbered.reduce(Pass("Predicting", summarise, operator.iadd, None, rows))
    )
    result = pd.DataFrame(dict(zip(Summary._fields, columns, strict=True)), table.index)
    if not estimable.all():
        result["estimable"] = estimable > 0
        warn(
            f"{counted((estimable == 0).sum(), 'row')} cannot be estimated, and got NaN: the data "
            "had no such combination of predictors, so the answer would rest on an aliased "
            "coefficient."
        )
    return result
