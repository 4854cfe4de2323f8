"""Difference curves, surfaces, and the autocorrelation of residuals."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from scipy.spatial import KDTree

from regressax.arrays import Array
from regressax.effects.comparisons.compare import groups_of
from regressax.effects.comparisons.difference_curves import Differences
from regressax.effects.display.placement import Placement, sample_of
from regressax.effects.effect import Effect
from regressax.words import percent

from .canvas import GREY, PALETTE, add_caption, caption_of, drawn_on, guide, panels, plain

_TOO_FAR = 0.1  # from any row, as a share of the plot's width
_CONTOURS = 12


def plot_differences(differences: Differences, ax: Any, caption: bool | str) -> Any:
    effect, along = differences.effect, differences.along
    axes, x = panels(len(differences.curves), ax), effect.grid[along]
    for panel, rows in zip(axes, differences.curves, strict=True):
        curve = differences.table.loc[rows]
        panel.fill_between(
            x[rows], curve.lower, curve.upper, color=PALETTE[0], alpha=0.2, linewidth=0
        )
        panel.plot(x[rows], curve.estimate, color=PALETTE[0], linewidth=2)
        for run in differences.stretches(rows):
            own = x[run.index]
            panel.axvspan(own.iloc[0], own.iloc[-1], ymax=0.025, color=PALETTE[1], linewidth=1)
            panel.plot(own, run.estimate, color=PALETTE[1], linewidth=2.5)
        guide(panel, 0)
        title = caption_of(effect.grid.iloc[rows[0]][differences.keys].to_dict())
        panel.set(xlabel=plain(along), ylabel=plain(effect.quantity, 44))
        panel.set_title(plain(title, 36), loc="left")
        if ax is None:
            panel.label_outer()
    usual = f"{percent(effect.style.level)} simultaneous band; orange where it excludes zero"
    add_caption(axes, usual if caption is True else caption or "", ax is None)
    return drawn_on(axes)


def plot_surface(effect: Effect, estimates: Array, ax: Any, points: bool, caption: str) -> Any:
    """A contour map of the grid's first two columns, with a panel for each cell of the others."""
    x, y, *others = map(str, effect.grid.columns)
    facets, seen = groups_of(effect.grid, others), _fitted_rows(effect, x, y)
    places = effect.grid[[x, y]].to_numpy(float)
    if seen is not None:
        size = np.ptp(places, axis=0)
        is_far = KDTree(np.unique(seen, axis=0) / size).query(places / size)[0] > _TOO_FAR
        estimates = np.where(is_far & ~is_far.all(), np.nan, estimates)
    levels = MaxNLocator(_CONTOURS).tick_values(np.nanmin(estimates), np.nanmax(estimates))

    axes = panels(len(facets), ax)
    for panel, rows in zip(axes, facets, strict=True):
        heights = pd.DataFrame({"x": places[rows, 0], "y": places[rows, 1], "z": estimates[rows]})
        grid = heights.pivot(index="y", columns="x", values="z")
        filled = panel.contourf(grid.columns, grid.index, grid, levels, cmap="viridis")
        lines = panel.contour(
            grid.columns, grid.index, grid, levels, colors="white", linewidths=0.6, linestyles="-"
        )
        panel.clabel(lines, levels[::2], fontsize="small")
        if points and seen is not None:
            across, up = seen[sample_of(len(seen))].T
            panel.scatter(across, up, s=3, color="black", linewidths=0)
        title = caption_of(effect.grid.iloc[rows[0]][others].to_dict())
        panel.set(xlabel=plain(x), ylabel=plain(y), title=plain(title, 36))
    axes[0].figure.colorbar(filled, ax=axes, label=plain(effect.quantity, 44))
    add_caption(axes, caption, ax is None)
    return drawn_on(axes)


def _fitted_rows(effect: Effect, x: str, y: str) -> Array | None:
    if effect.source is None or not effect.design.in_memory:
        return None
    placement = Placement(effect.design, effect.source, x)
    return np.column_stack([placement.numbers(x), placement.numbers(y)])


def plot_autocorrelation(table: pd.DataFrame, ax: Any) -> Any:
    (panel,) = panels(1, ax, size=(6, 3.2))
    panel.fill_between(table.index, -table.limit, table.limit, color=GREY, alpha=0.2, linewidth=0)
    panel.vlines(table.index, 0, table.estimate, color=PALETTE[0], linewidth=2)
    panel.plot(table.index, table.estimate, "o", color=PALETTE[0])
    guide(panel, 0)
    reach = max(0.3, 1.1 * table.estimate.abs().max())
    panel.set(xlabel="Lag, in steps", ylabel="Autocorrelation of residuals", ylim=(-reach, reach))
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_caption([panel], "grey: where 95% would lie if the errors were independent", ax is None)
    return panel
