from itertools import permutations

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from regressax.refits.resampling import kernels
from regressax.runtime import key_data, settings
from tests.support import assert_close, toy, unbalanced

DATA = unbalanced()


@pytest.mark.parametrize(
    ("formula", "weights", "cluster"),
    [
        ("y ~ m * g", None, None),
        ("y ~ x + x2 + offset(z)", "w0", None),
        ("y ~ m + a", "w", "id"),
        ("y ~ I(x + 1.7e9) + I(z * 1e-9) + I(x^2)", None, None),
        ("y ~ wild", None, None),
    ],
)
def test_each_refit_is_lm_on_the_same_rows(formula, weights, cluster):
    data = DATA.assign(wild=DATA.x.mask(DATA.index == 0, 1e9))
    boot = rx.lm(formula, data, weights=weights).bootstrap(12, cluster=cluster, seed=1)
    for refit, draw in boot.draws.iterrows():
        counts = boot.counts(refit)
        assert_close(
            draw,
            rx.lm(formula, data.loc[counts.index.repeat(counts)], weights=weights).tidy().estimate,
            atol=0,
        )
        if cluster:
            assert counts.groupby(data.id).first().sum() == data.id.nunique()
        else:
            assert counts.sum() == len(counts)


def test_singular_resamples_are_counted_and_left_out():
    fit = rx.lm("y ~ rare + x", DATA.assign(rare=DATA.index < 2))
    with pytest.warns(rx.RegressaxWarning, match="resamples were singular"):
        boot = fit.bootstrap(2000, seed=1)
    assert stats.binomtest(boot.singular, 2000, (1 - 2 / len(DATA)) ** len(DATA)).pvalue > 0.001
    assert len(boot.draws.dropna()) == 2000 - boot.singular
    missing = next(i for i in range(2000) if i not in boot.draws.index)
    assert boot.counts(missing)[:2].sum() == 0


@pytest.mark.parametrize(
    ("kind", "cluster", "limit", "factor"),
    [
        ("wild", None, {"vcov": "HC2"}, 1),
        ("wild", "id", {"cluster": "id", "vcov": "HC0"}, (13 / 14) ** 0.5),
    ],
)
def test_the_wild_bootstrap_tends_to_the_sandwich(kind, cluster, limit, factor):
    boot = rx.lm("y ~ x + a", DATA).bootstrap(20_000, kind, cluster, seed=1)
    assert_close(
        boot.draws.std(),
        factor * rx.lm("y ~ x + a", DATA, **limit).tidy().std_error,
        rtol=0.02,
    )


def test_the_residual_bootstrap_tends_to_the_classical_errors():
    fit = rx.lm("y ~ x + a", DATA)
    spread = fit.augment().std_residual.std(ddof=0)
    assert_close(
        fit.bootstrap(20_000, "residuals", seed=1).tidy().std_error,
        spread * fit.tidy().std_error,
        rtol=0.02,
    )


@pytest.mark.parametrize("cluster", [None, "row_number"])
@pytest.mark.parametrize("method", ["percentile", "bca"])
def test_intervals_are_scipys_from_the_same_draws(method, cluster):
    data = DATA.assign(row_number=DATA.index)
    boot = rx.lm("exp(y/3) ~ x", data).bootstrap(5000, cluster=cluster, seed=1)
    drawn = type("Drawn", (), {"bootstrap_distribution": boot.draws.x.to_numpy()})
    theirs = stats.bootstrap(
        (data.x, np.exp(data.y / 3)),
        lambda x, y: np.polyfit(x, y, 1)[0],
        paired=True,
        n_resamples=0,
        bootstrap_result=drawn,
        method=method,
    )
    lower, upper = theirs.confidence_interval
    if cluster:
        robust = rx.lm("exp(y/3) ~ x", data, cluster=cluster).tidy().loc["x"]
        lower, upper = min(lower, robust.lower), max(upper, robust.upper)
    assert_close(boot.tidy(method=method).loc["x", ["lower", "upper"]], [lower, upper])


def test_bootstrap_draws_feed_the_effects():
    fit = rx.lm("y ~ x * a", DATA)
    boot = fit.bootstrap(500, seed=1)
    table, slope = boot.slopes("x", by="a").table, boot.draws.x + boot.draws["x:aq"]
    assert_close(table.estimate, fit.slopes("x", by="a").table.estimate)
    assert_close(table.loc[1, ["lower", "upper"]], slope.quantile([0.025, 0.975]))


