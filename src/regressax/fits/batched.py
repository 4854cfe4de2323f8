"""`lm_many` and `lm_by`: many fits from one call."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.errors import RegressaxError, warn
from regressax.parameters import Parameters
from regressax.present.page import Page, Printable, frame_grid
from regressax.present.results import Results
from regressax.refits.batches import Batches
from regressax.refits.many.by_group import fit_by
from regressax.refits.many.least_squares import LeastSquaresFits
from regressax.refits.many.mixed import fit_many_mixed
from regressax.refits.many.responses import Responses, fit_many
from regressax.refits.many.tables import long_table, with_keys
from regressax.words import counted

from .migration_hints import with_migration_hints
from .results.estimates import pick

_MOST_IN_A_FOREST = 60


@with_migration_hints
def lm_many(
    formula: str,
    data: Any,
    responses: Any,
    *,
    reml: bool = True,
    contrasts: Any = None,
    weights: str | None = None,
    device: Any = None,
    precision: str | None = None,
    block_size: int | None = None,
) -> "ManyFits":
    """Fit one right-hand side to many responses, factorising the design once.

    `responses` is a list of column names, a DataFrame, or an array with one column each. A
    left side is optional; its one variable stands for each response, as in `log(y) ~ x`. With group
    terms each fit is `lmer`'s, by REML or, if `reml` is false, by maximum likelihood.
    """
    batches = Batches.choose(device, precision, block_size)
    many = Responses.read(formula, data, responses, contrasts, weights)
    text = many.design.recipe.formula.text
    keys = pd.DataFrame({"response": many.names.to_flat_index()})
    if not many.design.recipe.groupings:
        return ManyFits.of_least_squares(text, "response", keys, *fit_many(many, batches))
    named, fits = fit_many_mixed(many, bool(reml), batches)
    values = Parameters(named.blocks, fits.values.T)
    statistics = {"nobs": fits.nobs, "sigma": values["sigma"][0], "log_lik": fits.log_lik}
    statistics["singular"] = fits.singular
    return ManyFits(
        text, "response", keys, values, fits.std_errors, fits.df, statistics, fits.failure
    )._checked()


@with_migration_hints
def lm_by(
    formula: str,
    data: Any,
    by: str | Sequence[str],
    *,
    contrasts: Any = None,
    weights: str | None = None,
    device: Any = None,
    precision: str | None = None,
    block_size: int | None = None,
) -> "ManyFits":
    """Fit a formula to each group of rows. Transforms learn from each group's own rows."""
    design, keys, fits = fit_by(
        formula, data, by, contrasts, weights, Batches.choose(device, precision, block_size)
    )
    return ManyFits.of_least_squares(formula, "group", keys, design.columns, fits)


@dataclass(frozen=True, eq=False, repr=False)
class ManyFits(Printable):
    """One fit for each response or group."""

    formula: str
    _noun: str
    _keys: pd.DataFrame
    _parameters: Parameters
    """With a column for each fit."""
    _errors: Array
    _df: Array
    """For each fit or, of mixed models, for each fit and term."""
    _statistics: dict[str, Array]
    _failure: Array

    @classmethod
    def of_least_squares(
        cls, formula: str, noun: str, keys: pd.DataFrame, terms: list[str], fits: LeastSquaresFits
    ) -> Self:
        names = ("nobs", "df_residual", "sigma", "r_squared")
        statistics = {name: getattr(fits, name) for name in names}
        values, errors = Parameters({"b": terms}, fits.coefficients.T), fits.std_errors
        return cls(
            formula, noun, keys, values, errors, fits.df_residual, statistics, fits.failure
        )._checked()

    def _checked(self) -> Self:
        if len(failed := self._failure[self._failure != ""]):
            reasons = pd.unique(failed)
            others = f", among {len(reasons):,} reasons" if len(reasons) > 1 else ""
            warn(
                f"{len(failed):,} of {counted(len(self._keys), self._noun)} could not be fitted, "
                f"and got NaN ({failed[0].rstrip('.')}{others}). See .failed for each."
            )
        if exact := int((np.isnan(self._statistics["sigma"]) & (self._failure == "")).sum()):
            warn(
                f"The fit is exact in {counted(exact, self._noun)}, from a constant response or "
                "too few rows, so there are no errors or tests (NaN)."
            )
        return self

    @property
    def _terms(self) -> list[str]:
        return list(self._parameters.blocks["b"])

    @property
    def failed(self) -> pd.DataFrame:
        """Those that could not be fitted, and why."""
        return Results.of(with_keys(self._keys, {"reason": self._failure})[self._failure != ""])

    @property
    def singular(self) -> int:
        """How many mixed models have a variance at its limit, or how many other fits failed."""
        return int(self._statistics.get("singular", self._failure != "").sum())

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """One row per fit and term. `q_value` controls the false discovery rate within a term."""
        estimates = self._parameters["b"].T
        return Results.of(
            long_table(self._keys, self._terms, estimates, self._errors, self._df, level)
        )

    def glance(self) -> pd.DataFrame:
        """One row per fit."""
        columns = {name: values.copy() for name, values in self._statistics.items()}
        return Results.of(with_keys(self._keys, columns))

    def varcorr(self) -> pd.DataFrame:
        """One row per fit and standard deviation or correlation of the group effects."""
        rows = self._parameters.positions("sd", "cor")
        if not len(rows):
            raise RegressaxError("These fits have no group terms. Add one, as in (1 | speaker).")
        keys = self._keys.loc[self._keys.index.repeat(len(rows))].reset_index(drop=True)
        terms = [self._parameters.names[row] for row in rows] * len(self._keys)
        estimates = self._parameters.values[rows].T.ravel()
        return Results.of(with_keys(keys, {"term": terms, "estimate": estimates}))

    def plot(self, term: str | None = None, ax: Any = None) -> Any:
        """One term, by default the last: each fit's interval or, of many, a histogram."""
        from regressax.present.plots.effects import forest
        from regressax.present.plots.fits import histograms

        (j,) = pick(term, self._terms, [len(self._terms) - 1])
        if len(self._keys) > _MOST_IN_A_FOREST:
            samples = {f"Estimate of {self._terms[j]}": self._parameters["b"][j]}
            return histograms(samples, {}, f"{self._noun.capitalize()}s", ax)
        ends = self.tidy()[["estimate", "lower", "upper"]].to_numpy()[j :: len(self._terms)]
        labels = [", ".join(map(str, key)) for key in self._keys.itertuples(index=False)]
        return forest(labels, ends, f"{self._terms[j]}, with 95% intervals", 0, ax)

    def summary(self) -> Page:
        title, notes = f"{self.formula} for {counted(len(self._keys), self._noun)}", []
        if len(self.failed):
            title += f", of which {len(self.failed):,} could not be fitted"
        if "singular" in self._statistics and self.singular:
            notes.append(
                f"A variance or correlation is at its limit in {counted(self.singular, 'fit')}."
            )
        return Page.of(title, frame_grid(self.tidy()), *notes)
