"""The bootstrap of a least-squares fit, with percentile and BCa intervals."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.designs.matrix import Design
from regressax.errors import RegressaxError, check_choice, check_count, check_fraction, warn
from regressax.families import Family
from regressax.frequentist.estimated import Estimated
from regressax.frequentist.models.linear import covariance
from regressax.inference.covariance import Covariance
from regressax.inference.draws import Replicates
from regressax.inference.summary import Style, Summary
from regressax.parameters import Parameters
from regressax.refits.batches import MAX_REFITS, Batches
from regressax.runtime import resolve_seed

from . import kernels
from .sample import Sample

_KERNELS = {
    "cases": kernels.cases,
    "cluster": kernels.cases,
    "residuals": kernels.residuals,
    "wild": kernels.wild,
}
_SINGULARS = {"case": "cases", "residual": "residuals"}


@dataclass(frozen=True, eq=False)
class Resamples:
    sample: Sample
    kind: str
    seed: int
    unit: Array | None
    coefficients: Array
    """One row per refit, NaN where it was singular."""
    sigma: Array
    reference: Covariance
    """The robust covariance that matches the resampling, which knows what that cannot show."""

    @property
    def succeeded(self) -> Array:
        return np.asarray(~np.isnan(self.coefficients[:, 0]))

    # The rest is the `Fitted` protocol.

    @property
    def design(self) -> Design:
        return self.sample.model.design

    @property
    def family(self) -> Family:
        return self.sample.model.family

    @cached_property
    def parameters(self) -> Parameters:
        fitted = self.sample.model.parameters
        refitted = np.vstack([self.coefficients.T, self.sigma])
        return replace(fitted, values=np.hstack([fitted.values, refitted[:, self.succeeded]]))

    @cached_property
    def uncertain(self) -> Replicates:
        original = replace(self.sample.model.uncertain, covariance=self.reference)
        return Replicates(self.parameters["b"], original)

    @cached_property
    def joint(self) -> Replicates:
        return Replicates(self.parameters.values, self.sample.model.joint)

    @property
    def undetermined(self) -> Array:
        return self.sample.model.undetermined

    @property
    def group_effects(self) -> None:
        return None


def bootstrap(model: Estimated, n: int, kind: str, seed: int | None, batches: Batches) -> Resamples:
    cluster = model.design.frame.cluster
    kind = _SINGULARS.get(kind, kind)
    check_choice("`kind`", kind, _KERNELS)
    n = check_count("n", n, 2, MAX_REFITS)
    seed = resolve_seed(seed)
    sample = Sample.of(model)
    unit = None
    if cluster is not None:
        if kind == "residuals":
            raise RegressaxError(
                "Residuals cannot be resampled by cluster. Use 'cluster' or 'wild'."
            )
        kind = "cluster" if kind == "cases" else kind
        unit = pd.factorize(cluster.codes[sample.used])[0]
        if not unit.any():
            raise RegressaxError("There is only one cluster, but resampling needs several.")
    elif kind == "cluster":
        raise RegressaxError("Name the column that holds the clusters: cluster='speaker'.")

    matching = None if kind == "residuals" or unit is not None else "HC1"
    reference = covariance(model.design, model.solution, matching)

    # Residuals are smaller than the errors that they stand for, the more so with leverage.
    errors = (
        sample.residuals
        if unit is not None
        else np.nan_to_num(sample.residuals / np.sqrt(sample.free))
    )
    rows = sample.rows(seed, errors - errors.mean() if kind == "residuals" else errors, unit)
    cells = max(len(rows.basis), rows.basis.shape[1] ** 2)
    results = batches.run("Bootstrapping", _KERNELS[kind], rows, count=n, cells=cells)
    coefficients, rss = sample.finish(results, partial(case_counts, sample, seed, unit, batches))
    sigma = np.sqrt(rss / model.solution.df_residual)
    refits = Resamples(sample, kind, seed, unit, coefficients, sigma, reference)

    if singular := n - int(refits.succeeded.sum()):
        message = (
            f"{singular:,} of {n:,} resamples were singular, as when a rare level is not drawn. "
            "{}Merge rare levels, or use kind='wild', which keeps every row."
        )
        if singular > n - 2:
            raise RegressaxError(message.format(""))
        warn(message.format("The results are from the others. "))
    return refits


def case_counts(
    sample: Sample, seed: int, unit: Array | None, batches: Batches, items: Array
) -> Array:
    """How often each of some resamples draws each row."""
    rows = sample.rows(seed, sample.residuals, unit)
    counts: Array = batches.run(
        "Drawing resamples",
        kernels.case_counts,
        rows,
        count=len(items),
        cells=len(rows.basis),
        load=lambda block: (
            items[block].astype(np.uint32),
            lambda found: found[:, : len(sample.q)],
        ),
    )
    return counts


def interval_table(refits: Resamples, level: float, method: str) -> pd.DataFrame:
    check_fraction("level", level)
    check_choice("`method`", method, ["percentile", "bca"])
    model = refits.sample.model
    draws = np.ascontiguousarray(refits.coefficients[refits.succeeded].T)
    estimate = model.solution.coefficients
    ends = np.tile([(1 - level) / 2, (1 + level) / 2], (len(draws), 1))
    if method == "bca":
        below = (np.sign(estimate[:, None] - draws).mean(axis=1, keepdims=True) + 1) / 2
        bias = special.ndtri(np.clip(below, 1 / draws.shape[1], 1 - 1 / draws.shape[1]))
        z = bias + special.ndtri(ends)
        ends = special.ndtr(bias + z / np.maximum(1 - _acceleration(refits)[:, None] * z, 1e-9))
    lower, upper = np.array([np.quantile(row, p) for row, p in zip(draws, ends, strict=True)]).T
    found = Summary(estimate, draws.std(axis=1, ddof=1), lower, upper)
    columns = refits.uncertain.as_printed().guarded(found, Style(level))._asdict()
    columns["bias"] = draws.mean(axis=1) - estimate
    table = np.where(model.solution.aliased, np.nan, list(columns.values())).T
    return pd.DataFrame(table, pd.Index(model.design.columns, name="term"), list(columns))


def _acceleration(refits: Resamples) -> Array:
    """Efron's skewness of the jackknife, over the rows or clusters that can be left out."""
    sample = refits.sample
    if refits.unit is None:
        changes = sample.q * (sample.residuals / sample.free)[:, None]
    else:
        order = np.argsort(refits.unit)
        clusters = np.split(order, np.cumsum(np.bincount(refits.unit))[:-1])
        changes = np.array([_without(sample.q[rows], sample.residuals[rows]) for rows in clusters])
    influence = changes[~np.isnan(changes[:, 0])] @ sample.model.solution.to_coefficients.T
    if len(influence) < 2:
        raise RegressaxError("BCa needs clusters that can be left out. Use method='percentile'.")
    influence -= influence.mean(axis=0)
    with np.errstate(invalid="ignore"):
        return np.asarray(
            np.nan_to_num((influence**3).sum(axis=0) / (6 * (influence**2).sum(axis=0) ** 1.5))
        )


def _without(q: Array, residuals: Array) -> Array:
    change, _, rank, sizes = np.linalg.lstsq(np.eye(q.shape[1]) - q.T @ q, residuals @ q)
    return change if rank == len(change) and sizes[-1] > 1e-9 else np.full_like(change, np.nan)
