"""`glm` and `glmer`, and what they return."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from regressax.designs.matrix import Design
from regressax.designs.prepare import prepare, refuse_additions, require_columns
from regressax.engines.laplace.accuracy import MAX_POINTS
from regressax.errors import RegressaxError, check_choice, check_count
from regressax.families import Family, choose_family
from regressax.formula.terms import Formula
from regressax.frequentist.anova.likelihood_ratios import deviance_table
from regressax.frequentist.anova.tables import choice_table, wald_table
from regressax.frequentist.checks import residuals
from regressax.frequentist.estimated import ASYMPTOTIC, SMALL_SAMPLE
from regressax.frequentist.models.generalised import fit_glm
from regressax.frequentist.models.generalised_mixed import fit_glmer
from regressax.present.page import Page
from regressax.present.prose import methods, report
from regressax.present.prose.tables import AnovaTable
from regressax.present.results import Results
from regressax.present.summaries.generalised import generalised_mixed_summary, generalised_summary
from regressax.runtime import resolve_seed
from regressax.spec import Spec

from .least_squares import LeastSquares, lm
from .migration_hints import (
    UnknownArgument,
    parameter_formulas,
    require_offered,
    with_migration_hints,
)
from .mixed import LinearMixed, lmer
from .shared.base import snapshot
from .shared.frequentist import Frequentist
from .shared.influence import LeavesGroupsOut
from .shared.random_slopes import ChecksSlopes
from .shared.refitting import Simulates


@with_migration_hints
def glm(
    formula: str,
    data: Any,
    family: str | None = None,
    *,
    link: str | None = None,
    tests: str | None = None,
    contrasts: Any = None,
    weights: str | None = None,
    vcov: str | None = None,
    cluster: str | None = None,
    **parameters: str | None,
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
        family: `"binomial"`, `"poisson"`, `"cumulative"`, or another from the manual's guide. With
            `"gaussian"` this is `lm`, unless sigma has a formula.
        link: By default the family's first, such as `"logit"`.
        tests: By default they allow for overdispersion, and for a dispersion being estimated.
            `"asymptotic"` gives R's z and chi-squared.
        contrasts: A coding for each factor by name, or one for all.
        weights: The column of how often each row counts, or of a proportion's trials.
        vcov: As for `lm`.
        cluster: The column within whose values responses may be correlated.
        **parameters: A formula for any of the family's parameters, as in `shape="~ x"`.
    """
    chosen, formulas, method = read_call("glm", family, link, tests, parameters)
    options: dict[str, Any] = {"contrasts": contrasts, "weights": weights, "cluster": cluster}
    if chosen.is_normal and not formulas:
        return lm(formula, data, vcov=vcov, **options)
    data = snapshot(data)
    design = _design(formula, data, chosen, formulas, options, grouped=False)
    call = {"family": family, "link": link, "tests": tests, "vcov": vcov}
    spec = Spec.of("glm", formula, **call, **options, **formulas)
    return Generalised(data, spec, fit_glm(design, chosen, vcov, method))


@with_migration_hints
def glmer(
    formula: str,
    data: Any,
    family: str | None = None,
    *,
    link: str | None = None,
    tests: str | None = None,
    quadrature: int | None = None,
    contrasts: Any = None,
    weights: str | None = None,
    **parameters: str | None,
) -> "GeneralisedMixed | LinearMixed":
    """Fit a generalised linear mixed model by maximum likelihood, as glmmTMB and `clmm` do.

    The arguments are those of `glm`, with group terms such as `(1 + x | speaker)` in any of the
    formulas. With `family="gaussian"` this is `lmer`, unless sigma has a formula. The data must fit
    in memory.

    Args:
        formula: As for `glm`.
        data: A pandas, polars or Arrow table, or a dict of columns.
        family: As for `glm`.
        link: As for `glm`.
        tests: By default t and F, which keep their level with few groups and with overdispersion.
            `"asymptotic"` gives R's z and chi-squared.
        quadrature: The points for each group effect. 1 is Laplace's approximation, as in R. By
            default there are as many as the estimates need.
        contrasts: As for `glm`.
        weights: As for `glm`.
        **parameters: A formula for any of the family's parameters, as in `sigma="~ (1 | id)"`.
    """
    chosen, formulas, method = read_call("glmer", family, link, tests, parameters)
    points = None if quadrature is None else check_count("quadrature", quadrature, 1, MAX_POINTS)
    options: dict[str, Any] = {"contrasts": contrasts, "weights": weights}
    if chosen.is_normal and not formulas:
        return lmer(formula, data, tests=tests if method == ASYMPTOTIC else None, **options)
    data = snapshot(data)
    design = _design(formula, data, chosen, formulas, options, grouped=True)
    call = {"family": family, "link": link, "tests": tests, "quadrature": points}
    spec = Spec.of("glmer", formula, **call, **options, **formulas)
    return GeneralisedMixed(data, spec, fit_glmer(design, chosen, method, points))


