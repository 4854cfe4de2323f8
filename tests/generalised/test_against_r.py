"""Every family and link against the fits of tests/r/glm.R and glmer.R."""

import numpy as np
import pandas as pd
import pytest

from regressax.generalised.cases import working
from tests.generalised.arrays import study
from tests.support import REFERENCE, assert_close, fixture, needs_reference


def label(case):
    return f"{case['family']} {case['link']} {case['formula']}"


def fitted(case, block=10**9):
    weights = "w" if case["weighted"] else None
    s = study(case["formula"], case["data"], case["family"], case["link"], weights)
    return s, s.fit(block)


def in_our_order(values):
    """R puts a rating's thresholds first."""
    return np.array([values[name] for name in sorted(values, key=lambda name: "|" in name)], float)


@pytest.mark.parametrize("case", fixture("glm")["cases"], ids=label)
def test_without_groups(case):
    s, fit = fitted(case, block=50)
    (estimates, errors), p = s.table(fit), len(case["estimate"])
    assert fit.converged
    assert_close(estimates[:p], in_our_order(case["estimate"]), 1e-6, 1e-7)
    assert_close(errors[:p], in_our_order(case["std_error"]), 2e-6)
    assert_close(fit.log_likelihood, case["log_lik"])
    assert_close([fit.deviance, fit.null_deviance], [case["deviance"], case["null_deviance"]], 1e-7)
    if "shape" in case:
        assert_close(np.exp(estimates[p]), case["shape"], 1e-6)
        assert_close(case["shape"] * errors[p], case["shape_error"], 1e-3)
    if "hc3" in case:
        assert_close(fit.pearson, case["pearson"], 1e-6)
        rows, root = working(fit.family, fit.parameters, s.cases), fit.root[:p, :p]
        leverages = rows.weights * ((root.T @ s.cases.x) ** 2).sum(axis=0)
        influence = s.model.to_raw @ root @ root.T @ rows.scores[:p] / (1 - leverages)
        assert_close(np.linalg.norm(influence, axis=1), case["hc3"], 1e-5)
        assert_close(rows.deviances.sum(), fit.deviance, 1e-6)


@pytest.mark.parametrize("case", fixture("glmer")["cases"], ids=label)
def test_with_groups(case):
    s, fit = fitted(case)
    assert fit.converged
    assert fit.log_likelihood > case["log_lik"] - 1e-5
    assert fit.log_likelihood < case["log_lik"] + 1e-3
    (estimates, errors), p = s.table(fit), len(case["estimate"])
    assert_close(estimates[:p], in_our_order(case["estimate"]), 0, 2e-4)
    if not fit.groups.singular:
        assert_close(errors[:p], in_our_order(case["std_error"]), 1e-3)
    ours = s.model.varcorr(fit.groups)
    for name, value in case["varcorr"].items():
        assert_close(ours[name], value, 0, 2e-3)
    if "shape" in case:
        assert_close(np.exp(estimates[p]), case["shape"], 1e-4)
    if "modes" in case:
        assert_close(fit.groups.factors[0].modes[:, 0], case["modes"], 0, 1e-4)


@needs_reference
def test_verbal_aggression():
    data = pd.read_csv(f"{REFERENCE}/mixed/VerbAgg.csv")
    columns = pd.get_dummies(data[["Gender", "btype", "situ"]], drop_first=True)
    formula = f"y ~ Anger + {' + '.join(columns)} + (1 | id) + (1 | item)"
    fit = study(formula, data.join(columns).assign(y=data.r2 == "Y"), "binomial").fit()
    assert_close(-2 * fit.log_likelihood, 8151.400, 0, 0.05)
