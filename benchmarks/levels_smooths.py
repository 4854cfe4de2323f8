"""The level of a difference smooth's test and of its band, with speakers' curves and AR errors."""

import numpy as np
import pandas as pd

import regressax as rx

from .experiments import tracks

FORMULA = (
    "f2 ~ group + s(time) + s(time, by = group) + s(time, speaker, bs = 'fs', m = 1)"
    " + s(time, word, bs = 'fs', m = 1, k = 5) + ar(time, token)"
)
DATA_SETS, ASYMPTOTIC_SETS, HIGHEST = 1000, 400, 0.07
JUDGED = ["difference smooth", "band"]


def errors(speakers: int, seed: int) -> dict[str, float]:
    """Which tests reject on one data set, in which the two groups have the same curve."""
    data = tracks(speakers, words=6, seed=seed, bump=0)
    fit = rx.gam(FORMULA, data.assign(group=pd.Categorical(data.group, ordered=True)))
    found = {
        "difference smooth": fit.smooths().p_value.iloc[1] < 0.05,
        "band": fit.difference_curves("group").tidy().excludes_zero.any(),
        "height": fit.tidy().p_value.iloc[1] < 0.05,
        "false warning": "Warning" in str(fit.summary()),
    }
    if seed < ASYMPTOTIC_SETS:
        found["asymptotic smooth"] = fit.update(tests="asymptotic").smooths().p_value.iloc[1] < 0.05
    return {name: float(is_wrong) for name, is_wrong in found.items()}


def check() -> list[str]:
    rates = {n: pd.DataFrame(errors(n, i) for i in range(DATA_SETS)).mean() for n in (8, 20)}
    table = pd.DataFrame(rates).T.rename_axis("speakers")
    print(f"\nSmooths, over {DATA_SETS:,} data sets each\n{table.round(3)}")
    off = table.index[np.any(table[JUDGED] > HIGHEST, axis=1)]
    return [f"The level is off for the curves of {speakers} speakers." for speakers in off]
