"""The same calls on a GPU and on the CPU of the same machine, which must give the same numbers."""

import warnings
from functools import partial

import jax
import numpy as np

import regressax as rx

from .experiments import SLOPE, experiment
from .race import RNG, Board, regression_data, timed


def case_bootstraps(rows, slopes, n):
    fit = rx.lm("y ~ .", regression_data(rows, slopes))
    return lambda device: fit.bootstrap(n, seed=1, device=device).tidy().std_error


def permutations(rows, n):
    """Each device shuffles in its own way, so the null's mean agrees only to a few digits."""
    fit = rx.lm("y ~ .", regression_data(rows, 3))
    return lambda device: np.mean(fit.permutation_test("x2", n, seed=1, device=device).null)


def responses(rows, count):
    data, y = regression_data(rows, 9), RNG.normal(size=(rows, count))
    return lambda device: rx.lm_many("y ~ .", data, y, device=device).tidy().std_error


def groups(count):
    data = regression_data(50 * count, 3).assign(group=RNG.integers(0, count, 50 * count))
    return lambda device: rx.lm_by("y ~ x0 + x1 + x2", data, "group", device=device).tidy().estimate


def one_fit(rows, slopes):
    data = regression_data(rows, slopes)
    return lambda device: rx.lm("y ~ .", data, device=device).tidy().std_error


def mixed_bootstraps(terms, family, n):
    if family == "gaussian":
        fit = rx.lmer(f"log(rt) ~ {terms}", experiment())
    else:
        fit = rx.glmer(f"correct ~ {terms}", experiment(), family, quadrature=1)
    return lambda device: fit.bootstrap(n, seed=1, device=device).tidy().std_error[:4]


ONE_FACTOR = "a * b + (a | subj)"
# Each: what makes the call, and how closely two devices agree.
WORKS = {
    "10,000 case bootstraps, 1,334 x 4": (partial(case_bootstraps, 1334, 3, 10_000), 1e-9),
    "100,000 case bootstraps, 10,000 x 10": (partial(case_bootstraps, 10_000, 9, 100_000), 1e-9),
    "4,000 case bootstraps, 200,000 x 20": (partial(case_bootstraps, 200_000, 19, 4000), 1e-9),
    "100,000 permutations, 10,000 x 4": (partial(permutations, 10_000, 100_000), 0.03),
    "200,000 responses, 500 x 10": (partial(responses, 500, 200_000), 1e-9),
    "50,000 groups of about 50 rows": (partial(groups, 50_000), 1e-7),
    "One fit, 4,000,000 x 20": (partial(one_fit, 4_000_000, 19), 1e-9),
    "10,000 bootstraps of lmer": (partial(mixed_bootstraps, ONE_FACTOR, "gaussian", 10_000), 1e-4),
    "10,000 bootstraps of lmer, crossed": (
        partial(mixed_bootstraps, SLOPE, "gaussian", 10_000),
        1e-4,
    ),
    "4,000 bootstraps of a binary glmer, crossed": (
        partial(mixed_bootstraps, SLOPE, "binomial", 4000),
        1e-3,
    ),
}


def compare(board: Board, work: str) -> None:
    make, tolerance = WORKS[work]
    call = make()
    (first_cpu, cpu), (first_gpu, gpu) = (
        [timed(call, device) for _ in range(2)] for device in ("cpu", "gpu")
    )
    np.testing.assert_allclose(gpu.answer, cpu.answer, rtol=tolerance, err_msg=work)
    print(f"\n{work}")
    board.record(work, "the GPU, first call", first_gpu.seconds)
    board.record(work, "the GPU, later", gpu.seconds)
    for who, on_cpu, on_gpu in [("first call", first_cpu, first_gpu), ("later", cpu, gpu)]:
        board.record(work, f"the CPU, {who}", on_cpu.seconds, on_cpu.seconds / on_gpu.seconds)


def run(board: Board) -> None:
    if jax.default_backend() != "gpu":
        print("\ndevices: skipped, as JAX has no GPU here")
        return
    print(f"\n{jax.devices()[0].device_kind}")
    warnings.simplefilter("ignore", rx.RegressaxWarning)
    for work in WORKS:
        compare(board, work)
