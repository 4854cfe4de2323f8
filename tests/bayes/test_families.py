"""Posteriors of the other families."""

from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from benchmarks import agreement
from regressax.fits import brm
from tests.support import FIXTURES, assert_close, grouped

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k")
fit = cache(agreement.fit)


@pytest.mark.parametrize(
    "name",
    [
        "binomial",
        "negbinomial",
        "cumulative_groups",
        "student",
        "lognormal",
        "sigma_correlated",
        "shape_groups",
        "sigma_and_nu",
    ],
)
def test_agrees_with_long_brms_runs(name):
    post, theirs = fit(name), agreement.CASES[name]
    assert agreement.errors(name, post).abs().max(axis=None) < agreement.MOST_ERRORS
    assert post.loo(refits=0).elpd == pytest.approx(theirs["elpd_loo"], abs=1)
    assert post.glance().r_squared == pytest.approx(
        theirs.get("r_squared", np.nan), abs=0.01, nan_ok=True
    )


@pytest.mark.parametrize(
    "name",
    ["categorical", "slider", "shifted_lognormal", "exgaussian", "zero_inflated", "meta_analysis"],
)
def test_the_further_families_mix_and_agree_with_long_brms_runs(name):
    """Any divergence would warn, and so fail."""
    post = fit(name)
    assert agreement.errors(name, post).abs().max(axis=None) < agreement.MOST_ERRORS
    assert post.tidy().rhat.max() < 1.01


class Unsampled(Exception):
    pass


@pytest.fixture
def task_of(monkeypatch):
    """What a call to `brm` would have sampled."""

    def stop(problem):
        raise Unsampled(problem)

    def call(function, *arguments, **options):
        with pytest.raises(Unsampled) as caught:
            function(*arguments, **options)
        return caught.value.args[0]

    monkeypatch.setattr(brm, "_sample", stop)
    return call


@pytest.mark.parametrize("name", agreement.CASES)
def test_default_priors_are_brms(name, task_of):
    problem = task_of(agreement.fit, name, prior=None)
    ours = {a.key: a.prior for a in problem.priors if a.prior.spec}
    columns = agreement.CASES[name]["defaults"]
    theirs = pd.DataFrame({key: np.atleast_1d(values) for key, values in columns.items()})
    # One key serves the sds of every parameter, and one the intercepts of every category.
    theirs.loc[(theirs["class"] == "sd") | theirs.dpar.str.startswith("mu"), "dpar"] = ""
    theirs = theirs.drop_duplicates()
    assert len(ours) == len(theirs)
    for text, kind, parameter, low in theirs.itertuples(index=False):
        prior = ours[f"{parameter}_{kind}" if parameter else kind]
        text = text.replace("min_Y", repr(float(problem.design.y.min())))
        (expected,), (found,) = brm.read_prior(text).spec.items(), prior.spec.items()
        assert found == (expected[0], pytest.approx(expected[1]))
        assert prior.low == float(low or "-inf")


def test_outliers_widen_the_defaults_except_in_the_student_family(task_of):
    data = grouped(y=lambda d: d.y.mask(d.index == 3, 1e4))

    def prior(data, family):
        return task_of(rx.brm, "y ~ x", data, family=family).priors_of("sigma")[0].text

    assert prior(data, "student") == "student_t(3, 0, 2.5)"
    assert prior(data, "gaussian") == f"student_t(3, 0, {round(data.y.std(), 1):g})"
    zeros = grouped().eval("y = 100 * y * b")
    assert prior(zeros, "student") == prior(zeros, "gaussian")


def test_every_way_to_write_a_binomial_is_one_posterior():
    data, post = agreement.data(), fit("binomial")
    for formula in ("cbind(k, n - k) ~ .", "I(k/n) | weights(n) ~ ."):
        assert_close(post.update(formula).tidy().estimate, post.tidy().estimate, atol=0.01)
    shares = post.update("I(k/n) | weights(n) ~ .").simulate(5, seed=1)
    assert_close(shares * data.n, np.rint(shares * data.n))
    assert shares.stack().between(0, 1, "neither").any()
    partitioned = post.update(data=dd.from_pandas(data, npartitions=3))
    assert_close(partitioned.tidy().estimate, post.tidy().estimate, atol=0.01)


def test_a_separated_response_is_fitted_under_a_proper_prior():
    data = {"y": ["no", "yes"] * 2 + ["yes"] * 4, "g": list("aaaabbbb")}
    post = rx.brm(
        "y ~ g", data, family="binomial", link="cloglog", prior={"b": "normal(0, 1)"}, seed=1
    )
    assert "The event is 'yes'" in str(post)
    assert 0 < post.tidy().estimate["gb"] < 2
    with pytest.raises(rx.RegressaxError, match=r"'g' separates.*proper prior"):
        post.update(prior={"b": "flat"})


