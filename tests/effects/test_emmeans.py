"""Marginal means, comparisons and slopes against emmeans, to 1e-6."""

from functools import cache

import pytest

import regressax as rx
from tests.support import assert_close, fixture, unbalanced

BALANCED, UNEVEN, HOLED = "y ~ row * column", "y ~ a * g + h * x + smoker", "y ~ a * gap + x"
LOGGED, CURVED = "log(y) ~ g * a + log(x)", "y ~ poly(x, 2) * z + factor(k) + offset(w)"


@cache
def fit(formula, **options):
    return rx.lm(formula, unbalanced(), **options)


CALLS = {
    "balanced": lambda: fit(BALANCED).marginal_means("row"),
    "balanced_pairs": lambda: fit(BALANCED).marginal_means("column", by="row").pairwise(),
    "cells_pairs": lambda: fit(UNEVEN).marginal_means("a:g").pairwise(),
    "uneven": lambda: fit(UNEVEN).marginal_means("g"),
    "proportional": lambda: fit(UNEVEN).marginal_means("h", weights="proportional"),
    "proportional_at": lambda: fit(UNEVEN).marginal_means(
        "h", at={"g": ["hi", "mid"]}, weights="proportional"
    ),
    "by_at": lambda: fit(UNEVEN).marginal_means("h", by="x", at={"x": [2, 7], "a": "q"}),
    "holm": lambda: fit(UNEVEN).marginal_means("g", by="a").pairwise("holm"),
    "bonferroni": lambda: fit(UNEVEN).marginal_means("g").pairwise("bonferroni"),
    "unadjusted": lambda: fit(UNEVEN).marginal_means("g", level=0.9).pairwise("none"),
    "control": lambda: fit(UNEVEN).marginal_means("g").versus("lo"),
    "custom": lambda: (
        fit(UNEVEN)
        .marginal_means("g", by="a")
        .contrast({"top": {"hi": 1, "lo": -0.5, "mid": -0.5}})
    ),
    "interaction": lambda: fit(BALANCED).marginal_means("row", by="column").interaction_contrasts(),
    "slopes": lambda: fit(UNEVEN).slopes("x", by="h"),
    "slope_pairs": lambda: fit(UNEVEN).slopes("x", by="h").pairwise(),
    "slopes_at": lambda: fit(CURVED).slopes("x", at={"x": [2, 6], "z": [-1, 1]}),
    "curved": lambda: fit(CURVED).marginal_means("k"),
    "holed": lambda: fit(HOLED).marginal_means("gap"),
    "holed_cells": lambda: fit(HOLED).marginal_means("gap", by="a"),
    "holed_pairs": lambda: fit(HOLED).marginal_means("gap", by="a").pairwise(),
    "logged": lambda: fit(LOGGED).marginal_means("g", scale="original"),
    "ratios": lambda: fit(LOGGED).marginal_means("g", scale="original").pairwise(compare="ratio"),
    "differences": lambda: fit(LOGGED).marginal_means("g", scale="original").pairwise(),
    "sidak": lambda: fit(UNEVEN).marginal_means("g", by="a").pairwise("sidak"),
    "fdr": lambda: fit(BALANCED).marginal_means("column").pairwise("fdr"),
    "reversed": lambda: fit(BALANCED).marginal_means("column").pairwise(reverse=True),
    "across_groups": lambda: (
        fit(UNEVEN).marginal_means("g", by="a").pairwise("holm", across_groups=True)
    ),
    "polynomial": lambda: fit(BALANCED).marginal_means("column", by="row").contrast("polynomial"),
    "consecutive": lambda: fit(BALANCED).marginal_means("column").contrast("consecutive", "holm"),
    "standardized": lambda: (
        fit(UNEVEN).marginal_means("g", by="a").pairwise(compare="standardized")
    ),
    "rooted": lambda: fit("sqrt(y) ~ g + x").marginal_means("g", scale="original"),
    "robust": lambda: fit("y ~ g * a + h", weights="w", vcov="HC3").marginal_means(
        "h", weights="proportional"
    ),
}


@pytest.mark.parametrize("name", fixture("least_squares")["means"])
def test_matches_emmeans(name):
    table, expected = CALLS[name]().table, fixture("least_squares")["means"][name]
    for column in table.columns.intersection(
        ["estimate", "std_error", "lower", "upper", "p_value"]
    ):
        assert_close(table[column], expected[column], rtol=1e-6, atol=1e-6)
    assert ("estimable" in table) == (None in expected["estimate"])


def test_joint_tests_are_made_within_each_group():
    expected = fixture("least_squares")["simple_effects"]
    table = fit(UNEVEN).marginal_means("g", by="a").pairwise().joint_test()
    assert list(table.a) == expected["a"]
    assert_close(table[["df", "df_residual"]].T, [expected["df1"], expected["df2"]])
    assert_close(table.statistic, expected["F.ratio"], atol=5e-4)  # which emmeans rounds
