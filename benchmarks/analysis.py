"""An analysis as a user meets it: eight `brm` models of the penguins, in a new process.

Each process is timed whole, from its start and its imports to the last printed summary.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from .race import Board, Peer, Timed, timed

NORMAL = {"b": "normal(0, 1000)"}
ANALYSIS = [
    ("flipper_length_mm", {}),
    ("flipper_length_mm + sex", {}),
    ("flipper_length_mm * sex", {}),
    ("flipper_length_mm * sex", NORMAL),
    ("flipper_length_mm * sex", {"b": "student_t(3, 0, 1000)"}),
    ("species * sex", NORMAL),
    ("species * sex + bill_depth_mm", NORMAL),
    ("species * sex + bill_depth_mm", NORMAL | {"sigma": "exponential(0.002)"}),
]
PENGUINS = Path(__file__).parents[1] / "src" / "regressax" / "data" / "penguins.csv"

# Each script prints every model's posterior mean of sigma as its last line.
OURS = """
import regressax as rx
data = rx.penguins().dropna()
fits = [rx.brm("body_mass_g ~ " + terms, data, prior=prior) for terms, prior in {models}]
print(*fits, [float(fit.tidy().estimate["sigma"]) for fit in fits], sep="\\n")
"""
BAMBI = """
import arviz_stats, bambi, pandas
data, found = pandas.read_csv({path!r}).dropna(), []
laws = {{
    "normal(0, 1000)": bambi.Prior("Normal", mu=0, sigma=1000),
    "student_t(3, 0, 1000)": bambi.Prior("StudentT", nu=3, mu=0, sigma=1000),
    "exponential(0.002)": bambi.Prior("Exponential", lam=0.002),
}}
for terms, prior in {models}:
    priors = {{"common" if key == "b" else key: laws[text] for key, text in prior.items()}}
    model = bambi.Model("body_mass_g ~ " + terms, data, priors=priors)
    draws = model.fit(chains=4, inference_method="nutpie", progressbar=False)
    print(arviz_stats.summary(draws))
    found.append(float(draws.posterior["sigma"].mean()))
print(found)
"""


def process(command: list[str], **environment: str) -> Timed:
    def call(_: object) -> list[float]:
        options = {"env": os.environ | environment, "capture_output": True, "text": True}
        return json.loads(subprocess.run(command, check=True, **options).stdout.splitlines()[-1])

    return timed(call, None)


def ours(cache: str, models: int = len(ANALYSIS)) -> Timed:
    code = OURS.format(models=ANALYSIS[:models])
    return process([sys.executable, "-c", code], REGRESSAX_CACHE=cache)


def rstanarm(_: object) -> Timed:
    script = Path(__file__).with_name("analysis.R")
    return process(["Rscript", str(script), str(PENGUINS), json.dumps(ANALYSIS)])


def bambi(_: object) -> Timed:
    return process([sys.executable, "-c", BAMBI.format(path=str(PENGUINS), models=ANALYSIS)])


def run(board: Board) -> None:
    first, empty, warm = [], [], []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
            first.append(ours(one, models=1))
            empty.append(ours(other))
            warm.append(ours(other))

    peers = {}
    for peer in (
        Peer("R rstanarm", rstanarm, "R", repeats=2),
        Peer("bambi with nutpie", bambi, "bambi", repeats=2),
    ):
        if not peer.available:
            print(f"  {peer.name:34}  skipped: needs {peer.needs}")
            continue
        # The faster run counts, so that a peer's own cache is warm in both comparisons.
        peers[peer.name] = best = min(peer.call(None) for _ in range(peer.repeats))
        if not np.allclose(best.answer, warm[0].answer, rtol=0.01):
            raise SystemExit(f"{peer.name} disagrees:\n{warm[0].answer}\n{best.answer}")

    for cache, runs, target in (("empty", empty, 1.5), ("warm", warm, 3)):
        work, own = f"Eight brm models, new process, {cache} cache", median(runs)
        print(f"\n{work}")
        board.record(work, "regressax", own)
        for name, (seconds, _) in peers.items():
            board.record(work, name, seconds, seconds / own, target if name[0] == "R" else None)
    growth = median(empty) / median(first)
    verdict = "met" if growth <= 1.4 else "MISSED"
    print(
        f"\nWith an empty cache, {growth:.2f} times the first model alone (at most 1.4: {verdict})"
    )


def median(runs: list[Timed]) -> float:
    return statistics.median(run.seconds for run in runs)
