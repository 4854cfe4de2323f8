"""Newton's method in a form that `vmap` can take for many fits at once."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from .step import Step, least_fall

P = TypeVar("P")

_MOST_TURNS = 30


class Measured(NamedTuple, Generic[P]):
    """What a criterion shows at one position."""

    position: P
    criterion: jax.Array
    step: Step
    may_end: jax.Array
    """Whether the step is from a Hessian that is good enough for it to be the last."""
    hessian: jax.Array
    kept: Any = None
    """Anything else that is wanted of the optimum."""


class _Turn(NamedTuple):
    best: Measured[Any]
    share: jax.Array
    """Of its step, that the next turn tries."""
    number: jax.Array


def minimise_in_lockstep(
    measure: Callable[[P, jax.Array], Measured[P]],
    moved: Callable[[P, jax.Array], P],
    start: P,
    rows: jax.Array,
    tolerance: float = 0.0,
) -> tuple[Measured[P], jax.Array]:
    """The last position, and whether it is the optimum. `measure` also takes the last gain.

    A gain under the `tolerance`, or under the criterion's rounding, is not worth a step. Each
    turn tries one point, so that fits that halve a step stay with those that take it.
    """
    eps, far = jnp.finfo(rows.dtype).eps, jnp.full((), np.inf, rows.dtype)

    def is_done(best: Measured[P]) -> jax.Array:
        return best.may_end & best.step.is_small(
            jnp.maximum(jnp.minimum(10 * eps * rows, 1e-6), tolerance)
        )

    def turn(old: _Turn) -> _Turn:
        best, share, count = old
        trial = measure(moved(best.position, share * best.step.change), best.step.gain)
        promised = jnp.where(count > 0, least_fall(best.step.gain, share), 0)
        ceiling = best.criterion - promised + 200 * eps * (rows + abs(trial.criterion))
        is_better = (trial.criterion <= ceiling) & jnp.isfinite(trial.criterion + trial.step.gain)
        chosen = jax.tree.map(partial(jnp.where, is_better), trial, best)
        return _Turn(chosen, jnp.where(is_better, 1, share / 2), count + 1)

    # The first turn takes a step of zero, so that `measure` is compiled only once.
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(measure, start, far))
    first = blank._replace(position=start, criterion=far, step=blank.step._replace(gain=far))
    last = jax.lax.while_loop(
        lambda state: ~is_done(state.best) & (state.number < _MOST_TURNS),
        turn,
        _Turn(first, jnp.ones_like(far), jnp.array(0)),
    )
    return last.best, is_done(last.best)
