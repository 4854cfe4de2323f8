"""Data as people really have it. Expected values are R's."""

import datetime
import decimal
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import regressax as rx
from regressax.designs.data.values import collation_key
from tests.support import assert_close, assert_printed, grouped, toy

X, A = toy().x, toy().a
LINE = [1.233083, 1.436090]


def coefficients(formula, data, **options):
    return rx.lm(formula, data, **options).tidy().estimate


def gap(values, row):
    return values.astype(float).mask(values.index == row)


@pytest.mark.parametrize(
    ("formula", "changes", "expected"),
    [
        (
            "y ~ g",
            {"g": toy().g.cat.set_categories(["none", "lo", "mid", "hi"])},
            [7.66667, 2, -2.16667],
        ),
        ("y ~ g", {"g": toy().g.cat.as_ordered()}, [7.61111, -1.53206, -2.51753]),
        ("y ~ a:b", {}, [9, -5.5, 0, 1, np.nan]),
        ("y ~ I(x^2)", {}, [3.963561, 0.141591]),
        ("y ~ I(x * x / 100)", {"x": (10 * X).astype("int8")}, [3.963561, 0.141591]),
        (
            "y ~ x:z",
            {"x": (10 * X).astype("int8"), "z": (10 * X).astype("uint8")},
            [3.963561, 0.00141591],
        ),
        ("y ~ x + -1", {}, [1.64253]),
        ("y ~ 0 + a + 1", {}, [6.75, 2.25]),
        ("y ~ x", {"x": gap(X, 1).astype("Int64")}, [0.785714, 1.5]),
        ("I(y > 6) ~ x", {}, [-0.105263, 0.157895]),
        ("y ~ t", {"t": X > 4}, [5, 5.75]),
        ("y ~ t", {"t": (X > 4).astype("boolean")}, [5, 5.75]),
        ("y ~ t", {"t": (X > 4).astype(object)}, [5, 5.75]),
        ("y ~ t", {"t": (X > 4).astype("bool[pyarrow]")}, [5, 5.75]),
        ("y ~ scale(x)", {}, [7.875, 3.83331]),
        ("y ~ scale(x)", {"x": gap(X, 1)}, [8.28571, 3.96863]),
        ("y ~ scale(x)", {"y": gap(toy().y, 7)}, [7.66071, 3.43192]),
        ("y ~ class + lambda - lambda", {"class": X, "lambda": A}, LINE),
        ("y ~ th", {"tʰ": A, "th": X}, LINE),
        ("y ~ tʰ", {"tʰ": A, "th": X}, [6.75, 2.25]),
        ("y ~ dur\u00e9e", {"dure\u0301e": X}, LINE),
        ("y ~ a", {"a": ["p"] * 3 + ["\u0161", "s\u030c"] * 2 + ["p"]}, [6.75, 2.25]),
    ],
)
def test_coefficients(formula, changes, expected):
    assert_printed(coefficients(formula, toy(**changes)), expected)


def test_awkward_names():
    data = {"RT (ms)": toy().y, "log.freq": X, "C": A, "µV": X**2}
    found = coefficients("`RT (ms)` ~ log.freq + C + µV", data)
    assert list(found.index) == ["(Intercept)", "log.freq", "Cq", "µV"]
    assert_printed(found, [3.952381, -0.309524, 1.5, 0.166667])


@pytest.mark.parametrize(
    "x",
    [
        X.astype(t)
        for t in ("uint8", "float16", "float32", ">f8", "Int8", "Float64", "int64[pyarrow]", object)
    ]
    + [
        X.map(decimal.Decimal),
        X.astype(pd.SparseDtype(float)),
        X.astype(pd.ArrowDtype(pa.decimal128(22, 2))),
    ],
    ids=lambda x: str(x.dtype),
)
def test_numeric_dtypes(x):
    assert_printed(coefficients("y ~ x", toy(x=x)), LINE)


