"""`lmer` on the cases that break other tools. The values are lmerTest's."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import regressax as rx
from tests.support import assert_close, fixture, grouped

FOUR_GROUPS = {
    "y": [1, 2, 6, 2, 3, 4, 0, 4, 8, 3, 4, 5],
    "z": [0] * 6 + [1] * 6,
    "g": np.repeat(list("abcd"), 3),
}


def assert_near(actual, expected):
    """Against numbers that R printed to five or six digits, from an optimiser."""
    assert_close(actual, expected, rtol=4e-5, atol=1e-6)


def criterion(fit):
    return -2 * fit.glance().log_lik


@pytest.fixture(scope="module")
def slopes():
    return rx.lmer("y ~ x + (x | s)", grouped())


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1, 2000), (1000, 0), (600, 1.7e9)])
def test_units_and_offsets_change_nothing(unit, offset):
    fit = rx.lmer("y ~ x + (x | s)", grouped(x=lambda d: d.x * unit + offset))
    assert_near(criterion(fit) - 2 * np.log(unit), 250.704)
    row = fit.tidy().loc["x"]
    assert_near([row.estimate * unit, row.std_error * unit, row.df], [0.549667, 0.135952, 11])
    assert_near(fit.glance()[["r_squared_marginal", "r_squared_conditional"]], [0.192724, 0.772506])
    new = {"x": 2 * unit + offset, "s": 99}
    assert_close(fit.predict(new, groups="new").std_error, [1.41780], rtol=1e-3)


def test_group_effects_go_by_their_labels(slopes):
    effects = slopes.ranef().set_index(["group", "level", "term"]).estimate
    assert_near(effects.sort_index()["s", "1"][["Intercept", "x"]], [-0.583071, 0.303873])
    assert list(slopes.ranef().level.unique()) == [str(i) for i in range(1, 13)]
    assert list(slopes.varcorr().index) == ["sd_s__Intercept", "sd_s__x", "cor_s__Intercept__x"]


def test_predictions_for_known_new_and_no_groups(slopes):
    assert_near(slopes.predict({"x": 2, "s": 1}).estimate, [12.4835])
    assert_near(slopes.predict({"x": 2}, groups="none").iloc[0, :2], [12.4588, 0.41147])
    new = {"x": [2, 2], "s": [99, 1]}
    assert_near(slopes.predict(new, groups="new").iloc[0, :2], [12.4588, 1.41780])
    assert_near(slopes.predict(new, groups="new").estimate[1], 12.4835)
    assert_near(slopes.predict({"x": 2}, "prediction", groups="new").std_error, [1.75072])
    assert slopes.predict({"x": [2, 2], "s": [1, None]}).estimate.isna().tolist() == [False, True]
    with pytest.raises(rx.RegressaxError, match=r"level of s: '99'.*groups='new'"):
        slopes.predict(new)
    with pytest.raises(rx.RegressaxError, match=r"which s.*groups='none'"):
        slopes.predict({"x": 2})


def test_fitted_values_and_residuals_add_up(slopes):
    assert_close(slopes.fitted + slopes.residuals, grouped().y)
    assert_close(slopes.augment().fitted, slopes.fitted)
    assert_close(slopes.coef, slopes.tidy().estimate)


def test_simulated_responses_have_the_models_covariance(slopes):
    sd0, sd1, r = slopes.varcorr().estimate
    z = np.column_stack([np.ones(6), grouped().x[:6]])
    between = z @ [[sd0**2, r * sd0 * sd1], [r * sd0 * sd1, sd1**2]] @ z.T
    within = slopes.glance().sigma ** 2 * np.eye(6)
    afresh, given = (slopes.simulate(20_000, 1, groups=how) for how in ("new", "fitted"))
    assert afresh.shape == (20_000, 72)
    assert_close(afresh.iloc[:, :6].cov(), between + within, atol=0.2)
    assert_close(afresh.iloc[:, [0, 6]].corr(), np.eye(2), atol=0.03)
    assert_close(given.iloc[:, :6].cov(), within, atol=0.05)
    assert_close(given.mean(), slopes.fitted, atol=0.04)


def test_crossed_factors():
    fit = rx.lmer("y ~ x + (1 + x | s) + (1 | item)", grouped())
    assert_near([criterion(fit), fit.glance().sigma], [244.495, 0.89269])
    assert_near(fit.varcorr().estimate[:3], [1.17408, 0.41606, 0.47977])
    assert_close(fit.tidy().loc["x", ["std_error", "df"]], [0.134982, 10.817], rtol=1e-4)


def test_a_double_bar_leaves_no_correlation():
    fit = rx.lmer("y ~ f + (f || s)", grouped())
    assert list(fit.varcorr().index) == ["sd_s__Intercept", "sd_s__fb", "sd_s__fc"]
    assert_near(criterion(fit), 288.728)


@pytest.mark.parametrize(
    ("groups", "expected", "counts"),
    [
        ("(1 | school/class)", 273.579, "school, 4; school:class, 12"),
        ("(1 | factor(school)) + (1 | class:school)", 273.579, "class:school, 12"),
        ("(1 | school) + (1 | class)", 310.155, "school, 4; class, 3"),
    ],
)
def test_nesting_is_as_written(groups, expected, counts):
    fit = rx.lmer(f"I(y + 2 * school) ~ x + {groups}", grouped())
    assert_near(criterion(fit), expected)
    assert counts in str(fit)


def test_a_singular_fit_is_a_result():
    fit = rx.lmer("y ~ z + (1 | g)", FOUR_GROUPS)
    assert_near([fit.varcorr().estimate.iloc[0], fit.glance().sigma], [0, 2.23607])
    assert_near(fit.tidy().loc["z", ["estimate", "std_error", "df"]], [1, 1.29099, 10])
    assert fit.glance().singular
    assert "Intercept in (1 | g) is 0" in str(fit)
    assert str(fit).endswith("with no group term, is y ~ z")


def test_a_correlation_at_its_limit_is_named_and_no_variance_is_given_up():
    printed = str(rx.lmer("y ~ x + (1 | s) + (x | item)", grouped()))
    assert "the correlation of Intercept and x in (1 + x | item) is +1" in printed
    assert "Keep the effects that vary" in printed
    assert "simpler" not in printed


def test_unbalanced_groups_have_fractional_df():
    fit = rx.lmer("y ~ x + arm + (1 | s)", grouped().drop([0, 1, 2, 3, 39, 40, 41]))
    assert_near(fit.tidy().loc["armt", ["std_error", "df"]], [0.900014, 10.243])
    assert_near(fit.marginal_means("arm").pairwise().table.df, [10.243])


@pytest.mark.parametrize(
    "case", fixture("after_the_fit")["anovas"], ids=lambda c: f"{c['formula']} {c['type']}"
)
def test_anova_is_lmertests(case):
    for contrasts in [None, "sum", "helmert"] if case["type"] == 3 else [None]:
        table = rx.lmer(
            case["formula"],
            grouped().loc[case["rows"]],
            contrasts=contrasts,
            weights=case["weights"],
        ).anova(case["type"])
        assert list(table.index) == case["term"]
        for column in table:
            assert_close(table[column], case[column], rtol=2e-4)


def test_likelihood_ratios_refit_by_ml():
    small, large = (rx.lmer(f"y ~ {right} + (1 | s)", grouped()) for right in ("1", "x"))
    table = rx.anova(small, large)
    assert_near(table.iloc[1][["df", "statistic"]], [1, 31.1216])
    assert "maximum likelihood" in table.report()
    assert_close(rx.anova(large, small).statistic.iloc[1], table.statistic.iloc[1])
    assert_near(large.glance().icc, 0.573772)
    gain = large.update(reml=False).glance().log_lik - rx.lm("y ~ x", grouped()).glance().log_lik
    assert_close(rx.anova(rx.lm("y ~ x", grouped()), large).statistic.iloc[1], 2 * gain)
    for other in (large.update("~ f + (1 | s)"), large.update("~ x + f + (1 | item)")):
        assert rx.anova(large, other).p_value.isna().all()


def test_weights_are_precisions_and_zero_drops_a_row():
    fit = rx.lmer("y ~ x + (1 | s)", grouped(), weights="w")
    assert_close([fit.glance().sigma, fit.tidy().std_error["x"]], [1.8355, 0.0927], atol=5e-5)
    zeroed = fit.update(data=grouped(w=lambda d: d.w.mask(d.index < 8, 0)))
    dropped = fit.update(data=grouped()[8:])
    assert_close(zeroed.tidy(), dropped.tidy(), 1e-6)
    assert_close(zeroed.glance(), dropped.glance(), 1e-6)
    assert list(zeroed.ranef().level) == list(dropped.ranef().level)
    assert zeroed.fitted.notna().all()


def test_an_offset_is_taken_from_the_response():
    moved, given = (
        rx.lmer(f, grouped()) for f in ("I(y - t) ~ (1 | s)", "y ~ offset(t) + (1 | s)")
    )
    assert_close(moved.tidy(), given.tidy())
    assert_close(moved.fitted + grouped().t, given.fitted)


def test_dask_data_gives_the_same_fit():
    data = grouped(item=lambda d: "w" + d.item.astype(str)).sample(frac=1, random_state=1)
    formula = "y ~ scale(x) * f + (scale(x) | s) + (1 | item)"
    whole, parts = (
        rx.lmer(formula, d, weights="w") for d in (data, dd.from_pandas(data, 7, sort=False))
    )
    for ask in (rx.LinearMixed.tidy, rx.LinearMixed.glance, lambda fit: fit.predict(data)):
        assert_close(ask(parts), ask(whole), 1e-6)
    pd.testing.assert_frame_equal(parts.ranef(), whole.ranef(), rtol=1e-6)


def test_update_adds_and_removes_group_terms(slopes):
    assert slopes.update(". ~ . + (1 | item)").formula == "y ~ x + (1 + x | s) + (1 | item)"
    assert slopes.update(". ~ . - (x | s) + (1 | s)").formula == "y ~ x + (1 | s)"


@pytest.mark.parametrize(
    ("formula", "rows", "message"),
    [
        ("y ~ x + (1 | s)", "s == 1", r"\(1 \| s\): s has only one level"),
        ("y ~ 1 + (1 | s)", "x == 1", "more than one row"),
        ("y ~ x + (x | s)", "x < 2", r"\(1 \+ x \| s\): no level of s has more than 2 rows"),
        ("y ~ arm + (1 | arm)", "x >= 0", r"\(1 \| arm\): the population-level terms"),
        ("I(2 * x) ~ x + (1 | s)", "x >= 0", "fits the response exactly"),
        ("y ~ x", "x >= 0", "no group term.*use lm"),
        ("arm ~ x + (1 | s)", "x >= 0", "family='binomial'"),
    ],
)
def test_refusals(formula, rows, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.lmer(formula, grouped().query(rows))


def test_lm_points_to_lmer():
    with pytest.raises(rx.RegressaxError, match=r"\(1 \| s\) is a group term.*lmer"):
        rx.lm("y ~ x + (1 | s)", grouped())


@pytest.mark.parametrize(
    ("small", "large", "df"),
    [
        ("(1 | s:f)", "(f | s)", 5),
        ("(x || s)", "(x | s)", 1),
        ("(1 | s)", "(0 + f | s)", 5),
        ("(1 | s:f)", "(1 | s) + (1 | f)", None),
        ("(1 | s)", "(0 + x | s) + (1 | item)", None),
        ("(x | s)", "(1 | s) + (x | item)", None),
    ],
)
def test_only_nested_group_terms_are_compared(small, large, df):
    fits = [rx.lmer(f"y ~ x + {terms}", grouped()) for terms in (small, large)]
    if df is None:
        assert "not nested" in rx.anova(*fits).report()
    else:
        assert rx.anova(*fits).df.iloc[1] == df


def test_the_unit_of_the_weights_changes_no_effect_size():
    fits = [rx.lmer("y ~ arm + (1 | s)", grouped(w=grouped().w * k), weights="w") for k in (1, 50)]
    assert_close(*(fit.glance()[["icc", "r_squared_marginal"]].astype(float) for fit in fits), 1e-5)
    sizes = (fit.marginal_means("arm").pairwise(compare="standardized") for fit in fits)
    assert_close(*(size.table.estimate for size in sizes), 1e-5)


def test_a_missing_group_gets_no_prediction(slopes):
    predicted = slopes.predict({"x": [2, 2], "s": [1, None]})
    assert predicted.iloc[1].isna().all()
    assert predicted.iloc[0].notna().all()
