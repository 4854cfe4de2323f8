"""Each smooth's effective degrees of freedom, and the test that it is zero.

For a population's smooth with the covariance V over the fitted rows, Wood (2013) takes Wald's
statistic in the r directions where V is largest. Here r is the trace of 2 A - A^2, for the smooth's
part A of the influence matrix. With d the standardised estimates along those, and r = k + v for a
whole number k,

    T = d_1^2 + ... + d_k^2 + v d_(k+1)^2 +- sqrt(2 v (1 - v)) d_k d_(k+1)

has the mean and the variance of chi-squared on r. Here T / r is referred to F, with the mean of the
two signs' p-values, and with the fit's own degrees of freedom for those directions below.

A factor smooth assumes how its levels' variance is shared between slow and fast shapes. Real curves
are often smoother than that, which makes the tested directions seem more certain than they are. So
the covariance C of d is estimated afresh, from how much more the levels vary in those very
directions than the model expects. As in Greenhouse and Geisser's (1959) correction, T is divided by
the mean of C's diagonal, and both degrees of freedom shrink by tr(C)^2 / (r tr(C^2)).

A smooth of groups has no free part, and gets the test of a variance in `SmoothEffects`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array, spans
from regressax.designs.columns import brms_name
from regressax.designs.smooths.smooth import SmoothTerm
from regressax.engines.penalised.smooth_effects import SmoothEffects
from regressax.frequentist.estimated import ASYMPTOTIC, Estimated
from regressax.inference.covariance import f_tail
from regressax.inference.normal import Normal
from regressax.inference.variances import matrix_root
from regressax.parameters import MAIN, block_of, smooth_block

COLUMNS = ["edf", "df", "df_denominator", "statistic", "p_value", "most_edf"]


class SmoothTests(NamedTuple):
    labels: list[str]
    calls: list[str]
    """The text of the call that each comes from."""
    values: Array
    """Smooths by `COLUMNS`."""

    @classmethod
    def none(cls) -> "SmoothTests":
        return cls([], [], np.zeros((0, len(COLUMNS))))

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.values, pd.Index(self.labels, name="term"), COLUMNS)


def smooth_tests(
    fit: Estimated, effects: SmoothEffects, to_record: Array, scale: float
) -> SmoothTests:
    """`fit` has the covariance given the variances, and its estimate is `to_record @ g`."""
    ranks = effects.ranks[to_record.argmax(axis=1)]

    def excess(loadings: Array) -> tuple[Array, float]:
        return _excess(fit, effects, np.sqrt(scale) * loadings @ to_record, scale)

    rows = [*_of_population(fit, effects, ranks, excess), *_of_groups(fit, effects, scale)]
    if not rows:
        return SmoothTests.none()
    labels, calls, values = zip(*rows, strict=True)
    return SmoothTests(list(labels), list(calls), np.array(values))


Row = tuple[str, str, list[float]]
Excess = Callable[[Array], tuple[Array, float]]


def _excess(
    fit: Estimated, effects: SmoothEffects, loadings: Array, scale: float
) -> tuple[Array, float]:
    """C, and the degrees of freedom of its trace. Two levels go to the means of two groups."""
    found = []
    for i, grouping in enumerate(fit.design.recipe.groupings):
        left = 1 - 2 / len(grouping.groups)
        is_judged = fit.tests != ASYMPTOTIC and len(grouping.penalties) and left > 0
        if is_judged and (spread := effects.level_spread(i, loadings)):
            found.append(spread._replace(observed=spread.observed / scale, df=spread.df * left))
    covariance, doubt = np.eye(len(loadings)), 0.0
    whole = max(sum(spread.share for spread in found), 1)
    for share, observed, expected, df in found:
        covariance += share / whole * (observed - expected)
        doubt += (share / whole) ** 2 / df
    return covariance, 1 / doubt if doubt else np.inf


def _of_population(
    fit: Estimated, effects: SmoothEffects, ranks: Array, excess: Excess
) -> Iterator[Row]:
    recipe, positions = fit.design.recipe, fit.parameters.positions
    estimates, first = fit.uncertain.as_printed(), sum(len(g.targets) for g in recipe.groupings)
    start = len(estimates) - len(fit.smooth_coefficients)
    edf, ranks = effects.edf[first:], ranks[len(ranks) - len(fit.smooth_coefficients) :]
    for name, part in {MAIN: recipe, **recipe.parameters}.items():
        coefficients = positions(block_of(name))[::-1][: len(part.columns)][::-1]
        offset, left = len(coefficients) - len(part.columns), positions(smooth_block(name))
        for term in part.smooth_terms:
            count = len(term.labels)
            free = coefficients[offset + np.array(term.columns, dtype=int)].reshape(count, -1)
            penalised, left = np.split(left, [count * term.smooth.penalised.shape[1]])
            for label, own, wiggly in zip(
                term.labels, free, penalised.reshape(count, -1), strict=True
            ):
                kept = int(estimates.loadings[own].any(axis=1).sum())
                rank = kept + ranks[wiggly - start].sum()
                test = _wald(term, estimates[np.append(own, wiggly)], rank, excess)
                size = kept + edf[wiggly - start].sum()
                yield brms_name(label, name), term.call.text, [size, *test, kept + len(wiggly)]


def _wald(term: SmoothTerm, estimates: Normal, rank: float, excess: Excess) -> list[float]:
    on_rows = estimates.combine(matrix_root(term.smooth.products).T)
    axes, sds, _ = np.linalg.svd(on_rows.loadings @ on_rows.covariance.root, full_matrices=False)
    rank = min(max(rank, 1.0), float(np.sum(sds > 1e-7 * sds[0])))
    if not rank:
        return [np.nan] * 4
    k, part = int(rank), rank % 1
    along = on_rows.combine((axes[:, : k + (part > 0)] / sds[: k + (part > 0)]).T)
    covariance, df_of_levels = excess(along.loadings[: round(rank)])
    inflation = covariance.diagonal().mean()
    sphericity = len(covariance) * inflation**2 / np.sum(covariance**2)
    top = max(sphericity * rank, 1)
    d = np.append(along.value, 0) / np.sqrt(inflation)
    total = d[:k] @ d[:k] + part * d[k] ** 2
    cross = np.sqrt(2 * part * (1 - part)) * d[k - 1] * d[k]
    loadings = along.loadings[: round(rank)] * sds[: round(rank), None]
    df = min(on_rows.covariance.freedom.joint(loadings).df, sphericity * df_of_levels)
    p = np.mean([f_tail(max(total + sign * cross, 0) / rank, top, df) for sign in (-1, 1)])
    return [top, df, total / rank, float(p)]


def _of_groups(fit: Estimated, effects: SmoothEffects, scale: float) -> Iterator[Row]:
    groupings, width = fit.design.recipe.groupings, len(effects.edf)
    has_scale = fit.is_linear_model or fit.family.has_dispersion_parameter or scale != 1
    df = max(fit.df_residual, 1) if has_scale else np.inf
    for grouping, place in zip(groupings, spans(len(g.targets) for g in groupings), strict=True):
        for written, part, span in grouping.placed():
            for term in part.smooth_terms:
                columns = np.arange(width)[place][span].reshape(len(term.labels), -1)
                for label, own in zip(term.labels, columns, strict=True):
                    f, rank = effects.variance_test(np.isin(np.arange(width), own))
                    test = [rank, df, f / scale, f_tail(f / scale, rank, df)]
                    values = [effects.edf[own].sum(), *test, len(own) * len(grouping.groups)]
                    yield brms_name(label, written.parameter), term.call.text, values
