"""Hamiltonian Monte Carlo with trajectories of a length drawn in advance (Neal, 2011).

Under a standard normal a trajectory of length t leaves a correlation of cos(t) with its start. So
a length drawn between 1.5 and 3 leaves one near or below zero, and there is no need to look for
where it turns, as NUTS does at two or three times the gradients. The end is accepted with chance

    min(1, exp(H at the start - H at the end)).

The steps split H in two (Shahbaba, Lan, Johnson and Neal, 2014). With v for `M^-1`, the normal part
`z^2 / 2v + v r^2 / 2` is followed exactly, as a rotation. So only the posterior's departure from
that normal, `U(z) = -log density(z) - z^2 / 2v`, limits the size h of a step:

    r <- r - h U'(z) / 2
    z, r <- z cos h + v r sin h,  r cos h - z sin h / v
    r <- r - h U'(z) / 2

The leapfrog errs on the normal part too, and needs a fifth to a half more steps.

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
_LONGEST_STEP = 0.5  # longer ones are rejected more often, which costs the tails their ESS
_DIVERGENT = 1000.0  # the error in H, as in Stan


def random_numbers(rng: np.random.Generator, target: Target, iterations: int, rows: int) -> Array:
    """For each iteration: a length, the log of a uniform number, and then standard normals."""
    numbers = rng.standard_normal((iterations, 2 + len(target.moving) + target.noise_size))
    numbers[:, 0] = np.interp(special.ndtr(numbers[:, 0]), (0, 1), _LENGTHS)
    numbers[:, 1] = special.log_ndtr(numbers[:, 1])
    return pad(numbers, rows)


def _divided(length: jax.Array, step_size: Numeric, tuning: Numeric) -> tuple[jax.Array, jax.Array]:
    """How many steps make up a trajectory, and their size. Tiny ones fall short of its length.

    Tuning goes without the limit on their size, above which it would learn nothing.
    """
    wanted = jnp.where(tuning, step_size, jnp.minimum(step_size, _LONGEST_STEP))
    steps = jnp.where(wanted > 0, jnp.clip(jnp.round(length / wanted), 1, _MOST_STEPS), 1)
    return steps.astype(int), jnp.minimum(length / steps, 2 * wanted)


@sampler_kernel
def advance_by_fixed_lengths(
    numbers: jax.Array, target: Target, state: ChainState, options: RunOptions
) -> tuple[ChainState, Trace]:
    """The chain's next state, and a trace whose first rows hold the iterations in between."""
    variances = options.variances
    precisions = jnp.where(variances > 0, 1 / variances, 0)

    def energy(state: ChainState, momentum: jax.Array) -> jax.Array:
        return state.potential + (variances * momentum**2).sum() / 2

    def iterate(row: Numeric, carry: tuple[ChainState, Trace]) -> tuple[ChainState, Trace]:
        state, trace = carry
        (length, log_uniform), normals, noise = jnp.split(numbers[row], [2, 2 + len(state.z)])
        steps, step = _divided(length, state.step_size, options.tuning)
        cos, sin = jnp.cos(step), jnp.sin(step)

        def kicked(at: ChainState, momentum: jax.Array) -> jax.Array:
            return momentum - step / 2 * (at.gradient - precisions * at.z)

        def one_step(_: Numeric, at: tuple[ChainState, jax.Array]) -> tuple[ChainState, jax.Array]:
            here, momentum = at[0], kicked(*at)
            z = cos * here.z + sin * variances * momentum
            momentum = cos * momentum - sin * precisions * here.z
            (density, draw), slope = jax.value_and_grad(evaluate, 1, has_aux=True)(target, z, noise)
            there = here._replace(z=z, potential=-density, gradient=-slope, draw=draw)
            return there, kicked(there, momentum)

        start = state, options.momentum(normals)
        end = jax.lax.fori_loop(0, steps, one_step, start)
        before, after = energy(*start), jnp.nan_to_num(energy(*end), nan=jnp.inf, neginf=jnp.inf)
        is_taken, accepted = log_uniform < before - after, jnp.exp(jnp.minimum(before - after, 0))
        moved = jax.lax.cond(is_taken, lambda: end[0], lambda: state)
        stats = after - before > _DIVERGENT, steps, jnp.where(is_taken, after, before), accepted
        return options.counted(moved, accepted), trace.with_row(row, moved, stats)

    return jax.lax.fori_loop(0, options.iterations, iterate, (state, Trace.blank(state)))
