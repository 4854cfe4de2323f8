"""The parametric bootstrap: refits to responses that are drawn from the fitted model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.matrix import Design, GroupRows
from regressax.engines.penalised.basis import raw_effects
from regressax.errors import RegressaxError, check_count, warn
from regressax.families import Family
from regressax.frequentist.estimated import Estimated
from regressax.inference.adjust import Adjustment
from regressax.inference.draws import Replicates
from regressax.inference.fitted import aliased
from regressax.inference.freedom import Fixed
from regressax.inference.normal import Normal
from regressax.inference.summary import Style, Summary
from regressax.inference.uncertain import Curve, Uncertain
from regressax.parameters import Parameters
from regressax.refits.batches import MAX_REFITS, Batches
from regressax.refits.likelihood.analysis import Analysis
from regressax.refits.likelihood.refitter import Refitter
from regressax.runtime import resolve_seed

from .calibration import sd_interval
from .simulator import Simulator

_AT_ITS_LIMIT = 1e16
"""Stands for a parameter that is infinite, and gives the same answers to every digit."""


class NoFittedGroups:
    """The `GroupEffects` of a bootstrap, whose every refit is of other groups than the data's."""

    def _refusal(self) -> RegressaxError:
        return RegressaxError(
            "A bootstrap draws new groups for each refit, so it knows nothing of the fitted ones. "
            "Ask the fit itself about them. Here, use groups='none' or over='groups', or "
            "groups='new' for rows that name no fitted group."
        )

    def values(self, grouping: int) -> Array:
        raise self._refusal()

    def summarise(self, grouping: int, style: Style) -> Summary:
        raise self._refusal()

    def added_to(self, population: Uncertain, rows: Sequence[GroupRows]) -> Uncertain:
        if any((one.codes >= 0).any() for one in rows):
            raise self._refusal()
        return population


class WidenedReplicates(Replicates):
    """Refits take the estimated variances for the truth, which a t interval does not.

    So each interval holds the t interval with the larger error: the fit's, or the refits'.
    """

    def guarded(self, found: Summary, style: Style, curve: Curve | None = None) -> Summary:
        with np.errstate(all="ignore"):
            excess = np.nan_to_num(self.draws.std(axis=1) / self.original.std_error, posinf=1)
        loadings = self.original.loadings * np.maximum(excess, 1)[:, None]
        analytic = replace(self.original, loadings=loadings).summarise(style, curve)
        plain = super().guarded(found, style, curve)
        return plain._replace(
            std_error=np.maximum(plain.std_error, analytic.std_error),
            lower=np.minimum(plain.lower, analytic.lower),
            upper=np.maximum(plain.upper, analytic.upper),
        )

    def method(self, style: Style, adjustment: Adjustment | None = None) -> str:
        how = super().method(style, adjustment).removesuffix(".")
        return f"{how}, widened where needed to hold the t interval."


@dataclass(frozen=True, eq=False)
class ParametricRefits:
    simulator: Simulator
    seed: int
    draws: Array
    """Parameters by refits. A failed refit is NaN, as is a correlation with no variance."""
    singular: Array
    failure: Array

    @property
    def succeeded(self) -> Array:
        return self.failure == ""

    # The rest is the `Fitted` protocol.

    @property
    def design(self) -> Design:
        return self.simulator.fit.design

    @property
    def family(self) -> Family:
        return self.simulator.fit.requested_family

    @cached_property
    def parameters(self) -> Parameters:
        """Finite throughout: where a variance is zero, any correlation gives the same model."""
        fitted = self.simulator.fit.parameters
        values = np.hstack([fitted.values, self.draws[:, self.succeeded]])
        return replace(fitted, values=np.nan_to_num(values, posinf=_AT_ITS_LIMIT))

    @cached_property
    def uncertain(self) -> Replicates:
        values, fitted = self.parameters.values, self.simulator.fit.uncertain
        extra = [(0, len(values) - len(fitted)), (0, 0)]
        loadings = np.pad(fitted.loadings, extra)
        null = np.pad(fitted.leak, extra)
        kind = WidenedReplicates if fitted.covariance.freedom != Fixed(np.inf) else Replicates
        return kind(values, Normal.of(values[:, 0], loadings, fitted.covariance, null))

    @property
    def joint(self) -> Replicates:
        return self.uncertain

    @property
    def undetermined(self) -> Array:
        return self.simulator.fit.undetermined

    @property
    def group_effects(self) -> NoFittedGroups | None:
        return NoFittedGroups() if self.simulator.fit.groups else None


