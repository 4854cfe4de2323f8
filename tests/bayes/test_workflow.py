import itertools
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from benchmarks.analysis import ANALYSIS
from benchmarks.calibration import uniformity
from regressax.bayes.priors.assign import round_as_r
from regressax.bayes.sampler import chain as sampler
from tests.support import assert_close, compilations, grouped, run_python, toy, unbalanced

NORMAL = {"b": "normal(0, 1)"}


@pytest.fixture(scope="module")
def post():
    return rx.brm("y ~ x", toy(), seed=1)


@pytest.mark.parametrize(
    ("response", "expected"),
    [("y", "7.5, 4.4"), ("I(100 * y)", "750, 444.8"), ("I(y/1000)", "0, 2.5")],
)
def test_default_priors(response, expected):
    priors = rx.brm(f"{response} ~ x", toy(), seed=1).prior_summary()
    assert list(priors.prior) == [
        f"student_t(3, {expected})",
        "flat",
        f"student_t(3, 0, {expected.split()[1]})",
    ]
    assert set(priors.source) == {"default"}


def test_rounding_is_rs():
    assert [round_as_r(v) for v in (0.15, 0.45, 0.65, 1.05, 2.45, 2.55, -0.15)] == [
        0.1,
        0.4,
        0.7,
        1.0,
        2.5,
        2.5,
        -0.1,
    ]


def test_a_seed_reproduces_the_draws(post):
    pd.testing.assert_frame_equal(rx.brm("y ~ x", toy(), seed=1).draws, post.draws)
    unseeded = rx.brm("y ~ x", toy())
    assert not unseeded.draws.equals(post.draws)
    assert unseeded.draws.equals(rx.brm("y ~ x", toy(), seed=unseeded.seed).draws)


def test_a_response_of_mostly_zeros_does_not_collapse_the_defaults():
    data = grouped().eval("z = 1000 * y * b")
    post, scale = rx.brm("z ~ x", data, seed=1), round_as_r(data.z.std())
    assert post.prior_summary().prior["sigma"] == f"student_t(3, 0, {scale})"
    ours, theirs = post.tidy()[:2], rx.lm("z ~ x", data).tidy()
    assert_close(ours.estimate, theirs.estimate, atol=0.1 * theirs.std_error.max())
    assert "mean and sd" in str(post)


def test_one_compiled_sampler_serves_an_analysis(post):
    with compilations() as compiled:
        moved = rx.brm("y ~ x", toy(y=toy().y + 100), seed=1)
        rx.brm("y ~ x", unbalanced(), chains=2, draws=700, warmup=300, max_treedepth=8, seed=1)
        for terms, prior in ANALYSIS:
            rx.brm(f"body_mass_g ~ {terms}", rx.penguins(), prior=prior, seed=1)
    assert [entry for entry in compiled if "factor_tiles" not in entry["fun_name"]] == []
    assert_close(moved.tidy().estimate - post.tidy().estimate, [100, 0, 0], atol=0.1)


def test_the_draws_do_not_depend_on_where_the_calls_end(post, monkeypatch):
    monkeypatch.setattr(sampler, "_CALL_SECONDS", 2e-3)
    pd.testing.assert_frame_equal(rx.brm("y ~ x", toy(), seed=1).draws, post.draws)


