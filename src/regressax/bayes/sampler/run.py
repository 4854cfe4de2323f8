"""Run chains: warm-up, short calls that Ctrl-C can stop, and smaller steps after a divergence."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import numpy as np

from regressax import progress
from regressax.arrays import Array
from regressax.runtime import key_data
from regressax.runtime import settings as jax_settings

from .bridge import Visited
from .hmc import advance_by_fixed_lengths, random_numbers
from .nuts import advance
from .settings import HMC, Settings, Transitions
from .transition import ChainState, RunOptions, Target, Trace

T = TypeVar("T")

_TARGETS = (0.8, 0.95, 0.99, 0.999)  # of the acceptance rate: a divergence moves on to the next
_SMALL = 10**4  # numbers in a target, below which the last of those is affordable
_CALL_SECONDS = 0.2
_RETUNING = 150  # iterations that tune the step size for that next target
# The shares of warm-up at which its four stages end. After the first two the coordinates may be
# refitted, the third measures their variances, and the last tunes only the step size.
_STAGES = (0.14, 0.4, 0.8, 1.0)
_ENOUGH_TO_REFIT = 40
_TRUST = 40  # how many draws the coordinates' own unit variance is worth
_KEPT_CELLS = 2**21
_MOST_THINNED = 32
# Work is gradients times the numbers in a target, and this much takes some tens of seconds.
_MOST_WORK, _OVERHEAD = 2 * 10**10, 5000


class SamplingPlan(Protocol):
    """A posterior with its present coordinates."""

    @property
    def target(self) -> Target: ...

    def refitted(self, trace: Trace, points: Array) -> "tuple[SamplingPlan, Array] | None":
        """Better coordinates, if some draws can give any, with the chains' points in them."""

    def read(self, reports: Any) -> Any:
        """The results, from what the target reported. Both have the draws as their last axis."""


class Run(NamedTuple):
    """Its arrays have the draws of each chain in turn along their last axis."""

    draws: Any
    stats: dict[str, Array]
    target_accept: float
    transitions: Transitions
    visited: Sequence[Visited]
    """For each mode, its target as warm-up left it."""

    @property
    def can_go_on(self) -> bool:
        """Whether as long a run again is affordable. The clock would not be reproducible."""
        thin, size = self.transitions.thin, _size(self.visited[0].target)
        gradients = 2 * thin * self.stats["n_steps"].sum()
        return thin < _MOST_THINNED and gradients * (size + _OVERHEAD) < _MOST_WORK


class _Stopped(Exception):
    """Another thread asked the chains to stop."""