def parametric_bootstrap(
    fit: Estimated, quadrature: int | None, n: int, seed: int | None, batches: Batches
) -> ParametricRefits:
    n, seed = check_count("n", n, 2, MAX_REFITS), resolve_seed(seed)
    simulator = Simulator.of(fit)
    analysis = replace(Analysis.like(fit, quadrature), tests=None)
    refitter, parts = Refitter(analysis, batches, n), []
    for data in simulator.data_sets((seed,), n, refitter.chunk_size(simulator.rows)):
        fits = refitter.fit(data)
        parts.append((analysis.parameters(fits).values, fits.singular, fits.failure))
    found = ParametricRefits(simulator, seed, *map(np.hstack, zip(*parts, strict=True)))
    if len(failed := found.failure[~found.succeeded]):
        message = f"{len(failed):,} of {n:,} refits failed ({failed[0]})."
        if len(failed) > n - 2:
            raise RegressaxError(f"{message} Simplify the model, or use brm.")
        warn(f"{message} The results are from the others, and so may be too narrow.")
    return found


def percentile_table(refits: ParametricRefits, style: Style) -> pd.DataFrame:
    """A correlation is summarised over the refits that have one. A parameter may be infinite."""
    fitted, tail, rows = refits.simulator.fit.parameters, (1 - style.level) / 2, []
    for estimate, draws in zip(fitted.values[:, 0], refits.draws, strict=True):
        known = draws[~np.isnan(draws)]
        if len(known) < 2:
            rows.append([estimate, *np.full(4, np.nan)])
            continue
        method: Literal["linear", "nearest"] = "linear" if np.isfinite(known).all() else "nearest"
        lower, upper = np.quantile(known, [tail, 1 - tail], method=method)
        with np.errstate(invalid="ignore"):
            rows.append([estimate, known.std(ddof=1), lower, upper, known.mean() - estimate])
    blank = aliased(refits)
    if flags := refits.simulator.fit.unidentified.flags:
        blank[fitted.positions("sd", "cor")] = flags
    table = np.where(blank[:, None], np.nan, rows)
    return pd.DataFrame(table, pd.Index(fitted.names, name="term"), [*Summary._fields, "bias"])


def calibrated_table(refits: ParametricRefits, style: Style) -> pd.DataFrame:
    """Coefficients hold their t intervals, and standard deviations have those of their pivot."""
    table, model = percentile_table(refits, style), refits.simulator.fit
    rows, columns = np.arange(len(model.uncertain)), list(Summary._fields)
    found = Summary(*table[columns].to_numpy()[rows].T)
    table.iloc[rows, : len(columns)] = np.transpose(
        refits.uncertain.as_printed()[rows].guarded(found, style)
    )
    for row, (df, noise) in _spreads(refits).items():
        draws, estimate = refits.draws[row, refits.succeeded], table.estimate.iloc[row]
        if (
            not np.isnan(estimate)
            and (ends := sd_interval(estimate, draws, df, noise, style.level)) is not None
        ):
            table.iloc[row, 2:4] = ends
    return table


def _spreads(refits: ParametricRefits) -> dict[int, tuple[int, float]]:
    """By the row of each sd: its degrees of freedom, and the sampling variance of one effect."""
    simulator, model = refits.simulator, refits.simulator.fit
    found: list[tuple[int, float]] = []
    columns = refits.design.X[np.ix_(simulator.origins, model.solution.kept)]
    for i, codes in enumerate(simulator.rows.codes):
        assert model.groups is not None
        firsts, factor = np.unique(codes, return_index=True)[1], model.groups.factors[i]
        df = len(firsts) - int((columns == columns[firsts][codes]).all(axis=0).sum())
        to_raw = model.groups.sigma * raw_effects(factor.basis)
        noise = to_raw @ np.linalg.pinv(factor.own.mean(axis=0)) @ to_raw.T
        found += [(max(df, 1), variance) for variance in noise.diagonal()]
    spreads = dict(zip(refits.parameters.positions("sd"), found, strict=True))
    residual_df = max(len(columns) - model.solution.rank - sum(df for df, _ in found), 1)
    noise_rows = refits.parameters.positions(refits.family.noise_parameter or "")
    return spreads | dict.fromkeys(noise_rows, (residual_df, 0.0))
