"""NumPyro's NUTS, a whole chain to one compiled call."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc

from regressax import progress
from regressax.arrays import Array
from regressax.runtime import HostKernel, as_key, key_data
from regressax.threads import in_threads

from .distributions import as_arrays
from .model import Atlas, Chart, Data, Layout, assemble, potential
from .priors import Assigned, by_parameter

_MAX_MODES = 4


@HostKernel
def run_chain(
    key: jax.Array,
    atlas: Atlas,
    data: Data,
    target_accept: jax.Array,
    *,
    layout: Layout,
    warmup: int,
    draws: int,
    max_treedepth: int,
) -> tuple[jax.Array, dict[str, jax.Array]]:
    energy = partial(potential, atlas=atlas, data=data, layout=layout)
    start, step = hmc(potential_fn_gen=lambda *where: lambda z: energy(z, *where), algo="NUTS")

    def switch(state: Any, where: Any) -> tuple[Any, Any]:
        """A Metropolis move to the same coordinates in another chart, which NUTS cannot make."""
        key, fresh = jax.random.split(state.rng_key)
        choice, chance = jax.random.uniform(fresh, (2,))
        other = (mode := (choice * atlas.count).astype(int)), atlas.chart(mode)
        there, gradient = jax.value_and_grad(energy)(state.z, *other)
        state = state._replace(rng_key=key)
        moved = state._replace(potential_energy=there, z_grad=gradient)
        accepted = jnp.log(chance) < state.potential_energy - there
        return jax.lax.cond(accepted, lambda: (moved, other), lambda: (state, where))

    def iterate(carry: tuple[Any, Any], _: None) -> tuple[Any, Any]:
        where = carry[1] or first
        state = step(carry[0], model_args=where)
        stats = {
            "diverging": state.diverging,
            "n_steps": state.num_steps,
            "energy": state.energy,
            "acceptance_rate": state.accept_prob,
        }
        if layout.modes == 1:
            return (state, None), (state.z, first[0], stats)
        carry = jax.lax.cond(atlas.count > 1, switch, lambda *same: same, state, where)
        return carry, (state.z, where[0], stats)

    origin, key = jax.random.split(as_key(key))
    first = jnp.zeros((), dtype=int), atlas.chart(0)
    state = start(
        jax.random.uniform(origin, first[1].centre.shape, minval=-2, maxval=2),
        warmup,
        target_accept_prob=target_accept,
        max_tree_depth=max_treedepth,
        model_args=first,
        rng_key=key,
    )
    history = jax.lax.scan(
        iterate, (state, first if layout.modes > 1 else None), length=warmup + draws
    )[1]
    z, mode, stats = jax.tree.map(lambda values: values[warmup:], history)
    placed = jax.vmap(
        lambda chart: jax.vmap(lambda z: assemble(chart.place(z, layout)[0], layout))(z)
    )(atlas.charts)
    return placed[mode, jnp.arange(draws)], stats


def arguments(rows: Array, nobs: int, priors: Sequence[Assigned]) -> tuple[Data, Layout]:
    *coefficients, sigma = (assigned.prior for assigned in by_parameter(priors))
    layout = Layout(
        sites=tuple(assigned.positions for assigned in priors),
        bounded=tuple(j for j, prior in enumerate(coefficients) if prior.is_bounded),
        sigma_bounded=sigma.low > 0 or sigma.high < np.inf,
        modes=1 if all(assigned.default for assigned in priors) else _MAX_MODES,
    )
    return Data(rows, np.float64(nobs), [as_arrays(a.prior.spec) for a in priors]), layout


def run_chains(
    charts: Sequence[Chart], data: Data, seed: int, chains: int, target_accept: float, **static: Any
) -> tuple[Array, dict[str, Array]]:
    """The parameters, as chains by draws by parameters, and the sampler's statistics."""
    shared = Atlas.of(charts, static["layout"].modes), data, np.float64(target_accept)
    with progress.announce("Compiling the sampler, once for this shape of model"):
        run_chain.compile(key_data(seed), *shared, **static)

    def run(chain: int) -> Any:
        return jax.device_get(run_chain(key_data(seed, chain), *shared, **static))

    results = in_threads(run, range(chains), "Sampling", "chain")
    parameters, stats = jax.tree.map(lambda *leaves: np.array(leaves), *results)
    return parameters, stats
