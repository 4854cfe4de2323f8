"""What both compiled samplers take and give: a target, a chain's state, and a trace.

Each iteration of Hamiltonian Monte Carlo draws a momentum r ~ Normal(0, M), and follows

    H(z, r) = -log density(z) + r'M^-1 r / 2

in steps. `nuts.py` and `hmc.py` differ in how they step and where they stop. The numbers of
iterations, the stage of warm-up and the model's numbers are all arguments, so a program depends
only on the structure and padded sizes of its target.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Array, Numeric
from regressax.bayes.ppl import numpyro
from regressax.runtime import Kernel

hmc_util = numpyro.infer.hmc_util

STATISTICS = {"diverging": bool, "n_steps": int, "energy": float, "acceptance_rate": float}
_LONGEST_STRETCH = 512
_STRETCH_CELLS = 2**19
_, _average = hmc_util.dual_averaging()


def sampler_kernel(function: Callable[..., Any]) -> Kernel:
    """Compiled with XLA's lighter preset, under which a step is also faster.

    For the ratings of an experiment with slopes, a step takes about 80 microseconds and not 200.
    """
    return Kernel(function, xla_cpu_opt_preset="CPU_OPT_PRESET_FAST_COMPILE")


class Target(Protocol):
    """A posterior in coordinates where it is close to a standard normal. It is a pytree."""

    @property
    def moving(self) -> Array:
        """Which coordinates are real. The others are padding, and stay at zero."""

    @property
    def noise_size(self) -> int:
        """How many standard normals it takes to draw what it has integrated out."""

    def evaluate(self, z: jax.Array, noise: Numeric) -> tuple[jax.Array, Any]:
        """The log density, which `noise` does not move, and the arrays to keep of a point."""


def log_density(target: Target, z: jax.Array) -> jax.Array:
    return evaluate(target, z, np.zeros(target.noise_size))[0]


@jax.jit
def evaluate(target: Target, z: jax.Array, noise: Numeric) -> tuple[jax.Array, Any]:
    """Jitted so that it is traced once, however often a program needs it."""
    return target.evaluate(z, noise)


class ChainState(NamedTuple):
    z: Numeric
    potential: Numeric
    gradient: Numeric
    draw: Any
    """What the target keeps of `z`."""
    iteration: Numeric
    step_size: Numeric
    averaging: tuple[Numeric, ...]
    """The state of Nesterov's dual averaging, which tunes the log of the step size."""

    @classmethod
    def at(cls, target: Target, z: Array) -> "ChainState":
        """A chain that has not yet seen its target. This needs JAX's `settings`.

        Its potential is so high that a first step of size zero is accepted, and that step finds
        the true potential and gradient. So the program needs no further copy of the model.
        """
        shapes = jax.eval_shape(evaluate, target, z, np.zeros(target.noise_size))[1]
        draw = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        return cls(z, np.float64(1e300), 0 * z, draw, np.int64(0), 0.0, ()).retuned(0.0)

    def retuned(self, step_size: float) -> "ChainState":
        """Tuning starts afresh from this step size."""
        zero, size = np.float64(0), np.float64(step_size)
        centre = np.log(2 * size) if size else zero
        return self._replace(step_size=size, averaging=(zero, zero, zero, np.int64(0), centre))

    @property
    def tuned_step_size(self) -> float:
        return float(np.exp(np.asarray(self.averaging[1])))

    @property
    def longest_stretch(self) -> int:
        """How many iterations one call can record."""
        cells = sum(leaf.size for leaf in jax.tree.leaves((self.z, self.draw)))
        return int(np.clip(_STRETCH_CELLS // cells, 1, _LONGEST_STRETCH))


class RunOptions(NamedTuple):
    """What one call is to do."""

    iterations: Numeric
    steps: Numeric
    """NUTS also stops once it has taken this many."""
    tuning: Numeric
    target_accept: Numeric
    max_treedepth: Numeric
    variances: Numeric
    """Of the coordinates, which is `M^-1`. Zero holds one still."""

    def momentum(self, normals: jax.Array) -> jax.Array:
        return jnp.where(self.variances > 0, jax.lax.rsqrt(self.variances), 0) * normals

    def counted(self, state: ChainState, accepted: jax.Array) -> ChainState:
        """After one more iteration, in which the chance of acceptance was `accepted`."""
        averaging = _average(self.target_accept - accepted, state.averaging)
        step_size = jnp.where(self.tuning, jnp.exp(averaging[0]), state.step_size)
        return state._replace(
            iteration=state.iteration + 1, step_size=step_size, averaging=averaging
        )


class Trace(NamedTuple):
    """One row per iteration."""

    z: Numeric
    draw: Any
    stats: dict[str, Numeric]

    @classmethod
    def blank(cls, state: ChainState) -> "Trace":
        stats: dict[str, Array] = {name: np.zeros((), kind) for name, kind in STATISTICS.items()}
        rows, example = state.longest_stretch, cls(state.z, state.draw, stats)
        return jax.tree.map(lambda leaf: jnp.zeros((rows, *leaf.shape), leaf.dtype), example)

    def with_row(self, row: Numeric, state: ChainState, stats: tuple[Numeric, ...]) -> "Trace":
        new = Trace(state.z, state.draw, dict(zip(STATISTICS, stats, strict=True)))
        return jax.tree.map(
            lambda a, b: jax.lax.dynamic_update_index_in_dim(a, b, row, 0), self, new
        )
