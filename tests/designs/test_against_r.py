"""Seeded random formulas, against R's model.matrix."""

import numpy as np
import pandas as pd
import pytest

import regressax as rx
from tests.support import assert_close, fixture

CASES = fixture("design")["cases"]
DATA = pd.DataFrame(fixture("design")["data"]).astype(
    {
        "g": pd.CategoricalDtype(["none", "lo", "mid", "hi"]),
        "o": pd.CategoricalDtype(["s", "m", "l", "xl", "xxl"], ordered=True),
    }
)

pytestmark = pytest.mark.filterwarnings("ignore:In a formula")


def build(case, data=DATA):
    chosen = dict(case["contrasts"] or {})
    if "short" in chosen.values():
        for name, coding in rx.design(case["formula"], data).codings.items():
            if chosen.get(name) == "short":
                chosen[name] = np.arange(1, len(coding.levels) + 1) ** 2
    return rx.design(case["formula"], data, chosen)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_names_order_and_values(case):
    built = build(case)
    assert built.columns == case["columns"]
    assert len(built.X) == case["rows"]
    probes = np.cos(np.outer(np.arange(1, case["rows"] + 1) ** 2, [1, 2]))
    both = np.column_stack([built.X, built.y])
    size = np.abs(both).sum(axis=0)[:, None] + 1
    assert_close(both.T @ probes / size, case["sketch"] / size, atol=1e-11)


@pytest.mark.parametrize("case", CASES[::7], ids=lambda case: case["formula"])
def test_the_recipe_survives_json_and_rebuilds_rows_one_at_a_time(case):
    built = build(case)
    recipe = rx.Recipe.from_json(built.recipe.to_json())
    assert list(recipe.columns) == built.columns
    for label, row in list(zip(built.index, built.X, strict=True))[::4]:
        assert_close(recipe.build([DATA.loc[label].to_dict()])[0], row)


@pytest.mark.parametrize("case", CASES[3::7], ids=lambda case: case["formula"])
def test_row_order_does_not_matter(case):
    built, shuffled = build(case), build(case, DATA.sample(frac=1, random_state=1))
    assert shuffled.columns == built.columns
    assert_close(shuffled.X[np.argsort(shuffled.index)], built.X, atol=1e-9)
