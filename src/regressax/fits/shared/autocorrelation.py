"""What a fit says of the autocorrelation that is left in its residuals."""

from typing import Any

import numpy as np
import pandas as pd

from regressax.designs.data.table import read_table
from regressax.designs.data.values import as_factor, is_missing
from regressax.designs.expressions.evaluate import require_numbers
from regressax.designs.series import Series, ordered, series_of
from regressax.effects.grids.predictors import Names, texts
from regressax.errors import RegressaxError, check_count
from regressax.formula.tree import Name
from regressax.frequentist.checks.residuals import scaled_residuals
from regressax.model.autoregression import autocorrelation
from regressax.present.results import Results

from .frequentist import Frequentist

_MOST_LAGS = 1000


class HasSeries(Frequentist):
    def autocorrelation(
        self, time: str | None = None, series: Names | None = None, *, lags: int = 10
    ) -> pd.DataFrame:
        """The residuals' correlation at each lag within series, after any `ar` has been taken out.

        `time` and `series` name columns of the data. By default they are those of the `ar`.
        """
        lags, residuals = check_count("lags", lags, 1, _MOST_LAGS), scaled_residuals(self._model)
        table = autocorrelation(self._series(time, series, np.isfinite(residuals)), residuals, lags)
        return Results.of(table, "Independent errors would leave 95% of them within the limit.")

    def plot_autocorrelation(
        self,
        ax: Any = None,
        *,
        time: str | None = None,
        series: Names | None = None,
        lags: int = 10,
    ) -> Any:
        """The table of `.autocorrelation()`."""
        from regressax.present.plots.smooths import plot_autocorrelation

        return plot_autocorrelation(self.autocorrelation(time, series, lags=lags), ax)

    def _series(self, time: str | None, series: Names | None, counts: Any) -> Series:
        design = self.design
        if time is None and series is None and design.recipe.formula.autoregression:
            return series_of(design)
        if not isinstance(time, str):
            raise RegressaxError(
                "Name the column of times, and any that tell the series apart, as in "
                ".autocorrelation('time', 'token')."
            )
        names = [name.strip() for text in texts(series) for name in text.split(":")]
        table = read_table(self._source(), [time, *names], labelling=names)
        table = table if design.frame.complete is None else table[design.frame.complete]
        counts = counts & ~np.any([is_missing(column) for column in table.columns.values()], axis=0)
        times = require_numbers(Name(time), table.columns[time])
        factors = [as_factor(table.columns[name]) for name in names]
        return ordered(Name(time), times, list(map(Name, names)), factors, counts)
