"""A model's parameters, in named blocks.

| Block | Holds |
| --- | --- |
| `thresholds` | The cut points of a rating, which take the intercept's place |
| `b` | The coefficients |
| `b_<name>` | Those of each of the family's parameters that has a formula, on its link's scale |
| `s`, `s_<name>` | The penalised coefficients of each formula's smooths |
| `sd`, `cor` | The spread of the group effects, and their correlations |
| `<name>` | Each of the family's parameters that has none |
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regressax.arrays import Array

MAIN = "mu"
"""The parameter that the main formula predicts."""


@dataclass(frozen=True, eq=False)
class Parameters:
    blocks: Mapping[str, Sequence[str]]
    """The names in each block, in the order that tables print them."""
    values: Array
    """One row per name. There is a column for each draw, or a single one of estimates."""

    @cached_property
    def names(self) -> list[str]:
        return [name for names in self.blocks.values() for name in names]

    def positions(self, *blocks: str) -> Array:
        """The rows of some blocks, in the order asked for. A block that is absent has none."""
        return positions_in(self.blocks, *blocks)

    @property
    def coefficient_blocks(self) -> list[str]:
        return [b for b in self.blocks if b in ("thresholds", "b") or b.startswith("b_")]

    def joined(self, other: "Parameters") -> "Parameters":
        return Parameters({**self.blocks, **other.blocks}, np.vstack([self.values, other.values]))

    def __getitem__(self, block: str) -> Array:
        return self.values[self.positions(block)]

    def __contains__(self, block: str) -> bool:
        return block in self.blocks


def block_of(parameter: str) -> str:
    """The one that holds the coefficients of a parameter's formula."""
    return "b" if parameter == MAIN else f"b_{parameter}"


def smooth_block(parameter: str) -> str:
    """The one that holds the penalised coefficients of its smooths."""
    return "s" if parameter == MAIN else f"s_{parameter}"


def positions_in(blocks: Mapping[str, Sequence[str]], *chosen: str) -> Array:
    """Where the `chosen` blocks' names stand among those of all the blocks."""
    rows, start = {}, 0
    for block, names in blocks.items():
        rows[block] = range(start, start + len(names))
        start += len(names)
    return np.array([row for block in chosen for row in rows.get(block, ())], dtype=int)


def category_parameters(levels: Sequence[str]) -> list[str]:
    """For each category but the first, as brms names them. Levels that clash there are numbered."""
    names = [MAIN + re.sub(r"\W", "", level) for level in levels[1:]]
    is_clear = len(set(names) - {MAIN}) == len(names)
    return names if is_clear else [f"{MAIN}{k}" for k in range(2, len(levels) + 1)]
