"""The draws of a posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regressax.arrays import Array
from regressax.bayes.task import Task
from regressax.designs.matrix import Design
from regressax.families import Family
from regressax.inference.draws import Draws
from regressax.inference.fitted import DrawnEffects
from regressax.parameters import Parameters


@dataclass(frozen=True, eq=False)
class Chains:
    task: Task
    seed: int
    target_accept: float
    values: Array
    """Chains by draws by parameters, in the order of `task.names`."""
    stats: Mapping[str, Array]
    effects: Sequence[Array] = ()
    """For each grouping, levels by effects by draws."""

    @cached_property
    def flat(self) -> Array:
        """Parameters by draws."""
        return np.ascontiguousarray(self.values.reshape(-1, self.values.shape[-1]).T)

    # The rest is the `Fitted` protocol.

    @property
    def design(self) -> Design:
        return self.task.design

    @property
    def family(self) -> Family:
        return self.task.family

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.task.blocks, self.flat)

    @property
    def uncertain(self) -> Draws:
        return Draws(self.flat)

    @property
    def joint(self) -> Draws:
        return self.uncertain

    @property
    def undetermined(self) -> Array:
        return np.zeros((len(self.task.blocks["b"]), 0))

    @property
    def group_effects(self) -> DrawnEffects | None:
        return DrawnEffects(self.effects) if self.effects else None
