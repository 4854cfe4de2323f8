"""A results paragraph that says what was fitted and found, and claims no cause."""

import numpy as np
import pandas as pd

from regressax.designs.matrix import Design, require_response
from regressax.frequentist.linear import LinearModel
from regressax.inference.summary import Style
from regressax.inference.tables import tested_parameters
from regressax.words import counted, figure, percent

from .summaries import describe_codings, describe_errors

_MOST_COEFFICIENTS = 15


def _setting(design: Design, kind: str) -> list[str]:
    formula = design.recipe.formula
    dropped = f", after dropping {design.dropped:,} with missing values" * bool(design.dropped)
    sentences = [
        f"We fitted a {kind} of {require_response(formula).text} (formula: {formula.text.strip()}) "
        f"to {counted(design.nobs, 'observation')}{dropped}."
    ]
    for label, how in describe_codings(design).items():
        sentences.append(f"The factor {label} had {how.replace(', baseline', ', with baseline')}.")
    return sentences


def _findings(table: pd.DataFrame, details: list[str]) -> list[str]:
    sentences = []
    for name, estimate, detail in zip(table.index, table.estimate, details, strict=True):
        subject = (
            "The intercept"
            if name in ("(Intercept)", "Intercept")
            else f"The coefficient of {name}"
        )
        sentences.append(
            f"{subject} was aliased, and not estimated."
            if np.isnan(estimate)
            else f"{subject} was {figure(estimate)} ({detail})."
        )
    if (rest := len(sentences) - _MOST_COEFFICIENTS) > 0:
        sentences[_MOST_COEFFICIENTS:] = [
            f"The table gives the other {counted(rest, 'coefficient')}."
        ]
    return sentences


def _interval(lower: float, upper: float, level: float, kind: str) -> str:
    digits = next((d for d in range(3, 15) if abs(upper - lower) > 10 ** (1.5 - d) * abs(upper)), 3)
    return f"{percent(level)} {kind} interval {figure(lower, digits)} to {figure(upper, digits)}"


def _p(value: float) -> str:
    return "p < .001" if value < 0.001 else f"p = {value:.3f}".replace("0.", ".")


def least_squares(model: LinearModel, level: float) -> str:
    design, stats, df = model.design, model.statistics(), model.solution.df_residual
    sentences = _setting(design, "least-squares linear model")
    if design.weights:
        sentences.append(f"Observations were weighted by {design.weights}.")
    if model.covariance.kind != "classical":
        sentences.append(f"Standard errors were {describe_errors(model)}.")
    table = tested_parameters(model, Style(level))
    if model.solution.is_perfect:
        return " ".join(
            [
                *sentences,
                *_findings(table, ["an exact fit, with no error to estimate"] * len(table)),
            ]
        )
    if stats["df_model"]:
        test = (
            f", F({stats['df_model']}, {df}) = {stats['f_statistic']:.2f}, {_p(stats['p_value'])}"
        )
        total = "variance" if design.recipe.formula.intercept else "sum of squares about zero"
        sentences.append(
            f"The model accounted for {100 * stats['r_squared']:.1f}% of the {total} (adjusted "
            f"R² = {stats['adj_r_squared']:.3f}{test * bool(np.isfinite(stats['f_statistic']))})."
        )
    details = [
        f"{_interval(lower, upper, level, 'confidence')}, t({df}) = {t:.2f}, {_p(p)}"
        for lower, upper, t, p in table[["lower", "upper", "statistic", "p_value"]].to_numpy()
    ]
    return " ".join([*sentences, *_findings(table, details)])
