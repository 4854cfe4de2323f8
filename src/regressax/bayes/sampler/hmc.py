"""Hamiltonian Monte Carlo with trajectories of a length drawn in advance (Neal, 2011).

Under a standard normal a trajectory of length t leaves a correlation of cos(t) with its start. So
a length drawn between 1.5 and 3 leaves one near or below zero, and there is no need to look for
where it turns, as NUTS does at two or three times the gradients. The end is accepted with chance

    min(1, exp(H at the start - H at the end)).

The host supplies the random numbers, as JAX's generator is slow to compile.
"""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from regressax.arrays import Array, Numeric
from regressax.padding import pad

from .transition import ChainState, RunOptions, Target, Trace, evaluate, sampler_kernel

_LENGTHS = 1.5, 3.0
_MOST_STEPS = 32
_DIVERGENT = 1000.0  # the error in H, as in Stan


def random_numbers(rng: np.random.Generator, target: Target, iterations: int, rows: int) -> Array:
    """For each iteration: a length, the log of a uniform number, and then standard normals."""
    numbers = rng.standard_normal((iterations, 2 + len(target.moving) + target.noise_size))
    numbers[:, 0] = np.interp(special.ndtr(numbers[:, 0]), (0, 1), _LENGTHS)
    numbers[:, 1] = special.log_ndtr(numbers[:, 1])
    return pad(numbers, rows)


@sampler_kernel
def advance_by_fixed_lengths(
    numbers: jax.Array, target: Target, state: ChainState, options: RunOptions
) -> tuple[ChainState, Trace]:
    """The chain's next state, and a trace whose first rows hold the iterations in between."""

    def energy(state: ChainState, momentum: jax.Array) -> jax.Array:
        return state.potential + (options.variances * momentum**2).sum() / 2

    def iterate(row: Numeric, carry: tuple[ChainState, Trace]) -> tuple[ChainState, Trace]:
        state, trace = carry
        (length, log_uniform), normals, noise = jnp.split(numbers[row], [2, 2 + len(state.z)])
        step = state.step_size
        steps = jnp.where(step > 0, jnp.clip(jnp.round(length / step), 1, _MOST_STEPS), 1).astype(
            int
        )

        def leapfrog(_: Numeric, at: tuple[ChainState, jax.Array]) -> tuple[ChainState, jax.Array]:
            here, momentum = at
            momentum = momentum - step / 2 * here.gradient
            z = here.z + step * options.variances * momentum
            (density, draw), slope = jax.value_and_grad(evaluate, 1, has_aux=True)(target, z, noise)
            there = here._replace(z=z, potential=-density, gradient=-slope, draw=draw)
            return there, momentum + step / 2 * slope

        start = state, options.momentum(normals)
        end = jax.lax.fori_loop(0, steps, leapfrog, start)
        before, after = energy(*start), jnp.nan_to_num(energy(*end), nan=jnp.inf, neginf=jnp.inf)
        is_taken, accepted = log_uniform < before - after, jnp.exp(jnp.minimum(before - after, 0))
        moved = jax.lax.cond(is_taken, lambda: end[0], lambda: state)
        stats = after - before > _DIVERGENT, steps, jnp.where(is_taken, after, before), accepted
        return options.counted(moved, accepted), trace.with_row(row, moved, stats)

    return jax.lax.fori_loop(0, options.iterations, iterate, (state, Trace.blank(state)))
