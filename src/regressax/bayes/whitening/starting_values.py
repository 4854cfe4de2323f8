"""Where a climb begins: no effect of any predictor, and groups that vary as the noise does."""

import numpy as np

from regressax.arrays import Array
from regressax.bayes.gaussian.expectation_propagation import Sites
from regressax.inference.summary import MAD_TO_SD
from regressax.model.predictor import THRESHOLDS
from regressax.padding import pad
from regressax.parameters import MAIN

from .laplace import SearchPoint
from .rows import scalar_names
from .sampled import SampledModel


def starting_point(sampled: SampledModel, centred: bool, sites: Sites) -> SearchPoint:
    """The effects are uncorrelated: those of the working columns if `centred`, else the priors'."""
    problem, model, basis = sampled.problem, sampled.model, sampled.coefficients
    level, noise = _level_and_noise(sampled)
    own = {}
    for one in problem.family.parameters:
        start = problem.family.typical(one, sampled.rows.rows.y) if sampled.rows else one.start
        own[one.name] = start * (noise if one.is_scale else 1)

    roots, prior_bases = [], sampled.by_factor(problem.prior_bases)
    group_factors = sampled.by_factor(
        [pad(r, r.shape[1]) for r in problem.design.profile.group_factors]
    )
    for i, working in enumerate(sampled.working_basis):
        chosen = working if centred else prior_bases[i]
        squares, tied = ((group_factors[i] @ chosen) ** 2).sum(axis=0), sampled.sd_of_column[i]
        sizes = np.sqrt(np.bincount(tied, squares)[list(tied)])
        sds = np.where(np.array(model.targets[i]) == MAIN, noise, 0.5) / np.where(sizes, sizes, 1)
        roots.append(np.linalg.solve(working, chosen) * sds)

    wanted = np.array(basis.origin)
    if sampled.rows:
        rows = sampled.rows.rows
        for predictor in model.predictors:
            if predictor.name == THRESHOLDS:
                counts = np.bincount(rows.y.astype(int), rows.weights, predictor.size + 1) + 0.5
                shares = np.cumsum(counts)[:-1] / counts.sum()
                wanted[predictor.coefficients] = problem.family.link.apply(shares)
            elif predictor.has_formula:
                eta = level if predictor.name == MAIN else predictor.link.apply(own[predictor.name])
                columns = basis.basis[predictor.coefficients].T @ predictor.columns(rows)
                gap = eta - predictor.eta(rows, basis.origin)
                wanted += basis.basis @ np.linalg.lstsq(columns.T, gap)[0]
    w: Array = basis.inverse @ (wanted - basis.origin)[basis.free]
    effects = [np.zeros((factor.width, factor.levels)) for factor in model.factors]
    scalars = np.array([own[name] for name in scalar_names(model)], dtype=float)
    return SearchPoint(roots, scalars, w, effects, sites)


def _level_and_noise(sampled: SampledModel) -> tuple[float, float]:
    """Of the main predictor, less its offset. Outliers move neither."""
    if not sampled.rows:
        return 0.0, sampled.noise
    family, rows = sampled.model.family, sampled.rows.rows
    guesses = family.first_guess(rows.response) - rows.offset
    if not family.noise_parameter:
        return float(guesses.mean()), 1.0
    level = float(np.median(guesses))
    return level, float(MAD_TO_SD * np.median(np.abs(guesses - level)) or sampled.noise)