class _Chain:
    def __init__(self, key: Array, settings: Settings, kernel: str, stop: threading.Event) -> None:
        self.key, self.rng = key, np.random.default_rng(key)
        self.settings, self.kernel, self.stop = settings, kernel, stop
        self.iteration, self.steps_per_call, self.steps_per_iteration = 0, 64.0, 4.0

    def enter(self, target: Target, start: ChainState, z: Array) -> Trace:
        """Go to `z` in a new target, where a step of size zero finds the potential and gradient."""
        self.target, self.variances = target, np.asarray(target.moving, dtype=float)
        fresh = start._replace(z=z, iteration=np.int64(self.iteration))
        state, trace = self.call(fresh, 1, None, max_treedepth=1)
        self.state = state.retuned(0.5)
        return trace

    def call(
        self, state: ChainState, iterations: int, accept: float | None, max_treedepth: int
    ) -> tuple[ChainState, Trace]:
        """At most `iterations`, and about `_CALL_SECONDS` of them. `accept` tunes the step size."""
        is_fixed, rows = self.kernel == HMC, state.longest_stretch
        in_time = int(self.steps_per_call / self.steps_per_iteration) + 1 if is_fixed else rows
        options = RunOptions(
            np.int64(min(iterations, rows, in_time)),
            np.float64(self.steps_per_call),
            np.bool_(accept is not None),
            np.float64(accept or 0),
            np.int64(max_treedepth),
            self.variances,
        )
        began = time.perf_counter()
        if is_fixed:
            numbers = random_numbers(self.rng, self.target, options.iterations, rows)
            found = advance_by_fixed_lengths(numbers, self.target, state, options)
        else:
            deepest = max(10, self.settings.max_treedepth)
            found = advance(self.key, self.target, state, options, deepest=deepest)
        moved, trace = jax.tree.map(np.asarray, found)
        trace, self.iteration = (
            _rows(trace, slice(moved.iteration - state.iteration)),
            moved.iteration,
        )
        steps = trace.stats["n_steps"]
        self.steps_per_call = _CALL_SECONDS * steps.sum() / (time.perf_counter() - began)
        self.steps_per_iteration = steps.mean()
        return moved, trace

    def run(
        self, iterations: int, accept: float | None, tick: Callable[[int], object]
    ) -> Iterator[tuple[int, ChainState, Trace]]:
        """Each call's results, after how many iterations came before it."""
        state, done = self.state, 0
        while done < iterations:
            if self.stop.is_set():
                raise _Stopped
            state, trace = self.call(state, iterations - done, accept, self.settings.max_treedepth)
            yield done, state, trace
            done += len(trace.z)
            tick(len(trace.z))

    def tune(self, iterations: int, accept: float, tick: Callable[[int], object]) -> Trace:
        """Tune the step size. The trace is of the later iterations, thinned if they are large."""
        kept, skipped = [], min(iterations // 2, 50)
        for done, state, trace in self.run(iterations, accept, tick):
            cells = sum(leaf[0].size for leaf in jax.tree.leaves(trace))
            numbers = done + np.arange(len(trace.z)) - skipped
            stride = iterations * cells // _KEPT_CELLS + 1
            kept.append(_rows(trace, (numbers >= 0) & (numbers % stride == 0)))
            self.state = state
        self.state = self.state.retuned(self.state.tuned_step_size)
        return _joined(kept)

    def draw(self, into: Any, thin: int, strict: bool, tick: Callable[[int], object]) -> ChainState:
        """Fill arrays with the draws and their statistics. If `strict`, a divergence stops all."""
        state = self.state
        with suppress(_Stopped):
            for done, state, trace in self.run(self.settings.draws * thin, None, tick):  # noqa: B007
                kept, first = _rows(trace, np.s_[(-1 - done) % thin :: thin]), done // thin
                if strict and kept.stats["diverging"].any():
                    self.stop.set()
                found = jax.tree.leaves((kept.draw, kept.stats, kept.z))
                for whole, part in zip(jax.tree.leaves(into), found, strict=True):
                    whole[..., first : first + len(part)] = np.moveaxis(part, 0, -1)
        return state


def run_chains(plan: SamplingPlan, settings: Settings, seed: int, kernel: str) -> Iterator[Run]:
    """A run and then, each time that one is asked for, the same made twice as long and thinned.

    Unless `target_accept` is set, a divergence starts the draws again, in smaller steps. The
    warm-up is kept, so that costs far less than another run. HMC gives up instead, and ends.
    """
    stop, moving = threading.Event(), plan.target.moving
    points = moving * np.random.default_rng(seed).uniform(-2, 2, (settings.chains, len(moving)))
    chains = [_Chain(key_data(seed, i), settings, kernel, stop) for i in range(settings.chains)]
    with progress.announce("Compiling the sampler, once for this shape of model"):
        example = _enter(chains, plan.target, points)
    targets = _TARGETS if _size(plan.target) < _SMALL else _TARGETS[:-1]
    accept, *higher = [settings.target_accept] if settings.target_accept else targets
    with progress.bar("Warming up", settings.chains * settings.warmup, "draw") as bar:
        plan = _warm_up(chains, plan, accept, bar.update)

    kept, thin = None, 1
    while True:
        if (new := _draw(chains, example, thin, strict=bool(higher))) is not None:
            thin *= 1 if kept is None else 2
            kept = new if kept is None else jax.tree.map(partial(_half_of, kernel), kept, new)
            total = settings.chains * settings.draws
            reports, stats, z = jax.tree.map(lambda a, n=total: a.reshape(*a.shape[:-2], n), kept)
            visited = [Visited.of(plan.target, z)]
            yield Run(plan.read(reports), stats, accept, Transitions(kernel, thin), visited)
        elif kernel == HMC:
            return
        else:
            kept, (accept, *higher) = None, higher
            doing = f"After a divergence, tuning for target_accept={accept}"
            with progress.bar(doing, settings.chains * _RETUNING, "draw") as bar:
                _at_once([partial(c.tune, _RETUNING, accept, bar.update) for c in chains], stop)


def _draw(chains: Sequence[_Chain], example: Trace, thin: int, strict: bool) -> Any:
    """Draws, statistics and `z`, with chains and draws as their last axes. None if one diverged."""
    settings, stop = chains[0].settings, chains[0].stop
    arrays = jax.tree.map(
        lambda leaf: np.empty((*leaf.shape[1:], settings.chains, settings.draws), leaf.dtype),
        (example.draw, example.stats, example.z.astype(np.float32)),
    )
    with progress.bar("Sampling", settings.chains * settings.draws * thin, "draw") as bar:
        own = ((chain, _rows(arrays, np.s_[..., i, :])) for i, chain in enumerate(chains))
        ends = _at_once([partial(c.draw, into, thin, strict, bar.update) for c, into in own], stop)
    if stop.is_set():  # the chains stay where they were, as where each was stopped is chance
        stop.clear()
        return None
    for chain, state in zip(chains, ends, strict=True):
        chain.state = state
    return arrays


def _size(target: Target) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(target))


