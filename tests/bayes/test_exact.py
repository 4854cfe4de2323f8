"""Against posteriors that can be written down or integrated numerically."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import linalg, stats

import regressax as rx
from tests.support import toy, unbalanced


def assert_follows(post, name, cdf):
    """The share of draws below each of several true quantiles, within four standard errors."""
    shares, row = np.array([0.025, 0.2, 0.5, 0.8, 0.975]), post.tidy().loc[name]
    effective = min(row.ess_bulk, row.ess_tail, len(post.draws))
    assert effective > 1000
    found = (cdf(post.draws[name].to_numpy())[:, None] < shares).mean(axis=0)
    assert (np.abs(found - shares) < 4 * np.sqrt(shares * (1 - shares) / effective)).all(), found


@pytest.mark.parametrize(("rows", "unit"), [(72, 1), (8, 1), (72, 1e6), (72, 1e-6)])
def test_flat_priors_give_students_t(rows, unit):
    data = unbalanced().head(rows).eval(f"y = y * {unit}")
    post = rx.brm("y ~ x + z", data, prior={"Intercept": "flat", "sigma": "flat"}, seed=1)
    x = np.column_stack([np.ones(rows), data.x, data.z])
    b, (rss,), *_ = np.linalg.lstsq(x, data.y)
    df = rows - 3 - 1  # a flat prior on sigma, and not on its log, costs one more
    scales = np.sqrt(rss / df * np.diag(np.linalg.inv(x.T @ x)))
    for name, centre, scale in zip(["Intercept", "x", "z"], b, scales, strict=True):
        assert_follows(post, name, stats.t(df, centre, scale).cdf)
    assert_follows(post, "sigma", lambda sigma: stats.chi2(df).sf(rss / sigma**2))


def integrate(data, slope, sigma):
    """The marginal distribution functions of y ~ 0 + x, on a fine grid."""
    x, y = data.x.to_numpy(), data.y.to_numpy()
    offsets = np.sinh(np.linspace(-14, 14, 1500)) * 1e-4
    b = np.unique(
        np.concatenate(
            [
                x @ y / (x @ x) + offsets,
                slope.median() + offsets,
                np.clip(slope.support(), -99, 99)[:, None] + offsets,
            ],
            axis=None,
        )
    )
    rss = y @ y - 2 * b * (x @ y) + b**2 * (x @ x)
    reach = np.clip(sigma.support(), 0.05, 500)
    for _ in range(2):  # the second time, only where sigma has mass
        s = np.geomspace(*reach, 1500)
        log = (
            slope.logpdf(b)[:, None]
            + sigma.logpdf(s)
            - len(y) * np.log(s)
            - rss[:, None] / (2 * s**2)
        )
        mass = np.exp(log - log.max()) * np.outer(np.gradient(b), np.gradient(s))
        reach = s[mass.sum(axis=0) > 1e-12 * mass.sum()][[0, -1]]

    def cdf(grid, masses):
        return lambda values: np.interp(
            values, grid, (np.cumsum(masses) - masses / 2) / masses.sum()
        )

    return cdf(b, mass.sum(axis=1)), cdf(s, mass.sum(axis=0))


HALF_T = ("student_t(3, 0, 5)", stats.t(3, 0, 5))
HARD = {
    "tight and far": (1, ("normal(10, 0.01)", stats.norm(10, 0.01)), HALF_T),
    "two modes of sigma": (1, ("normal(10, 1.3)", stats.norm(10, 1.3)), HALF_T),
    "tight and far, many rows": (100, ("normal(3, 0.01)", stats.norm(3, 0.01)), HALF_T),
    "two modes of the slope": (1, ("student_t(3, 5, 0.01)", stats.t(3, 5, 0.01)), HALF_T),
    "the data escape the prior": (10, ("student_t(3, 5, 0.01)", stats.t(3, 5, 0.01)), HALF_T),
    "a spike near the data": (1, ("student_t(1, 1.3, 0.01)", stats.t(1, 1.3, 0.01)), HALF_T),
    "a pushed bound": (1, ("uniform(-1, 1)", stats.uniform(-1, 2)), HALF_T),
    "a bound pushed hard": (1000, ("uniform(2, 9)", stats.uniform(2, 7)), HALF_T),
    "a truncated normal": (
        1,
        (dist.TruncatedNormal(0, 1, high=0), stats.truncnorm(-np.inf, 0)),
        HALF_T,
    ),
    "a bounded sigma": (
        10,
        ("normal(0, 9)", stats.norm(0, 9)),
        ("uniform(0.2, 1)", stats.uniform(0.2, 0.8)),
    ),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_priors(name):
    repeats, (slope, slope_density), (sigma, sigma_density) = HARD[name]
    data = pd.concat([toy()] * repeats)
    draws = 5000 if "spike" in name else 2500  # there, only a draw in ten is effective
    post = rx.brm("y ~ 0 + x", data, prior={"b": slope, "sigma": sigma}, draws=draws, seed=1)
    for parameter, cdf in zip(
        ["x", "sigma"], integrate(data, slope_density, sigma_density), strict=True
    ):
        assert_follows(post, parameter, cdf)


def test_the_savage_dickey_ratio_with_sigma_all_but_known():
    data, prior = (
        toy(y=[1, -1, 2, 0, 1, -2, 3, 1]),
        {"b": "normal(0, 0.5)", "sigma": "normal(2, 0.0001)"},
    )
    post = rx.brm("y ~ 0 + x", data, prior=prior, draws=2500, seed=1)
    precision = data.x @ data.x / 4 + 4
    exact = stats.norm(data.x @ data.y / 4 / precision, precision**-0.5).pdf(0) / stats.norm(
        0, 0.5
    ).pdf(0)
    assert post.hypothesis("x = 0").table.evid_ratio[0] == pytest.approx(exact, rel=0.08)


def exact_ratio(data, prior, sigma):
    """Of `y ~ 0 + x` at a slope of zero: its likelihood over the likelihood's prior mean."""
    x, y, s = data.x.to_numpy(), data.y.to_numpy(), np.geomspace(0.05, 50, 800)
    b = np.sinh(np.linspace(-12, 12, 4001)) * 1e-4
    rss = y @ y - 2 * b * (x @ y) + b**2 * (x @ x)
    log = sigma.logpdf(s) - len(y) * np.log(s) - rss[:, None] / (2 * s**2)
    likelihood = np.trapezoid(np.exp(log - log.max()), s)
    return likelihood[2000] / np.trapezoid(likelihood * prior.pdf(b), b)


