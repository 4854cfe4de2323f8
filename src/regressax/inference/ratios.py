"""Coefficients as odds ratios and rate ratios."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from regressax.designs.recipe import Recipe
from regressax.errors import RegressaxError
from regressax.families import Family
from regressax.formula.tree import Call, children
from regressax.parameters import block_of


def ratio_name(recipe: Recipe, family: Family) -> str:
    """What the exponential of a coefficient is."""
    link, response = (family.median_link or family.link).name, recipe.formula.response
    is_log = (
        isinstance(response, Call) and response.function == "log" and len(children(response)) == 1
    )
    if link == "identity" and is_log:
        return "ratio"
    names = {
        "logit": "odds ratio",
        "cloglog": "hazard ratio",
        "log": "rate ratio" if family.discrete else "ratio",
    }
    if link not in names:
        raise RegressaxError(
            f"Under the {link} link, the exponential of a coefficient is no ratio. Use "
            ".marginal_means(...).pairwise(compare='ratio')."
        )
    return names[link]


def exponentiated(
    table: pd.DataFrame, blocks: Sequence[str], recipe: Recipe, family: Family
) -> tuple[pd.DataFrame, str]:
    """A table of parameters, given each row's block, and what to say of it."""
    name = ratio_name(recipe, family)
    others = [block_of(one.name) for one in family.parameters if family.outcome != "choices"]
    rows = np.array([b == "b" or (b.startswith("b_") and b not in others) for b in blocks])
    table, ends = table.copy(), ["estimate", "lower", "upper"]
    with np.errstate(over="ignore"):
        table.loc[rows, ends] = np.exp(table.loc[rows, ends])
    table.loc[rows, "std_error"] *= table.estimate[rows]
    rest = "" if rows.all() else " The other parameters are on their own scales."
    return table, f"The coefficients are exponentiated, so the slopes are {name}s.{rest}"
