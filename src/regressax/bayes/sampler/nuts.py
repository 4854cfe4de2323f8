"""The No-U-Turn sampler (Hoffman and Gelman, 2014), with multinomial draws (Betancourt, 2017).

A trajectory begins as one point, and doubles by a new branch at an end that is picked at random. It
stops once it has turned. A stretch from a to b, with both momenta pointing that way, has turned if

    (z_b - z_a)' r_a <= 0    or    (z_b - z_a)' r_b <= 0.

That misses a stretch which has gone all the way round. So, as in Stan, each half is also tested
with the nearest point of the other half.

A branch is dropped, and ends the trajectory, if it diverges, or if it or any of its halves,
quarters and so on has turned. So each of the trajectory's points is as likely to have grown it.

Each point has the weight exp(-H). A branch's candidate is one of its points, in proportion to their
weights. It becomes the draw with the chance min(1, the branch's weight / that of all before it).

NumPyro's tree does the same, but is slower to compile, and that is most of a small model's fit.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regressax.arrays import Numeric

from .dynamics import DIVERGENT, Controls, Dynamics, Outcome, PhasePoint, either
from .settings import MAX_TREEDEPTH

_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)


class _Path(NamedTuple):
    """Consecutive points: a branch, or the whole trajectory."""

    tip: PhasePoint
    """The end that grew last. Like any end, it has no `draw`."""
    candidate: PhasePoint
    weight: Numeric
    """Of all its points, where the start has 1."""
    size: Numeric


class _Tree(NamedTuple):
    """A path, with the record of all the steps that this iteration has taken."""

    path: _Path
    other_end: PhasePoint
    """Of the whole trajectory. Its momentum points outwards too, so every step is forwards."""
    checkpoints: Numeric
    """See `_checked`."""
    random: Numeric
    """The state of a linear congruential generator (Knuth's), which each iteration seeds afresh.
    It is for these few choices alone, as JAX's generator is slow to compile."""
    steps: Numeric = 0
    total_acceptance: Numeric = 0.0
    diverging: Numeric = False
    has_ended: Numeric = False

    def with_uniform(self) -> tuple["_Tree", jax.Array]:
        random = self.random * _MULTIPLIER + _INCREMENT
        return self._replace(random=random), random / 2.0**64


def until_it_turns(dynamics: Dynamics, start: PhasePoint, controls: Controls) -> Outcome:
    grow = partial(_one_step_longer, dynamics, dynamics.energy(start), controls.step_size)
    forwards = start._replace(draw=None)

    def doubled(tree: _Tree) -> _Tree:
        trunk, (tree, for_end) = tree.path, tree.with_uniform()
        ends = trunk.tip, tree.other_end
        tip, other_end = either(for_end < 0.5, ends, ends[::-1])
        tree = jax.lax.while_loop(
            lambda tree: (tree.path.size < trunk.size) & ~tree.has_ended,
            grow,
            tree._replace(path=_Path(tip, trunk.candidate, 0.0, 0), other_end=other_end),
        )
        branch, (tree, for_draw) = tree.path, tree.with_uniform()
        is_taken = ~tree.has_ended & (for_draw * trunk.weight <= branch.weight)
        candidate = either(is_taken, branch.candidate, trunk.candidate)
        first = jnp.stack([other_end.z, -other_end.momentum])
        return tree._replace(
            path=_Path(branch.tip, candidate, trunk.weight + branch.weight, 2 * trunk.size),
            has_ended=tree.has_ended | _has_turned(first, tree.checkpoints[0], branch.tip),
        )

    tree = jax.lax.while_loop(
        lambda tree: (tree.path.size < 2**controls.max_treedepth) & ~tree.has_ended,
        doubled,
        _Tree(
            path=_Path(forwards, start, 1.0, 1),
            other_end=forwards._replace(momentum=-start.momentum),
            checkpoints=jnp.zeros((MAX_TREEDEPTH, 2, 2, len(start.z))),
            random=(controls.uniforms[0] * 2.0**53).astype(np.uint64),
        ),
    )
    acceptance = tree.total_acceptance / tree.steps
    return Outcome(tree.path.candidate, tree.diverging, tree.steps, acceptance)


def _one_step_longer(dynamics: Dynamics, first_energy: Numeric, h: Numeric, tree: _Tree) -> _Tree:
    branch, (tree, for_candidate) = tree.path, tree.with_uniform()
    point = dynamics.leapfrog(branch.tip, h)
    error = dynamics.energy(point) - first_energy
    weight = jnp.exp(-error)
    total = branch.weight + weight
    # Not as a ratio, since a weight is infinite where the energy fell far.
    candidate = either(for_candidate * total <= weight, point, branch.candidate)
    checkpoints, has_turned = _checked(tree.checkpoints, branch.size, branch.tip, point)
    return tree._replace(
        path=_Path(point._replace(draw=None), candidate, total, branch.size + 1),
        checkpoints=checkpoints,
        steps=tree.steps + 1,
        total_acceptance=tree.total_acceptance + jnp.minimum(weight, 1),
        diverging=error > DIVERGENT,
        has_ended=has_turned | (error > DIVERGENT),
    )


def _has_turned(first: jax.Array, join: jax.Array, tip: PhasePoint) -> jax.Array:
    """Of a stretch whose halves meet at the two points of `join`. A point is its z and momentum."""
    (before, after), last = join, jnp.stack([tip.z, tip.momentum])
    starts, ends = jnp.stack([first, first, before]), jnp.stack([last, after, last])
    apart = ends[:, 0] - starts[:, 0]
    along = (apart * jnp.stack([starts[:, 1], ends[:, 1]])).sum(axis=-1)
    return (along <= 0).any()


def _checked(
    checkpoints: jax.Array, number: Numeric, previous: PhasePoint, point: PhasePoint
) -> tuple[jax.Array, Numeric]:
    """Keep a branch's point of this number, from 0, and say if a part that it completes has turned.

    It completes the parts of 2, 4, 8... points for as long as those divide `number + 1`. It is kept
    with the previous point, in the row that counts the ones in its binary number. The first point
    of a part has fewer than its others, so it stays until the part is complete (Phan et al., 2019).
    """
    row_of = jax.lax.population_count
    pair = jnp.array([[previous.z, previous.momentum], [point.z, point.momentum]])
    checkpoints = jax.lax.dynamic_update_index_in_dim(checkpoints, pair, row_of(number), 0)

    def completes_another(carry: tuple[Numeric, Numeric]) -> Numeric:
        size, has_turned = carry
        return ((number + 1) % size == 0) & ~has_turned

    def check(carry: tuple[Numeric, Numeric]) -> tuple[Numeric, Numeric]:
        size, _ = carry
        _, first = checkpoints[row_of(number + 1 - size)]
        join = checkpoints[row_of(number + 1 - size // 2)]
        return 2 * size, _has_turned(first, join, point)

    return checkpoints, jax.lax.while_loop(completes_another, check, (2, False))[1]
