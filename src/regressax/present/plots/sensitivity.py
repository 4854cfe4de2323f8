"""A Bayes factor and the tested estimates, along the scale of their prior."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker

from .canvas import GREY, PALETTE, drawn_on, guide, legend, looks, panels, plain

_FEW_POWERS = 3  # of ten, up to which the axis also has ticks at 3 and 30


def plot_sensitivity(table: pd.DataFrame, label: str, own_scale: float, ax: Any) -> Any:
    table = table.sort_values("scale", kind="stable")
    axes = factors, estimates = panels(2, ax, share=False)

    # The axis holds log10 of the factor, which itself may be too large for a float.
    rows = table.drop_duplicates("scale")
    powers = rows.log_bf10 / np.log(10)
    factors.plot(rows.scale, powers, color=PALETTE[0], marker="o", markersize=4)
    factors.axhspan(-np.log10(3), np.log10(3), color=GREY, alpha=0.15, linewidth=0)
    across = factors.get_yaxis_transform()
    factors.text(
        0.02,
        -np.log10(3),
        "inconclusive",
        color=GREY,
        fontsize="small",
        va="bottom",
        transform=across,
    )
    low, high = factors.get_ylim()
    factors.yaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    if high - low <= _FEW_POWERS:
        ticks = np.add.outer(np.arange(-4, 5), [0, np.log10(3)]).ravel()
        factors.set_yticks(ticks[(low <= ticks) & (ticks <= high)])
    factors.yaxis.set_major_formatter(
        lambda power, _: f"{10**power:g}" if abs(power) <= 4 else f"1e{power:.0f}"
    )
    factors.set_ylabel(plain(f"Bayes factor for {label}", 30))

    names, lines = list(dict.fromkeys(table.term)), []
    for name, look in zip(names, looks(len(names)), strict=True):
        own = table[table.term == name]
        lines += estimates.plot(own.scale, own.estimate, markersize=4, **look._asdict())
        estimates.fill_between(
            own.scale, own.lower, own.upper, color=look.color, alpha=0.15, linewidth=0
        )
    guide(estimates, 0)
    estimates.set_ylabel(plain(names[0], 30) if len(names) == 1 else "Estimate")

    for panel in axes:
        if table.scale.min() <= own_scale <= table.scale.max():
            guide(panel, own_scale, vertical=True)
        panel.set_xscale("log")
        is_narrow = table.scale.max() / table.scale.min() < 200
        panel.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter(ticker.NullFormatter())
        panel.set_xlabel("Scale of the prior")
    if len(names) > 1:
        legend(estimates, lines, names, "")
    return drawn_on(axes)
