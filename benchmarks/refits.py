"""Batched refits. This part runs on any device, and needs no peer but statsmodels."""

import time
from functools import partial
from operator import call

import jax
import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.formula.api import ols

import regressax as rx

from .race import RNG, Board, Peer, Timed, in_r, peak_megabytes, regression_data, same, timed

FORMULA, FORMULAS = "y ~ x0 + x1 + x2", ["y ~ x", "y ~ log(x)"]


def arrays(data):
    return np.column_stack([np.ones(len(data)), data.filter(like="x")]), data.y.to_numpy()


def bootstrap(data, n=10_000, **where):
    return rx.lm(FORMULA, data).bootstrap(n, **where).tidy().std_error


def bootstrap_loop(solve, data):
    (x, y), draws = arrays(data), np.empty((10_000, 4))
    for i in range(len(draws)):
        rows = RNG.integers(0, len(y), len(y))
        draws[i] = solve(x.take(rows, axis=0), y.take(rows))
    np.quantile(draws, [0.025, 0.975], axis=0)
    return draws.std(axis=0)


def with_a_null_term():
    return regression_data(1334, 3).assign(x2=RNG.normal(size=1334))


def permutations(data, n=10_000, **where):
    return rx.lm(FORMULA, data).permutation_test("x2", n, **where).p_value


def permutation_loop(data):
    x, y = arrays(data)
    reduced = sm.OLS(y, x[:, :-1]).fit()
    observed = abs(sm.OLS(y, x).fit().tvalues[-1])
    shuffles = (reduced.fittedvalues + RNG.permutation(reduced.resid) for _ in range(10_000))
    return np.mean(
        [abs(sm.OLS(shuffled, x).fit().tvalues[-1]) >= observed for shuffled in shuffles]
    )


def permutation_arrays(data):
    x, y = arrays(data)
    q = np.linalg.qr(x).Q
    residuals = y - q[:, :-1] @ (y @ q[:, :-1])
    shuffled = np.tile(residuals, (10_001, 1))
    RNG.permuted(shuffled[1:], axis=1, out=shuffled[1:])
    effects = (shuffled @ q) ** 2
    f = effects[:, -1] / (residuals @ residuals - effects.sum(axis=1))
    return np.mean(f[1:] >= f[0])


def simulate(rng):
    x = rng.uniform(0, 3, 100)
    return {"x": x, "y": np.log(x) + rng.normal(0, 3, 100)}


def power(_, n=10_000, **where):
    return rx.power(FORMULAS, simulate, n, **where).tidy().power[1::2].to_numpy()


def power_loop(_):
    """On a fifth of the data sets, as each takes the same time."""
    start = time.perf_counter()
    frames = (pd.DataFrame(simulate(RNG)) for _ in range(2000))
    p = [
        [ols(formula, data).fit().pvalues.iloc[1] for formula in ("y ~ x", "y ~ np.log(x)")]
        for data in frames
    ]
    return Timed(5 * (time.perf_counter() - start), np.mean(np.array(p) < 0.05, axis=0))


def many_responses(count=20_000):
    return regression_data(500, 9), RNG.normal(size=(500, count))


def many(data, **where):
    return rx.lm_many("y ~ .", *data, **where).tidy()


def many_loop(data):
    x, _ = arrays(data[0])
    fits = (sm.OLS(y, x).fit() for y in data[1].T)
    return np.array([(fit.params, fit.bse, fit.pvalues) for fit in fits]).transpose(0, 2, 1)


def grouped(groups=5000):
    return regression_data(50 * groups, 3).assign(group=RNG.integers(0, groups, 50 * groups))


def by_group(data, **where):
    return rx.lm_by(FORMULA, data, "group", **where).tidy()


def by_group_loop(data):
    fits = (ols(FORMULA, rows).fit() for _, rows in data.groupby("group"))
    return np.array([(fit.params, fit.bse, fit.pvalues) for fit in fits]).transpose(0, 2, 1)


