"""Run a benchmark's worker in a new process, on this code or on the last release's."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

RELEASE = "f114273"
ROOT = Path(__file__).parents[1]


@cache
def _unpacked() -> tempfile.TemporaryDirectory:
    folder = tempfile.TemporaryDirectory()
    packed = subprocess.run(
        ["git", "archive", RELEASE, "src"], cwd=ROOT, capture_output=True, check=True
    )
    with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as archive:
        archive.extractall(folder.name, filter="data")
    return folder


def in_new_process(module: str, *arguments: str, released: bool, cache_folder: str = "off") -> Any:
    """The JSON on the last line that `python -m module` prints."""
    source = Path(_unpacked().name if released else ROOT, "src")
    environment = {
        "PYTHONPATH": os.pathsep.join([str(source), str(ROOT)]),
        "REGRESSAX_CACHE": cache_folder,
    }
    command = [sys.executable, "-m", module, *arguments]
    done = subprocess.run(
        command, env=os.environ | environment, stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])
