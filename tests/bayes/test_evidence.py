"""Marginal likelihoods and Bayes factors of posteriors, against quadrature and long brms runs."""

import math
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import regressax as rx
from tests.support import FIXTURES, assert_close, fixture, grouped, said

PRIOR = {"Intercept": "normal(0, 2)", "b": "normal(0, 1)", "sigma": "exponential(1)"}
LOG_SDS, STEP = np.linspace(-7, 3, 201, retstep=True)
SDS, LOG_MASSES = np.exp(LOG_SDS), LOG_SDS - np.exp(LOG_SDS) + np.log(STEP)  # of exponential(1)


def rows(slope=0.4, count=40):
    rng = np.random.default_rng(1)
    x, z, s = rng.normal(1, 1, count), rng.normal(size=count), np.arange(count) % 8
    y = slope * (x - 1) + 0.1 * z + 0.5 * rng.normal(size=8)[s] + rng.normal(size=count)
    return pd.DataFrame({"x": x, "z": z, "s": s, "y": y, "k": (y > 0).astype(int)})


def exact(data, covariance, mean=0, groups=None):
    """log p(y), where all but the sds is normal and gives the rows this mean and covariance."""

    def given(covariance):
        values, vectors = np.linalg.eigh(covariance)
        sds = np.sqrt(np.maximum(values, 0) + SDS[:, None] ** 2)
        densities = stats.norm.logpdf((data.y.to_numpy() - mean) @ vectors, 0, sds)
        return special.logsumexp(densities.sum(axis=1) + LOG_MASSES)

    if groups is None:
        return given(covariance)
    same = np.equal.outer(*[groups.to_numpy()] * 2)
    return special.logsumexp([given(covariance + sd**2 * same) for sd in SDS] + LOG_MASSES)


def from_priors(data, **scales):
    """The covariance that the intercept and these slopes give the rows."""
    centred = ((data[name] - data[name].mean()).to_numpy() * s for name, s in scales.items())
    return 4 + sum((np.outer(x, x) for x in centred), np.zeros((len(data),) * 2))


def assert_covered(estimate, error, expected):
    assert abs(estimate - expected) < min(0.05, 4.5 * error + 1e-3)


@cache
def fit(slope=0.4):
    return rx.brm("y ~ x + z", rows(slope), prior=PRIOR, seed=1)


@pytest.mark.parametrize(("slope", "scale"), [(0.0, 300), (0.4, 1), (3.2, 1)])
def test_a_gaussian_model_from_1e_minus_3_to_1e12(slope, scale):
    data = rows(slope)
    post = rx.brm("y ~ x + z", data, prior=PRIOR | {"b_x": f"normal(0, {scale})"}, seed=1)
    whole, fewer = exact(data, from_priors(data, x=scale, z=1)), exact(data, from_priors(data, z=1))
    assert_covered(*post.log_evidence(), whole)
    for found in (post.bayes_factor("x"), rx.bayes_factor(post, post.update("y ~ z"))):
        assert_covered(found.log_bf10, found.error, whole - fewer)
    assert_close(post.hypothesis("x = 0").table.evid_ratio, [1 / post.bayes_factor("b_x").bf10])


def test_group_terms_stay_in_both_models_and_can_be_tested():
    data, prior = rows(1.5), PRIOR | {"sd": "exponential(1)"}
    post = rx.brm("y ~ x + (1 | s)", data, prior=prior, seed=1)
    whole = exact(data, from_priors(data, x=1), groups=data.s)
    assert_covered(*post.log_evidence(), whole)
    for term, fewer in {
        "x": exact(data, from_priors(data), groups=data.s),
        "sd_s": exact(data, from_priors(data, x=1)),
    }.items():
        found = post.bayes_factor(term)
        assert_covered(found.log_bf10, found.error, whole - fewer)

    scores, kept = post.loo(group="s", refits=2), (data.s % 2 == 1).to_numpy()
    others = exact(data[kept], from_priors(data, x=1)[np.ix_(kept, kept)], groups=data.s[kept])
    assert float(scores.elpd_i.sel(row="0, 2, 4, 6")) == pytest.approx(whole - others, abs=0.07)


