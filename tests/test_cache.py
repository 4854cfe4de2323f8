"""The compilation cache."""

import os
import threading
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from regressax import RegressaxWarning, cache
from regressax.runtime import Kernel
from tests.support import run_python

posix_only = pytest.mark.skipif(os.name != "posix", reason="it reads POSIX permissions")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRESSAX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiled(monkeypatch):
    """A list that gains an entry for each program that is really compiled."""
    seen, compile_ = [], jax.stages.Lowered.compile
    monkeypatch.setattr(jax.stages.Lowered, "compile", lambda *a: seen.append(1) or compile_(*a))
    return seen


def total(scale=1.0):
    """`scale` times the sum of 0 to 4999, from a kernel that this process has not seen."""
    constants = scale * np.arange(5000.0)
    return float(Kernel(lambda x: x @ constants)(np.ones(5000)))


def test_a_program_is_compiled_once_and_never_taken_for_another(folder, compiled):
    assert [total(), total(), total(2), total(2)] == [12_497_500] * 2 + [24_995_000] * 2
    assert len(compiled) == 2
    pair = np.float64(1), np.float64(2)
    assert float(Kernel(lambda a, b: -a)(*pair)) == -1
    assert float(Kernel(lambda a, b: -b)(*pair)) == -2


def test_other_options_of_the_compiler_make_another_entry(folder, compiled):
    for level in (0, 1, 0):
        assert Kernel(jax.lax.neg, xla_backend_optimization_level=level)(np.float32(1)) == -1
    assert len(compiled) == 2


@pytest.mark.parametrize("kept", [0, 100, -1])
def test_a_damaged_entry_heals(kept, folder, compiled):
    total()
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:kept])
    assert total() == total() == 12_497_500
    assert len(compiled) == 2


def test_the_least_recently_used_entries_go_and_other_files_stay(folder, compiled, monkeypatch):
    total(1), total(2)
    for entry in folder.iterdir():
        os.utime(entry, (0, 0))
    size = sum(entry.stat().st_size for entry in folder.iterdir())
    monkeypatch.setattr(cache, "MAX_BYTES", 1.2 * size)
    (folder / "notes").write_bytes(bytes(10**6))
    for scale in (1, 4, 1, 4):
        total(scale)
    assert len(compiled) == 3
    assert len(list(folder.glob("jit_*"))) == 2
    assert (folder / "notes").exists()


def test_other_threads_programs_stay_out(folder):
    def ours(x):
        theirs = threading.Thread(target=jax.jit(lambda a: a + 3), args=[1.0])
        theirs.start()
        theirs.join()
        return x + 1

    Kernel(ours)(np.ones(1))
    assert [entry.name.split("-")[0] for entry in folder.iterdir()] == ["jit_ours"]


@posix_only
def test_only_what_is_private_is_run(folder, compiled):
    total()
    (entry,) = folder.iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    entry.chmod(0o666)
    total()
    assert len(compiled) == 2
    assert [path.stat().st_mode & 0o777 for path in (folder, entry)] == [0o700, 0o600]


@posix_only
@pytest.mark.parametrize(("setting", "made"), [("OFF", []), ("off", []), ("~/x", ["home"])])
def test_the_setting_is_read_as_it_is_meant(setting, made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("REGRESSAX_CACHE", setting)
    total()
    assert [path.name for path in tmp_path.iterdir()] == made
    assert len(list(tmp_path.glob("home/x/jit_*"))) == len(made)


def test_a_folder_that_cannot_be_made_only_costs_the_compilation(folder, recwarn):
    folder.write_text("a file, so no folder can be made here")
    assert total() == 12_497_500
    assert not recwarn.list


def test_the_users_own_cache_is_used_instead(folder, tmp_path):
    run_python(
        "import regressax as rx; rx.lm('year ~ sex', rx.penguins()).bootstrap(4)",
        JAX_COMPILATION_CACHE_DIR=str(tmp_path / "theirs"),
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
    )
    assert any((tmp_path / "theirs").iterdir())
    assert not folder.exists()


def test_another_processor_has_its_own_entries(folder, compiled, monkeypatch):
    total()
    other = SimpleNamespace(fingerprint=lambda: 1)
    monkeypatch.setattr(
        cache, "xla_client", SimpleNamespace(get_topology_for_devices=lambda _: other)
    )
    total()
    assert len(compiled) == len(list(folder.iterdir())) == 2


def test_a_name_that_jax_has_dropped_is_reported(folder, monkeypatch):
    monkeypatch.setattr(cache, "xla_client", SimpleNamespace())
    with pytest.warns(RegressaxWarning, match="get_topology_for_devices"):
        assert total() == 12_497_500
