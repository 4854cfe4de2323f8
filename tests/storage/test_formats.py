"""Stored files of each format give the numbers that the release which saved them gave."""

import pytest

import regressax as rx
from tests.storage.store_fits import numbers
from tests.support import FIXTURES, assert_close, fixture

STORED = [(version, name) for version in (2, 3) for name in fixture(f"version_{version}")]


@pytest.mark.parametrize(("version", "name"), STORED)
def test_a_stored_fit_keeps_its_numbers_and_saves_again(version, name, tmp_path):
    stored = rx.load(FIXTURES / f"version_{version}_{name}.nc")
    stored.save(tmp_path / "again.nc")
    for fit in (stored, rx.load(tmp_path / "again.nc")):
        found = numbers(fit)
        for table, columns in fixture(f"version_{version}")[name].items():
            for column, expected in columns.items():
                assert_close(found[table][column], expected, rtol=1e-7)
        assert fit.formula in (str(fit) if name == "aov" else fit.report())
        assert len(fit.marginal_means().table)
        assert len(fit.explain())
