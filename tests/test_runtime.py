"""How regressax behaves in someone else's process, and on other hardware."""

import io
import os
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import regressax as rx
from regressax import progress, runtime
from regressax.errors import silenced, warn
from regressax.threads import in_threads, one_blas_thread
from tests.support import assert_close, compilations, grouped, run_python, toy, unbalanced


def test_importing_and_fitting_leave_the_callers_process_alone(tmp_path):
    printed = run_python(
        """
        import sys, jax, jax.numpy as jnp, regressax as rx
        from jax._src import xla_bridge
        late = {"numpyro", "arviz_base", "arviz_stats", "matplotlib", "scipy.stats"}
        heavy = lambda: [name for name in late if name in sys.modules]
        print(heavy(), xla_bridge.backends_are_initialized())
        before, settings = jnp.ones(1), dict(jax.config.values)
        fit = rx.lm("year ~ sex", rx.penguins())
        str(fit), fit.bootstrap(10).tidy(), fit.marginal_means("sex").table
        print(heavy(), before.dtype, jnp.ones(1).dtype, settings == jax.config.values)
        """,
        REGRESSAX_CACHE=str(tmp_path),
    )
    assert printed.split("\n")[:2] == ["[] False", "[] float32 float32 True"]
    assert {entry.name.split("-")[0] for entry in tmp_path.iterdir()} == {"jit_spread"}


@pytest.mark.parametrize("setting", [jax.debug_nans, jax.debug_infs, jax.disable_jit])
def test_the_callers_debugging_settings_do_not_reach_our_kernels(setting):
    def results():
        fit = rx.lm("y ~ x + g", toy())
        post = rx.brm("y ~ x", toy(), prior={"b": "normal(0, 1)"}, seed=1)
        return [
            fit.bootstrap(50, seed=1).draws,  # some resamples are singular
            fit.hypothesis("x / gmid = 0").table.std_error,
            post.draws,
            rx.lstsq(np.vander(toy().x, 2), toy().y.to_numpy()).coefficients,
        ]

    with silenced(rx.RegressaxWarning):
        with setting(True):
            debugged = results()
        for actual, expected in zip(debugged, results(), strict=True):
            assert_close(actual, expected, rtol=1e-5)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_worker_is_told_to_use_spawn():
    printed = run_python(
        """
        import multiprocessing, regressax as rx
        fit = rx.lm("year ~ sex", rx.penguins(), device="cpu")
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(rx.lm, ["year ~ sex", rx.penguins()]).nobs == fit.nobs)
            for call in [(fit.bootstrap, [10]), (rx.brm, ["year ~ sex", rx.penguins()])]:
                try:
                    pool.apply_async(*call).get(timeout=120)
                except rx.RegressaxError as error:
                    print("get_context('spawn')" in str(error))
        """
    )
    assert printed.split() == ["True"] * 3


def test_work_stays_on_the_cpu_unless_it_is_large_or_a_device_is_named(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    asked, local_devices = [], jax.local_devices
    monkeypatch.setattr(
        jax, "local_devices", lambda backend: asked.append(backend) or local_devices(backend="cpu")
    )
    rx.lm("y ~ x", toy()).bootstrap(10, "residuals")
    assert set(asked) == {"cpu"}
    with runtime.settings():
        assert jax.config.jax_default_device.platform == "cpu"
    assert runtime.Hardware().suited_to(10**10).platform == "gpu"
    assert runtime.Hardware("cpu").suited_to(10**10).platform == "cpu"

    monkeypatch.setattr(runtime, "_WORTH_A_GPU", 1)
    rx.lm_many("~ x", toy(), ["y"]), rx.lm_by("y ~ x", toy(), "a")
    assert set(asked) == {"cpu"}
    rx.lm("y ~ x", toy()).bootstrap(10, "residuals")
    assert "gpu" in asked


def test_threads_that_silence_warnings_leave_the_filters_as_they_were():
    def work(pause):
        with silenced():
            time.sleep(pause)
        warn("still shown")

    with pytest.warns(rx.RegressaxWarning) as caught:
        before = list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, np.linspace(0.001, 0.01, 16)))
        assert warnings.filters == before
    assert len(caught) == 16


def test_an_interruption_does_not_wait_for_other_blocks():
    release, finished = threading.Event(), []

    def work(block):
        if block == 0:
            raise KeyboardInterrupt
        release.wait(60)
        finished.append(block)

    with pytest.raises(KeyboardInterrupt):
        list(in_threads(work, range(100), "Working"))
    assert finished == []
    release.set()


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_drawn_only_on_a_terminal(terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "MOMENT", 0)
    list(in_threads(abs, range(3), "Counting"))
    with progress.announce("Waiting"):
        pass
    shown = stream.getvalue()
    assert ("Counting" in shown and "Waiting" in shown) if terminal else shown == ""


def test_a_new_number_of_rows_compiles_nothing():
    data = pd.concat([toy()] * 10_000)
    rx.lm("y ~ x", data[:8], device="cpu"), rx.lm("y ~ x", data, device="cpu")
    with compilations() as compiled:
        for rows in (9, 600, 1025, 20_000, 70_001):
            rx.lm("y ~ x", data[:rows], device="cpu")
        assert compiled == []
        jax.jit(lambda a: a + 1)(1.0)
    assert len(compiled) == 1


