"""The observed response beside responses simulated from a posterior, in all or by group."""

from collections.abc import Callable
from typing import Any

import arviz_plots
import numpy as np
import pandas as pd
from arviz_base import from_dict
from matplotlib.axes import Axes

from regressax.arrays import Array
from regressax.bayes.results.chains import Chains
from regressax.designs.lookup import RowGroups, find_groups
from regressax.designs.matrix import Design, require_response
from regressax.errors import RegressaxError, check_choice

from .canvas import GREY, PALETTE, drawn_on, legend, panels, plain
from .posterior import plot_collection

_MOST_PANELS = 12
_MOST_BARS = 30
_MOST_LABELS = 30
_FEWEST_FOR_A_DENSITY = 10
_ENDS = (0.05, 0.5, 0.95)
_STATISTICS: dict[str, tuple[str, Callable[[Array], Any]]] = {
    "mean": ("Mean", np.mean),
    "median": ("Median", np.median),
    "sd": ("Standard deviation", lambda y: np.std(y, ddof=1)),
    "min": ("Minimum", np.min),
    "max": ("Maximum", np.max),
    "zeros": ("Share of zeros", lambda y: np.mean(y == 0)),
    "ones": ("Share of ones", lambda y: np.mean(y == 1)),
}

Statistic = str | Callable[[Array], float]


def pp_check(
    chains: Chains,
    data: Any,
    observed: Array,
    simulated: Array,
    kind: str | None,
    group: str | None,
    stat: Statistic | None,
    ax: Any,
) -> Any:
    """`data` is what was fitted, if the fit still has it, and `simulated` is draws by rows."""
    design, everyone = chains.design, RowGroups(np.zeros(len(observed), int), [""])
    groups = everyone if group is None else find_groups(design, data, group)
    if stat is not None:
        if kind is not None:
            raise RegressaxError("`stat` is drawn as a histogram. Leave out `kind`.")
        return _statistic(chains, observed, simulated, stat, group, groups, ax)
    if kind is None:
        has_atoms = np.isin(simulated, (0, 1)).any()  # which a density would smear
        kind = "bars" if chains.family.discrete else "ecdf" if has_atoms else "kde"
        fewest = np.bincount(groups.codes[groups.codes >= 0]).min()
        if group and (len(groups.labels) > _MOST_PANELS or fewest < _FEWEST_FOR_A_DENSITY):
            kind = "means"
    check_choice("`kind`", kind, ["kde", "ecdf", "bars", "means"])
    if kind == "bars" and not chains.family.discrete:
        raise RegressaxError("Bars are for counts and categories. Use kind='kde' or 'ecdf'.")

    name = require_response(design.recipe.formula).text
    if chains.problem.settings.prior_only and (link := chains.family.median_link):
        # A prior spreads a skewed response over many powers of ten.
        observed, simulated = link.apply(observed), link.apply(np.clip(simulated, 1e-300, 1e300))
        name = f"{link.name}({name})"
    if kind == "means":
        axes = panels(1, ax)
        handles = _means(axes[0], observed, simulated, groups)
        axes[0].set(xlabel=plain(group or ""), ylabel=plain(f"Mean of {name}"))
    else:
        axes = panels(len(groups.labels), ax)
        for code, (panel, label) in enumerate(zip(axes, groups.labels, strict=True)):
            rows = groups.codes == code
            if kind == "bars":
                handles = _bars(panel, _bins(design, observed), observed[rows], simulated[:, rows])
            else:
                handles = _curves(panel, observed[rows], simulated[:, rows], kind)
            panel.set_xlabel(plain(name))
            if group:
                panel.set_title(plain(f"{group} = {label}", 30), fontsize="medium")
    source = "prior" if chains.problem.settings.prior_only else "posterior"
    interval = " (90%)" if kind in ("bars", "means") else ""
    legend(axes[-1], handles, ["Observed", f"Simulated from the {source}{interval}"], "")
    return drawn_on(axes)


