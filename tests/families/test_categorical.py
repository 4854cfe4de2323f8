"""Choices among categories, against nnet::multinom and the models that they reduce to."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import regressax as rx
from regressax.present.plots.canvas import PALETTE
from tests.support import assert_close, fixture, said

LEVELS = ["dative", "null form", "passive"]


def data():
    return pd.DataFrame(fixture("families")["data"])


def test_against_multinom():
    fit, theirs = rx.glm("choice ~ x + g", data(), "categorical"), fixture("families")["choice"]
    assert list(fit.coef.index[:4]) == [
        *("munullform_Intercept", "munullform_x", "munullform_gb", "mupassive_Intercept")
    ]
    assert_close(fit.coef, theirs["estimate"], 1e-5, 1e-6)
    assert_close(fit.tidy().std_error, theirs["std_error"], 1e-4)
    assert_close(fit.glance()[["aic", "null_deviance"]], [theirs["aic"], theirs["null_deviance"]])
    first = fit.predict(data()[:1])
    assert list(first.category) == LEVELS
    assert_close(first.estimate, theirs["first_row"], 1e-5)


def test_a_factors_means_are_its_levels_shares():
    fit, counts = rx.glm("choice ~ g", data(), "categorical"), pd.crosstab(data().g, data().choice)
    shares = counts.div(counts.sum(axis=1), axis=0).to_numpy()
    errors = np.sqrt(shares * (1 - shares) / 150)
    means = fit.marginal_means("g")
    assert_close(
        means.table[["estimate", "std_error"]], np.c_[shares.ravel(), errors.ravel()], 1e-5
    )
    assert_close(means.pairwise().table.estimate, shares[0] - shares[1], 1e-6)
    ratio = stats.chi2_contingency(counts, lambda_="log-likelihood")
    table = rx.anova(fit.update(". ~ . - g"), fit)
    assert_close(table.iloc[1][["df", "statistic", "p_value"]], [2, *ratio[:2]], 1e-6)
    assert_close(fit.anova().loc["g", ["df", "statistic"]], [2, ratio.statistic], 0.05)


def test_two_categories_with_groups_are_a_logistic_model():
    two = data().query("choice != 'passive'")
    choice, binary = (rx.glmer("choice ~ x + (1 | s)", two, f) for f in ("categorical", "binomial"))
    assert_close(choice.tidy(), binary.tidy(), 1e-3, 1e-6)
    assert list(choice.varcorr().index) == ["sd_s__munullform_Intercept"]
    for over in (None, "groups"):
        ours, theirs = (fit.slopes("x", over=over).table.iloc[-1] for fit in (choice, binary))
        assert_close(ours[["estimate", "std_error"]], theirs[["estimate", "std_error"]], 1e-3)


def test_three_categories_with_groups_against_direct_integration():
    fit = rx.glmer("choice ~ x + (1 | s)", data(), "categorical", quadrature=9)
    z, weights = special.roots_hermitenorm(31)
    b, sd = fit.coef.to_numpy(), fit.varcorr().estimate.to_numpy()
    x, y = data().x.to_numpy()[:, None, None], data().choice.map(LEVELS.index).to_numpy()
    logits = np.array(
        np.broadcast_arrays(0, b[0] + b[1] * x + sd[0] * z[:, None], b[2] + b[3] * x + sd[1] * z)
    )
    rows = special.log_softmax(logits, axis=0)[y, np.arange(len(y))].reshape(20, 15, -1).sum(axis=1)
    shares = np.outer(weights, weights).ravel() / weights.sum() ** 2
    assert_close(fit.glance().log_lik, np.log(np.exp(rows) @ shares).sum(), 0, 1e-4)


def test_words_plots_files_and_refits(tmp_path):
    fit = rx.glmer("choice ~ x + g + (1 | s)", data(), "categorical", mupassive="~ g")
    change = 100 * np.expm1(fit.coef["munullform_x"])
    assert f"odds of null form against dative are {change:.1f}% higher" in said(fit.explain())
    assert "the first was the reference" in said(fit.report())
    assert list(fit.anova().df) == [1, 2]
    lines = fit.conditional_effects("x").plot().get_legend().get_lines()
    assert [line.get_color() for line in lines] == list(PALETTE[:3])  # and not a rating's shades
    fit.save(tmp_path / "fit.nc")
    assert_close(rx.load(tmp_path / "fit.nc").update().tidy(), fit.tidy(), 1e-6)
    shares = fit.simulate(200, seed=1, groups="fitted").stack().value_counts(normalize=True)
    assert_close(shares.sort_index(), fit.predict().groupby("category").estimate.mean(), 0, 0.01)
    assert_close(fit.bootstrap(40, seed=1).draws.std()[:5], fit.tidy().std_error, 0.4)
    rx.export(fit, tmp_path / "table.md")
    fit.plot_diagnostics()


@pytest.mark.parametrize("missing", ["dative", "passive"])
def test_a_category_that_a_level_never_chooses(missing):
    rows = data().query("g == 'a' or choice != @missing")
    count = (rows.g == "b").sum()
    with pytest.raises(
        rx.RegressaxError, match=f"{count} rows where g = b.*never '{missing}'.*brm"
    ):
        rx.glm("choice ~ x + g", rows, "categorical")


def test_other_refusals():
    with pytest.raises(rx.RegressaxError, match="No finite estimate"):
        rx.glm("cut(x, 3) ~ x", data(), "categorical")
    with pytest.raises(rx.RegressaxError, match="Did you mean 'mupassive'"):
        rx.glm("choice ~ x", data(), "categorical", mupasive="~ 1")
    with pytest.raises(rx.RegressaxError, match="parameter='munullform'"):
        rx.glm("choice ~ g", data(), "categorical").marginal_means("g", scale="link")


def test_a_posterior_against_dirichlets():
    """Under flat priors on the log odds, each level's probabilities are Dirichlet in its counts."""
    flat = {"Intercept": "flat"}
    post = rx.brm("choice ~ g", data(), family="categorical", prior=flat, seed=1)
    exact = [stats.dirichlet(row) for row in pd.crosstab(data().g, data().choice).to_numpy()]
    means = post.marginal_means("g").table
    assert_close(means.estimate, np.concatenate([one.mean() for one in exact]), 0, 0.005)
    assert_close(means.std_error, np.sqrt(np.concatenate([one.var() for one in exact])), 0.06)
    assert_close(
        -2 * post.loo().elpd, rx.glm("choice ~ g", data(), "categorical").glance().aic, 0, 1
    )


def test_a_grouped_posterior(tmp_path):
    formula, prior = "choice ~ x + (1 | s)", {"b": "normal(0, 5)"}
    post = rx.brm(formula, data(), family="categorical", prior=prior, seed=1)
    fit = rx.glmer(formula, data(), "categorical").tidy()
    assert_close((post.tidy().estimate[fit.index] - fit.estimate) / fit.std_error, 0, 0, 0.4)
    assert post.prior_summary().prior["mupassive_x"] == "normal(0, 5)"
    post.save(tmp_path / "post.nc")
    assert str(rx.load(tmp_path / "post.nc").summary()) == str(post.summary())
    assert "passive against dative" in said(post.report())
    post.pp_check()
    with pytest.raises(rx.RegressaxError, match=r"never 'passive'.*proper prior"):
        rx.brm("choice ~ g", data().query("g == 'a' or choice != 'passive'"), family="categorical")