@pytest.mark.parametrize("kind", ["cases", "residuals", "wild"])
def test_block_size_and_precision_change_no_draw(kind):
    fit = rx.lm("y ~ x + a", DATA)
    usual = fit.bootstrap(100, kind, seed=5).draws
    assert_close(fit.bootstrap(100, kind, seed=5, block_size=7).draws, usual, rtol=1e-11)
    assert_close(fit.bootstrap(100, kind, seed=5, precision="float32").draws, usual, atol=1e-5)


@pytest.mark.parametrize("vcov", ["classical", "HC3"])
def test_the_permutation_test_tends_to_full_enumeration(vcov):
    data = toy()[:6]
    x = np.column_stack([np.ones(6), data.x, data.b == "v"])
    reduced = x[:, :2] @ np.linalg.lstsq(x[:, :2], data.y)[0]
    inverse, orders = np.linalg.pinv(x), np.array(list(permutations(data.y - reduced)))
    residuals = orders - orders @ (x @ inverse)
    spread = (
        residuals**2 / (1 - np.diag(x @ inverse)) ** 2
        if vcov == "HC3"
        else (residuals**2).sum(1, keepdims=True) / 3
    )
    f = (orders @ inverse[2]) ** 2 / (spread * inverse[2] ** 2).sum(axis=1)
    test = rx.lm("y ~ x + b", data, vcov=vcov).permutation_test("b", 40_000, seed=1)
    assert test.statistic == pytest.approx(f[0])
    assert test.p_value == pytest.approx(np.mean(f >= f[0] - 1e-9), abs=0.01)


def test_a_permutation_p_value_is_never_zero_and_ignores_block_size():
    fit = rx.lm("y ~ x + g", DATA.assign(y=DATA.y + 100 * (DATA.g == "lo")))
    test = fit.permutation_test("g", 99, seed=1)
    assert (test.p_value, test.df) == (0.01, 2)
    assert test.statistic == pytest.approx(fit.anova(2).statistic["g"])
    assert_close(fit.permutation_test("g", 99, seed=1, block_size=10).null, test.null)


@pytest.mark.parametrize("method", ["cpu", "default"])
def test_both_shuffles_are_uniform(method, monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda items, **ways: ways[method](items))
    rows = kernels.SampleRows(
        key_data(1), np.zeros((16, 1)), np.r_[1.0:5, np.zeros(12)], None, np.uint32(4)
    )
    with settings():
        shuffled = np.asarray(
            jax.jit(lambda *a: kernels.shuffled(*a))(np.arange(24_000, dtype=np.uint32), rows)
        )
    orders, counts = np.unique(shuffled, axis=0, return_counts=True)
    assert_close(orders[:, :4], list(permutations([1, 2, 3, 4])))
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("folds", [None, 4])
def test_held_out_predictions_are_those_of_lm_without_the_fold(folds):
    data = DATA[:24]
    result = rx.lm("y ~ m + a", data, weights="w").cross_validate(folds, seed=1)
    for _, rows in result.rows.groupby("fold"):
        expected = rx.lm("y ~ m + a", data.drop(rows.index), weights="w").predict(
            data.loc[rows.index]
        )
        assert_close(rows.predicted, expected.estimate)
    assert_close(
        result.tidy().estimate["mse"],
        np.average(result.rows.error**2, weights=data.w[result.rows.index]),
    )


def test_folds_keep_clusters_together_and_report_what_they_cannot_predict():
    rows = rx.lm("y ~ x", DATA, cluster="id").cross_validate(3, seed=1).rows
    assert (rows.fold.groupby(DATA.id).nunique() == 1).all()
    with pytest.warns(rx.RegressaxWarning, match="1 row could not be predicted"):
        assert pd.isna(rx.lm("y ~ a * b", toy()).cross_validate().rows.error[4])


def test_what_cannot_be_shuffled_is_refused():
    with pytest.raises(rx.RegressaxError, match="stands in for the intercept"):
        rx.lm("y ~ 0 + g", DATA).permutation_test("g")
    with pytest.raises(rx.RegressaxError, match="Clustered"):
        rx.lm("y ~ g", DATA, cluster="id").permutation_test("g")
