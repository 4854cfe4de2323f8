"""Exported tables, read back from each format, and fits side by side."""

import html
import pickle
import re
from functools import cache

import docx
import numpy as np
import pandas as pd
import pytest

import regressax as rx
from tests.support import grouped

M = grouped()
HOSTILE = r"<b>\input{x} 5% & $a_$ | *b* [c](d)"


@cache
def mixed():
    return rx.lmer("y ~ x + arm + (1 + x | s)", M)


@pytest.fixture
def exported(tmp_path):
    """The rows of a Word table by their first cell, with the text around it under None."""

    def export(result, **options):
        rx.export(result, tmp_path / "table.docx", **options)
        document = docx.Document(tmp_path / "table.docx")
        rows = [[cell.text for cell in row.cells] for row in document.tables[0].rows]
        plain = [[" ".join(c.replace("\N{MINUS SIGN}", "-").split()) for c in row] for row in rows]
        around = " ".join(paragraph.text for paragraph in document.paragraphs)
        return {first: rest for first, *rest in plain} | {None: around}

    return export


def test_a_fit_has_rs_numbers(exported):
    rows = exported(rx.lm("y ~ cut(x, 3)", M), digits=5, show=[], caption="Bins", notes="Ours.")
    assert [rows[name] for name in ("Intercept", "x: (1.67,3.33]", "x: (3.33,5]")] == [
        ["11.65292"],
        ["1.04667"],
        ["2.19542"],
    ]
    assert rows["Observations"] == ["72"]
    assert re.fullmatch("Bins Note. The response is y.*Ours.", rows[None])


def test_a_mixed_fit_has_its_groups_and_statistics(exported):
    rows, arm = exported(mixed(), level=0.9), mixed().tidy(0.9).loc["armt"]
    assert rows["Term"] == ["Estimate", "SE", "90% CI", "t", "df", "p"]
    assert rows["arm: t"][:3] == [
        f"{arm.estimate:.2f}",
        f"{arm.std_error:.2f}",
        f"[{arm.lower:.2f}, {arm.upper:.2f}]",
    ]
    assert rows["arm: t"][-1] == f"{arm.p_value:.3f}"[1:]
    assert rows["Intercept"][-1] == "< .001"
    names = ["s: SD of Intercept", "s: SD of x", "s: correlation of Intercept and x"]
    assert [rows[name][0] for name in names] == [f"{v:.2f}" for v in mixed().varcorr().estimate]
    assert rows["Residual SD"][0] == f"{mixed().glance().sigma:.2f}"
    assert rows["Levels of s"][0] == "12"
    assert "Reference levels: arm = c." in rows[None]


def test_labels_follow_the_design_and_can_be_changed(exported):
    fit = rx.lm("y ~ C(f, sum) + ordered(school) + poly(k, 2) + arm * I(x > 2) + log(t)", M)
    labels = {"arm": "Arm", "t": "Time", "log(t)": "Log time", "f": "Form", "SE": "Error"}
    rows = exported(fit, labels=labels | {"C(f, sum)2": "Second"}, show="se")
    assert rows["Term"] == ["Estimate", "Error"]
    expected = {"Form: a vs. mean", "Second", "school: linear", "k: degree 2", "Log time", "x > 2"}
    assert expected <= set(rows)
    with pytest.raises(rx.RegressaxError, match=r"'armm'\. Did you mean 'arm'"):
        exported(fit, labels={"armm": "Arm"})


def test_other_results(exported):
    fit = rx.lm("y ~ f * arm", M)
    anova = exported(fit.anova(3))
    assert anova["Term"][:5] == ["df", "SS", "MS", "F", "p"]
    assert anova["f \N{MULTIPLICATION SIGN} arm"][3] == f"{fit.anova(3).statistic.iloc[2]:.2f}"
    assert anova["Residuals"][3:5] == ["", ""]
    assert exported(rx.glm("k ~ f", M, "poisson", tests="asymptotic").anova())["Term"][-2] == "χ²"
    means = exported(rx.lm("y ~ f", M).marginal_means("f").pairwise(), labels={"a": "A"}, level=0.8)
    assert means["A - b"][0] == f"{M.y[M.f == 'a'].mean() - M.y[M.f == 'b'].mean():.2f}"
    assert re.search("80% confidence.*Tukey", means[None])
    assert exported(rx.t_test("y ~ 1", M))["y"][0] == f"{M.y.mean():.2f}"
    assert "100 bootstrap refits" in exported(fit.bootstrap(100, seed=1))[None]
    assert "heteroskedasticity-consistent (HC3)" in exported(fit.update(vcov="HC3"))[None]
    assert "Threshold: low | mid" in exported(rx.glm("r ~ x", M, "cumulative"))
    assert exported(pd.DataFrame({"n": [3], "share": [0.25]}, ["one"]))["one"] == ["3", "0.250"]


