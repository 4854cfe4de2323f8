"""Predictions for many rows, a block at a time so that draws by rows is never held whole."""

import operator
from typing import Any

import numpy as np
import pandas as pd

from regressax.designs.evaluate import require_numbers
from regressax.designs.matrix import Design
from regressax.designs.source import InMemory, Pass
from regressax.designs.table import Table, as_frame, read_table
from regressax.designs.values import Array
from regressax.errors import RegressaxError, check_choice, warn
from regressax.formula.tree import Name
from regressax.words import counted

from .means import Question
from .uncertain import Summary

_BLOCK_CELLS = 2**21


def rows_to_predict(design: Design, newdata: Any) -> tuple[Table, Array]:
    """A table of predictors, and each row's weight: that of a weights column, or else 1."""
    if newdata is None:
        frame, table = design.frame, design.table
        table = table if frame.complete is None else table[frame.complete]
        return table, np.ones(len(table)) if frame.weights is None else frame.weights
    data, name = as_frame(newdata), design.weights
    if name is None or name not in data:
        return design.recipe.read(data), np.ones(len(data))
    return design.recipe.read(data), require_numbers(
        Name(name), read_table(data, [name]).columns[name]
    )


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
    table, weights = rows_to_predict(question.design, newdata)

    def summarise(block: Table) -> list[Array]:
        values = coefficients.combine(*recipe.rows(block))
        shown = values.with_noise(weights[block.index]) if noisy else values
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
