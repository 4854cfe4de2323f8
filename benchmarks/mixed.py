"""`lmer`, as the whole call with its table of tests. Nothing is kept from one fit to the next."""

from functools import partial

import numpy as np
import pandas as pd

import regressax as rx

from .grouped import KB07, KB07_2, SLEEP, contest, in_r, no_worse, published
from .race import RNG, Board, Peer, peak_megabytes, timed

CROSSED = "y ~ x + (1 + x | subject) + (1 | item)"
NESTED = "y ~ x + (1 | school) + (1 | classroom)"
MOST_MEGABYTES = 2000


def ours(formula, data):
    fit = rx.lmer(formula, data)
    fit.tidy()
    return -2 * fit.glance().log_lik


def with_glmm(formula, data):
    import glmm

    fit = glmm.fit(data, formula)
    _ = fit.coef_df, fit.coef_p
    return -2 * fit.loglik


def with_statsmodels(data):
    from statsmodels.formula.api import mixedlm

    fit = mixedlm("Reaction ~ Days", data, groups="Subject", re_formula="~Days").fit()
    _ = fit.pvalues
    return -2 * fit.llf


def crossed(rows):
    subject = RNG.integers(rows // 50, size=rows)
    item = RNG.integers(200, size=rows)
    x = RNG.normal(size=rows)
    level, slope, of_item, noise = RNG.normal(size=(4, rows))
    y = level[subject] + (0.3 + 0.5 * slope[subject]) * x + 0.5 * of_item[item] + noise
    return pd.DataFrame({"y": y, "x": x, "subject": subject, "item": item})


def nested(rows):
    classroom = RNG.integers(rows // 10, size=rows)
    x = RNG.normal(size=rows)
    of_school, of_class, noise = RNG.normal(size=(3, rows))
    y = 0.3 * x + 0.7 * of_school[classroom // 10] + 0.5 * of_class[classroom] + noise
    return pd.DataFrame({"y": y, "x": x, "school": classroom // 10, "classroom": classroom})


def run(board: Board) -> None:
    ours("year ~ sex + (1 | species)", rx.penguins())
    four, bs10 = "1 + S + P + C", "1 + S + F + SF"
    # Each: the data, the formula, R's task, and the targets against R and against glmm.
    models = {
        "sleepstudy": ("sleepstudy", SLEEP, "lmerTest", 4, None),
        "kb07-2": ("kb07", KB07_2, "lmerTest", 4, None),
        "kb07-4": (
            "kb07",
            f"RTtrunc ~ {KB07} + ({four} | subj) + ({four} | item)",
            "lmerTest",
            30,
            3,
        ),
        "bs10": (
            "bs10",
            f"dif ~ S + F + SF + ({bs10} | subj) + ({bs10} | item)",
            "lmerTest",
            30,
            3,
        ),
        "kb07-8": (
            "kb07",
            f"RTtrunc ~ {KB07} + (1 + {KB07} | subj) + (1 + {KB07} | item)",
            "lme4",
            40,
            40,
        ),
        "InstEval": (
            "InstEval",
            "y ~ service + (1 | s) + (1 | d) + (1 | dept)",
            "lmerTest",
            5,
            1.5,
        ),
    }
    for name, (file, formula, task, against_r, against_glmm) in models.items():
        repeats = 3 if against_r == 4 else 1
        peers = [
            Peer(task, partial(in_r, task, formula), "R", against_r, repeats),
            Peer(
                "glmm",
                partial(with_glmm, formula),
                "glmm",
                against_glmm,
                1 if name == "kb07-8" else 3,
            ),
        ]
        if name == "sleepstudy":
            peers.append(Peer("statsmodels", with_statsmodels, "statsmodels"))
        contest(board, f"lmer, {name}", published(file), partial(ours, formula), peers, no_worse)

    for name, make, formula in (
        ("20,000 subjects crossed with 200 items", crossed, CROSSED),
        ("100,000 classes in 10,000 schools", nested, NESTED),
    ):
        data, fit = make(10**6), partial(ours, formula)
        peer = Peer("lme4", partial(in_r, "lme4", formula), "R", 1, repeats=1)
        seconds = contest(board, f"lmer, 1,000,000 rows, {name}", data, fit, [peer], no_worse)
        tenth = np.median([timed(fit, make(10**5)).seconds for _ in range(3)])
        print(f"  ten times the rows and levels: {seconds / tenth:.1f}x the time")
        if Peer("", fit, "psutil").available:
            megabytes = peak_megabytes(partial(fit, data))
            verdict = "met" if megabytes < MOST_MEGABYTES else "MISSED"
            print(f"  extra memory: {megabytes:.0f} MB  (target {MOST_MEGABYTES} MB: {verdict})")