def test_a_new_formula_compiles_nothing():
    right = "poly(x, 4) * arm + poly(w, 2) * t + f"
    with compilations() as compiled:
        rx.lm(f"y ~ {right}", grouped())
        rx.lmer(f"y ~ {right} + (1 | s)", grouped())
        rx.glm(f"k ~ {right}", grouped(), "negbinomial")
        rx.glmer(f"k ~ {right} + (1 | s)", grouped(), "poisson")
    assert compiled == []


def test_several_devices_give_the_results_of_one():
    printed = run_python(
        """
        import jax, numpy as np, regressax as rx
        from regressax.refits.batches import spread
        data = rx.penguins()
        fit = rx.lm("body_mass_g ~ bill_depth_mm + sex", data)
        calls = [
            lambda **where: fit.bootstrap(50, seed=1, **where).draws,
            lambda **where: fit.permutation_test("sex", 50, seed=1, **where).null,
            lambda **where: rx.lm_by("year ~ sex", data, "species", **where).tidy().estimate,
            lambda **where: rx.lm_many("~ sex", data, ["year"], **where).tidy().estimate,
        ]
        print([np.allclose(call(), call(device=jax.devices()[2]), rtol=1e-11) for call in calls])
        layouts = [jax.tree.leaves(p.output_shardings)[0] for p in spread._programs.values()]
        print({len(layout.device_set) for layout in layouts})
        """,
        JAX_NUM_CPU_DEVICES="3",
        JAX_PLATFORMS="cpu",
    )
    assert printed.split("\n")[:2] == [str([True] * 4), "{1, 3}"]


@pytest.mark.parametrize(("platform", "precision"), [("cuda", "float64"), ("tpu", "float32")])
def test_every_kernel_lowers_for_accelerators(platform, precision, monkeypatch):
    calls, compile_ = {}, runtime.Kernel.compile

    def record(kernel, /, *arrays, device=None, **static):
        name = static.get("function", kernel.function).__name__
        calls[name, jax.tree.structure(arrays)] = kernel.jit(**static), arrays
        return compile_(kernel, *arrays, device=device, **static)

    monkeypatch.setattr(runtime.Kernel, "compile", record)
    data, where = unbalanced(), {"precision": precision}
    fit = rx.lm("y ~ x", data, **where)
    for kind in ("cases", "residuals", "wild"):
        fit.bootstrap(4, kind, **where)
    fit.bootstrap(4, cluster="id", **where).counts(0)
    fit.cross_validate(4, **where)
    fit.permutation_test("x", 4, **where)
    fit.update(vcov="HC3").permutation_test("x", 4, **where)
    rx.lm_many("~ x", data, ["y", "m"], **where)
    if platform == "cuda":
        rx.brm("y ~ x", data, seed=1).update(prior={"b": "normal(0, 1)"}, sample_prior="only")

    expected = {
        "factor_tiles",
        "cases",
        "case_counts",
        "residuals",
        "wild",
        "without_fold",
        "permuted",
        "project_responses",
        "solve_stack",
    }
    assert {name for name, _ in calls} - {"advance", "log_prob", "sample_batch"} == expected
    with runtime.settings():
        for (name, _), (function, arrays) in calls.items():
            text = jax.export.export(function, platforms=[platform])(*arrays).mlir_module()
            if precision == "float32" and name != "factor_tiles":
                assert "xf64>" not in text, name


def test_float32_refuses_what_it_cannot_solve():
    x = np.linspace(100, 101, 50)
    with pytest.raises(rx.RegressaxError, match="float32"):
        rx.lm("y ~ x + I(x^2)", {"x": x, "y": np.cos(50 * x)}, precision="float32")


def test_many_blocks_at_once_do_not_hang_a_small_thread_pool():
    printed = run_python(
        """
        import faulthandler, numpy as np, pandas as pd, regressax as rx
        faulthandler.dump_traceback_later(240, exit=True)
        values = np.random.default_rng(0).normal(size=(400_000, 8))
        data = pd.DataFrame(values, columns=[*"yabcdefg"])
        print(rx.lm("y ~ .", data).glance().nobs)
        print(len(rx.lm_by("y ~ .", data.assign(id=data.index // 100), "id").tidy()))
        """,
        NPROC="2",
    )
    assert [float(count) for count in printed.split()] == [400_000, 4000 * 8]


def test_overlapping_fits_give_blas_its_threads_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, "blas"):
        before = threads()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() <= {1}
        assert threads() == before


@pytest.mark.parametrize("platforms", ["tpu", "absent,cpu"])
def test_a_platform_that_cannot_serve_names_the_remedy(platforms):
    code = """
        import regressax as rx
        try:
            rx.brm("year ~ sex", rx.penguins())
        except rx.RegressaxError as error:
            print(error)
    """
    assert "JAX_PLATFORMS=cpu" in run_python(code, JAX_PLATFORMS=platforms)
