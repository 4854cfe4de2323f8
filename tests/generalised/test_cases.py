"""Inputs that break other tools. Values are those of R, glmmTMB and ordinal."""

import numpy as np
import pytest
from scipy import stats

from regressax.generalised import glmer, laplace, passes
from regressax.generalised.objective import find_mode
from regressax.generalised.separation import Separation, blame
from regressax.mixed import layout
from regressax.mixed.rows import Refusal
from tests.generalised.arrays import study
from tests.support import assert_close, assert_printed, grouped


def table(*arguments, **options):
    s = study(*arguments, **options)
    fit = s.fit()
    assert fit.converged
    return fit, *s.table(fit)


def rated(**changes):
    return grouped(r=lambda d: d.r.cat.codes, o=lambda d: np.log(d.t)).assign(**changes)


def test_every_way_to_write_successes():
    k, n, x = np.array([1, 4, 6, 18]), np.array([10, 12, 10, 20]), np.arange(4)
    data = {"x": x, "k": k, "rest": n - k, "n": n, "share": k / n}
    single = {"x": np.repeat([*x, *x], [*k, *n - k]), "y": np.repeat([1, 0], [29, 23])}
    for _, estimates, errors in (
        table("cbind(k, rest) ~ x", data, "binomial"),
        table("share ~ x", data, "binomial", weights="n"),
        table("y ~ x", single, "bernoulli"),
    ):
        assert_printed([estimates[1], errors[1]], [1.42144, 0.36648])


@pytest.mark.parametrize("unit", [1, 1e-30, 1e30])
def test_rates_with_exposures(unit):
    data = {"b": [0, 0, 1, 1], "k": [2, 10, 9, 3], "o": np.log(np.array([1, 5, 3, 1]) * unit)}
    fit, estimates, _ = table("k ~ b + offset(o)", data, "poisson")
    assert_close(np.exp(estimates.cumsum()) * unit, [2, 3])
    assert_printed(fit.null_deviance, 0.979728)


def test_overdispersion_and_its_absence():
    poisson, *_ = table("k ~ x + offset(o)", rated(), "poisson")
    assert_close(poisson.pearson / 70, 4.164, 0, 5e-4)
    fit, estimates, _ = table("k ~ x + offset(o)", rated(), "negbinomial")
    assert_close([np.exp(estimates[-1]), fit.log_likelihood], [1.50185, -196.983], 3e-6)
    even = {"k": [3, 4, 5, 4, 4, 3, 5, 4]}
    fit, estimates, _ = table("k ~ 1", even, "negbinomial")
    assert fit.family.name == "poisson"
    assert_close(np.exp(estimates), [4])


def test_a_shape_that_is_better_than_a_peak_at_the_poisson_limit():
    k, big = np.array([9000, 9001, 9002, 0, 0, 0, 30, 0, 50]), np.arange(9) < 3
    fit, *_ = table("k ~ big", {"k": k, "big": big}, "negbinomial")
    mean, shapes = np.where(big, 9001, 80 / 6), np.geomspace(0.01, 1e7, 4000)[:, None]
    profile = stats.nbinom.logpmf(k, shapes, shapes / (shapes + mean)).sum(axis=1)
    assert_close(fit.log_likelihood, profile.max(), 0, 1e-4)


def test_ratings():
    assert_printed(table("r ~ x", rated(), "cumulative")[1], [0.483915, -1.69548, 0.40571, 2.43008])
    assert_close(table("r ~ x + (1 | s)", rated(), "cumulative")[1][0], 0.717849, 1e-5)


def test_ratings_with_no_predictor():
    shares = rated().r.value_counts(normalize=True).sort_index().cumsum()[:-1]
    assert_close(table("r ~ 1", rated(), "cumulative")[1], stats.logistic.ppf(shares))
    fit, *_ = table("r ~ (1 | s)", rated(), "cumulative")
    assert fit.log_likelihood > table("r ~ 1", rated(), "cumulative")[0].log_likelihood


