"""What a `gam` says: effects, differences, checks, words, plots and files."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regressax as rx
from tests.smooths.data import SPEAKERS, plain, tracks, tracks_fit
from tests.support import assert_close, said


@pytest.mark.parametrize(
    "term",
    [
        "s(x)",
        "s(x, m = 3)",
        "s(x, bs = 'cr')",
        "s(x, bs = 'cc')",
        "s(z, x)",
        "te(z, x)",
        "s(log(x + 1))",
        "s(z, by = x)",
    ],
)
def test_slopes_are_the_derivatives_of_predictions(term):
    fit, at = rx.gam(f"y ~ w + {term}", plain()), np.array([0.21, 0.6, 1.3])
    up, down = (fit.marginal_means("x", at={"x": at + h}).table.estimate for h in (1e-5, -1e-5))
    assert_close(fit.slopes("x", at={"x": at}).table.estimate, (up - down) / 2e-5, 1e-4)


def test_groups_none_leaves_out_the_speakers_curves():
    fit, data = tracks_fit(), tracks()
    own, shared = (
        fit.predict(data).estimate,
        fit.predict(data.drop(columns="speaker"), groups="none").estimate,
    )
    assert shared.groupby([data.group, data.time]).std().max() < 1e-9
    assert_close(own, fit.augment().fitted, 1e-9)
    assert (data.y - own).std() < 0.6 * (data.y - shared).std()
    means = fit.marginal_means("speaker", at={"time": 4}).table.estimate
    assert_close(means, own[data.time == 4].groupby(data.speaker).mean(), 1e-9)


def test_a_difference_curve_is_that_of_the_predictions():
    fit = tracks_fit()
    table = fit.difference_curves("group", reverse=True).table
    young, old = (
        fit.predict(table.assign(group=g), groups="none").estimate for g in ("young", "old")
    )
    assert_close(table.estimate, young - old, 1e-8)
    assert (table.lower < table.pointwise_lower).all()


def test_the_band_of_a_straight_line_is_working_and_hotellings():
    """Far enough along a line every direction is reached, and the band is Scheffe's."""
    fit = rx.lm("y ~ x * f", plain().query("f != 'c'"))
    along = 0.5 + 0.3 * np.tan(np.linspace(-1.55, 1.55, 100))
    table = fit.difference_curves("f", at={"x": along}).table
    exact = np.sqrt(2 * stats.f.ppf(0.95, 2, fit.glance().df_residual))
    assert_close((table.upper - table.estimate) / table.std_error, exact, 0.02)


def test_stretches_in_a_table_a_plot_and_a_sentence():
    x = np.tile(np.linspace(0, 10, 200), 2)
    g = np.repeat(["a", "$b$"], 200)
    y = (g == "a") * np.where(x < 3, 0, np.sin(2 * np.pi * (x - 3) / 7)) + np.random.default_rng(
        0
    ).normal(0, 0.1, 400)
    curves = rx.gam("y ~ g + s(x, by = g, k = 20)", {"x": x, "g": g, "y": y}).difference_curves(
        "g", reverse=True
    )
    found = curves.stretches
    assert np.abs(found[["start", "end"]].to_numpy() - [[3, 6.5], [6.5, 10]]).max() < 0.4
    assert_close(found.largest, [1, -1], 0.1)
    assert "was above zero for x from 3" in said(curves.report())
    assert curves.plot().get_title("left") == r"a - \$b\$"


def test_a_second_column_for_the_same_factor_moves_with_it():
    data = plain()
    one, two = (rx.gam(f"y ~ {name} + s(x) + s(x, by = o)", data) for name in "of")
    expected = one.difference_curves("o").table.estimate
    assert_close(two.difference_curves("f").table.estimate, expected, 1e-5)
    for effect in ("x:f", "x:o"):
        expected = one.conditional_effects("x:o").table.estimate
        assert_close(two.conditional_effects(effect).table.estimate, expected, 1e-5)


def test_a_surface_is_a_contour_map():
    effect = rx.gam("y ~ te(x, z)", plain()).conditional_effects("x:z")
    assert effect.table[["x", "z"]].nunique().tolist() == [40, 40]
    panel = effect.plot(points=True)
    assert (panel.get_xlabel(), panel.get_ylabel(), len(panel.figure.axes)) == ("x", "z", 2)


def test_values_outside_the_fitted_range_are_marked():
    fit = rx.gam("y ~ s(x) + s(hour, bs = 'cc')", plain(), knots={"hour": [0, 24]})
    found = fit.predict({"x": [0.5, 1.5, 0.5, np.nan], "hour": [3, 3, 27, 3]})
    assert found.extrapolated.tolist() == [False, True, False, False]
    assert_close(found.estimate[2], found.estimate[0], 1e-10)
    assert "extrapolated" not in fit.conditional_effects("x").table
    assert fit.marginal_means("x", at={"x": [-1, 0.5]}).table.extrapolated.tolist() == [True, False]


