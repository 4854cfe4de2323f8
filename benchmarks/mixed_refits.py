"""Thousands of mixed models at once. The peers' loops are timed on a part, and scaled up.

It runs unchanged on a machine with a GPU.
"""

import warnings
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

import regressax as rx

from .grouped import KB07_2, SLEEP, contest, in_r, published, scaled
from .race import RNG, Board, Peer, Timed, peak_megabytes, timed

CBPP = "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)"
PART = 200
"""How many fits of a peer's loop are timed. Of the larger model, half as many."""


def bootstrap(fit, n, data):
    table = fit(data).bootstrap(n, seed=1).tidy()
    return table.std_error[~table.index.str.match("sd_|cor_|sigma")].to_numpy()


def glmm_loop(formula, sets):
    import glmm

    return [glmm.fit(data, formula).coef_p[-1] for data in sets]


def glmm_bootstrap(data):
    import glmm

    responses = rx.lmer(SLEEP, data).simulate(PART, seed=2).to_numpy()
    columns = {name: column.to_numpy() for name, column in data.items()}

    def loop(_):
        fits = (glmm.fit(columns | {"Reaction": y}, SLEEP, satterthwaite=False) for y in responses)
        return np.std([fit.beta for fit in fits], axis=0)

    return timed(loop, None)


def like_kb07(data):
    """A generator of data sets with kb07's design, and effects of about its size."""
    columns = {name: column.to_numpy() for name, column in data.items()}
    subject, item = (pd.factorize(data[name])[0] for name in ("subj", "item"))

    def simulate(rng):
        of_subject = rng.normal(0, 300, 56)
        level, slope = rng.normal(0, [[360], [250]], (2, 32))
        y = 2180 + of_subject[subject] + level[item] + (slope[item] - 330) * columns["P"]
        return columns | {"RTtrunc": y + 40 * columns["SPC"] + rng.normal(0, 680, len(y))}

    return simulate


def power(n, simulate):
    return rx.power(KB07_2, simulate, n, seed=1).tidy().power.iloc[-1]


def power_loop(loop, simulate):
    """On the first of the data sets that `power` has."""
    rng = np.random.default_rng(1)
    seconds, p_values = loop([simulate(rng) for _ in range(PART // 2)])
    return Timed(seconds, np.mean(np.array(p_values) < 0.05))


def r_loop(formula, sets):
    frames = [pd.DataFrame(data).assign(set=i) for i, data in enumerate(sets)]
    return in_r("loop", formula, pd.concat(frames))


def many_responses(n):
    """On the design of sleepstudy, with variances from none to large."""
    data = published("sleepstudy")
    subject = pd.factorize(data.Subject)[0]
    level, slope = RNG.normal(size=(2, 18, n)) * RNG.uniform(0, [[[1.5]], [[0.3]]], (2, 1, n))
    return data, level[subject] + slope[subject] * data[["Days"]].to_numpy() + RNG.normal(
        size=(180, n)
    )


def many(given):
    return rx.lm_many(SLEEP, *given).tidy().p_value.to_numpy()[1::2]


def many_loop(given):
    data, responses = given
    return r_loop(SLEEP, (data.assign(Reaction=y) for y in islice(responses.T, PART)))


def same_p_values(ours, theirs):
    """lme4 stops short of some optima on the boundary."""
    return np.mean(np.isclose(ours[: len(theirs)], theirs, rtol=0.01, atol=1e-4)) > 0.95


def run(board: Board) -> None:
    sleep = published("sleepstudy")
    cbpp = published("cbpp")
    simulate = like_kb07(published("kb07"))
    linear = partial(bootstrap, partial(rx.lmer, SLEEP))
    binomial = partial(bootstrap, partial(rx.glmer, CBPP, family="binomial"))
    same_spreads = partial(np.allclose, rtol=0.25)

    def r_peer(name, call, total, part, target):
        return Peer(name, scaled(call, total / part), "R", target, repeats=1)

    glmm_power = partial(power_loop, partial(timed, partial(glmm_loop, KB07_2)))
    # Each: the work, its data, our call, the peers, the check, and ten times the work.
    works = [
        (
            "2,000 parametric bootstraps, sleepstudy",
            sleep,
            partial(linear, 2000),
            [
                r_peer("bootMer", partial(in_r, "boot_lmer", SLEEP, count=PART), 2000, PART, 50),
                Peer("glmm loop", scaled(glmm_bootstrap, 2000 / PART), "glmm", 3),
            ],
            same_spreads,
            partial(linear, 20_000, sleep),
        ),
        (
            "Power, 1,000 data sets like kb07-2",
            simulate,
            partial(power, 1000),
            [
                r_peer(
                    "lmerTest loop",
                    partial(power_loop, partial(r_loop, KB07_2)),
                    1000,
                    PART // 2,
                    20,
                ),
                Peer("glmm loop", scaled(glmm_power, 1000 / (PART // 2)), "glmm", 3),
            ],
            partial(np.isclose, atol=0.15),
            partial(power, 10_000, simulate),
        ),
        (
            "5,000 responses on the sleepstudy design",
            many_responses(5000),
            many,
            [r_peer("lmerTest loop", many_loop, 5000, PART, 100)],
            same_p_values,
            partial(many, many_responses(50_000)),
        ),
        (
            "1,000 parametric bootstraps, cbpp",
            cbpp,
            partial(binomial, 1000),
            [r_peer("bootMer", partial(in_r, "boot_glmer", CBPP, count=PART), 1000, PART, 20)],
            partial(np.allclose, rtol=0.4),
            partial(binomial, 10_000, cbpp),
        ),
    ]
    for work, data, ours, peers, agree, tenfold in works:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(refits failed|Singular fit)")
            once = contest(board, work, data, ours, peers, agree, by_first_call=False)
            longer = timed(lambda call: call(), tenfold).seconds
            print(f"  ten times the work: {longer / once:.1f}x the time")
            if Peer("", ours, "psutil").available:
                memory = peak_megabytes(partial(ours, data)), peak_megabytes(tenfold)
                print("  extra memory, results included: {:.0f} MB, then {:.0f} MB".format(*memory))