def same_table(mine, theirs):
    return same(mine[["estimate", "std_error", "p_value"]], theirs)


def within(tolerance):
    """For answers that differ by Monte Carlo error."""
    return lambda mine, theirs: bool(np.allclose(mine, theirs, **tolerance))


def bandwidth():
    """Gigabytes a second that the default device reads and writes when it copies a large array."""
    step, values = jax.jit(lambda a: a + 1), jax.numpy.zeros(2**27)
    seconds = min(timed(lambda a: step(a).block_until_ready(), values).seconds for _ in range(5))
    return 2 * values.nbytes / seconds / 1e9


def run(board: Board) -> None:
    loop = partial(Peer, "statsmodels loop", needs="statsmodels", repeats=1)
    numpy_loop = partial(bootstrap_loop, lambda x, y: np.linalg.solve(x.T @ x, y @ x))
    # Each: the work, its data, our call, the peers, the check, ten times the work, and the least
    # bytes that the device must move (8 for each number that a refit reads).
    works = [
        (
            "10,000 case bootstraps, 1334 x 4",
            partial(regression_data, 1334, 3),
            bootstrap,
            [
                Peer("NumPy loop", numpy_loop, target=5, repeats=5),
                loop(partial(bootstrap_loop, lambda x, y: sm.OLS(y, x).fit().params), target=30),
            ],
            within({"rtol": 0.05}),
            lambda: partial(bootstrap, regression_data(1334, 3), n=100_000),
            8 * 10_000 * 1334,
        ),
        (
            "10,000 permutations, 1334 x 4",
            with_a_null_term,
            permutations,
            [
                loop(permutation_loop, target=15),
                Peer("vectorised NumPy", permutation_arrays, target=1),
            ],
            within({"atol": 0.035}),
            lambda: partial(permutations, with_a_null_term(), n=100_000),
            8 * 10_000 * 1334,
        ),
        (
            "Power, 10,000 data sets x 2 formulas",
            lambda: pd.DataFrame({"run": np.arange(10_000)}),
            power,
            [
                loop(power_loop, target=100),
                Peer("R loop", partial(in_r, "power"), "R", 20, repeats=1),
            ],
            within({"atol": 0.05}),
            lambda: partial(power, None, n=100_000),
            8 * 20_000 * 100 * 3,
        ),
        (
            "20,000 responses, 500 x 10",
            many_responses,
            many,
            [loop(many_loop, target=50, repeats=3)],
            same_table,
            lambda: partial(many, many_responses(200_000)),
            8 * 20_000 * 500,
        ),
        (
            "5,000 groups of about 50 rows",
            grouped,
            by_group,
            [loop(by_group_loop, target=100)],
            same_table,
            lambda: partial(by_group, grouped(50_000)),
            8 * 250_000 * 5,
        ),
    ]
    accelerated, limit = jax.default_backend() != "cpu", bandwidth()
    print(f"\n{jax.devices()[0].device_kind}: measured bandwidth {limit:.0f} GB/s")
    for work, make, ours, peers, agree, tenfold, traffic in works:
        cpu = [Peer("regressax on the CPU", partial(ours, device="cpu"))] * accelerated
        board.race(work, make, ours, peers + cpu, agree)
        larger = tenfold()
        larger()
        rounds = [(timed(ours, make()), timed(call, tenfold())) for _ in range(3)]
        once, longer = np.median([[run.seconds for run in pair] for pair in rounds], axis=0)
        print(
            f"  ten times the work: {longer / once:.1f}x the time; "
            f"{traffic / once / 1e9 / limit:.0%} of the bandwidth"
        )
        if Peer("", ours, "psutil").available:
            memory = peak_megabytes(partial(ours, make())), peak_megabytes(larger)
            print("  extra memory, results included: {:.0f} MB, then {:.0f} MB".format(*memory))
