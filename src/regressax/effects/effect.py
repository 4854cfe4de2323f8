"""A set of estimates on a grid, which is what every question to a model gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from regressax.designs.matrix import Design

from .adjust import Families
from .uncertain import Curve, Style, Summary, Uncertain

_RESERVED = {*Summary._fields, "statistic", "p_value", "p_direction", "estimable"}


@dataclass(frozen=True, eq=False)
class Effect:
    design: Design
    title: str
    quantity: str
    """What the numbers are, as an axis would say it."""
    grid: pd.DataFrame
    values: Uncertain
    style: Style
    curve: Curve | None = None
    """Applied only for display, so intervals and tests keep the scale where they are exact."""
    by: tuple[str, ...] = ()
    """Comparisons are made within these columns of the grid, and across the others."""
    continuous: bool = False
    """Whether the grid's first column runs along a line."""
    families: Families | None = None
    """Set where each estimate is compared with zero."""
    held: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def shown(self) -> Uncertain:
        """The values on the scale that they are displayed on."""
        return self.values.apply(self.curve) if self.curve else self.values

    def table(self, style: Style) -> pd.DataFrame:
        columns = self.values.summarise(style, self.curve, self.families)._asdict()
        if self.families:
            columns |= self.values.tests(self.families)
        return with_grid(self.grid, columns, self.values.estimable)


def with_grid(grid: pd.DataFrame, columns: Mapping[str, Any], estimable: Any) -> pd.DataFrame:
    """A table of results. A predictor named like one of its columns gets a trailing `_`."""
    labels = {f"{name}_" if name in _RESERVED else name: grid[name] for name in grid}
    flag = {} if np.all(estimable) else {"estimable": estimable}
    return pd.DataFrame({**labels, **columns, **flag}, grid.index)
