"""The linear predictor of one parameter: eta = offset + X beta + Z b, on the scale of its link."""

from typing import NamedTuple

import numpy as np

from regressax.arrays import Numeric
from regressax.families import Link

from .rows import Rows

THRESHOLDS = "thresholds"


class Predictor(NamedTuple):
    name: str
    link: Link
    start: int
    size: int
    """Its place in the vector of all the coefficients."""
    first_column: int | None
    """Where its columns start in `Rows.x`. Without a formula it has none."""

    @property
    def coefficients(self) -> slice:
        return slice(self.start, self.start + self.size)

    @property
    def has_formula(self) -> bool:
        return self.first_column is not None

    def columns(self, rows: Rows) -> Numeric:
        """X, one column to a row. A parameter that is one number has a column of ones."""
        if self.first_column is None:
            return np.ones((1, len(rows.y)), rows.x.dtype)
        return rows.x[self.first_column : self.first_column + self.size]

    def designs(self, rows: Rows) -> list[Numeric]:
        """How its coefficients move each of its arguments to a row's density.

        It has one, but for a rating's thresholds: a row depends on those below and above it.
        """
        if self.name != THRESHOLDS:
            return [self.columns(rows)]
        cuts = np.arange(self.size)[:, None]
        return [(rows.y == category).astype(rows.x.dtype) for category in (cuts + 1, cuts)]

    def eta(self, rows: Rows, coefficients: Numeric) -> Numeric:
        """X beta. Without a formula it is the one number, or the thresholds."""
        own = coefficients[self.coefficients]
        if self.has_formula:
            return own @ self.columns(rows)
        return own if self.name == THRESHOLDS else own[0]