def _statistic(
    chains: Chains,
    observed: Array,
    simulated: Array,
    stat: Statistic,
    group: str | None,
    groups: RowGroups,
    ax: Any,
) -> Any:
    """Its distribution over the simulated data sets, beside its observed value."""
    if not callable(stat):
        check_choice("`stat`", stat, _STATISTICS)
    label, measure = ("Statistic", stat) if callable(stat) else _STATISTICS[stat]
    name = require_response(chains.design.recipe.formula).text
    axes = panels(len(groups.labels), ax, share=False)
    for code, (panel, level) in enumerate(zip(axes, groups.labels, strict=True)):
        rows = groups.codes == code
        seen, *values = (float(measure(y[rows])) for y in [observed, *simulated])
        drawn = np.array(values)[np.isfinite(values)]
        bars = panel.hist(drawn, bins=min(30, len(np.unique(drawn)) or 1), color=PALETTE[5])[2]
        line = panel.axvline(seen, color="black", linewidth=2)
        share = f"{np.mean(drawn >= seen):.0%} of simulations are as high"
        title = f"{group} = {level}: {share}" if group else share
        panel.set_title(plain(title, 40), {"fontsize": "small", "color": GREY}, loc="right")
        panel.set(xlabel=plain(f"{label} of {name}"), ylabel="Data sets")
    source = "prior" if chains.problem.settings.prior_only else "posterior"
    legend(axes[-1], [line, bars], ["Observed", f"Simulated from the {source}"], "")
    return drawn_on(axes)


def _curves(panel: Axes, observed: Array, simulated: Array, kind: str) -> list[Any]:
    groups = {"posterior_predictive": {"y": simulated[None]}, "observed_data": {"y": observed}}
    tree, before = from_dict(groups, dims={"y": ["row"]}), len(panel.lines)
    data = tree.posterior_predictive.to_dataset().stack(sample=("chain", "draw"))
    arviz_plots.plot_ppc_dist(
        tree,
        kind=kind,
        num_samples=len(simulated),
        plot_collection=plot_collection(data, [panel], aes={"overlay_ppc": ["sample"]}),
        visuals={
            "predictive_dist": {"color": PALETTE[5]},
            "observed_dist": {"color": "black"},
            "title": False,
        },
    )
    return [panel.lines[-1], panel.lines[before]]


def _bins(design: Design, observed: Array) -> "pd.Series[str]":
    """Each bar's label, by the least value that it holds. The last holds all above it."""
    if outcomes := design.recipe.outcomes:
        return pd.Series(outcomes, design.outcome_numbers).sort_index()
    if (observed % 1).any():  # proportions
        return pd.Series({start: f"{start:.1f}+" for start in np.arange(10) / 10})
    top = max(int(observed.max()), 1)
    width = top // _MOST_BARS + 1
    starts = range(0, top + 1, width)
    labels = [f"{start}" if width == 1 else f"{start}-{start + width - 1}" for start in starts]
    if design.outcome != "binary" or design.recipe.formula.trials:
        labels[-1] = f"{starts[-1]}+"
    return pd.Series(labels, starts)


def _bars(panel: Axes, bins: "pd.Series[str]", observed: Array, simulated: Array) -> list[Any]:
    def counts(values: Array) -> Array:
        return np.bincount(np.searchsorted(bins.index, values, "right") - 1, minlength=len(bins))

    places = np.arange(len(bins))
    bars = panel.bar(places, counts(observed), color="#CCCCCC")
    intervals = _intervals(panel, places, np.array([counts(row) for row in simulated]))
    shown = places[::-1][:: len(bins) // 11 + 1]
    panel.set_xticks(shown, [plain(label, 12) for label in bins.iloc[shown]])
    panel.set_ylabel("Rows")
    return [bars, intervals]


def _means(panel: Axes, observed: Array, simulated: Array, groups: RowGroups) -> list[Any]:
    """Each group's mean, in the order of the observed ones."""
    known = groups.codes >= 0
    codes = groups.codes[known]
    seen, *drawn = (
        np.bincount(codes, row[known]) / np.bincount(codes) for row in [observed, *simulated]
    )
    order, places = np.argsort(seen), np.arange(len(seen))
    intervals = _intervals(panel, places, np.array(drawn)[:, order])
    (points,) = panel.plot(places, seen[order], "x", color="black", markersize=5, zorder=3)
    shown = order if len(order) <= _MOST_LABELS else order[:0]
    labels = [plain(groups.labels[code], 12) for code in shown]
    panel.set_xticks(places[: len(shown)], labels, rotation=90 if len("".join(labels)) > 50 else 0)
    return [points, intervals]


def _intervals(panel: Axes, places: Array, simulated: Array) -> Any:
    lower, middle, upper = np.quantile(simulated, _ENDS, axis=0)
    errors = [middle - lower, upper - middle]
    return panel.errorbar(places, middle, errors, fmt="o", markersize=3, color=PALETTE[0])