@pytest.mark.parametrize(
    "data",
    [
        toy(a=A.astype(t))
        for t in (object, "string", "string[pyarrow]", "category", pd.ArrowDtype(pa.string()))
    ]
    + [
        toy(a=pd.arrays.ArrowExtensionArray(pa.array(list(A)).dictionary_encode())),
        toy(a=A.map(str.encode)),
        pl.DataFrame({"y": list(toy().y), "a": pl.Series(list(A), dtype=pl.Enum(["p", "q"]))}),
        pl.DataFrame({"y": list(toy().y), "a": pl.Series(list(A), dtype=pl.Categorical)}),
        pl.from_pandas(toy()),
        pa.Table.from_pandas(toy()),
        toy().to_dict("list"),
        toy().to_dict("records"),
        toy().set_axis([0] * 8),
        toy().set_index(["b", "x"]),
    ],
    ids=lambda data: type(data).__name__,
)
def test_tables_and_text_dtypes(data):
    assert_printed(coefficients("y ~ a", data), [6.75, 2.25])


def test_a_polars_enum_keeps_its_order_and_is_a_plain_factor():
    g = pl.Series(list(toy().g), dtype=pl.Enum(["lo", "mid", "hi"]))
    assert rx.design("~ g", pl.DataFrame({"g": g})).columns == ["(Intercept)", "gmid", "ghi"]


def test_dropped_rows_are_counted_with_a_repeated_index():
    fit = rx.lm("y ~ x", toy(x=gap(X, 1)).set_axis([7] * 8))
    assert fit.nobs == 7
    assert "(1 observation deleted due to missingness)" in str(fit)


def test_long_integer_ids_stay_distinct():
    assert len(rx.design("~ factor(id)", {"id": [2**60, 2**60 + 1, 2**60 + 2]}).columns) == 3


