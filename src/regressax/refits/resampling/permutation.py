"""Freedman and Lane's permutation test: shuffle what the other terms leave unexplained."""

from dataclasses import dataclass, replace

import numpy as np

from regressax.arrays import Array
from regressax.designs.lookup import find_term
from regressax.designs.recipe import Recipe
from regressax.errors import RegressaxError, check_count
from regressax.frequentist.estimated import Estimated
from regressax.frequentist.robust import LEVERAGE_POWER
from regressax.padding import pad
from regressax.refits.batches import MAX_REFITS, Batches
from regressax.runtime import resolve_seed

from . import kernels
from .sample import Sample


@dataclass(frozen=True, eq=False)
class Permutations:
    term: str
    df: int
    statistic: float
    p_value: float
    null: Array
    seed: int


def permutation_test(
    model: Estimated, term: str, n: int, seed: int | None, batches: Batches
) -> Permutations:
    n, seed = check_count("n", n, 1, MAX_REFITS), resolve_seed(seed)
    if model.design.cluster:
        raise RegressaxError("Clustered rows cannot be shuffled freely. Use .bootstrap() instead.")
    solution, sample = model.solution, Sample.of(model)
    own = list(_columns_of(term, model.design.recipe))
    added = solution.beyond(own)
    if not (tested := added.shape[1]):
        raise RegressaxError(f"{term} is aliased: it adds nothing to the other terms to test.")
    constant = solution.q[0]
    if np.isclose(constant @ constant, 1) and np.abs(constant @ added).max() > 1e-6:
        raise RegressaxError(
            f"{term} stands in for the intercept, and no shuffle can move the mean. Fit the model "
            "with an intercept."
        )

    turn = np.hstack([np.linalg.qr(added, mode="complete").Q[:, tested:], added])
    effects = solution.effects @ added
    reduced = sample.residuals + sample.q @ added @ effects
    rows = replace(sample, q=sample.q @ turn, residuals=reduced).rows(seed, reduced)
    kind, robust = model.covariance.kind, None
    if kind != "classical":
        factor = sample.free ** (-2 * LEVERAGE_POWER.get(kind, 0))
        if kind == "HC1":
            factor *= solution.nobs / solution.df_residual
        robust = pad(factor, len(rows.basis))
    null = batches.run(
        "Permuting", kernels.permuted, (rows, robust), count=n, cells=len(rows.basis), tested=tested
    )
    null = null.astype(float) * (solution.df_residual if robust is None else 1) / tested

    statistic = model.covariance.wald(effects, added.T).statistic
    if np.isnan(statistic):
        raise RegressaxError(f"{term} has no robust test. {model.covariance.why_blind}")
    # A shuffle that ties with the data counts against it, as does the data's own order.
    tie = 1e-9 if batches.hardware.dtype == np.float64 else 1e-4
    extreme = int(np.count_nonzero(~(null < statistic - tie * (1 + statistic))))
    return Permutations(term, tested, statistic, (extreme + 1) / (n + 1), null, seed)


def _columns_of(name: str, recipe: Recipe) -> range:
    """The columns of a term, with its variables in any order, or of one coefficient."""
    options = {term.label: term.columns for term in recipe.terms if term.parts}
    for j in recipe.slopes:
        options.setdefault(recipe.columns[j], range(j, j + 1))
    return find_term(name, options)
