"""From a design and a family to their `Model`."""

from collections.abc import Mapping

from regressax.designs.matrix import Design
from regressax.designs.recipe import Recipe
from regressax.families import KNOWN_ERRORS, Family
from regressax.parameters import MAIN

from .model import Model
from .rows import GroupingFactor


def family_for(design: Design, family: Family) -> Family:
    """The family, with what the design settles about it: a choice's levels, or known errors."""
    if design.recipe.formula.errors:
        return KNOWN_ERRORS
    return family.for_outcomes(design.recipe.outcomes)


def factors_of(recipe: Recipe) -> list[GroupingFactor]:
    return [
        GroupingFactor(len(g.groups), g.blocks, tuple(map(tuple, g.penalties.tolist())))
        for g in recipe.penalised
    ]


def model_of(design: Design, family: Family, widths: Mapping[str, int] | None = None) -> Model:
    """`widths` counts each formula's columns, where the rows have fewer than the design."""
    recipe = design.recipe
    if widths is None:
        main = recipe.slopes if family.outcome == "ordered" else recipe.columns
        widths = {
            MAIN: len(main),
            **{name: len(r.columns) for name, r in recipe.parameters.items()},
        }
    targets = [grouping.targets for grouping in recipe.penalised]
    return Model.of(family, widths, factors_of(recipe), targets, len(recipe.outcomes))
