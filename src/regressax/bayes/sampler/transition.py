"""The compiled sampler: a stretch of one chain's iterations, with its step size tuned.

The step size follows Nesterov's dual averaging (Hoffman and Gelman, 2014, section 3.2). The numbers
of iterations, the stage of warm-up and the model's numbers are all arguments, so a program depends
only on the structure and padded sizes of its target.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from regressax.arrays import Array, Numeric
from regressax.bayes.ppl import numpyro
from regressax.runtime import Kernel

from .dynamics import Controls, Dynamics, PhasePoint, Target, either, evaluate
from .hmc import for_a_fixed_length
from .nuts import until_it_turns
from .settings import HMC, NUTS

_TRAJECTORIES = {NUTS: until_it_turns, HMC: for_a_fixed_length}
_STATISTICS = {"diverging": bool, "n_steps": int, "energy": float, "acceptance_rate": float}
_LONGEST_STRETCH = 512
_STRETCH_CELLS = 2**19
_FIRST_STEP_SIZE = 0.5
_UNSEEN = np.float64(1e300)
_MOST_PLACINGS = 40
_, _average = numpyro.infer.hmc_util.dual_averaging()


class DualAveraging(NamedTuple):
    """NumPyro's state of it, in the log of the step size."""

    latest: Numeric
    mean: Numeric
    mean_shortfall: Numeric
    """Of the acceptance from its target."""
    count: Numeric
    centre: Numeric


class ChainState(NamedTuple):
    point: PhasePoint
    step_size: Numeric
    averaging: DualAveraging

    @classmethod
    def blank(cls, target: Target) -> "ChainState":
        """With the shapes that this target needs. Call it within `runtime.settings()`."""
        z = np.zeros(len(target.moving))
        shapes = jax.eval_shape(evaluate, target, z, np.zeros(target.noise_size))[1]
        draw = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        return cls(PhasePoint(z, z, _UNSEEN, z, draw), *_tuning_from(_FIRST_STEP_SIZE))

    def at(self, z: Array) -> "ChainState":
        """A chain that has not yet seen its target.

        It is placed by a step of size zero, from a potential so high that any is lower. That finds
        the true potential and gradient with no second copy of the model in the program.
        """
        point = self.point._replace(z=z, potential=_UNSEEN, gradient=0 * z)
        return ChainState(point, *_tuning_from(_FIRST_STEP_SIZE))

    @property
    def is_placed(self) -> Numeric:
        return self.point.potential < _UNSEEN

    def tuned(self) -> "ChainState":
        """With the step size that tuning has settled on. Any more tuning starts afresh from it."""
        return ChainState(self.point, *_tuning_from(np.exp(self.averaging.mean)))

    @property
    def longest_stretch(self) -> int:
        """How many iterations one call can record."""
        cells = sum(leaf.size for leaf in jax.tree.leaves((self.point.z, self.point.draw)))
        return int(np.clip(_STRETCH_CELLS // cells, 1, _LONGEST_STRETCH))


def _tuning_from(step_size: float) -> tuple[Numeric, DualAveraging]:
    """Centred on twice this size, and not on Stan's ten times, as the scale is roughly known."""
    zero, size = np.float64(0), np.float64(step_size)
    return size, DualAveraging(zero, zero, zero, np.int64(0), np.log(2 * size))


class RunOptions(NamedTuple):
    """What one call is to do."""

    iterations: Numeric
    steps: Numeric
    """It also stops once it has taken this many."""
    is_tuning: Numeric
    target_accept: Numeric
    max_treedepth: Numeric
    variances: Numeric


class Trace(NamedTuple):
    """One row per iteration."""

    z: Numeric
    draw: Any
    stats: dict[str, Numeric]

    @classmethod
    def row_like(cls, state: ChainState) -> "Trace":
        stats: dict[str, Array] = {name: np.zeros((), kind) for name, kind in _STATISTICS.items()}
        return cls(state.point.z, state.point.draw, stats)


def random_numbers(rng: np.random.Generator, target: Target, iterations: int) -> Array:
    """For each iteration: two uniform numbers, then normals for the momentum and for the noise.

    They come from the host, as JAX's generator is slow to compile.
    """
    numbers = rng.standard_normal((iterations, 2 + len(target.moving) + target.noise_size))
    numbers[:, :2] = special.ndtr(numbers[:, :2])
    return numbers


_Carry = tuple[ChainState, Trace, Numeric, Numeric]


# XLA's lighter preset also makes a step faster: about 80 microseconds and not 200, for the ratings
# of an experiment with slopes.
@partial(Kernel, xla_cpu_opt_preset="CPU_OPT_PRESET_FAST_COMPILE")
def advance(
    numbers: jax.Array, target: Target, state: ChainState, options: RunOptions, *, kernel: str
) -> tuple[ChainState, Trace, Numeric]:
    """The chain's next state, a row of trace for each of `numbers`, and how many are filled.

    None is, if the chain could not be placed.
    """

    def unfinished(carry: _Carry) -> Numeric:
        _, _, row, steps = carry
        return (row < options.iterations) & (steps < jnp.where(row, options.steps, _MOST_PLACINGS))

    def iterate(carry: _Carry) -> _Carry:
        state, trace, row, steps = carry
        moved, new = _iteration(numbers[row], target, state, options, kernel)
        put = partial(jax.lax.dynamic_update_index_in_dim, index=row, axis=0)
        next_row = row + state.is_placed  # placing a chain is no draw, so its row is used again
        return moved, jax.tree.map(put, trace, new), next_row, steps + new.stats["n_steps"]

    blank = jax.tree.map(
        lambda leaf: jnp.zeros((len(numbers), *leaf.shape), leaf.dtype), Trace.row_like(state)
    )
    return jax.lax.while_loop(unfinished, iterate, (state, blank, 0, 0))[:3]


def _iteration(
    numbers: jax.Array, target: Target, state: ChainState, options: RunOptions, kernel: str
) -> tuple[ChainState, Trace]:
    uniforms, normals, noise = jnp.split(numbers, [2, 2 + len(options.variances)])
    dynamics = Dynamics(target, options.variances, noise)
    start = state.point._replace(momentum=normals * jnp.sqrt(dynamics.precisions))
    step_size = jnp.where(state.is_placed, state.step_size, 0)
    controls = Controls(step_size, options.is_tuning, options.max_treedepth, uniforms)
    point, diverging, steps, acceptance = _TRAJECTORIES[kernel](dynamics, start, controls)

    # Where a chain could not be placed, it tries again halfway to the mode.
    point = point._replace(z=jnp.where(point.potential < _UNSEEN, point.z, point.z / 2))

    averaging = DualAveraging(*_average(options.target_accept - acceptance, state.averaging))
    tuned, as_it_was = (jnp.exp(averaging.latest), averaging), (state.step_size, state.averaging)
    step_size, averaging = either(options.is_tuning & state.is_placed, tuned, as_it_was)
    stats = diverging, steps, dynamics.energy(point), acceptance
    row = Trace(point.z, point.draw, dict(zip(_STATISTICS, stats, strict=True)))
    return ChainState(point, step_size, averaging), row
