import numpy as np
import pandas as pd
import pytest

import regressax as rx
from regressax.designs.codings import SCHEMES
from tests.support import assert_close, assert_printed, toy, unbalanced

LO, MID, HI = toy().groupby("g").y.mean()


def slopes(coding):
    return rx.lm("y ~ g", toy(), contrasts={"g": coding}).tidy().estimate.iloc[1:]


@pytest.mark.parametrize(
    ("coding", "expected"),
    [
        ("sum", {"g1": 0.05556, "g2": 2.05556}),
        ("helmert", {"g1": 1, "g2": -1.05556}),
        ("successive", {"gmid-lo": 2, "ghi-mid": -4.16667}),
        ("deviation", {"gmid": 2, "ghi": -2.16667}),
        (rx.Treatment(base="hi"), {"glo": LO - HI, "gmid": MID - HI}),
        (
            rx.Hypotheses({"_top": {"hi": 1, "lo": -0.5, "mid": -0.5}, "_ends": [1, 0, -1]}),
            {"g_top": HI - (LO + MID) / 2, "g_ends": LO - HI},
        ),
        (
            pd.DataFrame({"H": [1, 0, 0], "M": [0, 0, 1]}, ["hi", "lo", "mid"]),
            {"gH": HI - LO, "gM": MID - LO},
        ),
    ],
)
def test_what_each_coding_estimates(coding, expected):
    found = slopes(coding)
    assert list(found.index) == list(expected)
    assert_printed(found, list(expected.values()))


def test_too_few_hypotheses_are_completed_with_orthogonal_ones():
    found = slopes(rx.Hypotheses({"_up": {"mid": 1, "lo": -1}}))
    assert_close(np.abs(found), [MID - LO, abs(LO + MID - 2 * HI) / 6**0.5])


@pytest.mark.parametrize("scheme", SCHEMES)
def test_comparisons_times_level_means_are_the_coefficients(scheme):
    fit = rx.lm("y ~ g", toy(), contrasts=scheme)
    assert_close(fit.codings["g"].comparisons @ [LO, MID, HI], fit.tidy().estimate)
    assert_close(fit.codings["g"].matrix.loc[toy().g], fit.design.X[:, 1:])


@pytest.mark.parametrize("seed", range(10))
def test_any_full_rank_coding_gives_the_same_fitted_values(seed):
    rng, formula = np.random.default_rng(seed), "y ~ g * a + h:x + x"
    codings = {name: rng.normal(size=(k, k - 1)) for name, k in {"g": 3, "a": 2, "h": 3}.items()}
    plain, coded = (rx.lm(formula, unbalanced(), contrasts=c).predict() for c in (None, codings))
    assert_close(coded, plain)


def test_a_coding_can_name_the_column_or_all_the_rest():
    built = rx.design(
        "y ~ factor(k) + g + a", unbalanced(), {"k": rx.Treatment(8), "g": "treatment", ".": "sum"}
    )
    assert built.columns[1:] == ["factor(k)4", "factor(k)6", "glo", "gmid", "a1"]


@pytest.mark.parametrize(
    ("contrasts", "message"),
    [
        ({"g": "summ"}, "Did you mean 'sum'"),
        ("helmet", "Did you mean 'helmert'"),
        ({"G": "sum"}, "Did you mean 'g'"),
        ({"x": "sum"}, r"factor\(x\)"),
        ({"g": rx.Treatment("low")}, "Did you mean 'lo'"),
        ({"g": rx.Hypotheses({"a": [1, -1, 0], "b": [-2, 2, 0]})}, "'b' is redundant"),
        (
            {"g": rx.Hypotheses({"a": [1, -1, 0], "b": [1, 0, -1], "c": [0, 1, -1]})},
            "'c' is redundant",
        ),
        ({"g": rx.Hypotheses({"a": {"lo": 1}})}, "add up to zero"),
        ({"g": np.eye(3)}, "redundant"),
        ({"g": np.eye(2)}, "one row for each"),
    ],
)
def test_bad_codings(contrasts, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.design("y ~ g + x", toy(), contrasts)
