"""How far the true effects in a meta-analysis differ.

tau^2 is the variance that the group terms add to a row. I^2 = tau^2 / (tau^2 + v), where
v = (n - p) / tr(W - W X (X'W X)^-1 X'W) is a typical row's sampling variance (Higgins and
Thompson, 2002). The prediction interval is for the true effect in a new study.

With k studies, k se^2 estimates the variance between them, where se is the error of the mean. Its
true value is r times that, where df / r is chi-squared. So a new effect less the mean is normal,

    with the variance r se^2 + max(0, tau^2 + (r - 1) k se^2),

and the interval is of the mixture over r: a confidence distribution for tau, in the manner of
Nagashima, Noma and Furukawa (2019). With infinite df, r is 1.
"""

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special

from regressax.arrays import Array
from regressax.errors import RegressaxError
from regressax.inference.fitted import Fitted
from regressax.inference.summary import Style, Summary, summarise_draws
from regressax.inference.uncertain import Uncertain
from regressax.inference.variances import mean_variances
from regressax.parameters import MAIN

from .grids.new_rows import read_rows
from .linear_predictors import LinearPredictors

_NODES = (np.arange(4000) + 0.5) / 4000


def heterogeneity(model: Fitted, style: Style) -> pd.DataFrame:
    """With moderators, `mean` and `prediction` are at the mean of their columns."""
    _require_errors(model)
    rows = read_rows(model, None, "none", [MAIN]).build()[0]
    each = LinearPredictors(model, model.uncertain).population(rows)
    mean = each.combine(np.full((1, len(each)), 1 / len(each)))
    variance = sum(mean_variances(model.design, model.parameters), np.zeros(1))
    share = variance / (variance + _typical_variance(rows.x, model.design.frame.precision))
    found = {
        "mean": mean.summarise(style),
        "prediction": _prediction(model, mean, variance, style),
        "tau": _summary(np.sqrt(variance), style),
        "i_squared": _summary(share, style),
    }
    return pd.DataFrame(
        map(np.concatenate, found.values()), pd.Index(found, name="term"), Summary._fields
    )


def _prediction(model: Fitted, mean: Uncertain, tau_squared: Array, style: Style) -> Summary:
    found = mean.with_error(tau_squared[None]).summarise(style)
    groupings = model.design.recipe.groupings
    if mean.df is None or not (groupings and np.isfinite(mean.df[0])):
        return found
    studies = min(len(grouping.groups.labels) for grouping in groupings)
    of_mean, r = mean.summarise(style).std_error ** 2, mean.df / special.chdtri(mean.df, _NODES)
    sds = np.sqrt(r * of_mean + np.maximum(tau_squared + (r - 1) * studies * of_mean, 0))
    if not sds.all():
        return found

    def surplus(margin: float) -> float:
        return float(2 * special.ndtr(margin / sds).mean() - 1 - style.level)

    margin = optimize.brentq(surplus, 0, 10 * sds.max(), xtol=1e-12 * sds.min())
    return found._replace(lower=found.estimate - margin, upper=found.estimate + margin)


def observed_effects(model: Fitted) -> pd.DataFrame:
    """Each row's estimate and known error, by the levels of its grouping factors."""
    _require_errors(model)
    design = model.design
    new = read_rows(model, None, "fitted", [MAIN])
    pairs = zip(design.recipe.groupings, new.codes, strict=True)
    names = [np.array(grouping.groups.labels)[codes] for grouping, codes in pairs]
    finest = max(names, key=lambda labels: len(set(labels)), default=design.index)
    columns = {"estimate": design.frame.y, "std_error": design.frame.precision**-0.5}
    return pd.DataFrame(columns, finest)


def _require_errors(model: Fitted) -> None:
    if not model.design.recipe.formula.errors:
        raise RegressaxError("This is for a meta-analysis, as in d | se(s) ~ 1 + (1 | study).")


def _typical_variance(x: Array, precisions: Array) -> float:
    q = linalg.orth(x * np.sqrt(precisions)[:, None] / np.linalg.norm(x, axis=0).clip(1e-300))
    return float((len(x) - q.shape[1]) / (precisions @ (1 - np.sum(q**2, axis=1))))


def _summary(values: Array, style: Style) -> Summary:
    """Of draws, or of one estimate, which then has no interval."""
    if len(values) > 1:
        return summarise_draws(values[None], style)
    return Summary(values, *np.full((3, 1), np.nan))
