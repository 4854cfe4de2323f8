"""ArviZ imports NumPyro lazily, which must not matter in any order of imports and calls."""

import re

import pytest

import regressax as rx
from tests.support import ROOT, run_python, toy

SOURCE = ROOT / "src"
BRM = "import regressax as rx; print(rx.brm('year ~ sex', rx.penguins(), seed=1).tidy().shape[0])"


@pytest.mark.parametrize(
    "first", ["import arviz_stats", "import arviz_stats, numpyro.distributions, numpyro.infer"]
)
def test_sampling_works_after_arviz_is_imported(first):
    assert run_python(f"{first}\n{BRM}").split() == ["3"]


def test_a_loaded_posterior_can_be_summarised_and_then_refitted(tmp_path):
    rx.brm("y ~ x", toy(), seed=1).save(tmp_path / "fit.nc")
    printed = run_python(
        f"""
        import regressax as rx
        post = rx.load({str(tmp_path / "fit.nc")!r})
        print(len(post.tidy()), len(post.update(". ~ 1", seed=1).tidy()))
        """
    )
    assert printed.split() == ["3", "2"]


def test_every_module_that_imports_numpyro_puts_it_in_working_order():
    users = [
        ".".join(path.relative_to(SOURCE).with_suffix("").parts)
        for path in SOURCE.rglob("*.py")
        if re.search(r"^(from|import) numpyro", path.read_text(encoding="utf-8"), re.MULTILINE)
    ]
    printed = run_python(
        f"""
        import importlib, sys
        for user in {users}:
            for name in [name for name in sys.modules if name.startswith("regressax")]:
                del sys.modules[name]
            importlib.import_module(user)
            print(user, "regressax.bayes.ppl" in sys.modules)
        """
    )
    assert users
    assert printed.splitlines() == [f"{user} True" for user in users]
