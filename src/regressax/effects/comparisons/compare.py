"""Comparisons among estimates: as differences, ratios, odds ratios or standardised differences."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from regressax.arrays import Array, Numeric
from regressax.effects.effect import Effect, with_grid
from regressax.effects.grids.grid import check_size
from regressax.effects.scales.curves import Inverse, Linked
from regressax.effects.scales.inversion import Inversion
from regressax.errors import RegressaxError, check_choice, unknown
from regressax.families import LOG, LOGIT
from regressax.inference.adjust import METHODS, Adjustment
from regressax.inference.uncertain import Uncertain
from regressax.inference.variances import mean_variances
from regressax.words import joined

from .contrasts import Scheme

_LINKS = {"ratio": LOG, "odds_ratio": LOGIT}
"""The scale on which each kind of ratio is a difference."""
_HEADINGS = {
    "difference": ("Difference in", "Weighted sum of"),
    "ratio": ("Ratio of", "Weighted product of"),
    "odds_ratio": ("Odds ratio for", "Weighted product of the odds for"),
    "standardized": ("Standardised difference in", "Standardised weighted sum of"),
}
"""For weights that add up to zero, and for any others."""


def groups_of(grid: pd.DataFrame, by: Sequence[str]) -> list[Array]:
    """The rows that each combination of some columns has, in order of appearance."""
    if strays := [name for name in by if name not in grid]:
        raise unknown("variable in `by`", strays[0], map(str, grid.columns))
    if not by:
        return [np.arange(len(grid))]
    groups = grid.groupby(list(by), sort=False, observed=True).indices.values()
    return sorted(groups, key=lambda rows: rows[0])


def _require_joint_errors(effect: Effect) -> None:
    if not effect.has_joint_errors:
        raise RegressaxError(
            "The means of a grouping factor's levels have no tests between them. Use brm, or make "
            "the factor a predictor."
        )


def compare(
    effect: Effect, scheme: Scheme, by: Sequence[str], adjust: str, kind: str, across_groups: bool
) -> Effect:
    from scipy.sparse import coo_array

    _require_joint_errors(effect)
    check_choice("`adjust`", adjust, METHODS)
    check_choice("`compare`", kind, _HEADINGS)
    grid, groups = effect.grid, groups_of(effect.grid, by)
    across = [name for name in grid if name not in by]
    if not across or len(groups[0]) < 2:
        raise RegressaxError(
            "Each group has one estimate, so there is nothing to compare. See `at`."
        )

    is_ratio = kind in _LINKS
    names: list[str] = []
    firsts, entries = [], []
    for rows in groups:
        for name, weights in scheme(grid.iloc[rows][across], "/" if is_ratio else "-"):
            entries += [(w, len(names), rows[i]) for i, w in weights.items() if w]
            names.append(name)
            firsts.append(rows[0])
        check_size(len(names))
    weight, contrast, cell = np.array(entries).reshape(-1, 3).T
    matrix = coo_array((weight, (contrast.astype(int), cell.astype(int))), (len(names), len(grid)))
    values = _comparable(effect, kind).combine(matrix.tocsr())

    labels = grid.iloc[firsts][list(by)].reset_index(drop=True).rename(columns={"contrast": "of"})
    labels.insert(0, "contrast", names)
    are_contrasts = (np.abs(matrix.sum(axis=1)) <= 1e-6 * abs(matrix).sum(axis=1)).all()
    heading = _HEADINGS[kind][0 if are_contrasts else 1]
    quantity = effect.quantity.replace("Slope of", "slope of", 1)
    if kind == "odds_ratio":
        quantity = quantity.removeprefix("probability of ")
    title = "Comparisons" if are_contrasts else "Combinations"
    sets = np.zeros(len(names), dtype=int) if across_groups else np.array(firsts)
    compared = replace(
        effect,
        title=f"{title} across {joined(list(map(str, across)))}",
        quantity=f"{heading} {quantity}",
        grid=labels,
        values=values,
        curve=Inverse(LOG) if is_ratio else None,
        by=tuple(labels.columns[1:]),
        compared=tuple(map(str, across)),
        continuous=False,
        is_surface=False,
        extrapolated=None if effect.extrapolated is None else abs(matrix) @ effect.extrapolated > 0,
        null=1.0 if is_ratio else 0.0,
        adjustment=Adjustment(adjust, sets),
        one_sided=None,
        source=None,
        predictor=None,
        inversion=_inversion(effect, values, matrix.tocsr(), kind, across),
    )
    return _standardised(compared) if kind == "standardized" else compared


def _inversion(
    effect: Effect, values: Uncertain, weights: Numeric, kind: str, across: Sequence[str]
) -> Inversion | None:
    """For comparisons of two cells each, if a curve stands between them and the model's scale."""
    curve, predictor = effect.curve, effect.predictor
    are_pairs = (np.diff(weights.indptr) == 2).all() and not weights.sum(axis=1).any()
    if curve is None or predictor is None or not are_pairs:
        return None
    sizes = abs(weights).sum(axis=1)[:, None] / 2
    signs = weights.sign()
    change = effect.values.combine(signs)
    contrast = change if effect.reshaping & set(across) else predictor.combine(signs)

    def compared(level: Array, change: Array) -> Array:
        high, low = curve(level + change / 2), curve(level - change / 2)
        if kind in _LINKS:
            high, low = map(Linked(_LINKS[kind]), (high, low))
        return sizes * (high - low)

    return Inversion.of(compared, values, effect.values.combine(abs(signs) / 2), change, contrast)


