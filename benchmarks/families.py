"""`glmer` in the further families, on 2,000 rows with crossed groups and a slope."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import regressax as rx

from .experiments import experiment
from .grouped import contest, in_r
from .race import RNG, Board, Peer

RIGHT = "a * b + (a | subj) + (1 | item)"
RESPONSES = {
    "beta": "share",
    "gamma": "rt",
    "zero_inflated_poisson": "kept_count",
    "hurdle_negbinomial": "kept_count",
}


def trials() -> pd.DataFrame:
    rows = experiment(50, 40)
    mean, is_kept = special.expit(3 * (np.log(rows.rt) - 6)), RNG.random(len(rows)) > 0.2
    share = RNG.beta(9 * mean, 9 * (1 - mean)).clip(1e-4, 1 - 1e-4)
    return rows.assign(share=share, kept_count=rows["count"] * is_kept)


def ours(formula: str, family: str, data: pd.DataFrame) -> float:
    fit = rx.glmer(formula, data, family)
    fit.tidy()
    return -2 * fit.glance().log_lik


def run(board: Board) -> None:
    data, agree = trials(), partial(np.isclose, rtol=0, atol=0.5)
    for family, response in RESPONSES.items():
        formula = f"{response} ~ {RIGHT}"
        peer = Peer("glmmTMB", partial(in_r, f"glmmTMB_{family}", formula), "R", 5, repeats=1)
        call = partial(ours, formula, family)
        contest(board, f"glmer, {family}", data, call, [peer], agree, by_first_call=False)
