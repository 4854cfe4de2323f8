"""One mixed model for each of many responses."""

from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError
from regressax.families import GAUSSIAN
from regressax.frequentist import grouped
from regressax.frequentist.engine_rows import linear_rows
from regressax.frequentist.estimated import log_volume
from regressax.frequentist.models.linear_mixed import fit_mixed
from regressax.model.rows import Refusal
from regressax.parameters import Parameters
from regressax.refits.batches import Batches
from regressax.refits.failures import SINGULAR
from regressax.refits.likelihood.analysis import Analysis
from regressax.refits.likelihood.data_sets import on_one_design, spelt_out
from regressax.refits.likelihood.refitter import Refitter

from .responses import Responses


class MixedFits(NamedTuple):
    """One fit to a row. One that failed has NaN throughout, and a reason."""

    values: Array
    """Every parameter."""
    std_errors: Array
    df: Array
    nobs: Array
    log_lik: Array
    singular: Array
    failure: Array


def fit_many_mixed(many: Responses, reml: bool, batches: Batches) -> tuple[Parameters, MixedFits]:
    """The parameters' names, and the fits."""
    design, count = many.design, len(many.names)
    analysis = Analysis.of(design, GAUSSIAN, reml)
    solution, used = analysis.reader.solution, np.flatnonzero(design.frame.precision)
    whole, nothing = design.whole, np.zeros(design.profile.rows)
    rows = spelt_out(linear_rows(whole, solution.basis_rows(whole.columns), nothing))
    refitter, parts = Refitter(analysis, batches, count), []
    for items in np.split(np.arange(count), range(step := refitter.chunk_size(rows), count, step)):
        responses = many.finite(items, many.targets(items))
        data = on_one_design(rows, responses if design.weights is None else responses[:, used])
        fits = refitter.fit(data)
        parameters = analysis.parameters(fits)
        errors, df = fits.errors(analysis.loadings[None])
        nobs = np.count_nonzero(data.weights, axis=1) + np.zeros(len(items))
        log_lik = fits.log_lik - (log_volume(solution) if reml else 0)
        parts.append((parameters.values.T, errors, df, nobs, log_lik, fits.singular, fits.failure))
    found = MixedFits(*map(np.concatenate, zip(*parts, strict=True)))
    for table in found[:3]:
        table[:, np.flatnonzero(solution.aliased)] = np.nan

    # Missing values can take a level or some rank with them. Those responses are fitted alone.
    for i in np.flatnonzero(found.failure == SINGULAR).tolist():
        _fit_alone(many, i, reml, parameters.names, found)
    if (found.failure != "").all() and isinstance(refusal := refitter.commonest_failure, Refusal):
        raise grouped.refused(refusal, design)
    return parameters, found


def _fit_alone(many: Responses, i: int, reml: bool, names: list[str], fits: MixedFits) -> None:
    """As `lmer` does, if its own rows give parameters of the same names or fewer."""
    try:
        model = fit_mixed(many.design_of(i), reml)
    except RegressaxError as error:
        fits.failure[i] = many.reworded(error)
        return
    if set(model.parameters.names) <= set(names):
        at = np.array([names.index(n) for n in model.parameters.names])
        estimates = model.uncertain.as_printed()
        kept = model.solution.kept
        fits.values[i, at] = model.parameters.values[:, 0]
        fits.values[i, at[np.flatnonzero(model.solution.aliased)]] = np.nan
        fits.std_errors[i, at[kept]], fits.df[i, at[kept]] = (
            estimates.std_error[kept],
            estimates.df[kept],
        )
        fits.log_lik[i] = model.log_lik
        fits.singular[i] = bool(model.groups and model.groups.singular)
        fits.failure[i] = ""