def _comparable(effect: Effect, kind: str) -> Uncertain:
    """The estimates on the scale where the comparison is a difference."""
    shown, question = effect.shown, effect.question
    if kind == "odds_ratio":
        is_probability = (
            question.is_curved
            and not question.is_score
            and (question.link.low, question.link.high) == (0, 1)
        )
        if not is_probability or effect.source is None:
            raise RegressaxError(
                "An odds ratio compares probabilities, as from a binomial fit's marginal means. "
                "Use compare='ratio' or 'difference'."
            )
        return shown.apply(Linked(LOGIT))
    if kind == "ratio":
        if question.scale == "link" and question.link.name != "identity" and effect.source:
            raise RegressaxError(
                "A ratio of values on the link's scale means nothing. Leave out `scale`, or use "
                "compare='difference'."
            )
        likely = shown.summarise(question.style).estimate if shown.draws is None else shown.draws
        if (likely <= 0).any():
            raise RegressaxError("A ratio needs positive estimates. Use compare='difference'.")
        return shown.apply(Linked(LOG))
    return shown


def _standardised(effect: Effect) -> Effect:
    """In units of one observation's standard deviation: the residual's, with the groups'."""
    question, parameters = effect.question, effect.question.model.parameters
    family = question.model.family
    is_constant = family.is_normal and str(family.noise_parameter) in parameters
    if not is_constant or question.parameter or question.undone:
        raise RegressaxError(
            "A standardised difference needs a Gaussian model with one residual standard "
            "deviation, on the model's own scale. Use compare='difference' or 'ratio'."
        )
    noise = parameters[str(family.noise_parameter)] / np.sqrt(question.usual_weight)
    spread, unit = noise, "the residual standard deviation"
    if question.design.recipe.groupings:
        spread = np.sqrt(noise**2 + sum(mean_variances(question.design, parameters)))
        unit = "the standard deviation of residuals and group effects together"
    notes = (*effect.notes, f"In units of {unit}, whose own uncertainty the intervals allow for.")
    return replace(effect, values=effect.values.in_units_of(spread), adjustment=None, notes=notes)


def joint_tests(effect: Effect, by: Sequence[str]) -> pd.DataFrame:
    """Within each group, Wald's test that all its estimates are zero."""
    _require_joint_errors(effect)
    groups = groups_of(effect.grid, by)
    tests = pd.DataFrame([effect.tested[rows].joint_test() for rows in groups])
    keys = effect.grid.iloc[[rows[0] for rows in groups]][list(by)].reset_index(drop=True)
    return with_grid(keys, dict(tests.rename(columns={"df_denominator": "df_residual"})), True)
