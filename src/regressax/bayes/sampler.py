"""NumPyro's NUTS, a whole chain to one compiled call."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc

from regressax import progress
from regressax.designs.source import in_threads
from regressax.designs.values import Array
from regressax.runtime import Kernel, as_key, host, key_data

from .distributions import as_arrays
from .model import Chart, Data, Layout, chart_of, potential
from .priors import Assigned, by_parameter


@Kernel
def run_chain(
    key: jax.Array,
    charts: Chart,
    data: Data,
    target_accept: jax.Array,
    *,
    layout: Layout,
    warmup: int,
    draws: int,
    max_treedepth: int,
) -> tuple[jax.Array, dict[str, jax.Array]]:
    energy = partial(potential, charts=charts, data=data, layout=layout)
    start, step = hmc(potential_fn_gen=lambda mode: partial(energy, mode=mode), algo="NUTS")
    modes, size = charts.centre.shape

    def switch(state: Any, mode: Any) -> tuple[Any, Any]:
        """A Metropolis move to the same coordinates in another chart, which NUTS cannot make."""
        key, choose, decide = jax.random.split(state.rng_key, 3)
        other = jax.random.randint(choose, (), 0, modes, dtype=int)
        there, gradient = jax.value_and_grad(energy)(state.z, other)
        accepted = jnp.log(jax.random.uniform(decide)) < state.potential_energy - there
        state = state._replace(
            potential_energy=jnp.where(accepted, there, state.potential_energy),
            z_grad=jnp.where(accepted, gradient, state.z_grad),
            rng_key=key,
        )
        return state, jnp.where(accepted, other, mode)

    def iterate(carry: tuple[Any, Any], _: None) -> tuple[Any, Any]:
        state, mode = step(carry[0], model_args=(carry[1],)), carry[1]
        stats = {
            "diverging": state.diverging,
            "n_steps": state.num_steps,
            "energy": state.energy,
            "acceptance_rate": state.accept_prob,
        }
        return switch(state, mode) if modes > 1 else (state, mode), (state.z, mode, stats)

    where, key = jax.random.split(as_key(key))
    first = jnp.zeros((), dtype=int)
    state = start(
        jax.random.uniform(where, (size,), minval=-2, maxval=2),
        warmup,
        target_accept_prob=target_accept,
        max_tree_depth=max_treedepth,
        model_args=(first,),
        rng_key=key,
    )
    history = jax.lax.scan(iterate, (state, first), length=warmup + draws)[1]
    z, mode, stats = jax.tree.map(lambda values: values[warmup:], history)
    return jax.vmap(lambda z, mode: chart_of(charts, mode).place(z, layout)[0])(z, mode), stats


def arguments(rows: Array, nobs: int, priors: Sequence[Assigned]) -> tuple[Data, Layout]:
    *coefficients, sigma = (assigned.prior for assigned in by_parameter(priors))
    layout = Layout(
        sites=tuple(assigned.positions for assigned in priors),
        bounded=tuple(j for j, prior in enumerate(coefficients) if prior.is_bounded),
        sigma_bounded=sigma.low > 0 or sigma.high < np.inf,
    )
    return Data(rows, np.float64(nobs), [as_arrays(a.prior.spec) for a in priors]), layout


def run_chains(
    charts: Sequence[Chart], data: Data, seed: int, chains: int, target_accept: float, **static: Any
) -> tuple[Array, dict[str, Array]]:
    """The parameters, as chains by draws by parameters, and the sampler's statistics."""
    stacked = jax.tree.map(lambda *leaves: np.array(leaves, dtype=float), *charts)
    shared = host().put((stacked, data, np.float64(target_accept)))
    with progress.announce("Compiling the sampler, once for this shape of model"):
        run_chain.compile(key_data(seed), *shared, **static)

    def run(chain: int) -> Any:
        return jax.device_get(run_chain(key_data(seed, chain), *shared, **static))

    results = in_threads(run, range(chains), "Sampling", "chain")
    parameters, stats = jax.tree.map(lambda *leaves: np.array(leaves), *results)
    return parameters, stats
