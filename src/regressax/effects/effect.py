"""A set of estimates on a grid, which is what every question to a model gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.matrix import Design
from regressax.inference.adjust import Adjustment
from regressax.inference.summary import Style, Summary
from regressax.inference.uncertain import Curve, Uncertain
from regressax.words import percent

from .grids.grid import ReferenceGrid
from .question import Question
from .scales.inversion import Inversion

_RESERVED = {*Summary._fields, "statistic", "p_value", "p_direction", "estimable"}
EXTRAPOLATED = (
    "Rows marked `extrapolated` lie outside the range that a smooth was fitted on, where the data "
    "say nothing of its shape."
)
_INVERTED = "Tests are made on the link's scale, and the intervals agree with them."


@dataclass(frozen=True, eq=False)
class Effect:
    question: Question
    title: str
    quantity: str
    """What the numbers are, as an axis would say it."""
    grid: pd.DataFrame
    values: Uncertain
    curve: Curve | None = None
    """Applied only for display, so intervals and tests keep the scale where they are exact."""
    by: tuple[str, ...] = ()
    """Comparisons are made within these columns of the grid, and across the others."""
    compared: tuple[str, ...] = ()
    """Set for comparisons: the variables whose values they are between."""
    continuous: bool = False
    """Whether the grid's first column runs along a line."""
    null: float | None = None
    """The shown value that means no effect, for comparisons and slopes."""
    adjustment: Adjustment | None = None
    """Set where each estimate is tested against that value."""
    one_sided: Array | None = None
    """The rows whose interval leaves out twice as much, as brms's does for a one-sided claim."""
    source: ReferenceGrid | None = None
    """Set where the estimates are expected responses, which raw data can be drawn beside."""
    predictor: Uncertain | None = None
    """Set where the estimates are a curve of the linear predictor: that, in each cell."""
    reshaping: frozenset[str] = frozenset()
    """The grid's columns that change the curve itself, so that equal predictors do not suffice."""
    inversion: Inversion | None = None
    """Set where tests and intervals are not the delta method's."""
    has_joint_errors: bool = True
    """False where each estimate's error is known, but not how they go together."""
    is_surface: bool = False
    """Whether the grid's first two columns run over a plane."""
    extrapolated: Array | None = None
    """Set if any row asks a smooth for a value outside its fitted range."""
    held: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def design(self) -> Design:
        return self.question.design

    @property
    def style(self) -> Style:
        return self.question.style

    @property
    def shown(self) -> Uncertain:
        """The values on the scale that they are displayed on."""
        return self.values.apply(self.curve) if self.curve else self.values

    def table(self, style: Style) -> pd.DataFrame:
        summary = self.values.summarise(style, self.curve, self.adjustment)
        if self.one_sided is not None:
            narrower = self.values.summarise(_one_sided(style), self.curve)
            summary = Summary(*np.where(self.one_sided, narrower, summary))
        columns = summary._asdict() | self.values.details(self.adjustment)
        if self.inversion and self.adjustment:
            ends = np.array(self.inversion.interval(style.level, self.adjustment))
            columns["lower"], columns["upper"] = self.curve(ends) if self.curve else ends
            columns |= self.inversion.tests(self.adjustment)
        if self.extrapolated is not None:
            columns["extrapolated"] = self.extrapolated
        return with_grid(self.grid, columns, self.values.estimable)

    @property
    def tested(self) -> Uncertain:
        """What is zero if there is no effect."""
        return self.inversion.contrast if self.inversion else self.values

    @property
    def level(self) -> str:
        """Of the intervals, in words."""
        usual = percent(self.style.level)
        narrower = percent(_one_sided(self.style).level)
        if self.one_sided is None or not self.one_sided.any():
            return usual
        return narrower if self.one_sided.all() else f"{usual} ({narrower} if one-sided)"

    def level_of(self, row: int) -> float:
        is_one_sided = self.one_sided is not None and self.one_sided[row]
        return _one_sided(self.style).level if is_one_sided else self.style.level

    @property
    def method(self) -> str:
        sentence = self.values.method(self.style, self.adjustment)
        sentence = sentence.replace(percent(self.style.level), self.level, 1)
        return f"{sentence} {_INVERTED}" if self.inversion else sentence


def _one_sided(style: Style) -> Style:
    return replace(style, level=max(2 * style.level - 1, 1e-9))


def with_grid(grid: pd.DataFrame, columns: Mapping[str, Any], estimable: Any) -> pd.DataFrame:
    """A table of results. A predictor named like one of its columns gets a trailing `_`."""
    taken = _RESERVED | set(columns)
    labels = {f"{name}_" if name in taken else name: grid[name] for name in grid}
    flag = {} if np.all(estimable) else {"estimable": estimable}
    return pd.DataFrame({**labels, **columns, **flag}, grid.index)


def by_category(frame: pd.DataFrame, categories: tuple[str, ...]) -> pd.DataFrame:
    """Each row once for each of a rating's categories, which a last column names."""
    row, category = np.divmod(np.arange(len(frame) * len(categories)), len(categories))
    name = "category_" if "category" in frame else "category"
    labels = pd.Categorical.from_codes(category, categories, ordered=True)
    return frame.iloc[row].assign(**{name: labels})
