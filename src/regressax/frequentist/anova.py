"""ANOVA tables of one least-squares fit, and F tests between nested ones.

Every test is of a subspace of the model: what some columns add to some others. Its sum of
squares is the length of the response in that subspace, so no two large sums are subtracted.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.comparable import require_same_rows
from regressax.errors import warn
from regressax.inference.uncertain import JointTest
from regressax.words import listing

from . import spaces
from .linear import LinearModel


def anova_table(model: LinearModel, kind: int | str) -> spaces.TestTable:
    number = spaces.read_type(kind)
    solution = model.solution
    recipe = model.design.recipe
    tested = spaces.term_spaces(recipe, solution, number)
    tests = [spaces.wald_test(model, space, number) for space in tested]
    df, rss = solution.df_residual, solution.rss
    table = pd.DataFrame(
        {
            "df": [*(test.df for test in tests), df],
            "sum_sq": [*(np.sum((solution.effects @ space.own) ** 2) for space in tested), rss],
        },
        pd.Index([*(space.term.label for space in tested), "Residuals"], name="term"),
    )
    table["mean_sq"] = table.sum_sq / table.df
    denominators = _add_tests(table, [*tests, None], model)

    explained, noise = table.sum_sq.iloc[:-1], table.df.iloc[:-1] * solution.sigma**2
    centred = solution.triangle.rows[recipe.slopes.start :, -1]
    table["partial_eta_sq"] = explained / (explained + rss)
    table["omega_sq"] = (explained - noise) / (centred @ centred + solution.sigma**2)
    table["partial_omega_sq"] = (explained - noise) / (
        explained - noise + solution.nobs * solution.sigma**2
    )
    if df and (untested := list(table.index[:-1][table.statistic.iloc[:-1].isna()])):
        warn(
            f"There is no F test for {listing(untested)}: the data cannot show its covariance, as "
            "with too few clusters for its coefficients, or a constant response."
        )
    robust = "" if model.covariance.kind == "classical" else ", robust F"
    return spaces.TestTable(table.rename_axis(columns=spaces.TYPES[number] + robust), denominators)


def compare_nested(models: Sequence[LinearModel]) -> spaces.TestTable:
    """R's `anova(a, b, ...)`: each model against the one before, with the largest one's error."""
    require_same_rows([model.design for model in models])
    spaces.require_one_covariance(models)
    largest = max(models, key=lambda model: model.solution.rank)
    places = []
    for model in models:
        span = spaces.span_within(model, largest)
        origin = spaces.offset_within(model, largest)
        if span is None or origin is None:
            raise spaces.not_nested()
        places.append((span, origin))

    tests: list[JointTest | None] = [None]
    for pair in pairwise(places):
        (small, origin), (large, other) = sorted(pair, key=lambda place: place[0].shape[1])
        inside = np.column_stack([small, (origin - other) / (np.linalg.norm(origin - other) or 1)])
        if not np.allclose(large @ (large.T @ inside), inside, atol=1e-6):
            raise spaces.not_nested()
        added = spaces.complement(small, large)
        tests.append(largest.covariance.wald((largest.coordinates - origin) @ added, added.T))
    table = pd.DataFrame(
        [(model.solution.df_residual, model.solution.rss) for model in models],
        pd.Index([model.design.recipe.formula.text for model in models], name="model"),
        ["df_residual", "rss"],
    )
    table["df"], table["sum_sq"] = -table.df_residual.diff(), -table.rss.diff()
    return spaces.TestTable(table, _add_tests(table, tests, largest))


def _add_tests(table: pd.DataFrame, tests: Sequence[JointTest | None], model: LinearModel) -> Array:
    """Put the tests in the table, and give their denominators' degrees of freedom."""
    own_df = ["df_denominator"] if model.covariance.lists_df else []
    for name in ["statistic", *own_df, "p_value"]:
        table[name] = [np.nan if test is None else getattr(test, name) for test in tests]
    return np.array([np.nan if test is None else test.df_denominator for test in tests])
