"""Race samplers by effective draws: the smallest bulk ESS per second of the whole call.

That is among the coefficients, sds, correlations and sigma. Everyone runs 4 chains of 1,000 draws
after 1,000 of warm-up, on all the cores, with its own default priors where they agree.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from .race import Board, Peer

_NO_SLOPE = r"(mu.+_)?Intercept|(sd|cor)_.*|sigma|phi|zoi|coi|ndt|beta"


class Model(NamedTuple):
    name: str
    formula: str
    data: pd.DataFrame
    family: str = "gaussian"


class Sampled(NamedTuple):
    seconds: float
    ess: float
    slopes: list[float]
    """Their posterior means, in any order."""
    compiling: float = 0.0

    @property
    def rate(self) -> float:
        return self.ess / self.seconds


def reference(name: str) -> pd.DataFrame | None:
    if folder := os.environ.get("REGRESSAX_REFERENCE_DATA"):
        return pd.read_csv(Path(folder, name))
    print(f"\n{name} skipped: set REGRESSAX_REFERENCE_DATA")
    return None


def ours(model: Model) -> Sampled:
    import regressax as rx

    start = time.perf_counter()
    table = rx.brm(model.formula, model.data, family=model.family).tidy()
    slopes = table.estimate[~table.index.str.fullmatch(_NO_SLOPE)]
    return Sampled(time.perf_counter() - start, table.ess_bulk.min(), list(slopes))


def later(model: Model, repeats: int = 3) -> Sampled:
    """The median of several calls, after one that compiles."""
    runs = sorted([ours(model) for _ in range(repeats + 1)][1:], key=lambda run: run.rate)
    return runs[len(runs) // 2]._replace(seconds=statistics.median(run.seconds for run in runs))


def _elsewhere(command: list[str], model: Model) -> Sampled:
    with tempfile.TemporaryDirectory() as folder:
        model.data.to_csv(path := Path(folder, "data.csv"), index=False)
        done = subprocess.run(
            [*command, str(path), model.formula, model.family],
            env=os.environ | {"REGRESSAX_CACHE": folder},
            capture_output=True,
            text=True,
            check=True,
        )
    return Sampled(**json.loads(done.stdout.splitlines()[-1]))


def very_first(model: Model) -> Sampled:
    """In a new process, with an empty cache."""
    return _elsewhere([sys.executable, "-m", "benchmarks.draws"], model)


def in_r(package: str, model: Model) -> Sampled:
    return _elsewhere(["Rscript", str(Path(__file__).with_name("draws.R")), package], model)


def bambi(model: Model) -> Sampled:
    """It fits no correlations. A short run first fills its cache of compiled code."""
    import arviz_stats
    import bambi

    # Its priors for a binary response shrink the slopes, where ours and brms's are flat.
    wide = {"common": bambi.Prior("Normal", mu=0, sigma=10)}
    priors = wide if model.family == "bernoulli" else None
    for length in (10, 1000):
        start = time.perf_counter()
        built = bambi.Model(model.formula, model.data, family=model.family, priors=priors)
        options = {"chains": 4, "inference_method": "nutpie", "progressbar": False}
        draws = built.fit(draws=length, tune=length, **options)
        names = [n for n in draws.posterior.data_vars if "|" not in n or n.endswith("_sigma")]
        table = arviz_stats.summary(draws, var_names=names, round_to="none")
    slopes = table["mean"][~table.index.str.contains("Intercept|sigma")]
    return Sampled(time.perf_counter() - start, table.ess_bulk.min(), list(slopes))


def brms(target: float) -> Peer:
    return Peer("R brms, compiled", lambda model: in_r("brms", model), "R", target)


def nutpie(target: float | None) -> Peer:
    return Peer("bambi with nutpie", bambi, "bambi", target)


def race(board: Board, model: Model, peers: list[Peer], sooner: float | None = None) -> Sampled:
    """`sooner` is the target for the very first call, against brms with its compilation."""
    work = f"brm, {model.name}, by effective draws"
    own = later(model)
    whole = None
    print(f"\n{work}\n  regressax: smallest ESS {own.ess:,.0f}, {own.rate:,.0f} a second")
    board.record(work, "regressax", own.seconds)
    for peer in peers:
        if not peer.available:
            print(f"  {peer.name:34}  skipped: needs {peer.needs}")
            continue
        try:
            theirs = peer.call(model)
        except subprocess.CalledProcessError as error:
            if not (missing := re.search(r"there is no package called (\S+)", error.stderr)):
                raise
            print(f"  {peer.name:34}  skipped: needs R's {missing[1]}")
            continue
        # The default priors differ, and the slopes come in another order.
        mine = np.sort(own.slopes)
        others = np.sort(np.ravel(theirs.slopes))
        if not np.allclose(mine, others, rtol=0, atol=0.1 * np.abs(mine).max()):
            raise SystemExit(f"{peer.name} disagrees on {work}:\n{mine}\n{others}")
        print(f"  {peer.name}: smallest ESS {theirs.ess:,.0f}, {theirs.rate:,.1f} a second")
        board.record(work, peer.name, theirs.seconds, own.rate / theirs.rate, peer.target)
        whole = theirs.compiling + theirs.seconds if theirs.compiling else whole

    if sooner:
        work, first = f"brm, {model.name}, very first call", very_first(model).seconds
        print(f"\n{work}")
        board.record(work, "regressax", first)
        if whole:
            board.record(work, "R brms, with its compilation", whole, whole / first, sooner)
    return own


if __name__ == "__main__":
    path, formula, family = sys.argv[1:]
    print(json.dumps(ours(Model("", formula, pd.read_csv(path), family))._asdict()))
