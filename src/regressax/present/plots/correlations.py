"""One correlation as a scatter plot, and several as a map."""

from typing import Any

import numpy as np

from regressax.effects.display.placement import sample_of
from regressax.frequentist.models.correlation import SYMBOLS
from regressax.present.prose import apa
from regressax.present.prose.correlations import Correlated

from .canvas import GREY, panels, plain, scatter

_MOST_NUMBERED = 15


def plot_correlations(found: Correlated, ax: Any) -> Any:
    symbol, names = SYMBOLS[found.method], [plain(name, 24) for name in found.values]
    if len(found.table) == 1:
        (panel,) = panels(1, ax, size=(5, 4.5))
        row = found.table.iloc[0]
        rows = found.values.dropna()
        scatter(panel, *rows.iloc[sample_of(len(rows))].to_numpy().T)
        caption = f"{found.title}: {symbol} = {apa.share(row.estimate)}, n = {row.n:,}"
        panel.set_title(plain(caption, 60), {"fontsize": "small", "color": GREY}, loc="right")
        panel.set(xlabel=names[0], ylabel=names[1])
        return panel

    side = min(3 + 0.45 * len(names), 16)
    (panel,) = panels(1, ax, size=(side + 1.2, side))
    below = np.where(np.tri(len(names), k=-1, dtype=bool), found.square("estimate"), np.nan)[
        1:, :-1
    ]
    image = panel.imshow(below, cmap="RdBu_r", vmin=-1, vmax=1)
    panel.set_xticks(range(len(below)), names[:-1], rotation=45, ha="right", rotation_mode="anchor")
    panel.set_yticks(range(len(below)), names[1:])
    panel.spines[:].set_visible(False)
    for i, j in np.argwhere(~np.isnan(below)).tolist() if len(names) <= _MOST_NUMBERED else ():
        colour = "white" if abs(below[i, j]) > 0.6 else "black"
        panel.text(j, i, apa.share(below[i, j]), ha="center", va="center", color=colour)
    panel.figure.colorbar(image, ax=panel, shrink=0.7, label=plain(found.title, 44))
    return panel