def test_a_basis_that_is_too_small_is_found():
    x = np.linspace(0, 1, 300)
    data = {"x": x, "y": np.sin(26 * x) + np.random.default_rng(0).normal(0, 0.3, 300)}
    small = rx.gam("y ~ s(x)", data)
    assert "k may be too small" in said(small.summary())
    assert not small.check_k().enough.item()
    assert rx.gam("y ~ s(x, k = 30)", data).check_k().enough.item()


def test_few_distinct_values_lower_the_default_k():
    fit = rx.gam("y ~ s(x)", plain().assign(x=lambda d: (4 * d.x).round()))
    assert "k was lowered from 10 to 5, as x has only 5 distinct values" in said(fit.summary())


def test_curved_and_autocorrelated_residuals_are_pointed_out():
    fit = rx.gam("y ~ group + s(time, by = group) + s(speaker, bs = 're')", tracks())
    with pytest.warns(rx.RegressaxWarning, match="each speaker has a curve.*autocorrelated"):
        assert "s(time, speaker, bs = 'fs', m = 1)" in said(fit.summary())
    data = tracks().assign(y=np.random.default_rng(0).normal(size=len(tracks())))
    assert "Warning" not in fit.update(data=data).summary()


def test_parametric_tests_are_those_of_fixed_splines_where_nothing_is_penalised():
    data = plain()
    smooth = rx.gam("y ~ f * w + s(x, bs = 'cr', fx = TRUE)", data, knots={"x": [0, 0.3, 0.6, 1]})
    spline = rx.lm("y ~ f * w + ns(x, knots = c(0.3, 0.6), Boundary.knots = c(0, 1))", data).anova()
    assert_close(smooth.anova().p_value, spline.p_value[["f", "w", "f:w"]], 1e-6)
    assert_close(smooth.smooths().statistic, spline.statistic.iloc[2], 1e-6)


def test_comparisons():
    fits = [
        rx.gam(f"y ~ {right}", plain()) for right in ("x", "s(x)", "s(x) + s(z)", "s(z) + s(w)")
    ]
    table = rx.anova(*fits)
    assert_close(table.log_lik.iloc[0], rx.lm("y ~ x", plain()).glance().log_lik, 1e-9)
    assert table.df.tolist()[1:3] == [1, 2]
    assert table.p_value.iloc[1] < 1e-10
    assert np.isnan(table.p_value.iloc[3])


def test_a_term_that_a_smooth_repeats_changes_nothing():
    alone, both = (rx.gam(f"y ~ {right}", plain()) for right in ("s(x)", "x + s(x)"))
    assert_close(both.predict(plain()).estimate, alone.fitted, 1e-5)


@pytest.mark.parametrize("term", ["s(x)", "s(x, bs = 'cr')", "te(x, z)", "s(x, g, bs = 'fs')"])
def test_units_and_offsets_do_not_matter(term):
    moved = plain().assign(x=lambda d: 1.6e9 + 86400 * d.x, y=lambda d: 1e-6 * d.y + 5)
    fits = [rx.gam(f"y ~ {term}", data) for data in (plain(), moved)]
    assert_close(fits[1].smooths().edf, fits[0].smooths().edf, 1e-3)


def test_words_and_export(tmp_path):
    fit = tracks_fit()
    assert "The curve over time for group young differed from a flat one (edf =" in said(
        fit.report()
    )
    assert "each speaker's own curve over time" in fit.explain()["s(time,speaker)"]
    rx.export(fit, tmp_path / "fit.md")
    assert "s(time):groupyoung, edf =" in (tmp_path / "fit.md").read_text(encoding="utf-8")


def test_saving_and_updating(tmp_path):
    fit = rx.gam(
        "y ~ te(x, z, k = 4) + s(hour, bs = 'cc') + s(x, g, bs = 're')",
        plain(),
        knots={"hour": (0, 24)},
    )
    for i, one in enumerate([fit, tracks_fit()]):
        one.save(tmp_path / f"{i}.nc")
        loaded = rx.load(tmp_path / f"{i}.nc")
        assert str(loaded) == str(one)
        pd.testing.assert_frame_equal(loaded.predict(), one.predict())
        assert_close(loaded.update().fitted, one.fitted, 1e-7)
    assert fit.update(". ~ . - te(x, z, k = 4) + s(x)").smooths().index.tolist() == [
        "s(hour)",
        "s(x)",
        "s(x,g)",
    ]


