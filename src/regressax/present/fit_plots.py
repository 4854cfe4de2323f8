"""Plots of least-squares fits and of their refits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from regressax.arrays import Array
from regressax.errors import RegressaxError

from .canvas import GREY, PALETTE, colours, drawn_on, legend, panels, plain

_MOST_POINTS = 20_000
_NAMED_POINTS = 3


def plot_diagnostics(rows: pd.DataFrame, rank: int, ax: Any) -> Any:
    """R's four panels, from `.augment()`."""
    rows = rows.dropna(subset="std_residual")
    if len(rows) < 2:
        raise RegressaxError("This fit leaves no residuals to check.")
    axes = panels(4, ax, share=False)
    z, fitted = rows.std_residual.to_numpy(), rows.fitted.to_numpy()
    ranks, trim = z.argsort().argsort() + 1, 3 / 8 if len(z) <= 10 else 1 / 2
    normal = special.ndtri((ranks - trim) / (len(z) + 1 - 2 * trim))
    standardised = "Standardised residuals"
    views = [
        ("Residuals vs Fitted", "Fitted values", "Residuals", fitted, rows.residual.to_numpy()),
        ("Q-Q Residuals", "Theoretical quantiles", standardised, normal, z),
        (
            "Scale-Location",
            "Fitted values",
            "√|Standardised residuals|",
            fitted,
            np.sqrt(np.abs(z)),
        ),
        ("Residuals vs Leverage", "Leverage", standardised, rows.leverage.to_numpy(), z),
    ]
    # Of very many rows, draw a sample along with the extremes, which are what one looks for.
    extremes = [np.argsort(-measure) for measure in (np.abs(z), rows.cooks_d.to_numpy())]
    sample = np.random.default_rng(0).permutation(len(z))[:_MOST_POINTS]
    shown = np.unique(np.concatenate([sample, *(order[:200] for order in extremes)]))
    for i, (panel, (title, xlabel, ylabel, x, y)) in enumerate(zip(axes, views, strict=True)):
        panel.scatter(x[shown], y[shown], s=12, color=PALETTE[0], alpha=0.5, linewidths=0)
        panel.set(title=title, xlabel=xlabel, ylabel=ylabel)
        for row in extremes[i == 3][:_NAMED_POINTS]:
            label = plain(rows.index[row])
            panel.annotate(
                label, (x[row], y[row]), (3, 2), textcoords="offset points", fontsize="x-small"
            )
        if i != 1:
            panel.plot(*_smooth(x[sample], y[sample]), color=PALETTE[1])
        if i in (0, 3):
            panel.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
    quartiles = np.quantile(z, [0.25, 0.75])
    slope = np.ptp(quartiles) / (2 * special.ndtri(0.75))
    axes[1].axline((0, quartiles.mean()), slope=slope, color=GREY, linewidth=0.8, linestyle="--")
    _cooks_contours(axes[3], rank)
    return drawn_on(axes)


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
    handles = []
    for distance, dashes in ((0.5, "--"), (1, "-.")):
        reach = np.sqrt(distance * rank * (1 - leverage) / leverage)
        lines = panel.plot(
            leverage, np.column_stack([reach, -reach]), dashes, color=GREY, linewidth=0.8
        )
        if reach[-1] < np.abs(limits["ylim"]).max():
            handles.append(lines[0])
    panel.set(**limits)
    if handles:
        legend(panel, handles, [0.5, 1][: len(handles)], "Cook's distance")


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


def plot_power(table: pd.DataFrame, ax: Any) -> Any:
    (panel,) = panels(1, ax)
    curves = table.groupby(["formula", "term"], sort=False)
    handles, labels = [], []
    for ((formula, term), curve), colour in zip(curves, colours(curves.ngroups), strict=True):
        curve = curve.sort_values("size")
        panel.fill_between(
            curve["size"], curve.lower, curve.upper, color=colour, alpha=0.2, linewidth=0
        )
        handles += panel.plot(curve["size"], curve.power, "o-", color=colour)
        labels.append(f"{term} in {formula}")
    panel.axhline(0.8, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    panel.set(xlabel="Sample size", ylabel="Power", ylim=(0, 1.02))
    legend(panel, handles, labels, "")
    return panel


def plot_held_out(rows: pd.DataFrame, response: str, ax: Any) -> Any:
    (panel,) = panels(1, ax, size=(5, 4.5))
    rows = rows.dropna().sample(frac=1, random_state=0).head(_MOST_POINTS)
    panel.scatter(
        rows.predicted, rows.predicted + rows.error, s=12, color=PALETTE[0], alpha=0.5, linewidths=0
    )
    panel.axline((rows.predicted.mean(),) * 2, slope=1, color=GREY, linewidth=0.8, linestyle="--")
    panel.set(xlabel="Predicted without the row", ylabel=plain(f"Observed {response}"))
    return panel
