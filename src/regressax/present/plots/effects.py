"""Estimates as lines with bands, points with intervals, or densities."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from regressax.arrays import Array
from regressax.effects.display.captions import whose
from regressax.effects.display.overlays import GroupLines, Overlays, Points
from regressax.effects.effect import Effect
from regressax.effects.grids.predictors import Predictors, show
from regressax.errors import RegressaxError, check_choice
from regressax.frequentist.models.repeated import Repeated

from .canvas import (
    PALETTE,
    Look,
    add_caption,
    caption_of,
    drawn_on,
    guide,
    legend,
    looks,
    panels,
    plain,
    scatter,
)
from .smooths import plot_surface

_MOST_DENSITIES = 12
_ENDS = ["estimate", "lower", "upper"]


def _groups(grid: pd.DataFrame, names: Sequence[str]) -> list[tuple[dict[str, Any], Array]]:
    """Each combination of some columns, in order of appearance, with its rows."""
    keys = list(grid[list(names)].itertuples(index=False, name=None)) if names else [()] * len(grid)
    rows: dict[tuple[Any, ...], list[int]] = {}
    for i, key in enumerate(keys):
        rows.setdefault(key, []).append(i)
    return [(dict(zip(names, key, strict=True)), np.array(found)) for key, found in rows.items()]


class _DataSeries(NamedTuple):
    """One line, or one set of points."""

    rows: Array
    """Of the table, from left to right."""
    along: Array
    look: Look


def plot_effect(
    effect: Effect,
    table: pd.DataFrame,
    ax: Any,
    points: bool | str | None = None,
    groups: bool | str = False,
    caption: bool | str = True,
    intervals: str | None = None,
) -> Any:
    if not isinstance(points, bool | str | None):
        raise RegressaxError(f"`points` is True, False, 'partial' or a column, not {points!r}.")
    grid, ends = effect.grid, table[_ENDS].to_numpy(copy=True)
    if effect.is_surface:
        held = [f"held at {caption_of(effect.held)}"] if effect.held else []
        usual = "; ".join(filter(None, ["blank far from the data", whose(effect.question), *held]))
        return plot_surface(
            effect, ends[:, 0], ax, bool(points), usual if caption is True else caption or ""
        )
    names, continuous = _roles(effect)
    overlays = Overlays(effect, names[0] if continuous else None)
    subjects = effect.question.observed.subjects if effect.source and effect.source.shown else None
    points = subjects if points is None else points
    data = None
    if isinstance(points, str) and points != "partial":
        data, subjects = overlays.subject_means(points), points
    elif points:
        data = overlays.points(partial=points == "partial")
    is_within = _wants_within(overlays, intervals, subjects)
    if is_within:
        ends[:, 1:] = overlays.within_subject_ends(str(subjects))
    lines = overlays.group_lines(groups) if groups else None
    on_an_axis = continuous or effect.source is not None
    if not names or not (on_an_axis or names[0] in Predictors(effect.design).names):
        label = (
            f"{effect.quantity}, with {effect.level} intervals"
            if caption is True
            else effect.quantity
        )
        panel = forest(
            [caption_of(cell) for cell, _ in _groups(grid, names)], ends, label, effect.null, ax
        )
        add_caption([panel], caption if isinstance(caption, str) else "", ax is None)
        return panel

    x, hue, facets = names[0], names[1:2], _groups(grid, names[2:])
    ticks = list(dict.fromkeys(grid[x]))
    shades = list(dict.fromkeys(grid[hue[0]])) if hue else [""]
    styles = looks(len(shades), ordered=bool(hue) and _is_graded(effect, hue[0]))
    step = min(0.14, 0.6 / len(shades))
    places = grid[x].to_numpy(float) if continuous else pd.Index(ticks).get_indexer(grid[x])
    axes = panels(len(facets), ax)
    for panel, (facet, in_facet) in zip(axes, facets, strict=True):
        for shade, within in _groups(grid.iloc[in_facet], hue):
            i, rows = shades.index(shade[hue[0]]) if hue else 0, in_facet[within]
            rows = rows[np.argsort(places[rows])]
            dodge = 0 if continuous else step * (i - (len(shades) - 1) / 2)
            series = _DataSeries(rows, places[rows] + dodge, styles[i])
            (_draw_band if continuous else _draw_means)(panel, series, ends[rows], bool(hue))
            if data:
                _draw_points(panel, series, data, None if continuous else step / 2.5)
            if lines:
                _draw_groups(panel, series, lines)
        if not continuous:
            _label_ticks(panel, ticks, len(facets))
        if effect.null is not None:
            guide(panel, effect.null)
        panel.set(xlabel=plain(x), title=plain(caption_of(facet), 36))
        if not (spec := panel.get_subplotspec()) or spec.is_first_col() or ax is not None:
            panel.set_ylabel(plain(effect.quantity, 44))
    if hue:
        beside = [p for p in axes if (spec := p.get_subplotspec()) and spec.is_last_col()]
        handles = [Line2D([], [], **look._asdict()) for look in styles]
        legend(beside[0] if beside else axes[-1], handles, list(map(show, shades)), hue[0])
    add_caption(
        axes,
        _describe(effect, is_within, data, lines) if caption is True else caption or "",
        ax is None,
    )
    return drawn_on(axes)


def _wants_within(overlays: Overlays, intervals: str | None, subjects: str | None) -> bool:
    """By default they are for a repeated-measures design, if a factor within subjects is shown."""
    if intervals is not None:
        check_choice("`intervals`", intervals, ["model", "within"])
        if intervals == "within" and subjects is None:
            raise RegressaxError("Name the subjects' column too, as in points='subject'.")
        return intervals == "within"
    question = overlays.effect.question
    if (
        not (subjects and isinstance(question.model, Repeated))
        or overlays.line
        or question.wants_means
    ):
        return False
    return bool(set(question.model.measures.within) & set(overlays.grid.shown))


def _is_category(effect: Effect, name: str) -> bool:
    return bool(effect.question.categories) and name == effect.grid.columns[-1]


def _is_graded(effect: Effect, name: str) -> bool:
    if _is_category(effect, name):
        return effect.design.outcome == "ordered"
    return bool(effect.grid[name].dtype.kind == "f")


def _roles(effect: Effect) -> tuple[list[str], bool]:
    """The grid's columns as axis, colour and panels, and whether the axis is continuous."""
    grid, names = effect.grid, list(map(str, effect.grid.columns))
    lines = [n for n in names if grid[n].dtype.kind == "f" and grid[n].nunique() > _MOST_DENSITIES]
    if len(names) > 2 and _is_category(effect, names[-1]):
        names.insert(1, names.pop())
    if lines and not effect.continuous:
        names.insert(0, names.pop(names.index(lines[0])))
    return names, effect.continuous or bool(lines)


