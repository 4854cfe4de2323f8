"""`cor_test` against R's `cor.test`, and against least squares."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from tests.support import assert_close, fixture, said

R = fixture("repeated")
DATA = pd.DataFrame(R["pairs"])


@pytest.mark.parametrize(
    "case", R["correlations"], ids=lambda c: " ".join(map(str, [*c.values()][:4]))
)
def test_against_r(case):
    found = rx.cor_test(
        f"~ x + {case['other']}",
        DATA[: case["rows"]],
        case["method"],
        alternative=case["alternative"],
    ).tidy()
    for column in found.columns.intersection(list(case)):
        assert_close(found[column], case[column], rtol=1e-7)


def test_a_matrix_drops_missing_values_by_pair_and_adjusts_by_holms_method():
    data = DATA.assign(y=DATA.y.mask(DATA.index < 5), z=DATA.z.mask(DATA.index % 10 == 0))
    test = rx.cor_test("~ x + y + z", data)
    table = test.tidy()
    assert table.n.tolist() == [55, 54, 50]
    assert_close(test.matrix, data[["x", "y", "z"]].corr())
    raw = np.array(
        [stats.pearsonr(*data[[a, b]].dropna().to_numpy().T).pvalue for a, b in ("xy", "xz", "yz")]
    )
    assert_close(np.sort(table.p_value), np.maximum.accumulate(np.sort(raw) * [3, 2, 1]))
    assert len(rx.cor_test("~ .", data).tidy()) == 6
    assert_close(rx.cor_test("x ~ y + z", data).tidy().estimate, table.estimate[:2])


def test_a_partial_correlation_has_its_coefficients_test():
    data = DATA.assign(g=list("abc") * 20)
    row = rx.cor_test("~ x + y | z + g", data).tidy().iloc[0]
    slope = rx.lm("y ~ x + z + g", data).tidy().loc["x"]
    assert_close([row.statistic, row.p_value, row.df], [slope.statistic, slope.p_value, 55])
    ranked = rx.cor_test("~ x + y | z", data, "spearman").tidy().estimate
    inverse = np.linalg.inv(data[["x", "y", "z"]].corr("spearman"))
    assert_close(ranked, -inverse[0, 1] / np.sqrt(inverse[0, 0] * inverse[1, 1]))


def test_ordered_factors_truth_values_and_far_offsets():
    data = DATA.assign(level=pd.cut(DATA.y, 4), big=DATA.y > 0, far=1e9 + DATA.y)
    ranked = rx.cor_test("~ x + level", data, "kendall").tidy().estimate
    assert_close(ranked, stats.kendalltau(data.x, data.level.cat.codes).statistic)
    found = rx.cor_test("x ~ big + far", data).tidy().estimate
    assert_close(found, data[["big", "y"]].corrwith(data.x), rtol=1e-6)


def test_words_tables_and_plots(tmp_path):
    r = stats.pearsonr(DATA.x, DATA.y).statistic
    pair, several = rx.cor_test("~ x + y", DATA), rx.cor_test("~ x + y + z", DATA, "spearman")
    assert (
        f"correlation of x and y was r(58) = {r:.2f}, 95% CI [".replace("0.", ".") in pair.report()
    )
    assert "adjusted by Holm's method for 3 tests" in said(several)
    assert pair.plot().get_xlabel() == "x"
    assert len(several.plot().texts) == 3
    rx.export(several, tmp_path / "matrix.md", labels={"z": "Zed"})
    (row,) = (
        line for line in (tmp_path / "matrix.md").read_text("utf-8").splitlines() if "Zed" in line
    )
    cells = [cell.strip() for cell in row.split("|")[1:-1]]
    rho = f"{stats.spearmanr(DATA.x, DATA.z).statistic:.2f}"[1:]
    assert cells[:4] == ["3. Zed", f"{DATA.z.mean():.2f}", f"{DATA.z.std():.2f}", f"{rho}***"]
    rx.export(pair, tmp_path / "pair.tex")


@pytest.mark.parametrize(
    ("formula", "method", "message"),
    [
        ("~ x", "pearson", "needs two variables"),
        ("~ x * y", "pearson", "plain variables"),
        ("~ x + g", "spearman", "holds categories"),
        ("~ x + I(0 * y)", "pearson", "in which both vary"),
        ("~ x + y | y", "pearson", "beyond anything that is taken out"),
        ("~ x + y | z", "kendall", "has no test"),
    ],
)
def test_refusals(formula, method, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.cor_test(formula, DATA.assign(g=list("abc") * 20), method)
