"""Estimates as lines with bands, points with intervals, or densities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from regressax.arrays import Array
from regressax.designs.table import to_pandas
from regressax.designs.values import label_of
from regressax.effects.curves import Original
from regressax.effects.effect import Effect
from regressax.effects.predictors import Predictors, show
from regressax.errors import RegressaxError

from .canvas import GREY, PALETTE, colours, drawn_on, legend, panels, plain

_MOST_POINTS = 20_000
_MOST_DENSITIES = 12
_ENDS = ["estimate", "lower", "upper"]


def _groups(grid: pd.DataFrame, names: Sequence[str]) -> list[tuple[dict[str, Any], Array]]:
    """Each combination of some columns, in order of appearance, with its rows."""
    keys = list(grid[list(names)].itertuples(index=False, name=None)) if names else [()] * len(grid)
    rows: dict[tuple[Any, ...], list[int]] = {}
    for i, key in enumerate(keys):
        rows.setdefault(key, []).append(i)
    return [(dict(zip(names, key, strict=True)), np.array(found)) for key, found in rows.items()]


def _caption(cell: dict[str, Any]) -> str:
    bare = ("contrast", "hypothesis", "term", "of")
    return ", ".join(show(v) if name in bare else f"{name} = {show(v)}" for name, v in cell.items())


def plot_effect(effect: Effect, table: pd.DataFrame, ax: Any, points: bool) -> Any:
    grid, names = effect.grid, list(map(str, effect.grid.columns))
    ends = table[_ENDS].to_numpy()
    predicted = effect.source is not None
    if points and not (predicted and names):
        raise RegressaxError("Raw data needs conditional effects or marginal means of a predictor.")
    lines = [n for n in names if grid[n].dtype.kind == "f" and grid[n].nunique() > _MOST_DENSITIES]
    continuous = effect.continuous or bool(lines)
    if lines and not effect.continuous:
        names.insert(0, names.pop(names.index(lines[0])))
    null = effect.null
    label = f"{effect.quantity}, with {effect.level} intervals"
    if not names or not (continuous or predicted or names[0] in Predictors(effect.design).names):
        return forest([_caption(cell) for cell, _ in _groups(grid, names)], ends, label, null, ax)

    x, hue, facets = names[0], names[1:2], _groups(grid, names[2:])
    ticks = {cell[x]: i for i, (cell, _) in enumerate(_groups(grid, [x]))}
    shades = [cell for cell, _ in _groups(grid, hue)]
    palette = colours(len(shades), ordered=bool(hue) and grid[hue[0]].dtype.kind == "f")
    dodge = (np.arange(len(shades)) - (len(shades) - 1) / 2) * min(0.18, 0.7 / len(shades))
    raw = _raw_data(effect) if points else None
    axes = panels(len(facets), ax)
    for panel, (facet, rows) in zip(axes, facets, strict=True):
        handles = []
        for i, (shade, within) in enumerate(_groups(grid.iloc[rows], hue)):
            at, (estimate, lower, upper) = grid[x].iloc[rows[within]], ends[rows[within]].T
            if continuous:
                order = np.argsort(at.to_numpy())
                along = at.to_numpy()[order]
                panel.fill_between(
                    along, lower[order], upper[order], color=palette[i], alpha=0.2, linewidth=0
                )
                handles += panel.plot(along, estimate[order], color=palette[i], linewidth=2)
            else:
                along = np.array([ticks[value] for value in at]) + dodge[i]
                panel.vlines(along, lower, upper, color=palette[i], linewidth=2)
                handles += panel.plot(along, estimate, "o", color=palette[i])
            if raw is not None:
                matched = not hue or hue[0] in raw[2]
                if matched or not i:
                    colour = palette[i] if matched else GREY
                    _scatter(
                        panel,
                        raw,
                        x,
                        facet | shade,
                        None if continuous else ticks,
                        dodge[i] * matched,
                        colour,
                    )
        if not continuous:
            panel.set_xticks(range(len(ticks)), [plain(show(value), 18) for value in ticks])
            panel.set_xlim(-0.6, len(ticks) - 0.4)
            if len(ticks) * len(facets) > 9:
                panel.tick_params(axis="x", labelrotation=45 if len(ticks) < 15 else 90)
        if null is not None:
            panel.axhline(null, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
        panel.set(xlabel=plain(x), title=plain(_caption(facet), 36))
        if not (spec := panel.get_subplotspec()) or spec.is_first_col() or ax is not None:
            panel.set_ylabel(plain(effect.quantity, 44))
        if hue and panel is axes[-1]:
            legend(panel, handles, [show(shade[hue[0]]) for shade in shades], hue[0])
    held = f"; held at {_caption(dict(effect.held))}" if effect.held else ""
    note, style = (
        f"{effect.level} intervals{held}",
        {"fontsize": "small", "color": GREY},
    )
    if len(axes) == 1:
        axes[0].set_title(plain(note, 80 if ax is None else 44), style, loc="right")
    elif ax is None:
        axes[0].figure.supxlabel(plain(note, 100), fontdict=style, x=0.99, ha="right")
    return drawn_on(axes)


def _raw_data(effect: Effect) -> tuple[pd.DataFrame, Array, set[str]]:
    """The predictors, the response on the plot's scale, and which predictors are categories."""
    design = effect.design
    rows = (
        np.arange(len(design.table))
        if design.frame.complete is None
        else np.flatnonzero(design.frame.complete)
    )
    some = np.sort(np.random.default_rng(0).permutation(len(rows))[:_MOST_POINTS])
    y = design.frame.y[some]
    data = pd.DataFrame(
        {name: to_pandas(design.table.columns[name][rows[some]]) for name in effect.grid}
    )
    shown = effect.curve.transform.undo(y) if isinstance(effect.curve, Original) else y
    return data, shown, Predictors(design).categorical


