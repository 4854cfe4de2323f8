"""One chain on the host. It runs in calls of a fifth of a second, so that Ctrl-C can stop it."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError
from regressax.padding import pad

from .dynamics import Target
from .settings import Settings
from .transition import ChainState, RunOptions, Trace, advance, random_numbers

T = TypeVar("T")
Tick = Callable[[int], object]
"""Is told of each call's iterations, for a progress bar."""

_CALL_SECONDS = 0.2
_FIRST_STEPS = 64.0
_KEPT_CELLS = 2**21


class MarkovChain:
    def __init__(
        self,
        rng: np.random.Generator,
        target: Target,
        blank: ChainState,
        z: Array,
        settings: Settings,
        kernel: str,
        stop: threading.Event,
    ) -> None:
        self.rng, self.settings, self.kernel, self.stop = rng, settings, kernel, stop
        self.state, self.steps_per_call = blank, _FIRST_STEPS
        self.enter(target, z)

    def enter(self, target: Target, z: Array) -> None:
        """Go on from `z` in these coordinates, which have the shapes of any before."""
        self.target, self.state = target, self.state.at(z)
        self.variances = np.asarray(target.moving, dtype=float)

    def compile(self) -> None:
        numbers = pad(random_numbers(self.rng, self.target, 0), self.state.longest_stretch)
        advance.compile(numbers, self.target, self.state, self._options(0), kernel=self.kernel)

    def tune(self, iterations: int, accept: float, tick: Tick) -> Trace:
        """Tune the step size. The trace leaves out the first few iterations, and thins many."""
        kept, skipped = [], min(iterations // 2, 50)
        for done, state, trace in self._run(iterations, accept, tick):
            cells = sum(leaf[0].size for leaf in jax.tree.leaves(trace))
            places = done + np.arange(len(trace.z)) - skipped
            stride = iterations * cells // _KEPT_CELLS + 1
            kept.append(rows_of(trace, (places >= 0) & (places % stride == 0)))
            self.state = state
        self.state = self.state.tuned()
        return joined(kept)

    def draw(self, into: Trace, thin: int, strict: bool, tick: Tick) -> ChainState:
        """Fill arrays, whose last axis is the draws, with the last of every `thin` iterations.

        If `strict`, a divergence among those stops every chain. So this one stays where it was, and
        the result is where it would go on from.
        """
        last = self.state
        for done, state, trace in self._run(self.settings.draws * thin, None, tick):
            first, begun = divmod(done, thin)
            kept = rows_of(trace, np.s_[thin - 1 - begun :: thin])
            if strict and kept.stats["diverging"].any():
                self.stop.set()
            for whole, part in zip(jax.tree.leaves(into), jax.tree.leaves(kept), strict=True):
                whole[..., first : first + len(part)] = np.moveaxis(part, 0, -1)
            last = state
        return last

    def _run(
        self, iterations: int, accept: float | None, tick: Tick
    ) -> Iterator[tuple[int, ChainState, Trace]]:
        """Each call's results, after how many iterations came before it. `accept` tunes.

        A run has its own stream of random numbers, and a call leaves those that it did not use to
        the next. So no draw depends on where a call ended, or where an earlier run was stopped.
        """
        (rng,), state, done = self.rng.spawn(1), self.state, 0
        numbers, rows = random_numbers(rng, self.target, 0), state.longest_stretch
        while done < iterations and not self.stop.is_set():
            wanted = min(iterations - done, rows)
            numbers = np.vstack([numbers, random_numbers(rng, self.target, wanted - len(numbers))])
            options, began = self._options(wanted, accept), time.perf_counter()
            found = advance(pad(numbers, rows), self.target, state, options, kernel=self.kernel)
            state, trace, filled = jax.tree.map(np.asarray, found)
            count, seconds = int(filled), time.perf_counter() - began
            if not count:
                raise RegressaxError(
                    "The posterior has no finite density where a chain would start. Centre and "
                    "scale the predictors, and check that the priors allow what the data show."
                )
            trace, numbers = rows_of(trace, slice(count)), numbers[count:]
            self.steps_per_call = _CALL_SECONDS * trace.stats["n_steps"].sum() / seconds
            yield done, state, trace
            done += count
            tick(count)

    def _options(self, iterations: int, accept: float | None = None) -> RunOptions:
        return RunOptions(
            np.int64(iterations),
            np.float64(self.steps_per_call),
            np.bool_(accept is not None),
            np.float64(accept or 0),
            np.int64(self.settings.max_treedepth),
            self.variances,
        )


def rows_of(arrays: T, index: Any) -> T:
    return jax.tree.map(lambda leaf: leaf[index], arrays)


def joined(traces: Sequence[Trace]) -> Trace:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *traces)
