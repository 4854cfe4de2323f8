"""Effects of mixed and generalised fits: against emmeans, and against their definitions."""

from functools import cache, partial

import numpy as np
import pytest
from scipy import integrate, special, stats

import regressax as rx
from tests.support import assert_close, assert_printed, fixture, grouped, said, thinned

FITS = {
    "mixed": lambda d: rx.lmer("log(y) ~ f * arm + x * arm + (x | s)", d),
    "binary": lambda d: rx.glm("b ~ arm * x + f", d, "binomial", tests="asymptotic"),
    "probit": lambda d: rx.glm("b ~ arm + x", d, "binomial", link="probit", tests="asymptotic"),
    "counts": lambda d: rx.glm("k ~ f + x + offset(log(t))", d, "poisson", tests="asymptotic"),
    "rating": lambda d: rx.glm("r ~ arm + x + f", d, "cumulative", tests="asymptotic"),
}


@cache
def fit(name):
    return FITS[name](thinned())


CALLS = {
    "mixed_means": lambda: fit("mixed").marginal_means("f", by="arm"),
    "mixed_pairs": lambda: fit("mixed").marginal_means("f", by="arm").pairwise(),
    "mixed_ratios": lambda: (
        fit("mixed").marginal_means("arm", scale="original").pairwise(compare="ratio")
    ),
    "mixed_slopes": lambda: fit("mixed").slopes("x", by="arm"),
    "probabilities": lambda: fit("binary").marginal_means("f"),
    "logits": lambda: fit("binary").marginal_means("f", scale="link"),
    "odds_ratios": lambda: fit("binary").marginal_means("f").pairwise(compare="odds_ratio"),
    "differences": lambda: fit("binary").marginal_means("f").pairwise(),
    "probit_slopes": lambda: fit("probit").slopes("x", by="arm"),
    "counts": lambda: fit("counts").marginal_means("f", at={"t": 2}),
    "rate_ratios": lambda: fit("counts").marginal_means("f").pairwise(compare="ratio"),
    "latent": lambda: fit("rating").marginal_means("arm", scale="link"),
    "categories": lambda: fit("rating").marginal_means("arm", at={"f": "b"}),
}


@pytest.mark.parametrize("name", fixture("after_the_fit")["means"])
def test_against_emmeans(name):
    table, expected = CALLS[name]().table, fixture("after_the_fit")["means"][name]
    columns = table.columns.intersection(list(expected))
    if name == "categories":  # emmeans's intervals for these can leave the range
        columns = ["estimate", "std_error"]
        assert table.lower.min() > 0
    for column in columns:
        assert_close(table[column], expected[column], rtol=3e-4, atol=1e-7)


def test_probabilities_on_the_grid_and_over_the_rows():
    binary = rx.glm("b ~ arm + f", grouped(), "binomial")
    means = binary.marginal_means("arm")
    assert_printed(means.table.estimate, [0.416229, 0.332536])
    averaged = binary.marginal_means("arm", over="data")
    assert_printed(averaged.table.estimate, [0.416667, 0.333333])
    assert "over the fitted rows" in said(averaged.pairwise(compare="odds_ratio"))


def test_an_average_over_rows_has_the_delta_methods_error():
    model, data = fit("binary"), thinned()
    x = model.design.recipe.build(data.assign(arm="t"))
    p = special.expit(x @ model.coef)
    gradient = p * (1 - p) @ x / len(x)
    row = model.marginal_means("arm", over="data").table.iloc[1]
    assert_close(row[1:3], [p.mean(), np.sqrt(gradient @ model.vcov() @ gradient)])


def test_a_typical_group_and_the_population_of_groups():
    mixed = rx.glmer("b ~ x + (1 | s)", grouped(), "binomial")
    intercept, sd = mixed.coef.iloc[0], mixed.varcorr().estimate.iloc[0]
    typical, overall = (mixed.marginal_means(at={"x": 0}, over=over) for over in (None, "groups"))
    exact = integrate.quad(lambda z: special.expit(intercept + sd * z) * stats.norm.pdf(z), -9, 9)
    assert_close(typical.table.estimate, [0.216213], rtol=1e-4)  # from glmmTMB's estimates
    assert_close(overall.table.estimate, exact[:1])
    assert "For a typical group" in said(typical)
    assert "population of groups" in said(overall)
    assert_close(mixed.marginal_means(over="data").table.estimate, [mixed.fitted.mean()])


