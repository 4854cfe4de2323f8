"""Leave-one-out as ArviZ's result, and the comparison of fits by it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from arviz_base import from_dict, rc_context
from scipy import special

from regressax import progress
from regressax.arrays import Array
from regressax.errors import RegressaxError, silenced, warn
from regressax.words import counted, joined, listing

from .chains import Chains
from .pointwise import log_densities
from .psis import leave_out

_FEWEST_DRAWS = 100


def _example() -> Any:
    """A result of ArviZ's own, whose class and fields differ between its versions."""
    densities = np.multiply.outer(special.ndtri(np.linspace(0.01, 0.99, 400))[None], [0.1, 0.2])
    tree = from_dict({"log_likelihood": {"y": densities}}, sample_dims=["chain", "draw"])
    with silenced():
        return replace(arviz_stats.loo(tree, pointwise=True, reff=1.0), log_weights=None)


_EXAMPLE = _example()


@dataclass(repr=False, kw_only=True)
class Loo(type(_EXAMPLE)):  # type: ignore[misc]
    """ArviZ's result, which also says what was left out."""

    note: str = ""

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self.note}" if self.note else super().__str__()

    __repr__ = __str__


def loo(chains: Chains) -> Loo:
    if chains.task.settings.prior_only:
        raise RegressaxError("Leave-one-out needs a posterior. Refit without sample_prior='only'.")
    design, total = chains.design, chains.flat.shape[1]
    if total < _FEWEST_DRAWS:
        raise RegressaxError(
            f"Leave-one-out needs at least {_FEWEST_DRAWS} draws. Refit with more."
        )
    efficiency = np.nan_to_num(chains.mixing.ess_bulk.mean() / total, nan=1)
    parts = []
    with progress.bar("Leaving out each row", design.profile.rows, "row") as bar:
        for densities in log_densities(chains):
            parts.append(leave_out(densities, efficiency))
            bar.update(len(densities))

    rows = {"row": design.index.to_flat_index().to_numpy()}
    elpd, k, fitted = (xr.DataArray(values, rows, ["row"]) for values in np.hstack(parts))
    good_k = min(1 - 1 / np.log10(total), 0.7)
    found = {
        "elpd": float(elpd.sum()),
        "se": _error_of_sum(elpd.to_numpy()),
        "p": float((fitted - elpd).sum()),
        "n_samples": total,
        "n_data_points": len(elpd),
        "warning": bool((k > good_k).any()),
        "good_k": good_k,
        "elpd_i": elpd,
        "pareto_k": k,
        "note": _scope(chains),
    }
    return Loo(**{field.name: getattr(_EXAMPLE, field.name) for field in fields(_EXAMPLE)} | found)


def _scope(chains: Chains) -> str:
    if not (names := [grouping.name for grouping in chains.design.recipe.groupings]):
        return ""
    return (
        f"This scores the prediction of a new row of a known group ({joined(names)}), whose other "
        "rows stay in the fit. It does not score the prediction of a new group."
    )


def _error_of_sum(pointwise: Array) -> float:
    return float(np.sqrt(len(pointwise)) * pointwise.std(ddof=1)) if len(pointwise) > 1 else np.nan


def warn_of_influence(result: Loo, index: pd.Index) -> None:
    if len(rows := index[(result.pareto_k > result.good_k).to_numpy()]):
        warn(
            f"Pareto k is above {result.good_k:.2g} for {counted(len(rows), 'row')} "
            f"({listing(rows)}). Such rows sway the fit too much for a reliable estimate. "
            "Look at them: they may be outliers, or all that the fit knows of a level or group."
        )


def compare(results: Mapping[str, Any]) -> pd.DataFrame:
    """ArviZ's ranking and stacking weights, beside the totals before it rounds them."""
    # The fits share their rows, whatever each one's data called them.
    unlabelled = {
        name: replace(own, elpd_i=own.elpd_i.assign_coords(row=range(own.n_data_points)))
        for name, own in results.items()
    }
    with silenced(), rc_context({"stats.round_to": "none"}):
        weights = arviz_stats.compare(unlabelled)["weight"]
    best, rows = results[weights.index[0]].elpd_i.to_numpy(), []
    for rank, (name, weight) in enumerate(weights.items()):
        own = results[name]
        gaps = own.elpd_i.to_numpy() - best
        gap = gaps.sum(), _error_of_sum(gaps)
        rows.append((rank, own.elpd, own.se, own.p, *gap, weight, own.warning))
    columns = ["rank", "elpd", "se", "p", "elpd_diff", "dse", "weight", "warning"]
    return pd.DataFrame(rows, weights.index.rename("model"), columns)
