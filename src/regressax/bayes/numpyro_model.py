"""The plain NumPyro model: a site for each block of parameters, and a density for each row.

`brm` does not sample through it, but its targets have this density: see `normalisation.py`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag

from regressax.arrays import Array, Numeric, spans
from regressax.inference.variances import correlated_pairs
from regressax.model.predictor import THRESHOLDS
from regressax.parameters import MAIN, block_of, positions_in

from .numpyro_distributions import IndependentPriors, ResponseDistribution
from .ppl import dist, numpyro
from .prior_draws import as_in_priors
from .results.chains import Chains


def numpyro_model(chains: Chains) -> Callable[[], dict[str, Any]]:
    problem, recipe = chains.problem, chains.design.recipe
    rows, typical = problem.gather(), as_in_priors(problem, chains.flat)
    is_recentred = any((basis != np.eye(len(basis))).any() for basis in problem.prior_bases)

    def sample(block: str, name: str, centres: Array | None = None, **options: Any) -> Numeric:
        """A block's values as its priors are on them. With `centres` its site is uncentred."""
        priors, constants = problem.priors_of(block), problem.constants(block)
        draws = typical[positions_in(problem.blocks, block)]
        free = np.flatnonzero(np.isnan(constants))
        uncentring = np.eye(len(priors))
        uncentring[:1] -= 0 if centres is None else centres
        if len(free) == len(priors) > 0:
            law = IndependentPriors(priors, draws, uncentring, **options)
            return law.of_priors(numpyro.sample(name, law))
        values = jnp.asarray(constants)
        if len(free):
            law = IndependentPriors([priors[j] for j in free], draws[free], np.eye(len(free)))
            values = values.at[free].set(numpyro.sample(f"{name}_free", law))
        numpyro.deterministic(name, values[0] if options.get("is_scalar") else uncentring @ values)
        return values

    def group_effects() -> Sequence[Numeric]:
        """For each grouping, its columns by levels."""
        sds = sample("sd", "sd_centred" if is_recentred else "sd")
        effects, all_sds, correlations = [], [], []
        for i, span in enumerate(spans(len(g.sd_names) for g in recipe.penalised)):
            grouping, eta = recipe.penalised[i], problem.lkj_etas[i]
            suffixes = iter(["", *range(2, len(grouping.blocks) + 1)])
            blocks = [
                numpyro.sample(f"L_{grouping.name}{next(suffixes)}", dist.LKJCholesky(size, eta))
                if size > 1
                else jnp.eye(1)
                for size in grouping.blocks
            ]
            root = problem.prior_bases[i] @ (
                sds[span][grouping.sd_of_column, None] * block_diag(*blocks)
            )
            standard = dist.Normal().expand([len(grouping.groups), len(root)]).to_event(2)
            z = numpyro.sample(f"z_{grouping.name}", standard)
            effects.append(numpyro.deterministic(f"r_{grouping.name}", z @ root.T).T)
            sd = jnp.linalg.norm(root, axis=1)
            all_sds.append(sd[grouping.sd_columns])
            correlations += [
                root[j] @ root[k] / (sd[j] * sd[k]) for j, k in correlated_pairs(grouping)
            ]
        if is_recentred:
            numpyro.deterministic("sd", jnp.concatenate(all_sds))
        if correlations:
            numpyro.deterministic("cor", jnp.stack(correlations))
        return effects

    def model() -> dict[str, Any]:
        coefficients: list[Numeric] = []
        scalars = {}
        for name in (predictor.name for predictor in problem.model.predictors):
            if name == THRESHOLDS:
                shift = problem.centres(MAIN) @ coefficients[0]
                coefficients.append(sample(name, name, shift=shift, is_ordered=True))
            elif name in problem.recipes:
                centres = None if THRESHOLDS in problem.blocks else problem.centres(name)
                coefficients.append(sample(block_of(name), block_of(name), centres))
            else:
                scalars[name] = sample(name, name, is_scalar=True)[0]
                coefficients.append(jnp.zeros(1))
        effects = group_effects() if recipe.penalised else ()
        etas = problem.model.etas(rows, jnp.concatenate(coefficients), effects)
        own = {**problem.model.own(etas), **scalars}
        response = ResponseDistribution(problem.family, etas[0], own, rows.trials)
        with numpyro.plate("row", len(rows.y)), numpyro.handlers.scale(scale=rows.weights):
            numpyro.sample("y", response, obs=rows.y)
        return {MAIN: etas[0], **own}

    return model