def test_levels_sort_as_in_an_english_locale():
    order = ["_x", "1", "10", "2", "a", "A", "a b", "ab", "e", "E", "é", "f", "ø", "p", "Z"]
    assert sorted(order, key=collation_key) == order


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        ("y ~ x", {"x": [f"{v},5" for v in X]}, r"x is text.*'1,5'.*convert.*factor\(x\)"),
        ("y ~ x", {"x": [f"{v}%" for v in X]}, r"'1%'.*factor\(x\)"),
        ("y ~ x", {"x": ["1", "n/a", *"345679"]}, "'n/a'"),
        ("y ~ x", {"x": [1, ".", 3, 4, 5, 6, 7, 9]}, r"'\.'"),
        ("y ~ x", {"x": [f"$1,{v}00" for v in X]}, "looks like numbers"),
        ("y ~ log(x)", {"x": X.astype(str)}, r"x holds text.*factor\(x\)"),
        ("y ~ x", {"x": pd.to_datetime(X, unit="D")}, "dates or times.*dt.days"),
        ("y ~ x", {"x": [datetime.date(2020, 1, v) for v in X]}, "dates or times"),
        ("y ~ x", {"x": pd.to_timedelta(X, unit="s")}, "total_seconds"),
        ("y ~ x", {"x": X + 1j}, "not real"),
        ("y ~ x", {"x": [[v] for v in X]}, "not real"),
        ("y ~ scale(x)", {"x": 0.1}, r"scale\(x\).*do not vary"),
        ("y ~ a", {"a": "p"}, "a has only the level 'p'"),
        ("y ~ log(x - 1)", {}, r"log\(x - 1\) is infinite or undefined in 1 row\b"),
        ("y ~ scale(sqrt(x - 3))", {}, r"sqrt\(x - 3\).* 2 rows"),
        ("y ~ I(log(x - 3) > 0)", {}, "2 rows"),
        ("y ~ x", {"x": X.replace(2, np.inf)}, "x is infinite"),
        ("y ~ x", {"x": np.nan}, "None of the 8 rows.*x in 8"),
        ("y ~ scale(x)", {"x": None}, "x"),
        ("a ~ x", {}, "a holds text"),
        ("y ~ poly(x, 8)", {}, "distinct values"),
        ("y ~ poly(x, y)", {}, "must be a constant"),
        ("y ~ print(x)", {}, "Unknown function: 'print'"),
        ('y ~ __import__("os")', {}, "Unknown function"),
        ("y ~ sqr(x)", {}, "Did you mean 'sqrt'"),
        ("y ~ X", {}, "Did you mean 'x'"),
        ("y ~ scale(x, centre = 1)", {}, "Did you mean 'center'"),
        ("y ~ relevel(g, 'mdi')", {}, "Did you mean 'mid'"),
        ("y ~ factor(g, levels = c('lo', 'mdi', 'hi'))", {}, "Did you mean 'mid'"),
        ("~ x", {}, "no response"),
    ],
)
def test_errors_name_the_cause(formula, changes, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.lm(formula, toy(**changes))


def test_other_bad_tables():
    with pytest.raises(rx.RegressaxError, match="2 columns named 'x'"):
        rx.lm("y ~ x", toy().rename(columns={"a": "x"}))
    with pytest.raises(rx.RegressaxError, match="no rows"):
        rx.lm("y ~ x + a", toy().iloc[:0])
    with pytest.raises(rx.RegressaxError, match="equally long"):
        rx.lm("y ~ x", {"y": [1, 2], "x": [1]})
    with pytest.raises(rx.RegressaxError, match="sep=';'"):
        rx.lm("y ~ x", pd.read_csv(io.StringIO(toy().to_csv(sep=";"))))


def test_a_row_of_units_is_named_though_it_is_incomplete():
    data = pd.read_csv(io.StringIO("y,a\nms,\n1,p\n2,p\n3,q\n5,q\n"))
    with pytest.raises(rx.RegressaxError, match="such as 'ms'"):
        rx.lm("y ~ a", data)


def test_an_id_column_is_refused_before_its_columns_exist():
    data = {
        "y": np.zeros(100_000),
        "id": [f"s{i}" for i in range(100_000)],
        "k": np.arange(100_000) % 100,
    }
    with pytest.raises(rx.RegressaxError, match=r"id has at least .* levels.*5,000 columns"):
        rx.lm("y ~ id", data)
    with pytest.raises(rx.RegressaxError, match="5,000 columns"):
        rx.lm("y ~ factor(k):factor(-k):factor(k + 1)", data)


@pytest.mark.parametrize(
    ("stray", "shown"),
    [
        ("P", "'p', 'P'"),
        ("p.", "'p', 'p.'"),
        ("\uff50", "'p', '\uff50'"),
        ("p\u200b", "stray marks"),
        ("", "blank level ''"),
    ],
)
def test_lookalike_levels_stay_apart_with_a_warning(stray, shown):
    with pytest.warns(rx.RegressaxWarning, match=shown):
        assert len(rx.design("y ~ a", toy(a=[*"pppqqqq", stray])).columns) == 3


def test_a_bare_power_is_the_variable_and_says_so():
    with pytest.warns(rx.RegressaxWarning, match=r"I\(x\^2\)") as caught:
        assert_printed(coefficients("y ~ x^2", toy()), LINE)
    assert caught[0].filename == __file__


def test_an_undefined_value_that_is_never_used_is_no_error():
    built = rx.design("y ~ ifelse(x > 3, log(x - 3), NA)", toy())
    assert_close(built.X[:, 1], np.log([1, 2, 3, 4, 6]))


@pytest.mark.parametrize("repeats", [1, 30_000])
def test_a_fit_and_its_data_never_change_each_other(repeats):
    data = pd.concat([toy(x=X / 1)] * repeats, ignore_index=True)
    before = data.copy()
    fit = rx.lm("y ~ x + g", data)
    pd.testing.assert_frame_equal(data, before)
    data.loc[0, ["x", "y"]] = 1000
    data["x"] *= 2
    assert_close(fit.augment().residual, rx.lm("y ~ x + g", before).augment().residual)


def test_prediction_uses_what_was_learned():
    assert_printed(
        rx.lm("y ~ x", toy()).predict({"x": [1, None, 3]}).estimate, [2.66917, np.nan, 5.54135]
    )
    assert rx.lm("y ~ scale(x)", toy()).predict({"x": 10}).estimate[0] == pytest.approx(
        15.594, abs=5e-4
    )
    nested = rx.lm("y ~ I(scale(x)^2)", toy()).predict({"x": [10, 11, 13]})
    assert_printed(nested.estimate, [12.43975, 14.80712, 20.75073])


def test_prediction_refuses_what_it_has_not_seen():
    fit = rx.lm("y ~ g + x", toy())
    with pytest.raises(rx.RegressaxError, match="level of g: 'zz'"):
        fit.predict({"g": ["zz"], "x": [1]})
    with pytest.raises(rx.RegressaxError, match="'x' held numbers"):
        fit.predict({"g": ["lo"], "x": ["1,5"]})
    assert fit.predict(toy().iloc[:0]).empty


@pytest.mark.parametrize("first", [10**18, -(10**18), 10**19])
@pytest.mark.parametrize(
    "table",
    [
        dict,
        lambda columns: pd.DataFrame({name: pd.array(v) for name, v in columns.items()}),
        lambda columns: pl.DataFrame(columns, schema_overrides={"id": pl.Int128}),
        pl.DataFrame,
        lambda columns: pl.DataFrame(columns).to_arrow(),
    ],
)
def test_long_ids_with_a_gap_stay_distinct(first, table):
    short = grouped().assign(id=lambda data: pd.factorize(data.s)[0])
    ids = [None, *(first + int(i) for i in short.id[1:])]
    data = table({"y": list(short.y), "x": list(short.x), "id": ids})
    fit = rx.lm("y ~ factor(id)", data)
    assert fit.codings["factor(id)"].levels == tuple(str(first + i) for i in range(12))
    assert_close(pickle.loads(pickle.dumps(fit)).update().tidy(), fit.tidy())
    assert_close(fit.predict(data).estimate[1:], short[1:].groupby("id").y.transform("mean"))
    clustered = [rx.lm("y ~ x", rows, cluster="id").tidy() for rows in (data, short[1:])]
    assert_close(*clustered)


def test_ids_that_floats_have_rounded_are_refused():
    with pytest.raises(rx.RegressaxError, match=r"as floats.*Int64"):
        rx.lm("y ~ x", toy(id=1e18 + 100 * X), cluster="id")
    assert len(rx.design("~ factor(dose)", {"dose": [1e16, 2.5e17]}).columns) == 2


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_outer_spaces_do_not_count(dtype):
    spaced = pd.Series(["p", "p ", "p\xa0", " q", "q", "\tq", "q", "p"], dtype=dtype)
    fit = rx.lm("y ~ a", {" y": toy().y, "a ": spaced})
    assert list(fit.tidy().index) == ["(Intercept)", "aq"]
    assert_close(fit.predict({" a": ["p ", " q"]}).estimate, [6.75, 9])
    assert_close(fit.marginal_means("a", at={"a": " q"}).table.estimate, [9])
    flipped = coefficients("y ~ a", toy(a=spaced), contrasts={"a": rx.Treatment("q ")})
    assert_close(flipped, [9, -2.25])


def test_levels_that_were_saved_with_spaces_still_predict():
    saved = rx.design("~ a", toy()).recipe.to_json().replace('"q"', '"q "')
    assert rx.Recipe.from_json(saved).build({"a": ["q ", "q", "p"]})[:, 1].tolist() == [1, 1, 0]


@pytest.mark.parametrize("dtype", ["Int64", "UInt8", "Float64", "int64[pyarrow]", "null[pyarrow]"])
def test_empty_columns(dtype):
    fit = rx.lm("y ~ x", toy())
    assert fit.predict(pd.DataFrame({"x": pd.Series([], dtype=dtype)})).empty
    assert fit.predict(pd.DataFrame({"x": pd.Series([None], dtype=dtype)})).estimate.isna().all()


def test_polars_columns_that_arrow_lacks():
    data = pl.from_pandas(toy()).with_columns(
        pl.col("x").cast(pl.Int128), unused=pl.Series([[2**100]] * 8, dtype=pl.List(pl.Int128))
    )
    assert_printed(coefficients("y ~ x", data), LINE)


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda a: np.put(a, 12_345, 7),
        lambda a: np.negative(a, out=a),
        np.random.default_rng(0).shuffle,
    ],
)
def test_writing_to_a_shared_array_never_changes_a_fit(overwrite):
    values = np.random.default_rng(0).normal(size=(204_950, 2))
    data = pd.DataFrame(values, columns=["y", "x"], copy=False)
    used, unused = rx.lm("y ~ x", data), rx.lm("y ~ x", data)
    residuals = used.augment().residual
    overwrite(values)
    assert_close(used.augment().residual, residuals)
    for needs_rows in (unused.augment, unused.predict, lambda: pickle.dumps(unused)):
        with pytest.raises(rx.RegressaxError, match="overwritten"):
            needs_rows()