def test_decimal_points_line_up(tmp_path):
    for suffix in ("tex", "docx"):
        rx.export(mixed(), tmp_path / f"table.{suffix}")
    lines = (tmp_path / "table.tex").read_text("utf-8").splitlines()
    cells = [line.split(" & ")[1] for line in lines if line.count(" & ")][1:]
    padded = [re.sub(r"\\hphantom{(.*)}", r"\1", cell) for cell in cells if cell]
    assert {len(cell.partition(".")[2]) for cell in padded} == {3}
    column = docx.Document(tmp_path / "table.docx").tables[0].columns[1]
    ends = set()
    for (paragraph,) in (cell.paragraphs for cell in column.cells[1:] if cell.text):
        _, point, decimals = paragraph.text.partition(".")
        indent = paragraph.paragraph_format.right_indent
        ends.add(2.5 * len(point) + 5 * len(decimals) + (indent.pt if indent else 0))
    assert len(ends) == 1


def test_a_tiny_slope_has_decimals_of_its_own(exported):
    fit = rx.lm("y ~ arm + income", M.assign(income=1e5 * M.x))
    rows, table = exported(fit, show=["se", "ci"]), fit.tidy()
    for label, name, places in [("arm: t", "armt", 2), ("income", "income", 7)]:
        b, se, low, high = (
            f"{number:.{places}f}"
            for number in table.loc[name, ["estimate", "std_error", "lower", "upper"]]
        )
        assert rows[label] == [b, se, f"[{low}, {high}]"]


def test_an_error_that_is_only_rounding_gets_no_decimals_of_its_own(exported):
    table = pd.DataFrame({"estimate": [1.5, 0.0], "std_error": [0.5, 1e-17]}, ["a", "b"])
    assert exported(table)["b"] == ["0.00", "0.00"]


def test_hostile_text_stays_text(tmp_path, exported):
    fit = rx.lm(
        "y ~ f", M.replace({"f": {"a": " ", "b": HOSTILE, "c": "x\x00\ny"}}).query("f > ' '")
    )
    table = rx.side_by_side({HOSTILE: fit, "other": fit})
    options = {"caption": HOSTILE, "notes": HOSTILE, "labels": {"Intercept": HOSTILE}}
    rows = exported(table, **options)
    assert {HOSTILE, r"f: x\x00\ny"} <= set(rows)
    texts = {}
    for suffix in ("html", "tex", "md"):
        rx.export(table, tmp_path / f"table.{suffix}", **options)
        texts[suffix] = (tmp_path / f"table.{suffix}").read_text("utf-8")
    assert "<b>" not in texts["html"] + texts["md"]
    assert texts["html"].count(html.escape(HOSTILE)) == 6
    assert r"\input" not in texts["tex"]
    assert not re.search(r"(?<!\\)[%_]", texts["tex"][1:])
    assert {len(re.findall(r"(?<!\\)&", s)) for s in texts["tex"].split(r"\\")[1:-1]} == {4}
    assert {len(re.findall(r"(?<!\\)\|", s)) for s in texts["md"].splitlines()} == {0, 6}
    assert r"\*b\* \[c\](d)" in texts["md"]


