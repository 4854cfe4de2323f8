"""Tests between fits, each against the one before."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.designs.comparable import require_same_rows
from regressax.errors import RegressaxError
from regressax.frequentist.comparable import by_one_likelihood
from regressax.frequentist.estimated import Estimated
from regressax.frequentist.robust import CLUSTER_KINDS, ROW_KINDS
from regressax.inference.uncertain import JointTest

from .hypotheses import complement
from .likelihood_ratios import REFITTED, require_likelihood
from .nesting import Restriction, offset_within, other_parameters, restriction, span_within
from .tables import TestTable, add_tests, estimable_rows

_SAME_QUADRATURE = "Refitted with the finest quadrature that any of the fits has."
_NOT_NESTED = "Fits that are not nested have no test. The lower AIC or BIC is the better."
_CONSERVATIVE = "A variance of zero is at its limit, so the test of one is conservative."
_BY_F = (
    "Where only coefficients differ, the p-value is that of the larger fit's F test, as the "
    "likelihood ratio rejects too often in small samples. method='lrt' gives R's."
)

RatioTest = Callable[[Estimated, Estimated], tuple[float, list[str]]]
"""The p-value of a larger fit's likelihood ratio to a smaller's, and what to say of it."""


def compare(models: Sequence[Estimated], ratio_test: RatioTest | None = None) -> TestTable:
    """With no `ratio_test`, each pair gets the test that suits it."""
    require_same_rows([model.design for model in models])
    if len({_robust_errors(model) for model in models}) > 1:
        raise RegressaxError("These fits have different `vcov` or `cluster`. Give them the same.")
    for model in models if ratio_test else ():
        require_likelihood(model)
    if not ratio_test and all(_is_least_squares(model) for model in models):
        return _by_sums_of_squares(models) or _by_likelihood(models, None)
    return _by_likelihood(models, ratio_test)


def by_chi_squared(small: Estimated, large: Estimated) -> tuple[float, list[str]]:
    """A `RatioTest`."""
    df, gain = large.parameter_count - small.parameter_count, large.log_lik - small.log_lik
    is_of_coefficients = large.own_solutions and _named_coefficients_test(small, large)
    adds_rho = small.rho is None and large.rho is not None
    notes = (
        []
        if is_of_coefficients or other_parameters(small) + adds_rho >= other_parameters(large)
        else [_CONSERVATIVE]
    )
    return float(special.chdtrc(df, max(2 * gain, 0))), notes


def _robust_errors(model: Estimated) -> tuple[str, str | None] | None:
    kind = model.covariance.kind
    is_robust = kind != "classical" and kind in (*ROW_KINDS, *CLUSTER_KINDS)
    return (kind, model.design.cluster) if is_robust else None


def _is_least_squares(model: Estimated) -> bool:
    return model.is_linear_model and not (model.groups or model.reml)


def _by_sums_of_squares(models: Sequence[Estimated]) -> TestTable | None:
    """R's `anova(a, b, ...)`, with the largest fit's error. None unless they are all nested."""
    largest = max(models, key=lambda model: model.solution.rank)
    places = []
    for model in models:
        span, origin = span_within(model, largest), offset_within(model, largest)
        if span is None or origin is None:
            return None
        places.append((span, origin))

    tests: list[JointTest | None] = [None]
    for pair in pairwise(places):
        (small, origin), (large, other) = sorted(pair, key=lambda place: place[0].shape[1])
        inside = np.column_stack([small, (origin - other) / (np.linalg.norm(origin - other) or 1)])
        if not np.allclose(large @ (large.T @ inside), inside, atol=1e-6):
            return None
        added = complement(small, large)
        tests.append(largest.covariance.wald((largest.coordinates - origin) @ added, added.T))
    table = pd.DataFrame(
        [(model.solution.df_residual, model.solution.rss) for model in models],
        _formulas(models),
        ["df_residual", "rss"],
    )
    table["df"], table["sum_sq"] = -table.df_residual.diff(), -table.rss.diff()
    return TestTable(table, add_tests(table, tests, largest))


def _by_likelihood(models: Sequence[Estimated], ratio_test: RatioTest | None) -> TestTable:
    refitted = dict(zip(models, by_one_likelihood(models), strict=True))
    if len({model.likelihood_kind for model in refitted.values()}) > 1:
        raise RegressaxError(
            "One of these fits has a density and another has probabilities, so neither a test nor "
            "AIC can compare them. Fit families of the same kind."
        )
    notes = [REFITTED] if any(model.reml for model in models) else []
    if any(new.quadrature != old.quadrature for old, new in refitted.items()):
        notes.append(_SAME_QUADRATURE)
    rows = [{"parameters": model.parameter_count, **refitted[model].criteria()} for model in models]
    for row, pair in zip(rows[1:], pairwise(models), strict=True):
        small, large = sorted(pair, key=lambda model: model.parameter_count)
        test, note = _test(small, large, (refitted[small], refitted[large]), ratio_test)
        row |= test
        notes += note

    by_f = ["f_statistic", "df_denominator"] if any("f_statistic" in row for row in rows) else []
    columns = [*rows[0], "df", "statistic", *by_f, "p_value"]
    table = pd.DataFrame(rows, _formulas(models), columns)
    title = "Likelihood-ratio tests, by ML" if table.df.notna().any() else "Fits compared, by ML"
    titled = table.rename_axis(columns="Likelihood ratios and F tests" if by_f else title)
    return TestTable(titled, np.full(len(table), np.inf), tuple(dict.fromkeys(notes)))


def _test(
    small: Estimated,
    large: Estimated,
    by_ml: tuple[Estimated, Estimated],
    ratio_test: RatioTest | None,
) -> tuple[dict[str, float], list[str]]:
    """A row's test, and what to say of it."""
    if (nested := restriction(small, large)) is None:
        return {}, [_NOT_NESTED]
    if not (df := large.parameter_count - small.parameter_count):
        return {"df": 0}, []
    f = _named_coefficients_test(small, large) if large.own_solutions else None
    is_by_ratio = ratio_test or (f is None and other_parameters(small) != other_parameters(large))
    if is_by_ratio and _robust_errors(large):
        raise RegressaxError(
            "A likelihood-ratio test would ignore the robust errors. Compare fits without `vcov` "
            "and `cluster`, or, with no `method`, fits that differ only in their coefficients."
        )
    p, notes = (ratio_test or by_chi_squared)(*by_ml)
    ratio = {"df": df, "statistic": max(2 * (by_ml[1].log_lik - by_ml[0].log_lik), 0), "p_value": p}
    if is_by_ratio:
        return ratio, notes
    f = f or coefficient_test(large, nested)
    if np.isinf(f.df_denominator) and not _robust_errors(large):
        return ratio, []
    by_f = {"f_statistic": f.statistic, "df_denominator": f.df_denominator, "p_value": f.p_value}
    if _robust_errors(large) or _is_least_squares(large):
        return ratio | by_f, ["The p-value is that of the larger fit's F test."]
    return ratio | by_f, [_BY_F]