def test_a_lognormal_gives_means_or_medians_and_says_which():
    post, at = fit("lognormal"), {"x": 2.0}
    link = post.marginal_means("x", at=at, scale="link")
    medians, means = (post.marginal_means("x", at=at, average=a) for a in ("median", None))
    sigma = np.exp(post.draws.sigma_Intercept + 2 * post.draws.sigma_x)
    assert_close(medians.draws, np.exp(link.draws))
    assert_close(means.draws[0], np.exp(link.draws[0] + sigma**2 / 2))
    assert_close(post.predict_draws({"x": [2]}, average="median"), np.exp(link.draws))
    assert "median of y" in str(medians)
    assert "mean of y" in str(means)
    with pytest.raises(rx.RegressaxError, match="link's scale"):
        post.marginal_means("x", at={"x": [1, 2]}, scale="link").pairwise(compare="ratio")


def test_a_formula_for_sigma_is_put_into_words():
    post = rx.brm("y ~ x", grouped(), sigma="~ arm", seed=1)
    rise = 100 * np.expm1(post.draws.sigma_armt.mean())
    assert f"deviation was {rise:.0f}% higher for arm = t than for arm = c (95%" in post.report()
    assert f"deviation is {rise:.1f}% higher for arm = t than" in post.explain()["sigma_armt"]


def test_a_ratings_thresholds_share_their_rows_with_glms():
    fits = fit("cumulative_groups"), rx.glm("r ~ x", grouped(), "cumulative")
    assert (rx.side_by_side(*fits).loc[["low|mid", "mid|high", "high|top", "x"]] != "").all(
        axis=None
    )


def test_checks_by_a_column_that_the_model_lacks():
    data = grouped(k=lambda d: d.k.mask(d.index < 5))
    panels = rx.brm("k ~ x", data, family="negbinomial", seed=1).pp_check(group="arm")
    rows = [sum(bar.get_height() for bar in panel.patches) for panel in panels]
    assert rows == data.groupby("arm").k.count().tolist()


@pytest.mark.parametrize(("response", "family"), [("y", "lognormal"), ("k", "poisson")])
def test_vague_priors_do_not_overflow(response, family):
    options = {"prior": {"b": "normal(0, 1)"}, "sample_prior": "only", "seed": 1}
    prior = rx.brm(f"{response} ~ x + (1 | s)", grouped(), family=family, **options)
    assert np.isfinite(prior.marginal_means("x", over="groups").draws).all(axis=None)


def test_a_plot_and_a_report_say_whose_probability_they_give():
    model = rx.glmer("b ~ x + (1 | s)", grouped(), "binomial")
    for over, whose in [
        (None, "a typical group"),
        ("groups", "over groups"),
        ("data", "fitted rows"),
    ]:
        assert whose in model.conditional_effects("x", over=over).plot().get_title("right")
    assert "when x = 0, in a typical group (95%" in model.report()


def before_and_after():
    """Each subject's effect could fit its first row exactly, which sends that sigma to zero."""
    rng, s, x = np.random.default_rng(0), np.repeat(np.arange(30), 2), np.tile([0, 1], 30)
    y = x / 2 + rng.normal(size=30)[s] + rng.normal(size=60) * (1 + x) / 2
    return pd.DataFrame({"y": y, "x": x, "s": s})


def test_two_rows_to_a_group_with_a_sigma_for_each():
    data, priors = before_and_after(), {"b_sigma": "normal(0, 1)", "Intercept": "flat"}
    post = rx.brm("y ~ x + (1 | s)", data, sigma="~ x", prior=priors, seed=1)
    assert post.glance().max_rhat < 1.01

    # With flat coefficients, the likelihood of the pairs is Wishart's, on a grid of the spreads.
    middle, slope, sd = np.ix_(*(np.linspace(*ends, 80) for ends in [(-3, 1), (-3, 6), (0, 2.5)]))
    first, second = sd**2 + np.exp(2 * middle - slope), sd**2 + np.exp(2 * middle + slope)
    (a, c), (_, b) = 29 * np.cov(data.y.to_numpy().reshape(30, 2).T)
    determinant = first * second - sd**4
    weights = determinant**-14.5 * np.exp((c * sd**2 - (a * second + b * first) / 2) / determinant)
    weights *= stats.t.pdf(middle / 2.5, 3) * stats.norm.pdf(slope) * stats.t.pdf(sd / 2.5, 3)
    expected = [(weights * values).sum() / weights.sum() for values in (slope, sd)]
    assert_close(post.tidy().estimate[["sigma_x", "sd_s__Intercept"]], expected, atol=0.04)

    assert post.update(prior=None).glance().max_rhat < 1.05


