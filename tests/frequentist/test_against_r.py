"""Fits against stats, car and sandwich, to 1e-8."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import regressax as rx
from tests.support import assert_close, fixture, unbalanced

R = fixture("least_squares")


@cache
def fit_of(index):
    return rx.lm(data=unbalanced(), **R["fits"][index]["call"])


def having(key):
    cases = [
        pytest.param(i, c, id=" ".join(c["call"].values()))
        for i, c in enumerate(R["fits"])
        if key in c
    ]
    return pytest.mark.parametrize(("index", "case"), cases)


@having("vcov")
def test_coefficients_and_fit_statistics(index, case):
    fit = fit_of(index)
    known = fit.tidy().estimate.notna()
    assert_close(fit.tidy().estimate, case["estimate"])
    assert_close(fit.vcov().loc[known, known], case["vcov"])
    assert_close(fit.tidy().std_error[known], np.sqrt(np.diag(case["vcov"])))
    assert_close(fit.glance()[list(case["glance"])], list(case["glance"].values()))


@having("anova2")
@pytest.mark.parametrize("kind", [1, 2, 3])
def test_anova(index, case, kind):
    table = fit_of(index).anova(kind).drop("Residuals")
    # R has no robust type I table, but its last row tests what type II's does.
    expected = case.get(f"anova{kind}") or {key: v[-1:] for key, v in case["anova2"].items()}
    if f"anova{kind}" not in case:
        table = table.tail(1)
    assert list(table.index) == expected["term"]
    for column in ("df", "sum_sq", "statistic", "p_value"):
        if expected[column]:
            assert_close(table[column], expected[column])


@having("prediction")
def test_intervals(index, case):
    fit, new = fit_of(index), pd.DataFrame(R["new"]).assign(w=1, w0=1)
    assert_close(fit.tidy(0.9)[["lower", "upper"]], case["confint"])
    for interval in ("mean", "prediction"):
        assert_close(
            fit.predict(new, interval, level=0.9)[["estimate", "lower", "upper"]], case[interval]
        )


@having("augment")
def test_diagnostics(index, case):
    assert_close(fit_of(index).augment().loc[case["rows"]], pd.DataFrame(case["augment"]))


@having("vif")
def test_variance_inflation(index, case):
    assert_close(fit_of(index).vif().vif, case["vif"])


@having("printed")
def test_the_summary_reads_as_rs_does(index, case):
    def words(lines):
        start = next(i for i, line in enumerate(lines) if line.endswith("Residuals:"))
        text = " ".join(lines[start:]).split("Factors:")[0]
        return text.replace("\u2018", "'").replace("\u2019", "'").replace("< ", "<").split()

    assert words(str(fit_of(index)).splitlines()) == words(case["printed"])


def test_nested_fits():
    table = rx.anova(*(rx.lm(formula, unbalanced()) for formula in R["nested"]["formulas"]))
    assert_close(table, pd.DataFrame(R["nested"]["table"]))


def test_hypotheses_and_standardised_coefficients():
    fit, expected = rx.lm("y ~ x * a + g", unbalanced()), R["hypotheses"]
    assert_close(
        fit.hypothesis("exp(x) / glo = 0").table.iloc[0][["estimate", "std_error"]],
        expected["delta"],
    )
    both = fit.hypothesis(["x + x:aq = 0.5", "glo = gmid"])
    assert_close(both.table.p_value[0], expected["linear"])
    assert_close(both.joint_test()[["statistic", "p_value"]], expected["joint"])
    sides = fit.hypothesis(["x + x:aq > 0.5", "-x:aq > x - 0.5"]).table.p_value
    assert_close(sorted(sides), [expected["linear"] / 2, 1 - expected["linear"] / 2])
    assert_close(fit.standardized()[["estimate", "std_error"]], expected["standardized"])


@pytest.mark.parametrize("case", R["t_tests"], ids=lambda case: case["formula"])
def test_t_tests(case):
    test = rx.t_test(case["formula"], unbalanced(), **case["options"])
    assert_close([test.statistic, test.df, test.p_value], case["numbers"])
    assert_close([test.lower, test.upper], case["interval"])
    assert_close(test.means, case["means"])