@pytest.mark.parametrize("family", ["binomial", "poisson", "negbinomial", "cumulative"])
def test_a_sample_only_shortens_the_way(family, monkeypatch):
    data = rated(y=lambda d: d[{"binomial": "b", "cumulative": "r"}.get(family, "k")])
    s = study("y ~ x + w + offset(o)", data.loc[data.index.repeat(8)], family)
    whole = s.fit()
    for rows in (4, 200):
        monkeypatch.setattr(passes, "SAMPLE_ROWS", rows)
        for ours, expected in zip(s.fit(block=100)[1:], whole[1:], strict=True):
            assert_close(ours, expected, 1e-6, 1e-8)


LEVEL = {"u": [0.3, -1, 2, 0.5, 1, -2, 0, 0.7], "b": [0, 0, 0, 0, 1, 1, 1, 1], "x": np.arange(8)}


@pytest.mark.parametrize(
    ("family", "link", "right", "y", "culprits"),
    [
        ("binomial", "logit", "u + b", [0, 1, 0, 1, 1, 1, 1, 1], [1]),
        ("binomial", "probit", "b + u", [0, 1, 1, 0, 0, 0, 0, 0], [0]),
        ("binomial", "cloglog", "u + x", [0, 0, 0, 1, 1, 1, 1, 1], [1]),
        ("binomial", "logit", "x + b", [0, 0, 1, 1, 0, 0, 1, 1], [0, 1]),
        ("binomial", "logit", "u + b", [1] * 8, []),
        ("poisson", "log", "u + b", [2, 3, 4, 1, 0, 0, 0, 0], [1]),
        ("poisson", "log", "x", [0, 0, 0, 0, 0, 0, 0, 5], [0]),
        ("negbinomial", "log", "b + u", [2, 30, 4, 0, 0, 0, 0, 0], [0]),
        ("cumulative", "logit", "u + b", [0, 1, 2, 1, 2, 2, 2, 2], [1]),
        ("cumulative", "probit", "b", [0, 1, 0, 1, 1, 2, 2, 1], [0]),
        ("cumulative", "logit", "u + x", [0, 0, 0, 1, 1, 2, 2, 2], [1]),
    ],
)
def test_separation_names_its_terms(family, link, right, y, culprits):
    s = study(f"y ~ {right}", LEVEL | {"y": y}, family, link)
    found = s.fit(block=3)
    assert isinstance(found, Separation)
    terms = s.model.to_raw[1:, None, -len(s.cases.x) :]
    assert blame(s.sweep(3), s.family, found, list(terms))[0] == culprits


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("overlap", [1e-2, 1e-6, 0])
def test_the_least_overlap_gives_a_finite_estimate(link, overlap):
    x, y = [-3, -2, -1, overlap, 0, 1, 2, 3], [0, 0, 0, 0, 1, 1, 1, 1]
    s = study("y ~ x", {"x": x, "y": y}, "binomial", link)
    fit = s.fit()
    assert isinstance(fit, Separation) == (overlap == 0)
    if overlap:
        assert fit.converged
        assert_close(fit.log_likelihood, 2 * np.log(0.5), 10 * overlap)


def test_separation_of_one_rare_level_among_many_rows():
    random, n = np.random.default_rng(0), 100_000
    data = {"x": random.normal(size=n), "rare": np.arange(n) < 2, "y": random.integers(2, size=n)}
    data["y"][:2] = 1, 1
    assert isinstance(study("y ~ x + rare", data, "binomial").fit(2**14), Separation)
    data["y"][:2] = 1, 0
    assert study("y ~ x + rare", data, "binomial").fit(2**14).converged


def test_a_binary_response_in_groups():
    fit, estimates, _ = table("b ~ x + (1 | s)", grouped(), "binomial")
    assert_close([fit.groups.roots[0][0, 0], fit.log_likelihood], [0.6032097, -45.6213672], 2e-6)
    assert_close(estimates, [-1.2878723, 0.2828264], 1e-5)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 2000), (1000, 0), (60, 1.7e9)])
def test_units_and_offsets_do_not_matter(scale, offset):
    data = grouped(u=lambda d: d.x * scale + offset)
    fit, estimates, errors = table("k ~ x + (1 | s)", data, "poisson")
    assert_close(
        [estimates[1], errors[1], fit.log_likelihood], [0.1069491, 0.02922358, -260.717605], 5e-6
    )
    plain, moved = (table(f"k ~ x + ({name} | s)", data, "poisson") for name in "xu")
    assert_close(moved[0].log_likelihood, plain[0].log_likelihood)
    assert_close(moved[1:], plain[1:], 1e-5)


