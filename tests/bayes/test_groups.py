"""Posteriors with group terms. Models of one shape share a compiled sampler, so they recur."""

import pickle
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from benchmarks import agreement
from tests.support import assert_close, compilations, grouped

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k")
fit = cache(agreement.fit)
CROSSED = agreement.CASES["crossed"]["formula"]


@pytest.mark.parametrize(
    "name", ["crossed", "nested", "own_priors", "weights_groups", "lognormal_groups"]
)
def test_agrees_with_long_brms_runs(name):
    # Leaving out a heavy row is noisy.
    post = agreement.fit(name, draws=5000) if name == "weights_groups" else fit(name)
    theirs = agreement.CASES[name]
    assert agreement.errors(name, post).abs().max(axis=None) < agreement.MOST_ERRORS
    assert post.r_squared().estimate == pytest.approx(theirs["r_squared"], abs=0.005)
    assert post.loo(refits=0).elpd == pytest.approx(theirs["elpd_loo"], abs=1.5)


def test_four_groups_against_quadrature():
    data = {"y": [1, 2, 6, 2, 3, 4, 0, 4, 8, 3, 4, 5], "g": np.repeat(range(4), 3)}
    wide = "student_t(3, 0, 2.5)"
    prior = {"Intercept": "flat", "sd": wide, "sigma": wide}
    sd = rx.brm("y ~ 1 + (1 | g)", data, prior=prior, draws=5000, seed=1).draws.sd_g__Intercept
    assert (np.abs(sd.quantile([0.025, 0.5, 0.975]) - [0.03, 0.68, 3.21]) < [0.01, 0.03, 0.2]).all()


def simulated(groups, rows, sd, crossed_sd=0.0):
    rng, g = np.random.default_rng(groups + rows), np.repeat(range(groups), rows)
    x, h = rng.normal(size=len(g)), rng.permutation(len(g)) % 6
    effects = sd * rng.normal(size=groups)[g] + crossed_sd * rng.normal(size=6)[h]
    return pd.DataFrame({"g": g, "h": h, "x": x, "y": x + effects + rng.normal(size=len(g))})


@pytest.mark.parametrize(
    ("terms", "design"),
    [("(1 | g)", (4, rows, sd)) for rows in (2, 2000) for sd in (0, 1)]
    + [("(1 | h) + (1 | g)", (16, rows, sd, 1)) for rows in (2, 2000) for sd in (0, 1)],
)
def test_no_tuning_is_needed(terms, design):
    summary = rx.brm(f"y ~ x + {terms}", simulated(*design), seed=1).glance()
    assert summary.divergences == 0
    assert summary.max_rhat < 1.01
    assert summary.min_ess_bulk > 1000


def test_other_data_and_priors_compile_nothing():
    post = fit("crossed")
    with compilations() as compiled:
        post.update(data=grouped().query("s > 2 and item > 1"), prior={"sd": "exponential(1)"})
    assert compiled == []


def test_the_summary_has_brms_layout():
    post = fit("crossed")
    assert list(post.tidy().index) == [
        *["Intercept", "x", "sd_s__Intercept", "sd_s__x", "sd_item__Intercept"],
        *["cor_s__Intercept__x", "sigma"],
    ]
    lines = str(post).splitlines()
    start = lines.index("Multilevel Hyperparameters:")
    assert lines[start + 1] == "~s (Number of levels: 12)"
    assert lines[start + 5].split()[:2] == [
        "cor(Intercept,x)",
        f"{post.draws.cor_s__Intercept__x.mean():.2f}",
    ]
    assert "new row of a known group (s and item)" in str(post.loo(refits=0))
    assert "lkj(1) on the correlations" in post.report()


def test_predictions_and_claims_use_each_draws_own_effects():
    post = fit("crossed")
    effects = post.to_arviz().posterior
    own = effects.r_s.sel(s__level="3").to_numpy().reshape(-1, 2)
    item = effects.r_item.sel(item__level="5").to_numpy().ravel()
    expected = post.draws.Intercept + 2 * post.draws.x + own @ [1, 2] + item
    assert_close(post.predict_draws({"x": [2], "s": [3], "item": [5]})[0], expected)
    assert_close(post.ranef().query("group == 's' and level == '3'").estimate, own.mean(axis=0))
    claim = post.hypothesis("sd_s__Intercept > sd_item__Intercept").table.post_prob[0]
    assert claim == (post.draws.sd_s__Intercept > post.draws.sd_item__Intercept).mean()


