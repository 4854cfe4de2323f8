import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import regressax as rx
from tests.support import assert_close, unbalanced

HOSTILE = {"hi": r"$\bad{$", "lo": "_<script>", "mid": "a & b"}
DATA = unbalanced().replace({"g": HOSTILE}).rename(columns={"y": "$y^^$ <b>"})
FORMULA = "`$y^^$ <b>` ~ x + g"


@pytest.fixture(scope="module")
def fit():
    return rx.lm(FORMULA, DATA)


@pytest.fixture(scope="module")
def post():
    return rx.brm(FORMULA, DATA, seed=1)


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