def _scatter(
    panel: Axes,
    raw: tuple[pd.DataFrame, Array, set[str]],
    x: str,
    cell: dict[str, Any],
    ticks: dict[Any, int] | None,
    dodge: float,
    colour: Any,
) -> None:
    data, y, categorical = raw
    chosen = np.ones(len(y), dtype=bool)
    for name in categorical & set(cell):
        chosen &= np.array([label_of(value) == label_of(cell[name]) for value in data[name]])
    along = data[x][chosen].to_numpy()
    if ticks is not None:
        places = {label_of(value): place for value, place in ticks.items()}
        jitter = np.random.default_rng(0).uniform(-0.06, 0.06, len(along))
        along = np.array([places.get(label_of(value), np.nan) for value in along]) + dodge + jitter
    panel.scatter(along, y[chosen], s=12, color=colour, alpha=0.3, linewidths=0, zorder=1)


def forest(labels: Sequence[str], ends: Array, xlabel: str, null: float | None, ax: Any) -> Any:
    """Estimates with their intervals, one to a line."""
    (panel,) = panels(1, ax, size=(6.5, min(1.1 + 0.34 * len(labels), 40)))
    rows = np.arange(len(labels))
    panel.hlines(rows, ends[:, 1], ends[:, 2], color=PALETTE[0], linewidth=2)
    panel.plot(ends[:, 0], rows, "o", color=PALETTE[0])
    if null is not None:
        panel.axvline(null, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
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
    for values, colour in zip(draws, colours(len(cells)), strict=True):
        low, high = np.quantile(values, [0.001, 0.999])
        if not low < high:
            handles.append(panel.axvline(low, color=colour))
            continue
        along = np.linspace(low - (high - low) / 8, high + (high - low) / 8, 200)
        density = gaussian_kde(values[(values >= along[0]) & (values <= along[-1])])(along)
        panel.fill_between(along, density, color=colour, alpha=0.2, linewidth=0)
        handles += panel.plot(along, density, color=colour)
    if names:
        legend(
            panel,
            handles,
            [", ".join(map(show, cell.values())) for cell, _ in cells],
            ", ".join(names),
        )
    panel.set(xlabel=plain(effect.quantity), ylabel="Density", yticks=[], ylim=(0, None))
    return panel