def _half_of(kernel: str, first: Array, second: Array) -> Array:
    """Every other draw of two runs or, of HMC's, every other pair.

    Its consecutive draws err in opposite directions, and parting them would halve the bulk ESS.
    """
    together, places = 2 if kernel == HMC else 1, np.arange(first.shape[-1])
    kept = 1 + places + together * (places // together)
    return np.concatenate([first, second], axis=-1).take(kept, axis=-1)


def _warm_up(
    chains: Sequence[_Chain], plan: SamplingPlan, accept: float, tick: Callable[[int], object]
) -> SamplingPlan:
    settings, stop = chains[0].settings, chains[0].stop
    ends = np.round(np.multiply(_STAGES, settings.warmup)).astype(int)
    for stage, length in enumerate(np.diff(ends, prepend=0).tolist()):
        if not length:
            continue
        traces = _at_once([partial(chain.tune, length, accept, tick) for chain in chains], stop)
        better = None
        if stage < 2 and length >= _ENOUGH_TO_REFIT:
            better = plan.refitted(_joined(traces), np.array([c.state.z for c in chains]))
        if better:
            plan, points = better
            _enter(chains, plan.target, points)
        elif stage in (1, 2):
            count = sum(len(trace.z) for trace in traces)
            squares = sum(len(trace.z) * trace.z.var(axis=0) for trace in traces)
            for chain in chains:
                chain.variances = plan.target.moving * (squares + _TRUST) / (count + _TRUST)
    return plan


def _enter(chains: Sequence[_Chain], target: Target, points: Array) -> Trace:
    with jax_settings():
        start, placed = ChainState.at(target, points[0]), jax.device_put(target)
    jobs = [partial(chain.enter, placed, start, z) for chain, z in zip(chains, points, strict=True)]
    return _at_once(jobs, chains[0].stop)[0]


def _rows(arrays: T, index: Any) -> T:
    return jax.tree.map(lambda leaf: leaf[index], arrays)


def _joined(traces: Sequence[Trace]) -> Trace:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *traces)


def _at_once(jobs: Sequence[Callable[[], T]], stop: threading.Event) -> list[T]:
    """The calling thread only waits, so it hears Ctrl-C at once, and leaves the others to end."""
    pool = ThreadPoolExecutor(min(len(jobs), os.cpu_count() or 1))
    try:
        return [future.result() for future in [pool.submit(job) for job in jobs]]
    except BaseException:
        stop.set()
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
