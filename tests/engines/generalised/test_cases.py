"""Hard cases for the engines of `glm` and `glmer`. Values are glmmTMB's, or from mathematics."""

import numpy as np
import pytest
from scipy import stats

import regressax as rx
from regressax import RegressaxError
from regressax.designs import matrix
from regressax.engines.glm import passes
from regressax.engines.penalised import layout
from tests.support import assert_close, assert_printed, grouped


def table(fit):
    as_r = {"quadrature": 1} if fit.design.recipe.groupings else {}
    return fit.update(tests="asymptotic", **as_r).tidy()[["estimate", "std_error"]]


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_exposures_in_any_unit(unit):
    data = {"b": [0, 0, 1, 1], "k": [2, 10, 9, 3], "t": np.array([1, 5, 3, 1]) * unit}
    fit = rx.glm("k ~ b + offset(log(t))", data, "poisson")
    assert_close(np.exp(fit.tidy().estimate.cumsum()) * unit, [2, 3])
    assert_printed(fit.glance().null_deviance, 0.979728)


def test_a_shape_that_is_better_than_a_peak_at_the_poisson_limit():
    k, big = np.array([9000, 9001, 9002, 0, 0, 0, 30, 0, 50]), np.arange(9) < 3
    fit = rx.glm("k ~ big", {"k": k, "big": big}, "negbinomial")
    mean, shapes = np.where(big, 9001, 80 / 6), np.geomspace(0.01, 1e7, 4000)[:, None]
    profile = stats.nbinom.logpmf(k, shapes, shapes / (shapes + mean)).sum(axis=1)
    assert_close(fit.glance().log_lik, profile.max(), 0, 1e-4)


def test_ratings_with_no_predictor():
    shares = grouped().r.value_counts(normalize=True).sort_index().cumsum()[:-1]
    plain = rx.glm("r ~ 1", grouped(), "cumulative")
    assert_close(plain.tidy().estimate, stats.logistic.ppf(shares))
    assert (
        rx.glmer("r ~ (1 | s)", grouped(), "cumulative").glance().log_lik > plain.glance().log_lik
    )


@pytest.mark.parametrize(
    ("left", "family"),
    [("b", "binomial"), ("k", "poisson"), ("k", "negbinomial"), ("r", "cumulative")],
)
def test_a_sample_only_shortens_the_way(left, family, monkeypatch):
    whole = rx.glm(f"{left} ~ x + w + offset(log(t))", grouped().iloc[np.arange(576) % 72], family)
    monkeypatch.setattr(matrix, "BLOCK_ROWS", 100)
    for rows in (4, 200):
        monkeypatch.setattr(passes, "SAMPLE_ROWS", rows)
        fit = whole.update()
        assert_close(table(fit), table(whole), 1e-6)
        assert_close(fit.glance(), whole.glance(), 1e-6)


LEVEL = {"u": [0.3, -1, 2, 0.5, 1, -2, 0, 0.7], "b": [0, 0, 0, 0, 1, 1, 1, 1], "x": np.arange(8)}


@pytest.mark.parametrize(
    ("family", "link", "right", "y", "culprits"),
    [
        ("binomial", "logit", "u + b", [0, 1, 0, 1, 1, 1, 1, 1], "b"),
        ("binomial", "probit", "b + u", [0, 1, 1, 0, 0, 0, 0, 0], "b"),
        ("binomial", "cloglog", "u + x", [0, 0, 0, 1, 1, 1, 1, 1], "x"),
        ("binomial", "logit", "x + b", [0, 0, 1, 1, 0, 0, 1, 1], "x and b"),
        ("poisson", "log", "u + b", [2, 3, 4, 1, 0, 0, 0, 0], "b"),
        ("poisson", "log", "x", [0, 0, 0, 0, 0, 0, 0, 5], "x"),
        ("negbinomial", "log", "b + u", [2, 30, 4, 0, 0, 0, 0, 0], "b"),
        ("cumulative", "logit", "u + b", [0, 1, 2, 1, 2, 2, 2, 2], "b"),
        ("cumulative", "probit", "b", [0, 1, 0, 1, 1, 2, 2, 1], "b"),
        ("cumulative", "logit", "u + x", [0, 0, 0, 1, 1, 2, 2, 2], "x"),
    ],
)
def test_separation_names_its_terms(family, link, right, y, culprits):
    with pytest.raises(RegressaxError, match=f"No finite estimate exists for {culprits}:"):
        rx.glm(f"y ~ {right}", LEVEL | {"y": y}, family, link=link)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_the_least_overlap_gives_a_finite_estimate(link):
    def fit(overlap):
        data = {"x": [-3, -2, -1, overlap, 0, 1, 2, 3], "y": [0, 0, 0, 0, 1, 1, 1, 1]}
        return rx.glm("y ~ x", data, "binomial", link=link)

    for overlap in (1e-2, 1e-6):
        assert_close(fit(overlap).glance().log_lik, 2 * np.log(0.5), 10 * overlap)
    with pytest.raises(RegressaxError, match="No finite estimate"):
        fit(0)


