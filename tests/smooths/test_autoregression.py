"""AR(1) errors, against nlme and against the likelihood written out in full."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import regressax as rx
from tests.smooths.data import SPEAKERS, tracks
from tests.support import assert_close, fixture, said

NLME = fixture("gam")["nlme"]
FORMULA = "y ~ group + time + (1 | speaker) + ar({}, token)"


@cache
def true_model():
    return rx.gam(f"{SPEAKERS} + (1 | item) + ar(time, token)", tracks())


def gappy():
    data = tracks()[(np.arange(len(tracks())) + 1) % 7 != 3]
    return data.assign(uneven=data.time + 0.3 * np.sin(7 * np.arange(1, len(data) + 1)))


@pytest.mark.parametrize(
    ("name", "fit"),
    [
        ("whole", lambda: rx.lmer(FORMULA.format("time"), tracks())),
        ("by_ml", lambda: rx.lmer(FORMULA.format("time"), tracks(), reml=False)),
        ("gaps", lambda: rx.lmer(FORMULA.format("time"), gappy())),
        ("uneven", lambda: rx.lmer(FORMULA.format("uneven"), gappy())),
        (
            "no_groups",
            lambda: rx.gam("y ~ group + time + ar(time, token)", tracks(), tests="asymptotic"),
        ),
    ],
)
def test_against_nlme(name, fit):
    fit, theirs = fit(), NLME[name]
    rho = fit.glance().rho
    if name == "uneven":  # nlme's is for a unit of time, and ours for the usual gap
        rho **= 1 / gappy().groupby("token").uneven.diff().median()
    assert_close([rho, fit.glance().sigma], [theirs["rho"], theirs["sigma"]], 1e-4)
    assert_close(fit.coef, theirs["coefficients"], 1e-4)
    assert_close(fit.glance().log_lik, theirs["log_lik"], 1e-6)
    if name != "by_ml":  # where nlme rescales them
        assert_close(fit.tidy().std_error, theirs["se"], 1e-3)


@pytest.mark.parametrize("groups", [["speaker", "item"], ["item"]])
def test_a_factor_may_change_within_a_series(groups):
    data = gappy().query("speaker < 's06'").assign(w=lambda d: 1 + d.time % 3)
    terms = " + ".join(f"(1 | {name})" for name in groups)
    fit = rx.lmer(f"y ~ time + {terms} + ar(time, token)", data, weights="w")

    x, y = fit.design.X, data.y.to_numpy()
    time, noise = data.time.to_numpy(), data.w.to_numpy() ** -0.5
    *same, in_series = (np.equal.outer(*[pd.factorize(data[n])[0]] * 2) for n in [*groups, "token"])

    def covariance(p):
        errors = in_series * np.tanh(p[0]) ** np.abs(np.subtract.outer(time, time))
        return p[1] ** 2 * errors * np.outer(noise, noise) + np.tensordot(p[2:] ** 2, same, 1)

    def criterion(p):
        inverse = np.linalg.inv(v := covariance(p))
        r = y - x @ np.linalg.solve(x.T @ inverse @ x, x.T @ inverse @ y)
        volumes = np.linalg.slogdet(v)[1] + np.linalg.slogdet(x.T @ inverse @ x)[1]
        return volumes + r @ inverse @ r + (len(y) - 2) * np.log(2 * np.pi)

    found = fit.glance()
    ours = np.array([np.arctanh(found.rho), found.sigma, *fit.varcorr().estimate])
    assert_close(criterion(ours), -2 * found.log_lik, 1e-8)
    assert np.abs(optimize.approx_fprime(ours, criterion, 1e-6)).max() < 0.01

    inverse, z = np.linalg.inv(covariance(ours)), pd.get_dummies(data.item).to_numpy(float)
    variance, effects = ours[-1] ** 2, fit.ranef().query("group == 'item'")
    assert_close(effects.estimate, variance * z.T @ inverse @ (y - x @ fit.coef), 1e-6)
    assert_close(effects.std_error**2, variance - variance**2 * np.diag(z.T @ inverse @ z), 1e-6)


def test_order_and_units_of_time_do_not_matter():
    data = tracks().sample(frac=1, random_state=1).assign(t=lambda d: 1.7e9 + 0.004 * d.time)
    shuffled = rx.lmer("y ~ group + time + (1 | speaker) + ar(t, speaker:repetition)", data)
    assert_close(shuffled.glance().rho, NLME["whole"]["rho"], 1e-4)


def test_estimating_rho_gives_the_fit_at_that_rho():
    fit = true_model()
    given = fit.update(fit.formula.replace("token)", f"token, rho = {fit.glance().rho})"))
    assert_close(given.fitted, fit.fitted, 1e-5)
    assert abs(fit.glance().rho - 0.5) < 0.15


def test_what_is_left_is_independent_and_simulations_are_not():
    fit = true_model()
    assert abs(fit.autocorrelation().estimate[1]) < 0.1
    errors = (fit.simulate(40, seed=1, groups="fitted") - fit.fitted).to_numpy().reshape(-1, 12)
    for lag in (1, 2):
        found = np.mean(errors[:, lag:] * errors[:, :-lag]) / fit.glance().sigma ** 2
        assert abs(found - fit.glance().rho ** lag) < 0.05


def test_autocorrelation_of_a_fit_without_ar():
    data = tracks().sample(frac=1, random_state=2)
    fit = rx.lmer("y ~ ns(time, 4) + (1 | speaker)", data)
    own = data.assign(r=fit.residuals - fit.residuals.mean()).pivot(
        index="token", columns="time", values="r"
    )
    own = own.to_numpy()
    expected = [np.mean(own[:, lag:] * own[:, :-lag]) / np.mean(own**2) for lag in (1, 2, 3)]
    assert_close(fit.autocorrelation("time", "token", lags=3).estimate, expected, 1e-8)
    assert fit.plot_autocorrelation(time="time", series="token").get_xlabel() == "Lag, in steps"


def test_a_fit_with_ar_is_compared_with_one_without():
    with_ar = rx.lmer(FORMULA.format("time"), tracks())
    without = rx.lmer("y ~ group + time + (1 | speaker)", tracks(), reml=False)
    row = rx.anova(without, with_ar).iloc[1]
    assert row.df == 1
    assert_close(row.statistic, 2 * (NLME["by_ml"]["log_lik"] - without.glance().log_lik), 1e-5)
    assert "AR(1) over time within each token" in said(with_ar.summary())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda d: rx.gam("y ~ s(time) + ar(time, speaker)", d),
            "time = 0 is repeated where speaker is 's01'",
        ),
        (lambda d: rx.gam("y ~ s(time) + ar(time, token:time)", d), "No series has two rows"),
        (lambda d: rx.gam("y ~ s(time) + ar(item, token)", d), "holds text"),
        (lambda d: rx.gam("y ~ s(time) + ar(time, token, rho = 1)", d), "between -1 and 1"),
        (lambda d: rx.gam("y ~ s(time) + ar(time, token, p = 2)", d), r"AR\(1\)"),
        (lambda d: rx.gam("y > 0 ~ s(time) + ar(time, token)", d, "binomial"), "Gaussian"),
        (lambda d: rx.lm("y ~ time + ar(time, token)", d), "in gam or lmer"),
        (lambda d: rx.brm("y ~ time + ar(time, token)", d), "in gam or lmer"),
        (lambda d: rx.lmer(FORMULA.format("time"), d).bootstrap(), r"ar\(\) has no"),
        (lambda d: rx.lmer(FORMULA.format("time"), d, tests="kenward-roger"), r"ar\(\) has no"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(rx.RegressaxError, match=message):
        call(tracks())
