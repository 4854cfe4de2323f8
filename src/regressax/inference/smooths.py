"""The parameters of a model's smooths, and the model as it is without them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Design
from regressax.designs.recipe import Recipe
from regressax.families import Family
from regressax.parameters import MAIN, Parameters, block_of, smooth_block

from .fitted import Fitted
from .uncertain import Uncertain
from .variances import variance_names


def smooth_names(recipe: Recipe) -> dict[str, list[str]]:
    """The blocks of penalised coefficients."""
    blocks: dict[str, list[str]] = {}
    if smoothing := recipe.smoothing:
        for name, parameter in zip(smoothing.columns, smoothing.targets, strict=True):
            blocks.setdefault(smooth_block(parameter), []).append(name)
    return blocks


@dataclass(frozen=True, eq=False)
class ParametricPart:
    """The terms that have coefficients to read. It meets the `Fitted` protocol.

    It is for tables and sentences, and cannot predict.
    """

    whole: Fitted

    @cached_property
    def design(self) -> Design:
        return replace(self.whole.design, recipe=self.whole.design.recipe.parametric)

    @property
    def family(self) -> Family:
        return self.whole.family

    @cached_property
    def _kept(self) -> dict[str, Array]:
        """For each block, its rows among the whole model's parameters."""
        parameters, recipe = self.whole.parameters, self.whole.design.recipe
        kept = {
            b: parameters.positions(b) for b in parameters.blocks if b not in smooth_names(recipe)
        }
        for name, part in {MAIN: recipe, **recipe.parameters}.items():
            free = sum(len(term.columns) for term in part.smooth_terms)
            kept[block_of(name)] = kept[block_of(name)][: -free or None]
        if "sd" in kept:
            ordinary = variance_names(self.design.recipe.groupings)["sd"]
            kept["sd"] = kept["sd"][np.isin(parameters.blocks["sd"], ordinary)]
        return kept

    @cached_property
    def rows(self) -> Array:
        return np.concatenate(list(self._kept.values()))

    @cached_property
    def parameters(self) -> Parameters:
        whole = self.whole.parameters
        blocks = {block: [whole.names[j] for j in rows] for block, rows in self._kept.items()}
        return Parameters(blocks, whole.values[self.rows])

    @cached_property
    def uncertain(self) -> Uncertain:
        return self.whole.uncertain[self.rows[self.rows < len(self.whole.uncertain)]]

    @property
    def joint(self) -> Uncertain:
        return self.whole.joint[self.rows]

    @property
    def undetermined(self) -> Array:
        """A smooth gives way to a term that it repeats, which leaves that term determined."""
        null, size = self.whole.undetermined, len(self.parameters.blocks["b"])
        return null[:size, ~null[size:].any(axis=0)]

    @property
    def group_effects(self) -> None:
        return None


def parametric(model: Fitted) -> Fitted:
    return ParametricPart(model) if model.design.recipe.smooths else model
