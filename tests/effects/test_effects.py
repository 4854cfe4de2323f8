"""Effects from their definitions, and the values that R gives for the eight toy rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import regressax as rx
from tests.support import assert_close, assert_printed, toy, unbalanced

NUMBERS = ["estimate", "std_error", "lower", "upper"]


def test_conditional_and_marginal_effects_differ_and_say_how():
    fit = rx.lm("y ~ a*b", toy())
    conditional, marginal = fit.conditional_effects("a"), fit.marginal_means("a")
    assert_close(conditional.table.estimate, [3.5, 9])
    assert_close(marginal.table.estimate, [6.75, 9])
    assert "b = u" in str(conditional)
    assert "Averaged over b" in str(marginal)
    assert list(marginal.pairwise().table.contrast) == ["p - q"]


def test_the_original_scale_gives_medians_or_means_and_says_which():
    fit = rx.lm("log(y) ~ a", toy())
    medians, means = (
        fit.marginal_means("a", scale="original", average=k) for k in ("median", "mean")
    )
    assert_close(medians.table.estimate, [5.48, 8.82], atol=5e-3)
    assert_printed(means.table.estimate, [6.28069, 10.11230])
    assert "as geometric means" in str(medians)
    assert "y (mean)" in str(means)


@pytest.mark.parametrize(
    ("response", "same_as"),
    [
        (r, "log(y)")
        for r in ("log2(y)", "log(y, 7)", "scale(log10(y))", "I(-log(3 * y))", "log1p(y - 1)")
    ]
    + [(r, "y") for r in ("center(y)", "rescale(y)", "I((y - mean(y))/sd(y))", "I(1 - y/1000)")]
    + [("I(2 * y^0.5)", "sqrt(y)"), ("I(y^(1/2) - 1)", "sqrt(y)")],
)
@pytest.mark.parametrize("average", ["median", "mean"])
def test_equivalent_transforms_are_undone_alike(response, same_as, average):
    fits = (rx.lm(f"{left} ~ a + x", toy()) for left in (response, same_as))
    assert_close(*(fit.predict(scale="original", average=average) for fit in fits))


@pytest.mark.parametrize(
    ("response", "undo"),
    [
        ("qlogis(y/20)", lambda eta: 20 * special.expit(eta)),
        ("asinh(y - 6)", lambda eta: np.sinh(eta) + 6),
        ("asin(y/20)", lambda eta: 20 * np.sin(eta)),
        ("I(2 * asin(sqrt(y/20)))", lambda eta: 20 * np.sin(eta / 2) ** 2),
        ("np.arcsin(np.sqrt(y/20))", lambda eta: 20 * np.sin(eta) ** 2),
    ],
)
def test_transforms_of_proportions_and_of_signed_values_are_undone(response, undo):
    fit, ends = rx.lm(f"{response} ~ x", toy()), ["estimate", "lower", "upper"]
    assert_close(fit.predict(scale="original")[ends], undo(fit.predict()[ends]))

    (a, b), covariance = fit.coef, fit.vcov().to_numpy()
    mean = stats.norm(a + 3 * b, fit.glance().sigma).expect(undo, lb=a - 20, ub=a + 20, points=[a])
    assert_close(fit.predict({"x": [3]}, scale="original", average="mean").estimate, mean, 1e-5)

    def slope(a, b):
        return (undo(a + b * 3.001) - undo(a + b * 2.999)) / 0.002

    gradient = np.array([slope(a + h, b + k) - slope(a - h, b - k) for h, k in 1e-4 * np.eye(2)])
    found = fit.slopes("x", at={"x": 3}, scale="original").table
    assert_close(found.estimate, slope(a, b), 1e-5)
    assert_close(found.std_error, np.sqrt(gradient @ covariance @ gradient) / 2e-4, 1e-5)


def test_an_interval_that_leaves_the_arcsines_range_ends_at_the_bound():
    fit = rx.lm("asin(sqrt(y/15)) ~ x", toy())
    far = fit.predict({"x": [-5, 12]}, "prediction", "original")
    assert (far.lower[0], far.upper[1]) == (0, 15)


def test_the_mean_under_a_root_adds_the_variance():
    fit = rx.lm("sqrt(y) ~ a", toy())
    expected = fit.predict().estimate ** 2 + fit.glance().sigma ** 2
    assert_close(fit.predict(scale="original", average="mean").estimate, expected, rtol=1e-7)


@pytest.mark.parametrize("coding", ["sum", "helmert", "successive", "polynomial", rx.Treatment()])
@pytest.mark.parametrize("x", ["center(x)", "scale(x)", "I(3 * x - 100)"])
def test_effects_do_not_change_with_coding_or_centring(coding, x):
    plain = rx.lm("log(y) ~ x * g * a + z", unbalanced())
    other = rx.lm(f"log(y) ~ {x} * g * a + z", unbalanced(), contrasts={".": coding})
    for ask in (
        lambda fit: fit.conditional_effects("x:g:a", scale="original"),
        lambda fit: fit.marginal_means("g", by="a").pairwise("holm"),
        lambda fit: fit.slopes("x", by="g", scale="original"),
    ):
        assert_close(ask(other).table[NUMBERS], ask(plain).table[NUMBERS], rtol=1e-6)


def test_grids_are_in_the_raw_variables():
    data = unbalanced().assign(flag=lambda d: d.smoker == 1)
    fit = rx.lm("y ~ log(x) * z + factor(k) + flag + ns(w, 2)", data)
    effect = fit.conditional_effects("log(x):z", at={"k": [4, 8]})
    table = effect.table
    assert list(table) == ["x", "z", "k", *NUMBERS]
    assert_close(table.x[:100], np.linspace(data.x.min(), data.x.max(), 100))
    assert_close(table.z.unique(), data.z.mean() + data.z.std() * np.array([-1, 0, 1]))
    assert_close(table[NUMBERS], fit.predict(table.assign(flag=False, w=data.w.mean())))
    assert list(fit.conditional_effects()) == ["x", "z", "k", "flag", "w", "x:z"]
    assert list(fit.marginal_means("flag").pairwise().table.contrast) == ["FALSE - TRUE"]


def test_slopes_are_derivatives():
    fit = rx.lm("log(y) ~ log(x)", toy())
    a, b = fit.tidy().estimate
    at = np.array([0.001, 2, 8])
    assert_close(fit.slopes("x", at={"x": at}).table.estimate, b / at)
    assert_close(
        fit.slopes("x", at={"x": at}, scale="original").table.estimate,
        np.exp(a) * b * at ** (b - 1),
    )


def test_many_factors_never_need_their_full_grid():
    rng = np.random.default_rng(0)
    data = (
        pd.DataFrame(rng.choice(list("abcde"), (400, 30)))
        .add_prefix("f")
        .assign(y=rng.normal(size=400))
    )
    fit = rx.lm("y ~ .", data, contrasts="sum")
    assert_close(fit.marginal_means().table.estimate, fit.tidy().estimate.iloc[:1])
    with pytest.raises(rx.RegressaxError, match="limit is 20,000"):
        fit.marginal_means(list(data.columns[:-1]))


def test_posterior_effects_are_computed_draw_by_draw():
    post = rx.brm("log(y) ~ a + x + z", unbalanced(), seed=1)
    draws, at = post.draws, {"x": 2, "z": 0}
    p = np.exp(draws.Intercept + 2 * draws.x + draws.sigma**2 / 2)
    gap = p - p * np.exp(draws.aq)
    pairs = post.marginal_means("a", at=at, scale="original", average="mean").pairwise()
    assert_close(pairs.draws[0], gap)
    expected = [
        gap.median(),
        stats.median_abs_deviation(gap) * 1.4826,
        *gap.quantile([0.025, 0.975]),
    ]
    assert_close(pairs.table.iloc[0][NUMBERS], expected)
    assert_close(pairs.table.p_direction, [max((gap > 0).mean(), (gap < 0).mean())])


def test_a_printed_name_that_looks_like_a_group_effect_is_read_whole():
    fit = rx.lm("y ~ r_t", toy(r_t=["[0,5)"] * 4 + ["[5,9)"] * 4))
    assert_close(fit.hypothesis("r_t[5,9) = 0").table.estimate, [10.75 - 5])
    with pytest.raises(rx.RegressaxError, match="one group's effect"):
        fit.hypothesis("r_s[1,Intercept] > 0")


def test_hypotheses_take_names_as_printed():
    fit = rx.lm(
        "y ~ `RT (ms)` * a + poly(z, 2) + I(w^2)", unbalanced().rename(columns={"x": "RT (ms)"})
    )
    claims = [
        "(Intercept)",
        "Intercept = 0",
        "`RT (ms)`:aq > 0",
        "`poly(z, 2)2` < 0",
        "I(w^2) == 0",
    ]
    assert_close(fit.hypothesis(claims).table.estimate, fit.tidy().estimate.iloc[[0, 0, 6, 4, 5]])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.conditional_effects("xx"), "Did you mean 'x'"),
        (lambda fit: fit.marginal_means("g", at={"g": "low"}), "Did you mean 'lo'"),
        (lambda fit: fit.marginal_means("g", at={"x": "high"}), "finite values"),
        (lambda fit: fit.marginal_means("x").pairwise(), "nothing to compare"),
        (lambda fit: fit.marginal_means("g").versus(adjust="tukey"), "Unknown `adjust`"),
        (lambda fit: fit.slopes("g"), "numeric predictor"),
        (lambda fit: fit.predict(scale="original"), "cannot be undone"),
        (lambda fit: fit.predict(level=95), "between 0 and 1"),
        (lambda fit: fit.hypothesis("gmdi > 0"), "Did you mean 'gmid'"),
        (lambda fit: fit.hypothesis("x > 0 & gmid > 0"), "one of =, < or >"),
        (lambda fit: fit.hypothesis("log(-x) > 0"), "undefined"),
    ],
)
def test_bad_questions(ask, message):
    with pytest.raises(rx.RegressaxError, match=message):
        ask(rx.lm("I(y/x) ~ x + g", toy(y=toy().x ** 2 + toy().y)))


def test_the_scale_of_the_weights_changes_no_mean():
    fits = (rx.lm("log(y) ~ a", toy(w=100), weights=name) for name in ("w", None))
    assert_close(*(fit.predict(scale="original", average="mean") for fit in fits))


@pytest.mark.parametrize("power", [-1, 2, 3])
def test_a_power_is_undone_with_the_sign_of_the_data(power):
    formula = f"I(y^{power}) ~ a"
    up, down = (rx.lm(formula, toy(y=sign * toy().y)).predict(scale="original") for sign in (1, -1))
    assert_close(down.estimate, -up.estimate)
    assert np.isfinite(down.std_error).all()
    with pytest.raises(rx.RegressaxError, match="one sign"):
        rx.lm(formula, toy(y=toy().y - 6)).predict(scale="original")


@pytest.mark.parametrize("formula", ["y ~ a / item", "y ~ a + item"])
def test_a_nested_factor_is_averaged_within_its_parent(formula):
    data = unbalanced().assign(item=lambda d: d.a + d.gap)
    fit, items = rx.lm(formula, data), data.groupby(["a", "item"]).y.mean()
    assert_close(fit.marginal_means("a").table.estimate, items.groupby("a").mean())
    assert_close(fit.marginal_means("item").table.estimate, items)
    assert_close(fit.marginal_means().table.estimate, [items.groupby("a").mean().mean()])
    assert_close(
        fit.marginal_means("a", weights="proportional").table.estimate, data.groupby("a").y.mean()
    )


@pytest.mark.parametrize("term", ["factor(k/10)", "relevel(factor(k + 1), '7')", "factor(small)"])
def test_a_factor_made_by_arithmetic_is_averaged_over_its_levels(term):
    data = unbalanced().assign(small=lambda d: (d.k / 10).astype("float32"))
    ours, plain = (rx.lm(f"y ~ a * {t}", data).marginal_means("a") for t in (term, "factor(k)"))
    assert_close(ours.table[NUMBERS], plain.table[NUMBERS])


def test_grids_follow_the_formulas_level_order_and_stay_where_it_is_defined():
    fit = rx.lm("y ~ relevel(g, 'hi') + log(e) * x", toy(e=[1, 2, 1, 3, 90, 1, 2, 4]))
    effect = fit.conditional_effects("x:e")
    assert (effect.held, effect.table.e.min()) == ({"g": "hi"}, 1)
    with pytest.raises(rx.RegressaxError, match="as `by`"):
        fit.marginal_means("g | x")


@pytest.mark.parametrize("step", ["x > 5", "x >= 5", "x == 5"])
def test_a_slope_at_a_jump_ignores_the_jump(step):
    fit = rx.lm(f"y ~ x + I({step})", toy())
    assert_close(fit.slopes("x", at={"x": 5}).table.estimate, [fit.tidy().estimate["x"]])
