"""`lmer` against tightened lmerTest, on the designs of tests/r/lmer.R."""

import pandas as pd
import pytest

import regressax as rx
from tests.support import REFERENCE, assert_close, fixture, needs_reference


def criterion(fit):
    return -2 * fit.glance().log_lik


@pytest.fixture(scope="module")
def fits():
    return [
        (
            c,
            rx.lmer(
                c["formula"], c["data"], reml=c["reml"], weights="w" if c["weighted"] else None
            ),
        )
        for c in fixture("lmer")["cases"]
    ]


@pytest.fixture(scope="module")
def agreeing(fits):
    """On the others, lme4 stopped at a worse optimum."""
    return [(case, fit) for case, fit in fits if criterion(fit) > case["criterion"] - 3e-7]


def test_the_criterion_is_never_worse(fits, agreeing):
    assert max(criterion(fit) - case["criterion"] for case, fit in fits) < 1e-6
    assert len(agreeing) > 250


def test_estimates_errors_and_df(agreeing):
    for case, fit in agreeing:
        table = fit.tidy()
        assert_close(table.estimate, case["estimate"], 1e-4, 1e-5)
        assert_close(table.std_error, case["std_error"], 1e-4)
        assert_close(table.df, case["df"], 1e-3)
        assert_close(fit.glance().sigma, case["sigma"], 1e-5)


def test_sds_correlations_and_singular_fits(agreeing):
    for case, fit in agreeing:
        assert fit.glance().singular == case["singular"]
        ours = fit.varcorr().estimate
        assert set(ours.index) == set(case["varcorr"])
        assert_close(
            ours.dropna(), pd.Series(case["varcorr"])[ours.notna()][ours.dropna().index], 1e-3, 1e-4
        )


def test_modes_conditional_variances_and_leverages(agreeing):
    with_modes = [(case, fit) for case, fit in agreeing if "ranef" in case]
    assert len(with_modes) > 50
    for case, fit in with_modes:
        theirs = (
            pd.DataFrame(case["ranef"]).astype({"level": str}).set_index(["group", "level", "term"])
        )
        ours = fit.ranef().set_index(theirs.index.names)
        assert_close(ours.loc[theirs.index, theirs.columns], theirs, 1e-3, 1e-4)
        assert_close(fit.augment().leverage, case["leverage"], 1e-4)


ALL = "S + P + C + SP + SC + PC + SPC"


@needs_reference
@pytest.mark.parametrize(
    ("data", "formula", "expected"),
    [
        ("sleepstudy", "Reaction ~ Days + (Days | Subject)", 1743.6283),
        ("kb07", f"RTtrunc ~ {ALL} + (1 | subj) + (1 + P | item)", 28601.6532),
        ("kb07", f"RTtrunc ~ {ALL} + (S + P + C | subj) + (S + P + C | item)", 28579.9814),
        ("kb07", f"RTtrunc ~ {ALL} + ({ALL} | subj) + ({ALL} | item)", 28520.1197),
        ("bs10", "dif ~ S + F + SF + (S + F + SF | subj) + (S + F + SF | item)", 1057.8890),
        ("InstEval", "y ~ service + (1 | s) + (1 | d) + (1 | dept)", 237733.8341),
    ],
)
def test_published_data(data, formula, expected):
    fit = rx.lmer(formula, pd.read_csv(f"{REFERENCE}/mixed/{data}.csv"))
    assert_close(criterion(fit), expected, 0, 1e-4)
