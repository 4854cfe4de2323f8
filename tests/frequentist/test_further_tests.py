"""Likelihood ratios, Kenward-Roger and profiles, against afex, pbkrtest and lme4."""

import numpy as np
import pytest
from scipy import stats

import regressax as rx
from tests.support import assert_close, fixture, grouped, said, thinned

pytestmark = pytest.mark.filterwarnings("ignore:Singular fit")
R = fixture("further_tests")


def cases(name):
    return pytest.mark.parametrize("case", R[name], ids=lambda case: case["call"]["formula"])


def fitted(formula, family=None, **options):
    data = thinned().assign(x=lambda rows: rows.x - rows.x.mean())
    if family is None:
        return rx.lmer(formula, data, **options)
    if "|" not in formula:
        return rx.glm(formula, data, family, tests="asymptotic", **options)
    return rx.glmer(formula, data, family, tests="asymptotic", quadrature=1, **options)


@cases("ratios")
def test_each_terms_likelihood_ratio_is_afexs(case):
    table = fitted(**case["call"]).anova(method="lrt")
    assert list(table.index) == case["term"]
    assert_close(table.statistic, case["statistic"], rtol=1e-4, atol=1e-4)
    assert list(table.df) == case["df"]


@pytest.mark.parametrize(
    ("function", "formula", "options"),
    [
        (rx.lm, "y ~ x + f", {"weights": "w"}),
        (rx.lmer, "y ~ x + f + offset(t) + (1 | s)", {"weights": "w"}),
        (rx.lmer, "y ~ 0 + x + f + (1 | s)", {"reml": False}),
        (rx.glm, "k ~ x + f", {"family": "negbinomial"}),
        (rx.glmer, "r ~ x + (1 | s)", {"family": "cumulative", "quadrature": 5}),
    ],
)
def test_a_terms_likelihood_ratio_is_that_of_the_fit_without_it(function, formula, options):
    fit = function(formula, thinned(), **options)
    pair = rx.anova(fit.update(". ~ . - x"), fit, method="lrt").iloc[1]
    own = fit.anova(2, method="lrt").loc["x"]
    assert_close(own[["statistic", "p_value"]], pair[["statistic", "p_value"]], rtol=1e-4)
    assert_close(pair.p_value, stats.chi2.sf(pair.statistic, 1))


def test_likelihood_ratios_and_profiles_refuse_robust_errors():
    fit = rx.glm("k ~ x", grouped(), "poisson", cluster="s")
    for call in (
        lambda: fit.anova(method="lrt"),
        lambda: fit.tidy(method="profile"),
        lambda: rx.anova(fit.update("k ~ 1"), fit, method="bootstrap"),
    ):
        with pytest.raises(rx.RegressaxError, match="robust errors"):
            call()


def test_a_quasi_family_has_no_likelihood_ratio():
    fit = rx.glm("k ~ x", grouped(), "quasipoisson")
    for fits in [fit], [fit.update("k ~ 1"), fit]:
        with pytest.raises(rx.RegressaxError, match="no likelihood"):
            rx.anova(*fits, method="lrt")


def test_the_bootstrap_of_a_ratio_finds_the_exact_test():
    """Between subjects, in balanced data, it is the t test of their means."""
    data = grouped()
    means = data.groupby(["arm", "s"]).y.mean()
    exact = stats.ttest_ind(*(part for _, part in means.groupby("arm"))).pvalue
    fit = rx.lmer("y ~ arm + (1 | s)", data)
    table = rx.anova(fit.update(". ~ . - arm"), fit, method="bootstrap", n=1000, seed=1)
    assert abs(table.p_value.iloc[1] - exact) < 3 * np.sqrt(exact * (1 - exact) / 1000)
    assert "parametric bootstrap of 1,000" in said(table)


@pytest.mark.parametrize(
    ("function", "small", "large", "options"),
    [
        (rx.lm, "y ~ x", "y ~ x + arm", {}),
        (rx.lm, "y ~ x", "y ~ x + (1 | item)", {}),
        (rx.glm, "k ~ x", "k ~ x + (1 | item)", {"family": "poisson"}),
    ],
)
def test_any_nested_pair_can_be_bootstrapped(function, small, large, options):
    wider = (rx.glmer if options else rx.lmer) if "|" in large else function
    fits = function(small, thinned(), **options), wider(large, thinned(), **options)
    p = [rx.anova(*fits, method="bootstrap", n=30, seed=1).p_value.iloc[1] for _ in range(2)]
    assert 1 / 31 <= p[0] == p[1] <= 1


@cases("kenward_roger")
def test_kenward_roger_is_pbkrtests(case):
    fit = fitted(**case["call"], tests="kenward-roger")
    for table, names in (fit.tidy(), "std_error df"), (fit.anova(), "statistic df_denominator"):
        for name in names.split():
            assert_close(table[name], case[name], rtol=5e-4)
    assert_close(fit.anova().p_value, case["p_value"], rtol=5e-3)


