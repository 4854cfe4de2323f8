"""The REML and ML engine against tightened lmerTest, on the designs of tests/r/lmer.R."""

import numpy as np
import pandas as pd
import pytest

from regressax.mixed.linear import fit_linear
from tests.mixed.arrays import criterion_of, model
from tests.support import REFERENCE, assert_close, fixture, needs_reference

CASES = fixture("lmer")["cases"]


@pytest.fixture(scope="module")
def fits():
    models = [model(c["formula"], c["data"], "w" if c["weighted"] else None) for c in CASES]
    pairs = zip(CASES, models, strict=True)
    return [(case, m, fit_linear(m.sweep(), m.factors, case["reml"])) for case, m in pairs]


@pytest.fixture(scope="module")
def agreeing(fits):
    return [(c, m, f) for c, m, f in fits if criterion_of(m, f, c["reml"]) > c["criterion"] - 3e-7]


def test_the_criterion_is_never_worse(fits, agreeing):
    for case, m, fit in fits:
        assert fit.converged
        assert criterion_of(m, fit, case["reml"]) < case["criterion"] + 1e-6
    assert len(agreeing) > 250


def test_estimates_errors_and_df(agreeing):
    for case, m, fit in agreeing:
        estimates = fit.estimates
        assert_close(m.to_raw @ estimates.coefficients, case["estimate"], 1e-4, 1e-5)
        assert_close(np.linalg.norm(m.to_raw @ estimates.root, axis=1), case["std_error"], 1e-4)
        assert_close(estimates.df(m.to_raw), case["df"], 1e-3)
        assert_close(estimates.sigma, case["sigma"], 1e-5)


def test_sds_correlations_and_singular_fits(agreeing):
    for case, m, fit in agreeing:
        assert fit.groups.singular == case["singular"]
        ours = m.varcorr(fit.groups)
        for name, value in case["varcorr"].items():
            if not np.isnan(ours[name]):
                assert_close(ours[name], value, 1e-3, 1e-4)


def test_modes_conditional_variances_and_leverages(agreeing):
    with_modes = [entry for entry in agreeing if "ranef" in entry[0]]
    assert len(with_modes) > 50
    for case, m, fit in with_modes:
        groups, variances = fit.groups, fit.groups.conditional_variances()
        for row in pd.DataFrame(case["ranef"]).itertuples():
            i, j = list(m.names).index(row.group), m.names[row.group].index(row.term)
            assert_close(groups.factors[i].modes[row.level - 1, j], row.estimate, 1e-3, 1e-4)
            assert_close(variances[i][row.level - 1, j, j] ** 0.5, row.std_error, 1e-3, 1e-4)
        errors = groups.prediction_variances(fit.estimates.root, m.rows.x, m.rows.codes, m.rows.z)
        weights = 1 if m.rows.weights is None else m.rows.weights
        assert_close(weights * errors / groups.sigma**2, case["leverage"], 1e-4)


ALL = "S + P + C + SP + SC + PC + SPC"


@needs_reference
@pytest.mark.parametrize(
    ("data", "formula", "criterion"),
    [
        ("sleepstudy", "Reaction ~ Days + (Days | Subject)", 1743.6283),
        ("kb07", f"RTtrunc ~ {ALL} + (1 | subj) + (1 + P | item)", 28601.6532),
        ("kb07", f"RTtrunc ~ {ALL} + (S + P + C | subj) + (S + P + C | item)", 28579.9814),
        ("kb07", f"RTtrunc ~ {ALL} + ({ALL} | subj) + ({ALL} | item)", 28520.1197),
        ("bs10", "dif ~ S + F + SF + (S + F + SF | subj) + (S + F + SF | item)", 1057.8890),
        ("InstEval", "y ~ service + (1 | s) + (1 | d) + (1 | dept)", 237733.8341),
    ],
)
def test_published_data(data, formula, criterion):
    m = model(formula, pd.read_csv(f"{REFERENCE}/mixed/{data}.csv"))
    assert_close(criterion_of(m, fit_linear(m.sweep(), m.factors)), criterion, 0, 1e-4)
