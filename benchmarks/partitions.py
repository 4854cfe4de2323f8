"""Both fits on Parquet files through Dask, beside merely reading the same columns."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from .race import Board, regression_data, resident_bytes, timed

FORMULA, FILE_ROWS = "y ~ x0 + x1 + x2 + x3 + x4 + x5 + g", 1_000_000
TRUTH = [1, *[0.2] * 6, 0.1, 0.2, 0.3, 0.4]


def measure(task: str, files: list[str]) -> None:
    """Run in a process of its own, so that its peak memory is this task's alone."""
    import dask
    import dask.dataframe as dd

    import regressax as rx

    def read(frame):
        return dask.compute(*map(dask.delayed(len), frame.to_delayed()))

    call = (
        read
        if task == "read"
        else lambda frame: getattr(rx, task)(FORMULA, frame).tidy()[: len(TRUTH)]
    )
    call(dd.read_parquet(files[:1]))
    with resident_bytes(every=0.02) as seen:
        seconds, table = timed(call, dd.read_parquet(files))
    if task != "read" and not (np.abs(table.estimate - TRUTH) < 5 * table.std_error).all():
        raise SystemExit(f"The fit missed the coefficients that made the data:\n{table}")
    print(json.dumps([seconds, max(seen) / 1e9]))


def run(board: Board) -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, f"{i:03}.parquet")) for i in range(100)]
        for file in files:
            regression_data(FILE_ROWS, 6, levels=5).to_parquet(file)
        for count in (10, 30, 100):
            work = f"Dask, {count * FILE_ROWS:,} x {len(TRUTH)}"
            print(f"\n{work}")
            for task in ("read", "lm", "brm"):
                code = f"import {__name__} as p; p.measure({task!r}, {files[:count]!r})"
                printed = subprocess.run(
                    [sys.executable, "-c", code], check=True, capture_output=True
                ).stdout
                seconds, gigabytes = json.loads(printed)
                if task == "read":
                    reading = seconds
                board.record(work, task, seconds, gigabytes=gigabytes)
                print(
                    f"    {seconds / reading:.1f}x the time of reading (aim: 3x); peak memory "
                    f"{gigabytes:.2f} GB (limit: 2)"
                )
