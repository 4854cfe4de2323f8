"""The draws of a posterior."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regressax.arrays import Array

from .task import Task


@dataclass(frozen=True, eq=False)
class Chains:
    task: Task
    seed: int
    target_accept: float
    values: Array
    """Chains by draws by parameters, with sigma last."""
    stats: Mapping[str, Array]

    @cached_property
    def flat(self) -> Array:
        """Parameters by draws."""
        return np.ascontiguousarray(self.values.reshape(-1, self.values.shape[-1]).T)
