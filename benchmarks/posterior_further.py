"""`brm` in the further families, on 2,000 rows with crossed groups and a slope, beside brms."""

import numpy as np
import pandas as pd

from .draws import Model, brms, race
from .families import RIGHT, trials
from .race import RNG, Board

RESPONSES = {
    "categorical": "choice",
    "zero_one_inflated_beta": "slider",
    "shifted_lognormal": "shifted",
    "exgaussian": "tailed",
}


def responses() -> pd.DataFrame:
    """Times are in seconds."""
    rows = trials()
    signal, n = np.log(rows.rt.to_numpy()) - 6, len(rows)
    utility = np.outer(signal, [0, 3, -1.5]) + RNG.gumbel(size=(n, 3))
    return rows.assign(
        choice=np.array(list("abc"))[utility.argmax(axis=1)],
        slider=np.where(RNG.random(n) < 0.15, RNG.random(n) < 0.6, rows.share),
        shifted=0.2 + np.exp(signal - 1 + RNG.normal(0, 0.2, n)),
        tailed=0.5 + 0.15 * signal + RNG.exponential(0.15, n),
    )


def run(board: Board) -> None:
    data = responses()
    for family, response in RESPONSES.items():
        race(board, Model(family, f"{response} ~ {RIGHT}", data, family), [brms(30)], sooner=5)
