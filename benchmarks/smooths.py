"""`gam` with its summary, beside mgcv and mssm, on simulated formant tracks."""

from functools import partial

import numpy as np
import pandas as pd

import regressax as rx

from .experiments import tracks
from .race import RNG, Board, Peer, in_r, peak_megabytes, timed

CURVES = (
    "f2 ~ group + s(time, by = group) + s(time, speaker, bs = 'fs', m = 1, k = 9)"
    " + s(time, word, bs = 'fs', m = 1, k = 9)"
)
GIVEN, ESTIMATED = f"{CURVES} + ar(time, token, rho = 0.6)", f"{CURVES} + ar(time, token)"


def ours(formula: str, data: pd.DataFrame) -> np.ndarray:
    fit = rx.gam(formula, data)
    str(fit.summary())
    return fit.fitted.to_numpy()[:200]


def by_mssm(data: pd.DataFrame) -> np.ndarray:
    """Its smooths are P-splines, so the fit is only close."""
    from mssm.models import GAMM, Formula, Gaussian, f, fs, i, l, lhs

    terms = [i(), l(["group"]), f(["time"], by="group")]
    terms += [fs(["time"], rf=factor, nk=8) for factor in ("speaker", "word")]
    labelled = data.astype(dict.fromkeys(["speaker", "word", "group", "token"], str)).astype(
        dict.fromkeys(["speaker", "word", "group", "token"], object)
    )
    model = GAMM(Formula(lhs("f2"), terms, labelled, series_id="token"), Gaussian())
    model.fit(rho=0.6, progress_bar=False, n_cores=1)
    return (model.get_mmat() @ model.coef).ravel()[:200]


def agree(tolerance: float, mine: np.ndarray, theirs: np.ndarray) -> bool:
    return bool(np.abs(mine - np.ravel(theirs)).max() < tolerance)


def fresh(*shape: int) -> pd.DataFrame:
    return tracks(*shape, seed=int(RNG.integers(2**31)))


def one_curve() -> pd.DataFrame:
    x = RNG.random(200)
    return pd.DataFrame({"x": x, "y": np.sin(6 * x) + RNG.normal(0, 0.3, 200)})


def run(board: Board) -> None:
    bam, discrete = (partial(in_r, task, formula=CURVES) for task in ("bam", "bam_discrete"))
    given, within_noise = partial(ours, GIVEN), partial(agree, 15)  # the noise's sd is 30
    board.race(
        "gam, 8,800 rows with curves for 40 speakers and 20 words",
        fresh,
        given,
        [
            Peer("R bam(discrete = TRUE)", discrete, "R", 5),
            Peer("R bam", bam, "R", 10),
            Peer("mssm", by_mssm, "mssm", repeats=1),
        ],
        within_noise,
    )
    large, work = partial(fresh, 100, 40, 2, 21), "gam, 168,000 rows, 100 speakers and 40 words"
    board.race(
        work, large, given, [Peer("R bam(discrete = TRUE)", discrete, "R", 6, 1)], within_noise
    )
    data = large()
    seconds = [
        min(timed(partial(ours, f), data).seconds for _ in range(3)) for f in (GIVEN, ESTIMATED)
    ]
    print(f"  estimating rho takes {seconds[1] / seconds[0]:.2f} times as long (target 2)")
    print(f"  peak memory {peak_megabytes(partial(given, data)):,.0f} MB (target 1,000)")

    print("\ngam, 50 words twice at 20 times")
    for speakers in (100, 1000):
        data = fresh(speakers, 50, 2, 20)
        took, peak = timed(given, data).seconds, peak_megabytes(partial(given, data))
        print(f"  {speakers:5,} speakers, {len(data):9,} rows {took:7.2f} s {peak:7,.0f} MB")

    peer = Peer("R gam", partial(in_r, "gam", formula="y ~ s(x)"), "R", 1)
    board.race(
        "gam, one smooth of 200 rows",
        one_curve,
        partial(ours, "y ~ s(x)"),
        [peer],
        partial(agree, 0.01),
    )
