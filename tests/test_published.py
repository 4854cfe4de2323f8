"""Results printed in five statistics lectures, and NIST's certified values."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import regressax as rx
from regressax.frequentist.checks.diagnostics import residual_quartiles
from tests.support import REFERENCE, assert_close, needs_reference, reference

pytestmark = needs_reference
CASES = {case["id"]: case for case in reference("published.json", [])}
NIST = reference("nist/certified.json", {})
COLUMNS = {
    "t": "statistic",
    "f": "statistic",
    "p": "p_value",
    "est_error": "std_error",
    "ci_lower": "lower",
    "ci_upper": "upper",
}


def of_kind(kind):
    return pytest.mark.parametrize(
        "name", [name for name, case in CASES.items() if case["kind"] == kind] or [None]
    )


def arguments(case):
    data = pd.read_csv(Path(REFERENCE, case["data"]))
    data = data.query(case["subset"]) if case["subset"] else data
    data = data.astype(
        {name: pd.CategoricalDtype(levels) for name, levels in case.get("levels", {}).items()}
    )
    contrasts = {}
    for name, coding in case.get("contrasts", {}).items():
        weights = {str(i + 1): row for i, row in enumerate(coding.get("weights", []))}
        options = {
            "sum": "sum",
            "treatment": rx.Treatment(coding.get("base")),
            "hypothesis": rx.Hypotheses(weights),
        }
        contrasts[name] = options[coding["type"]]
    return {"formula": case["formula"], "data": data} | (
        {"contrasts": contrasts} if contrasts else {}
    )


def check(case, field, term, printed, value, units=0.5):
    """Within some units of the last printed digit, or equal to the exact value of an exception."""
    for exception in case.get("exceptions", []):
        if (exception["field"], exception.get("term")) == (field, term) and case["kind"] != "brm":
            assert value == pytest.approx(float(exception["exact"]), rel=1e-8, abs=1e-14)
            return
    if printed.startswith("<"):
        assert value < float(printed[1:])
        return
    unit = 10.0 ** Decimal(printed).as_tuple().exponent
    if field == "p" and "p_decimals" in case:
        unit = 10.0 ** -case["p_decimals"]
    assert abs(value - float(printed)) <= units * unit * (1 + 1e-9), (field, term, printed, value)


def check_rows(case, rows, table, units=0.5):
    for row in rows:
        for field in set(row) - {"term", "printed_term", "rhat", "bulk_ess", "tail_ess"}:
            check(
                case,
                field,
                row["term"],
                row[field],
                table.loc[row["term"], COLUMNS.get(field, field)],
                units,
            )


@of_kind("lm")
def test_lm(name):
    case = CASES[name]
    fit, printed = rx.lm(**arguments(case)), dict(case["printed"])
    assert fit.nobs == case["n"]
    # One lecture gave R a number of levels, not their names, so R numbered its columns.
    numbered = {"methodread": "method1", "methodsummarise": "method3"} if "base2" in name else {}
    check_rows(case, printed.pop("coefficients", []), fit.tidy().rename(numbered))
    for (field, text), value in zip(
        printed.pop("residuals", {}).items(), residual_quartiles(fit._model), strict=False
    ):
        check(case, f"residuals.{field}", None, text, value)
    names = {"f": "f_statistic", "f_df1": "df_model", "f_df2": "df_residual", "f_p": "p_value"}
    for field, text in printed.items():
        check(case, field, None, text, fit.glance()[names.get(field, field)])


@of_kind("lm")
def test_float32_keeps_five_digits(name):
    double, single = (
        rx.lm(**arguments(CASES[name]), precision=p).tidy() for p in ("float64", "float32")
    )
    assert_close(single.std_error, double.std_error, rtol=1e-5)
    zero = double.estimate.abs() < 1e-9 * double.std_error  # the mean of something centred
    assert_close(single.estimate[~zero], double.estimate[~zero], rtol=1e-5)
    assert (single.estimate.abs() < 1e-5 * double.std_error)[zero].all()


@of_kind("anova")
def test_anova(name):
    case = CASES[name]
    check_rows(case, case["printed"]["anova"], rx.lm(**arguments(case)).anova(1))


@of_kind("t_test")
def test_t_test(name):
    case = CASES[name]
    test, printed = rx.t_test(**arguments(case), var_equal=case["var_equal"]), dict(case["printed"])
    for level, text in printed.pop("means").items():
        check(case, "means", level, text, test.means[level])
    for field, text in printed.items():
        check(case, field, None, text, getattr(test, COLUMNS.get(field, field)))


@of_kind("brm")
def test_brm(name):
    case = CASES[name]
    post, printed, saved = rx.brm(**arguments(case), seed=1), case["printed"], case["saved_fit"]
    table = post.tidy().rename({"Intercept": "(Intercept)"})
    assert post.nobs == int(printed["n"])
    check_rows(
        case, [*printed["coefficients"], {"term": "sigma", **printed["sigma"]}], table, units=1
    )
    assert dict(post.prior_summary()[["key", "prior"]].to_numpy()) == saved["priors"]
    # Four standard errors of the difference between two runs of about 3,000 effective draws.
    for row in saved["summary"]:
        for field, spread in {
            "estimate": 1,
            "est_error": 1,
            "ci_lower": 2.7,
            "ci_upper": 2.7,
        }.items():
            gap = table.loc[row["term"], COLUMNS.get(field, field)] - float(row[field])
            assert abs(gap) < 4 * spread * float(row["est_error"]) * (2 / 3000) ** 0.5


def test_intervals_derived_from_a_posterior():
    case, at = CASES["qml_rate_by_vowel"], {"speech_rate_c": 0}
    post = rx.brm(**arguments(case), seed=1)
    durations = post.marginal_means("vowel", at=at, scale="original")
    found = [
        durations.table.iloc[0],
        post.marginal_means("vowel", at=at).table.iloc[1],
        durations.table.iloc[1],
        post.hypothesis("-(speech_rate_c + speech_rate_c:vowelo) = 0").table.iloc[0],
    ]
    for row, printed in zip(found, case["printed"]["derived_95_intervals"], strict=False):
        for field in ("ci_lower", "ci_upper"):
            check(case, field, None, printed[field], row[COLUMNS[field]], units=1)
    # The lecture's last interval is a known Monte Carlo outlier; its exact value is quoted.
    assert_close(durations.pairwise().table.iloc[0][["lower", "upper"]], [0.98, 7.76], atol=0.3)
    exact = rx.lm(**arguments(case)).marginal_means("vowel", at=at, scale="original").pairwise()
    assert_close(exact.table.iloc[0][["lower", "upper"]], [0.98, 7.76], atol=0.005)


@pytest.mark.filterwarnings("ignore:The fit is perfect")
@pytest.mark.parametrize("name", list(NIST) or [None])
def test_nist(name):
    case = NIST[name]
    fit = rx.lm(case["formula"], pd.read_csv(Path(REFERENCE, "nist", case["data"])))
    if case["kind"] == "anova":
        # SmLs07's responses have 13 leading digits in common, so a double holds only 4 of theirs.
        assert_close(
            fit.anova().statistic.iloc[0],
            case["anova"]["between"]["f"],
            rtol=1e-3 if name == "SmLs07" else 1e-9,
        )
        return
    certified = pd.DataFrame(case["coefficients"])
    assert_close(
        fit.tidy().estimate, certified.estimate, rtol=1e-5 if name == "Wampler5" else 1e-6, atol=0
    )
    assert_close(
        fit.tidy().std_error,
        certified.std_error,
        rtol=1e-6,
        atol=1e-9 * (float(case["sigma"]) == 0),
    )
    assert np.isclose(fit.glance().r_squared, float(case["r_squared"]), rtol=1e-7)
