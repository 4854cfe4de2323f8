"""Grouped posteriors with predictors far from zero, and with priors that conflict with the data."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import regressax as rx
from benchmarks import audit
from tests.bayes.test_exact import HALF_T, assert_follows, integrate
from tests.support import assert_close, grouped, said, toy

SPREADS = ["sd_s__Intercept", "sd_s__year", "cor_s__Intercept__year"]


def years(family="gaussian"):
    """Twenty subjects, whose intercepts vary by 3 in the middle year and whose slopes by 0.35."""
    rng, (s, year) = np.random.default_rng(1), np.divmod(np.arange(400), 20)
    eta = rng.normal(0, 3, 20)[s] + rng.normal(0.2, 0.35, 20)[s] * (year - 9.5)
    y = {
        "gaussian": rng.normal(eta, 2),
        "bernoulli": rng.uniform(size=400) < special.expit(eta / 2),
        "cumulative": np.digitize(eta / 2 + rng.logistic(size=400), [-1, 0, 1]),
    }
    return pd.DataFrame({"y": y[family], "year": year + 2000.0, "s": s})


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "cumulative"])
def test_a_slope_on_years_is_as_on_centred_years(family):
    data, formula = years(family), "y ~ year + (year | s)"
    far = rx.brm(formula, data, family=family, seed=1)
    near = rx.brm(formula, data.eval("year = year - 2009.5"), family=family, seed=1)
    ours, theirs = (post.tidy().loc[["year", "sd_s__year"]] for post in (far, near))
    assert_close(ours.estimate, theirs.estimate, atol=0.1 * theirs.std_error.min())
    assert_close(ours.std_error, theirs.std_error, rtol=0.08)

    # The results are in the formula's terms: an intercept in year 0.
    first, second, cor = near.draws[SPREADS].to_numpy().T
    at_zero = np.sqrt(first**2 - 2 * 2009.5 * cor * first * second + (2009.5 * second) ** 2)
    assert far.draws.sd_s__Intercept.mean() == pytest.approx(at_zero.mean(), rel=0.03)
    assert np.corrcoef(far.predict().estimate, near.predict().estimate)[0, 1] > 0.999
    assert "default priors on the sds and correlations by s apply at the mean of year" in said(far)
    assert "applied at the means of the predictors" in said(far.report())
    assert "at the mean" not in said(near)


@pytest.mark.parametrize(
    "prior", [None, {"sd": "student_t(3, 0, 2.5)"}, {"sd": "uniform(0, 5000)"}]
)
def test_years_find_the_mode_that_reml_does(prior):
    data, formula = years(), "y ~ year + (year | s)"
    post, reml = rx.brm(formula, data, prior=prior, seed=1), rx.lmer(formula, data)
    assert post.tidy().std_error["year"] == pytest.approx(reml.tidy().std_error["year"], rel=0.15)
    assert ("apply where year is zero" in said(post)) == bool(prior)


def test_twelve_subjects_on_an_offset_have_lmers_error():
    post = rx.brm("y ~ x + (x | s)", grouped().eval("x = x + 2000"), seed=1)
    assert 0.135952 < post.tidy().std_error["x"] < 0.17


def test_default_priors_at_the_mean_are_those_of_the_centred_predictor(tmp_path):
    data = grouped(z=lambda d: d.x - d.x.mean(), arm=lambda d: np.where(d.item % 2, "c", "t"))
    data = data.assign(z=data.z - data.groupby("arm").z.transform("mean")).eval("x = z + 500")
    options = {"prior": {"b": "normal(0, 1)"}, "sample_prior": "only", "seed": 1}
    prior = rx.brm("y ~ 1 + (x * arm | s)", data, **options | {"prior": None})
    effects = prior.to_arviz().posterior.r_s.to_numpy()[:, :, 0].reshape(-1, 4)
    intercept, slope, arm, interaction = effects.T
    centred = np.array([intercept + 500 * slope, slope, arm + 500 * interaction, interaction])
    rng = np.random.default_rng(0)
    expected = 2.5 * rng.standard_t(3, 10**5) * rng.normal(size=10**5)
    assert min(stats.ks_2samp(own, expected).pvalue for own in centred) > 0.001
    prior.save(tmp_path / "prior.nc")
    assert str(rx.load(tmp_path / "prior.nc")) == str(prior)


@pytest.mark.parametrize("slope", [5, 3.5])
def test_a_group_term_that_does_nothing_leaves_each_mode_its_share(slope):
    prior = {"b": f"student_t(3, {slope}, 0.01)", "sigma": HALF_T[0], "sd": "normal(0, 0.001)"}
    post = rx.brm("y ~ 0 + x + (1 | g)", toy(g=[0, 1] * 4), prior=prior, seed=1)
    cdfs = integrate(toy(), stats.t(3, slope, 0.01), HALF_T[1])
    for name, cdf in zip(["x", "sigma"], cdfs, strict=True):
        assert_follows(post, name, cdf)


def test_a_narrow_prior_keeps_its_mode_in_a_binary_model():
    x = np.random.default_rng(5).normal(size=120)
    b, prior = x > np.roll(x, 1), {"b": "student_t(3, 0, 0.0001)"}
    post = rx.brm("b ~ 0 + x", {"x": x, "b": b}, family="binomial", prior=prior, seed=1)
    grid = np.sinh(np.linspace(-11, 12, 20001)) * 1e-4
    log = special.log_expit(np.outer(grid, np.where(b, x, -x))).sum(axis=1)
    mass = np.exp(log - log.max()) * stats.t.pdf(grid, 3, 0, 1e-4) * np.gradient(grid)
    assert_follows(post, "x", lambda values: np.interp(values, grid, np.cumsum(mass) / mass.sum()))


def test_separated_data_follow_their_prior_away_from_zero():
    x = np.random.default_rng(5).normal(size=120)
    options = {"family": "binomial", "link": "cloglog", "prior": {"b": "student_t(3, 0, 2.5)"}}
    assert rx.brm("b ~ x", {"x": x, "b": x > 0}, **options, seed=1).draws.x.min() > 2


def test_a_model_with_only_group_terms():
    data = grouped()
    post = rx.brm("y ~ 0 + (1 | s)", data, seed=1)
    assert list(post.tidy().index) == ["sd_s__Intercept", "sigma"]

    # The subjects' means are independent normals about zero, and the rest is a chi-squared.
    means = data.groupby("s").y.transform("mean")
    sd, sigma = np.ix_(np.linspace(5, 50, 2000), np.linspace(0.8, 3, 500))
    between = sigma**2 + 6 * sd**2
    log = -6 * np.log(between) - (means**2).sum() / between / 2
    log = log - 60 * np.log(sigma) - ((data.y - means) ** 2).sum() / sigma**2 / 2
    mass = (np.exp(log - log.max()) * stats.t.pdf(sd / 2.5, 3) * stats.t.pdf(sigma / 2.5, 3)).sum(1)
    assert_follows(
        post, "sd_s__Intercept", lambda x: np.interp(x, sd[:, 0], mass.cumsum() / mass.sum())
    )
    assert_close(post.predict().estimate, means, atol=0.15)
    assert "sd(Intercept)" in str(post)
    assert "We fitted" in post.report()


def test_a_spike_of_the_centred_coordinates_is_not_taken_for_a_mode():
    """With priors on the effects at x = 0, far from the data. Importance sampling is the judge."""
    assert audit.verdict(18)[0] == "right"
    assert len(rx.brm(**audit.case(18).arguments, seed=1)._model.visited) == 1
