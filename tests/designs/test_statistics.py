import numpy as np
import pandas as pd
import pytest

from regressax.designs.data.source import InMemory
from regressax.designs.data.statistics import Numbers
from regressax.designs.data.table import Table
from tests.support import assert_close

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    "values",
    [
        RNG.lognormal(size=200_001),
        np.sort(RNG.normal(size=150_000)),
        RNG.integers(0, 3, 140_000) + 1e9,
        RNG.normal(size=1500),
    ],
)
def test_summaries_over_blocks_are_exact(values):
    source = InMemory(Table({"x": values}, pd.RangeIndex(len(values))))
    numbers = Numbers(source, lambda table: table.columns["x"], None, "Testing")
    points = [0, 1e-5, 0.25, 1 / 3, 0.5, 0.999, 1]
    assert_close(numbers.quantiles(points), np.quantile(values, points), rtol=1e-15)
    assert_close(
        [numbers.moments().mean, numbers.moments().sd], [values.mean(), values.std(ddof=1)]
    )