@pytest.mark.parametrize("errors", [0.5, 3.7, 7])
@pytest.mark.parametrize(
    ("text", "prior"),
    [
        ("cauchy(0, 0.01)", stats.cauchy(0, 0.01)),
        ("normal(0, 1)", stats.norm(0, 1)),
        ("normal(0, 300)", stats.norm(0, 300)),
    ],
)
def test_the_ratio_at_a_point_is_that_of_quadrature_however_far_out(text, prior, errors):
    x, noise = np.tile([-1.0, 1.0], 20), np.tile([1.0, 1.0, -1.0, -1.0], 10)
    data = pd.DataFrame({"x": x, "y": errors / np.sqrt(40) * x + noise})
    post = rx.brm("y ~ 0 + x", data, prior={"b": text, "sigma": HALF_T[0]}, seed=1)
    found, exact = post.hypothesis("x = 0").table.iloc[0], exact_ratio(data, prior, HALF_T[1])
    assert found.evid_ratio == pytest.approx(exact, rel=0.05)


def conflicting(slopes):
    """Orthogonal columns, with each slope seven errors from zero if sigma is one."""
    columns = linalg.hadamard(64)[:, 1 : slopes + 2]
    data = pd.DataFrame(columns[:, 1:]).add_prefix("x")
    return data.assign(y=columns[:, 0] + 7 / 8 * data.sum(axis=1))


def test_each_of_many_conflicting_priors_keeps_its_mode():
    prior = {"b": "student_t(3, 0, 0.00037)", "sigma": "normal(1, 0.00001)"}
    post = rx.brm("y ~ 0 + .", conflicting(4), prior=prior, draws=2500, seed=1)
    b = np.sinh(np.linspace(-10, 10, 20001)) * 2e-4
    mass = stats.t.pdf(b, 3, 0, 0.00037) * stats.norm.pdf(b, 7 / 8, 1 / 8) * np.gradient(b)
    share = mass[b < 0.1].sum() / mass.sum()
    assert 0.1 < share < 0.9
    assert list((post.draws.filter(like="x") < 0.1).mean()) == pytest.approx([share] * 4, abs=0.04)
    with pytest.raises(rx.RegressaxError, match=r"'x0', .* more separate modes .* Widen"):
        rx.brm("y ~ 0 + .", conflicting(12), prior=prior)


def test_either_of_two_like_columns_can_take_the_effect():
    rng = np.random.default_rng(0)
    shared, own, noise = np.linalg.qr(rng.normal(size=(60, 3))).Q.T * np.sqrt(60)
    data = {"u": shared + own / 20, "v": shared - own / 20, "y": 2 * shared + noise}
    post = rx.brm("y ~ 0 + u + v", data, prior={"b": "student_t(3, 0, 0.003)"}, seed=1)
    assert (post.draws.u > post.draws.v).mean() == pytest.approx(0.5, abs=0.06)


def test_prior_draws_follow_the_priors_and_their_centring():
    prior = {"Intercept": "normal(5, 1)", "b": "normal(1, 2)", "sigma": "cauchy(0, 3)"}
    post = rx.brm("y ~ x", toy(), prior=prior, sample_prior="only", seed=1)
    centre = toy().x.mean()
    assert_follows(post, "x", stats.norm(1, 2).cdf)
    assert_follows(post, "Intercept", stats.norm(5 - centre, np.hypot(1, 2 * centre)).cdf)
    assert_follows(post, "sigma", stats.halfcauchy(0, 3).cdf)
