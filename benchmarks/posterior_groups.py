"""`brm` with group terms: sleepstudy, and the vowel durations also at a hundred times the rows."""

import numpy as np
import pandas as pd

from .draws import Model, brms, later, nutpie, race, reference
from .race import RNG, Board

DURATIONS = "log(v1_duration) ~ speech_rate_c * vowel + (1 + speech_rate_c | speaker) + (1 | word)"


def run(board: Board) -> None:
    if (data := reference("mixed/sleepstudy.csv")) is not None:
        model = Model("sleepstudy", "Reaction ~ Days + (Days | Subject)", data)
        race(board, model, [brms(60), nutpie(10)], sooner=8)
    if (data := reference("dur-ita-pol.csv")) is None:
        return
    data = data[["v1_duration", "speech_rate_c", "vowel", "speaker", "word"]]
    usual = race(board, Model("durations", DURATIONS, data), [brms(100), nutpie(10)], sooner=8)

    longer = pd.concat([data] * 100, ignore_index=True)
    longer["v1_duration"] *= np.exp(RNG.normal(0, 0.05, len(longer)))
    seconds = later(Model("", DURATIONS, longer)).seconds
    work, growth = "brm, durations at 100 times the rows", seconds / usual.seconds
    print(f"\n{work}: {growth:.2f} times as long (at most 2: {'met' if growth <= 2 else 'MISSED'})")
    board.record(work, "regressax", seconds)
