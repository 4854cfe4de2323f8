import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.text import Text
from scipy import stats

import regressax as rx
from regressax.present.plots.fits import plot_diagnostics, plot_ranef
from tests.support import assert_close, grouped, unbalanced

HOSTILE = {"hi": r"$\bad{$", "lo": "_<script>", "mid": "a & b"}
DATA = unbalanced().replace({"g": HOSTILE}).rename(columns={"y": "$y^^$ <b>"})
M = grouped()
FORMULA = "`$y^^$ <b>` ~ x + g"


@pytest.fixture(scope="module")
def fit():
    return rx.lm(FORMULA, DATA)


@pytest.fixture(scope="module")
def post():
    return rx.brm(FORMULA, DATA, seed=1)


@pytest.fixture(scope="module")
def mixed():
    return rx.lmer("y ~ x + arm + (1 + x | s)", M)


def points_of(ax):
    """Those of each series."""
    return [np.asarray(c.get_offsets()) for c in ax.collections if isinstance(c, PathCollection)]


def segments_of(ax):
    return [c.get_segments() for c in ax.collections if isinstance(c, LineCollection)]


def test_lines_and_bands_are_the_table(fit):
    effect, (_, own) = fit.conditional_effects("x:g"), plt.subplots()
    assert effect.plot(own, points=True) is own
    for line, band, (_, rows) in zip(
        own.lines, own.collections[::2], effect.table.groupby("g"), strict=True
    ):
        assert_close(line.get_xydata(), rows[["x", "estimate"]])
        heights = band.get_paths()[0].vertices[:, 1]
        assert_close([heights.min(), heights.max()], [rows.lower.min(), rows.upper.max()])
    assert sum(len(points.get_offsets()) for points in own.collections[1::2]) == len(DATA)
    assert [text.get_text() for text in own.get_legend().get_texts()] == [
        "_<script>",
        r"\$\bad{\$",
        "a & b",
    ]


def test_a_third_variable_makes_panels():
    axes = rx.lm("y ~ x * g * a", unbalanced()).conditional_effects("x:g:a").plot()
    assert [ax.get_title() for ax in axes] == ["a = p", "a = q"]


def test_diagnostics_show_the_augmented_rows(fit):
    axes, rows = fit.plot_diagnostics(), fit.augment()
    assert_close(axes[0].collections[0].get_offsets(), rows[["fitted", "residual"]])
    assert_close(axes[3].collections[0].get_offsets(), rows[["leverage", "std_residual"]])
    with pytest.raises(rx.RegressaxError, match="4 panels"):
        fit.plot_diagnostics(plt.subplots()[1])


def test_factorial_means_are_joined_and_differ_without_colour():
    means = rx.lm("y ~ f * arm", M).marginal_means("f", by="arm")
    ax = means.plot(points=True)
    arms = zip(ax.lines, segments_of(ax), points_of(ax), ["c", "t"], strict=True)
    for line, bars, points, arm in arms:
        rows = M[M.arm == arm]
        assert_close(line.get_ydata(), rows.groupby("f").y.mean())
        assert_close(np.array(bars)[:, :, 1], means.table.query("arm == @arm")[["lower", "upper"]])
        assert_close(points[:, 1], rows.y)
        assert_close(points[:, 0].round(), rows.f.map("abc".index))
    assert [line.get_linestyle() for line in ax.lines] == ["-", "--"]
    assert len({line.get_marker() for line in ax.lines}) == 2
    behind = [c.get_zorder() for c in ax.collections if isinstance(c, PathCollection)]
    others = [a for a in [*ax.lines, *ax.collections] if not isinstance(a, PathCollection)]
    assert max(behind) < min(artist.get_zorder() for artist in others)


@pytest.mark.parametrize("own", [False, True])
def test_the_legend_is_beside_the_axes_and_inside_the_figure(fit, own):
    ax = fit.conditional_effects("x:g").plot(plt.subplots()[1] if own else None)
    ax.figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    assert ax.bbox.x1 <= box.x0 < box.x1 <= ax.figure.bbox.x1


def test_the_caption_can_be_changed_or_left_out(fit):
    effect = fit.conditional_effects("x")
    assert effect.plot().get_title("right").startswith("95% intervals; held at g")
    assert effect.plot(caption="Mine").get_title("right") == "Mine"
    assert effect.plot(caption=False).get_title("right") == ""


def test_partial_residuals_take_out_the_other_terms():
    fit = rx.lm("log(y) ~ x + k", M)
    adjusted = np.log(M.y) - fit.tidy().estimate["k"] * (M.k - M.k.mean())
    (points,) = points_of(fit.conditional_effects("x").plot(points="partial"))
    assert_close(points, np.column_stack([M.x, adjusted]))
    (points,) = points_of(fit.conditional_effects("x", scale="original").plot(points="partial"))
    assert_close(points[:, 1], np.exp(adjusted))


