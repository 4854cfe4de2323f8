"""Run all the chains: warm-up, draws, and smaller steps after a divergence."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import numpy as np

from regressax import progress
from regressax.arrays import Array
from regressax.runtime import settings as jax_settings

from .bridge import Visited
from .chain import MarkovChain, Tick, joined, rows_of
from .dynamics import Target
from .settings import HMC, Settings, Transitions
from .transition import ChainState, Trace

T = TypeVar("T")

_ACCEPT_RATES = (0.8, 0.95, 0.99, 0.999)  # to tune for: a divergence moves on to the next
_SMALL = 10**4  # numbers in a target, below which the last of those is affordable
_RETUNING = 150  # iterations that tune the step size for that next rate
# The shares of warm-up at which its four stages end. Each tunes the step size. The first two refit
# the coordinates if they can. The third measures their variances, as does a second that cannot.
_STAGES = (0.14, 0.4, 0.8, 1.0)
_ENOUGH_TO_REFIT = 40
_TRUST = 40  # how many draws the coordinates' own unit variance is worth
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
        """Whether a run twice as long is affordable. The clock would not be reproducible."""
        thin, size = self.transitions.thin, _size(self.visited[0].target)
        gradients = 2 * thin * self.stats["n_steps"].sum()
        return thin < _MOST_THINNED and gradients * (size + _OVERHEAD) < _MOST_WORK


def run_chains(plan: SamplingPlan, settings: Settings, seed: int, kernel: str) -> Iterator[Run]:
    """A run and then, each time that one is asked for, the same made twice as long and thinned.

    Unless `target_accept` is set, a divergence starts the draws again, in smaller steps. The
    warm-up is kept, so that costs far less than another run. HMC gives up instead, and ends.
    """
    stop = threading.Event()
    with progress.announce("Compiling the sampler, once for this shape of model"):
        chains = _start(plan.target, settings, seed, kernel, stop)
    rates = _ACCEPT_RATES if _size(plan.target) < _SMALL else _ACCEPT_RATES[:-1]
    accept, *higher = [settings.target_accept] if settings.target_accept else rates
    with progress.bar("Warming up", settings.chains * settings.warmup, "draw") as bar:
        plan = _warm_up(chains, plan, accept, bar.update)

    kept, thin = None, 1
    while True:
        if (new := _draw(chains, thin, strict=bool(higher))) is not None:
            if kept is None:
                kept = new
            else:  # as many again were drawn at the old thinning, so half of both are kept
                in_pairs = kernel == HMC and thin == 1
                kept, thin = jax.tree.map(partial(_half_of, in_pairs), kept, new), 2 * thin
            total = settings.chains * settings.draws
            z, reports, stats = jax.tree.map(lambda a, n=total: a.reshape(*a.shape[:-2], n), kept)
            visited = [Visited.of(plan.target, z)]
            yield Run(plan.read(reports), stats, accept, Transitions(kernel, thin), visited)
        elif kernel == HMC:
            return
        else:
            kept, (accept, *higher) = None, higher
            doing = f"After a divergence, tuning for target_accept={accept}"
            with progress.bar(doing, settings.chains * _RETUNING, "draw") as bar:
                _at_once([partial(c.tune, _RETUNING, accept, bar.update) for c in chains], stop)


def _start(
    target: Target, settings: Settings, seed: int, kernel: str, stop: threading.Event
) -> list[MarkovChain]:
    """Chains at scattered points, with their program compiled."""
    rng, size = np.random.default_rng(seed), len(target.moving)
    points = target.moving * rng.uniform(-2, 2, (settings.chains, size))
    with jax_settings():
        blank, placed = ChainState.blank(target), jax.device_put(target)
    pairs = zip(rng.spawn(settings.chains), points, strict=True)
    chains = [MarkovChain(own, placed, blank, z, settings, kernel, stop) for own, z in pairs]
    _at_once([chains[0].compile], stop)
    return chains


def _draw(chains: Sequence[MarkovChain], thin: int, strict: bool) -> Trace | None:
    """Its arrays have chains and draws as their last axes. None if a `strict` one diverged."""
    settings, stop, row = chains[0].settings, chains[0].stop, Trace.row_like(chains[0].state)
    arrays = jax.tree.map(
        lambda leaf: np.empty((*leaf.shape, settings.chains, settings.draws), leaf.dtype),
        row._replace(z=row.z.astype(np.float32)),
    )
    with progress.bar("Sampling", settings.chains * settings.draws * thin, "draw") as bar:
        own = ((chain, rows_of(arrays, np.s_[..., i, :])) for i, chain in enumerate(chains))
        ends = _at_once([partial(c.draw, into, thin, strict, bar.update) for c, into in own], stop)
    if stop.is_set():  # the chains stay where they were, as where each was stopped is chance
        stop.clear()
        return None
    for chain, state in zip(chains, ends, strict=True):
        chain.state = state
    return arrays


def _size(target: Target) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(target))


def _half_of(in_pairs: bool, first: Array, second: Array) -> Array:
    """The draws 1, 3, 5, 7... of two runs, or else 1, 2, 5, 6...

    HMC's consecutive draws err in opposite directions, and parting them would halve the bulk ESS.
    """
    both = np.concatenate([first, second], axis=-1)
    places = np.arange(both.shape[-1])
    return both[..., np.isin(places % 4, (1, 2) if in_pairs else (1, 3))]


def _warm_up(
    chains: Sequence[MarkovChain], plan: SamplingPlan, accept: float, tick: Tick
) -> SamplingPlan:
    settings, stop = chains[0].settings, chains[0].stop
    ends = np.round(np.multiply(_STAGES, settings.warmup)).astype(int)
    for stage, length in enumerate(np.diff(ends, prepend=0).tolist()):
        if not length:
            continue
        traces = _at_once([partial(chain.tune, length, accept, tick) for chain in chains], stop)
        better = None
        if stage < 2 and length >= _ENOUGH_TO_REFIT:
            better = plan.refitted(joined(traces), np.array([c.state.point.z for c in chains]))
        if better:
            plan, points = better
            with jax_settings():
                placed = jax.device_put(plan.target)
            for chain, z in zip(chains, points, strict=True):
                chain.enter(placed, z)
        elif stage in (1, 2):
            count = sum(len(trace.z) for trace in traces)
            squares = sum(len(trace.z) * trace.z.var(axis=0) for trace in traces)
            for chain in chains:
                chain.variances = plan.target.moving * (squares + _TRUST) / (count + _TRUST)
    return plan


def _at_once(jobs: Sequence[Callable[[], T]], stop: threading.Event) -> list[T]:
    """The calling thread only waits, so it hears Ctrl-C at once, and leaves the others to end."""
    pool = ThreadPoolExecutor(min(len(jobs), os.cpu_count() or 1))
    try:
        futures = [pool.submit(job) for job in jobs]
        for future in as_completed(futures):
            future.result()  # which raises the first error at once
        return [future.result() for future in futures]
    except BaseException:
        stop.set()
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
