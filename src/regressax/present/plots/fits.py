"""Plots of fits, of their group effects and of their refits."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from regressax.arrays import Array
from regressax.effects.display.placement import sample_of
from regressax.errors import RegressaxError

from .canvas import GREY, PALETTE, drawn_on, guide, legend, looks, panels, plain, scatter
from .point_labels import name_points

_NAMED_POINTS = 3
_EXTREMES = 200
_LABELLED_LEVELS = 50
_DRAWN_LEVELS = 1000
_MOST_EFFECT_PANELS = 8


class _View(NamedTuple):
    """One panel of the diagnostics."""

    title: str
    xlabel: str
    ylabel: str
    x: Array
    y: Array
    oddness: Array
    """The points that have most are always drawn, and the first few are named."""
    names: pd.Index
    is_quantiles: bool = False


def plot_diagnostics(
    rows: pd.DataFrame, rank: int | None, ax: Any, ranef: pd.DataFrame | None = None
) -> Any:
    """From `.augment()`: R's four panels, or two of quantile residuals if the table has those.

    `rank` places the contours of Cook's distance. `ranef` adds a Q-Q plot of each group effect.
    """
    is_simulated = "quantile_residual" in rows
    rows = rows.dropna(subset="quantile_residual" if is_simulated else "std_residual")
    if len(rows) < 2:
        raise RegressaxError("This fit leaves no residuals to check.")
    views = _quantile_views(rows) if is_simulated else _residual_views(rows)
    if ranef is not None:
        views += _effect_views(ranef)[:_MOST_EFFECT_PANELS]
    axes, drawn = panels(len(views), ax, share=False), []
    for panel, view in zip(axes, views, strict=True):
        drawn.append(_draw_view(panel, view))
        if rank and view.xlabel == "Leverage":
            _cooks_contours(panel, rank)
    axes[0].figure.figure.draw_without_rendering()
    for panel, view, shown in zip(axes, views, drawn, strict=True):
        oddest = np.argsort(-view.oddness[shown], kind="stable")[:_NAMED_POINTS].tolist()
        names = {i: view.names[shown[i]] for i in oddest if view.oddness[shown[i]] > 0}
        name_points(panel, np.column_stack([view.x, view.y])[shown], names)
    return drawn_on(axes)


def _normal_view(title: str, ylabel: str, values: Array, names: pd.Index) -> _View:
    """Against the quantiles that R's `qqnorm` takes."""
    ranks = values.argsort().argsort() + 1
    trim = 3 / 8 if len(values) <= 10 else 1 / 2
    normal = special.ndtri((ranks - trim) / (len(values) + 1 - 2 * trim))
    return _View(
        title, "Theoretical quantiles", ylabel, normal, values, np.abs(values), names, True
    )


def _residual_views(rows: pd.DataFrame) -> list[_View]:
    fitted, residual, z = rows[["fitted", "residual", "std_residual"]].to_numpy().T
    size = np.abs(z)
    label = "Standardised residuals"
    names = rows.index
    views = [
        _View("Residuals vs Fitted", "Fitted values", "Residuals", fitted, residual, size, names),
        _normal_view("Q-Q Residuals", label, z, names),
        _View("Scale-Location", "Fitted values", f"√|{label}|", fitted, np.sqrt(size), size, names),
    ]
    if "leverage" in rows and "cooks_d" in rows:
        leverage, cooks = rows[["leverage", "cooks_d"]].to_numpy().T
        views.append(_View("Residuals vs Leverage", "Leverage", label, leverage, z, cooks, names))
    return views


def _quantile_views(rows: pd.DataFrame) -> list[_View]:
    fitted, z = rows[["fitted", "quantile_residual"]].to_numpy().T
    label = "Quantile residuals"
    return [
        _View("Residuals vs Fitted", "Fitted values", label, fitted, z, np.abs(z), rows.index),
        _normal_view("Q-Q Residuals", label, z, rows.index),
    ]


def _effect_views(ranef: pd.DataFrame) -> list[_View]:
    return [
        _normal_view(
            plain(f"Q-Q {group}: {term}", 30),
            "Group effects",
            rows.estimate.to_numpy(),
            pd.Index(rows.level),
        )
        for (group, term), rows in ranef.groupby(["group", "term"], sort=False)
    ]


def _draw_view(panel: Axes, view: _View) -> Array:
    """Of very many rows, a sample and the extremes, which are what one looks for. Says which."""
    x, y, sample = view.x, view.y, sample_of(len(view.x))
    extremes = [np.argsort(-measure)[:_EXTREMES] for measure in (view.oddness, np.abs(y))]
    shown = np.unique(np.concatenate([sample, *extremes]))
    panel.scatter(x[shown], y[shown], s=12, color=PALETTE[5], alpha=0.7, linewidths=0)
    panel.set(title=view.title, xlabel=view.xlabel, ylabel=view.ylabel)
    panel.margins(0.08)
    if view.is_quantiles:
        quartiles = np.quantile(y, [0.25, 0.75])
        slope = np.ptp(quartiles) / (2 * special.ndtri(0.75))
        panel.axline((0, quartiles.mean()), slope=slope, color=GREY, linewidth=0.8, linestyle="--")
        return shown
    panel.plot(*_smooth(x[sample], y[sample]), color="black")
    if y.min() < 0:
        guide(panel, 0)
    return shown