def _draw_band(panel: Axes, series: _DataSeries, ends: Array, one_of_several: bool) -> None:
    (estimate, lower, upper), look = ends.T, series.look
    panel.fill_between(series.along, lower, upper, color=look.color, alpha=0.2, linewidth=0)
    style = look._replace(marker=look.marker if one_of_several else "")._asdict()
    every = max(1, (len(estimate) - 1) // 5)
    panel.plot(series.along, estimate, linewidth=2, markevery=every, zorder=3, **style)


def _draw_means(panel: Axes, series: _DataSeries, ends: Array, one_of_several: bool) -> None:
    (estimate, lower, upper), look = ends.T, series.look
    halo = [patheffects.withStroke(linewidth=3.5, foreground="white")]
    panel.vlines(series.along, lower, upper, color=look.color, linewidth=2, path_effects=halo)
    style = look._replace(linestyle=look.linestyle if one_of_several else "")._asdict()
    panel.plot(series.along, estimate, markersize=7, markeredgecolor="white", zorder=3, **style)


def _draw_points(panel: Axes, series: _DataSeries, data: Points, jitter: float | None) -> None:
    """Points that are not spread along a line are jittered about their cell's place."""
    place = pd.Index(series.rows).get_indexer(data.cells)
    chosen = place >= 0
    along = data.along[chosen]
    if jitter is not None:
        along = series.along[place[chosen]] + np.random.default_rng(0).uniform(
            -jitter, jitter, len(along)
        )
    scatter(panel, along, data.heights[chosen], series.look.color, series.look.marker)


def _draw_groups(panel: Axes, series: _DataSeries, lines: GroupLines) -> None:
    """A group that is in one cell only has a dash there."""
    paths, dash = [], 0.04 * (np.ptp(series.along) or 1)
    for heights in lines.heights[:, series.rows]:
        path = np.column_stack([series.along, heights])[np.isfinite(heights)]
        if len(path):
            paths.append(path if len(path) > 1 else path + np.array([[-dash, 0], [dash, 0]]))
    look, alpha = series.look, min(0.5, 2.5 / np.sqrt(len(lines.heights) or 1))
    style = {"color": look.color, "linestyle": look.linestyle, "linewidth": 0.7, "alpha": alpha}
    panel.add_collection(LineCollection(paths, zorder=0.9, **style))
    panel.autoscale_view()


def _label_ticks(panel: Axes, ticks: Sequence[Any], facets: int) -> None:
    panel.set_xticks(range(len(ticks)), [plain(show(value), 18) for value in ticks])
    panel.set_xlim(-0.6, len(ticks) - 0.4)
    longest = max(len(line) for value in ticks for line in plain(show(value), 18).split("\n"))
    if len(ticks) * (longest + 1) > (60 if facets == 1 else 36):
        panel.tick_params(axis="x", labelrotation=45 if len(ticks) < 15 else 90)


def _describe(
    effect: Effect, is_within: bool, data: Points | None, lines: GroupLines | None
) -> str:
    parts = [f"{effect.level} {'within-subject ' if is_within else ''}intervals"]
    if groups := whose(effect.question):
        parts.append(groups)
    if effect.held:
        parts.append(f"held at {caption_of(dict(effect.held))}")
    if data:
        parts.append(f"points: {data.description}")
    if lines:
        parts.append(f"thin lines: {lines.description}")
    return "; ".join(parts)


def forest(labels: Sequence[str], ends: Array, xlabel: str, null: float | None, ax: Any) -> Any:
    """Estimates with their intervals, one to a line."""
    (panel,) = panels(1, ax, size=(6.5, min(1.1 + 0.34 * len(labels), 40)))
    rows = np.arange(len(labels))
    panel.hlines(rows, ends[:, 1], ends[:, 2], color=PALETTE[0], linewidth=2)
    panel.plot(ends[:, 0], rows, "o", color=PALETTE[0])
    if null is not None:
        guide(panel, null, vertical=True)
    panel.set_yticks(rows, [plain(label, 48) for label in labels])
    panel.set(ylim=(len(labels) - 0.4, -0.6), xlabel=plain(xlabel, 52))
    return panel


def plot_densities(effect: Effect, draws: Array, ax: Any) -> Any:
    from scipy.stats import gaussian_kde

    names = list(map(str, effect.grid.columns))
    cells = _groups(effect.grid, names)
    if len(cells) > _MOST_DENSITIES:
        raise RegressaxError(
            f"{len(cells)} densities are too many for a plot. Choose values with `at`."
        )
    (panel,) = panels(1, ax)
    handles = []
    for values, (colour, dashes, _) in zip(draws, looks(len(cells)), strict=True):
        low, high = np.quantile(values, [0.001, 0.999])
        if not low < high:
            handles.append(panel.axvline(low, color=colour, linestyle=dashes))
            continue
        along = np.linspace(low - (high - low) / 8, high + (high - low) / 8, 200)
        density = gaussian_kde(values[(values >= along[0]) & (values <= along[-1])])(along)
        panel.fill_between(along, density, color=colour, alpha=0.2, linewidth=0)
        handles += panel.plot(along, density, color=colour, linestyle=dashes)
    if names:
        legend(
            panel,
            handles,
            [", ".join(map(show, cell.values())) for cell, _ in cells],
            ", ".join(names),
        )
    panel.set(xlabel=plain(effect.quantity), ylabel="Density", yticks=[], ylim=(0, None))
    return panel
