"""Independent draws from the priors, and the priors' density at a posterior's draws."""

from collections.abc import Callable, Collection

import numpy as np

from regressax.arrays import Array, spans
from regressax.errors import RegressaxError
from regressax.inference.variances import covariances, matrix_root, variance_values
from regressax.parameters import Parameters, positions_in
from regressax.runtime import key_data
from regressax.words import listing

from .priors.assign import by_parameter
from .priors.correlations import correlation_root, lkj_shapes
from .priors.densities import log_prior
from .priors.distributions import BATCH, as_arrays, sample_batch
from .priors.prior import Prior
from .problem import BayesProblem

# These need no compiling. Each takes a generator, a count, and the distribution's own arguments.
_ON_THE_HOST: dict[str, Callable[..., Array]] = {
    "Normal": lambda rng, n, loc, scale: rng.normal(loc, scale, n),
    "StudentT": lambda rng, n, df, loc, scale: loc + scale * rng.standard_t(df, n),
    "Gamma": lambda rng, n, concentration, rate: rng.gamma(concentration, 1 / rate, n),
    "InverseGamma": lambda rng, n, concentration, rate: rate / rng.gamma(concentration, 1, n),
}


def prior_draws(
    problem: BayesProblem, count: int, seed: int, only: Collection[int] | None = None
) -> Array:
    """Parameters by draws. Those left out of `only` are not meaningful."""
    assigned = by_parameter(problem.priors)
    chosen = range(len(assigned)) if only is None else only
    if flat := list(
        dict.fromkeys(assigned[j].key for j in chosen if assigned[j].prior.spec is None)
    ):
        raise RegressaxError(
            f"A flat prior cannot be sampled, and {listing(flat)} has one. Give it a proper "
            f"one, as in prior={{{flat[0]!r}: 'normal(0, 1)'}}."
        )
    values, spreads = np.zeros((len(assigned), count)), positions_in(problem.blocks, "sd", "cor")
    if has_spreads := bool(set(chosen) & set(spreads)):
        values[spreads] = 1
        chosen = {*chosen, *(j for j in spreads if assigned[j].prior.spec)}
    for j in chosen:
        if assigned[j].prior.lkj is None:
            values[j] = _draw(assigned[j].prior, count, seed, stream=j)
    if has_spreads:
        roots = _roots(problem, values[positions_in(problem.blocks, "sd")], seed)
        values[spreads] = variance_values(
            problem.design.recipe.penalised, [root @ root.mT for root in roots]
        )
    cuts = positions_in(problem.blocks, "thresholds")
    values[cuts] = np.sort(values[cuts], axis=0)
    return problem.uncentred(values)


def _roots(problem: BayesProblem, sds: Array, seed: int) -> list[Array]:
    """For each grouping by draws, a root of its covariance, from the priors' own sds."""
    rng, roots, groupings = np.random.default_rng([seed, 1]), [], problem.design.recipe.penalised
    own = spans(len(grouping.sd_names) for grouping in groupings)
    for grouping, span, eta, basis in zip(
        groupings, own, problem.lkj_etas, problem.prior_bases, strict=True
    ):
        sd, shapes = sds[span][grouping.sd_of_column].T, lkj_shapes(grouping.blocks, eta)
        free, y = shapes > 0, np.zeros((len(sd), *shapes.shape))
        shares = rng.beta(shapes[free], shapes[free], (len(sd), free.sum()))
        y[:, free] = np.arctanh(np.clip(2 * shares - 1, -1 + 1e-15, 1 - 1e-15))
        roots.append(basis @ (sd[:, :, None] * correlation_root(y, np)))
    return roots


def prior_effects(problem: BayesProblem, values: Array, seed: int) -> list[Array]:
    """For each grouping, levels by effects by draws, given draws of the parameters."""
    rng = np.random.default_rng([seed, 2])
    recipe = problem.design.recipe
    effects = []
    matrices = covariances(recipe.penalised, Parameters(problem.blocks, values))
    for grouping, matrix in zip(recipe.penalised, matrices, strict=True):
        spherical = rng.standard_normal((len(grouping.groups), *matrix.shape[1::-1]))
        effects.append(np.einsum("dqr,lrd->lqd", matrix_root(matrix), spherical))
    return effects


def _draw(prior: Prior, count: int, seed: int, stream: int) -> Array:
    """From a proper prior, within its bounds."""
    ((name, arguments),) = (prior.spec or {}).items()
    key, kept = key_data(seed, stream), [np.zeros(0)]
    rng = np.random.default_rng(key)
    while (found := sum(map(len, kept))) < count:
        if found < len(kept) - 10:
            raise RegressaxError(
                f"The prior {prior.text} has next to no mass above {prior.low:g}. Move it."
            )
        if name in _ON_THE_HOST:
            values = _ON_THE_HOST[name](rng, BATCH, **arguments)
        else:
            values = np.asarray(sample_batch(as_arrays(prior.spec), key, np.uint32(len(kept))))
        kept.append(values[(values > prior.low) & (values < prior.high)])
    return np.concatenate(kept)[:count]


def drawable(problem: BayesProblem) -> list[int]:
    """The parameters whose priors are proper, as are those of the slopes that uncentre them."""
    is_flat = np.array([prior.spec is None for prior in problem.priors_of(*problem.blocks)])
    noise = np.random.default_rng(0).normal(size=(len(is_flat), 2))
    return np.flatnonzero(np.ptp(problem.uncentred(is_flat[:, None] * noise), axis=1) == 0).tolist()


def as_in_priors(problem: BayesProblem, values: Array) -> Array:
    """Parameters by draws, with the intercepts and group terms centred as their priors are."""
    recipe, moved = problem.design.recipe, problem.uncentred(values, sign=-1)
    if recipe.penalised:
        inverses = map(np.linalg.inv, problem.prior_bases)
        pairs = zip(
            inverses, covariances(recipe.penalised, Parameters(problem.blocks, values)), strict=True
        )
        matrices = [inverse @ matrix @ inverse.T for inverse, matrix in pairs]
        moved[positions_in(problem.blocks, "sd", "cor")] = variance_values(
            recipe.penalised, matrices
        )
    return moved


def log_priors(problem: BayesProblem, values: Array) -> dict[str, Array]:
    """By block, each prior's log density at some draws, up to a constant.

    The correlations share theirs equally. For `lkj(eta)` it is `(eta - 1) log det`.
    """
    at, found = Parameters(problem.blocks, as_in_priors(problem, values)), {}
    for block in problem.blocks:
        if block == "cor":
            at.values[at.positions("sd")] = 1
            log_dets = (
                np.linalg.slogdet(cor).logabsdet
                for cor in covariances(problem.design.recipe.penalised, at)
            )
            total = sum(
                (eta - 1) * one for eta, one in zip(problem.lkj_etas, log_dets, strict=True)
            )
            found[block] = np.zeros_like(at[block]) + total / len(at[block])
        else:
            pairs = zip(problem.priors_of(block), at[block], strict=True)
            found[block] = np.array([log_prior(prior)(x) for prior, x in pairs])
    return found
