"""All that effects, prose and tables may ask of a fitted model, whichever kind it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Design, GroupRows
from regressax.families import Family
from regressax.parameters import Parameters

from .summary import Style, Summary, summarise_draws
from .uncertain import Uncertain

_BLOCK_CELLS = 2**22


class GroupEffects(Protocol):
    """Each level's own effects. Groupings are numbered as in `Recipe.groupings`."""

    def values(self, grouping: int) -> Array:
        """Levels by effects by draws. There is a single draw where they are estimates."""

    def summarise(self, grouping: int, style: Style) -> Summary:
        """Of each effect, with the effects of a level side by side."""

    def added_to(self, population: Uncertain, rows: Sequence[GroupRows]) -> Uncertain:
        """Some rows' linear predictor with their groups' effects, and the uncertainty of those."""


@dataclass(frozen=True, eq=False)
class DrawnEffects:
    """Group effects that were sampled along with the parameters."""

    draws: Sequence[Array]
    """For each grouping, levels by effects by draws."""

    def values(self, grouping: int) -> Array:
        return self.draws[grouping]

    def summarise(self, grouping: int, style: Style) -> Summary:
        flat = self.draws[grouping].reshape(-1, self.draws[grouping].shape[-1])
        blocks = np.array_split(flat, flat.size // _BLOCK_CELLS + 1)
        return Summary(*np.hstack([summarise_draws(block, style) for block in blocks]))

    def added_to(self, population: Uncertain, rows: Sequence[GroupRows]) -> Uncertain:
        return population.affine(shift=group_part(self.draws, rows))


def group_part(effects: Sequence[Array], rows: Sequence[GroupRows]) -> Array:
    """What their groups' effects add to some rows, by draws. A row with no level gets nothing."""
    total = np.zeros((1, 1))
    for values, (codes, columns) in zip(effects, rows, strict=True):
        for j, column in enumerate(columns):
            total = total + np.where(codes < 0, 0, column)[:, None] * values[codes, j]
    return total


class Fitted(Protocol):
    @property
    def design(self) -> Design: ...

    @property
    def family(self) -> Family: ...

    @property
    def parameters(self) -> Parameters:
        """Every block. There is a coefficient for each column, but for a rating's intercept."""

    @property
    def uncertain(self) -> Uncertain:
        """The first so many parameters, jointly: at least the thresholds and coefficients."""

    @property
    def joint(self) -> Uncertain:
        """All the parameters. Its coordinates may be more than those of `uncertain`."""

    @property
    def undetermined(self) -> Array:
        """Coefficients by aliased ones: changes that move no fitted value."""

    @property
    def group_effects(self) -> GroupEffects | None: ...


def coefficient_columns(design: Design) -> range:
    """The columns that have a coefficient. A rating's thresholds take the intercept's place."""
    return design.recipe.slopes if design.outcome == "ordered" else range(len(design.columns))


def aliased(model: Fitted) -> Array:
    """Which of the uncertain parameters were left out of the model."""
    flags = np.zeros(len(model.uncertain), dtype=bool)
    last = [np.flatnonzero(column)[-1] for column in model.undetermined.T]
    flags[model.parameters.positions("b")[last]] = True
    return flags
