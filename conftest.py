import gc
import os
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

os.environ["MPLBACKEND"] = "Agg"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers have a core each
os.environ.setdefault("REGRESSAX_CACHE", str(Path(__file__).parent / ".jax_cache"))
if version("jax").startswith("0.10."):  # the tests' own programs compile as quickly as ours
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")


def pytest_collection_finish():
    """The libraries and the tests' parameters live for ever, so the collector can pass them by."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
