"""Fits against mgcv's `gam(method = "REML")` and `bam`."""

import numpy as np
import pytest

import regressax as rx
from tests.smooths.data import SPEAKERS, plain, tracks
from tests.support import assert_close, fixture

SPECIAL = fixture("gam")["special"]
# mgcv splits this term's straight lines at an angle that rounding decides, so its own fit changes
# with the order of the rows.
ARBITRARY = "y ~ s(x) + s(x, g, bs = 'fs', k = 5)"
CASES = [case for case in fixture("gam")["fits"] if case["formula"] != ARBITRARY]


def check(fit, case, errors=0.03):
    found, smooths = fit.predict(scale="link"), fit.smooths()
    assert np.abs((found.estimate - case["eta"]) / case["se"]).max() < 0.1
    assert np.abs(found.std_error / case["se"] - 1).max() < errors
    assert smooths.index.tolist() == np.ravel(case["smooths"]).tolist()
    assert np.abs(smooths.edf / case["edf"] - 1).max() < 0.02
    assert np.abs(smooths.p_value - case["p"]).max() < 0.03


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_each_term_and_family(case):
    fit = rx.gam(case["formula"], plain(), case["family"], tests="asymptotic")
    # We take the observed information, and allow for the error of a dispersion parameter.
    check(fit, case, 0.12 if case["family"] in ("negbinomial", "gamma", "beta") else 0.03)
    assert np.abs((fit.coef - case["parametric"]) / fit.tidy().std_error).max() < 0.1


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("weighted", {"weights": "weight"}),
        ("knots", {"knots": {"hour": [0, 24]}}),
        ("quasi", {"family": "quasipoisson"}),
    ],
)
def test_options(name, options):
    check(rx.gam(SPECIAL[name]["formula"], plain(), tests="asymptotic", **options), SPECIAL[name])


def test_a_given_rho_is_bams():
    fit = rx.gam(f"{SPEAKERS} + ar(time, token, rho = 0.5)", tracks(), tests="asymptotic")
    check(fit, SPECIAL["bam"])
    assert_close(fit.glance().sigma ** 2, SPECIAL["bam"]["scale"], 1e-3)


def test_factor_smooths_with_lines_are_near_mgcvs_and_ignore_the_order_of_the_rows():
    (case,) = (case for case in fixture("gam")["fits"] if case["formula"] == ARBITRARY)
    fitted = rx.gam(ARBITRARY, plain()).fitted
    assert np.abs((fitted - case["eta"]) / case["se"]).max() < 1
    assert_close(
        rx.gam(ARBITRARY, plain().sample(frac=1, random_state=0)).fitted.sort_index(), fitted, 1e-5
    )


def test_a_random_effect_smooth_is_a_group_term():
    smooth = rx.gam("y ~ w + s(g, bs = 're') + s(x, g, bs = 're')", plain(), tests="asymptotic")
    mixed = rx.lmer("y ~ w + (1 | g) + (0 + x | g)", plain())
    assert_close(smooth.varcorr().estimate, mixed.varcorr().estimate, 1e-4)
    assert_close(smooth.tidy().std_error, mixed.tidy().std_error, 1e-4)
    assert_close(smooth.predict().std_error, mixed.predict().std_error, 1e-4)
    assert_close(smooth.glance().aic, mixed.glance().aic, 1e-7)


def test_one_balanced_factor_gets_the_f_test_of_an_anova():
    data = tracks()
    found = rx.gam("y ~ s(speaker, bs = 're')", data).smooths().iloc[0]
    exact = rx.lm("y ~ speaker", data).anova().iloc[0]
    assert_close([found.statistic, found.df], [exact.statistic, exact.df], 1e-4)
