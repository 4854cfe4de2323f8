"""The printed summary of a `gam`, in mgcv's layout."""

import numpy as np

from regressax.frequentist.additive.record import Smoothed
from regressax.frequentist.estimated import ASYMPTOTIC
from regressax.frequentist.fit_statistics import statistics
from regressax.frequentist.grouped import NOT_CONVERGED
from regressax.present.page import Grid, Note, Page, aligned, p_values
from regressax.present.prose.smooths import serial_method
from regressax.words import figure, joined

from .generalised import describe_dispersion, family_lines, own_parameter_lines
from .least_squares import coding_lines, coefficient_blocks, dropped_lines, stars_for
from .mixed import Blocks, random_effects

_NEAR_LIMIT = 0.9


def additive_summary(fit: Smoothed) -> Page:
    design, found = fit.design, statistics(fit)
    blocks: Blocks = [
        "Generalised additive model fit by REML",
        *family_lines(fit),
        "",
        *coefficient_blocks(fit, "Parametric coefficients:"),
    ]
    if fit.smooths.labels:
        blocks += ["", "Smooth terms:", _smooths(fit)]
    if fit.groups and design.recipe.parametric.groupings:
        blocks += ["", *random_effects(fit, fit.groups)[:2]]
    groups = "; ".join(f"{g.name}, {len(g.groups)}" for g in design.recipe.groupings)
    sizes = [f"Effective degrees of freedom: {fit.edf:.1f}"]
    sizes += [] if fit.family.is_quasi else [f"REML criterion: {-2 * fit.log_lik:.1f}"]
    sizes += [f"Adjusted R-squared: {found['adj_r_squared']:.3f}"] if fit.is_linear_model else []
    blocks += [
        "",
        f"Number of obs: {design.nobs}{f', groups: {groups}' if groups else ''}",
        *dropped_lines(design.dropped),
        ",  ".join(sizes[:2]),
        *sizes[2:],
        *own_parameter_lines(fit),
        *coding_lines(design),
        "",
    ]
    return Page.of(*blocks, *map(Note, _notes(fit)))


def _smooths(fit: Smoothed) -> Grid:
    table = fit.smooths.table
    has_denominator = np.isfinite(table.df_denominator).any()
    columns = [[f"{value:.2f}" for value in table[name]] for name in ("edf", "df")]
    if has_denominator:
        columns.append([f"{value:.1f}" for value in table.df_denominator])
    statistic = table.statistic if has_denominator else table.statistic * table.df
    columns += [aligned(statistic.round(2)), p_values(table.p_value), stars_for(table.p_value)]
    test = ["Den.df", "F"] if has_denominator else ["Chi.sq"]
    rows = [list(row) for row in zip(table.index, *columns, strict=True)]
    return Grid(["", "edf", "Ref.df", *test, "p-value", ""], rows)


def _notes(fit: Smoothed) -> list[str]:
    smooths = fit.design.recipe.smooths
    notes = [sentence.replace("followed", "follow") for sentence in serial_method(fit)]
    notes += [note for smooth in smooths.values() for note in smooth.notes]
    notes += describe_dispersion(fit)
    if fit.tests != ASYMPTOTIC:
        allowed = ["the smoothness being estimated"]
        allowed += ["the number of groups"] if fit.groups else []
        allowed += ["the overdispersion"] if fit.adequacy.is_overdispersed else []
        notes.append(f"Errors allow for {joined(allowed)}. For mgcv's, pass tests='asymptotic'.")
    table, calls = fit.smooths.table, {c.text: c for c in fit.design.recipe.formula.all_smooths}
    cramped = [
        label
        for label, text, share in zip(
            table.index, fit.smooths.calls, table.edf / table.most_edf, strict=True
        )
        if share > _NEAR_LIMIT and smooths[text].can_grow and not calls[text].is_fixed
    ]
    if cramped:
        notes.append(
            f"k may be too small for {joined(cramped)}, with over {figure(100 * _NEAR_LIMIT)}% of "
            "the degrees of freedom that it allows. See .check_k()."
        )
    return notes + ([] if fit.converged else [f"Warning: {NOT_CONVERGED}"])
