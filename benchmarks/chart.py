"""Draw a run's ratios."""

import matplotlib.pyplot as plt
import pandas as pd


def draw(rows: list[dict], path: str) -> None:
    table = pd.DataFrame(rows).dropna(subset="target")
    figure, ax = plt.subplots(figsize=(11, 1 + 0.24 * len(table)), layout="constrained")
    lines = range(len(table))
    bars = ax.barh(lines, table.ratio, color="#56B4E9")
    ax.plot(table.target, lines, "k|", markersize=11, markeredgewidth=2, label="Target")
    ends = table[["ratio", "target"]].max(axis=1)
    for bar, ratio, end in zip(bars, table.ratio, ends, strict=True):
        ax.text(
            end * 1.08,
            bar.get_center()[1],
            f"{ratio:.1f}x" if ratio < 9.95 else f"{ratio:.0f}x",
            va="center",
        )
    ax.set_yticks(lines, table.work + ": " + table.who)
    ax.set(
        xscale="log",
        xlim=(0.5, ends.max() * 2.5),
        ylim=(len(table) - 0.4, -0.6),
        xlabel="Times faster than the peer",
    )
    ax.xaxis.set_major_formatter("{x:g}")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(path, dpi=110)