def test_kenward_roger_between_fits_and_after_saving(tmp_path):
    fit = fitted("y ~ x + f + arm + (1 + x | s)", tests="kenward-roger")
    fit.save(tmp_path / "fit.nc")
    pair = rx.anova(fit.update("y ~ arm + (1 + x | s)"), rx.load(tmp_path / "fit.nc")).iloc[1]
    expected = list(R["kenward_roger_pair"].values())
    assert_close(pair[["f_statistic", "df_denominator", "p_value"]], expected, rtol=2e-3)
    assert all("Kenward and Roger" in said(one) for one in (fit, fit.report(), fit.anova()))
    with pytest.raises(rx.RegressaxError, match="need REML"):
        fit.update(reml=False)


def test_kenward_roger_gives_a_split_plot_its_exact_tests():
    table = rx.lmer("y ~ f * arm + (1 | s)", grouped(), tests="kenward-roger").anova()
    assert_close(table.df_denominator, [56, 10, 56], rtol=1e-5)


@cases("profiles")
def test_profile_intervals_are_lme4s(case):
    fit = fitted(**case["call"])
    tables = [fit.varcorr(method="profile")] if "|" in fit.formula else []
    ours = np.vstack([t[["lower", "upper"]] for t in (*tables, fit.tidy(method="profile"))])
    theirs = np.column_stack([case["lower"], case["upper"]])
    if "(1 + x | s)" in fit.formula:  # lme4 puts the correlation between the sds
        theirs[[1, 2]] = theirs[[2, 1]]
    assert_close(ours, theirs, rtol=2e-3, atol=4e-3)  # lme4 interpolates


def test_a_profile_ends_where_the_likelihood_ratio_rejects():
    fit = fitted("y ~ x + arm + (1 | s) + (1 | item)", weights="w")
    for end in fit.tidy(0.9, "profile").loc["x", ["lower", "upper"]]:
        held = fit.update(f". ~ . - x + offset({end:.9f} * x)")
        assert_close(rx.anova(held, fit, method="lrt").p_value.iloc[1], 0.1, rtol=1e-4)


def test_the_profile_of_a_familys_own_parameter():
    """Of a lognormal intercept, the likelihood is a t statistic's."""
    data = grouped()
    ends = rx.glm("y ~ 1", data, "lognormal").tidy(method="profile")[["lower", "upper"]]
    logs = np.log(data.y)
    margin = logs.std(ddof=0) * np.sqrt(np.expm1(stats.chi2.ppf(0.95, 1) / len(logs)))
    assert_close(ends.iloc[0], logs.mean() + np.array([-margin, margin]), rtol=1e-6)
    mixed = rx.glmer("y ~ x + (1 | s)", data, "lognormal").varcorr(method="profile")
    linear = rx.lmer("log(y) ~ x + (1 | s)", data, reml=False).varcorr(method="profile")
    assert_close(mixed, linear, rtol=1e-3)


@cases("inflation")
def test_variance_inflation_is_cars(case):
    assert_close(fitted(**case["call"]).vif().vif, case["vif"], rtol=1e-4)


def test_the_influence_of_each_group_is_that_of_refits_in_r():
    table = fitted("y ~ x + f + arm + (1 + x | s)").influence("s")
    assert_close(table.cooks_d, R["levels"]["cooks_d"], rtol=2e-3)
    assert_close(table.iloc[:, 1:], R["levels"]["dfbetas"], rtol=1e-3, atol=1e-3)


def test_the_influence_of_a_crossed_factor_on_a_generalised_fit():
    fit = rx.glmer("k ~ x + (1 | s) + (1 | item)", data := thinned(), "poisson", quadrature=1)
    without = fit.update(data=data[data.item != 2]).coef
    expected = (fit.coef - without) / fit.tidy().std_error
    assert_close(fit.influence("item").loc["2"].iloc[1:], expected, rtol=1e-3, atol=1e-3)


def test_effect_sizes_from_f():
    table = rx.lm("y ~ x + f", thinned()).anova()
    sizes, terms = table.effect_sizes(0.9), table.iloc[:-1]
    assert_close(sizes.partial_eta_sq, terms.partial_eta_sq)
    df = table.df.iloc[-1]
    noncentrality = df * sizes.upper / (1 - sizes.upper)
    assert_close(stats.ncf.cdf(terms.statistic, terms.df, df, noncentrality), 0.05, rtol=1e-3)
    mixed = rx.lmer("y ~ x + f + (1 | s)", thinned())
    assert list(mixed.anova().effect_sizes().index) == ["x", "f"]
    with pytest.raises(rx.RegressaxError, match="need F tests"):
        mixed.anova(method="lrt").effect_sizes()


@pytest.mark.parametrize(
    ("formula", "groups", "expected"),
    [
        ("y ~ f * arm", "s", "y ~ f * arm + (1 + f | s)"),
        ("y ~ x + arm + (1 | s)", "item", "y ~ x + arm + (1 + x | s) + (1 + x + arm | item)"),
        ("y ~ factor(x)", ["s"], "y ~ factor(x) + (1 | s)"),
    ],
)
def test_the_maximal_formula(formula, groups, expected):
    assert rx.maximal(formula, grouped(), groups) == expected
