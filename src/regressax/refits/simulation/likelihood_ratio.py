"""The parametric bootstrap of a likelihood ratio, as in pbkrtest's `PBmodcomp`."""

from dataclasses import replace

import numpy as np

from regressax.errors import RegressaxError, warn
from regressax.frequentist.estimated import Estimated
from regressax.refits.batches import Batches
from regressax.refits.likelihood.analysis import Analysis
from regressax.refits.likelihood.data_sets import on_one_design
from regressax.refits.likelihood.refitter import Refitter

from .simulator import Simulator

_TIE = 1e-6


def by_bootstrap(
    small: Estimated, large: Estimated, *, n: int, seed: int, batches: Batches
) -> tuple[float, list[str]]:
    """The share of ratios under the smaller fit that reach the data's, which counts as one.

    Both fits are by maximum likelihood.
    """
    simulator, log_liks = Simulator.of(small), []
    for fit in (small, large):
        analysis = replace(Analysis.like(fit, fit.quadrature), tests=None)
        refitter, rows, parts = Refitter(analysis, batches, n), Simulator.of(fit).rows, []
        for start in range(0, n, step := refitter.chunk_size(rows)):
            responses = simulator.responses((seed,), start, min(start + step, n))
            parts.append(refitter.fit(on_one_design(rows, responses)).log_lik)
        log_liks.append(np.concatenate(parts))
    gains = log_liks[1] - log_liks[0]
    if failed := int(np.isnan(gains).sum()):
        message = f"{failed:,} of {n:,} refits failed, as under separation."
        if failed == n:
            raise RegressaxError(f"{message} Simplify the models, or use brm.")
        warn(f"{message} The p-value is from the others.")
    reached = np.count_nonzero(gains >= large.log_lik - small.log_lik - _TIE)
    note = f"The p-value is from a parametric bootstrap of {n:,} ratios (seed {seed})."
    return (reached + 1) / (n - failed + 1), [note]