def _named_coefficients_test(small: Estimated, large: Estimated) -> JointTest | None:
    """If the smaller only lacks some of the larger's coefficients, in any of its formulas."""
    kept = {*small.parameters.names, *(f"{name}_Intercept" for name in small.constants)}
    lost = [j for j, name in enumerate(large.parameters.names) if name not in kept]
    are_all = len(lost) == large.parameter_count - small.parameter_count
    if not are_all or max(lost) >= len(large.uncertain):
        return None
    return large.uncertain[np.array(lost)].joint_test()


def coefficient_test(large: Estimated, nested: Restriction) -> JointTest:
    """Wald's F, from the larger fit's own estimates, covariance and degrees of freedom."""
    rows = _as_in_the_anova(large, nested.lost) if large.is_linear_model else nested.lost.T
    loadings = large.embed(rows.T).T
    return large.covariance.wald(loadings @ large.coordinates - rows @ nested.origin, loadings)


def _as_in_the_anova(model: Estimated, lost: Array) -> Array:
    """Satterthwaite's degrees of freedom depend a little on the rows, so a term keeps its own."""
    if model.design.recipe.smooths:
        return lost.T
    with suppress(RegressaxError):  # the model has no type III tests
        for rows in estimable_rows(model, 3).values():
            span = np.linalg.qr(rows.T).Q
            if span.shape == lost.shape and np.allclose(span @ (span.T @ lost), lost, atol=1e-6):
                return rows
    return lost.T


def _formulas(models: Sequence[Estimated]) -> pd.Index:
    return pd.Index([model.design.recipe.formula.text for model in models], name="model")
