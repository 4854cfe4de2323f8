"""The printed summaries: R's layout for least squares and t tests, brms's for posteriors."""

import math

import numpy as np
import pandas as pd

from regressax.designs.matrix import Design
from regressax.frequentist.diagnostics import residual_quartiles
from regressax.frequentist.linear import LinearModel
from regressax.frequentist.ttest import TTestResult
from regressax.inference.summary import Style
from regressax.inference.tables import tested_parameters
from regressax.words import counted, figure

from .page import Grid, Page, aligned, p_values

_STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}


def describe_errors(model: LinearModel) -> str:
    kind, clusters = model.covariance.kind, model.covariance.clusters
    if clusters:
        return f"clustered by {model.design.cluster} ({counted(clusters, 'cluster')}, {kind})"
    return kind if kind == "classical" else f"heteroskedasticity-consistent ({kind})"


def describe_codings(design: Design) -> dict[str, str]:
    contrasted = {v.label for term in design.recipe.terms for v, whole in term.parts if not whole}
    return {
        label: coding.description if label in contrasted else "one column per level"
        for label, coding in design.codings.items()
    }


def coding_lines(design: Design) -> list[str]:
    lines = [f"  {label}: {how}" for label, how in describe_codings(design).items()]
    return ["", "Factors:", *lines] if lines else []


def least_squares(model: LinearModel) -> Page:
    design, solution, stats = model.design, model.solution, model.statistics()
    weights = f", weights = {design.weights}" if design.weights else ""
    blocks: list[str | Grid] = [
        "Call:",
        f"lm(formula = {design.recipe.formula.text.strip()}{weights})",
        "",
    ]
    if not solution.df_residual:
        blocks += [
            f"All {design.nobs} residuals are 0: there are no residual degrees of freedom.",
            "",
        ]
    elif design.in_memory:
        quartiles = residual_quartiles(model)
        places = 5 - math.log10(np.abs(quartiles).max() or 1)
        cells = aligned(round(value, max(0, round(places))) for value in quartiles.tolist())
        title = "Weighted Residuals:" if design.weights else "Residuals:"
        blocks += [title, Grid(["Min", "1Q", "Median", "3Q", "Max"], [cells], 0), ""]

    aliased = int(solution.aliased.sum())
    blocks.append(
        "Coefficients:" + f" ({aliased} not defined because of singularities)" * bool(aliased)
    )
    table = tested_parameters(model, Style())
    blocks.append(_coefficients(table))
    if (table.p_value < max(_STARS)).any():
        legend = " ".join(f"'{stars}' {limit}" for limit, stars in _STARS.items())
        blocks += ["---", f"Signif. codes:  0 {legend} ' ' 1"]

    df = solution.df_residual
    blocks += [
        "",
        f"Residual standard error: {aligned([float(f'{solution.sigma:.4g}')])[0]} on {df} degrees "
        "of freedom",
    ]
    if design.dropped:
        blocks.append(f"  ({counted(design.dropped, 'observation')} deleted due to missingness)")
    if stats["df_model"]:
        blocks.append(
            f"Multiple R-squared:  {stats['r_squared']:.4g},  Adjusted R-squared:  "
            f"{stats['adj_r_squared']:.4g}"
        )
        blocks.append(
            f"F-statistic: {stats['f_statistic']:.4g} on {stats['df_model']} and {df} DF,  "
            f"p-value: {p_values([stats['p_value']], 4)[0]}"
            if not (np.isnan(stats["f_statistic"]) and model.covariance.clusters)
            else "F-statistic: not available, with too few clusters for so many coefficients"
        )
    if model.covariance.kind != "classical":
        blocks.append(f"Standard errors and tests: {describe_errors(model)}")
    return Page.of(*blocks, *coding_lines(design))


def _coefficients(table: pd.DataFrame) -> Grid:
    both = table[["estimate", "std_error"]].to_numpy().T.ravel()
    sizes = np.abs(both[np.isfinite(both) & (both != 0)])
    places = max(1, 3 - math.floor(math.log10(sizes.min()))) if len(sizes) else 1
    numbers = aligned(round(value, places) for value in both.tolist())
    columns = [
        numbers[: len(table)],
        numbers[len(table) :],
        aligned(table.statistic.round(3)),
        p_values(table.p_value),
    ]
    stars = [
        next((s for limit, s in _STARS.items() if p < limit), "").ljust(3) for p in table.p_value
    ]
    rows = [
        [name, *(["NA"] * 4 if np.isnan(estimate) else cells), mark]
        for name, estimate, mark, *cells in zip(
            table.index, table.estimate, stars, *columns, strict=True
        )
    ]
    return Grid(["", "Estimate", "Std. Error", "t value", "Pr(>|t|)", ""], rows)


def t_test(test: TTestResult) -> Page:
    p = p_values([test.p_value], 4)[0]
    relation = {"two-sided": "not equal to", "less": "less than", "greater": "greater than"}
    subject = "mean difference" if test.method.startswith("Paired") else "mean"
    if len(test.means) == 2:
        subject = "difference in means between group {} and group {}".format(*test.means.index)
    headers = (
        [f"mean in group {name}" for name in test.means.index]
        if len(test.means) == 2
        else [subject]
    )
    return Page.of(
        f"\t{test.method}",
        "",
        f"data:  {test.description}",
        *[f"  ({counted(test.dropped, 'observation')} deleted due to missingness)"]
        * bool(test.dropped),
        f"t = {test.statistic:.5g}, df = {figure(test.df, 5)}, p-value "
        f"{p if p.startswith('<') else f'= {p}'}",
        f"alternative hypothesis: true {subject} is {relation[test.alternative]} {test.mu:g}",
        f"{100 * test.level:g} percent confidence interval:",
        " " + " ".join(aligned([test.lower, test.upper], 7)),
        "sample estimates:",
        Grid(headers, [aligned(test.means, 7)], 0),
        f"Cohen's d: {test.cohens_d:.3g}",
    )