def test_the_savage_dickey_ratio_of_a_correlation():
    post = fit("crossed")
    density = (post.draws.cor_s__Intercept__x.abs() < 0.1).mean() / 0.2
    found = post.hypothesis("cor_s__Intercept__x = 0").table.evid_ratio[0]
    assert found == pytest.approx(density / 0.5, rel=0.2)  # LKJ(1) is uniform for one correlation


def test_prior_draws_of_sds_correlations_and_effects():
    prior = {
        "b": "normal(0, 1)",
        "sd": "exponential(1)",
        "sd_s__fb": "uniform(2, 3)",
        "cor": "lkj(3)",
    }
    post = rx.brm("y ~ f + (f | s)", grouped(), prior=prior, sample_prior="only", seed=1)
    draws, effects = post.draws, post.to_arviz().posterior.r_s.to_numpy().reshape(-1, 12, 3)
    standard = effects[:, 0] / draws.filter(like="sd_").to_numpy()
    laws = {"sd_s__fc": stats.expon(), "sd_s__fb": stats.uniform(2, 1)}
    laws |= dict.fromkeys(draws.filter(like="cor_"), stats.beta(3.5, 3.5, -1, 2))
    assert min(stats.kstest(draws[name], law.cdf).pvalue for name, law in laws.items()) > 0.001
    assert stats.kstest(standard[:, 2], stats.norm.cdf).pvalue > 0.001
    assert np.polyfit(draws.cor_s__fb__fc, standard[:, 1] * standard[:, 2], 1)[0] > 0.8


def test_saved_pickled_and_reused(tmp_path):
    post, path = fit("crossed"), tmp_path / "fit.nc"
    post.save(path)
    reused = rx.brm(CROSSED, grouped(), seed=1, file=path)
    for copy in (rx.load(path), pickle.loads(pickle.dumps(post)), reused):
        assert str(copy) == str(post)
        assert_close(copy.predict(), post.predict(), rtol=1e-12)


def test_dask_data_gives_the_same_posterior():
    post = rx.brm(CROSSED, dd.from_pandas(grouped(), npartitions=5), seed=1)
    assert agreement.errors("crossed", post).abs().max(axis=None) < agreement.MOST_ERRORS
    assert post.r_squared().estimate == pytest.approx(
        fit("crossed").r_squared().estimate, abs=0.005
    )


def test_checks_by_group_draw_each_groups_own_rows():
    post, data = fit("crossed"), grouped()
    means = post.pp_check(group="s")
    assert_close(means.lines[-1].get_ydata(), data.groupby("s").y.mean().sort_values())
    panels = post.pp_check(group="item", kind="ecdf")
    assert [panel.get_title() for panel in panels] == [f"item = {k}" for k in range(1, 7)]
    assert panels[2].lines[-1].get_xdata().max() == pytest.approx(data.query("item == 3").y.max())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + (1 | s)", {"prior": {"cor": "lkj(2)"}}, "'sd_s', 'sd_s__Intercept'"),
        ("y ~ x + (x | s)", {"prior": {"cor": "normal(0, 1)"}}, r"Correlations take lkj"),
        ("y ~ x + (x | s)", {"prior": {"sd": "lkj(2)"}}, "cannot be the prior of 'sd'"),
        ("y ~ x + (1 | s)", {"prior": {"sd_s": "uniform(-2, 0)"}}, "sd_s is positive"),
        ("y ~ x + (1 | class)", {"prior": {"sd": "flat"}}, "3 levels of class.*improper"),
        ("I(s + x) ~ x + (1 | s)", {}, "exactly.*within groups"),
        ("y ~ x + (x | s)", {"draws": 10**7}, "fewer"),
        ("y ~ x + (x | s)", {"draws": 3 * 10**6}, "24 group effects.*draws=2083333"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.brm(formula, grouped(), **options)
