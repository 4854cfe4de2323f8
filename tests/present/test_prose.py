import math
from itertools import product

import numpy as np
import pandas as pd
import pytest

import regressax as rx
from tests.support import assert_close, toy, unbalanced

FORMULAS = [
    "y ~ g * a * x",
    "y ~ scale(x) * log(w) + h",
    "y ~ 0 + g + a * center(z)",
    "y ~ g/x + a",
    "y ~ a/g + sqrt(w):z + sqrt(w) + z",
    "log(y) ~ I((x - 8) * -12) * h + log2(w)",
]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize(
    "coding", ["treatment", "sum", "deviation", "helmert", "successive", "polynomial"]
)
def test_each_stated_comparison_of_predictions_is_its_coefficient(formula, coding):
    data = unbalanced()
    fit = rx.lm(formula, data, contrasts=coding)
    for term, comparison in fit.explain().comparisons.items():
        cells = list(product(*(weights.items() for weights in comparison.values())))
        grid = pd.DataFrame(
            [[value for value, _ in cell] for cell in cells], columns=list(comparison)
        )
        grid = grid.assign(**data.iloc[5].drop(list(comparison)))  # the rest can be anything
        weights = [math.prod(weight for _, weight in cell) for cell in cells]
        assert_close(weights @ fit.predict(grid).estimate, fit.tidy().estimate[term], rtol=1e-7)


def exactly(right, y):
    """A fit with the slope that the response was built from."""
    x = np.array([1.0, 1, 2, 2, 4, 4])
    noise = np.array([1, -1] * 3) * 0.01
    return rx.lm(right, {"x": x, "y": y(x, noise)}).explain()


def test_percentages_are_exact():
    assert (
        "24.0% higher for each increase of 1 in x"
        in exactly("log(y) ~ x", lambda x, e: np.exp(0.215 * x + e))["x"]
    )
    assert "50.0% lower" in exactly("log2(y) ~ x", lambda x, e: 2 ** (e - x))["x"]
    both = exactly("log(y) ~ log(x)", lambda x, e: x**2 * np.exp(e))["log(x)"]
    assert "21.0% higher for each 10% increase in x (2.01% for 1%, 300.0% for a doubling)" in both
    assert (
        "3 for a doubling" in exactly("y ~ log10(x)", lambda x, e: 3 * np.log2(x) + e)["log10(x)"]
    )


@pytest.mark.parametrize(
    ("formula", "contrasts", "term", "phrases"),
    [
        (
            "y ~ a * x",
            None,
            "aq",
            ["for a = q than for a = p", "when x = 0", "the model lets it vary with x"],
        ),
        ("y ~ a * b", "deviation", "aq", ["2.25 higher", "averaged over the levels of b"]),
        ("y ~ g", "sum", "g2", ["2.06 higher for g = mid than for the unweighted mean"]),
        (
            "y ~ g",
            "helmert",
            "g2",
            ["3.17 lower for g = hi", "the mean of g = lo and mid", "0.333 times"],
        ),
        ("y ~ g", "polynomial", "g.L", ["linear trend"]),
        ("y ~ scale(x)", None, "scale(x)", ["3.83 higher", "one standard deviation (2.67) in x"]),
        ("y ~ scale(x)", None, "(Intercept)", ["7.875", "x = 4.625 (its mean)"]),
        ("y ~ I(x * 10)", None, "I(x * 10)", ["0.144 higher", "increase of 0.1 in x"]),
        ("y ~ I(x + 2000)", None, "(Intercept)", ["x = -2000 is far outside the data (1 to 9)"]),
        (
            "y ~ ns(x, 2)",
            None,
            "ns(x, 2)1",
            ["No simple reading", ".conditional_effects('x').plot()"],
        ),
        ("y ~ x + offset(2 * x)", None, "x", ["0.564 lower", "offset, which also changes with x"]),
        ("y ~ center(t)", None, "(Intercept)", ["t = 0.5 (its mean)"]),
        ("y ~ x + I(x^2)", None, "x", ["No simple reading"]),
        ("y ~ a:b", None, "aq:bu", ["No simple reading", "aq:bv, which is aliased"]),
    ],
)
def test_sentences(formula, contrasts, term, phrases):
    sentence = rx.lm(formula, toy(t=toy().x > 4), contrasts=contrasts).explain()[term]
    assert [phrase for phrase in phrases if phrase not in sentence] == []
    assert "main effect" not in sentence


def test_reports_suit_the_kind_of_fit_and_claim_no_cause():
    data = toy(x=toy().x.mask(toy().x == 2))
    frequentist, bayesian = (
        rx.lm("y ~ x", data).report(),
        rx.brm("y ~ x + g", unbalanced(), seed=1).report(0.9),
    )
    assert "7 observations, after dropping 1" in frequentist
    assert (
        "y was 1.50 higher for each increase of 1 in x (95% confidence interval [0." in frequentist
    )
    assert "90% credible interval" in bayesian
    assert "treatment coding, with baseline hi" in bayesian
    assert "p =" not in bayesian
    assert not any(
        word in frequentist + bayesian for word in ("cause", "effect of", "leads to", "increases")
    )


def test_fits_side_by_side():
    table = rx.side_by_side(line=rx.lm("y ~ x", toy()), groups=rx.lm("y ~ a", toy()))
    assert table.loc["x"].tolist() == ["1.44 [0.907, 1.97]", ""]
    assert table.loc["nobs"].tolist() == ["8", "8"]
