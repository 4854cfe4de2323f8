"""The README, the manual and the examples run, and print what they say they print."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import regressax as rx
from regressax.designs.expressions.functions import FUNCTIONS
from tests.support import REFERENCE, ROOT, needs_reference

BLOCK = re.compile(r"^```(python|text)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in p.read_text("utf-8")
]
EXAMPLES = {
    "quick_start": "groups: speaker, 17; word, 27",
    "coding_a_factor": "Gentoo than for the mean of species = Adelie and Chinstrap",
    "centring_and_scaling": "flipper_length_mm = 0 is far outside the data",
    "log_transforms": "lower for each 10% increase in frequency",
    "interactions": "(female - male) by (Adelie - Chinstrap)",
    "bayesian_interaction": "to 599 observations",
}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, capsys):
    """A `text` block is an excerpt of what the code before it prints."""
    namespace = {}
    for kind, block in BLOCK.findall(page.read_text("utf-8")):
        if kind == "python":
            capsys.readouterr()
            exec(block, namespace)
        else:
            assert " ".join(block.split()) in " ".join(capsys.readouterr().out.split())
    assert namespace["rx"] is rx


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[needs_reference] * n.startswith("bayesian")) for n in EXAMPLES]
)
def test_example(name, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, str(Path(REFERENCE or "", "dur-ita-pol.csv"))])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert EXAMPLES[name] in capsys.readouterr().out


def test_the_reference_is_complete():
    api, formulas = (
        (ROOT / "docs" / name).read_text("utf-8") for name in ("api.md", "formulas.md")
    )
    assert [name for name in rx.__all__ if f"regressax.{name}\n" not in api] == []
    assert [
        name for name in FUNCTIONS if f"`{name}(" not in formulas and f"`{name}`" not in formulas
    ] == []
