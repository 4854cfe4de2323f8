"""ArviZ's plots of a posterior, on our axes and with our names."""

from collections.abc import Sequence
from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from arviz_base import from_dict

from regressax.arrays import Array
from regressax.bayes.results.chains import Chains

from .canvas import PALETTE, drawn_on, panels, plain


def plot_collection(data: xr.Dataset, axes: Sequence[Any], **aesthetics: Any) -> Any:
    """A PlotCollection that draws each variable on one of the axes."""
    plots = xr.Dataset(
        {name: np.array(axis, dtype=object) for name, axis in zip(data, axes, strict=True)}
    )
    viz = xr.DataTree.from_dict(
        {"/": xr.Dataset({"figure": np.array(axes[0].figure, dtype=object)}), "plot": plots}
    )
    return arviz_plots.PlotCollection(data, viz, backend="matplotlib", **aesthetics)


def plot_parameters(chains: Chains, chosen: Sequence[int], kind: str, level: float, ax: Any) -> Any:
    groups: dict[str, dict[str, Array]] = {
        "posterior": {f"p{j}": chains.values[..., j] for j in chosen}
    }
    if chains.stats:
        groups["sample_stats"] = {"diverging": chains.stats["diverging"]}
    tree = from_dict(groups)
    axes = panels(len(chosen), ax, share=False)
    data = tree.posterior.to_dataset()
    if kind == "trace":
        collection = plot_collection(data, axes, aes={"color": ["chain"]}, color=list(PALETTE))
        arviz_plots.plot_trace(
            tree, plot_collection=collection, visuals={"trace": {"linewidth": 0.5, "alpha": 0.7}}
        )
    else:
        arviz_plots.plot_dist(
            tree,
            plot_collection=plot_collection(data, axes, aes={}),
            kind="kde",
            point_estimate="mean",
            ci_kind="eti",
            ci_prob=level,
            visuals={"dist": {"color": PALETTE[0]}, "point_estimate_text": False},
        )
    for panel, j in zip(axes, chosen, strict=True):
        panel.set_title(plain(chains.problem.names[j], 30), fontsize="medium")
    return drawn_on(axes)