def test_a_dot_goes_by_names_without_their_outer_spaces():
    data = {" y": toy().y, " x": X}
    assert list(coefficients("y ~ .", data).index) == ["(Intercept)", "x"]
    assert_printed(coefficients("` y` ~ .", data), LINE)


def test_long_ids_may_have_gaps_in_new_data_only():
    fit = rx.lm("y ~ factor(id)", toy(id=10**18 + (A == "q")))
    assert_close(fit.predict({"id": [10**18 + 1, None]}).estimate, [9, np.nan])


def test_ordered_levels_that_were_saved_with_spaces_still_compare():
    built = rx.design("~ a + I(a == 'q')", toy(a=pd.Categorical(A, ordered=True)))
    saved = built.recipe.to_json().replace('"q"', '"q "')
    assert_close(rx.Recipe.from_json(saved).build(toy()), built.X)


def test_a_polars_column_that_is_not_used_is_never_converted(monkeypatch):
    from regressax.designs.data import data_frames

    converted, convert = set(), data_frames._from_polars
    monkeypatch.setattr(data_frames, "_from_polars", lambda c: converted.add(c.name) or convert(c))
    data = pl.DataFrame(toy()[["y", "x", "a"]].to_dict("list") | {"words": [["a", "b"]] * 8})
    fit = rx.lm("y ~ a", data).update("y ~ x")
    assert_printed(fit.coef, [1.233083, 1.436090])
    assert len(fit.predict(data)) == 8
    assert converted == {"y", "x", "a"}
    with pytest.raises(rx.RegressaxError, match="'words' holds values such as"):
        rx.lm("y ~ words", data)
    with pytest.raises(rx.RegressaxError, match=r"collect\(\)"):
        rx.lm("y ~ x", data.lazy())


@pytest.mark.parametrize("ids", [("1", "1.0"), ("S1", "S01"), ("p7", "P007"), ("S1", "NA")])
def test_ids_that_look_alike_or_missing_get_a_warning(ids):
    data = toy(s=[*ids, "S2", "S3"] * 2)
    with pytest.warns(rx.RegressaxWarning, match=repr(ids[1])):
        rx.lmer("y ~ (1 | s)", data)


def test_ids_that_differ_in_value_get_none(recwarn):
    rx.lmer("y ~ (1 | s)", toy(s=["S1", "S10", "1.1", "1.01"] * 2))
    assert not recwarn.list


def test_huge_group_terms_and_ratings_are_refused_at_once():
    rows = np.arange(6000)
    data = {"y": rows % 3000, "x": np.sin(rows), "g": rows % 300, "h": rows // 600}
    with pytest.raises(rx.RegressaxError, match=r"45,150 standard deviations.*\(1 \| h:g\)"):
        rx.lmer("y ~ (factor(g) | h)", data)
    with pytest.raises(rx.RegressaxError, match="at most 500 categories"):
        rx.glm("y ~ x", data, family="cumulative")
