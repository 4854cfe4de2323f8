"""What all plots share: axes, colours, and labels that stay text."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from regressax.errors import RegressaxError

# Okabe and Ito's palette, which stays distinct under the common forms of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#666666"
_MAX_PANELS = 36


def plain(text: object, wrap: int = 70) -> str:
    """Text that matplotlib will not read as mathematics."""
    lines = textwrap.wrap(str(text), wrap, break_long_words=False, break_on_hyphens=False)
    broken = (line.replace(":", ":\n") if len(line) > wrap else line for line in lines)
    return "\n".join(broken).replace("$", r"\$")


def colours(count: int, ordered: bool = False) -> list[Any]:
    if count <= len(PALETTE) and not (ordered and count > 1):
        return list(PALETTE[:count])
    return list(plt.colormaps["viridis"](np.linspace(0, 0.8, count)))


def panels(
    count: int, ax: Any, size: tuple[float, float] = (6, 4), columns: int = 3, share: bool = True
) -> list[Axes]:
    """The caller's axes, or those of a new figure."""
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) < count or not all(isinstance(one, Axes) for one in axes):
            raise RegressaxError(f"This plot has {count} panels, so `ax` must hold that many Axes.")
        return axes[:count]
    if count > _MAX_PANELS:
        raise RegressaxError(f"{count} panels are too many to read. Choose fewer values or terms.")
    columns = 2 if count == 4 else min(count, columns)
    rows = math.ceil(count / columns)
    width, height = size if count == 1 else (3.4 * columns + 0.8, 3.0 * rows + 0.4)
    figure = plt.figure(figsize=(width, height), layout="constrained")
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
    # The labels are set afterwards, as matplotlib may drop one that starts with an underscore.
    box = ax.legend(
        handles, ["-"] * len(labels), title=plain(title, 24), frameon=False, alignment="left"
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(plain(label, 40))
