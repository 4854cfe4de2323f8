"""Sentences on how a frequentist model was fitted, and on how much it accounts for."""

import numpy as np

from regressax.frequentist.checks.singular import singular_note
from regressax.frequentist.estimated import ASYMPTOTIC, Estimated
from regressax.frequentist.fit_statistics import overall_test, statistics
from regressax.inference.fitted import Fitted
from regressax.inference.summary import Style
from regressax.present.summaries.generalised import (
    approximation,
    describe_dispersion,
    describe_tests,
    is_adjusted,
)
from regressax.present.summaries.least_squares import describe_errors
from regressax.words import counted

from .findings import joint_test
from .smooths import serial_method

_BOOTSTRAPS = {
    "cases": "resampled cases",
    "cluster": "resampled clusters",
    "residuals": "resampled residuals",
    "wild": "was wild",
    "parametric": "was parametric",
}


def least_squares(model: Estimated) -> list[str]:
    exact = ["The fit was exact, so there is no error to estimate."]
    return [*_robust_errors(model), *(exact if model.solution.is_perfect else [])]


def linear_mixed(model: Estimated) -> list[str]:
    method = "REML" if model.reml else "maximum likelihood"
    freedom = model.covariance.freedom.describe().removeprefix("with ")
    tests = f"use {freedom}" if model.covariance.lists_df else "are Wald's"
    if model.design.recipe.formula.errors and model.tests != ASYMPTOTIC:
        tests = "are Knapp and Hartung's"
    return [
        f"Estimation was by {method}, and tests {tests}.",
        *serial_method(model),
        *_failure(model),
        *_singular(model),
    ]


def generalised(model: Estimated) -> list[str]:
    return [*_failure(model), *_robust_errors(model), *_dispersion_and_tests(model)]


def generalised_mixed(model: Estimated) -> list[str]:
    wald = "" if is_adjusted(model) else ", and tests are Wald's"
    return [
        f"Estimation was by maximum likelihood ({approximation(model)}){wald}.",
        *_failure(model),
        *_singular(model),
        *_dispersion_and_tests(model),
    ]


def bootstrap(model: Fitted, kind: str, level: float, left_out: int) -> list[str]:
    how = model.uncertain.method(Style(level))
    lost = [f"We left out {counted(left_out, 'refit')} that failed."] if left_out else []
    return [f"The bootstrap {_BOOTSTRAPS[kind]}, and gave {how}", *lost]


def r_squared(model: Estimated) -> list[str]:
    found, test = statistics(model), overall_test(model)
    if model.solution.is_perfect or not test.df:
        return []
    overall = f", {joint_test(test)}" if np.isfinite(test.statistic) else ""
    total = "variance" if model.design.recipe.formula.intercept else "sum of squares about zero"
    return [
        f"The model accounted for {100 * found['r_squared']:.1f}% of the {total} "
        f"(adjusted R² = {found['adj_r_squared']:.3f}{overall})."
    ]


def grouped_r_squared(model: Estimated) -> list[str]:
    found = statistics(model)
    if np.isnan(found.get("r_squared_marginal", np.nan)):
        return []
    scale = "" if model.family.is_linear else " on the link's scale"
    return [
        f"The predictors accounted for {100 * found['r_squared_marginal']:.1f}% of the "
        f"variance{scale} (marginal R²), and together with the group effects for "
        f"{100 * found['r_squared_conditional']:.1f}% (conditional R²)."
    ]


def _failure(model: Estimated) -> list[str]:
    return [] if model.converged else ["It did not converge, so the estimates are unreliable."]


def _singular(model: Estimated) -> list[str]:
    assert model.groups is not None
    at_limit = singular_note(model.design.recipe, model.groups, model.unidentified.entries)[:1]
    said = [sentence.replace("fit is", "fit was", 1) for sentence in at_limit]
    return [*said, *model.unidentified.notes]


def _dispersion_and_tests(model: Estimated) -> list[str]:
    return [*describe_dispersion(model), *([describe_tests(model)] if is_adjusted(model) else [])]


def _robust_errors(model: Estimated) -> list[str]:
    if model.covariance.kind == "classical":
        return []
    return [f"Standard errors were {describe_errors(model)}."]
