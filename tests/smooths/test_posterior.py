"""Smooths in `brm`, against long runs of brms."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import regressax as rx
from tests.smooths.data import plain
from tests.support import fixture

CASES = fixture("brms_smooths")["cases"]


@cache
def posterior(name):
    return rx.brm(CASES[name]["formula"], plain(), family=CASES[name]["family"], seed=1)


@pytest.mark.parametrize("name", CASES)
def test_the_parameters_and_curves_are_brms_s(name):
    post, case = posterior(name), CASES[name]
    theirs = pd.DataFrame(case["summary"]).set_index("variable")
    theirs.index = theirs.index.str.removeprefix("b_")
    ours = post.tidy()
    assert sorted(ours.index) == sorted(theirs.index)
    assert (np.abs(ours.estimate - theirs["mean"]) / theirs.sd).max() < 0.12
    assert np.abs(ours.std_error / theirs.sd - 1).max() < 0.15
    assert ours.ess_bulk.min() > 1000

    eta = post.predict_draws(plain().head(30), scale="link")
    assert np.abs((eta.mean() - case["eta"]["mean"]) / case["eta"]["sd"]).max() < 0.12
    assert np.abs(eta.std() / case["eta"]["sd"] - 1).max() < 0.1


def test_the_summary_keeps_the_smooths_sds_apart():
    smooths, groups = str(posterior("by_factor").summary()).split("Multilevel Hyperparameters")
    assert "sds(sxfb_1)" in smooths.partition("Smoothing Spline Hyperparameters")[2]
    assert "sd(Intercept)" in groups and "sds(" not in groups
    assert "Multilevel" not in str(posterior("counts").summary())


def test_a_difference_curve_is_the_difference_of_the_draws():
    post = posterior("by_factor")
    curve = post.difference_curves("f", along="x", at={"x": [0.3, 0.7], "z": 0.5}).tidy()
    rows = pd.DataFrame({"x": [0.3, 0.7] * 2, "f": list("aabb"), "z": 0.5})
    draws = post.predict_draws(rows, groups="none").to_numpy()
    wanted = np.median(draws[:, :2] - draws[:, 2:], axis=0)
    assert np.abs(curve.estimate[:2].to_numpy()) == pytest.approx(np.abs(wanted), abs=0.02)


def test_priors_reach_a_smooths_sds_from_the_widest_key_to_the_narrowest():
    prior = {"sd": "normal(0, 1)", "sds": "normal(0, 2)", "sds_sz": "normal(0, 3)"}
    found = rx.default_priors("y ~ s(x) + s(z) + (1 | g)", plain(), prior=prior).prior
    assert found[["sd_g__Intercept", "sds_sx_1", "sds_sz_1"]].tolist() == list(prior.values())


def test_a_flat_prior_on_a_smooths_sd_is_refused():
    with pytest.raises(rx.RegressaxError, match="flat prior on 'sds_sx_1'"):
        rx.brm("y ~ s(x)", plain(), prior={"sds": "flat"})


def test_a_smooths_bayes_factor_is_that_against_the_model_without_it():
    prior = {"b": "normal(0, 1)", "sds": "normal(0, 1)"}
    post = rx.brm("y ~ x + s(w, k = 5)", plain(), prior=prior, seed=1)
    without = rx.brm("y ~ x", plain(), prior={"b": prior["b"]}, seed=1)
    found, wanted = post.bayes_factor("s(w)"), rx.bayes_factor(post, without)
    assert found.log_bf10 == pytest.approx(wanted.log_bf10, abs=0.1)
