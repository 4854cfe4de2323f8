"""What all plots share: axes, colours, and labels that stay text."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from regressax.arrays import Array
from regressax.effects.grids.predictors import show
from regressax.errors import RegressaxError

# Okabe and Ito's palette, which stays distinct under the common forms of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#666666"
_MARKERS = "os^DvPX"
_DASHES = (
    "-",
    (0, (4, 1.5)),
    (0, (1, 1.2)),
    (0, (5, 1.2, 1, 1.2)),
    (0, (8, 2)),
    (0, (3, 1, 1, 1, 1, 1)),
)
_MAX_PANELS = 36
_FEW_POINTS = 12
_LEGEND_ROWS = 14
_OURS = "regressax"


class Look(NamedTuple):
    """What tells one group from another, also without colour."""

    color: Any
    linestyle: Any = "-"
    marker: str = "o"


def plain(text: object, wrap: int = 70) -> str:
    """Text that matplotlib will not read as mathematics."""
    lines = textwrap.wrap(str(text), wrap, break_long_words=False, break_on_hyphens=False)
    broken = (line.replace(":", ":\n") if len(line) > wrap else line for line in lines)
    return "\n".join(broken).replace("$", r"\$")


def caption_of(cell: Mapping[Any, Any]) -> str:
    bare = ("contrast", "hypothesis", "term", "of")
    return ", ".join(show(v) if name in bare else f"{name} = {show(v)}" for name, v in cell.items())


def add_caption(axes: Sequence[Axes], text: str, is_own_figure: bool) -> None:
    style = {"fontsize": "small", "color": GREY}
    if text and len(axes) == 1:
        axes[0].set_title(plain(text, 76 if is_own_figure else 40), style, loc="right")
    elif text and is_own_figure:
        axes[0].figure.supxlabel(plain(text, 100), x=0.99, ha="right", **style)


def colours(count: int, ordered: bool = False) -> list[Any]:
    if count <= len(PALETTE) and not (ordered and count > 1):
        return list(PALETTE[:count])
    return list(plt.colormaps["viridis"](np.linspace(0, 0.8, count)))


def looks(count: int, ordered: bool = False) -> list[Look]:
    each = zip(colours(count, ordered), cycle(_DASHES), cycle(_MARKERS))
    return [Look(*look) for look in each]


def scatter(panel: Axes, x: Array, y: Array, colour: Any = PALETTE[0], marker: str = "o") -> None:
    """Data, behind all else. They are a tint, so that even a solid mass is paler than a line."""
    crowd = max(len(x), 1) / 300
    paleness = 0.3 if len(x) <= _FEW_POINTS else 0.55
    tint = paleness + (1 - paleness) * np.array(to_rgb(colour))
    panel.scatter(
        x,
        y,
        s=float(np.clip(14 / crowd**0.3, 4, 22)),
        color=tint,
        marker=marker,
        alpha=float(np.clip(0.7 / crowd**0.4, 0.15, 0.9)),
        linewidths=0,
        zorder=0.5,
        rasterized=len(x) > 2000,
    )


def guide(panel: Axes, value: float, vertical: bool = False) -> None:
    """A line to compare with, such as zero."""
    draw = panel.axvline if vertical else panel.axhline
    draw(value, color=GREY, linewidth=0.8, linestyle="--", zorder=0.8)


def panels(
    count: int, ax: Any, size: tuple[float, float] = (6, 4), columns: int = 3, share: bool = True
) -> list[Axes]:
    """The caller's axes, or those of a new figure."""
    if ax is not None:
        axes = list(np.ravel(ax))
        if not all(isinstance(one, Axes) for one in axes):
            raise RegressaxError(
                f"`ax` takes matplotlib Axes, not {ax!r}. Pass other options by keyword, as in "
                ".plot_ranef(group='speaker') or .plot_coefficients(terms=['x'])."
            )
        if len(axes) < count:
            raise RegressaxError(f"This plot has {count} panels, so `ax` must hold that many Axes.")
        return axes[:count]
    if count > _MAX_PANELS:
        raise RegressaxError(f"{count} panels are too many to read. Choose fewer values or terms.")
    columns = 2 if count == 4 else min(count, columns)
    rows = math.ceil(count / columns)
    width, height = size if count == 1 else (3.4 * columns + 0.8, 3.0 * rows + 0.4)
    figure = plt.figure(figsize=(width, height), layout="constrained")
    figure.set_gid(_OURS)
    axes = []
    for i in range(count):
        first = axes[0] if axes and share else None
        axes.append(figure.add_subplot(rows, columns, i + 1, sharex=first, sharey=first))
        axes[-1].spines[["top", "right"]].set_visible(False)
        axes[-1].locator_params(axis="x", nbins="auto" if count == 1 else 5)
    return axes


def drawn_on(axes: Sequence[Axes]) -> Any:
    """What a plot returns: its Axes, or an array of them."""
    return axes[0] if len(axes) == 1 else np.array(axes)


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[object], title: object) -> None:
    """To the right of the axes, where it covers nothing."""
    # The labels are set afterwards, as matplotlib may drop one that starts with an underscore.
    box = ax.legend(
        handles,
        ["-"] * len(labels),
        title=plain(title, 24),
        frameon=False,
        alignment="left",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        handlelength=3,
        ncols=math.ceil(len(labels) / _LEGEND_ROWS),
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(plain(label, 24))

    figure, width = ax.figure.figure, box.get_window_extent().width
    if figure.get_gid() == _OURS:
        spec = ax.get_subplotspec()
        rows = spec.get_gridspec().nrows if spec else 1
        figure.set_figwidth(figure.get_figwidth() + width / figure.dpi / rows)
    elif figure.get_layout_engine() is None:  # nothing else would make room
        place = ax.get_position()
        share = max(1 - width / ax.bbox.width, 0.4)
        ax.set_position(place.shrunk(share, 1))
        ax.set_in_layout(True)  # which set_position turns off
