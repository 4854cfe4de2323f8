"""`aov` from raw trials to its table, beside afex."""

import numpy as np
import pandas as pd

import regressax as rx

from .race import RNG, Board, Peer, in_r, same

FORMULA = "y ~ a * b * c + Error(id / (a * b * c))"


def trials(subjects=200, rows=100_000):
    """Of a 2 x 3 x 4 design within subjects. Factors are coded already, as they are in R."""
    cell, subject = np.divmod(RNG.permutation(rows), subjects)
    codes = np.unravel_index(cell % 24, (2, 3, 4))
    factors = {name: pd.Categorical(k) for name, k in zip("abc", codes, strict=True)}
    y = RNG.normal(size=subjects)[subject] + 0.1 * codes[0] + RNG.normal(size=rows)
    return pd.DataFrame({"y": y, "id": subject, **factors})


def run(board: Board) -> None:
    board.race(
        "aov, 200 subjects x 2 x 3 x 4, from 100,000 trials",
        trials,
        lambda data: np.sort(rx.aov(FORMULA, data).anova().p_value),
        [Peer("afex", lambda data: in_r("afex", data, FORMULA), "R", target=10)],
        same,
    )
