"""Leave-one-out as ArviZ's result, and the comparison of fits by it."""

from collections.abc import Mapping
from contextlib import suppress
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
from regressax.bayes.evidence.left_out import log_predictive
from regressax.bayes.evidence.marginal import Marginals
from regressax.designs.lookup import RowGroups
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


def by_rows(marginals: Marginals, refits: int) -> Loo:
    """By smoothed importance sampling, and by a refit for each of a few rows where that fails."""
    chains, design = _posterior_of(marginals), marginals.chains.design
    efficiency = np.nan_to_num(chains.mixing.ess_bulk.mean() / chains.flat.shape[1], nan=1)
    parts = []
    with progress.bar("Leaving out each row", design.profile.rows, "row") as bar:
        for densities in log_densities(chains):
            parts.append(leave_out(densities, efficiency))
            bar.update(len(densities))

    (elpd, k, fitted), done = np.hstack(parts), []
    if len(high := np.flatnonzero(k > _good_k(chains))) <= refits:
        with progress.bar("Refitting without each influential row", len(high), "fit") as bar:
            for row in high:
                with suppress(RegressaxError):  # as when only this row tells of a flat coefficient
                    elpd[row], k[row] = log_predictive(marginals, np.arange(len(k)) == row), 0
                    done.append(row)
                bar.update()
    notes = [_scope(chains)]
    if done:
        rows = f"{counted(len(done), 'row')} ({listing(design.index[done])})"
        notes.insert(
            0, f"Pareto k was too high for {rows}, so the model was refitted without each."
        )
    return _result(
        chains, design.index.to_flat_index().to_numpy(), elpd, k, fitted, " ".join(notes).strip()
    )


def by_groups(marginals: Marginals, name: str, groups: RowGroups, refits: int) -> Loo:
    """By refits, as a group sways its own effects far too much for importance sampling."""
    chains, (codes, labels) = _posterior_of(marginals), groups
    if (codes[chains.design.frame.precision + 0 * codes > 0] < 0).any() or len(labels) < 2:
        raise RegressaxError(
            f"To be left out, {name} needs two levels or more, and one in every row."
        )
    count = min(len(labels), refits)
    folds, elpd = np.where(codes < 0, -1, codes % count), np.zeros(count)
    with progress.bar(f"Refitting without each {name}", count, "fit") as bar:
        for fold in range(count):
            try:
                elpd[fold] = log_predictive(marginals, folds == fold)
            except RegressaxError as error:
                raise RegressaxError(
                    f"There is no fit without {name} {labels[fold]!r}. {error}"
                ) from error
            bar.update()

    totals, start = np.zeros((count, chains.flat.shape[1])), 0
    for densities in log_densities(chains):
        totals += (np.arange(count)[:, None] == folds[start : start + len(densities)]) @ densities
        start += len(densities)
    fitted = special.logsumexp(totals, axis=1) - np.log(totals.shape[1])
    how = "each" if count == len(labels) else f"each of {count} sets of its {len(labels):,} levels"
    note = f"This scores the prediction of a new {name}, from a refit without {how}."
    names = np.array([", ".join(labels[fold::count]) for fold in range(count)], dtype=object)
    return _result(chains, names, elpd, np.zeros(count), fitted, note)


def _posterior_of(marginals: Marginals) -> Chains:
    if marginals.chains.problem.settings.prior_only:
        raise RegressaxError("Leave-one-out needs a posterior. Refit without sample_prior='only'.")
    if marginals.chains.flat.shape[1] < _FEWEST_DRAWS:
        raise RegressaxError(
            f"Leave-one-out needs at least {_FEWEST_DRAWS} draws. Refit with more."
        )
    return marginals.chains


def _good_k(chains: Chains) -> float:
    return float(min(1 - 1 / np.log10(chains.flat.shape[1]), 0.7))


def _result(chains: Chains, labels: Array, elpd: Array, k: Array, fitted: Array, note: str) -> Loo:
    """As in brms, what was refitted has a Pareto k of zero."""
    found = {
        "elpd": float(elpd.sum()),
        "se": _error_of_sum(elpd),
        "p": float((fitted - elpd).sum()),
        "n_samples": chains.flat.shape[1],
        "n_data_points": len(elpd),
        "warning": bool((k > _good_k(chains)).any()),
        "good_k": _good_k(chains),
        "elpd_i": xr.DataArray(elpd, {"row": labels}, ["row"]),
        "pareto_k": xr.DataArray(k, {"row": labels}, ["row"]),
        "note": note,
    }
    return Loo(**{field.name: getattr(_EXAMPLE, field.name) for field in fields(_EXAMPLE)} | found)


def _scope(chains: Chains) -> str:
    if not (names := [grouping.name for grouping in chains.design.recipe.groupings]):
        return ""
    return (
        f"This scores the prediction of a new row of a known group ({joined(names)}), whose other "
        f"rows stay in the fit. It does not score the prediction of a new group, as "
        f"group={names[0]!r} does."
    )


def _error_of_sum(pointwise: Array) -> float:
    return float(np.sqrt(len(pointwise)) * pointwise.std(ddof=1)) if len(pointwise) > 1 else np.nan


def warn_of_influence(result: Loo, refits: int) -> None:
    if rows := result.pareto_k.row[result.pareto_k > result.good_k].to_numpy().tolist():
        remedy = f" To refit without each, use .loo(refits={len(rows)})." * (len(rows) > refits)
        warn(
            f"Pareto k is above {result.good_k:.2g} for {counted(len(rows), 'row')} "
            f"({listing(rows)}). Such rows sway the fit too much for a reliable estimate. "
            f"Look at them: they may be outliers, or all that the fit knows of a level or group."
            + remedy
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
