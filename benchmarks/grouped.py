"""What the benchmarks of models with group terms share: their data, and their slow peers."""

import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from .race import Board, Peer, Timed, timed

KB07 = "S + P + C + SP + SC + PC + SPC"
KB07_2 = f"RTtrunc ~ {KB07} + (1 | subj) + (1 + P | item)"
SLEEP = "Reaction ~ Days + (1 + Days | Subject)"


def published(name: str) -> pd.DataFrame:
    folder = os.environ.get("REGRESSAX_REFERENCE_DATA")
    if not folder:
        raise SystemExit("Set REGRESSAX_REFERENCE_DATA to the folder that holds mixed/*.csv.")
    return pd.read_csv(Path(folder, "mixed", f"{name}.csv"))


def in_r(task: str, formula: str, data: pd.DataFrame, count: int = 0) -> Timed:
    """One task of grouped.R, timed inside R."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        data.to_csv(path, index=False)
        script = Path(__file__).with_suffix(".R")
        command = ["Rscript", str(script), task, str(path), formula, str(count)]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return Timed(**json.loads(printed.splitlines()[-1]))


def scaled(call: Callable[[Any], Any], factor: float) -> Callable[[Any], Timed]:
    """For a loop that is timed on a part of the work."""

    def whole(data: Any) -> Timed:
        seconds, answer = timed(call, data)
        return Timed(factor * seconds, answer)

    return whole


def contest(
    board: Board,
    work: str,
    data: Any,
    ours: Callable[[Any], Any],
    peers: list[Peer],
    agree: Callable[[Any, Any], bool],
    by_first_call: bool = True,
) -> float:
    """Like `Board.race`, for peers too slow to warm up. It gives our later time.

    A peer that is run more than once counts by its median, so its first call does not matter.
    """
    first = timed(ours, data)
    print(f"\n{work}\n  {'regressax, first call':34}{first.seconds:9.4f} s")
    own = statistics.median(timed(ours, data).seconds for _ in range(3))
    board.record(work, "regressax", own, first=first.seconds)
    counted = first.seconds if by_first_call else own
    for peer in peers:
        if not peer.available:
            print(f"  {peer.name:34}  skipped: needs {peer.needs}")
            continue
        runs = [timed(peer.call, data) for _ in range(peer.repeats)]
        if not agree(first.answer, runs[0].answer):
            raise SystemExit(f"{peer.name} disagrees on {work}:\n{first.answer}\n{runs[0].answer}")
        seconds = statistics.median(run.seconds for run in runs)
        board.record(work, peer.name, seconds, ratio=seconds / counted, target=peer.target)
    return own


def no_worse(ours: float, theirs: float) -> bool:
    """Of two criteria. A peer may stop short of the optimum, but must be fitting the same model."""
    return theirs - 5 < ours < theirs + 1e-3
