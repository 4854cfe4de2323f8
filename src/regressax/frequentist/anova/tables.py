"""The ANOVA table of one fit.

Every test is of a subspace of the model: what some columns add to some others. Its sum of
squares is the length of the response in that subspace, so no two large sums are subtracted.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.errors import warn
from regressax.frequentist.estimated import Estimated
from regressax.inference.freedom import Fixed
from regressax.inference.uncertain import JointTest
from regressax.words import joined, listing

from .centring import numbers_that_matter
from .estimable import hypothesis_rows, without_weights
from .hypotheses import TermSpace, read_type, term_spaces

TYPES = {1: "Type I", 2: "Type II", 3: "Type III, sum coding"}
_ALIASED = (
    "Some columns are aliased, as when a cell is empty. Each test is of the comparisons that the "
    "data still allow, and a term that has none has no row."
)


class TestTable(NamedTuple):
    table: pd.DataFrame
    denominators: Array
    """The degrees of freedom under each row's F, or infinity where its statistic is chi-squared."""
    notes: tuple[str, ...] = ()


def least_squares_table(model: Estimated, kind: int | str) -> TestTable:
    """With sums of squares and effect sizes."""
    number, solution = read_type(kind), model.solution
    tested = term_spaces(model.design, solution, number)
    tests = [wald_test(model, space, number) for space in tested]
    df, rss = solution.df_residual, solution.rss
    table = pd.DataFrame(
        {
            "df": [*(test.df for test in tests), df],
            "sum_sq": [*(np.sum((solution.effects @ space.own) ** 2) for space in tested), rss],
        },
        pd.Index([*(space.term.label for space in tested), "Residuals"], name="term"),
    )
    table["mean_sq"] = table.sum_sq / table.df
    denominators = add_tests(table, [*tests, None], model)
    _add_effect_sizes(table, denominators, model)
    if df and (untested := list(table.index[:-1][table.statistic.iloc[:-1].isna()])):
        warn(
            f"There is no F test for {listing(untested)}: the data cannot show its covariance, as "
            "with too few clusters for its coefficients, or a constant response."
        )
    robust = "" if model.covariance.kind == "classical" else ", robust F"
    titled = table.rename_axis(columns=TYPES[number] + robust)
    return TestTable(titled, denominators, notes_on(model, number))


def add_tests(table: pd.DataFrame, tests: Sequence[JointTest | None], model: Estimated) -> Array:
    """Put the tests in the table, and give their denominators' degrees of freedom."""
    own_df = ["df_denominator"] if model.covariance.lists_df else []
    for name in ["statistic", *own_df, "p_value"]:
        table[name] = [np.nan if test is None else getattr(test, name) for test in tests]
    return np.array([np.nan if test is None else test.df_denominator for test in tests])


def _add_effect_sizes(table: pd.DataFrame, denominators: Array, model: Estimated) -> None:
    """The partial ones agree with each F and its degrees of freedom, robust or not."""
    solution, terms = model.solution, table.iloc[:-1]
    variance, error_df = solution.sigma**2, denominators[:-1]
    centred = solution.triangle.rows[model.design.recipe.slopes.start :, -1]
    omega_sq = (terms.sum_sq - terms.df * variance) / (centred @ centred + variance)
    size = error_df + (terms.df + 1 if model.covariance.clusters else solution.rank)
    explained = terms.statistic * terms.df
    table["partial_eta_sq"] = 1 - error_df / (explained + error_df)
    table["omega_sq"] = omega_sq
    table["partial_omega_sq"] = 1 - size / (explained - terms.df + size)


def satterthwaite_table(model: Estimated, kind: int | str) -> TestTable:
    """Of a linear mixed model: tests of lmerTest's hypotheses."""
    number = read_type(kind)
    tests = {
        label: model.covariance.wald(loadings @ model.coordinates, loadings)
        for label, loadings in estimable_rows(model, number).items()
    }
    return table_of_tests(model, tests, number)


def estimable_rows(model: Estimated, number: int) -> dict[str, Array]:
    design, solution = model.design, model.solution
    unweighted = without_weights(design, solution) if design.weights else None
    return hypothesis_rows(design, solution, number, unweighted)


def wald_table(model: Estimated, kind: int | str) -> TestTable:
    """Tests of car's hypotheses."""
    number = read_type(kind)
    spaces = term_spaces(model.design, model.solution, number)
    return table_of_tests(
        model, {s.term.label: wald_test(model, s, number) for s in spaces}, number
    )


def choice_table(fit: Estimated, kind: int | str) -> TestTable:
    """Wald's test of each term, in all the categories whose formulas have it."""
    number, rows = read_type(kind), defaultdict(list)
    for predictor in fit.model.predictors[1:]:
        design = replace(fit.design, recipe=fit.design.recipe.parameters[predictor.name])
        picks = np.eye(fit.model.size)[predictor.coefficients]
        for space in term_spaces(design, fit.own_solutions[predictor.name], number):
            rows[space.term.label].append(fit.on_coordinates(space.own.T @ picks))
    tests = {}
    for label, loadings in rows.items():
        tests[label] = fit.covariance.wald(
            np.vstack(loadings) @ fit.coordinates, np.vstack(loadings)
        )
    return table_of_tests(fit, tests, number)


def wald_test(model: Estimated, space: TermSpace, number: int) -> JointTest:
    """In type II, as in car, it is of the part that the terms containing it do not predict."""
    basis, later = model.embed(space.own), model.embed(space.later)
    if number == 2 and later.size and np.isfinite(root := model.covariance.root).all():
        basis = basis - later @ np.linalg.lstsq(root.T @ later, root.T @ basis, rcond=1e-7)[0]
    return model.covariance.wald(model.coordinates @ basis, basis.T)


def table_of_tests(model: Estimated, tests: dict[str, JointTest], number: int) -> TestTable:
    """F tests where the covariance has degrees of freedom, and otherwise chi-squared."""
    notes = notes_on(model, number)
    if model.covariance.freedom == Fixed(np.inf):
        statistics = {label: (test.df, test.df * test.statistic) for label, test in tests.items()}
        found = chi_squared_table(statistics, f"{TYPES[number]}, Wald's chi-squared")
        return found._replace(notes=notes)
    method = "robust F" if model.covariance.clusters else model.covariance.freedom.describe()
    title = f"{TYPES[number]}, {method.removeprefix('with ')}"
    table = pd.DataFrame(tests.values(), pd.Index(tests, name="term"), JointTest._fields)
    table = table[["df", "df_denominator", "statistic", "p_value"]].rename_axis(columns=title)
    return TestTable(table, table.df_denominator.to_numpy(), notes)


def chi_squared_table(tests: dict[str, tuple[int, float]], title: str) -> TestTable:
    table = pd.DataFrame(tests.values(), pd.Index(tests, name="term"), ["df", "statistic"])
    table["p_value"] = special.chdtrc(table.df.astype(float), table.statistic.astype(float))
    return TestTable(table.rename_axis(columns=title), np.full(len(table), np.inf))


def notes_on(model: Estimated, number: int) -> tuple[str, ...]:
    """What a reader must know of the hypotheses in a table of this type."""
    recipe, notes = model.design.recipe, []
    if number == 3 and (names := recipe.inputs_of(*numbers_that_matter(recipe))):
        means = "its mean" if len(names) == 1 else "their means"
        notes.append(f"Terms are tested with {joined(names)} at {means}, and not at zero as in R.")
    if model.solution.aliased.any():
        notes.append(
            _ALIASED + (" Type II tests need no empty cell's mean." if number == 3 else "")
        )
    return tuple(notes)
