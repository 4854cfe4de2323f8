"""Time a call against its peers, on data that none has seen, and check that they agree."""

import importlib.util
import json
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

RNG = np.random.default_rng(0)


class Timed(NamedTuple):
    """From a peer that times itself, or that was timed on a part of the work."""

    seconds: float
    answer: Any


@dataclass(frozen=True)
class Peer:
    name: str
    call: Callable[[Any], Any]
    needs: str = "numpy"
    target: float | None = None
    repeats: int = 3

    @property
    def available(self) -> bool:
        return bool(
            shutil.which("Rscript") if self.needs == "R" else importlib.util.find_spec(self.needs)
        )


@dataclass
class Board:
    """Prints each result as it comes, and keeps them all."""

    rows: list[dict[str, Any]] = field(default_factory=list)

    def race(
        self,
        work: str,
        make: Callable[[], Any],
        ours: Callable[[Any], Any],
        peers: list[Peer],
        agree: Callable[[Any, Any], bool],
    ) -> None:
        """The median of several later calls each. A peer's first call is never counted."""
        first = timed(ours, make()).seconds
        print(f"\n{work}\n  {'regressax, first call':34}{first:9.4f} s")
        self.record(
            work,
            "regressax",
            statistics.median(timed(ours, make()).seconds for _ in range(7)),
            first=first,
        )
        for peer in peers:
            if not peer.available:
                print(f"  {peer.name:34}  skipped: needs {peer.needs}")
                continue
            if peer.needs != "R":
                peer.call(make())
            # Ours is timed again beside each of the peer's runs, as a machine's speed drifts.
            theirs, mine = [], []
            for _ in range(peer.repeats):
                data = make()
                mine += [timed(ours, make()) for _ in range(2)] + [timed(ours, data)]
                theirs.append(timed(peer.call, data))
                if not agree(mine[-1].answer, theirs[-1].answer):
                    raise SystemExit(
                        f"{peer.name} disagrees on {work}:\n{mine[-1].answer}\n{theirs[-1].answer}"
                    )
            seconds, own = (
                statistics.median(run.seconds for run in runs) for runs in (theirs, mine)
            )
            self.record(work, peer.name, seconds, ratio=seconds / own, target=peer.target)

    def record(
        self,
        work: str,
        who: str,
        seconds: float,
        ratio: float | None = None,
        target: float | None = None,
        **more: Any,
    ) -> None:
        verdict = (
            f"  (target {target:g}x: {'met' if ratio >= target else 'MISSED'})"
            if ratio and target
            else ""
        )
        print(f"  {who:34}{seconds:9.4f} s{f'{ratio:9.1f}x' if ratio else ''}{verdict}", flush=True)
        self.rows.append(
            {"work": work, "who": who, "seconds": seconds, "ratio": ratio, "target": target, **more}
        )


def timed(call: Callable[[Any], Any], data: Any) -> Timed:
    start = time.perf_counter()
    answer = call(data)
    return answer if isinstance(answer, Timed) else Timed(time.perf_counter() - start, answer)


@contextmanager
def resident_bytes(every: float) -> Iterator[list[int]]:
    """Samples of this process's memory. The kernel's own peak would include the parent's."""
    import psutil

    process, done = psutil.Process(), threading.Event()
    seen = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(every):
            seen.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()


def peak_megabytes(call: Callable[[], Any]) -> float:
    """How far a call raises resident memory, or NumPy's allocations if that is more."""
    tracemalloc.start()
    with resident_bytes(every=0.002) as seen:
        call()
    allocated = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return max(max(seen) - seen[0], allocated) / 1e6


def in_r(task: str, data: pd.DataFrame, formula: str = "") -> Timed:
    """One task of peers.R, timed inside R. Factors travel as their codes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data")
        numbers = data.apply(lambda c: c if c.dtype.kind in "fi" else pd.factorize(c, sort=True)[0])
        np.ascontiguousarray(numbers.to_numpy(float).T).tofile(path)
        command = [
            "Rscript",
            str(Path(__file__).with_name("peers.R")),
            task,
            str(path),
            ",".join(data),
            formula,
        ]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return Timed(**json.loads(printed.splitlines()[-1]))


def regression_data(rows: int, slopes: int, levels: int = 0) -> pd.DataFrame:
    """New on every call: `y`, normal `x0`, `x1`, ..., and a factor `g` if it has levels."""
    columns: dict[str, Any] = {f"x{j}": RNG.normal(size=rows) for j in range(slopes)}
    y = 1 + 0.2 * sum(columns.values()) + RNG.normal(size=rows)
    if levels:
        codes = RNG.integers(0, levels, rows)
        names = [f"g{k}" for k in range(levels)]
        columns["g"], y = pd.Categorical.from_codes(codes, names), y + 0.1 * codes
    return pd.DataFrame({"y": y, **columns})


def formula_of(data: pd.DataFrame) -> str:
    return "y ~ " + " + ".join(sorted(data.columns[1:]))


def same(ours: Any, theirs: Any) -> bool:
    return bool(np.allclose(np.ravel(ours), np.ravel(theirs), rtol=1e-7, atol=1e-10))
