"""What every resampling of one fit starts from, and the exact refit that backs the fast one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regressax import progress
from regressax.arrays import Array
from regressax.engines.leastsq.clusters import FULL_LEVERAGE
from regressax.engines.leastsq.solve import solve
from regressax.engines.leastsq.triangle import triangle_of
from regressax.errors import RegressaxError
from regressax.frequentist.estimated import Estimated
from regressax.frequentist.models.linear import weighted_rows
from regressax.padding import pad, padded_size
from regressax.runtime import key_data

from .kernels import SampleRows


@dataclass(frozen=True, eq=False)
class Sample:
    """A fit's rows of positive weight, weighted, in the coordinates of its Q."""

    model: Estimated
    used: Array
    """Their positions among the complete rows."""
    weights: Array
    q: Array
    residuals: Array

    @classmethod
    def of(cls, model: Estimated) -> "Sample":
        design, solution = model.design, model.solution
        if solution.is_perfect or not solution.rank:
            raise RegressaxError("Resampling needs a fit with coefficients and with residuals.")
        weights = design.frame.precision
        used = np.flatnonzero(weights)
        q, residuals, _ = weighted_rows(solution, 1.0, design.whole)
        return cls(model, used, weights[used], q[:, used].T, residuals[used])

    @cached_property
    def scale(self) -> float:
        return float(np.linalg.norm(self.residuals))

    @cached_property
    def free(self) -> Array:
        """One minus each row's leverage, or NaN for a row that has a coefficient to itself."""
        leverage = np.einsum("ij,ij->i", self.q, self.q)
        return np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)

    def rows(self, seed: int, errors: Array, unit: Array | None = None) -> SampleRows:
        size = padded_size(len(self.q))
        return SampleRows(
            key=key_data(seed),
            basis=pad(np.column_stack([self.q, self.residuals / self.scale]), size),
            errors=pad(errors / self.scale, size),
            unit=None if unit is None else pad(unit.astype(np.uint32), size),
            units=np.uint32(len(self.q) if unit is None else unit.max() + 1),
        )

    def finish(self, results: Any, counts: Callable[[Array], Array]) -> tuple[Array, Array]:
        """A kernel's results as coefficients and residual sums of squares, NaN where singular.

        The refits that it doubts are made again as `lm` would make them, from their `counts`.
        """
        change, rss, trusted = results
        design, solution = self.model.design, self.model.solution
        change = np.where(trusted[:, None], change, 0).astype(float)
        coefficients = solution.coefficients + self.scale * change @ solution.to_coefficients.T
        rss = rss.astype(float) * self.scale**2
        doubtful = np.flatnonzero(~trusted)
        coefficients[doubtful], rss[doubtful] = np.nan, np.nan
        if not len(doubtful):
            return coefficients, rss

        kept, step = solution.kept, max(1, 2**20 // len(self.q))
        columns = design.X.T[np.ix_(kept, self.used)]
        y = design.frame.target[self.used]
        with progress.bar("Checking nearly singular refits", len(doubtful), "refit") as bar:
            for items in np.split(doubtful, range(step, len(doubtful), step)):
                for item, count in zip(items, counts(items), strict=True):
                    bar.update()
                    present = columns[:, count > 0]
                    if np.count_nonzero(np.ptp(present, axis=1) == 0) > 1:
                        continue  # two constant columns, as when a level is absent
                    triangle = triangle_of(columns, y, self.weights * count)
                    refit = solve(triangle, len(y), solution.tolerance[kept])
                    if refit.rank == len(kept):
                        coefficients[item], rss[item] = 0, refit.rss
                        coefficients[item, kept] = refit.coefficients
        return coefficients, rss
