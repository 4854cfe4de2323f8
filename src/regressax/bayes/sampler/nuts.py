"""The No-U-Turn sampler (Hoffman and Gelman, 2014), a stretch of one chain to a compiled call.

Each iteration draws a momentum r ~ Normal(0, M), follows the Hamiltonian

    H(z, r) = -log density(z) + r'M^-1 r / 2

by leapfrog steps until the path turns back, and picks a point on it. The tree, the integrator and
the dual averaging that tunes the step size are NumPyro's; the loop over iterations is here.

The numbers of iterations, the stage of warm-up and the model's numbers are all arguments. So a
program depends only on the structure and padded sizes of its target.
"""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Array, Numeric
from regressax.bayes.ppl import numpyro
from regressax.runtime import Kernel, as_key

hmc_util = numpyro.infer.hmc_util

_LONGEST_STRETCH = 512
_STRETCH_CELLS = 2**20
_STATISTICS = {"diverging": bool, "n_steps": int, "energy": float, "acceptance_rate": float}
_, _average = hmc_util.dual_averaging()


class Target(Protocol):
    """A posterior in coordinates where it is close to a standard normal. It is a pytree."""

    @property
    def moving(self) -> Array:
        """Which coordinates are real. The others are padding, and stay at zero."""

    def log_density(self, z: jax.Array) -> jax.Array: ...

    def report(self, z: jax.Array, key: jax.Array) -> Any:
        """The arrays to keep of one point."""


class ChainState(NamedTuple):
    """Where a chain stands."""

    z: Numeric
    potential: Numeric
    gradient: Numeric
    iteration: Numeric
    step_size: Numeric
    averaging: tuple[Numeric, ...]
    """The state of Nesterov's dual averaging, which tunes the log of the step size."""

    @classmethod
    def at(cls, z: Array) -> "ChainState":
        """A chain that has not yet seen its target.

        Its potential is so high that a first step of size zero is accepted, and that step finds
        the true potential and gradient. So the program needs only one copy of the model.
        """
        return cls(z, np.float64(1e300), np.zeros_like(z), np.int64(0), 0.0, ()).retuned(0.0)

    def retuned(self, step_size: float) -> "ChainState":
        """Tuning starts afresh from this step size."""
        zero, size = np.float64(0), np.float64(step_size)
        centre = np.log(2 * size) if size else zero
        return self._replace(step_size=size, averaging=(zero, zero, zero, np.int64(0), centre))

    @property
    def tuned_step_size(self) -> float:
        return float(np.exp(np.asarray(self.averaging[1])))


class RunOptions(NamedTuple):
    """What one call is to do. It stops after `iterations`, or once it has taken `steps`."""

    iterations: Numeric
    steps: Numeric
    tuning: Numeric
    target_accept: Numeric
    max_treedepth: Numeric
    variances: Numeric
    """Of the coordinates, which is the inverse of the mass matrix. Zero holds one still."""


class Trace(NamedTuple):
    """One row per iteration."""

    z: Numeric
    draw: Any
    stats: dict[str, Numeric]


@Kernel
def advance(
    key: jax.Array, target: Target, state: ChainState, options: RunOptions, *, deepest: int
) -> tuple[ChainState, Trace]:
    """The chain's next state, and a trace whose first rows hold the iterations in between."""
    size, start = len(state.z), state.iteration
    report = jax.jit(lambda target, *where: target.report(*where))  # so that it is traced once
    draw = jax.eval_shape(report, target, state.z, as_key(key))
    stats: dict[str, Array] = {name: np.zeros((), kind) for name, kind in _STATISTICS.items()}
    example = Trace(state.z, draw, stats)
    cells = sum(leaf.size for leaf in jax.tree.leaves(example))
    rows = int(np.clip(_STRETCH_CELLS // cells, 1, _LONGEST_STRETCH))
    blank = jax.tree.map(lambda leaf: jnp.zeros((rows, *leaf.shape), leaf.dtype), example)
    momentum_sd = jnp.where(options.variances > 0, jax.lax.rsqrt(options.variances), 0)

    def unfinished(carry: tuple[ChainState, Trace, Numeric]) -> Numeric:
        state, _, steps = carry
        in_time = steps < options.steps
        return in_time & (state.iteration - start < jnp.minimum(options.iterations, rows))

    def iterate(carry: tuple[ChainState, Trace, Numeric]) -> tuple[ChainState, Trace, Numeric]:
        state, trace, steps = carry
        # Each iteration has its own key, so the draws do not depend on where the calls end.
        keys = jax.random.split(jax.random.fold_in(as_key(key), state.iteration), 3)
        momentum = momentum_sd * jax.random.normal(keys[0], (size,))
        moved, stats = _transition(keys[1], target, state, momentum, options, deepest)
        row = Trace(moved.z, report(target, moved.z, keys[2]), stats)
        trace = jax.tree.map(lambda a, b: a.at[state.iteration - start].set(b), trace, row)
        return moved, trace, steps + stats["n_steps"]

    return jax.lax.while_loop(unfinished, iterate, (state, blank, 0))[:2]


def _transition(
    key: jax.Array,
    target: Target,
    state: ChainState,
    momentum: Numeric,
    options: RunOptions,
    deepest: int,
) -> tuple[ChainState, dict[str, jax.Array]]:
    kinetic = hmc_util.euclidean_kinetic_energy
    tree = hmc_util.build_tree(
        hmc_util.velocity_verlet(lambda z: -target.log_density(z), kinetic)[1],
        kinetic,
        hmc_util.IntegratorState(state.z, momentum, state.potential, state.gradient),
        options.variances,
        state.step_size,
        key,
        max_tree_depth=(options.max_treedepth, deepest),
    )
    accepted = tree.sum_accept_probs / tree.num_proposals
    averaging = _average(options.target_accept - accepted, state.averaging)
    moved = state._replace(
        z=tree.z_proposal,
        potential=tree.z_proposal_pe,
        gradient=tree.z_proposal_grad,
        iteration=state.iteration + 1,
        step_size=jnp.where(options.tuning, jnp.exp(averaging[0]), state.step_size),
        averaging=averaging,
    )
    stats = (tree.diverging, tree.num_proposals, tree.z_proposal_energy, accepted)
    return moved, dict(zip(_STATISTICS, stats, strict=True))
