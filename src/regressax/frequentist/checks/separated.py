"""The error for data that leave a coefficient no finite estimate."""

import operator
from functools import partial

import numpy as np

from regressax.designs.choices import require_every_choice
from regressax.designs.data.values import Factor, Logical, as_factor
from regressax.designs.matrix import Block, Design, require_response
from regressax.engines.separation import Separation, blame, predicted
from regressax.errors import RegressaxError
from regressax.frequentist.engine_rows import RowReader, sweep_of
from regressax.model.model import Model
from regressax.words import joined

_MOST_CELLS = 6


def separated(found: Separation, design: Design, reader: RowReader) -> RegressaxError:
    """Name the terms that predict some rows without error and, of factors, those rows' levels."""
    recipe, solution, model = design.recipe, reader.solution, reader.model(design)
    raw = solution.to_coefficients[:, reader.first_column :]
    terms = [term for term in recipe.terms if term.parts and raw[term.columns].any()]
    blocks = [raw[[j for j in term.columns if not solution.aliased[j]]] for term in terms]
    indices, found = blame(sweep_of(design, reader), model, found, blocks)
    name = require_response(recipe.formula).text
    if not indices:
        return RegressaxError(
            f"{name} is at one end of its range in every row, so no finite estimate exists. Check "
            "how it is coded, and how rows were chosen."
        )
    culprits = [terms[i] for i in sorted(indices)]
    labels, which = joined([term.label for term in culprits]), ""
    variables = list(dict.fromkeys(v.label for term in culprits for v, _ in term.parts))
    if set(variables) <= set(recipe.codings):
        summarise = partial(_predicted_cells, reader, model, found, variables)
        cells = sorted(design.reduce("Fitting", summarise, operator.or_))
        which = (
            f" (where {'; or '.join(cells[:_MOST_CELLS])}{'; …' if cells[_MOST_CELLS:] else ''})"
        )
    return RegressaxError(
        f"No finite estimate exists for {labels}{which}: it separates the data, predicting {name} "
        "without error in some rows, as when a level has only successes, only failures or only "
        "zeros. Use brm with a prior, as in prior={'b': 'normal(0, 2.5)'}, or merge that level or "
        "leave the term out."
    )


def require_choices(design: Design) -> None:
    if design.outcome == "choices":
        remedy = "Use brm with a prior, as in prior={'b': 'normal(0, 2.5)'}, or merge those levels."
        require_every_choice(design, remedy)


def refuse_unbounded(design: Design) -> None:
    """For a search that did not end, where a parameter's formula is the likely cause."""
    if names := list(design.recipe.parameters):
        raise RegressaxError(
            f"No finite estimate exists for {' or '.join(names)}: the likelihood keeps rising as "
            "it nears the end of its range in some rows, as when a level is fitted exactly or "
            "has none of the variation that it is for. Give it a simpler formula, or use brm."
        )


def _predicted_cells(
    reader: RowReader, model: Model, found: Separation, variables: list[str], block: Block
) -> set[str]:
    rows = predicted(found, model, reader.all_rows(block)) & (block.frame.precision > 0)
    values = [block.frame.values[label] for label in variables]
    factors = [as_factor(value) for value in values if isinstance(value, Factor | Logical)]
    cells = np.unique([factor.codes[rows] for factor in factors], axis=1).T
    return {
        " and ".join(
            f"{label} = {factor.levels.labels[code]}"
            for label, factor, code in zip(variables, factors, cell, strict=True)
        )
        for cell in cells
    }
