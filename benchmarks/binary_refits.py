"""A binary glmer's bootstrap and power, beside the last release.

Our time is the first call's, with its compiling. The release fits one at a time, so a tenth of its
work is timed.
"""

import json
import sys
import time
import warnings

import numpy as np

from .experiments import MAXIMAL, SLOPE, experiment
from .race import Board
from .release import in_new_process

WORKS = {
    "bootstrap": "1,000 parametric bootstraps, binary, a slope",
    "power": "Power, 1,000 binary data sets, maximal",
}


def measure(task: str, n: int) -> dict:
    import regressax as rx

    warnings.simplefilter("ignore", rx.RegressaxWarning)
    terms = SLOPE if task == "bootstrap" else MAXIMAL
    fit = rx.glmer(f"correct ~ {terms}", experiment(), "binomial")
    start = time.perf_counter()
    if task == "bootstrap":
        answer = fit.bootstrap(n, seed=1).draws.iloc[:, 1].std()
    else:
        answer = fit.power({fit.coef.index[1]: 0.5}, n, seed=1).tidy().power.iloc[0]
    return {"seconds": time.perf_counter() - start, "answer": float(answer)}


def run(board: Board) -> None:
    for task, work in WORKS.items():
        ours = in_new_process(__name__, task, "1000", released=False)
        theirs = in_new_process(__name__, task, "100", released=True)
        np.testing.assert_allclose(ours["answer"], theirs["answer"], rtol=0.35)
        print(f"\n{work}")
        board.record(work, "regressax", ours["seconds"])
        seconds = 10 * theirs["seconds"]
        board.record(work, "the last release", seconds, seconds / ours["seconds"], target=3)


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
