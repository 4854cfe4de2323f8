"""The draws of a posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.bayes.problem import BayesProblem
from regressax.bayes.sampler.settings import Transitions
from regressax.designs.matrix import Design
from regressax.families import Family
from regressax.inference.draws import Draws
from regressax.inference.fitted import DrawnEffects
from regressax.inference.smooths import smooth_names
from regressax.parameters import Parameters

from .mixing import mixing_of

if TYPE_CHECKING:  # it imports NumPyro, which is slow
    from regressax.bayes.sampler.bridge import Visited


@dataclass(frozen=True, eq=False)
class Chains:
    problem: BayesProblem
    seed: int
    target_accept: float
    values: Array
    """Chains by draws by parameters, in the order of `problem.names`."""
    stats: Mapping[str, Array]
    effects: Sequence[Array] = ()
    """For each of `Recipe.penalised`, levels by effects by draws."""
    transitions: Transitions = field(default_factory=Transitions)
    visited: Sequence["Visited"] = ()
    """The draws of each mode in the sampler's coordinates. They are never saved or pickled."""

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "visited": ()}

    @cached_property
    def mixing(self) -> pd.DataFrame:
        """Rank-normalised R-hat, and bulk and tail effective sample sizes. A constant has none."""
        rows = [mixing_of(draws.reshape(self.values.shape[:2])) for draws in self.flat]
        table = pd.DataFrame(rows, pd.Index(self.problem.names, name="term"))
        table[~np.isnan(self.problem.constants(*self.problem.blocks))] = np.nan
        return table

    @cached_property
    def flat(self) -> Array:
        """Parameters by draws."""
        return np.ascontiguousarray(self.values.reshape(-1, self.values.shape[-1]).T)

    # The rest is the `Fitted` protocol.

    @property
    def design(self) -> Design:
        return self.problem.design

    @property
    def family(self) -> Family:
        return self.problem.family

    @cached_property
    def parameters(self) -> Parameters:
        """The problem's own, and then the penalised coefficients of any smooths."""
        sampled, recipe = Parameters(self.problem.blocks, self.flat), self.design.recipe
        if not recipe.smoothing:
            return sampled
        (coefficients,) = self.effects[-1]
        return sampled.joined(Parameters(smooth_names(recipe), coefficients))

    @property
    def uncertain(self) -> Draws:
        return Draws(self.parameters.values)

    @property
    def joint(self) -> Draws:
        return self.uncertain

    @property
    def undetermined(self) -> Array:
        return np.zeros((len(self.problem.blocks["b"]), 0))

    @property
    def group_effects(self) -> DrawnEffects | None:
        count = len(self.design.recipe.groupings)
        return DrawnEffects(self.effects[:count]) if count else None
