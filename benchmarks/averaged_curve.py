"""A posterior's curve averaged over 10,000 rows, beside the last release."""

import json
import time

import numpy as np

from .experiments import reading
from .race import Board
from .release import in_new_process

WORK = "conditional_effects(over='data'), 10,000 rows x 4,000 draws"


def measure() -> dict:
    """Each release samples its own posterior, which is not timed."""
    import regressax as rx

    formula = "skipped ~ freq + length + (1 | subj)"
    post = rx.brm(formula, reading(20, 590), family="bernoulli", draws=1000, chains=4, seed=1)
    start = time.perf_counter()
    curve = post.conditional_effects("freq", over="data").table.estimate
    return {"seconds": time.perf_counter() - start, "curve": curve.tolist()}


def run(board: Board) -> None:
    ours, theirs = (in_new_process(__name__, released=released) for released in (False, True))
    np.testing.assert_allclose(ours["curve"], theirs["curve"], atol=0.01)
    print(f"\n{WORK}")
    board.record(WORK, "regressax", ours["seconds"])
    ratio = theirs["seconds"] / ours["seconds"]
    board.record(WORK, "the last release", theirs["seconds"], ratio, target=10)


if __name__ == "__main__":
    print(json.dumps(measure()))
