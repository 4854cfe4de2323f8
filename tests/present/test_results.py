"""Tables print whole, and stay DataFrames."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import regressax as rx
from regressax.present.results import Results
from tests.support import assert_close, grouped

TABLE = pd.DataFrame(
    {
        "estimate": [1234.5678, -0.00004],
        "std_error": [12.3456, 0.123456],
        "df": [2.0, np.nan],
        "p_value": [3e-9, 0.25831],
    },
    pd.Index(["a", "<b>\n"], name="term"),
).rename_axis(columns="A <title>")


def test_digits_blanks_title_and_footnotes():
    assert repr(Results.of(TABLE, "A <note>.")).splitlines() == [
        "A <title>",
        "term   estimate  std_error  df  p_value",
        "a      1234.568     12.346   2  <0.0001",
        r"<b>\n     0.000      0.123       0.2583",
        "A <note>.",
    ]


def test_html_keeps_text_as_text():
    page = Results.of(TABLE, "A <note>.")._repr_html_()
    assert all(f"&lt;{word}&gt;" in page for word in ("title", "b", "note"))


@pytest.mark.parametrize("label", ["x", "long name " * 20, "語" * 70])
def test_wide_tables_fold_and_lose_nothing(label):
    numbers = 1000 + np.arange(40).reshape(2, 20)
    table = pd.DataFrame(numbers, [label, "y"], [f"column{i}" for i in range(20)])
    text = repr(Results.of(table, "word " * 50))
    assert max(len(line) + line.count("語") for line in text.splitlines()) <= 80
    assert all(str(number) in text for number in numbers.ravel())
    assert text.count("\ny ") == text.count("\n\n") + 1


def test_very_long_and_wide_tables_show_their_ends():
    text = repr(Results.of(pd.DataFrame(np.arange(10_000).reshape(100, 100))))
    assert text.endswith("9999\n[100 rows x 100 columns]")
    assert "5050" not in text


def test_tiny_and_huge_numbers_keep_their_digits():
    table = pd.DataFrame({"estimate": [1.234e20, 5.678e-9], "std_error": [1e19, 1.5e-9]})
    assert "5.678e-09" in repr(Results.of(table))
    assert "1.234e+20" in repr(Results.of(table))


OPERATIONS = [
    lambda t: t.T,
    lambda t: t.describe(),
    lambda t: t.reset_index(),
    lambda t: t.iloc[:0],
    lambda t: t.iloc[:, :0],
    lambda t: t.astype("Float64"),
    lambda t: t.isna(),
    lambda t: t.assign(lists=[[1], [2, 3]], when=pd.to_datetime(["2020-01-01", None])),
    lambda t: t.groupby("df").agg(["mean", "sum"]),
    lambda t: pd.concat({"one": t, "two": t}),
    lambda t: pd.concat([t, t], axis=1),
    lambda t: t.merge(t, on="df"),
    lambda t: t.melt(),
]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_pandas_operations_give_what_they_do_on_a_plain_frame(operation):
    result, expected = operation(Results.of(TABLE, "note")), operation(TABLE)
    pd.testing.assert_frame_equal(pd.DataFrame(result), expected)
    assert "<table" in result._repr_html_()
    assert repr(result)


def test_pickling_and_dask():
    assert pickle.loads(pickle.dumps(Results.of(TABLE, "note"))).footnotes == ("note",)
    fit = rx.lm("y ~ x", grouped())
    parts = dd.from_pandas(grouped(), npartitions=3)
    predicted = parts.map_partitions(lambda part: Results.of(fit.predict(part))).compute()
    assert_close(predicted, fit.predict(grouped()))
