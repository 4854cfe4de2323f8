"""`update` makes the call as it was given, with only the change, also after saving."""

import numpy as np
import pandas as pd
import pytest

import regressax as rx
from tests.support import assert_close, grouped

CODINGS = {
    "for all": "sum",
    "a baseline": {"f": rx.Treatment("b"), ".": "helmert"},
    "hypotheses": {"f": rx.Hypotheses({"c_vs_ab": {"c": 1, "a": -0.5, "b": -0.5}})},
    "a matrix": {"f": np.array([[1, 0], [0, 2], [-1, -1]])},
    "a frame": {"f": pd.DataFrame({"up": [2, 1, 0], "mid": [0, 1, 0]}, ["c", "b", "a"])},
}


def versions(fit, folder):
    fit.save(folder / "fit.nc")
    return fit, rx.load(folder / "fit.nc")


@pytest.mark.parametrize("name", CODINGS)
def test_codings_are_kept_and_lapse_with_their_factor(name, tmp_path):
    expected = rx.lm("y ~ f + arm", grouped(), contrasts=CODINGS[name]).tidy()
    for fit in versions(rx.lm("y ~ f", grouped(), contrasts=CODINGS[name]), tmp_path):
        pd.testing.assert_frame_equal(fit.update(". ~ . + arm", grouped()).tidy(), expected)
        without = fit.update("~ x", grouped())
        pd.testing.assert_frame_equal(without.update("~ f + arm").tidy(), expected)


def test_the_kind_of_error_is_kept(tmp_path):
    options = {"vcov": "HC0", "cluster": "s", "weights": "w"}
    for fit in versions(rx.lm("y ~ x", grouped(), **options), tmp_path):
        expected = rx.lm("y ~ x + t", grouped(), **options).tidy()
        assert_close(fit.update(". ~ . + t", grouped()).tidy(), expected)
    clustered = rx.lm("y ~ x", grouped(), vcov="HC3").update(cluster="s")
    assert "CR2" in str(clustered)


def test_a_prior_on_all_slopes_reaches_a_new_one(tmp_path):
    prior = {"b": "normal(0, 1)", "b_x": "normal(0, 2)"}
    first = rx.brm("y ~ x", grouped(), prior=prior, sample_prior="only", seed=1)
    for post in versions(first, tmp_path):
        priors = post.update(". ~ . + t", grouped()).prior_summary().prior
        assert list(priors[["x", "t"]]) == ["normal(0, 2)", "normal(0, 1)"]


def test_later_changes_to_the_arguments_do_not_reach_the_fit():
    contrasts = {"f": "sum"}
    fit = rx.lm("y ~ f", grouped(), contrasts=contrasts)
    contrasts["f"] = "helmert"
    assert_close(fit.update().coef, fit.coef)
