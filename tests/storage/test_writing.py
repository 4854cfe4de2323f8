"""Saving and loading when the file system objects, and with any index."""

import datetime
import os

import pandas as pd
import pytest

import regressax as rx
from tests.support import run_python, toy

posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX limits and users")
DAYS = pd.date_range("2024-03-28", periods=8, tz="UTC")


def offset(*name, **size):
    return datetime.timezone(datetime.timedelta(**size), *name)


@posix_only
def test_a_full_disk_leaves_the_process_and_the_old_file(tmp_path):
    path = tmp_path / "fit.nc"
    rx.lm("y ~ x", toy()).save(path)
    before = path.read_bytes()
    printed = run_python(
        f"""
        import resource, regressax as rx
        fit = rx.lm("year ~ sex", rx.penguins())
        for room in (0, 1000, 10_000):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
            try:
                fit.save({str(path)!r})
            except rx.RegressaxError as error:
                print("has room" in str(error))
        """
    )
    assert printed.split() == ["True"] * 3
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before


def test_what_is_protected_or_is_no_file_is_not_replaced(tmp_path):
    path, fit = tmp_path / "fit.nc", rx.lm("y ~ x", toy())
    path.write_text("precious")
    path.chmod(0o444)
    with pytest.raises(rx.RegressaxError, match="write-protected"):
        fit.save(path)
    with pytest.raises(rx.RegressaxError, match="a folder"):
        fit.save(tmp_path)
    assert path.read_text() == "precious"


@posix_only
def test_an_unreadable_file_is_not_called_damaged():
    printed = run_python(
        """
        import os, pathlib, tempfile, regressax as rx
        with tempfile.TemporaryDirectory() as folder:
            path, user = pathlib.Path(folder, "fit.nc"), os.geteuid()
            rx.lm("year ~ sex", rx.penguins()).save(path)
            path.parent.chmod(0o755)
            path.chmod(0)
            os.seteuid(user or 65534)  # root could read it all the same
            try:
                rx.load(path)
            except rx.RegressaxError as error:
                print(error)
            os.seteuid(user)
        """
    )
    assert "Permission denied" in printed
    assert "damaged" not in printed


def reloaded(index, tmp_path):
    rx.lm("y ~ x", toy().set_axis(index)).save(tmp_path / "fit.nc")
    return rx.load(tmp_path / "fit.nc").design.index


@pytest.mark.parametrize(
    "zone",
    [
        offset("CEST", hours=2),
        offset("CET", hours=1),
        offset("+0545", minutes=345),
        offset(hours=-3.5),
        offset("UTC", hours=0),
    ],
    ids=str,
)
def test_a_fixed_offset_keeps_its_clock_times(zone, tmp_path):
    index = DAYS.tz_convert(zone)
    assert list(map(str, reloaded(index, tmp_path))) == list(map(str, index))
    nested = pd.MultiIndex.from_arrays([index, pd.CategoricalIndex(index)])
    assert list(reloaded(nested, tmp_path)) == list(nested)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([datetime.date(year, 1, 1) for year in (1, 2, 3, 4, 5, 6, 7, 9999)]),
        pd.Index(DAYS.to_pydatetime(), dtype=object),
        pd.Index([datetime.time(hour) for hour in range(8)]),
        pd.IntervalIndex.from_arrays(*[DAYS.tz_convert(offset("CEST", hours=2))] * 2),
        pd.Index([complex(i, 1) for i in range(8)]),
        pd.period_range("2020", periods=8, freq="W"),
        pd.period_range("0001", periods=8, freq="Q-MAR"),
        pd.Index([2**70 + i for i in range(8)]),
        pd.Index([b"\xff"] * 8),
        pd.Index(DAYS, dtype="timestamp[us, tz=UTC][pyarrow]"),
    ],
    ids=lambda index: str(index.dtype),
)
def test_whatever_saves_loads(index, tmp_path):
    assert list(map(str, reloaded(index, tmp_path))) == list(map(str, index))
