"""Bayes factors beside brms's bridge sampler and BayesFactor, in CPU seconds.

With R on the path this takes a quarter of an hour, and without it about half a minute.
"""

import itertools
import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import regressax as rx

from .race import Board

GROUPS = "(1 + c2_phonation | speaker) + (1 | word)"
WITH, WITHOUT = (
    f"log(v1_duration) ~ language + {terms}{GROUPS}" for terms in ("c2_phonation + ", "")
)
PRIOR = {
    "Intercept": "normal(4.6, 0.5)",
    "b": "normal(0, 0.2)",
    "sd": "normal(0, 0.3)",
    "sigma": "normal(0, 0.3)",
}
SEEDS = 8


def in_r(task, data, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "data.csv"), index=False)
        command = ["Rscript", str(Path(__file__).with_suffix(".R")), task, str(path), *arguments]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return json.loads(printed.splitlines()[-1])


def timed(call, *arguments, **options):
    start = time.process_time()
    answer = call(*arguments, **options)
    return time.process_time() - start, answer


def one_seed(seed):
    fit, post = timed(rx.brm, WITH, rx.vowels(), prior=PRIOR, seed=seed)
    evidence = timed(post.log_evidence)[0]
    rest, factor = timed(post.bayes_factor, "c2_phonation")
    further = timed(post.sensitivity, "c2_phonation", np.geomspace(0.02, 1, 10))[0]
    whole = fit + evidence + rest
    times = {"fit": fit, "evidence": evidence, "factor": whole, "curve": whole + further}
    return times | {"log": factor.log_bf10, "error": factor.error}


def limit(what, ratio, most):
    print(f"  {what:34}{ratio:9.2f}    (at most {most}: {'met' if ratio <= most else 'MISSED'})")


def posterior(board):
    first, runs = one_seed(0), pd.DataFrame(map(one_seed, range(1, SEEDS + 1)))
    work, usual = "A Bayes factor of the vowels model, with its fits", runs.median()
    print(f"\n{work}\n  {'regressax, first call':34}{first['factor']:9.4f} s")
    board.record(work, "regressax", usual.factor, first=first["factor"])
    print(
        f"  log {runs.log.mean():.3f}, sd over seeds {runs.log.std():.3f}, stated {usual.error:.3f}"
    )
    limit("log_evidence over its fit", usual.evidence / usual.fit, 1)
    limit("the same, first call", first["evidence"] / first["fit"], 1)
    limit("10 scales over one factor", usual.curve / usual.factor, 3)
    if not shutil.which("Rscript"):
        print(f"  {'brms':34}  skipped: needs R")
        return
    theirs = in_r("brms", rx.vowels(), WITH, WITHOUT)
    seconds, logs = theirs["seconds"], pd.Series(theirs["answer"])
    board.record(work, "brms, 40,000 draws", seconds, seconds / usual.factor, target=100)
    print(f"  log {logs.mean():.3f}, sd over repetitions on the same draws {logs.std():.3f}")
    if abs(logs.mean() - runs.log.mean()) > 4 * np.hypot(logs.std(), runs.log.std()):
        raise SystemExit(f"brms disagrees on {work}.")


def repeated_measures(board):
    rng, cells = np.random.default_rng(0), itertools.product(range(40), "pq", "uv", "xyz")
    data = pd.DataFrame(cells, columns=["id", "a", "b", "c"])
    level, slope = rng.normal([0, 0.3], [1, 0.5], (40, 2))[data.id].T
    data["y"] = level + slope * (data.a == "q") + 0.2 * (data.c == "z") + rng.normal(size=480)

    work = "Default Bayes factors for all terms, 40 subjects x 2 x 2 x 3"
    own, table = timed(
        lambda: rx.aov("y ~ a * b * c + Error(id / (a * b * c))", data).bayes_factor()
    )
    print(f"\n{work}")
    board.record(work, "regressax", own)
    print(f"  largest error {table.error.max():.1%}")
    if not shutil.which("Rscript"):
        print(f"  {'BayesFactor':34}  skipped: needs R")
        return
    theirs = in_r("BayesFactor", data, "1000")  # a tenth of its default
    board.record(
        work, "BayesFactor, 1,000 iterations", theirs["seconds"], theirs["seconds"] / own, target=10
    )
    gaps = np.abs(table.log_bf10 - theirs["answer"])
    print(f"  largest error {max(theirs['error']):.1%}, and largest gap {gaps.max():.1%}")
    if (gaps > 4.5 * np.hypot(table.error, theirs["error"])).any():
        raise SystemExit(f"BayesFactor disagrees on {work}.")


def run(board: Board) -> None:
    posterior(board)
    repeated_measures(board)