def test_a_binary_model_with_a_one_sided_prior():
    data, prior = rows(1.5), {"Intercept": "normal(0, 2)", "b": "exponential(1)"}
    post = rx.brm("k ~ x", data, family="bernoulli", prior=prior, seed=1)
    (a, da), (b, db) = np.linspace(-6, 6, 121, retstep=True), np.linspace(0, 15, 301, retstep=True)
    eta = a[:, None, None] + b[:, None] * (data.x - data.x.mean()).to_numpy()
    likelihood = special.expit((2 * data.k.to_numpy() - 1) * eta).prod(axis=2)
    by_slope = da * stats.norm(0, 2).pdf(a) @ likelihood
    whole = np.trapezoid(by_slope * np.exp(-b), dx=db)
    assert_covered(*post.log_evidence(), np.log(whole))
    found = post.bayes_factor("x")
    assert_covered(found.log_bf10, found.error, np.log(whole / by_slope[0]))


def test_separate_modes_are_added_up():
    data = rows(1.9)
    post = rx.brm("y ~ x", data, prior=PRIOR | {"b": "student_t(4, 0, 0.01)"}, seed=1)
    assert 0.05 < (post.draws.x > 0.3).mean() < 0.95
    u, step = np.linspace(-8, 8, 321, retstep=True)
    slopes, x = 0.002 * np.sinh(u), (data.x - data.x.mean()).to_numpy()
    masses = stats.t(4, 0, 0.01).logpdf(slopes) + np.log(0.002 * np.cosh(u) * step)
    given = [exact(data, from_priors(data), slope * x) for slope in slopes]
    assert_covered(*post.log_evidence(), special.logsumexp(masses + given))


@pytest.mark.parametrize("name", ["crossed", "cumulative_groups"])
def test_against_long_brms_runs(name):
    case = fixture("brms_evidence")["cases"][name]
    family = case.get("family", "gaussian")
    post = rx.brm(case["formula"], grouped(), family=family, prior={"b": "normal(0, 1)"}, seed=1)
    # brms leaves the prior of three thresholds with the mass of one of their six orders.
    expected = case["log_evidence"] + math.log(6) * (family == "cumulative")
    estimate, error = post.log_evidence()
    assert abs(estimate - expected) < 4.5 * np.hypot(error, case["sd"])


def test_linear_claims_are_weighed_however_far_out():
    data, post = rows(2.2), fit(2.2)
    whole, (x, z) = (
        exact(data, from_priors(data, x=1, z=1)),
        (data.x - data.x.mean(), data.z - data.z.mean()),
    )
    # Each prior, given the claim. The intercept at zero is the centred one less this much.
    shift = np.array([1, -data.x.mean(), -data.z.mean()])
    variances, columns = np.diag([4.0, 1, 1]), np.column_stack([1 + 0 * x, x, z])
    given = variances - np.outer(variances @ shift, variances @ shift) / (shift @ variances @ shift)
    expected = {
        "x = z": exact(data, 4 + np.outer(x + z, x + z) / 2),
        "2 * x = 3": exact(data, from_priors(data, z=1), 1.5 * x.to_numpy()),
        "Intercept = 0": exact(data, columns @ given @ columns.T),
    }
    found = post.hypothesis(list(expected)).table.evid_ratio
    assert_close(np.log(found), np.array(list(expected.values())) - whole, atol=0.05)
    assert post.bayes_factor("Intercept").bf01 == pytest.approx(found[2])
    assert "there are too few" in post.hypothesis("exp(x) = exp(z)").table.note[0]


def test_sensitivity_reweights_nearby_and_refits_far_away():
    data, scales = rows(1.0), [10, 0.01, 0.1, 0.5, 1, 2]
    table, null = fit(1.0).sensitivity("x", scales), exact(data, from_priors(data, z=1))
    assert table.scale.tolist() == scales
    assert table.refitted[1] and not table.refitted[3:].any()
    for row in table.itertuples():
        whole = exact(data, from_priors(data, x=row.scale, z=1))
        assert abs(row.log_bf10 - (whole - null)) < 4.5 * row.error + 1e-3 < 0.15
    again = fit(1.0).update(prior={"b_x": "normal(0, 0.5)"}).tidy().loc["x"]
    ends = ["estimate", "lower", "upper"]
    assert_close(table.loc[3, ends], again[ends], atol=0.3 * again.std_error)
    assert "depends on the prior" in table.report()
    factors, estimates = table.plot()
    assert_close(10 ** factors.lines[0].get_ydata(), table.sort_values("scale").bf10)
    assert_close(estimates.lines[0].get_ydata(), table.sort_values("scale").estimate)