def test_a_sigma_that_nothing_keeps_from_zero_is_refused():
    data = before_and_after()
    with pytest.raises(rx.RegressaxError, match=r"fit 30 rows exactly.*'b_sigma'"):
        rx.brm("y ~ x + (1 | s)", data, sigma="~ 0 + factor(x)", seed=1)
    for formula in ("y ~ x", "y ~ x + (1 | s)"):
        with pytest.raises(rx.RegressaxError, match="constant"):
            rx.brm(formula, data.assign(y=data.y * data.x), sigma="~ x")


def test_each_row_is_predicted_with_its_own_sigma():
    post = fit("lognormal")
    noise = np.log(post.predict_draws({"x": [0, 15]}, "prediction"))
    for row, x in enumerate([0, 15]):
        draws = post.draws.eval(
            f"(@noise[{row}] - Intercept - {x} * x)", local_dict={"noise": noise}
        )
        standard = draws / np.exp(post.draws.sigma_Intercept + x * post.draws.sigma_x)
        assert standard.std() == pytest.approx(1, abs=0.04)
    assert "sigma = log" in str(post)


def test_bars_count_the_rows_in_each_category():
    axes = fit("cumulative_groups").pp_check()
    counts = grouped().r.value_counts(sort=False)
    assert [bar.get_height() for bar in axes.patches] == list(counts)
    labels = sorted(axes.get_xticklabels(), key=lambda label: label.get_position())
    assert [label.get_text() for label in labels] == list(counts.index)
    assert sum(bar.get_height() for bar in fit("negbinomial").pp_check().patches) == 72


def test_only_like_scores_are_compared():
    data = grouped()
    logged, lognormal = rx.brm("log(y) ~ x", data, seed=1), fit("lognormal").update(sigma=None)
    assert lognormal.loo().elpd == pytest.approx(logged.loo().elpd - np.log(data.y).sum(), abs=0.1)
    assert set(rx.compare(a=lognormal, b=fit("student")).index) == {"a", "b"}
    with pytest.raises(rx.RegressaxError, match=r"Jacobian.*lognormal"):
        rx.compare(logged, lognormal)
    with pytest.raises(rx.RegressaxError, match="probability and others a density"):
        rx.compare(fit("negbinomial"), rx.brm("k ~ x", data, seed=1))


@pytest.mark.parametrize(
    ("name", "case"),
    [("brm", "student"), ("brm_groups", "crossed"), ("brm_rating", "cumulative_groups")],
)
def test_files_of_format_version_2_still_open(name, case):
    post = rx.load(FIXTURES / f"version_2_{name}.nc")
    theirs = pd.DataFrame(agreement.CASES[case]["summary"]).set_index("variable")
    theirs = theirs.rename(index=lambda variable: variable.removeprefix("b_"))
    table = post.tidy()
    assert (abs(table.estimate - theirs["mean"]) / theirs.sd)[table.index].lt(0.4).all()
    if post.design.recipe.groupings:
        first = post.ranef().iloc[0]
        assert first.estimate == pytest.approx(theirs["mean"]["r_s[1,Intercept]"], abs=0.2)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("I(k * (arm == 'c')) ~ x + arm", {"family": "poisson"}, "'arm' separates"),
        ("I(x > 2) ~ x + t + (1 | s)", {"family": "bernoulli"}, "'x' separates"),
        ("I(x %/% 2) ~ x", {"family": "cumulative"}, "'x' separates"),
        ("I(0 * b) ~ x", {"family": "bernoulli"}, "one end of its range"),
        ("y ~ x", {"family": "poisson"}, "whole numbers"),
        ("I(y - 12) ~ x", {"family": "lognormal"}, "must be positive"),
        ("I(1 / w) ~ x", {"family": "binomial"}, "trials"),
        ("f ~ x", {"family": "cumulative"}, "order"),
        ("r ~ 0 + x", {"family": "cumulative"}, "thresholds are its intercepts"),
        ("r ~ x", {"family": "cumulative", "prior": {"Intercept": "uniform(-9, 9)"}}, "bounds"),
        ("k | trials(t) ~ x", {}, "family='binomial'"),
        ("k ~ x", {"family": "poisson", "sigma": "~ x"}, "no `sigma`"),
        ("y ~ x", {"sigma": "~ x + I(2 * x)"}, "improper.*'b_sigma'"),
        ("k ~ x", {"family": "negbinomial", "prior": {"shape": "flat"}}, "very large shape"),
        ("y ~ x", {"family": "student", "prior": {"nu": "uniform(0, 1)"}}, "nu is above 1"),
        ("y ~ x", {"family": "wiener"}, "Unknown `family`"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.brm(formula, grouped(), **options)
