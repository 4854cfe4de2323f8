"""`lmer`, and what it returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from regressax.designs.prepare import (
    check_left_side,
    prepare,
    refuse_autoregression,
    refuse_smooths,
    require_columns,
)
from regressax.errors import RegressaxError, check_choice, warn
from regressax.formula.terms import Formula
from regressax.frequentist.anova.tables import satterthwaite_table
from regressax.frequentist.checks import diagnostics
from regressax.frequentist.estimated import ASYMPTOTIC, KENWARD_ROGER, SMALL_SAMPLE
from regressax.frequentist.models.linear_mixed import fit_mixed
from regressax.present.page import Page
from regressax.present.prose import methods, report
from regressax.present.prose.tables import AnovaTable
from regressax.present.results import Results
from regressax.present.summaries.mixed import linear_mixed_summary
from regressax.spec import Spec

from .migration_hints import with_migration_hints
from .shared.autocorrelation import HasSeries
from .shared.base import snapshot
from .shared.default_bayes_factors import WeighsTerms
from .shared.influence import LeavesGroupsOut
from .shared.meta_analysis import PoolsStudies
from .shared.random_slopes import ChecksSlopes
from .shared.refitting import Simulates

_TESTS = {"satterthwaite": SMALL_SAMPLE, "kenward-roger": KENWARD_ROGER, "asymptotic": ASYMPTOTIC}


@with_migration_hints
def lmer(
    formula: str,
    data: Any,
    *,
    reml: bool = True,
    tests: str | None = None,
    contrasts: Any = None,
    weights: str | None = None,
) -> "LinearMixed":
    """Fit a linear mixed model, as lmerTest's `lmer` does.

    Examples:
        >>> data = {"y": [1, 2, 3, 5, 6, 7, 8, 9, 13], "g": list("aaabbbccc")}
        >>> lmer("y ~ 1 + (1 | g)", data).varcorr().estimate.round(3).to_dict()
        {'sd_g__Intercept': 3.873}

    Args:
        formula: In R's syntax, with group terms such as `(1 + x | speaker)`. `d | se(s)` on
            the left makes it a meta-analysis, and `ar(time, series)` gives AR(1) errors.
        data: A pandas, polars, Arrow or Dask table, or a dict of columns.
        reml: Restricted maximum likelihood or, if false, maximum likelihood.
        tests: `"satterthwaite"` (the default) or `"kenward-roger"` for t and F, or `"asymptotic"`
            for z and chi-squared.
        contrasts: A coding for each factor by name, or one for all.
        weights: The column of inverse residual variances. A row of weight zero does not count.
    """
    if reml not in (True, False):
        raise RegressaxError(f"`reml` is True or False, not {reml!r}.")
    method = "satterthwaite" if tests is None else tests
    check_choice("`tests`", method, _TESTS)
    if method == KENWARD_ROGER and not reml:
        raise RegressaxError("Kenward and Roger's tests need REML. Leave out `reml` or `tests`.")
    data = snapshot(data)
    design = require_columns(prepare(formula, data, contrasts, weights, check=_check))
    spec = Spec.of(
        "lmer", formula, reml=bool(reml), tests=tests, contrasts=contrasts, weights=weights
    )
    return LinearMixed(data, spec, fit_mixed(design, bool(reml), _TESTS[method]))


def _check(formula: Formula) -> None:
    refuse_smooths(formula)
    check_left_side(formula, allow_errors=True)
    if formula.errors and not formula.groups:
        raise RegressaxError("Say how the true effects vary, with a term such as (1 | study).")
    if formula.errors:
        refuse_autoregression(formula)
    if not formula.groups:
        other = "gam" if formula.autoregression else "lm"
        raise RegressaxError(
            f"{formula.text.strip()!r} has no group term. Add one, as in (1 | id), or use {other}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class LinearMixed(ChecksSlopes, HasSeries, LeavesGroupsOut, PoolsStudies, Simulates, WeighsTerms):
    """A fit from `lmer`. Every interval and test is of the kind that `tests` chose."""

    _refit = lmer

    @property
    def _method(self) -> list[str]:
        return methods.linear_mixed(self._model)

    @property
    def _cautions(self) -> list[str]:
        if missing := self._missing_slopes:
            warn(
                inflated
                := f"A random slope is missing, which inflates the evidence. Fit {missing.formula}"
            )
            return [f"{inflated}."]
        return ["Both models keep every group term, with uncorrelated effects."]

    def summary(self) -> Page:
        return self._with_slope_check(linear_mixed_summary(self._model, self._groups))

    @with_migration_hints
    def anova(self, type: int | str = 3, method: str | None = None) -> AnovaTable:
        """Each term after those before it (1), those that do not contain it (2), or all (3).

        Type 3 tests under sum coding, with numbers at their means. A term that adds no column has
        no row. `method="lrt"` gives likelihood ratios, from refits by maximum likelihood.
        """
        return self._anova(satterthwaite_table, type, method)

    def augment(self) -> pd.DataFrame:
        """Fitted values with their groups' effects, residuals, leverage and Cook's distance."""
        return Results.of(diagnostics.augment_mixed(self._model, self._groups))

    def report(self, level: float = 0.95) -> Page:
        """A results paragraph."""
        model, how = self._model, self._method + methods.grouped_r_squared(self._model)
        kind = (
            "random-effects meta-analysis"
            if model.design.recipe.formula.errors
            else "linear mixed model"
        )
        text = report.paragraph(model, kind, how, self.tidy(level), level, anova=self.anova)
        return self._with_slope_sentences(text)
