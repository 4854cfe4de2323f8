"""The calls that the last release also has, on both, to show any that has become slower.

Each runs in a new process for each version in turn, with an empty compilation cache.
"""

import json
import statistics
import sys
import warnings
from functools import partial

import regressax as rx

from . import generalised, least_squares, mixed, mixed_refits, posterior_slopes, refits
from .experiments import MAXIMAL, SLOPE, experiment
from .grouped import KB07_2, SLEEP, published
from .race import Board, formula_of, regression_data, timed
from .release import in_new_process

LATER_SECONDS = 1.5


def table(fit, formula, *arguments):
    return lambda data: fit(formula or formula_of(data), data, *arguments).tidy()


def as_in_the_release(data):
    """Laplace's approximation unchecked, with z tests, which is all that the release had."""
    options = {} if rx.__version__ == "0.2.0" else {"tests": "asymptotic", "quadrature": 1}
    return rx.glmer(generalised.VERBAGG, data, "binomial", **options).tidy()


def bootstraps(fit, formula, count, *arguments):
    return lambda data: fit(formula, data, *arguments).bootstrap(count, seed=1).tidy()


sleepstudy, kb07, verbagg = (partial(published, n) for n in ("sleepstudy", "kb07", "VerbAgg"))
small, large = partial(regression_data, 600, 3), partial(regression_data, 10**6, 10, 10)
WORKS = {
    "lm, 600 x 4": (small, least_squares.ours),
    "lm, 1,000,000 x 20": (large, least_squares.ours),
    "lmer, sleepstudy": (sleepstudy, table(rx.lmer, SLEEP)),
    "lmer, kb07-4": (kb07, table(rx.lmer, posterior_slopes.FORMULA)),
    "lmer, a million crossed rows": (partial(mixed.crossed, 10**6), table(rx.lmer, mixed.CROSSED)),
    "glm, 1,000,000 x 20": (generalised.logistic_data, generalised.logistic),
    "glmer, VerbAgg": (verbagg, table(rx.glmer, generalised.VERBAGG, "binomial")),
    "glmer, VerbAgg, with z tests and no quadrature": (verbagg, as_in_the_release),
    "glmer, a slope": (experiment, table(rx.glmer, f"correct ~ {SLOPE}", "binomial")),
    "glmer, maximal": (experiment, table(rx.glmer, f"correct ~ {MAXIMAL}", "binomial")),
    "brm, 600 x 4": (small, table(rx.brm, None)),
    "brm, 600 x 100": (partial(regression_data, 600, 99), table(rx.brm, None)),
    "brm, sleepstudy": (sleepstudy, table(rx.brm, SLEEP)),
    "brm, kb07-2": (kb07, table(rx.brm, KB07_2)),
    "10,000 case bootstraps": (partial(regression_data, 1334, 3), refits.bootstrap),
    "10,000 permutations": (refits.with_a_null_term, refits.permutations),
    "Power of lm": (list, refits.power),
    "20,000 responses": (refits.many_responses, refits.many),
    "5,000 groups": (refits.grouped, refits.by_group),
    "2,000 bootstraps, sleepstudy": (sleepstudy, bootstraps(rx.lmer, SLEEP, 2000)),
    "1,000 bootstraps, cbpp": (
        partial(published, "cbpp"),
        bootstraps(rx.glmer, mixed_refits.CBPP, 1000, "binomial"),
    ),
}


def measure(work: str) -> dict[str, float]:
    warnings.simplefilter("ignore", rx.RegressaxWarning)
    make, call = WORKS[work]
    data, later = make(), []
    first = timed(call, data).seconds
    while sum(later) < LATER_SECONDS:
        later.append(timed(call, data).seconds)
    return {"first call": first, "later": statistics.median(later)}


def run(board: Board, works=tuple(WORKS)) -> None:
    for work in works:
        ours, theirs = (in_new_process(__name__, work, released=old) for old in (False, True))
        print(f"\n{work}")
        for call, seconds in ours.items():
            board.record(work, f"regressax, {call}", seconds)
            board.record(work, f"the last release, {call}", theirs[call], theirs[call] / seconds)


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])))
