"""Tests of whole terms and between models, for fits that have no sums of squares."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import special

from regressax.designs.comparable import require_same_rows
from regressax.errors import RegressaxError
from regressax.inference.uncertain import JointTest

from . import spaces
from .estimable import hypothesis_rows, without_weights
from .estimated import Estimated
from .group_nesting import groups_within
from .spaces import TestTable

_ALIASED = (
    "Some columns are aliased, as when a cell is empty. Each test is of the comparisons that the "
    "data still allow, and a term that has none has no row."
)


def satterthwaite_table(model: Estimated, kind: int | str) -> TestTable:
    """lmerTest's F tests."""
    number = spaces.read_type(kind)
    design, solution = model.design, model.solution
    unweighted = without_weights(design, solution) if design.weights else None
    rows = hypothesis_rows(design.recipe, solution, number, unweighted)
    tests = {
        label: model.covariance.wald(loadings @ model.coordinates, loadings)
        for label, loadings in rows.items()
    }
    table = _f_table(tests, f"{spaces.TYPES[number]}, Satterthwaite's degrees of freedom")
    return table._replace(notes=(_ALIASED,)) if model.solution.aliased.any() else table


def wald_table(model: Estimated, kind: int | str) -> TestTable:
    """Chi-squared tests, as car's, or F tests where the covariance has degrees of freedom."""
    number = spaces.read_type(kind)
    tests = {
        space.term.label: spaces.wald_test(model, space, number)
        for space in spaces.term_spaces(model.design.recipe, model.solution, number)
    }
    if model.covariance.lists_df:
        return _f_table(tests, f"{spaces.TYPES[number]}, robust F")
    statistics = {label: (test.df, test.df * test.statistic) for label, test in tests.items()}
    return chi_squared_table(statistics, f"{spaces.TYPES[number]}, Wald's chi-squared")


def _f_table(tests: dict[str, JointTest], title: str) -> TestTable:
    table = pd.DataFrame(tests.values(), pd.Index(tests, name="term"), JointTest._fields)
    table = table[["df", "df_denominator", "statistic", "p_value"]].rename_axis(columns=title)
    return TestTable(table, table.df_denominator.to_numpy())


def chi_squared_table(tests: dict[str, tuple[int, float]], title: str) -> TestTable:
    table = pd.DataFrame(tests.values(), pd.Index(tests, name="term"), ["df", "statistic"])
    table["p_value"] = special.chdtrc(table.df.astype(float), table.statistic.astype(float))
    return TestTable(table.rename_axis(columns=title), np.full(len(table), np.inf))


def likelihood_ratios(models: Sequence[Estimated]) -> TestTable:
    """Each model against the one before, all by maximum likelihood."""
    require_same_rows([model.design for model in models])
    if any(model.covariance.kind != "classical" for model in models):
        raise RegressaxError(
            "A likelihood-ratio test would ignore the robust errors. Test the terms in the larger "
            "fit, with .anova() or .hypothesis(...).joint_test()."
        )
    refitted = [model.by_maximum_likelihood() for model in models]
    notes = []
    if any(new is not old for new, old in zip(refitted, models, strict=True)):
        notes.append("Refitted by maximum likelihood (ML), in place of REML.")

    tests = [(np.nan, np.nan)]
    for pair in pairwise(refitted):
        small, large = sorted(pair, key=lambda model: model.parameter_count)
        _require_nested(small, large)
        df = large.parameter_count - small.parameter_count
        tests.append((df, max(2 * (large.log_lik - small.log_lik), 0) if df else np.nan))
    variances = {len(m.parameters.positions("sd", "shape")) for m in refitted}
    if len(variances) > 1:
        notes.append("A variance of zero is at its limit, so the test of one is conservative.")

    table = pd.DataFrame(
        [{"parameters": model.parameter_count, **model.criteria()} for model in refitted],
        pd.Index([model.design.recipe.formula.text for model in models], name="model"),
    )
    table[["df", "statistic"]] = np.array(tests)
    table["p_value"] = special.chdtrc(table.df, table.statistic)
    title = "Likelihood-ratio tests, by ML"
    return TestTable(table.rename_axis(columns=title), np.full(len(table), np.inf), tuple(notes))


def _require_nested(small: Estimated, large: Estimated) -> None:
    mine, theirs = small.family, large.family
    # The Poisson is the negative binomial's limit, and so lacks only that family's own parameter.
    is_limit = mine.wording.expected == theirs.wording.expected == "count"
    if mine.link != theirs.link or not (mine.name == theirs.name or is_limit):
        raise RegressaxError(
            "These fits differ in family or link, so neither is a special case of the other. "
            "Compare their AIC in .glance()."
        )
    has_more = len(small.parameters.positions("sd", "cor", *mine.own)) > len(
        large.parameters.positions("sd", "cor", *theirs.own)
    )
    if (
        has_more
        or not groups_within(small.design, large.design)
        or spaces.span_within(small, large) is None
        or spaces.offset_within(small, large) is None
    ):
        raise spaces.not_nested()