def test_separation_of_one_rare_level_among_many_rows():
    random, n = np.random.default_rng(0), 100_000
    data = {"x": random.normal(size=n), "rare": np.arange(n) < 2, "y": random.integers(2, size=n)}
    data["y"][:2] = 1, 0
    assert_close(rx.glm("y ~ x + rare", data, "binomial").tidy().std_error.iloc[2], 2**0.5, 1e-3)
    data["y"][:2] = 1, 1
    with pytest.raises(RegressaxError, match="No finite estimate exists for rare"):
        rx.glm("y ~ x + rare", data, "binomial")


def test_a_binary_response_in_groups():
    fit = rx.glmer("b ~ x + (1 | s)", grouped(), "binomial")
    assert_printed([*fit.varcorr().estimate, fit.glance().log_lik], [0.6032097, -45.6213672])
    assert_close(table(fit), [[-1.2878723, 0.5360612], [0.2828264, 0.1573949]], 1e-5)


@pytest.mark.parametrize(("scale", "offset"), [(1, 2000), (1000, 0), (60, 1.7e9)])
def test_the_units_and_offsets_of_group_slopes_do_not_matter(scale, offset):
    data = grouped(u=lambda d: d.x * scale + offset)
    plain, moved = (rx.glmer(f"k ~ x + ({name} | s)", data, "poisson") for name in "xu")
    assert_close(moved.glance().log_lik, plain.glance().log_lik)
    assert_close(table(moved), table(plain), 1e-5)


def test_a_zero_variance_and_the_poisson_limit_together():
    data = {"k": [3, 4, 5, 4, 4, 3, 5, 4] * 2, "g": np.arange(16) // 4}
    fit = rx.glmer("k ~ (1 | g)", data, "negbinomial")
    assert (fit.glance()["shape"], fit.varcorr().estimate.item()) == (np.inf, 0)
    assert_close(table(fit), [[np.log(4), 1 / 8]], 1e-5)


@pytest.mark.parametrize("size", [1e4, 1e8])
def test_huge_counts_leave_a_linear_model_of_the_log_means(size):
    random, g = np.random.default_rng(0), np.arange(60) // 5
    k = random.poisson(size * np.exp(random.normal(size=12))[g])
    fit, logs = (
        rx.glmer("k ~ (1 | g)", {"k": k, "g": g}, "poisson"),
        np.log(k.reshape(12, 5).mean(1)),
    )
    assert_close(table(fit), [[logs.mean(), logs.std() / np.sqrt(12)]], 1e-3)
    assert_close(fit.varcorr().estimate, logs.std(), 1e-3)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("b ~ x + (1 | row)", "binomial", "more than one row"),
        ("r ~ arm + (1 | arm)", "cumulative", "population-level terms"),
        ("pure ~ x + (1 | s)", "binomial", "brm"),
        ("stepped ~ x + (1 | s)", "binomial", "brm"),
        ("pure ~ odd + (1 | item)", "binomial", "No finite estimate exists for odd"),
    ],
)
def test_what_groups_cannot_show(formula, family, message):
    data = grouped(row=np.arange(72), pure=lambda d: d.s % 2, stepped=lambda d: d.x > d.s % 5)
    with pytest.raises(RegressaxError, match=message):
        rx.glmer(formula, data.assign(odd=data.pure), family)


def test_counts_may_have_an_effect_for_each_row():
    fit = rx.glmer("k ~ x + (1 | row)", grouped(row=np.arange(72)), "poisson")
    assert fit.glance().aic < rx.glm("k ~ x", grouped(), "poisson").glance().aic - 100


def test_nested_stages_give_the_same_fit(monkeypatch):
    dense = rx.glmer("k ~ x + (1 + x | s) + (1 | school) + (1 | item)", grouped(), "poisson")
    monkeypatch.setattr(layout, "_SMALL_TAIL", 0)
    assert_close(table(dense.update()), table(dense), 1e-5)


def test_prediction_errors_allow_for_the_coefficients():
    data = grouped()
    fit, level = rx.glmer("k ~ x + (1 | s)", data, "poisson"), data.s - 1
    predicted = fit.predict(scale="link")
    weight = np.exp(predicted.estimate)
    given = 1 / (np.bincount(level, weight) + fit.varcorr().estimate.item() ** -2)
    assert_close(fit.ranef().std_error ** 2, given)
    x = fit.design.X.T
    loadings = x - [(given * np.bincount(level, weight * column))[level] for column in x]
    from_coefficients = (fit.vcov().to_numpy() @ loadings * loadings).sum(axis=0)
    assert_close(predicted.std_error**2, given[level] + from_coefficients)
