"""The No-U-Turn sampler (Hoffman and Gelman, 2014), a stretch of one chain to a compiled call.

It doubles each trajectory until the path turns back, and picks a point on it. The tree and the
integrator are NumPyro's; the loop over iterations is here.
"""

import jax
import jax.numpy as jnp

from regressax.arrays import Numeric
from regressax.runtime import as_key

from .transition import (
    ChainState,
    RunOptions,
    Target,
    Trace,
    evaluate,
    hmc_util,
    log_density,
    sampler_kernel,
)

_Carry = tuple[ChainState, Trace, Numeric]


@sampler_kernel
def advance(
    key: jax.Array, target: Target, state: ChainState, options: RunOptions, *, deepest: int
) -> tuple[ChainState, Trace]:
    """The chain's next state, and a trace whose first rows hold the iterations in between."""
    size, start, kinetic = len(state.z), state.iteration, hmc_util.euclidean_kinetic_energy
    leapfrog = hmc_util.velocity_verlet(lambda z: -log_density(target, z), kinetic)[1]

    def unfinished(carry: _Carry) -> Numeric:
        state, _, steps = carry
        return (steps < options.steps) & (state.iteration - start < options.iterations)

    def iterate(carry: _Carry) -> _Carry:
        state, trace, steps = carry
        # Each iteration has its own key, so the draws do not depend on where the calls end.
        keys = jax.random.split(jax.random.fold_in(as_key(key), state.iteration))
        normals, noise = jnp.split(jax.random.normal(keys[0], (size + target.noise_size,)), [size])
        here = state.z, options.momentum(normals), state.potential, state.gradient
        tree = hmc_util.build_tree(
            leapfrog,
            kinetic,
            hmc_util.IntegratorState(*here),
            options.variances,
            state.step_size,
            keys[1],
            max_tree_depth=(options.max_treedepth, deepest),
        )
        z, accepted = tree.z_proposal, tree.sum_accept_probs / tree.num_proposals
        draw = evaluate(target, z, noise)[1]
        moved = state._replace(
            z=z, potential=tree.z_proposal_pe, gradient=tree.z_proposal_grad, draw=draw
        )
        stats = tree.diverging, tree.num_proposals, tree.z_proposal_energy, accepted
        trace = trace.with_row(state.iteration - start, moved, stats)
        return options.counted(moved, accepted), trace, steps + tree.num_proposals

    return jax.lax.while_loop(unfinished, iterate, (state, Trace.blank(state), 0))[:2]
