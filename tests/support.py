"""Data and helpers that several test files share."""

import json
import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import jax.monitoring
import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
REFERENCE = os.environ.get("REGRESSAX_REFERENCE_DATA")

needs_reference = pytest.mark.skipif(
    not REFERENCE,
    reason="set REGRESSAX_REFERENCE_DATA to the lecture and NIST data, which cannot be shipped",
)


@cache
def fixture(name):
    """What the R script of this name in tests/r wrote."""
    return json.loads((FIXTURES / f"{name}.json").read_text(encoding="utf-8"))


def reference(name, otherwise):
    return json.loads(Path(REFERENCE, name).read_text(encoding="utf-8")) if REFERENCE else otherwise


def toy(**changes):
    """Eight rows, for which the tests quote R's answers."""
    columns = {
        "y": [3, 5, 4, 8, 9, 7, 12, 15],
        "x": [1, 2, 3, 4, 5, 6, 7, 9],
        "a": list("pppqqqqp"),
        "b": list("uvuvuvvv"),
        "g": pd.Categorical((["lo", "mid", "hi"] * 3)[:8], ["lo", "mid", "hi"]),
    }
    return pd.DataFrame(columns).assign(**changes)


def grouped(**changes):
    """Twelve subjects `s` of six rows, with a response of each kind: `y`, `b`, `k` and `r`."""
    data = pd.read_csv(FIXTURES / "grouped.csv")
    rating = pd.Categorical(data.r, ["low", "mid", "high", "top"], ordered=True)
    return data.assign(r=rating).assign(**changes)


def thinned():
    """The same without some rows, so that nothing is balanced."""
    return grouped().drop(fixture("after_the_fit")["left_out"])


def unbalanced():
    return pd.DataFrame(fixture("least_squares")["data"])


def assert_close(actual, expected, rtol=1e-8, atol=1e-12):
    actual, expected = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    assert actual.shape == expected.shape or expected.shape == ()
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)


def assert_printed(actual, expected):
    """Against numbers that R printed to six digits or so."""
    assert_close(actual, expected, rtol=2e-6, atol=6e-6)


def said(result):
    """What a result prints, however its lines are broken."""
    return " ".join(str(result).split())


def run_python(code, **environment):
    """The standard output of some code in a new process."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def compilations():
    """A list that gains an entry for each program that JAX lowers."""
    seen = []

    def listen(event, duration, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