def test_a_failed_export_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "table.md").write_text("old")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(rx.RegressaxError, match="No space"):
        rx.export(mixed(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("result", "name", "options", "message"),
    [
        (M, "table.pdf", {}, "docx"),
        (M, "table.md", {"show": "stars"}, "'se'"),
        (M, "table.md", {"level": 0.9}, "already set"),
        ([1], "table.md", {}, "not list"),
        (pd.DataFrame(np.zeros((200_000, 1))), "table.docx", {}, "to_csv"),
    ],
)
def test_refusals(result, name, options, message, tmp_path):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.export(result, tmp_path / name, **options)


def test_side_by_side_gives_no_finding_that_rests_on_an_aliased_column(exported):
    table = rx.side_by_side(fit=rx.lm("y ~ x + I(2 * x) + arm", M))
    assert table.fit[["x", "I(2 * x)"]].tolist() == ["entangled", "aliased"]
    assert "[" in table.fit["armt"]
    assert "No value is given for x and I(2 * x)" in table.footnotes[0]
    assert set(exported(table)["x"]) == {"—", ""}


def test_parameters_that_share_a_name_keep_their_own_rows(exported):
    data = M.assign(sigma=M.x, fb=M.k, Intercept=M.t)
    fit = rx.lm("y ~ sigma + f + fb + Intercept", data)
    table, rows = rx.side_by_side(fit), exported(fit)
    assert table.index[:7].tolist() == [*fit.design.columns, "sigma"]
    assert table.iloc[6, 0] == f"{fit.glance().sigma:.3g}"
    shown = [rows[label][0] for label in ("sigma", "f: b", "f: c", "fb")]
    assert shown == [f"{value:.3f}" for value in fit.coef.iloc[1:5]]


PAIRS = {
    "nested": (lambda: (rx.lm("k ~ x", M), rx.lm("k ~ x + f", M)), True),
    "counts": (lambda: (rx.glm("k ~ x", M, "poisson"), rx.glm("k ~ x", M, "negbinomial")), True),
    "ML": (lambda: (rx.lm("y ~ x", M), mixed().update(reml=False)), True),
    "REML, groups": (lambda: (mixed(), rx.lmer("y ~ x + arm + (1 | s)", M)), True),
    "REML, terms": (lambda: (mixed(), mixed().update(". ~ . - arm")), False),
    "REML and ML": (lambda: (mixed(), mixed().update(reml=False)), False),
    "response": (lambda: (rx.lm("y ~ x", M), rx.lm("log(y) ~ x", M)), False),
    "rows": (lambda: (rx.lm("y ~ x", M[:36]), rx.lm("y ~ x", M[36:])), False),
    "weights": (lambda: (rx.lm("y ~ x", M), rx.lm("y ~ x", M, weights="w")), False),
    "discrete": (lambda: (rx.lm("k ~ x", M), rx.glm("k ~ x", M, "poisson")), False),
}


@pytest.mark.parametrize("name", PAIRS)
def test_side_by_side_shows_only_likelihoods_that_compare(name):
    fits, compare = PAIRS[name]
    table = rx.side_by_side(*fits())
    assert ("aic" in table.index) == compare
    assert any("AIC" in note for note in table.footnotes) != compare
    assert any("R squared" in note for note in table.footnotes) == (name == "response")


def test_a_posterior_shares_the_rows_of_least_squares(exported):
    table = rx.side_by_side(ols=rx.lm("y ~ x", M), bayes=rx.brm("y ~ x", M, seed=1))
    assert table.index[:4].tolist() == ["(Intercept)", "x", "sigma", "nobs"]
    assert (table.iloc[:4] != "").all(axis=None)
    rows = exported(pickle.loads(pickle.dumps(table)))
    assert rows[""] == ["ols", "ols", "bayes", "bayes"]
    assert rows["Term"] == ["Estimate", "95% CI"] * 2
    table.loc["x", "ols"] = "edited"
    assert exported(table)["x"][0] == "edited"


def test_a_tiny_coefficient_keeps_its_digits(exported):
    gdp = 1e12 * (M.x + 1)
    fit, slope = rx.lm("y ~ gdp", M.assign(gdp=gdp)), np.polyfit(gdp, M.y, 1)[0]
    assert exported(fit)["gdp"][0] == f"{slope:.4g}"
    assert f"{slope:.4g}" in str(fit.tidy())
    varying = rx.lmer("y ~ gdp + (gdp | s)", M.assign(gdp=gdp))
    assert float(exported(varying)["s: SD of gdp"][0]) == pytest.approx(
        1e-12 * mixed().varcorr().estimate["sd_s__x"], rel=1e-3, abs=0
    )


def test_a_student_posterior_has_a_scale_and_no_sd(exported):
    post = rx.brm("y ~ x", M, family="student", seed=1)
    assert "Residual scale" in exported(post)


def test_latex_names_what_its_glyphs_need(tmp_path):
    def first_line(levels):
        rx.export(rx.lm("y ~ v", M.assign(v=levels * 36)), tmp_path / "table.tex")
        return (tmp_path / "table.tex").read_text("utf-8").splitlines()[0]

    assert first_line(["é", "ł"]) == r"% Needs \usepackage{booktabs,graphicx}"
    assert first_line(["e", "ą"]).endswith(r"\usepackage[T1]{fontenc}")
    with pytest.warns(rx.RegressaxWarning, match="'ɛ'.*LuaLaTeX.*Charis SIL"):
        assert re.search("fontspec.*Charis SIL.*LuaLaTeX", first_line(["e", "ɛ"]))


def test_a_notebook_is_told_that_dollars_are_text():
    fit = rx.lm("y ~ income", M.assign(income=["none", "$20k-$50k"] * 36))
    for result in (fit, fit.tidy(), fit.report(), fit.explain(), fit.marginal_means("income")):
        assert result._repr_html_().startswith('<div class="tex2jax_ignore mathjax_ignore">')


def test_a_family_at_its_limit_is_explained_and_exported(exported):
    fit = rx.glm("k ~ 1", {"k": [3, 4, 5, 4, 4, 3, 5, 4]}, "negbinomial")
    assert fit.explain()["shape"] == "The shape is infinite, which makes this a Poisson regression."
    assert exported(fit)["Shape"][0] == "Inf"


def test_fits_side_by_side_have_likelihoods_of_one_approximation():
    rough, fine = (rx.glmer("b ~ x + (1 | s)", M, "binomial", quadrature=n) for n in (1, 15))
    table = rx.side_by_side(rough=rough, fine=fine)
    assert table.loc["aic"].tolist() == [f"{fine.glance().aic:.1f}"] * 2
    assert "rough: The likelihood, AIC and BIC are from a refit" in str(table)
