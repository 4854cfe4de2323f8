"""`lm`, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.designs.matrix import Design
from regressax.designs.prepare import prepare, require_columns
from regressax.designs.table import read_table
from regressax.designs.values import Factor, as_factor
from regressax.effects.adjust import Families
from regressax.effects.effect import Effect
from regressax.effects.hypothesis import Claim
from regressax.effects.uncertain import Normal, Style
from regressax.errors import RegressaxError
from regressax.frequentist import diagnostics
from regressax.frequentist.anova import anova_table, compare_nested
from regressax.frequentist.model import Model, coefficient_table, fit, fit_statistics
from regressax.present import report, summaries
from regressax.present.page import Page
from regressax.refits.batches import Batches
from regressax.refits.bootstrap import bootstrap
from regressax.refits.permutation import permutation_test
from regressax.refits.validation import cross_validate
from regressax.runtime import Hardware
from regressax.storage.models import save_model
from regressax.storage.netcdf import PathLike

from .base import Fit, snapshot
from .resampled import Bootstrap, CrossValidation, PermutationTest


def lm(
    formula: str,
    data: Any,
    *,
    contrasts: Any = None,
    weights: str | None = None,
    vcov: str | None = None,
    cluster: str | None = None,
    device: Any = None,
    precision: str | None = None,
) -> "LeastSquares":
    """Fit a linear model by least squares, as R's `lm` does.

    Examples:
        >>> fit = lm("y ~ x", {"y": [3, 5, 4, 8, 9, 7, 12, 15], "x": [1, 2, 3, 4, 5, 6, 7, 9]})
        >>> fit.tidy().estimate.round(3).to_dict()
        {'(Intercept)': 1.233, 'x': 1.436}

    Args:
        formula: In R's syntax.
        data: A pandas, polars, Arrow or Dask table, or a dict of columns.
        contrasts: A coding for each factor by name, or one for all.
        weights: The column of inverse variances. A row of weight zero does not count.
        vcov: `"classical"` (the default), or `"HC0"` to `"HC3"` for unequal variances.
        cluster: The column within whose values errors may be correlated.
        device: A JAX device, or `"cpu"`, `"gpu"` or `"tpu"`. By default, JAX's own.
        precision: `"float64"`, or `"float32"`, which is the default on a TPU only.
    """
    hardware, data = Hardware.choose(device, precision), snapshot(data)
    design = require_columns(prepare(formula, data, contrasts, weights, cluster))
    return LeastSquares(data, fit(design, vcov, hardware))


def anova(*fits: "LeastSquares") -> pd.DataFrame:
    """F tests between nested fits, each against the one before. Of one fit, its type I table."""
    if not fits or not all(isinstance(one, LeastSquares) for one in fits):
        raise RegressaxError("anova takes fits from lm. For fits from brm, use compare.")
    return compare_nested([one._model for one in fits]) if len(fits) > 1 else fits[0].anova()


@dataclass(frozen=True, eq=False, repr=False)
class LeastSquares(Fit):
    """A fit from `lm`. Methods that refit take `device`, `precision` and `block_size`."""

    _model: Model

    @property
    def design(self) -> Design:
        return self._model.design

    @cached_property
    def _coefficients(self) -> Normal:
        solution = self._model.solution
        null = solution.null_space
        return Normal(
            solution.coefficients,
            self._model.root,
            solution.df_residual,
            solution.sigma,
            null,
            np.abs(null),
        )

    @property
    def _undetermined(self) -> Array:
        return self._model.solution.null_space

    def _judge(self, claims: Sequence[Claim], effect: Effect, style: Style) -> pd.DataFrame:
        table = replace(effect, families=Families.unadjusted(len(claims))).table(style)
        side = np.array([claim.side for claim in claims])
        one_sided = special.stdtr(self._model.solution.df_residual, -side * table.statistic)
        return table.assign(p_value=np.where(side, one_sided, table.p_value))

    def summary(self) -> Page:
        return summaries.least_squares(self._model)

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """One row per coefficient. An aliased one is NaN."""
        return coefficient_table(self._model, level)

    def glance(self) -> pd.Series:
        """The fit as a whole: R squared, the F test, the log-likelihood, AIC and BIC."""
        return pd.Series(fit_statistics(self._model), dtype=float)

    def vcov(self) -> pd.DataFrame:
        """The covariance of the coefficients."""
        root = np.where(self._model.solution.aliased[:, None], np.nan, self._model.root)
        return pd.DataFrame(root @ root.T, self.design.columns, self.design.columns)

    def anova(self, type: int | str = 1) -> pd.DataFrame:
        """Each term after those before it (1), those that do not contain it (2), or all (3).

        Type 3 always tests under sum coding. A term that adds no column has no row.
        """
        return anova_table(self._model, type)

    def augment(self) -> pd.DataFrame:
        """Fitted values, residuals, leverage and Cook's distance, on the data's own index."""
        return diagnostics.augment(self._model)

    def vif(self) -> pd.DataFrame:
        """Variance inflation per term. `se_inflation` is comparable across terms of any df."""
        return diagnostics.variance_inflation(self._model)

    def plot_diagnostics(self, ax: Any = None) -> Any:
        """R's four residual plots. `ax` may hold four Axes."""
        from regressax.present.fit_plots import plot_diagnostics

        return plot_diagnostics(self.augment(), self._model.solution.rank, ax)

    def report(self, level: float = 0.95) -> Page:
        """A results paragraph."""
        return Page.of(report.least_squares(self._model, level))

    def bootstrap(
        self,
        n: int = 10_000,
        kind: str = "cases",
        cluster: str | None = None,
        seed: int | None = None,
        *,
        device: Any = None,
        precision: str | None = None,
        block_size: int | None = None,
    ) -> Bootstrap:
        """Refit `n` resamples of `"cases"`, `"residuals"`, `"wild"` signs, or each `"cluster"`.

        With a `cluster`, here or in the fit, whole clusters are drawn or flipped.
        """
        batches = Batches.choose(device, precision, block_size)
        refits = bootstrap(self._model, n, kind, self._clusters(cluster), seed, batches)
        return Bootstrap(refits, self._coefficients, batches)

    def _clusters(self, name: str | None) -> Factor | None:
        frame = self.design.frame
        if name is None or name == self.design.cluster:
            return frame.cluster
        if not isinstance(name, str):
            raise RegressaxError("`cluster` is the name of a column. Add the values to the data.")
        clusters = as_factor(read_table(self._source(), [name], labelling=[name]).columns[name])
        return clusters if frame.complete is None else clusters[frame.complete]

    def permutation_test(
        self,
        term: str,
        n: int = 10_000,
        seed: int | None = None,
        *,
        device: Any = None,
        precision: str | None = None,
        block_size: int | None = None,
    ) -> PermutationTest:
        """Test a term or coefficient, given all the others, by Freedman and Lane's method."""
        found = permutation_test(
            self._model, term, n, seed, Batches.choose(device, precision, block_size)
        )
        return PermutationTest(**vars(found))

    def cross_validate(
        self,
        folds: int | None = None,
        seed: int | None = None,
        *,
        device: Any = None,
        precision: str | None = None,
        block_size: int | None = None,
    ) -> CrossValidation:
        """Prediction error on rows left out: one at a time, or in `folds` random groups."""
        return CrossValidation(
            cross_validate(self._model, folds, seed, Batches.choose(device, precision, block_size)),
            self.design,
        )

    def update(
        self, formula: str | None = None, data: Any = None, *, contrasts: Any = None, **options: Any
    ) -> "LeastSquares":
        """Fit again with some arguments changed. In `formula`, `.` is the old side: `. ~ . + z`."""
        kept: dict[str, Any] = {"weights": self.design.weights, "cluster": self.design.cluster}
        vcov = (
            {}
            if "cluster" in options or self.design.cluster
            else {"vcov": self._model.covariance.kind}
        )
        return lm(**self._revised(formula, data, contrasts), **(kept | vcov | options))

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, with the columns that the model uses. `load` reads it."""
        save_model(self._model, path)