def test_partial_residuals_take_out_groups_and_offsets(mixed):
    effect = mixed.marginal_means("arm")
    (points,) = points_of(effect.plot(points="partial"))
    means = M.arm.map(dict(zip("ct", effect.table.estimate, strict=True)))
    assert_close(points[:, 1], means + mixed.residuals)
    counts = rx.glm("k ~ f + offset(log(t))", M, "poisson")
    (points,) = points_of(counts.marginal_means("f", at={"t": 1}).plot(points="partial"))
    rates = M.groupby("f").k.transform("sum") / M.groupby("f").t.transform("sum")
    assert_close(points[:, 1], rates + M.k - rates * M.t, rtol=1e-6)


def test_points_of_other_families_are_on_the_scale_of_the_plot():
    def heights(formula, family, name, **options):
        effect = rx.glm(formula, M, family).conditional_effects(name, **options)
        return [points[:, 1] for points in points_of(effect.plot(points=True))]

    assert_close(heights("k ~ x", "poisson", "x"), [M.k])
    assert_close(heights("cbind(k, t) ~ x", "binomial", "x"), [M.k / (M.k + M.t)])
    assert_close(heights("b ~ y", "binomial", "y"), [M.b])
    assert_close(heights("b ~ f", "binomial", "f"), [M.groupby("f").b.mean()])
    assert_close(heights("r ~ x", "cumulative", "x"), pd.crosstab(M.x, M.r, normalize="index").T)
    with pytest.raises(rx.RegressaxError, match="link's scale"):
        heights("k ~ x", "poisson", "x", scale="link")


def test_a_rating_has_a_line_for_each_category_in_each_panel():
    axes = rx.glm("r ~ x + arm", M, "cumulative").conditional_effects("x:arm").plot()
    assert [ax.get_title() for ax in axes] == ["arm = c", "arm = t"]
    for ax in axes:
        assert len(ax.lines) == 4
        assert_close(np.sum([line.get_ydata() for line in ax.lines], axis=0), 1)


def test_points_follow_derived_factors_and_skip_dropped_rows():
    data = M.assign(y=M.y.mask(M.index < 3))
    means = rx.lm("y ~ I(x > 3)", data).marginal_means("I(x > 3)")
    (points,) = points_of(means.plot(points=True))
    assert_close(points[:, 0].round(), M.x[3:] > 3)
    assert_close(points[:, 1], M.y[3:])


def test_each_group_has_its_own_line_only_where_it_has_rows(mixed):
    ax = mixed.conditional_effects("x:arm").plot(groups="s")
    for lines, arm in zip(segments_of(ax), "ct", strict=True):
        for line, s in zip(lines, M.s[M.arm == arm].unique(), strict=True):
            own = mixed.predict(pd.DataFrame({"x": line[:, 0], "arm": arm, "s": s}))
            assert_close(line[:, 1], own.estimate)
    short = mixed.update(data=M[(M.s != 1) | (M.x <= 2)])
    (lines,) = segments_of(short.conditional_effects("x").plot(groups=True))
    assert_close([line[-1, 0] for line in lines], [2, 5, 5, 5, 5, 5], atol=0.03)
    with pytest.raises(rx.RegressaxError, match="Unknown grouping factor"):
        mixed.conditional_effects("x").plot(groups="item")


def test_group_lines_of_a_rating_are_its_probabilities():
    fit = rx.glmer("r ~ x + (1 | s)", M, "cumulative")
    first = [lines[0] for lines in segments_of(fit.conditional_effects("x").plot(groups=True))]
    assert_close([line[0, 1] for line in first], fit.predict({"x": [0], "s": [1]}).estimate)


def test_names_of_outliers_cover_no_point_and_no_other_name():
    for ax in rx.lm(
        "body_mass_g ~ species * sex + bill_depth_mm", rx.penguins()
    ).plot_diagnostics():
        ax.figure.draw_without_rendering()
        boxes = [Text.get_window_extent(text) for text in ax.texts]
        points = ax.transData.transform(points_of(ax)[0])
        assert [box.count_contains(points) for box in boxes] == [0, 0, 0]
        assert [box.count_overlaps(boxes) for box in boxes] == [1, 1, 1]


def test_quantile_residuals_and_group_effects_are_set_against_normal_quantiles(mixed):
    rows = pd.DataFrame({"fitted": M.x, "quantile_residual": M.y})
    scattered, residuals, _, slopes = plot_diagnostics(rows, None, None, mixed.ranef())
    assert_close(points_of(scattered)[0], rows)
    normal = stats.norm.ppf((np.arange(72) + 0.5) / 72)
    assert_close(np.sort(points_of(residuals)[0], axis=0).T, [normal, np.sort(M.y)])
    assert_close(points_of(slopes)[0][:, 1], mixed.ranef().query("term == 'x'").estimate)


