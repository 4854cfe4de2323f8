"""The printed summaries of mixed models, in lmerTest's layout."""

import numpy as np

from regressax.engines.penalised.groups import Groups
from regressax.frequentist.checks.residuals import scaled_residuals
from regressax.frequentist.checks.singular import singular_note
from regressax.frequentist.estimated import ASYMPTOTIC, KENWARD_ROGER, Estimated
from regressax.frequentist.fit_statistics import statistics
from regressax.frequentist.grouped import NOT_CONVERGED
from regressax.inference.variances import block_ranges
from regressax.present.page import Grid, Note, Page, aligned
from regressax.present.prose.apa import p_value
from regressax.present.prose.heterogeneity import heterogeneity_sentences
from regressax.present.prose.smooths import serial_method

from .least_squares import (
    coding_lines,
    coefficient_blocks,
    dropped_lines,
    quartile_grid,
    two_valued_lines,
)

Blocks = list[str | Grid]


def linear_mixed_summary(model: Estimated, groups: Groups) -> Page:
    design = model.design
    kind, whose = "Linear mixed model", "Satterthwaite's"
    if model.tests == KENWARD_ROGER:
        whose = "Kenward and Roger's"
    elif design.recipe.formula.errors:
        kind, whose = "Meta-analysis", "Knapp and Hartung's"
    blocks: Blocks = [
        f"{kind} fit by {'REML' if model.reml else 'maximum likelihood'}. "
        + ("Tests are z." if model.tests == ASYMPTOTIC else f"t tests use {whose} method."),
        *formula_lines(model),
        "",
        f"REML criterion at convergence: {-2 * model.log_lik:.1f}"
        if model.reml
        else criteria(model),
        "",
    ]
    if design.in_memory:
        scaled = scaled_residuals(model)[design.frame.precision > 0]
        blocks += [
            "Scaled residuals:",
            quartile_grid(np.quantile(scaled, np.linspace(0, 1, 5))),
            "",
        ]
    blocks += [
        *random_effects(model, groups),
        "",
        *coefficient_blocks(model, "Fixed effects:"),
    ]
    blocks += closing(model, groups, model.converged)
    return Page.of(*blocks, *two_valued_lines(design, "glmer"))


def formula_lines(model: Estimated) -> list[str]:
    weights = [f"Weights: {model.design.weights}"] if model.design.weights else []
    return [f"Formula: {model.design.recipe.formula.text.strip()}", *weights]


def criteria(model: Estimated) -> Grid:
    found = model.criteria()
    values = [found["aic"], found["bic"], model.log_lik, -2 * model.log_lik]
    return Grid(["AIC", "BIC", "logLik", "-2*log(L)"], [[f"{value:.1f}" for value in values]], 0)


def random_effects(model: Estimated, groups: Groups) -> Blocks:
    groupings = model.design.recipe.groupings
    labels: list[list[str]] = []
    variances: list[float] = []
    correlations: list[list[str]] = []
    matrices = model.unidentified.masked(groups.covariances)
    for grouping, matrix in zip(groupings, matrices, strict=True):
        sd = np.sqrt(np.diag(matrix))
        with np.errstate(all="ignore"):
            r = matrix / np.outer(sd, sd)
        plain = [name for effects in grouping.effects for name in effects.columns]
        names = np.where(grouping.enters(), plain, grouping.columns).tolist()
        of_smooths = {
            span.start + j
            for term, part, span in grouping.placed()
            if term.smooth
            for j in range(len(part.columns))
        }
        first = len(labels)
        for block in block_ranges(grouping):
            for i in (i for i in block if i not in of_smooths):
                labels.append([f" {grouping.name}" if len(labels) == first else "", names[i]])
                variances.append(matrix[i, i])
                correlations.append(
                    ["" if np.isnan(v) else f"{v:.2f}" for v in r[i, block.start : i]]
                )
    if model.is_linear_model and model.constants:
        labels.append([" Residual", ""])
        variances.append(groups.sigma**2)
        correlations.append([])
    width = max(map(len, correlations))
    columns = zip(
        labels, aligned(variances), aligned(np.sqrt(variances)), correlations, strict=True
    )
    rows = [
        [*label, variance, sd, *r, *[""] * (width - len(r))] for label, variance, sd, r in columns
    ]
    header = [" Groups", "Name", "Variance", "Std.Dev.", *["Corr", *[""] * width][:width]]
    counts = "; ".join(f"{grouping.name}, {len(grouping.groups)}" for grouping in groupings)
    return [
        "Random effects:",
        Grid(header, rows, 2),
        f"Number of obs: {model.design.nobs}, groups: {counts}",
        *dropped_lines(model.design.dropped),
    ]


def closing(model: Estimated, groups: Groups, converged: bool) -> list[str]:
    found, lines = statistics(model), []
    if "q" in found:
        test = f"Q({found['df_q']:.0f}) = {found['q']:.2f}, {p_value(found['p_q'])}"
        lines += ["", f"Test of heterogeneity: {test}.", *heterogeneity_sentences(model)]
    elif not np.isnan(found["icc"]):
        lines += [
            "",
            f"R-squared: {found['r_squared_marginal']:.3f} marginal, "
            f"{found['r_squared_conditional']:.3f} conditional;  ICC: {found['icc']:.3f}",
        ]
    if model.rho is not None:
        lines += ["", *(Note(text.replace("followed", "follow")) for text in serial_method(model))]
    lines += coding_lines(model.design)
    if note := model.unidentified.notes:
        lines += ["", *note]
    if note := singular_note(model.design.recipe, groups, model.unidentified.entries):
        lines += ["", *note]
    if not converged:
        lines += ["", f"Warning: {NOT_CONVERGED}"]
    return lines