def test_a_zero_variance_and_the_poisson_limit_together():
    data = {"k": [3, 4, 5, 4, 4, 3, 5, 4] * 2, "g": np.arange(16) // 4}
    fit, estimates, errors = table("k ~ (1 | g)", data, "negbinomial")
    assert fit.family.name == "poisson"
    assert fit.groups.factors[0].ranks == [0]
    assert_close([estimates[0], errors[0]], [np.log(4), 1 / 8], 1e-5)


@pytest.mark.parametrize("size", [1e4, 1e8])
def test_huge_counts_leave_a_linear_model_of_the_log_means(size):
    random, g = np.random.default_rng(0), np.arange(60) // 5
    k = random.poisson(size * np.exp(random.normal(size=12))[g])
    fit, estimates, errors = table("k ~ (1 | g)", {"k": k, "g": g}, "poisson")
    logs = np.log(k.reshape(12, 5).mean(axis=1))
    expected = [logs.mean(), logs.std(), logs.std() / np.sqrt(12)]
    assert_close([estimates[0], fit.groups.roots[0][0, 0], errors[0]], expected, 1e-3)


def test_what_groups_cannot_show():
    data = rated(row=np.arange(72), treated=lambda d: d.arm == "t", pure=lambda d: d.s % 2)
    assert study("k ~ x + (1 | row)", data, "poisson").fit().converged
    assert study("b ~ x + (1 | row)", data, "binomial").fit() == Refusal("few_rows")
    assert study("r ~ treated + (1 | arm)", data, "cumulative").fit() == Refusal("fixed")
    assert study("k ~ x + (treated | s)", data, "poisson").fit() == Refusal("collinear")
    assert study("pure ~ x + (1 | s)", data, "binomial").fit() == Refusal("constant")
    stepped = data.assign(y=data.x > data.s % 5)
    assert study("y ~ x + (1 | s)", stepped, "binomial").fit() == Refusal("separated")
    assert isinstance(study("treated ~ treated + (1 | item)", data, "binomial").fit(), Separation)


def test_nested_stages_give_the_same_fit(monkeypatch):
    formula = "k ~ x + (1 + x | s) + (1 | school) + (1 | item)"
    dense = table(formula, grouped(), "poisson")
    monkeypatch.setattr(layout, "_SMALL_TAIL", 0)
    assert_close(table(formula, grouped(), "poisson")[1:], dense[1:], 1e-5)


def test_prediction_errors_allow_for_the_coefficients():
    s = study("k ~ x + (1 | s)", grouped(), "poisson")
    fit, (x, _, _, codes, z) = s.fit(), s.model.rows
    weight = np.exp(fit.parameters @ x + fit.groups.predict(codes, z))
    given = 1 / (np.bincount(codes[0], weight) + 1 / fit.groups.covariances[0][0, 0])
    assert_close(fit.groups.conditional_variances()[0][:, 0, 0], given)
    loadings = x - [(given * np.bincount(codes[0], weight * column))[codes[0]] for column in x]
    expected = given[codes[0]] + ((fit.root.T @ loadings) ** 2).sum(axis=0)
    assert_close(fit.groups.prediction_variances(fit.root, x, codes, z), expected)


def test_the_gradient_is_exact():
    s = study("k ~ x + (1 + x | s) + (1 | item)", grouped(), "negbinomial")
    rows = s.model.rows
    prepared = glmer.prepare(s.cases, rows.codes, rows.z, s.model.factors, s.family)
    model, root, parameters = prepared.model, prepared.start.root, prepared.parameters
    nothing = np.zeros((model.layout.size, 1))
    mode = find_mode(model, root, parameters, nothing, nothing)[1]
    in_covariance, in_parameters = laplace.gradient(model, mode)
    change, shift = 1e-5 * np.array([[1, 2, 0], [-1, 3, 0], [0, 0, 2]]), 1e-5 * np.array([3, -2, 1])
    up, down = (
        find_mode(model, root + sign * change, parameters + sign * shift, nothing, nothing)[0]
        for sign in (1, -1)
    )
    expected = np.sum(2 * in_covariance @ root * change) + in_parameters @ shift
    assert_close((up - down) / 2, expected, 1e-5)
