"""Refuse a smooth by a factor whose levels have nothing to give them heights of their own."""

from functools import partial

import numpy as np

from regressax.arrays import Array, factor_of
from regressax.designs.columns import Part, piece_of
from regressax.designs.matrix import Block, Design
from regressax.designs.recipe import Recipe
from regressax.errors import RegressaxError


def require_main_effects(design: Design) -> None:
    """Each curve is centred. So without that, all the levels would be forced to one mean."""
    recipe = design.recipe
    for part in (recipe, *recipe.parameters.values()):
        grouped = {
            node.text
            for term in recipe.formula.groups
            if term.parameter == part.formula.parameter
            for node in term.factor
        }
        for term in part.smooth_terms:
            by, name = term.parts[-1], term.parts[-1].variable.label
            if not (term.call.by and by.variable.coding) or term.call.call.function == "ti":
                continue
            is_written = any(other.variables == {name} for other in part.terms) or name in grouped
            if not (is_written or _is_spanned(design, part.parametric, by)):
                raise RegressaxError(
                    f"The curves of {term.call.text} are each centred, so they cannot fit a "
                    f"difference in height between the levels of {name}. Add that term: "
                    f"{name} + {term.call.text}."
                )


def _is_spanned(design: Design, parametric: Recipe, by: Part) -> bool:
    """Whether other terms tell the levels apart, as `a * b` does for `interaction(a, b)`."""
    summarise = partial(_factor, parametric, by)
    r = design.reduce("Checking the terms", summarise, lambda a, b: factor_of(np.vstack([a, b])))
    lengths = np.linalg.norm(r, axis=0)
    x, levels = np.split(r / np.where(lengths, lengths, 1), [len(parametric.columns)], axis=1)
    return bool(np.abs(levels - x @ np.linalg.lstsq(x, levels)[0]).max() < 1e-6)


def _factor(parametric: Recipe, by: Part, block: Block) -> Array:
    values = block.frame.values
    x = parametric.build_columns(values, len(block.frame.y))
    return factor_of(np.vstack([x, piece_of(by, values[by.variable.label])]).T)
