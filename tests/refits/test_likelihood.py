"""Batched refits of mixed and generalised models against single fits of the same data."""

from collections import defaultdict
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from regressax import RegressaxError, RegressaxWarning, runtime
from regressax.refits.likelihood import batched_fits, refitter
from tests.support import assert_close, compilations, grouped, run_python

SLOPES = "y ~ x + (x | s)"


@pytest.fixture
def batched(monkeypatch):
    """Even a few fits go through the kernels. It lists those that were then made singly."""
    singly, fit_alone = [], refitter.fit_alone
    monkeypatch.setattr(batched_fits, "break_even", lambda *_: 0)
    monkeypatch.setattr(refitter, "fit_alone", lambda *given: singly.append(1) or fit_alone(*given))
    return singly


def every_estimate(fit):
    parts = [fit.tidy().estimate, fit.glance().filter(["sigma", "shape"])]
    return pd.concat([*parts, fit.varcorr().estimate] if "|" in fit.formula else parts)


@pytest.mark.parametrize(
    ("formula", "family", "link", "weights"),
    [
        (SLOPES, "gaussian", None, "w"),
        ("y ~ x + offset(t) + (1 | s) + (1 | item)", "gaussian", None, None),
        ("y ~ x + (1 | third) + (1 | seventeenth)", "binomial", "logit", None),
        ("y ~ x + offset(log(t))", "negbinomial", "log", None),
        ("y ~ x + arm", "cumulative", "probit", None),
    ],
)
def test_each_refit_is_the_single_fit(batched, formula, family, link, weights):
    column = {"binomial": "b", "negbinomial": "k", "cumulative": "r"}.get(family, "y")
    data = grouped(y=lambda d: d[column], third=np.arange(72) // 3, seventeenth=np.arange(72) % 17)
    fitter = partial(rx.glmer, quadrature=1) if "|" in formula else rx.glm
    fit = fitter(formula, data, family, link=link, weights=weights)
    boot = fit.bootstrap(40, seed=1)
    assert len(batched) < 8 or "|" not in formula
    singular = 0
    for refit, draw in boot.draws.iterrows():
        single = fit.update(data=data.assign(y=boot.response(refit)))
        expected = every_estimate(single)
        if family == "cumulative":
            expected.index = draw.index
        assert_close(draw, expected[draw.index], 1e-4, 2e-5)
        singular += single.glance().get("singular", 0)
    assert (boot.singular, boot.failed) == (singular, 0)
    assert singular or "|" not in formula


@pytest.fixture(scope="module")
def boot():
    return rx.lmer(SLOPES, grouped(), weights="w").bootstrap(3000, seed=2)


def test_the_draws_spread_as_theory_says(boot):
    fit = rx.lmer(SLOPES, grouped(), weights="w")
    assert_close(boot.tidy().std_error[:2], fit.tidy().std_error, 0.04)
    assert_close(boot.draws.sigma.pow(2).mean(), fit.glance().sigma ** 2, 0.03)
    assert_close(boot.varcorr().estimate, fit.varcorr().estimate)
    assert_close(boot.tidy(method="percentile").upper, boot.draws.quantile(0.975))


def test_with_few_groups_the_intervals_are_the_exact_ones():
    """In a balanced design the mean has a t interval, and the groups' variance Williams's."""
    data = grouped(y=lambda d: d.y + d.s).query("s <= 8")
    table = rx.lmer("y ~ 1 + (1 | s)", data).bootstrap(3000, seed=1).tidy()[["lower", "upper"]]
    means, within = data.groupby("s").y.mean(), data.groupby("s").y.var().mean()
    assert_close(table.iloc[0], stats.ttest_1samp(means, 0).confidence_interval(), 0.01)
    tails = [0.975, 0.025]
    assert_close(
        table.iloc[1], np.sqrt(7 * means.var() / stats.chi2.ppf(tails, 7) - within / 6), 0.03
    )
    assert_close(table.iloc[2], np.sqrt(40 * within / stats.chi2.ppf(tails, 40)), 0.02)


def test_the_draws_feed_the_effects(boot):
    draws = boot.draws
    at_two = boot.predict({"x": [2]}, groups="none").iloc[0]
    plain = (draws.iloc[:, :2] @ [1, 2]).quantile([0.025, 0.975])
    assert plain.iloc[0] - 0.2 < at_two.lower < plain.iloc[0] < plain.iloc[1] < at_two.upper
    ratio = boot.hypothesis("sd_s__x / sigma = 0").table
    assert_close(ratio.upper, (draws.sd_s__x / draws.sigma).quantile(0.975))
    with pytest.raises(RegressaxError, match="new groups for each refit"):
        boot.predict(grouped())
    assert "at its limit in" in str(boot)
    assert len(boot.plot(terms=["x", "sd_s__x"])) == 2


def test_a_seed_gives_the_same_draws_in_any_chunks_and_blocks(boot, monkeypatch):
    fit = rx.lmer(SLOPES, grouped(), weights="w")
    monkeypatch.setattr(refitter, "_CHUNK_CELLS", 2**12)
    monkeypatch.setattr(batched_fits, "break_even", lambda *_: 100)
    with compilations() as compiled:
        assert_close(fit.bootstrap(300, seed=2).draws, boot.draws[:300], 1e-9)
    if runtime.host().devices[0].platform == "cpu":  # a GPU's block follows the batch's size
        assert compiled == []
    assert_close(fit.bootstrap(30, seed=2).draws, boot.draws[:30], 1e-4, 1e-5)


def test_several_devices_give_the_results_of_one():
    printed = run_python(
        """
        import numpy as np, regressax as rx
        from regressax.refits.likelihood import batched_fits
        from tests.support import grouped
        batched_fits.break_even = lambda *_: 100
        fit = rx.lmer("y ~ x + (1 | s)", grouped())
        spread, singly = fit.bootstrap(150, seed=1, block_size=21), fit.bootstrap(90, seed=1)
        print(np.allclose(spread.draws[:90], singly.draws, rtol=1e-5))
        """,
        JAX_NUM_CPU_DEVICES="3",
    )
    assert printed.split() == ["True"]


def test_a_model_that_needs_quadrature_is_refitted_with_it(batched):
    pairs = np.repeat([[0, 0], [1, 1], [0, 1], [1, 0]], [150, 20, 18, 10], axis=0)
    data = pd.DataFrame({"y": pairs.ravel(), "after": [0, 1] * 198, "id": np.arange(396) // 2})
    fit = rx.glmer("y ~ after + (1 | id)", data, "binomial")
    boot = fit.bootstrap(4, seed=1)
    assert_close(
        boot.draws.iloc[3], every_estimate(fit.update(data=data.assign(y=boot.response(3)))), 1e-4
    )


def test_a_kernel_is_compiled_once_calls_like_it_have_paid_for_it(batched, monkeypatch):
    monkeypatch.setattr(batched_fits, "break_even", lambda *_: 30)
    monkeypatch.setattr(batched_fits, "_made_singly", defaultdict(dict))
    fit, counts = rx.lmer(SLOPES, grouped(), weights="w"), []
    for seed in (1, 2, 3, 1):
        batched.clear()
        fit.bootstrap(20, seed=seed)
        counts.append(len(batched))
    assert counts[0] == counts[1] == counts[3] == 20 > 5 * counts[2]


@pytest.mark.parametrize(
    ("formula", "family", "parameters"),
    [
        ("y ~ x", "gaussian", {"sigma": "~ arm"}),
        ("y ~ x + (1 | s)", "lognormal", {"sigma": "~ arm + (1 | item)"}),
        ("y ~ x", "student", {}),
    ],
)
def test_any_family_and_formula_is_refitted(formula, family, parameters):
    fit = (rx.glmer if "|" in formula else rx.glm)(formula, grouped(), family, **parameters)
    boot = fit.bootstrap(6, seed=1)
    for refit, draw in boot.draws.iterrows():
        single = fit.update(data=grouped(y=boot.response(refit)))._model.parameters
        assert_close(draw, single.values[:, 0], 1e-3, 1e-4)


def test_an_overdispersed_fit_is_simulated_as_such():
    fit = rx.glm("k ~ x", pd.concat([grouped()] * 5, ignore_index=True), "poisson")
    draws = fit.bootstrap(300, seed=1).draws
    assert_close(draws.std(), fit.tidy().std_error, 0.15)
    assert (abs(draws.mean() - fit.coef) < 0.2 * fit.tidy().std_error).all()


def test_failed_refits_are_counted_and_give_no_number():
    data = pd.DataFrame({"g": np.repeat(["a", "b"], 8), "y": [0, 1] * 4 + [0] + [1] * 7})
    with pytest.warns(RegressaxWarning, match="refits failed .separation"):
        boot = rx.glm("y ~ g", data, "binomial").bootstrap(60, seed=1)
    varies = [(boot.response(i).groupby(data.g).nunique() == 2).all() for i in range(60)]
    assert list(boot.draws.index) == list(np.flatnonzero(varies))
    assert boot.failed == 60 - sum(varies) > 10
    assert boot.draws.abs().max().max() < 4


def test_a_poisson_limit_is_an_infinite_shape():
    fit = rx.glm("k ~ 1", {"k": [3, 4, 5, 4, 4, 3, 5, 4]}, "negbinomial")
    boot = fit.bootstrap(40, seed=1)
    spread = [boot.response(i).var(ddof=0) > boot.response(i).mean() + 1e-9 for i in range(40)]
    assert list(np.isfinite(boot.draws["shape"])) == spread
    assert boot.tidy().upper["shape"] == np.inf
    assert np.isfinite(boot.predict({"k": [1]}).upper).all()


@pytest.mark.parametrize(("response", "family"), [("b", "binomial"), ("k", "poisson")])
def test_weights_count_rows(response, family):
    fit = rx.glm(f"{response} ~ x", grouped(w=lambda d: 4 * d.w), family, weights="w")
    assert_close(fit.bootstrap(100, seed=1).tidy().std_error, fit.tidy().std_error, 0.2)
    with pytest.raises(RegressaxError, match="not whole numbers"):
        fit.update(data=grouped(w=0.5)).bootstrap()
    with pytest.raises(RegressaxError, match="robust errors"):
        fit.update(cluster="s").bootstrap()


def test_many_responses_with_gaps(batched):
    random, data = np.random.default_rng(0), grouped()
    responses = random.normal(size=(72, 12)) + random.normal(size=(12, 12))[data.s - 1]
    responses *= 10.0 ** np.arange(-6, 6)
    responses[random.random(responses.shape) < 0.1] = np.nan
    responses[data.f == "c", 3], responses[:, 5] = np.nan, 7
    with pytest.warns(RegressaxWarning, match="1 of 12 responses could not be fitted"):
        many = rx.lm_many("~ x + f + (1 | s)", data, responses)
    assert len(batched) < 5
    assert list(many.failed.response) == [5]
    table, columns = many.tidy().set_index(["response", "term"]), ["estimate", "std_error", "df"]
    assert table.loc[5].isna().all(axis=None)
    for i in set(range(12)) - {5}:
        single = rx.lmer("y ~ x + f + (1 | s)", data.assign(y=responses[:, i]))
        assert_close(table.loc[i, columns].dropna(), single.tidy()[columns], 1e-4, 0)
        assert_close(many.varcorr().estimate[i], single.varcorr().estimate.item(), 1e-4, 0)
        statistics = ["nobs", "sigma", "log_lik", "singular"]
        assert_close(many.glance().loc[i, statistics], single.glance()[statistics], 1e-5, 0)
    slopes = table.xs("x", level="term").dropna()
    assert_close(slopes.q_value, stats.false_discovery_control(slopes.p_value))


def test_rival_optima_are_found_in_a_batch_too(batched):
    g = np.repeat(range(6), [60, 60, 60, 1, 1, 1])
    noise = np.random.default_rng(3).normal(size=len(g))
    responses = np.tile(noise - (np.bincount(g, noise) / np.bincount(g))[g], (14, 1)).T
    responses[-3:] = np.outer([1, -1, 1], np.linspace(2.2, 3.5, 14))
    many = rx.lm_many("~ (1 | g)", {"g": g}, responses)
    singles = [rx.lmer("y ~ (1 | g)", {"g": g, "y": y}).glance().log_lik for y in responses.T]
    assert_close(many.glance().log_lik, singles)
    assert 0 < many.singular < 14


@pytest.mark.parametrize(("platform", "precision"), [("cuda", "float64"), ("tpu", "float32")])
def test_the_kernels_lower_for_accelerators(batched, platform, precision, monkeypatch):
    class Lowered(Exception):
        pass

    def lower(kernel, *arrays, device=None, **static):
        with runtime.settings():
            traced = kernel.jit(**static).trace(*arrays)
            raise Lowered(str(traced.jaxpr), traced.lower(lowering_platforms=(platform,)).as_text())

    monkeypatch.setattr(runtime.Kernel, "compile", lower)
    data = grouped()
    for fit in (
        rx.lmer("y ~ x + (x | s) + (1 | item)", data),
        rx.glmer("b ~ x + (1 | s)", data, "binomial", quadrature=1),
    ):
        with pytest.raises(Lowered) as caught:
            fit.power({"x": 0.1}, 4, 1, precision=precision, device=jax.devices()[0])
        program, lowered = caught.value.args
        assert "lapack" not in lowered
        assert ("f64[" in program) == (precision == "float64")
