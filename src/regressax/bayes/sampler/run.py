"""Run chains: warm-up, short calls that Ctrl-C can stop, and smaller steps after a divergence."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import numpy as np

from regressax import progress
from regressax.arrays import Array
from regressax.runtime import key_data

from .nuts import ChainState, RunOptions, Target, Trace, advance
from .settings import Settings

T = TypeVar("T")

_TARGETS = (0.8, 0.95, 0.99)
_CALL_SECONDS = 0.2
_RETUNING = 150
# The shares of warm-up at which its four stages end. After the first two the coordinates may be
# refitted, the third measures their variances, and the last tunes only the step size.
_STAGES = (0.1, 0.35, 0.8, 1.0)
_ENOUGH_TO_REFIT = 40
_TRUST = 10  # how many draws the coordinates' own unit variance is worth
_KEPT_CELLS = 2**21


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
    plan: SamplingPlan
    """As warm-up left it."""


class _Stopped(Exception):
    """Another thread asked the chains to stop."""


@dataclass
class _Chain:
    key: Array
    settings: Settings
    stop: threading.Event
    target: Target
    state: ChainState
    variances: Array
    steps_per_call: float = 64.0

    def enter(self, target: Target, z: Array) -> Trace:
        """Start from a point of some coordinates."""
        self.target, self.variances = target, np.asarray(target.moving, dtype=float)
        fresh = ChainState.at(z)._replace(iteration=self.state.iteration)
        state, trace = self.call(fresh, 1, None, max_treedepth=1)
        self.state = state.retuned(0.5)
        return trace

    def call(
        self, state: ChainState, iterations: int, accept: float | None, max_treedepth: int
    ) -> tuple[ChainState, Trace]:
        """At most `iterations`, and about `_CALL_SECONDS` of them. `accept` tunes the step size."""
        options = RunOptions(
            np.int64(iterations),
            np.float64(self.steps_per_call),
            np.bool_(accept is not None),
            np.float64(accept or 0),
            np.int64(max_treedepth),
            self.variances,
        )
        deepest = max(10, self.settings.max_treedepth)
        began = time.perf_counter()
        moved, trace = jax.tree.map(
            np.asarray, advance(self.key, self.target, state, options, deepest=deepest)
        )
        trace = _rows(trace, slice(moved.iteration - state.iteration))
        steps = trace.stats["n_steps"].sum()
        self.steps_per_call = _CALL_SECONDS * steps / (time.perf_counter() - began)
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

    def measure(self, trace: Trace) -> None:
        count = len(trace.z)
        variances = (count * trace.z.var(axis=0) + _TRUST) / (count + _TRUST)
        self.variances = self.target.moving * variances

    def draw(self, into: Any, strict: bool, tick: Callable[[int], object]) -> None:
        """Fill arrays with the draws and their statistics. If `strict`, a divergence stops all."""
        try:
            for done, _, trace in self.run(self.settings.draws, None, tick):
                if strict and trace.stats["diverging"].any():
                    self.stop.set()
                found = jax.tree.leaves((trace.draw, trace.stats))
                for whole, part in zip(jax.tree.leaves(into), found, strict=True):
                    whole[..., done : done + len(part)] = np.moveaxis(part, 0, -1)
        except _Stopped:
            return


def run_chains(plan: SamplingPlan, settings: Settings, seed: int) -> Run:
    """Unless `target_accept` is set, the first divergence starts the draws again, in smaller steps.

    The warm-up is kept, so that costs far less than another run.
    """
    stop, moving = threading.Event(), plan.target.moving
    points = moving * np.random.default_rng(seed).uniform(-2, 2, (settings.chains, len(moving)))
    chains = [
        _Chain(key_data(seed, number), settings, stop, plan.target, ChainState.at(z), moving)
        for number, z in enumerate(points)
    ]
    with progress.announce("Compiling the sampler, once for this shape of model"):
        example = _enter(chains, plan.target, points)
    kept = jax.tree.map(
        lambda leaf: np.empty((*leaf.shape[1:], settings.chains, settings.draws), leaf.dtype),
        (example.draw, example.stats),
    )

    targets = [settings.target_accept] if settings.target_accept else _TARGETS
    for accept in targets:
        first = accept == targets[0]
        doing = "Sampling" if first else f"After a divergence, sampling at target_accept={accept}"
        total = settings.chains * ((settings.warmup if first else _RETUNING) + settings.draws)
        with progress.bar(doing, total, "draw") as bar:
            stop.clear()
            if first:
                plan = _warm_up(chains, plan, accept, bar.update)
            else:
                _at_once([partial(c.tune, _RETUNING, accept, bar.update) for c in chains], stop)
            own = [_rows(kept, np.s_[..., number, :]) for number in range(len(chains))]
            strict = accept != targets[-1]
            pairs = zip(chains, own, strict=True)
            _at_once([partial(c.draw, into, strict, bar.update) for c, into in pairs], stop)
        if not stop.is_set():
            break
    total = settings.chains * settings.draws
    reports, stats = jax.tree.map(lambda leaf: leaf.reshape(*leaf.shape[:-2], total), kept)
    return Run(plan.read(reports), stats, accept, plan)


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
            for chain, trace in zip(chains, traces, strict=True):
                chain.measure(trace)
    return plan


def _enter(chains: Sequence[_Chain], target: Target, points: Array) -> Trace:
    jobs = [partial(chain.enter, target, z) for chain, z in zip(chains, points, strict=True)]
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
