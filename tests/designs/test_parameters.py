"""Formulas for a family's other parameters."""

import pytest

import regressax as rx
from regressax.designs.prepare import prepare
from regressax.inference.variances import variance_names
from tests.support import assert_close, grouped


def design(formula, **parameters):
    return prepare(formula, grouped(), parameters=parameters, check=lambda formula: None)


def test_terms_that_share_an_id_make_one_block_under_brmss_names():
    built = design("y ~ x + (1 | p | s) + (0 + x | s)", sigma="~ arm + (1 | p | s) + (1 | item)")
    for recipe in (built.recipe, rx.Recipe.from_json(built.recipe.to_json())):
        subjects, items = recipe.groupings
        assert subjects.columns == ["Intercept", "sigma_Intercept", "x"]
        assert (subjects.blocks, subjects.targets) == ((2, 1), ("mu", "sigma", "mu"))
        assert items.targets == ("sigma",)
        assert variance_names(recipe.groupings)["cor"] == ["cor_s__Intercept__sigma_Intercept"]
        assert recipe.formula.right_side == "x + (1 | p | s) + (0 + x | s)"
    assert_close(built.whole.parameter_columns("sigma"), [[1] * 72, grouped().arm == "t"])


@pytest.mark.parametrize(
    ("sigma", "message"),
    [
        ("~ offset(x)", "no offset"),
        ("shape ~ x", "`sigma` is a formula"),
        (2.0, "`sigma` is a formula"),
        ("~ (1 | p | item)", "one grouping factor"),
    ],
)
def test_refusals(sigma, message):
    with pytest.raises(rx.RegressaxError, match=message):
        design("y ~ (1 | p | s)", sigma=sigma)
