"""The forest plot of a meta-analysis."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .canvas import GREY, PALETTE, drawn_on, guide, panels, plain

_LABELLED_ROWS = 80


def plot_forest(rows: pd.DataFrame, pooled: pd.DataFrame, name: str, level: float, ax: Any) -> Any:
    """A square for each row, whose area is its precision, above the mean and the prediction."""
    (panel,) = panels(1, ax, share=False)
    is_few = len(rows) <= _LABELLED_ROWS
    rows = rows if is_few else rows.sort_values("estimate")
    step = max(1, len(rows) / 25)  # between the lines below the rows
    places = np.arange(len(rows), 0, -1)
    margin = special.ndtri((1 + level) / 2) * rows.std_error
    areas = (4 + 56 * (rows.std_error.min() / rows.std_error) ** 2) / (1 if is_few else 8)
    panel.hlines(places, rows.estimate - margin, rows.estimate + margin, color=GREY, linewidth=1)
    panel.scatter(rows.estimate, places, areas, color=PALETTE[0], marker="s", zorder=3)

    mean, new = pooled.loc["mean"], pooled.loc["prediction"]
    corners = [mean.lower, mean.estimate, mean.upper, mean.estimate]
    panel.fill(corners, step * np.array([-0.5, -0.15, -0.5, -0.85]), color=PALETTE[1])
    panel.hlines(-1.5 * step, new.lower, new.upper, color=PALETTE[1], linewidth=2.5)
    guide(panel, 0, vertical=True)

    labelled = dict(zip(places, (plain(label, 36) for label in rows.index), strict=True))
    ticks = (labelled if is_few else {}) | {-0.5 * step: "Mean", -1.5 * step: "A new study"}
    panel.set_yticks(np.array(list(ticks)), list(ticks.values()), size="small")
    panel.set(xlabel=plain(name), ylim=(-2.3 * step, len(rows) + step))
    if ax is None and is_few:
        panel.figure.figure.set_figheight(max(3, 1.4 + 0.19 * len(rows)))
    return drawn_on([panel])
