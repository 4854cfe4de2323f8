import os
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

os.environ["MPLBACKEND"] = "Agg"
os.environ.setdefault("REGRESSAX_CACHE", str(Path(__file__).parent / ".jax_cache"))
if version("jax").startswith("0.10."):  # the tests' own programs compile as quickly as ours
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