@pytest.fixture
def listening_for_ctrl_c():
    """A process that was started in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_the_chains(post, monkeypatch, listening_for_ctrl_c):
    calls, numbers, advance = [], itertools.count(1), sampler.advance

    def interrupt_the_twentieth(*arguments, **options):
        calls.append(threading.current_thread())
        if next(numbers) == 20:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return advance(*arguments, **options)

    interrupt_the_twentieth.compile = advance.compile
    monkeypatch.setattr(sampler, "advance", interrupt_the_twentieth)
    with pytest.raises(KeyboardInterrupt):
        rx.brm("y ~ x", toy(), warmup=10**6)
    for thread in set(calls):
        thread.join()
    assert len(calls) < 1000  # of the 8,000 that the run would take


def test_fits_on_several_threads_leave_warnings_on(post):
    filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: rx.brm("y ~ x", toy(), seed=1), range(16)))
    assert warnings.filters == filters
    assert all(fit.draws.equals(post.draws) for fit in fits)


def test_file_is_reused_when_only_the_last_bits_of_sums_differ(tmp_path):
    data, call = unbalanced(), {"formula": "y ~ scale(x) + offset(z)", "file": tmp_path / "fit.nc"}
    first, shuffled = (rx.brm(data=rows, **call) for rows in (data, data[::-1]))
    assert not np.array_equal(first._model.problem.rows("mu"), shuffled._model.problem.rows("mu"))
    assert shuffled.draws.equals(first.draws)


def test_summaries_of_the_draws(post):
    x = post.draws.x
    assert_close(post.tidy(0.8).loc["x"][:4], [x.mean(), x.std(), *x.quantile([0.1, 0.9])])
    assert post.tidy(point="median").estimate["x"] == pytest.approx(x.median())
    assert post.p_direction()["x"] == (x > 0).mean()
    shortest, equal = (post.tidy(hdi=hdi).loc["sigma"] for hdi in (True, False))
    assert shortest.upper - shortest.lower < equal.upper - equal.lower
    assert post.draws.sigma.between(shortest.lower, shortest.upper).mean() == pytest.approx(
        0.95, abs=1e-3
    )
    assert_close(post.to_arviz().posterior["b"].sel(coefficient="x"), x.to_numpy().reshape(4, 1000))


def test_predictions_match_the_exact_predictive_distribution():
    data, new = unbalanced(), {"x": [2, 20]}
    post = rx.brm("y ~ x", data, prior={"Intercept": "flat", "sigma": "flat"}, seed=1)
    exact = rx.lm("y ~ x", data).predict(new, "prediction")
    df = len(data) - 3
    law = stats.t(df, exact.estimate, exact.std_error * np.sqrt((df + 1) / df))
    draws = post.predict_draws(new, "prediction")
    for ends in (
        post.predict(new, "prediction")[["lower", "upper"]].T,
        draws.quantile([0.025, 0.975]),
    ):
        assert_close(law.cdf(ends), [[0.025] * 2, [0.975] * 2], atol=0.01)
    assert_close(post.predict_draws(new).mean(), post.predict(new).estimate)


def test_predicting_many_rows_holds_no_draws_by_rows():
    printed = run_python("""
        import tracemalloc, numpy as np, regressax as rx
        post = rx.brm("y ~ x", {"y": [3, 5, 4, 8, 9, 7], "x": range(6)}, seed=1)
        tracemalloc.start()
        post.predict({"x": np.linspace(0, 1, 30_000)}, "prediction")
        print(tracemalloc.get_traced_memory()[1])
    """)
    assert int(printed) < 30_000 * 4000 * 8 / 2


def test_evidence_says_why_a_ratio_is_missing(post):
    row = post.hypothesis("x = 0").table.iloc[0]
    assert np.isnan(row.evid_ratio)
    assert "the prior on 'x' is flat. Choose a proper one" in row.note


def test_poor_mixing_is_warned_of():
    with pytest.warns(rx.RegressaxWarning) as caught:
        post = rx.brm("y ~ x", toy(), target_accept=0.01, seed=1)
    assert "divergent" in str(caught[0].message)
    assert "R-hat" in str(caught[1].message)
    assert "Warning: There were" in str(post)


def test_loo_and_compare():
    data = unbalanced().assign(y=lambda d: np.log(d.y))
    better, worse = (rx.brm(formula, data, seed=1) for formula in ("y ~ x", "y ~ z"))
    table = rx.compare(worse, better)
    assert list(table.index) == ["y ~ x", "y ~ z"]
    # With this much data, each row's density is that of lm's prediction without it.
    rows = rx.lm("y ~ x", data).augment()
    spread = rows.residual / rows.student_residual / (1 - rows.leverage)
    assert table.elpd.iloc[0] == pytest.approx(
        (stats.t.logpdf(rows.student_residual, len(data) - 3) - np.log(spread)).sum(), abs=0.3
    )
    assert table.elpd_diff.iloc[1] == pytest.approx(worse.loo().elpd - better.loo().elpd)
    gaps = (worse.loo().elpd_i - better.loo().elpd_i).to_numpy()
    assert table.dse.iloc[1] == pytest.approx(len(gaps) * stats.sem(gaps))
    assert better.loo().se == pytest.approx(len(gaps) * stats.sem(better.loo().elpd_i))
    relabelled = rx.brm("y ~ z", data.rename(index="row {}".format), seed=1)
    assert relabelled.loo().pareto_k.to_series()["row 3"] == worse.loo().pareto_k[3]
    assert_close(rx.compare(relabelled, better).weight, table.weight)
    for other, message in (
        (better.update("exp(.) ~ ."), "different responses"),
        (better.update("~ m"), "different rows"),
    ):
        with pytest.raises(rx.RegressaxError, match=message):
            rx.compare(better, other)
    with pytest.warns(rx.RegressaxWarning, match=r"Pareto k .* \(7\)"):
        rx.brm("y ~ x", data.assign(y=data.y.mask(data.index == 7, 30)), seed=1).loo(refits=0)


def test_update_keeps_what_was_chosen_and_renews_the_defaults():
    first = rx.brm(
        "y ~ x + z",
        unbalanced(),
        prior={"b_x": "normal(0, 1)", "b_z": "normal(0, 2)"},
        sample_prior="only",
        seed=3,
    )
    second = first.update(
        ". ~ . - z", toy(), prior={"sigma": dist.HalfNormal(2)}, sample_prior="no"
    )
    direct = rx.brm(
        "y ~ x", toy(), prior={"b_x": "normal(0, 1)", "sigma": dist.HalfNormal(2)}, seed=3
    )
    pd.testing.assert_frame_equal(second.draws, direct.draws)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (
            "y ~ x",
            {"prior": {"b_z": "normal(0, 1)"}},
            "Choose from 'Intercept', 'b', 'sigma', 'b_x'",
        ),
        ("y ~ 0 + Intercept + x", {"prior": {"Intercept": "normal(0, 1)"}}, "'b_Intercept'"),
        ("y ~ x", {"prior": {"b": "norml(0, 1)"}}, "Did you mean 'normal.*'gamma"),
        ("y ~ x", {"prior": {"b": "normal(0)"}}, r"normal\(mu, sigma\)"),
        ("y ~ x", {"prior": {"b": "normal(0, -1)"}}, "sigma a positive number"),
        ("y ~ x", {"prior": {"b": "uniform(2, 1)"}}, "lower below upper"),
        ("y ~ x", {"prior": {"sigma": "uniform(-2, -1)"}}, "sigma is positive"),
        ("y ~ x", {"prior": {"b": dist.Poisson(1)}}, "continuous"),
        ("y ~ x", {"prior": {"b": dist.Normal(0, -1, validate_args=False)}}, "invalid"),
        ("y ~ x", {"prior": {"b": type("Mine", (dist.Normal,), {})(0, 1)}}, "without a pickle"),
        ("y ~ x", {"prior": {"b": dist.Normal(0, np.inf)}}, "finite"),
        ("y ~ x", {"sample_prior": "only"}, "flat prior cannot be sampled"),
        ("y ~ x + I(2 * x)", {}, r"improper.*'I\(2 \* x\)'.*proper prior"),
        ("y ~ I(0 * x + 1)", {"prior": {"Intercept": "normal(0, 1)"}}, "improper"),
        ("I(2 * x) ~ x", {"prior": NORMAL}, "improper.*exactly"),
        ("y ~ x", {"draws": 0}, "`draws` must be a whole number"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.brm(formula, toy(), **options)


@pytest.mark.filterwarnings("ignore::regressax.RegressaxWarning")
def test_simulation_based_calibration():
    assert uniformity("light tails", data_sets=100, chains=1, draws=500).min() > 0.005


def test_calls_for_different_rows_get_independent_noise(post):
    first, second = (
        post.predict_draws({"x": x}, "prediction") - post.predict_draws({"x": x}) for x in (1, 2)
    )
    sigma = post.draws.sigma  # in whose units the correlation's error is 0.016
    assert abs((first[0] / sigma).corr(second[0] / sigma)) < 0.06


def test_a_transformed_prior_keeps_its_bound():
    negative = dist.TransformedDistribution(
        dist.HalfNormal(1), dist.transforms.AffineTransform(0, -1)
    )
    post = rx.brm("y ~ x", toy(), prior={"b": negative}, seed=1)
    assert post.draws.x.max() < 0
    assert list(post.prior_summary().loc["x", ["lower", "upper"]]) == [-np.inf, 0]
