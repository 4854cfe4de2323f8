"""`glm` and `glmer` on the cases that break other tools, and what follows a fit."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from tests.support import assert_close, assert_printed, fixture, grouped, said, thinned

TRIALS = pd.DataFrame({"x": range(4), "k": [1, 4, 6, 18], "n": [10, 12, 10, 20]})
SINGLY = pd.DataFrame(
    [(x, int(i < k)) for x, k, n in TRIALS.to_numpy() for i in range(n)], columns=["x", "k"]
)
ANSWERS = {"x": range(1, 9), "y": ["no", "no", "yes", "no", "yes", "no", "yes", "yes"]}
DEVIANCES = pytest.mark.parametrize(
    "case", fixture("after_the_fit")["deviances"], ids=lambda case: case["family"]
)


@pytest.mark.parametrize(
    ("left", "data", "weights"),
    [
        ("cbind(k, n - k)", TRIALS, None),
        ("k | trials(n)", TRIALS, None),
        ("k/n", TRIALS, "n"),
        ("k", SINGLY, None),
        ("k > 0", SINGLY, None),
        ("k | trials(n)", pd.concat([TRIALS, pd.DataFrame({"x": [9], "k": 0, "n": 0})]), None),
    ],
)
def test_every_way_to_write_successes(left, data, weights):
    fit = rx.glm(f"{left} ~ x", data, "binomial", weights=weights)
    assert_printed(fit.tidy().loc["x"][:2], [1.42144, 0.36648])
    assert_close(fit.marginal_means(over="data").table.estimate, [29 / 52])
    simulated = fit.simulate(4000, seed=1).sum(axis=1).mean()
    assert simulated == pytest.approx(fit.fitted.sum() if weights else 29, rel=0.01)


def test_the_event_is_named():
    fit = rx.glm("y ~ x", ANSWERS, "bernoulli")
    assert_printed(fit.coef["x"], 0.594084)
    assert "Event: y = yes, as against no" in said(fit)
    assert "The odds of y = yes are 81.1% higher" in fit.explain()["x"]
    assert "The event was yes" in fit.report()
    assert_printed(fit.update("relevel(factor(y), 'yes') ~ .").coef["x"], -0.594084)


def test_rates_and_their_exposure():
    data = {"g": list("aabb"), "k": [2, 10, 9, 3], "t": [1, 5, 3, 1]}
    fit = rx.glm("k ~ g + offset(log(t))", data, "poisson")
    assert_close(fit.marginal_means("g", at={"t": 1}).table.estimate, [2, 3])
    assert_close(fit.predict({"g": "b", "t": 10}).estimate, [30])
    assert_printed(fit.glance().null_deviance, 0.979728)
    assert "Held at t = 2.5" in said(fit.marginal_means("g"))
    assert "The rate of k is 50.0% higher for g = b" in fit.explain()["gb"]


def test_overdispersion_is_named_and_the_negative_binomial_takes_it_up():
    poisson = rx.glm("k ~ x + offset(log(t))", grouped(), "poisson")
    assert "overdispersed: it varies 4.164 times" in said(poisson)
    assert "overdispersed" in poisson.report()
    wider = poisson.update(family="negbinomial")
    assert_close(wider.glance()[["shape", "log_lik"]], [1.50185, -196.983], rtol=4e-6)
    assert "overdispersed" not in said(wider)
    gain = wider.glance().log_lik - poisson.glance().log_lik
    assert_close(rx.anova(poisson, wider).iloc[1][["df", "statistic"]], [1, 2 * gain])


def test_the_poisson_limit_is_said_plainly():
    fit = rx.glm("k ~ 1", {"k": [3, 4, 5, 4, 4, 3, 5, 4]}, "negbinomial", tests="asymptotic")
    assert_close(fit.tidy().iloc[0, :2], [np.log(4), 32**-0.5])
    assert fit.glance()["shape"] == np.inf
    assert "Poisson limit" in said(fit)


def test_ratings():
    fit = rx.glm("r ~ x", grouped(), "cumulative")
    assert_close(fit.coef, [-1.69548, 0.40571, 2.43008, 0.483915], atol=1e-5)
    assert list(fit.coef.index) == ["low|mid", "mid|high", "high|top", "x"]
    numbered = fit.update(data=grouped(r=lambda d: 2 * d.r.cat.codes + 7))
    assert_close(numbered.coef, fit.coef)
    assert set(numbered.simulate(20, seed=1).to_numpy().ravel()) == {7, 9, 11, 13}
    predicted = fit.predict({"x": [2]})
    assert list(predicted.category) == ["low", "mid", "high", "top"]
    assert_close(predicted.estimate.cumsum()[:3], stats.logistic.cdf(fit.coef[:3] - 2 * fit.coef.x))
    assert_close(np.log(fit.fitted).sum(), fit.glance().log_lik)
    mixed = rx.glmer("r ~ x + (1 | s)", grouped(), "cumulative")
    assert_close(mixed.coef["x"], 0.717849, rtol=1e-4)
    assert_close(mixed.predict().estimate.groupby(level=0).sum(), np.ones(72))


@pytest.mark.parametrize("offset", [0, 2000])
def test_counts_with_groups(offset):
    fit = rx.glmer(
        "k ~ x + (1 | s)", grouped(x=lambda d: d.x + offset), "poisson", tests="asymptotic"
    )
    assert_close(fit.tidy().loc["x"][:2], [0.106949, 0.029224], rtol=1e-4)  # glmmTMB's
    assert fit.glance().log_lik == pytest.approx(-260.7, abs=0.05)
    assert fit.update(". ~ . + (1 | s:x)").glance().log_lik > -220


@DEVIANCES
def test_analysis_of_deviance(case):
    fit = rx.glm(case["formula"], thinned(), case["family"], tests="asymptotic")
    for kind, expected in enumerate(case["statistics"], start=1):
        assert_close(fit.anova(kind).statistic, expected, rtol=1e-6)


@DEVIANCES
def test_robust_errors_and_residuals(case):
    fit = rx.glm(case["formula"], thinned(), case["family"])
    for kind, expected in case["errors"].items():
        robust = fit.update(vcov=kind, cluster="s" if kind == "HC1" else None)
        assert_close(robust.tidy().std_error, expected, rtol=1e-6)
        assert_close(robust.anova(3).p_value["x"], robust.tidy().p_value["x"])
    for column, expected in case["rows"].items():
        assert_close(fit.augment()[column], expected, rtol=1e-6, atol=1e-9)


def test_clustered_tests_of_a_logistic_model_keep_their_level():
    rng, cluster = np.random.default_rng(1), np.repeat(np.arange(10), np.arange(15, 65, 5))
    p_values = []
    for _ in range(200):
        y = rng.logistic(size=len(cluster)) < rng.normal(0, 0.8, 10)[cluster]
        data = {"y": y, "arm": cluster % 2, "id": cluster}
        p_values.append(rx.glm("y ~ arm", data, "binomial", cluster="id").tidy().p_value["arm"])
    assert 0.01 < np.mean(np.less(p_values, 0.05)) < 0.1


@pytest.mark.parametrize(
    ("left", "family"),
    [("b", "binomial"), ("k", "poisson"), ("k", "negbinomial"), ("r", "cumulative")],
)
def test_quantile_residuals_of_simulated_data_are_normal(left, family):
    data = pd.concat([grouped()] * 30, ignore_index=True)
    fit = rx.glm(f"{left} ~ x", data, family)
    again = fit.update(data=data.assign(**{left: fit.simulate(1, seed=1).iloc[0]}))
    assert stats.kstest(again.augment().quantile_residual, "norm").pvalue > 0.05
    if family == "poisson":  # the real counts are overdispersed
        assert fit.augment().quantile_residual.std() > 1.5


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("arm ~ scale(x) + f + y", "binomial", {"weights": "w"}),
        ("k ~ x + f + offset(log(t))", "negbinomial", {"cluster": "s"}),
        ("r ~ x + f", "cumulative", {"link": "probit", "vcov": "HC1"}),
    ],
)
def test_dask_data_gives_the_same_fit(formula, family, options):
    whole, parts = (
        rx.glm(formula, data, family, **options)
        for data in (grouped(), dd.from_pandas(grouped(), npartitions=5))
    )
    for ask in (rx.Generalised.tidy, rx.Generalised.glance, rx.Generalised.anova):
        assert_close(ask(parts), ask(whole), 1e-6)


@pytest.mark.parametrize(
    ("formula", "data", "family", "message"),
    [
        (
            "y ~ g",
            {"y": [0, 1, 0, 1, 1, 1, 1, 1], "g": list("aaaabbbb")},
            "binomial",
            r"No finite estimate exists for g \(where g = b\).*brm with a prior",
        ),
        (
            "y ~ g",
            {"y": [2, 3, 4, 0, 0, 0], "g": list("aaabbb")},
            "poisson",
            r"for g \(where g = b\)",
        ),
        ("I(x > 2) ~ f + x", grouped(), "binomial", "exists for x:"),
        ("I(0 * b) ~ x", grouped(), "binomial", "one end of its range"),
        ("k/n ~ x", TRIALS, "binomial", "need their numbers of trials"),
        ("f ~ x", grouped(), "binomial", "'a', 'b', 'c', but a binary response has two"),
        ("y ~ x", grouped(), "poisson", "whole"),
        ("I(-k) ~ x", grouped(), "negbinomial", "-7"),
        ("r ~ x", grouped().astype({"r": str}), "cumulative", "order .* is not known"),
        ("ordered(f) ~ x", grouped(), "cumulative", "dictionary order"),
        ("y ~ x", grouped(), "cumulative", "whole number or an ordered factor"),
        ("r ~ 0 + x", grouped(), "cumulative", "take the intercept's place"),
        ("cbind(k, t) ~ x", grouped(), "poisson", "family='binomial'"),
        ("b ~ x + (1 | s)", grouped(), "binomial", "Use glmer"),
        ("y ~ x", grouped(), None, "needs a `family`"),
        ("b ~ x", grouped(), "binomal", "Did you mean 'binomial'"),
    ],
)
def test_refusals(formula, data, family, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.glm(formula, data, family)


def test_what_cannot_be_done_says_so():
    aggregated = rx.glm("k | trials(n) ~ x", TRIALS, "binomial")
    with pytest.raises(rx.RegressaxError, match="different trials"):
        rx.anova(aggregated, rx.glm("k ~ 1", SINGLY, "binomial"))
    assert rx.anova(aggregated, aggregated.update("~ 1", link="probit")).p_value.isna().all()
    with pytest.raises(rx.RegressaxError, match="does not take Dask data"):
        rx.glmer("b ~ x + (1 | s)", dd.from_pandas(grouped(), npartitions=2), "binomial")


def test_least_squares_on_two_values_mentions_glm():
    assert "glm with family='binomial'" in said(rx.lm("b ~ x", grouped()))
    assert "glm" not in said(rx.lm("y ~ x", grouped()))


def test_a_frequency_table_has_the_dispersion_of_its_rows():
    rows = pd.DataFrame({"k": np.random.default_rng(1).poisson(3, 2000)})
    table = rx.glm("k ~ 1", rows.value_counts().reset_index(), "poisson", weights="count")
    assert_close(table.glance().pearson_ratio, rows.k.var() / rows.k.mean())


@pytest.mark.parametrize("contrasts", [None, "sum"])
@pytest.mark.parametrize(("family", "end"), [("poisson", 0), ("cumulative", 3)])
def test_separation_names_the_level(family, end, contrasts):
    data = grouped(k=lambda d: np.where(d.f == "a", end, np.arange(len(d)) // 3 % 4))
    with pytest.raises(rx.RegressaxError, match=r"for f \(where f = a\)"):
        rx.glm("k ~ f + x", data, family, contrasts=contrasts)


def test_predicted_successes_need_their_trials():
    fit = rx.glm("cbind(k, m) ~ x", {"k": [1, 3, 4], "m": [4, 3, 1], "x": [1, 2, 3]}, "binomial")
    with pytest.raises(rx.RegressaxError, match="number of trials"):
        fit.predict({"x": [2]}, "prediction")
