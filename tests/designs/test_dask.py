"""Dask data gives the fit that the same rows give in memory."""

import os
import pickle
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster

import regressax as rx
from tests.support import assert_close, unbalanced

DATA = unbalanced().sort_values("g", ignore_index=True).assign(unused=pd.Timestamp(0))


def partitioned(data=DATA, cuts=(0, 0, 1, 3, 30, 30, 55)):
    """With partitions that are empty, shorter than the design is wide, or without some levels."""
    return dd.from_delayed(
        [dask.delayed(data.iloc[a:b]) for a, b in zip(cuts, [*cuts[1:], None], strict=True)],
        meta=data[:0],
    )


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(y) ~ scale(m) * g + a", {}),
        (
            "y ~ poly(x, 3) + ns(z, 3) + I(w > median(w)) + relevel(factor(k), '6')",
            {"contrasts": "sum"},
        ),
        ("y ~ I(x + 1.7e9) + a * gap + smoker + offset(z)", {"weights": "w0"}),
        ("y ~ m + g + x + x2", {"vcov": "HC3", "weights": "w"}),
        ("y ~ m * h - z", {"cluster": "id"}),
    ],
)
def test_lm_equals_the_fit_in_memory(formula, options, tmp_path):
    whole, parts = (rx.lm(formula, data, **options) for data in (DATA, partitioned()))
    parts.save(tmp_path / "fit.nc")
    factor = whole.design.recipe.predictors[-1]
    for ask in (
        lambda fit: fit.tidy(),
        lambda fit: fit.glance(),
        lambda fit: fit.anova(3),
        lambda fit: fit.predict(DATA.dropna().head(), "prediction"),
        lambda fit: fit.marginal_means(factor, weights="proportional").table[
            ["estimate", "std_error"]
        ],
    ):
        for fit in (parts, rx.load(tmp_path / "fit.nc")):
            assert_close(ask(fit), ask(whole), rtol=1e-9 if "1.7e9" not in formula else 1e-6)
    assert str(parts.explain()) == str(whole.explain())
    assert str(parts).split("Coefficients")[1] == str(whole).split("Coefficients")[1]


def test_brm_has_the_same_priors_and_posterior():
    whole, parts = (rx.brm("I(10 * y) ~ m + a", data, seed=1) for data in (DATA, partitioned()))
    pd.testing.assert_frame_equal(parts.prior_summary(), whole.prior_summary())
    assert_close(
        parts._model.problem.rows("mu").T @ parts._model.problem.rows("mu"),
        whole._model.problem.rows("mu").T @ whole._model.problem.rows("mu"),
        rtol=1e-9,
        atol=1e-9,
    )
    assert (
        np.abs(parts.tidy().estimate - whole.tidy().estimate) < 0.1 * whole.tidy().std_error
    ).all()


def test_parquet_is_read_for_the_formulas_columns_only(tmp_path, monkeypatch):
    import pyarrow.parquet

    for i, rows in enumerate(np.array_split(DATA.index, 3)):
        DATA.loc[rows].astype({"g": "category"}).to_parquet(tmp_path / f"{i}.parquet")
    frame, asked, read = dd.read_parquet(tmp_path), set(), pyarrow.parquet.ParquetFile.read
    monkeypatch.setattr(
        pyarrow.parquet.ParquetFile,
        "read",
        lambda file, columns=None, **k: asked.update(columns) or read(file, columns, **k),
    )
    assert_close(
        rx.lm("y ~ center(x) + g", frame).tidy(), rx.lm("y ~ center(x) + g", DATA).tidy(), rtol=1e-9
    )
    assert asked - {None} == {"y", "x", "g"}


def test_errors_count_over_all_partitions():
    with pytest.raises(rx.RegressaxError, match=f"in {(DATA.z <= 0).sum()} rows"):
        rx.lm("y ~ scale(log(z))", partitioned())
    fit = rx.lm("y ~ x", partitioned())
    for needs_rows in (fit.augment, fit.predict, fit.bootstrap, fit.plot_diagnostics):
        with pytest.raises(rx.RegressaxError, match="not available for Dask data"):
            needs_rows()
    assert_close(
        rx.anova(fit, fit.update("~ . + g")),
        rx.anova(rx.lm("y ~ x", DATA), rx.lm("y ~ x + g", DATA)),
    )


def test_a_cluster_gives_the_same_answer_when_a_worker_dies(tmp_path):
    def die_in_the_fitting_pass(rows, folder):
        if 40 in rows.index:
            visit = len(list(Path(folder).iterdir()))
            Path(folder, f"{visit}-{os.getpid()}").touch()
            if visit == 1:
                os._exit(1)
        return rows

    visits = tmp_path / "visits"
    visits.mkdir()
    frame = partitioned().map_partitions(die_in_the_fitting_pass, str(visits), meta=DATA[:0])
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "local_directory": tmp_path,
        "silence_logs": 50,
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        fit = rx.lm("y ~ x * g", frame, vcov="HC1")
    assert_close(fit.tidy(), rx.lm("y ~ x * g", DATA, vcov="HC1").tidy(), rtol=1e-9)
    workers = [visit.name.split("-")[1] for visit in sorted(visits.iterdir())]
    assert workers[1] != workers[2]
    assert str(os.getpid()) not in workers


def test_rows_that_change_between_passes_are_refused():
    sizes = iter(range(70, 0, -1))
    frame = dd.from_delayed([dask.delayed(lambda: DATA[: next(sizes)])()], meta=DATA[:0])
    with pytest.raises(rx.RegressaxError, match="on one pass"):
        rx.lm("y ~ x", frame)


def test_a_pickle_holds_no_rows():
    fit = rx.lm("y ~ x", dd.from_pandas(DATA.assign(secret="confidential"), npartitions=2))
    assert b"confidential" not in pickle.dumps(fit)


@pytest.mark.parametrize("values", [[5, 10, 20], [-2.5, -1, 1e-5], ["10", "20", "5"]])
def test_categories_one_to_a_partition_sort_as_in_pandas(values):
    data = DATA[:30].assign(c=np.repeat(values, 10))
    whole, parts = (
        rx.design("y ~ c", rows.astype({"c": "category"})).columns
        for rows in (data, dd.from_pandas(data, npartitions=3))
    )
    assert parts == whole


@pytest.mark.parametrize(("last", "columns"), [(None, ["bTRUE"]), ("Unsure", ["bTrue", "bUnsure"])])
def test_booleans_held_as_objects(last, columns):
    data = DATA[:9].assign(b=pd.Series([True, False] * 4 + [last], dtype=object))
    assert rx.design("y ~ 1 + b", dd.from_pandas(data, npartitions=3)).columns[1:] == columns


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_a_filter_may_empty_a_partition(backend):
    data = DATA[["y", "k", "a", "smoker"]].assign(row=DATA.index)
    data = data.convert_dtypes(dtype_backend=backend)
    whole, parts = (
        rx.lm("y ~ row + factor(k) + a + smoker", rows[rows.row > 30]).tidy()
        for rows in (data, dd.from_pandas(data, npartitions=4))
    )
    assert_close(parts, whole)


def test_a_task_can_fit_dask_data_on_its_workers_only_thread(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with Client(n_workers=1, threads_per_worker=1, **options) as client:
        task = client.submit(lambda: rx.lm("y ~ x", dd.from_pandas(DATA, npartitions=2)).tidy())
        assert_close(task.result(timeout=120), rx.lm("y ~ x", DATA).tidy())
