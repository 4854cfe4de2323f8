"""Whether a group's residuals are curved or autocorrelated, in a model that allows for neither.

Curvature has the score test of `random_slopes.py`, for a cubic in each level. For autocorrelation,
the series are taken to be the cells of all the grouping factors. Where a time repeats in a cell,
they are the runs of its rows in which time rises.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from regressax.arrays import Array
from regressax.designs.groups import distinct_groups, factors_in
from regressax.designs.values import payload
from regressax.formula.tree import Node
from regressax.inference.covariance import f_tail

from .estimated import Estimated
from .random_slopes import LEVEL, WithinLevels
from .residuals import scaled_residuals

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


def _is_curved(codes: Array, z: Array, time: Array, residuals: Array, level: float) -> bool:
    levels, scaled = WithinLevels(codes), (time - time.mean()) / time.std()
    present = levels.orthonormalised(np.vstack([np.ones(len(time)), z]))
    cubic = levels.orthonormalised(scaled ** np.arange(1, _DEGREE + 1)[:, None], present)
    squares, own = (
        sum(np.sum(levels.sums(u * residuals) ** 2) for u in us) for us in (cubic, present)
    )
    df, taken = (round(sum(u @ u for u in us)) for us in (cubic, present))
    left, error_df = residuals @ residuals - squares - own, len(time) - df - taken
    if min(df, error_df) < 1 or left <= 0:
        return False
    inflation = squares / df / (left / error_df)
    return inflation > _HARMLESS_INFLATION and f_tail(inflation, df, error_df) < level


def _plain_correlation(cells: Array, time: Array, residuals: Array, level: float) -> float | None:
    is_same = np.diff(cells) == 0
    follows = is_same & (np.diff(time) > 0)
    if not follows.sum() > _MOSTLY * is_same.sum():
        return None
    own = residuals - (np.bincount(cells, residuals) / np.maximum(np.bincount(cells), 1))[cells]
    r = float(np.mean((own[1:] * own[:-1])[follows]) / np.mean(own**2))
    is_plain = r > _HARMLESS_CORRELATION and special.ndtr(-r * np.sqrt(follows.sum())) < level
    return r if is_plain else None
