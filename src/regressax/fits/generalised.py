"""`glm` and `glmer`, and what they return."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from regressax.designs.prepare import prepare, refuse_additions, require_columns
from regressax.errors import RegressaxError
from regressax.families import GAUSSIAN, Family, choose_family
from regressax.families.discrete import Discrete
from regressax.formula.terms import Formula
from regressax.frequentist import quantile_residuals
from regressax.frequentist.anova.tables import wald_table
from regressax.frequentist.discrete import DiscreteModel
from regressax.frequentist.generalised import GeneralisedModel, deviance_table, fit_glm
from regressax.frequentist.generalised_mixed import GeneralisedMixedModel, fit_glmer
from regressax.present import generalised_summaries, methods, report
from regressax.present.page import Page
from regressax.present.results import Results
from regressax.present.table_reports import AnovaTable
from regressax.runtime import resolve_seed
from regressax.spec import Spec

from .base import snapshot
from .frequentist import Frequentist
from .habits import knows_habits
from .least_squares import LeastSquares, lm
from .mixed import LinearMixed, lmer
from .random_slopes import ChecksSlopes
from .refitting import Simulates


@knows_habits
def glm(
    formula: str,
    data: Any,
    family: str,
    *,
    link: str | None = None,
    contrasts: Any = None,
    weights: str | None = None,
    vcov: str | None = None,
    cluster: str | None = None,
) -> "Generalised | LeastSquares":
    """Fit a generalised linear model, as R's `glm`, `glm.nb` and `clm` do.

    Examples:
        >>> data = {"k": [2, 10, 9, 3], "t": [1, 5, 3, 1], "g": list("aabb")}
        >>> fit = glm("k ~ g + offset(log(t))", data, "poisson")
        >>> fit.marginal_means("g", at={"t": 1}).table.estimate.round(3).tolist()
        [2.0, 3.0]

    Args:
        formula: In R's syntax. A binomial response is 0 or 1, a truth value, one of two labels,
            `cbind(successes, failures)`, `successes | trials(n)`, or a proportion with `weights`.
        data: A pandas, polars, Arrow or Dask table, or a dict of columns.
        family: `"binomial"`, `"poisson"`, `"negbinomial"` or `"cumulative"`. With `"gaussian"`
            this is `lm`.
        link: `"logit"` (the default), `"probit"` or, for the binomial, `"cloglog"`. Counts have
            `"log"`.
        contrasts: A coding for each factor by name, or one for all.
        weights: The column of how often each row counts, or of a proportion's trials.
        vcov: As for `lm`.
        cluster: The column within whose values responses may be correlated.
    """
    chosen = choose_family(family, link)
    options: dict[str, Any] = {"contrasts": contrasts, "weights": weights, "cluster": cluster}
    if chosen == GAUSSIAN:
        return lm(formula, data, vcov=vcov, **options)
    discrete, data = _discrete(chosen), snapshot(data)
    check = partial(_check, chosen, grouped=False)
    design = require_columns(prepare(formula, data, outcome=chosen.outcome, check=check, **options))
    spec = Spec.of("glm", formula, family=family, link=link, vcov=vcov, **options)
    return Generalised(data, spec, fit_glm(design, discrete, vcov))


@knows_habits
def glmer(
    formula: str,
    data: Any,
    family: str,
    *,
    link: str | None = None,
    contrasts: Any = None,
    weights: str | None = None,
) -> "GeneralisedMixed | LinearMixed":
    """Fit a generalised linear mixed model by Laplace's approximation, as glmmTMB and `clmm` do.

    The arguments are those of `glm`, with group terms such as `(1 + x | speaker)` in the formula.
    With `family="gaussian"` this is `lmer`. The data must fit in memory.
    """
    chosen = choose_family(family, link)
    options: dict[str, Any] = {"contrasts": contrasts, "weights": weights}
    if chosen == GAUSSIAN:
        return lmer(formula, data, **options)
    discrete, data = _discrete(chosen), snapshot(data)
    check = partial(_check, chosen, grouped=True)
    design = require_columns(prepare(formula, data, outcome=chosen.outcome, check=check, **options))
    spec = Spec.of("glmer", formula, family=family, link=link, **options)
    return GeneralisedMixed(data, spec, fit_glmer(design, discrete))


def _discrete(family: Family) -> Discrete:
    if not isinstance(family, Discrete):
        raise RegressaxError(f"The {family.name} family is for brm. Use that, or lm or lmer.")
    return family


def _check(family: Family, formula: Formula, grouped: bool) -> None:
    refuse_additions(formula, allow_trials=family.outcome == "binary")
    if formula.groups and not grouped:
        raise RegressaxError(
            f"{formula.groups[0].text} is a group term, which glm does not take. Use glmer, or brm."
        )
    if grouped and not formula.groups:
        raise RegressaxError(
            f"{formula.text.strip()!r} has no group term. Add one, as in (1 | id), or use glm."
        )
    if family.outcome == "ordered" and not formula.intercept:
        raise RegressaxError(
            "A rating's thresholds take the intercept's place. Leave out the 0 or -1."
        )


@dataclass(frozen=True, eq=False, repr=False)
class _Discrete(Frequentist, Simulates):
    _model: DiscreteModel

    def augment(self, seed: int | None = 0) -> pd.DataFrame:
        """Fitted values and residuals, on the data's own index.

        If the model is right, `quantile_residual` is standard normal. `seed` breaks its ties. A
        rating's `fitted` is its expected rank, from one.
        """
        return Results.of(quantile_residuals.augment(self._model, resolve_seed(seed)))


@dataclass(frozen=True, eq=False, repr=False)
class Generalised(_Discrete):
    """A fit from `glm`. Its effects are probabilities or counts, unless `scale="link"`."""

    _model: GeneralisedModel

    _refit = glm

    @property
    def _method(self) -> list[str]:
        return methods.generalised(self._model)

    def summary(self) -> Page:
        return generalised_summaries.generalised(self._model)

    def anova(self, type: int | str = 3) -> AnovaTable:
        """The analysis of deviance: a likelihood-ratio test of each term, in `lm`'s three types.

        With robust errors the tests are Wald's.
        """
        return AnovaTable.of_tests(deviance_table(self._model, type))

    def report(self, level: float = 0.95) -> Page:
        """A results paragraph."""
        model, how = self._model, self._method
        return Page.of(
            report.paragraph(model, model.family.wording.model, how, self.tidy(level), level)
        )


@dataclass(frozen=True, eq=False, repr=False)
class GeneralisedMixed(ChecksSlopes, _Discrete):
    """A fit from `glmer`. Its effects are for a typical group, unless `over` says otherwise."""

    _model: GeneralisedMixedModel

    _refit = glmer

    @property
    def _method(self) -> list[str]:
        return methods.generalised_mixed(self._model)

    def summary(self) -> Page:
        return self._with_slope_check(generalised_summaries.generalised_mixed(self._model))

    def anova(self, type: int | str = 3) -> AnovaTable:
        """Wald's chi-squared test of each term, in `lm`'s three types.

        For a likelihood-ratio test, give `anova` the fits with and without the term.
        """
        return AnovaTable.of_tests(wald_table(self._model, type))

    def report(self, level: float = 0.95) -> Page:
        """A results paragraph."""
        model, how = self._model, self._method + methods.grouped_r_squared(self._model)
        kind = f"mixed-effects {model.family.wording.model}"
        return self._with_slope_sentences(
            report.paragraph(model, kind, how, self.tidy(level), level)
        )
