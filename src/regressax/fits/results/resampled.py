"""What resampling a least-squares fit gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regressax.designs.matrix import Design, require_response
from regressax.errors import RegressaxError, check_count
from regressax.fits.shared.interpret import Interpretable
from regressax.inference.summary import Style
from regressax.present.page import Page, Printable, frame_grid
from regressax.present.prose import methods, report
from regressax.present.results import Results
from regressax.refits.batches import Batches
from regressax.refits.resampling.bootstrap import Resamples, case_counts, interval_table
from regressax.refits.resampling.cross_validation import HeldOut, error_table
from regressax.refits.resampling.permutation import Permutations
from regressax.words import counted

from .estimates import pick


def plot_refits(
    table: pd.DataFrame, draws: pd.DataFrame, terms: Sequence[str] | None, ax: Any
) -> Any:
    from regressax.present.plots.fits import histograms

    chosen = pick(terms, list(table.index), np.flatnonzero(table.estimate.notna()).tolist())
    ends = table[["estimate", "lower", "upper"]].to_numpy()
    samples = {table.index[j]: draws.iloc[:, j].to_numpy() for j in chosen}
    return histograms(samples, dict(zip(table.index, ends, strict=True)), "Refits", ax)


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Interpretable):
    """Refits of resampled data. Its effects have percentile intervals."""

    _model: Resamples
    _batches: Batches

    @property
    def seed(self) -> int:
        return self._model.seed

    @property
    def singular(self) -> int:
        """How many resamples could not be fitted. They are in no table."""
        return int((~self._model.succeeded).sum())

    @property
    def draws(self) -> pd.DataFrame:
        """The coefficients, one row per refit that succeeded, indexed by its number."""
        refits = self._model
        values = np.where(refits.sample.model.solution.aliased, np.nan, refits.coefficients)
        return pd.DataFrame(values, columns=self.design.columns)[refits.succeeded].rename_axis(
            "refit"
        )

    def counts(self, refit: int) -> pd.Series:
        """How often one resample of cases or clusters drew each row."""
        refits = self._model
        if refits.kind not in ("cases", "cluster"):
            raise RegressaxError(f"A {refits.kind} bootstrap keeps every row once.")
        item = np.array([check_count("refit", refit, 0, len(refits.sigma) - 1)])
        (counts,) = case_counts(refits.sample, refits.seed, refits.unit, self._batches, item)
        return pd.Series(counts, self.design.index[refits.sample.used])

    def tidy(
        self, level: float = 0.95, method: str = "percentile", *, exponentiate: bool = False
    ) -> pd.DataFrame:
        """The original estimates, with `"percentile"` or `"bca"` intervals."""
        return self._tidied(interval_table(self._model, level, method), exponentiate)

    def plot(
        self, ax: Any = None, *, terms: Sequence[str] | None = None, level: float = 0.95
    ) -> Any:
        """Each coefficient's refits, with its estimate and percentile interval."""
        return plot_refits(self.tidy(level), self.draws, terms, ax)

    def report(self, level: float = 0.95) -> Page:
        """A results paragraph, with these intervals."""
        model, kind = self._model, "least-squares linear model"
        how = methods.bootstrap(model, model.kind, level, self.singular)
        return Page.of(report.paragraph(model, kind, how, self.tidy(level), level))

    def summary(self) -> Page:
        refits = self._model
        notes = [refits.uncertain.method(Style()), *refits.uncertain.as_printed().cautions()]
        if self.singular:
            notes.append(f"Left out: {counted(self.singular, 'singular resample')}.")
        return Page.of(
            f"Bootstrap ({refits.kind}, seed {self.seed}) of {self.design.recipe.formula.text}",
            frame_grid(self.tidy().reset_index()),
            *notes,
        )


class PermutationTest(Printable, Permutations):
    """`.statistic` is F, `.null` its value in each shuffle, and `.p_value` is never zero."""

    def tidy(self) -> pd.DataFrame:
        columns = {
            "df": self.df,
            "statistic": self.statistic,
            "p_value": self.p_value,
            "permutations": len(self.null),
        }
        return Results.of(pd.DataFrame(columns, pd.Index([self.term], name="term")))

    def plot(self, ax: Any = None) -> Any:
        """The shuffles' F statistics, and the one observed."""
        from regressax.present.plots.fits import histograms

        label = f"F for {self.term} (observed: {self.statistic:.3g}, p = {self.p_value:.3g})"
        return histograms(
            {label: self.null}, {label: np.array([self.statistic])}, "Permutations", ax
        )

    def summary(self) -> Page:
        return Page.of(
            f"Freedman-Lane permutation test (seed {self.seed})",
            frame_grid(self.tidy().reset_index()),
        )


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Printable):
    """The errors of predicting rows from a fit without them, on the model's scale."""

    _held: HeldOut
    _design: Design

    @property
    def rows(self) -> pd.DataFrame:
        """Per row: its `fold`, `predicted` value and `error`."""
        return self._held.rows.copy()

    @property
    def singular(self) -> int:
        """How many rows could not be predicted."""
        return int(self._held.rows.error.isna().sum())

    def tidy(self) -> pd.DataFrame:
        """Root mean squared, mean squared and mean absolute error."""
        return Results.of(error_table(self._held))

    def plot(self, ax: Any = None) -> Any:
        """Observed against predicted."""
        from regressax.present.plots.fits import plot_held_out

        return plot_held_out(
            self._held.rows, require_response(self._design.recipe.formula).text, ax
        )

    def summary(self) -> Page:
        held = self._held
        method = (
            "Leave-one-out"
            if held.folds == len(held.rows)
            else f"{held.folds}-fold (seed {held.seed})"
        )
        lost = [f"{counted(self.singular, 'row')} could not be predicted."] if self.singular else []
        title = f"{method} prediction error of {self._design.recipe.formula.text}"
        return Page.of(title, frame_grid(self.tidy().reset_index()), *lost)