def test_loo_refits_an_outlier():
    data = rows()
    data.loc[3, ["x", "y"]] = 9, -8
    post, kept = rx.brm("y ~ x + z", data, prior=PRIOR, seed=1), data.index != 3
    with pytest.warns(rx.RegressaxWarning, match=r"1 row \(3\).*refits=1"):
        post.loo(refits=0)
    covariance, found = from_priors(data, x=1, z=1), post.loo()
    expected = exact(data, covariance) - exact(data[kept], covariance[np.ix_(kept, kept)])
    assert float(found.elpd_i[3]) == pytest.approx(expected, abs=0.05)
    assert not found.warning
    assert "1 row (3), so the model was refitted" in said(found)


def test_compare_leaves_out_the_levels_of_any_column():
    data, whole = rows(), from_priors(rows(), x=1, z=1)
    others = [(data.s != level).to_numpy() for level in range(8)]
    expected = sum(exact(data, whole) - exact(data[k], whole[np.ix_(k, k)]) for k in others)
    table = rx.compare(both=fit(), one=fit().update("y ~ x"), group="s")
    assert table.elpd["both"] == pytest.approx(expected, abs=0.1)


def test_a_loaded_fit_has_the_same_evidence(tmp_path):
    fit().save(tmp_path / "fit.nc")
    assert_close(rx.load(tmp_path / "fit.nc").log_evidence(), fit().log_evidence(), atol=0.01)
    old = rx.load(FIXTURES / "version_1_brm.nc")
    assert old.bayes_factor("a").log_bf10 == pytest.approx(
        old.update().bayes_factor("a").log_bf10, abs=0.05
    )


def test_a_saved_fit_of_dask_data_needs_no_rows(tmp_path):
    data = pytest.importorskip("dask.dataframe").from_pandas(rows(), 2)
    fit().update(data=data).save(tmp_path / "fit.nc")
    expected = exact(rows(), from_priors(rows(), x=1, z=1))
    assert_covered(*rx.load(tmp_path / "fit.nc").log_evidence(), expected)


def test_a_flat_prior_that_both_share_cancels():
    data, flat = rows(), rx.brm("y ~ x + z", rows(), prior=PRIOR | {"b_z": "flat"}, seed=1)
    expected = exact(data, from_priors(data, x=1, z=100)) - exact(data, from_priors(data, z=100))
    found = rx.bayes_factor(flat, flat.update("y ~ z"))
    assert_covered(found.log_bf10, found.error, expected)
    with pytest.raises(rx.RegressaxError, match="needs proper priors"):
        flat.log_evidence()
    for other in (fit(), flat.update("y ~ x"), flat.update(data=data.assign(z=2 * data.z))):
        with pytest.raises(rx.RegressaxError, match="'z' is flat"):
            rx.bayes_factor(other, flat)


def test_a_refusal_suggests_a_prior_on_the_datas_own_scale():
    post = rx.brm("body_mass_g ~ sex + flipper_length_mm", rx.penguins(), seed=1)
    with pytest.raises(rx.RegressaxError, match=r"'b_sexmale': 'normal\(0, 400\)'"):
        post.bayes_factor("sex")
    with pytest.raises(rx.RegressaxError, match="'Intercept' is a default"):
        post.bayes_factor("Intercept")


def test_other_data_are_refused_and_a_lognormal_has_its_jacobian():
    data = rows().assign(t=lambda d: np.exp(d.y))
    plain, logged = fit().update("t ~ x + z", data), fit().update("log(t) ~ x + z", data)
    for other, why in [(logged, "Jacobian"), (plain.update(data=data[1:]), "different rows")]:
        with pytest.raises(rx.RegressaxError, match=why):
            rx.bayes_factor(plain, other)
    found = rx.bayes_factor(plain.update(family="lognormal"), plain)
    expected = logged.log_evidence().estimate - data.y.sum() - plain.log_evidence().estimate
    assert found.log_bf10 == pytest.approx(expected, abs=0.02)


def test_rope_is_the_share_of_the_draws():
    draws, size = fit().draws, rows().y.std(ddof=0) / 10
    assert fit().rope(-0.1, 0.3)["z"] == draws.z.between(-0.1, 0.3).mean()
    assert fit().rope()["z"] == draws.z.between(-size, size).mean()


@pytest.mark.parametrize(
    ("factor", "words"),
    [
        (43.2, "43.2 times as likely under one as under other (BF10 = 43.2, numerical error 1%)"),
        (1 / 12, "strong evidence for other"),
        (0.5, "inconclusive"),
        (3.03, "inconclusive"),
    ],
)
def test_a_report_takes_no_side_near_one(factor, words):
    text = rx.BayesFactor(math.log(factor), 0.01, ("one", "other"), "The priors.").report()
    assert words in text
    assert ("evidence for" in text) == (words != "inconclusive")