def test_dask():
    dd = pytest.importorskip("dask.dataframe")
    whole, parts = (rx.gam(SPEAKERS, data) for data in (tracks(), dd.from_pandas(tracks(), 3)))
    assert_close(parts.smooths().edf, whole.smooths().edf, 1e-5)
    assert_close(parts.predict(tracks()).std_error, whole.predict().std_error, 1e-5)
    assert "Smooth terms" in parts.summary()
    with pytest.raises(rx.RegressaxError, match="does not take Dask"):
        parts.update(". ~ . + ar(time, token)")


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("s(x, by = f)", r"Add that term: f \+ s\(x, by = f\)"),
        ("s(x) + s(x, by = o)", "Add that term"),
        ("s(f)", "needs numbers, but f holds labels"),
        ("s(hit)", "only 2 distinct values"),
        ("s(hour, k = 30)", "only 24 distinct values; lower k"),
        ("s(x, k = 2)", "at least 3"),
        ("s(x, k = n)", "constant"),
        ("s(x, bs = 'ps')", "Choose from"),
        ("s(x, sp = 1)", "Unknown or repeated argument"),
        ("s(x, z, bs = 'cr')", r"use te\(\)"),
        ("s(x):f", r"g \+ s\(x, by = g\)"),
        ("(s(x) | g)", "bs = 'fs'"),
        ("log(s(x))", "term of its own"),
        ("s(x) + s(x, k = 5)", "one smooth"),
        ("te(x, z, w, k = 10)", "limit is 500"),
        ("g + s(x, by = g, k = 60)", "limit is 600"),
    ],
)
def test_refusals(right, message):
    with pytest.raises(rx.RegressaxError, match=message):
        rx.gam(f"y ~ {right}", plain())


@pytest.mark.parametrize(
    "fit", [rx.lm, rx.lmer, rx.design, lambda *given: rx.glm(*given, "poisson")]
)
def test_other_fits_point_to_gam(fit):
    with pytest.raises(rx.RegressaxError, match="gam and brm"):
        fit("count ~ s(x)", plain())


def test_other_terms_may_stand_for_a_main_effect():
    data = plain().assign(cell=lambda d: d.f + d.hit.astype(str))
    assert len(rx.gam("y ~ f * factor(hit) + s(x, by = cell)", data).smooths()) == 6
    assert len(rx.gam("y ~ s(x, by = g, k = 4) + s(g, bs = 're')", data).smooths()) == 13


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_smooths_that_vanish_do_not_stop_a_fit_converging(family):
    """Noise leaves many variances at zero, where both of a tensor's meet in a cone."""
    rng = np.random.default_rng(0)
    for _ in range(12):
        x, w, y = rng.normal(size=(3, 300))
        data = {"x": x, "w": w, "y": y if family == "gaussian" else y > 0}
        fit = rx.gam("y ~ s(x) + s(w) + ti(x, w)", data, family)
        assert "converge" not in str(fit) and fit.smooths().p_value.between(0, 1).all()


def test_a_difference_between_groups_is_tested_against_its_speakers():
    """With a straight line for each speaker, that is the t test of their own slopes."""
    rng, time = np.random.default_rng(0), np.tile(np.linspace(-1, 1, 15), 12)
    speaker = np.repeat(np.arange(12), 15)
    y = rng.normal(np.arange(12) % 2)[speaker] * time + rng.normal(0, 0.3, 180)
    data = pd.DataFrame({"y": y, "time": time, "speaker": speaker, "o": speaker % 2})
    fit = rx.gam(
        "y ~ o + s(time) + s(time, by = o) + s(time, speaker, bs = 'fs', m = 1)",
        data.assign(o=pd.Categorical(data.o, ordered=True)),
    )
    slopes = np.polyfit(time[:15], y.reshape(12, 15).T, 1)[0]
    found, wanted = fit.smooths().iloc[1], stats.ttest_ind(slopes[::2], slopes[1::2])
    assert found.df_denominator == pytest.approx(10, abs=0.5)
    assert found.statistic == pytest.approx(wanted.statistic**2, rel=0.15)


@pytest.mark.parametrize(
    ("power", "remedy"),
    [(0, "(0 + problem | speaker)"), (1, "s(time, speaker, by = problem, bs = 'fs', m = 1)")],
)
def test_an_effect_that_differs_by_speaker_is_named_until_it_is_in_the_model(power, remedy):
    rng, (speaker, problem, _, step) = (
        np.random.default_rng(0),
        np.indices((12, 2, 3, 10)).reshape(4, -1),
    )
    time = step / 4.5 - 1
    y = rng.normal(size=12)[speaker] * problem * time**power + rng.normal(0, 0.5, 720)
    data = {
        "y": y,
        "time": time,
        "speaker": speaker,
        "problem": np.array(["read", "talk"])[problem],
    }
    formula = "y ~ problem + s(time, by = problem) + s(time, speaker, bs = 'fs', m = 1)"
    with pytest.warns(rx.RegressaxWarning, match="problem differs by speaker") as caught:
        rx.gam(formula, data).summary()
    assert f"Add {remedy}." in str(caught[0].message)
    assert "Warning" not in str(rx.gam(f"{formula} + {remedy}", data).summary())


@pytest.mark.parametrize("term", ["s(x, g, bs = 'fs')", "s(g, x, bs = 're')"])
def test_a_stray_cell_among_numbers_does_not_make_them_groups(term):
    data = plain().astype({"x": str})
    data.loc[3, "x"] = "#DIV/0!"
    with pytest.raises(rx.RegressaxError, match="#DIV/0!"):
        rx.gam(f"y ~ {term}", data)
