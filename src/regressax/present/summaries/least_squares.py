"""The printed summaries: R's layout for least squares and t tests, brms's for posteriors."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.matrix import Design, require_response
from regressax.frequentist.checks.diagnostics import residual_quartiles
from regressax.frequentist.estimated import Estimated
from regressax.frequentist.fit_statistics import overall_test, statistics
from regressax.frequentist.models.ttest import TTestResult
from regressax.inference.freedom import Fixed
from regressax.inference.smooths import parametric
from regressax.inference.summary import Style
from regressax.inference.tables import tested_parameters
from regressax.present.page import Grid, Page, aligned, p_values
from regressax.words import counted, figure

_STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}


def describe_errors(model: Estimated) -> str:
    covariance, cluster = model.covariance, model.design.cluster
    if not covariance.clusters:
        return f"heteroskedasticity-consistent ({covariance.kind})"
    kind = f"{covariance.kind}, {covariance.why}" if covariance.why else covariance.kind
    how = f"{counted(covariance.clusters, 'cluster')}, {kind}"
    return f"clustered by {cluster} ({how}), {covariance.freedom.describe()}"


def describe_codings(design: Design) -> dict[str, str]:
    recipe = design.recipe
    parts = [recipe, *(effects for grouping in recipe.groupings for effects in grouping.effects)]
    terms = [term for part in [*parts, *recipe.parameters.values()] for term in part.terms]
    contrasted = {v.label for term in terms for v, whole in term.parts if not whole}
    return {
        label: coding.description if label in contrasted else "one column per level"
        for label, coding in design.codings.items()
        if label in recipe.parametric.all_variables
    }


def coding_lines(design: Design) -> list[str]:
    lines = [f"  {label}: {how}" for label, how in describe_codings(design).items()]
    return ["", "Factors:", *lines] if lines else []


def two_valued_lines(design: Design, function: str) -> list[str]:
    name = require_response(design.recipe.formula).text
    seen = design.profile.moments[name]
    if not (seen.is_binary and seen.low < seen.high and seen.n > 2):
        return []
    return [
        "",
        f"{name} takes only two values: {function} with family='binomial' may suit it better.",
    ]


def dropped_lines(count: int) -> list[str]:
    return [f"  ({counted(count, 'observation')} deleted due to missingness)"] if count else []


def quartile_grid(quartiles: Array) -> Grid:
    places = 5 - math.log10(np.abs(quartiles).max() or 1)
    cells = aligned(round(value, max(0, round(places))) for value in quartiles.tolist())
    return Grid(["Min", "1Q", "Median", "3Q", "Max"], [cells], 0)


def coefficient_blocks(model: Estimated, title: str) -> list[str | Grid]:
    part = parametric(model)
    if aliased := part.undetermined.shape[1]:
        title += f" ({aliased} not defined because of singularities)"
    table = tested_parameters(part, Style())
    letter = "z" if model.covariance.freedom == Fixed(np.inf) else "t"
    blocks: list[str | Grid] = [title, _coefficients(table, letter)]
    if (table.p_value < max(_STARS)).any():
        legend = " ".join(f"'{stars}' {limit}" for limit, stars in _STARS.items())
        blocks += ["---", f"Signif. codes:  0 {legend} ' ' 1"]
    return [*blocks, *model.uncertain.as_printed().cautions()]


def least_squares_summary(model: Estimated) -> Page:
    design = model.design
    solution = model.solution
    stats = statistics(model)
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
        title = "Weighted Residuals:" if design.weights else "Residuals:"
        blocks += [title, quartile_grid(residual_quartiles(model)), ""]
    blocks += coefficient_blocks(model, "Coefficients:")

    df = solution.df_residual
    blocks += [
        "",
        f"Residual standard error: {aligned([float(f'{solution.sigma:.4g}')])[0]} on {df} degrees "
        "of freedom",
    ]
    blocks += dropped_lines(design.dropped)
    if stats["df_model"]:
        blocks.append(
            f"Multiple R-squared:  {stats['r_squared']:.4g},  Adjusted R-squared:  "
            f"{stats['adj_r_squared']:.4g}"
        )
        test = overall_test(model)
        if np.isnan(test.statistic) and model.covariance.kind != "classical":
            blocks.append("F-statistic: not available, as the data cannot show every error")
        else:
            blocks.append(
                f"F-statistic: {test.statistic:.4g} on {test.df} and "
                f"{figure(test.df_denominator if df else 0, 4)} DF,  "
                f"p-value: {p_values([test.p_value], 4)[0]}"
            )
    if model.covariance.kind != "classical":
        blocks.append(f"Standard errors and tests: {describe_errors(model)}")
    return Page.of(*blocks, *coding_lines(design), *two_valued_lines(design, "glm"))


def stars_for(p_values: Iterable[float]) -> list[str]:
    return [next((s for limit, s in _STARS.items() if p < limit), "").ljust(3) for p in p_values]


def _coefficients(table: pd.DataFrame, letter: str) -> Grid:
    both = table[["estimate", "std_error"]].to_numpy().T.ravel()
    sizes = np.abs(both[np.isfinite(both) & (both != 0)])
    places = max(1, 3 - math.floor(math.log10(sizes.min()))) if len(sizes) else 1
    numbers = aligned(round(value, places) for value in both.tolist())
    columns = [
        numbers[: len(table)],
        numbers[len(table) :],
        *([["NaN" if np.isnan(df) else f"{df:.2f}" for df in table.df]] if "df" in table else []),
        aligned(table.statistic.round(3)),
        p_values(table.p_value),
    ]
    stars = stars_for(table.p_value)
    rows = [
        [name, *(["NA"] * len(cells) if np.isnan(estimate) else cells), mark]
        for name, estimate, mark, *cells in zip(
            table.index, table.estimate, stars, *columns, strict=True
        )
    ]
    df = ["df"] if "df" in table else []
    return Grid(
        ["", "Estimate", "Std. Error", *df, f"{letter} value", f"Pr(>|{letter}|)", ""], rows
    )


def t_test_summary(test: TTestResult) -> Page:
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
        *dropped_lines(test.dropped),
        f"t = {test.statistic:.5g}, df = {figure(test.df, 5)}, p-value "
        f"{p if p.startswith('<') else f'= {p}'}",
        f"alternative hypothesis: true {subject} is {relation[test.alternative]} {test.mu:g}",
        f"{100 * test.level:g} percent confidence interval:",
        " " + " ".join(aligned([test.lower, test.upper], 7)),
        "sample estimates:",
        Grid(headers, [aligned(test.means, 7)], 0),
        f"Cohen's d: {test.cohens_d:.3g}",
    )