def _smooth(x: Array, y: Array) -> tuple[Array, Array]:
    """Local lines through the nearest two thirds of the points, or means if x has few values."""
    values, which = np.unique(x.astype(np.float32), return_inverse=True)
    if len(values) < 8:
        return values, np.bincount(which, y) / np.bincount(which)
    along, heights = np.quantile(x, np.linspace(0, 1, 40)), []
    for at in along:
        distance = np.abs(x - at)
        reach = np.quantile(distance, 2 / 3) or distance.max()
        root = (1 - np.minimum(distance / reach, 1) ** 3) ** 1.5
        heights.append(
            np.linalg.lstsq(np.column_stack([root, root * (x - at) / reach]), root * y)[0][0]
        )
    return along, np.array(heights)


def _cooks_contours(panel: Axes, rank: int) -> None:
    limits = {"xlim": (0, panel.get_xlim()[1] * 1.03), "ylim": panel.get_ylim()}
    leverage = np.linspace(1e-3, min(limits["xlim"][1], 1), 200)
    visible = []
    for distance, dashes, name in ((0.5, ":", "dots"), (1, "-.", "dash-dots")):
        reach = np.sqrt(distance * rank * (1 - leverage) / leverage)
        panel.plot(leverage, np.column_stack([reach, -reach]), dashes, color=GREY, linewidth=0.8)
        if reach[-1] < np.abs(limits["ylim"]).max():
            visible.append(f"{distance} ({name})")
    panel.set(**limits)
    if visible:
        panel.set_xlabel(f"Leverage\nCook's distance {', '.join(visible)}")


def plot_ranef(table: pd.DataFrame, ax: Any) -> Any:
    """A caterpillar for each effect of `.ranef()`. Of very many levels, evenly spaced ranks."""
    effects = table.groupby(["group", "term"], sort=False)
    axes = panels(effects.ngroups, ax, share=False)
    labelled = max((size for size in effects.size() if size <= _LABELLED_LEVELS), default=0)
    if ax is None:
        figure = axes[0].figure.figure
        rows_of_panels = 1 + sum(map(_starts_row, axes[1:]))
        figure.set_figheight(max(figure.get_figheight(), rows_of_panels * (1 + 0.15 * labelled)))
    for panel, ((group, term), rows) in zip(axes, effects, strict=True):
        ranks = np.linspace(0, len(rows) - 1, min(len(rows), _DRAWN_LEVELS)).round().astype(int)
        shown = rows.sort_values("estimate").iloc[ranks]
        is_few = len(rows) <= _LABELLED_LEVELS
        width, size = (1.5, 5) if is_few else (0.6, 1.5)
        panel.hlines(ranks + 1, shown.lower, shown.upper, color=PALETTE[5], linewidth=width)
        panel.plot(shown.estimate, ranks + 1, "o", color=PALETTE[0], markersize=size)
        guide(panel, 0, vertical=True)
        if is_few:
            panel.set_yticks(ranks + 1, [plain(level, 24) for level in shown.level], size="small")
        panel.set(xlabel=plain(term, 36), ylabel=plain(group if is_few else f"Rank of {group}", 36))
    return drawn_on(axes)


def _starts_row(panel: Axes) -> bool:
    spec = panel.get_subplotspec()
    return spec is not None and spec.is_first_col()


def histograms(
    samples: Mapping[str, Array], marks: Mapping[str, Array], ylabel: str, ax: Any
) -> Any:
    """One panel per sample. Its first mark is a solid line, and any others are dashed."""
    axes = panels(len(samples), ax, share=False)
    for panel, (name, values) in zip(axes, samples.items(), strict=True):
        panel.hist(values[np.isfinite(values)], bins=40, color=PALETTE[0], alpha=0.7)
        for i, mark in enumerate(marks.get(name, ())):
            panel.axvline(mark, color=PALETTE[1], linestyle="--" if i else "-")
        panel.set(xlabel=plain(name, 36 if len(axes) > 1 else 70), ylabel=ylabel)
    return drawn_on(axes)


def plot_power(table: pd.DataFrame, target: float, size_label: str, ax: Any) -> Any:
    (panel,) = panels(1, ax)
    curves = table.groupby(["formula", "term"], sort=False)
    handles, labels = [], []
    for ((formula, term), curve), look in zip(curves, looks(curves.ngroups), strict=True):
        curve = curve.sort_values("size")
        panel.fill_between(
            curve["size"], curve.lower, curve.upper, color=look.color, alpha=0.2, linewidth=0
        )
        handles += panel.plot(curve["size"], curve.power, **look._asdict())
        labels.append(f"{term} in {formula}" if table.formula.nunique() > 1 else term)
    guide(panel, target)
    panel.set(xlabel=plain(size_label), ylabel="Power", ylim=(0, 1.02))
    legend(panel, handles, labels, "")
    return panel


def plot_held_out(rows: pd.DataFrame, response: str, ax: Any) -> Any:
    (panel,) = panels(1, ax, size=(5, 4.5))
    rows = rows.dropna()
    rows = rows.iloc[sample_of(len(rows))]
    scatter(panel, rows.predicted.to_numpy(), (rows.predicted + rows.error).to_numpy())
    panel.axline((rows.predicted.mean(),) * 2, slope=1, color=GREY, linewidth=0.8, linestyle="--")
    panel.set(xlabel="Predicted without the row", ylabel=plain(f"Observed {response}"))
    return panel
