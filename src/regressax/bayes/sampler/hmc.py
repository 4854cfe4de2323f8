"""Hamiltonian Monte Carlo with trajectories of a length drawn in advance (Neal, 2011).

Under a standard normal a trajectory of length t leaves a correlation of cos(t) with its start. So
a length drawn between 1.5 and 3 leaves one near or below zero, and there is no need to look for
where it turns, as NUTS does at two or three times the gradients. The end is accepted with chance

    min(1, exp(H at the start - H at the end)).
"""

import jax
import jax.numpy as jnp

from .dynamics import DIVERGENT, Controls, Dynamics, Outcome, PhasePoint, either

_SHORTEST, _LONGEST = 1.5, 3.0
_MOST_STEPS = 32
_USUAL_STEP = 0.5  # longer ones are rejected more often, which costs the tails their ESS


def for_a_fixed_length(dynamics: Dynamics, start: PhasePoint, controls: Controls) -> Outcome:
    for_length, for_acceptance = controls.uniforms
    steps, size = _divided(_SHORTEST + (_LONGEST - _SHORTEST) * for_length, controls)
    end = jax.lax.fori_loop(0, steps, lambda _, point: dynamics.split_step(point, size), start)
    error = dynamics.energy(end) - dynamics.energy(start)
    acceptance = jnp.exp(jnp.minimum(-error, 0))
    kept = either(for_acceptance < acceptance, end, start)
    return Outcome(kept, error > DIVERGENT, steps, acceptance)


def _divided(length: jax.Array, controls: Controls) -> tuple[jax.Array, jax.Array]:
    """How many steps make up a trajectory, and their size, which is near the wanted one.

    Tuning goes without the limit on that, above which it would learn nothing. Steps that are tiny,
    or zero, fall short of the length.
    """
    limited = jnp.minimum(controls.step_size, _USUAL_STEP)
    wanted = jnp.where(controls.is_tuning, controls.step_size, limited)
    steps = jnp.where(wanted > 0, jnp.clip(jnp.round(length / wanted), 1, _MOST_STEPS), 1)
    return steps.astype(int), jnp.minimum(length / steps, 2 * wanted)
