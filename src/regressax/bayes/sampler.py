"""Run chains: warm-up, short calls that Ctrl-C can stop, and smaller steps after a divergence."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from regressax import progress
from regressax.arrays import Array
from regressax.runtime import key_data

from .nuts import Orders, Record, Target, Walker, advance
from .task import Settings

T = TypeVar("T")

_TARGETS = (0.8, 0.95, 0.99)
_CALL_SECONDS = 0.2
_RETUNING = 150
# The shares of warm-up at which its stages end. The middle two measure the coordinates' variances.
_STAGES = (0.1, 0.3, 0.75, 1.0)
_TRUST = 10  # how many draws the coordinates' own unit variance is worth


class Run(NamedTuple):
    record: Record
    """Chains by draws."""
    target_accept: float

    @property
    def stats(self) -> dict[str, Array]:
        return {k: v for k, v in self.record._asdict().items() if k not in ("z", "mode")}


class _Stopped(Exception):
    """Another thread asked the chains to stop."""


@dataclass
class _Chain:
    key: Array
    target: Target
    settings: Settings
    walker: Walker
    variances: Array
    steps_per_call: float = 64.0
    stop: threading.Event = field(default_factory=threading.Event)
    report: Callable[[int], object] = int

    @classmethod
    def start(cls, target: Target, settings: Settings, seed: int, number: int) -> "_Chain":
        moving = np.asarray(target.moving, dtype=float)
        z = moving * np.random.default_rng([seed, number]).uniform(-2, 2, len(moving))
        chain = cls(key_data(seed, number), target, settings, Walker.at(z), moving)
        walker, _ = chain.call(chain.walker, 1, None, max_treedepth=1)
        chain.walker = walker.retuned(0.5)
        return chain

    def call(
        self, walker: Walker, iterations: int, accept: float | None, max_treedepth: int
    ) -> tuple[Walker, Record]:
        """At most `iterations`, and about `_CALL_SECONDS` of them. `accept` tunes the step size."""
        orders = Orders(
            np.int64(iterations),
            np.float64(self.steps_per_call),
            np.bool_(accept is not None),
            np.float64(accept or 0),
            np.int64(max_treedepth),
            self.variances,
        )
        deepest, began = max(10, self.settings.max_treedepth), time.perf_counter()
        moved, record = jax.tree.map(
            np.asarray, advance(self.key, self.target, walker, orders, deepest=deepest)
        )
        record = Record(*(column[: moved.iteration - walker.iteration] for column in record))
        self.steps_per_call = _CALL_SECONDS * record.n_steps.sum() / (time.perf_counter() - began)
        return moved, record

    def run(
        self, walker: Walker, iterations: int, accept: float | None, strict: bool = False
    ) -> tuple[Walker, Record]:
        """Exactly `iterations`. If `strict`, a divergence stops every chain."""
        parts = []
        while iterations:
            if self.stop.is_set():
                raise _Stopped
            walker, record = self.call(walker, iterations, accept, self.settings.max_treedepth)
            if strict and record.diverging.any():
                self.stop.set()
                raise _Stopped
            parts.append(record)
            iterations -= len(record.z)
            self.report(len(record.z))
        return walker, Record(*map(np.concatenate, zip(*parts, strict=True)))

    def tune(self, iterations: int, accept: float, measure: bool = False) -> None:
        if not iterations:
            return
        walker, record = self.run(self.walker, iterations, accept)
        self.walker = walker.retuned(walker.tuned_step_size)
        if measure:
            squares = iterations * record.z.var(axis=0)
            self.variances = self.target.moving * (squares + _TRUST) / (iterations + _TRUST)

    def warm_up(self, accept: float) -> None:
        ends = np.round(np.multiply(_STAGES, self.settings.warmup)).astype(int)
        for stage, length in enumerate(np.diff(ends, prepend=0)):
            self.tune(int(length), accept, measure=stage in (1, 2))

    def draw(self, strict: bool) -> Record | None:
        try:
            return self.run(self.walker, self.settings.draws, None, strict)[1]
        except _Stopped:
            return None


def run_chains(target: Target, settings: Settings, seed: int) -> Run:
    """Unless `target_accept` is set, the first divergence starts the draws again, in smaller steps.

    The warm-up is kept, so that costs far less than another run.
    """
    stop, numbers = threading.Event(), range(settings.chains)
    with progress.announce("Compiling the sampler, once for this shape of model"):
        chains = _at_once([partial(_Chain.start, target, settings, seed, n) for n in numbers], stop)

    targets = [settings.target_accept] if settings.target_accept else _TARGETS
    for accept in targets:
        first = accept == targets[0]
        doing = "Sampling" if first else f"After a divergence, sampling at target_accept={accept}"
        total = settings.chains * ((settings.warmup if first else _RETUNING) + settings.draws)
        with progress.bar(doing, total, "draw") as bar:
            stop.clear()
            for chain in chains:
                chain.stop, chain.report = stop, bar.update
            tune = _Chain.warm_up if first else partial(_Chain.tune, iterations=_RETUNING)
            _at_once([partial(tune, chain, accept=accept) for chain in chains], stop)
            strict = accept != targets[-1]
            records = _at_once([partial(chain.draw, strict) for chain in chains], stop)
        if not stop.is_set():
            break
    return Run(jax.tree.map(lambda *columns: np.array(columns), *records), accept)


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
