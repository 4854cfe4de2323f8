"""`brm` on the models that psycholinguists fit, with their tables, beside the last release."""

import json
import os
import sys
import tempfile
import time
from functools import partial
from typing import Any

from .draws import reference
from .experiments import MAXIMAL, READING, SLOPE, experiment, reading
from .posterior_families import VERBAGG
from .posterior_slopes import FORMULA as KB07
from .race import Board, resident_bytes
from .release import in_new_process

MODELS = {
    "lognormal, maximal": (f"rt ~ {MAXIMAL}", experiment, {"family": "lognormal"}),
    "binary, maximal": (f"correct ~ {MAXIMAL}", experiment, {"family": "bernoulli"}),
    "lognormal": (f"rt ~ {SLOPE}", experiment, {"family": "lognormal"}),
    "cumulative": (f"rating ~ {SLOPE}", experiment, {"family": "cumulative"}),
    "Student": (f"log(rt) ~ {SLOPE}", experiment, {"family": "student"}),
    "a formula for sigma": (f"log(rt) ~ {SLOPE}", experiment, {"sigma": "~ a"}),
    "VerbAgg": (VERBAGG, partial(reference, "mixed/VerbAgg.csv"), {"family": "bernoulli"}),
    "kb07": (KB07, partial(reference, "mixed/kb07.csv"), {}),
    "100 x 80, binary": (
        f"correct ~ {MAXIMAL}",
        partial(experiment, 100, 80),
        {"family": "bernoulli"},
    ),
    "reading times": (f"rt ~ {READING}", reading, {"family": "lognormal"}),
    "skipped words": (f"skipped ~ {READING}", reading, {"family": "bernoulli"}),
}
SIX = list(MODELS)[:6]
LEAST_ESS = {"bulk": 2000, "tail": 1500}


def fit_each(names: list[str]) -> list[dict[str, float]]:
    """In this process. The name "loo" stands for that of the fit before it."""
    import regressax as rx

    found, post = [], None
    for seed, name in enumerate(names):
        formula, make, options = MODELS.get(name, (None, None, None))
        data = make and make()
        with resident_bytes(every=0.05) as seen:
            start, start_cpu = time.perf_counter(), time.process_time()
            if name == "loo":
                post.loo()
            else:
                post = rx.brm(formula, data, **options, seed=seed)
            table = post.tidy()
            times = {"seconds": time.perf_counter() - start, "cpu": time.process_time() - start_cpu}
        sizes = {"bulk": table.ess_bulk.min(), "tail": table.ess_tail.min()}
        found.append(times | sizes | {"gigabytes": max(seen) / 1e9})
    return found


def both(*names: str, folder: str = "") -> list[Any]:
    """Ours and the release's, each in a new process, and with a cache only if `folder` is given."""
    return [
        in_new_process(
            "benchmarks.posterior_experiments",
            *names,
            released=released,
            cache_folder=os.path.join(folder, str(released)) if folder else "off",
        )
        for released in (False, True)
    ]


def record(board: Board, work: str, pair: list[Any], target: float, by_draws: bool) -> None:
    """Of the whole of some fits, by their time or by effective draws a second."""
    print(f"\n{work}")
    ours, theirs = (sum(fit["seconds"] for fit in fits) for fits in pair)
    sizes = [min(fit["bulk"] for fit in fits) if by_draws else 1 for fits in pair]
    board.record(work, "regressax", ours)
    board.record(work, "the last release", theirs, theirs / ours * sizes[0] / sizes[1], target)
    least = {kind: min(fit[kind] for fit in pair[0]) for kind in LEAST_ESS}
    verdict = "met" if all(least[kind] >= LEAST_ESS[kind] for kind in least) else "MISSED"
    memory = max(fit["gigabytes"] for fit in pair[0])
    sizes_text = f"{least['bulk']:,.0f} in the bulk and {least['tail']:,.0f} in the tails"
    print(f"  smallest ESS {sizes_text} ({verdict}); {memory:.1f} GB")


def run(board: Board) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for cache in ("an empty", "a warm"):
            work = f"brm, six models of an experiment, with {cache} cache"
            record(board, work, both(*SIX, folder=folder), 3, by_draws=False)
    for name, target in (("VerbAgg", 6), ("kb07", 3)):
        if MODELS[name][1]() is not None:
            later = [fits[1:] for fits in both(name, name)]
            record(board, f"brm, {name}, later call, by effective draws", later, target, True)
    pair = both("100 x 80, binary", "loo")
    record(board, "brm, 100 x 80, binary, by effective draws", [fits[:1] for fits in pair], 3, True)
    record(board, "loo of that", [fits[1:] for fits in pair], 3, by_draws=False)


if __name__ == "__main__":
    print(json.dumps(fit_each(sys.argv[1:])))
