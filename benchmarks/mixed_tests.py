"""The tests and intervals that follow a mixed fit. Each time includes the fit."""

import warnings
from functools import partial

import numpy as np

import regressax as rx

from .grouped import KB07, KB07_2, SLEEP, contest, in_r, published, scaled
from .race import Board, Peer, timed

KB07_4 = f"RTtrunc ~ {KB07} + (1 + S + P + C | subj) + (1 + S + P + C | item)"
PART = 200
"""How many of pbkrtest's ratios are timed."""


def each_term(data):
    return rx.lmer(KB07_4, data).anova(method="lrt").statistic.to_numpy()


def kenward_roger(data):
    return rx.lmer(KB07_2, data, tests="kenward-roger").tidy().df.to_numpy()


def profile(data):
    fit = rx.lmer(SLEEP, data)
    spreads = fit.varcorr(method="profile").upper
    return np.append(spreads[~spreads.index.str.match("cor_")], fit.tidy(method="profile").upper)


def ratios(data, n=1000):
    large = rx.lmer(SLEEP, data, reml=False)
    table = rx.anova(large.update(". ~ . - Days"), large, method="bootstrap", n=n, seed=1)
    return table.p_value.iloc[1]


def run(board: Board) -> None:
    kb07, sleep = published("kb07"), published("sleepstudy")
    close = partial(np.allclose, rtol=0.02, atol=0.2)  # lme4 stops short of some optima
    in_part = scaled(partial(in_r, "ratios", SLEEP, count=PART), 1000 / PART)
    works = [
        (
            "Each term's likelihood ratio, kb07-4",
            kb07,
            each_term,
            "afex::mixed",
            partial(in_r, "each_term", KB07_4),
            30,
        ),
        (
            "Kenward-Roger, kb07-2",
            kb07,
            kenward_roger,
            "pbkrtest",
            partial(in_r, "kenward_roger", KB07_2),
            10,
        ),
        (
            "Profile intervals, sleepstudy",
            sleep,
            profile,
            "lme4",
            partial(in_r, "profile", SLEEP),
            10,
        ),
        ("1,000 bootstrap likelihood ratios, sleepstudy", sleep, ratios, "PBmodcomp", in_part, 30),
    ]
    for work, data, ours, name, theirs, target in works:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Singular fit")
            peer = Peer(name, theirs, "R", target, repeats=1)
            contest(board, work, data, ours, [peer], close, by_first_call=False)
    ratios(sleep, 3000)  # 1,000 are refitted singly, as so few would not repay the compiling
    batched = timed(partial(ratios, n=3000), sleep).seconds / 3
    print(f"  for each 1,000 of a batch, once compiled: {batched:.2f} s")
