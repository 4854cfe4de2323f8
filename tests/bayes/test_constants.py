"""The prior `constant`, which fixes a parameter, and `default_priors`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from tests.bayes.test_exact import assert_follows
from tests.support import grouped, toy


def test_a_known_slope_and_sigma_leave_a_normal_mean():
    data, prior = toy(), {"Intercept": "flat", "b": "constant(1.5)", "sigma": "constant(2)"}
    post = rx.brm("y ~ x", data, prior=prior, seed=1)
    assert_follows(
        post, "Intercept", stats.norm((data.y - 1.5 * data.x).mean(), 2 / np.sqrt(8)).cdf
    )
    assert post.draws[["x", "sigma"]].drop_duplicates().to_numpy().tolist() == [[1.5, 2]]
    assert post.tidy().rhat.isna().tolist() == [False, True, True]
    assert "Warning" not in str(post)
    assert np.isfinite(post.loo().elpd)


def test_known_sds_leave_the_normal_of_generalised_least_squares():
    data, prior = grouped(), {"Intercept": "flat", "sd": "constant(2)", "sigma": "constant(1)"}
    post = rx.brm("y ~ 1 + (1 | s)", data, prior=prior, seed=1)
    assert_follows(post, "Intercept", stats.norm(data.y.mean(), np.sqrt((4 + 1 / 6) / 12)).cdf)
    assert "constant(2) on the group standard deviations" in post.report()


@pytest.mark.parametrize(
    ("prior", "message"),
    [({"sigma": "constant(0)"}, "sigma is positive"), ({"cor": "constant(0)"}, "take lkj")],
)
def test_a_constant_outside_the_range_is_refused(prior, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.brm("y ~ x + (x | s)", grouped(), prior=prior)


def test_default_priors_are_the_posteriors_own():
    arguments = {
        "sigma": "~ arm + (1 | s)",
        "prior": {"b": "std_normal()", "b_sigma": "logistic(0, 1)"},
    }
    drawn = rx.brm("y ~ x", grouped(), **arguments, sample_prior="only", seed=1)
    table = rx.default_priors("y ~ x", grouped(), **arguments)
    pd.testing.assert_frame_equal(table, drawn.prior_summary())
    assert list(table.key) == ["Intercept", "b", "sigma_Intercept", "b_sigma", "sd"]
    assert stats.kstest(drawn.draws.sigma_armt, stats.logistic.cdf).pvalue > 0.001
