"""Independent draws from the priors."""

from collections.abc import Collection

import numpy as np

from regressax.arrays import Array
from regressax.bayes.priors.assign import by_parameter
from regressax.bayes.priors.distributions import as_arrays, sample_batch
from regressax.bayes.priors.prior import Prior
from regressax.bayes.whitening.variance_parameters import correlation_root, lkj_shapes
from regressax.errors import RegressaxError
from regressax.inference.variances import correlated_pairs, covariances, matrix_root
from regressax.parameters import Parameters, positions_in
from regressax.runtime import key_data
from regressax.words import listing

from .task import Task


def prior_draws(task: Task, count: int, seed: int, only: Collection[int] | None = None) -> Array:
    """Parameters by draws. Those left out of `only` are not meaningful."""
    assigned = by_parameter(task.priors)
    chosen = range(len(assigned)) if only is None else only
    if flat := list(
        dict.fromkeys(assigned[j].key for j in chosen if assigned[j].prior.spec is None)
    ):
        raise RegressaxError(
            f"A flat prior cannot be sampled, and {listing(flat)} has one. Give it a proper "
            f"one, as in prior={{{flat[0]!r}: 'normal(0, 1)'}}."
        )
    values = np.zeros((len(assigned), count))
    for j in chosen:
        if assigned[j].prior.lkj is None:
            values[j] = _draw(assigned[j].prior, count, seed, stream=j)
    if set(chosen) & set(correlations := positions_in(task.blocks, "cor")):
        values[correlations] = _correlations(task, count, np.random.default_rng([seed, 1]))
    blocks = {block: values[positions_in(task.blocks, block)] for block in task.blocks}
    if "thresholds" in blocks:
        blocks["thresholds"].sort(axis=0)
    return task.uncentred(blocks)


def prior_effects(task: Task, values: Array, seed: int) -> list[Array]:
    """For each grouping, levels by effects by draws, given draws of the parameters."""
    rng = np.random.default_rng([seed, 2])
    recipe = task.design.recipe
    effects = []
    matrices = covariances(recipe, Parameters(task.blocks, values))
    for grouping, matrix in zip(recipe.groupings, matrices, strict=True):
        spherical = rng.standard_normal((len(grouping.groups), *matrix.shape[1::-1]))
        effects.append(np.einsum("dqr,lrd->lqd", matrix_root(matrix), spherical))
    return effects


def lkj_squares(task: Task) -> list[Array]:
    """For each grouping, the `lkj_shapes` of its prior, or nothing if it has no correlations."""
    priors, squares = iter(task.priors_of("cor")), []
    for grouping in task.design.recipe.groupings:
        own = [next(priors).lkj or 1.0 for _ in correlated_pairs(grouping)]
        squares.append(lkj_shapes(grouping.blocks, own[0]) if own else np.zeros((0, 0)))
    return squares


def _correlations(task: Task, count: int, rng: np.random.Generator) -> list[Array]:
    rows = []
    for grouping, shapes in zip(task.design.recipe.groupings, lkj_squares(task), strict=True):
        free, y = shapes > 0, np.zeros((count, *shapes.shape))
        shares = rng.beta(shapes[free], shapes[free], (count, free.sum()))
        y[:, free] = np.arctanh(np.clip(2 * shares - 1, -1 + 1e-15, 1 - 1e-15))
        root = correlation_root(y, np)
        rows += [(root[:, i] * root[:, j]).sum(axis=1) for i, j in correlated_pairs(grouping)]
    return rows


def _draw(prior: Prior, count: int, seed: int, stream: int) -> Array:
    """From a proper prior, within its bounds."""
    description, key = as_arrays(prior.spec), key_data(seed, stream)
    kept: list[Array] = []
    while (found := sum(map(len, kept))) < count:
        if found < len(kept) - 10:
            raise RegressaxError(
                f"The prior {prior.text} has next to no mass above {prior.low:g}. Move it."
            )
        values = np.asarray(sample_batch(description, key, np.uint32(len(kept))))
        kept.append(values[(values > prior.low) & (values < prior.high)])
    return np.concatenate(kept)[:count]
