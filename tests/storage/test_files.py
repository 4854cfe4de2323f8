import datetime
import pickle

import h5py
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr

import regressax as rx
from regressax.bayes import sampling as posterior
from tests.support import (
    FIXTURES,
    assert_close,
    assert_printed,
    fixture,
    grouped,
    run_python,
    said,
    toy,
    unbalanced,
)

BOTH = [
    str,
    lambda fit: fit.tidy(),
    lambda fit: fit.glance(),
    lambda fit: fit.predict(interval="prediction"),
    lambda fit: fit.marginal_means("g", weights="proportional", scale="original").pairwise().table,
    lambda fit: fit.conditional_effects().table,
    lambda fit: fit.hypothesis("g1 = 0").table,
    lambda fit: fit.explain(),
    lambda fit: fit.report(),
    lambda fit: fit.update().tidy(),
]
OWN = {
    "lm": [
        lambda fit: fit.anova(3),
        lambda fit: fit.augment(),
        lambda fit: fit.bootstrap(20, seed=1).draws,
    ],
    "brm": [lambda fit: fit.draws, lambda fit: fit.prior_summary(), lambda fit: fit.loo().elpd],
}
FORMULA = "log(y) ~ scale(m) + g + offset(z/9)"


@pytest.fixture(scope="module", params=["lm", "brm"])
def fit(request):
    data = unbalanced().set_index("row").assign(secret="confidential")
    if request.param == "lm":
        return rx.lm(FORMULA, data, contrasts="sum", weights="w", cluster="id")
    return rx.brm(
        FORMULA, data, contrasts="sum", prior={"b": dist.TruncatedNormal(0, 1, low=-2)}, seed=1
    )