def read_call(
    function: str,
    family: str | None,
    link: str | None,
    tests: str | None,
    parameters: Mapping[str, str | None],
) -> tuple[Family, dict[str, str], str]:
    """The family, the formulas of its parameters, and the kind of tests."""
    if family is None:
        raise UnknownArgument(
            f"{function} needs a `family`: 'binomial' for yes or no, 'poisson' or 'negbinomial' "
            f"for counts, 'cumulative' for ratings. For normal errors, use lm or lmer."
        )
    chosen, method = choose_family(family, link), SMALL_SAMPLE if tests is None else tests
    require_offered("glmer" if function == "gam" else function, chosen)
    check_choice("`tests`", method, [SMALL_SAMPLE, ASYMPTOTIC])
    return chosen, parameter_formulas(function, chosen, parameters), method


def _design(
    formula: str,
    data: Any,
    family: Family,
    formulas: Mapping[str, str],
    options: Mapping[str, Any],
    grouped: bool,
) -> Design:
    require_one_noise(family, options["weights"])
    check = partial(_check, family, grouped=grouped)
    return require_columns(
        prepare(formula, data, parameters=formulas, outcome=family.outcome, check=check, **options)
    )


def require_one_noise(family: Family, weights: str | None) -> None:
    """Of a model with a formula for one of its family's parameters."""
    if family.is_normal and weights:
        raise RegressaxError(
            "Precision `weights` and a formula both say how the noise varies. Put the weights' log "
            "in the formula as a predictor, and leave out `weights`."
        )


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
    require_intercept(family, formula)


def require_intercept(family: Family, formula: Formula) -> None:
    if family.outcome == "ordered" and not formula.intercept:
        raise RegressaxError(
            "A rating's thresholds take the intercept's place. Leave out the 0 or -1."
        )


@dataclass(frozen=True, eq=False, repr=False)
class _OfAnyFamily(Frequentist, Simulates):
    def augment(self, seed: int | None = 0) -> pd.DataFrame:
        """Fitted values and residuals, on the data's own index.

        If the model is right, `quantile_residual` is standard normal. `seed` breaks its ties. A
        rating's `fitted` is its expected rank, from one.
        """
        return Results.of(residuals.augment(self._model, resolve_seed(seed)))


@dataclass(frozen=True, eq=False, repr=False)
class Generalised(_OfAnyFamily):
    """A fit from `glm`. Its effects are probabilities or counts, unless `scale="link"`."""

    _refit = glm

    @property
    def _method(self) -> list[str]:
        return methods.generalised(self._model)

    def summary(self) -> Page:
        return generalised_summary(self._model)

    def anova(self, type: int | str = 3, method: str | None = None) -> AnovaTable:
        """The analysis of deviance: a likelihood-ratio test of each term, in `lm`'s three types.

        Where the fit's own tests are t, or its errors are robust, they are Wald's F, unless
        `method="lrt"`.
        """
        table = choice_table if self.design.outcome == "choices" else deviance_table
        return self._anova(table, type, method)

    def report(self, level: float = 0.95) -> Page:
        """A results paragraph."""
        model, how = self._model, self._method
        return Page.of(
            report.paragraph(
                model, model.family.wording.model, how, self.tidy(level), level, anova=self.anova
            )
        )


@dataclass(frozen=True, eq=False, repr=False)
class GeneralisedMixed(ChecksSlopes, LeavesGroupsOut, _OfAnyFamily):
    """A fit from `glmer`. Its effects are for a typical group, unless `over` says otherwise."""

    _refit = glmer

    @property
    def _method(self) -> list[str]:
        return methods.generalised_mixed(self._model)

    def summary(self) -> Page:
        return self._with_slope_check(generalised_mixed_summary(self._model, self._groups))

    def anova(self, type: int | str = 3, method: str | None = None) -> AnovaTable:
        """Wald's F test of each term, in `lm`'s three types. If asymptotic, chi-squared.

        `method="lrt"` gives likelihood ratios, from refits.
        """
        table = choice_table if self.design.outcome == "choices" else wald_table
        return self._anova(table, type, method)

    def report(self, level: float = 0.95) -> Page:
        """A results paragraph."""
        model, how = self._model, self._method + methods.grouped_r_squared(self._model)
        kind = f"mixed-effects {model.family.wording.model}"
        return self._with_slope_sentences(
            report.paragraph(model, kind, how, self.tidy(level), level, anova=self.anova)
        )
