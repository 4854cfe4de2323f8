"""Every family and link against the fits of tests/r/glm.R and glmer.R."""

import pandas as pd
import pytest

import regressax as rx
from tests.support import REFERENCE, assert_close, fixture, needs_reference


def label(case):
    return f"{case['family']} {case['link']} {case['formula']}"


def fitted(fitter, case):
    weights = "w" if case["weighted"] else None
    as_r = {"tests": "asymptotic"} | ({"quadrature": 1} if fitter is rx.glmer else {})
    options = {"link": case["link"], "weights": weights, **as_r}
    return fitter(case["formula"], case["data"], case["family"], **options)


def assert_named(ours, theirs, rtol, atol=0):
    assert list(ours.index) == list(theirs)
    assert_close(ours, list(theirs.values()), rtol, atol)


@pytest.mark.parametrize("case", fixture("glm")["cases"], ids=label)
def test_without_groups(case):
    fit = fitted(rx.glm, case)
    assert_named(fit.tidy().estimate, case["estimate"], 1e-6, 1e-7)
    assert_named(fit.tidy().std_error, case["std_error"], 2e-6)
    whole = fit.glance()
    for name in {"log_lik", "deviance", "null_deviance", "shape"} & set(case):
        assert_close(whole[name], case[name], 1e-6)
    if "hc3" in case:
        assert_close(fit.update(vcov="HC3").tidy().std_error, case["hc3"], 1e-5)
        assert_close(fit.augment().pearson_residual.pow(2).sum(), case["pearson"], 1e-6)


@pytest.mark.parametrize("case", fixture("glmer")["cases"], ids=label)
def test_with_groups(case):
    fit = fitted(rx.glmer, case)
    assert -1e-5 < fit.glance().log_lik - case["log_lik"] < 1e-3
    assert_named(fit.tidy().estimate, case["estimate"], 0, 2e-4)
    if not fit.glance().singular:
        assert_named(fit.tidy().std_error, case["std_error"], 1e-3)
    assert_named(fit.varcorr().estimate[list(case["varcorr"])], case["varcorr"], 0, 2e-3)
    if "shape" in case:
        assert_close(fit.glance()["shape"], case["shape"], 1e-4)
    if "modes" in case:
        assert_close(fit.ranef().estimate, case["modes"], 0, 1e-4)


@needs_reference
def test_verbal_aggression():
    formula = "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)"
    fit = rx.glmer(formula, pd.read_csv(f"{REFERENCE}/mixed/VerbAgg.csv"), "binomial", quadrature=1)
    assert_close(fit.glance().deviance, 8151.400, 0, 5e-4)