def test_a_saved_or_pickled_fit_answers_as_the_original(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    for stored in ((tmp_path / "fit.nc").read_bytes(), pickle.dumps(fit)):
        assert b"confidential" not in stored
    for copy in (rx.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        for ask in BOTH + OWN["lm" if isinstance(fit, rx.LeastSquares) else "brm"]:
            original, again = ask(fit), ask(copy)
            if isinstance(original, pd.DataFrame):
                pd.testing.assert_frame_equal(again, original, rtol=1e-12)
            else:
                assert str(again) == str(original)


def test_a_new_process_predicts_with_what_was_learned(tmp_path):
    rx.lm("y ~ scale(x)", toy()).save(tmp_path / "fit.nc")
    printed = run_python(
        "import regressax as rx; "
        f"print(rx.load({str(tmp_path / 'fit.nc')!r}).predict({{'x': 10}}).estimate[0])"
    )
    assert float(printed) == pytest.approx(15.594, abs=5e-4)


def test_files_of_format_version_1_still_open():
    fit, post = (rx.load(FIXTURES / f"version_1_{kind}.nc") for kind in ("lm", "brm"))
    assert_printed(fit.tidy().estimate[:1], [7.875])
    assert_close(fit.augment().fitted, rx.lm("y ~ x + a", toy()).predict().estimate)
    assert_close(fit.tidy(), rx.lm("y ~ scale(x) + a", toy(), contrasts="sum", vcov="HC1").tidy())
    assert_close(post.predict().estimate, fit.predict().estimate, atol=0.3)
    assert list(post.prior_summary().prior) == [
        "student_t(3, 7.5, 4.4)",
        *["normal(0, 100)"] * 2,
        "student_t(3, 0, 4.4)",
    ]
    assert xr.open_datatree(FIXTURES / "version_1_brm.nc").posterior["b"].shape == (4, 250, 3)


@pytest.mark.parametrize("name", ["clustered", "dask"])
def test_version_1_keeps_the_numbers_that_it_printed(name):
    """The fixture holds what version 0.1.0 gave, from before the defaults changed."""
    fit, printed = rx.load(FIXTURES / f"version_1_{name}.nc"), fixture("version_1")[name]
    for column, expected in printed["tidy"].items():
        assert_close(fit.tidy()[column], expected)
    assert_close(fit.glance()[list(printed["glance"])], list(printed["glance"].values()))
    again = fit.update(data=grouped(), **({"contrasts": "sum"} if name == "clustered" else {}))
    assert_close(fit.predict(grouped()).estimate, again.predict().estimate)
    means = (one.marginal_means().table.estimate for one in (fit, again))
    assert_close(*means)
    if name == "clustered":
        assert_close(fit.update().tidy().iloc[:, :2], fit.tidy().iloc[:, :2])


SAVED = {
    "lm": lambda: rx.lm("log(y) ~ x + f", grouped(), cluster="s", contrasts="sum"),
    "lmer": lambda: rx.lmer("log(y) ~ x + f + (x | s) + (1 | item)", grouped(), weights="w"),
    "glm": lambda: rx.glm("k ~ x + f + offset(log(t))", grouped(), "negbinomial", vcov="HC1"),
    "glmer": lambda: rx.glmer("r ~ x + f + (1 | s)", grouped(), "cumulative"),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_frequentist_fit_comes_back_whole(name, tmp_path):
    """From a new file, a pickle, and the stored file of format version 2."""
    fit = SAVED[name]()
    fit.save(tmp_path / "fit.nc")
    for copy in (rx.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert copy.report() == fit.report()
        assert_same_fit(copy, fit)
        pd.testing.assert_frame_equal(copy.update().tidy(), fit.tidy(), rtol=1e-5)
    stored = rx.load(FIXTURES / f"version_2_{name}.nc")
    as_r = {"glm": {"tests": "asymptotic"}, "glmer": {"tests": "asymptotic", "quadrature": 1}}
    as_then = fit.update(**as_r.get(name, {}))
    assert said(as_then.report()).startswith(said(stored.report()).split(" However")[0])
    assert_same_fit(stored, as_then)
    pd.testing.assert_frame_equal(stored.update().tidy(), fit.tidy(), rtol=1e-5)


def assert_same_fit(copy, fit):
    assert type(copy) is type(fit)
    for ask in (
        lambda f: f.tidy(),
        lambda f: f.glance().to_frame(),
        lambda f: f.anova(2),
        lambda f: f.augment(),
        lambda f: f.predict(grouped()[:3]),
        lambda f: f.marginal_means("f", over="data").pairwise("holm").table,
    ):
        pd.testing.assert_frame_equal(ask(copy), ask(fit), rtol=1e-5)


DAYS = pd.date_range("2020-01-01", periods=8)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([*"abcdefg", None], name="who"),
        pd.Index([1, "a", 2.5, ("t", 1), datetime.date(2020, 1, 1), None, True, 7]),
        pd.Index(range(8), dtype="Int64"),
        pd.MultiIndex.from_arrays([DAYS.tz_localize("Europe/Rome"), toy().g]),
        DAYS.to_period(),
        pd.TimedeltaIndex(list(DAYS - DAYS[0])),
        pd.CategoricalIndex(pd.cut(range(8), 2)),
    ],
    ids=lambda index: type(index).__name__,
)
def test_any_index_survives(index, tmp_path):
    rx.lm("y ~ x", toy().set_axis(index)).save(tmp_path / "fit.nc")
    pd.testing.assert_index_equal(rx.load(tmp_path / "fit.nc").augment().index, index)


def test_bad_files(tmp_path):
    path, fit = tmp_path / "fit.nc", rx.lm("y ~ x", toy())
    with pytest.raises(rx.RegressaxError, match="no file"):
        rx.load(path)
    fit.save(path)
    whole = path.read_bytes()
    changed = whole.replace(np.array([3, 5, 4, 8]).tobytes(), np.array([3, 5, 4, 9]).tobytes())
    for content in (
        b"",
        b"y,x\n1,2\n",
        whole[: len(whole) // 2],
        changed,
        xr.Dataset().to_netcdf(engine="h5netcdf"),
    ):
        path.write_bytes(content)
        with pytest.raises(rx.RegressaxError, match="damaged, or is not a fit"):
            rx.load(path)
    fit.save(path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(rx.RegressaxError, match="newer regressax"):
        rx.load(path)


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def crash(descriptor):
        raise OSError("disk full")

    path = tmp_path / "fit.nc"
    rx.lm("y ~ x", toy()).save(path)
    monkeypatch.setattr("os.fsync", crash)
    with pytest.raises(rx.RegressaxError, match="disk full"):
        rx.lm("y ~ a", toy()).save(path)
    assert rx.load(path).formula == "y ~ x"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "refits"),
    [
        ({}, False),
        ({"data": toy(unused=1)}, False),
        ({"formula": "y ~ b"}, True),
        ({"data": toy().replace(15, 16)}, True),
        ({"prior": {"b": "normal(0, 2)"}}, True),
        ({"contrasts": "sum"}, True),
        ({"seed": 2}, True),
        ({"draws": 500}, True),
        ({"sample_prior": "only"}, True),
    ],
)
def test_file_refits_exactly_when_something_changed(change, refits, tmp_path, monkeypatch):
    call = {
        "formula": "y ~ a",
        "data": toy(),
        "prior": {"b": "normal(0, 1)"},
        "seed": 1,
        "file": tmp_path / "fit.nc",
    }
    rx.brm(**call)
    runs, sample = [], posterior.sample
    monkeypatch.setattr(
        posterior, "sample", lambda problem: runs.append(problem) or sample(problem)
    )
    second = rx.brm(**call | change)
    assert bool(runs) == refits
    assert rx.load(call["file"]).draws.equals(second.draws)


def test_file_never_overwrites_what_is_not_a_posterior(tmp_path):
    (tmp_path / "data.csv").write_text("precious")
    rx.lm("y ~ x", toy()).save(tmp_path / "lm.nc")
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(rx.RegressaxError, match="left"):
            rx.brm("y ~ x", toy(), file=path)
        assert path.read_bytes() == before


def test_a_column_that_the_formula_takes_away_is_not_saved_but_still_drops_its_rows(tmp_path):
    data = toy(a=["confidential"] * 7 + [None])
    rx.lm("y ~ . - a", data).save(tmp_path / "fit.nc")
    assert b"confidential" not in (tmp_path / "fit.nc").read_bytes()
    assert_close(
        rx.load(tmp_path / "fit.nc").update().tidy(), rx.lm("y ~ x + b + g", data[:7]).tidy()
    )


def test_a_time_zone_without_a_name_keeps_its_instants(tmp_path):
    index = DAYS.tz_localize("dateutil/Europe/Rome")
    rx.lm("y ~ x", toy().set_axis(index)).save(tmp_path / "fit.nc")
    assert (rx.load(tmp_path / "fit.nc").augment().index == index).all()


def test_another_releases_draws_are_kept_beside_the_new(tmp_path):
    path = tmp_path / "post.nc"
    old = rx.brm("y ~ x", toy(), seed=1, file=path)
    with h5py.File(path, "r+") as file:
        del file.attrs["release"]
    with pytest.warns(rx.RegressaxWarning, match="kept in .*post.old.nc"):
        rx.brm("y ~ x", toy(), seed=2, file=path)
    assert rx.load(tmp_path / "post.old.nc").draws.equals(old.draws)
    rx.brm("y ~ x", toy(), seed=3, file=path)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["post.nc", "post.old.nc"]
