"""What a `gam` leaves in its groups' residuals: curves, autocorrelation, or effects of their own.

Curves and effects have the score test of `random_slopes.py`, a curve as a cubic in each level.
It leaves out the other effects' leverage, which errs towards silence. For autocorrelation,
the series are taken to be the cells of all the grouping factors. Where a time repeats in a cell,
they are the runs of its rows in which time rises.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from regressax.arrays import Array
from regressax.designs.columns import Term
from regressax.designs.data.values import payload
from regressax.designs.groups import distinct_groups, factors_in
from regressax.formula.tree import Node
from regressax.frequentist.checks.random_slopes import LEVEL, MOST_COLUMNS, WithinLevels
from regressax.frequentist.checks.residuals import scaled_residuals
from regressax.frequentist.estimated import Estimated
from regressax.inference.covariance import f_tail

_DEGREE = 3
_MOSTLY = 0.6  # of neighbouring rows, in which time must rise for them to be series
_HARMLESS_INFLATION = 1.5
_HARMLESS_CORRELATION = 0.15


class Dependence(NamedTuple):
    time: Node
    curved: list[str]
    """The grouping factors whose levels have curves of their own."""
    correlation: float | None
    """Of neighbours, if that is plain."""
    are_cells_series: bool


class OwnEffect(NamedTuple):
    """A term whose effect differs between a factor's levels, in its size or along some time."""

    term: str
    grouping: str
    time: str | None


def unmodelled_effects(fit: Estimated) -> list[OwnEffect]:
    design, recipe = fit.design, fit.design.recipe
    if not (recipe.groupings and design.in_memory) or design.has_categories:
        return []
    residuals, whole = scaled_residuals(fit), design.whole
    kept = np.isfinite(residuals) & (design.frame.precision > 0)
    terms = [term for term in recipe.terms if term.parts and len(term.columns) <= MOST_COLUMNS]
    tests = []
    for grouping, rows in zip(recipe.groupings, whole.group_rows(), strict=False):
        levels = WithinLevels(rows.codes[kept])
        constant = levels.orthonormalised(np.ones((1, kept.sum())))
        for term in terms:
            columns = whole.columns[term.columns][:, kept]
            own = levels.orthonormalised(columns, constant)
            if not np.any(own):
                continue
            found = OwnEffect(term.label, grouping.name, None)
            tests.append((found, _p_value(levels, own, constant, residuals[kept])))
            for node in _curves_by(term, fit):
                cubic = _cubic(payload(design.frame.values[node.text])[kept])
                shared = [*constant, *own, *levels.orthonormalised(cubic, [*constant, *own])]
                curves = levels.orthonormalised(np.vstack([x * cubic for x in columns]), shared)
                p = _p_value(levels, curves, shared, residuals[kept])
                tests.append((found._replace(time=node.text), p))
    return [found for found, p in tests if p < LEVEL / len(tests)]


def _curves_by(term: Term, fit: Estimated) -> list[Node]:
    """The times of the smooths that have this term as their `by`."""
    calls = fit.design.recipe.formula.smooths
    return [c.numbers[0] for c in calls if c.by and c.by.text == term.label and not c.numbers[1:]]


def unmodelled_dependence(fit: Estimated) -> Dependence | None:
    recipe = fit.design.recipe
    formula = recipe.formula
    has_curves = any(term.smooth and not term.smooth.is_random_effect for term in formula.groups)
    times = dict.fromkeys(call.numbers[0] for call in formula.smooths if len(call.numbers) == 1)
    if has_curves or formula.autoregression or not (times and formula.groups):
        return None
    if not fit.design.in_memory or fit.design.has_categories:
        return None

    frame, residuals = fit.design.frame, scaled_residuals(fit)
    kept = np.isfinite(residuals) & (frame.precision > 0)
    level = LEVEL / (len(times) * (len(recipe.groupings) + 1))
    cells = distinct_groups(factors_in(formula.grouping_variables, frame.values))[0][kept]
    pairs = zip(recipe.groupings, fit.design.whole.group_rows(), strict=False)
    groups = {g.name: (rows.codes[kept], rows.columns[:, kept]) for g, rows in pairs}
    for node in times:
        time = payload(frame.values[node.text])[kept]
        curved = [n for n, own in groups.items() if _is_curved(*own, time, residuals[kept], level)]
        order = np.lexsort([time, cells])
        are_series = not np.any((np.diff(cells[order]) == 0) & (np.diff(time[order]) == 0))
        order = order if are_series else np.argsort(cells, kind="stable")
        correlation = _plain_correlation(cells[order], time[order], residuals[kept][order], level)
        if curved or correlation:
            return Dependence(node, curved, correlation, are_series)
    return None


def _cubic(time: Array) -> Array:
    return ((time - time.mean()) / time.std()) ** np.arange(1, _DEGREE + 1)[:, None]


def _is_curved(codes: Array, z: Array, time: Array, residuals: Array, level: float) -> bool:
    levels = WithinLevels(codes)
    present = levels.orthonormalised(np.vstack([np.ones(len(time)), z]))
    return (
        _p_value(levels, levels.orthonormalised(_cubic(time), present), present, residuals) < level
    )


def _p_value(
    levels: WithinLevels, tested: Sequence[Array], present: Sequence[Array], residuals: Array
) -> float:
    """That residuals are noise along some orthonormal columns, or 1 if any excess is harmless."""
    squares, own = (
        sum(np.sum(levels.sums(u * residuals) ** 2) for u in us) for us in (tested, present)
    )
    df, taken = (round(sum(float(u @ u) for u in us)) for us in (tested, present))
    left, error_df = residuals @ residuals - squares - own, len(residuals) - df - taken
    if min(df, error_df) < 1 or left <= 0:
        return 1.0
    inflation = squares / df / (left / error_df)
    return float(f_tail(inflation, df, error_df)) if inflation > _HARMLESS_INFLATION else 1.0


def _plain_correlation(cells: Array, time: Array, residuals: Array, level: float) -> float | None:
    is_same = np.diff(cells) == 0
    follows = is_same & (np.diff(time) > 0)
    if not follows.sum() > _MOSTLY * is_same.sum():
        return None
    own = residuals - (np.bincount(cells, residuals) / np.maximum(np.bincount(cells), 1))[cells]
    r = float(np.mean((own[1:] * own[:-1])[follows]) / np.mean(own**2))
    is_plain = r > _HARMLESS_CORRELATION and special.ndtr(-r * np.sqrt(follows.sum())) < level
    return r if is_plain else None