def test_the_mean_of_a_logged_response_over_groups_is_lognormal():
    mixed = rx.lmer("log(y) ~ 1 + (1 | s)", grouped())
    variance = mixed.varcorr().estimate.iloc[0] ** 2 + mixed.glance().sigma ** 2
    found = mixed.marginal_means(scale="original", average="mean", over="groups").table
    assert_close(found.estimate, np.exp(mixed.coef + variance / 2))


@pytest.mark.parametrize("over", [None, "groups", "data"])
@pytest.mark.parametrize(
    ("formula", "family"),
    [("k ~ log(x + 1) + f + (x | s)", "poisson"), ("r ~ x + (0 + x | s)", "cumulative")],
)
def test_a_slope_is_the_limit_of_differences(formula, family, over):
    mixed, step = rx.glmer(formula, grouped(), family), 1e-4
    means = mixed.marginal_means("x", at={"x": [2 + step, 2 - step]}, over=over).pairwise().table
    slopes = mixed.slopes("x", at={"x": 2}, over=over).table
    columns = ["estimate", "std_error"]
    assert_close(slopes[columns], means[columns] / (2 * step), rtol=1e-5)


def test_the_probabilities_in_an_explanation_are_the_marginal_means():
    model = fit("probit")
    low, high = model.marginal_means("arm").table.estimate
    assert f"from {low:#.2g} to {high:#.2g}" in model.explain()["armt"]


def test_an_odds_ratio_needs_probabilities():
    with pytest.raises(rx.RegressaxError, match="compares probabilities"):
        fit("counts").marginal_means("f").pairwise(compare="odds_ratio")


@pytest.mark.parametrize(
    ("formula", "family"),
    [("k ~ x * arm + (x || s)", "poisson"), ("r ~ x + (1 | s)", "cumulative")],
)
def test_a_posteriors_curve_over_the_rows_is_the_mean_of_its_predictions(
    formula, family, monkeypatch
):
    from regressax.effects import averages

    found, find = [], averages.find_skeleton
    monkeypatch.setattr(averages, "_WORTH_A_PILOT", 0)
    monkeypatch.setattr(averages, "find_skeleton", lambda p: found.append(find(p)) or found[-1])
    post = rx.brm(formula, grouped(), family=family, prior={"b": "normal(0, 1)"}, seed=1)
    curve = post.conditional_effects("x", over="data")
    assert len(found[0].points) < 50
    for x, rows in list(curve.table.groupby("x"))[::9]:
        each = post.predict_draws(grouped(x=x)).to_numpy().reshape(4000, 72, -1)
        assert_close(curve.draws[rows.index], each.mean(axis=1), rtol=1e-5)


def test_a_ratings_expected_score():
    """With one factor of two levels and two categories, the fit is of the observed shares."""
    data = grouped(r=lambda d: 3 + 4 * d.b)
    scores = rx.glm("r ~ arm", data, "cumulative").marginal_means("arm", average="mean")
    assert_close(scores.table.estimate, data.groupby("arm").r.mean(), rtol=1e-6)
    assert_close(scores.table.std_error, data.groupby("arm").r.std(ddof=0) / 6, rtol=1e-5)

    mixed = rx.glmer("r ~ arm + x + (1 | s)", grouped(), "cumulative")
    for ask in (
        mixed.predict,
        partial(mixed.slopes, "x"),
        partial(mixed.marginal_means, over="groups"),
    ):
        each, score = (getattr(found, "table", found) for found in (ask(), ask(average="mean")))
        assert_close(
            score.estimate, each.estimate.to_numpy().reshape(-1, 4) @ [1, 2, 3, 4], rtol=1e-6
        )
    means = mixed.marginal_means("arm", average="mean")
    assert_close(means.pairwise().table.p_value, mixed.tidy().p_value["armt"], rtol=1e-6)
    assert means.plot(points="s", groups=True).get_ylabel() == "expected score of r"
    mixed.conditional_effects("x", average="mean").plot(points="partial")


@pytest.mark.parametrize("link", ["inverse", "log"])
def test_an_inverse_link_has_no_mean_over_groups(link):
    fit = rx.glmer("y ~ x + (1 | s)", grouped(), "gamma", link=link)
    typical = fit.marginal_means().table.estimate
    if link == "inverse":
        with pytest.raises(rx.RegressaxError, match="population of groups has no mean"):
            fit.marginal_means(over="groups")
    else:
        factor = np.exp(fit.varcorr().estimate.iloc[0] ** 2 / 2)
        assert_close(fit.marginal_means(over="groups").table.estimate, typical * factor)