def test_a_caterpillar_is_sorted_and_copes_with_many_levels(mixed):
    rows = mixed.ranef().query("term == 'x'").sort_values("estimate")
    ax = plot_ranef(mixed.ranef(), None)[1]
    assert_close(ax.lines[0].get_xdata(), rows.estimate)
    assert_close(np.array(segments_of(ax)[0])[:, :, 0], rows[["lower", "upper"]])
    assert [label.get_text() for label in ax.get_yticklabels()] == list(rows.level)
    values = np.arange(50_000.0)[::-1]
    many = {"group": "s", "term": "x", "level": "?", "estimate": values, "lower": 0, "upper": 1}
    drawn = plot_ranef(pd.DataFrame(many), None).lines[0].get_xydata()
    assert_close(drawn[[0, -1]], [[0, 1], [49_999, 50_000]])
    assert len(drawn) == 1000


def test_a_forest_and_a_power_curve_are_their_tables(fit):
    ax, rows = fit.plot_coefficients(), fit.tidy()[1:]
    assert_close(ax.lines[0].get_xdata(), rows.estimate)
    assert_close(np.array(segments_of(ax)[0])[:, :, 0], rows[["lower", "upper"]])

    def simulate(rng, size):
        x = rng.normal(size=size)
        return {"x": x, "y": x / 2 + rng.normal(size=size)}

    power = rx.power("y ~ x", simulate, n=20, seed=1, sizes=[10, 40])
    curve = power.tidy().query("term == 'x'")[["size", "power"]]
    assert_close(power.plot().lines[0].get_xydata(), curve)


def test_densities_histograms_and_held_out_points_show_their_numbers(fit, post):
    means = post.marginal_means("g")
    for line, mean in zip(means.plot_densities().lines, means.table.estimate, strict=True):
        x, density = line.get_data()
        assert_close([np.trapezoid(density, x), np.trapezoid(x * density, x)], [1, mean], rtol=0.01)
    refits = fit.bootstrap(100, seed=1)
    ax = refits.plot(terms=["x"])
    assert_close([bar.get_height() for bar in ax.patches], np.histogram(refits.draws.x, 40)[0])
    (points,) = points_of(fit.cross_validate().plot())
    assert_close(points[:, 1], fit.design.y)


PLOTS = {
    "means": lambda fit, post: fit.marginal_means("g").plot(points=True),
    "pairs": lambda fit, post: post.marginal_means("g").pairwise(compare="ratio").plot(),
    "all effects": lambda fit, post: post.conditional_effects().plot(),
    "densities": lambda fit, post: post.marginal_means("g").plot_densities(),
    "coefficients": lambda fit, post: fit.plot_coefficients(),
    "hypothesis": lambda fit, post: fit.hypothesis("x > 0").plot(),
    "bootstrap": lambda fit, post: fit.bootstrap(100, seed=1).plot(),
    "permutations": lambda fit, post: fit.permutation_test("g", 100, seed=1).plot(),
    "held out": lambda fit, post: fit.cross_validate().plot(),
    "groups": lambda fit, post: rx.lm_by("w ~ x", DATA, "g").plot(),
    "pp_check": lambda fit, post: post.pp_check(ndraws=5),
    "trace": lambda fit, post: post.plot_trace(),
    "posterior": lambda fit, post: post.plot_posterior(),
}


@pytest.mark.parametrize("name", PLOTS)
def test_every_plot_draws_with_hostile_labels(name, fit, post):
    axes = np.ravel(PLOTS[name](fit, post))
    axes[0].figure.savefig(io.BytesIO(), dpi=30)
    assert all(ax.has_data() for ax in axes)


def test_html_keeps_text_as_text(fit, post):
    for result in (fit, post, fit.marginal_means("g").pairwise(), fit.explain(), post.report()):
        page = result._repr_html_()
        assert "&lt;script&gt;" in page
        assert "<script>" not in page
        assert "<b>" not in page


def test_a_predictive_check_of_a_statistic():
    data = grouped()
    post = rx.brm("k ~ x", data, family="poisson", seed=1)
    ax = post.pp_check(stat="zeros")
    assert ax.lines[0].get_xdata()[0] == (data.k == 0).mean()
    assert sum(bar.get_height() for bar in ax.patches) == 500
    panels = post.pp_check(stat=np.var, group="arm")
    assert [p.lines[0].get_xdata()[0] for p in panels] == pytest.approx(
        data.groupby("arm").k.var(ddof=0)
    )
    assert "0% of simulations are as high" in panels[0].get_title("right")  # it is overdispersed
