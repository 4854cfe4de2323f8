"""ArviZ's plots of a posterior, on our axes and with our names."""

from collections.abc import Sequence
from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from arviz_base import from_dict

from regressax.arrays import Array
from regressax.bayes.chains import Chains
from regressax.designs.matrix import require_response

from .canvas import PALETTE, drawn_on, legend, panels, plain


def _collection(data: xr.Dataset, axes: Sequence[Any], **aesthetics: Any) -> Any:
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
    tree, axes = from_dict(groups), panels(len(chosen), ax, share=False)
    data = tree.posterior.to_dataset()
    if kind == "trace":
        collection = _collection(data, axes, aes={"color": ["chain"]}, color=list(PALETTE))
        arviz_plots.plot_trace(
            tree, plot_collection=collection, visuals={"trace": {"linewidth": 0.5, "alpha": 0.7}}
        )
    else:
        arviz_plots.plot_dist(
            tree,
            plot_collection=_collection(data, axes, aes={}),
            kind="kde",
            point_estimate="mean",
            ci_kind="eti",
            ci_prob=level,
            visuals={"dist": {"color": PALETTE[0]}, "point_estimate_text": False},
        )
    for panel, j in zip(axes, chosen, strict=True):
        panel.set_title(plain(chains.task.names[j], 30), fontsize="medium")
    return drawn_on(axes)


def pp_check(chains: Chains, simulated: Array, kind: str, ax: Any) -> Any:
    design = chains.task.design
    groups = {
        "posterior_predictive": {"y": simulated[None]},
        "observed_data": {"y": design.frame.y},
    }
    tree, (panel,) = from_dict(groups, dims={"y": ["row"]}), panels(1, ax)
    data = tree.posterior_predictive.to_dataset().stack(sample=("chain", "draw"))
    before = len(panel.lines)
    arviz_plots.plot_ppc_dist(
        tree,
        kind=kind,
        num_samples=len(simulated),
        plot_collection=_collection(data, [panel], aes={"overlay_ppc": ["sample"]}),
        visuals={
            "predictive_dist": {"color": PALETTE[5]},
            "observed_dist": {"color": "black"},
            "title": False,
        },
    )
    source = "prior" if chains.task.settings.prior_only else "posterior"
    legend(
        panel,
        [panel.lines[-1], panel.lines[before]],
        ["Observed", f"Simulated from the {source}"],
        "",
    )
    panel.set_xlabel(plain(require_response(design.recipe.formula).text))
    return panel
