"""`lm`, and what it returns."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from regressax.designs.data.source import InMemory
from regressax.designs.data.table import read_table
from regressax.designs.prepare import prepare, require_columns
from regressax.errors import RegressaxError
from regressax.frequentist.anova.tables import least_squares_table
from regressax.frequentist.checks import diagnostics
from regressax.frequentist.estimated import Estimated
from regressax.frequentist.models.linear import fit_linear
from regressax.present.page import Page
from regressax.present.prose import methods, report
from regressax.present.prose.tables import AnovaTable
from regressax.present.results import Results
from regressax.present.summaries.least_squares import least_squares_summary
from regressax.refits.batches import Batches
from regressax.refits.resampling.bootstrap import bootstrap
from regressax.refits.resampling.cross_validation import cross_validate
from regressax.refits.resampling.permutation import permutation_test
from regressax.runtime import Hardware
from regressax.spec import Spec

from .migration_hints import with_migration_hints
from .results.resampled import Bootstrap, CrossValidation, PermutationTest
from .shared.base import snapshot
from .shared.default_bayes_factors import WeighsTerms
from .shared.refitting import Plans


@with_migration_hints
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
        vcov: `"classical"` (the default), or `"HC0"` to `"HC3"` for unequal variances. With
            `cluster`, `"CR2"` (the default), `"HC1"` or `"HC0"`.
        cluster: The column within whose values errors may be correlated.
        device: A JAX device, or `"cpu"`, `"gpu"` or `"tpu"`. By default, JAX's own.
        precision: `"float64"`, or `"float32"`, which is the default on a TPU only.
    """
    hardware, data = Hardware.choose(device, precision), snapshot(data)
    design = require_columns(prepare(formula, data, contrasts, weights, cluster))
    spec = Spec.of(
        "lm",
        formula,
        contrasts=contrasts,
        weights=weights,
        vcov=vcov,
        cluster=cluster,
        device=device,
        precision=precision,
    )
    return LeastSquares(data, spec, fit_linear(design, vcov, hardware))


@dataclass(frozen=True, eq=False, repr=False)
class LeastSquares(WeighsTerms, Plans):
    """A fit from `lm`. Methods that refit take `device`, `precision` and `block_size`."""

    _refit = lm

    @property
    def _method(self) -> list[str]:
        return methods.least_squares(self._model)

    def summary(self) -> Page:
        return least_squares_summary(self._model)

    def anova(self, type: int | str = 3, method: str | None = None) -> AnovaTable:
        """Each term after those before it (1), those that do not contain it (2), or all (3).

        Type 3 tests under sum coding, with numbers at their means. A term that adds no column has
        no row. `method="lrt"` gives likelihood ratios.
        """
        return self._anova(least_squares_table, type, method)

    def augment(self) -> pd.DataFrame:
        """Fitted values, residuals, leverage and Cook's distance, on the data's own index."""
        return Results.of(diagnostics.augment(self._model))

    def report(self, level: float = 0.95) -> Page:
        """A results paragraph."""
        kind = "least-squares linear model"
        how = self._method + methods.r_squared(self._model)
        return Page.of(
            report.paragraph(self._model, kind, how, self.tidy(level), level, anova=self.anova)
        )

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
        return Bootstrap(bootstrap(self._clustered(cluster), n, kind, seed, batches), batches)

    def _clustered(self, name: str | None) -> Estimated:
        """The same fit, on a design that knows these clusters."""
        design = self.design
        if name is None or name == design.cluster:
            return self._model
        if not isinstance(name, str):
            raise RegressaxError("`cluster` is the name of a column. Add the values to the data.")
        design.require_rows()
        clusters = read_table(self._source(), [name], labelling=[name]).columns
        table = replace(design.table, columns={**clusters, **design.table.columns})
        clustered = replace(design, source=InMemory(table), cluster=name)
        if len(clustered.frame.y) < design.profile.rows:
            raise RegressaxError(
                "Some rows have no cluster. Give lm the `cluster`, so it drops them."
            )
        return replace(self._model, design=clustered)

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
