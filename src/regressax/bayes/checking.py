"""Hand draws to ArviZ: as a DataTree, for leave-one-out, and for comparing models."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from regressax import progress
from regressax.arrays import Array
from regressax.errors import RegressaxError, check_count, silenced, warn
from regressax.runtime import resolve_seed
from regressax.words import counted, listing

from .chains import Chains

MAX_CELLS = 5 * 10**8
_BLOCK_CELLS = 2**23


def thinned(chains: Chains, ndraws: int | None) -> Array:
    """Parameters by at most `ndraws` draws, spread evenly over the chains."""
    total = chains.flat.shape[1]
    count = total if ndraws is None else min(check_count("ndraws", ndraws), total)
    return chains.flat[:, np.linspace(0, total - 1, count).round().astype(int)]


def add_noise(means: Array, sigma: Array, rows: pd.Index, seed: int) -> Array:
    """New observations. The rows join the seed, so that calls for other rows are independent."""
    labels = pd.util.hash_pandas_object(rows.to_flat_index().astype(str)).to_numpy()
    entropy = [resolve_seed(seed), zlib.crc32(labels.tobytes()), zlib.crc32(means[:, 0].tobytes())]
    return np.random.default_rng(entropy).normal(means, sigma)


def require_room(draws: int, rows: int) -> None:
    if draws * rows > MAX_CELLS:
        raise RegressaxError(
            f"{draws:,} draws for {rows:,} rows pass the limit of {MAX_CELLS:,} numbers. Ask for "
            "fewer draws or rows at a time, or for summaries with .predict()."
        )


def log_likelihood(chains: Chains, rows: slice = slice(None)) -> Array:
    """Chains by draws by complete rows."""
    design, b, sigma = chains.task.design, chains.values[..., :-1], chains.values[..., -1:]
    target = design.frame.target[rows]
    require_room(sigma.size, len(target))
    values = {label: value[rows] for label, value in design.frame.values.items()}
    z = (target - b @ design.recipe.build_columns(values, len(target))) / sigma
    return np.asarray(-(z**2) / 2 - np.log(sigma * np.sqrt(2 * np.pi)))


def data_tree(chains: Chains, **groups: Mapping[str, Array]) -> Any:
    """Coefficients share one variable, `b`, as a variable's name could not hold theirs."""
    from arviz_base import from_dict

    parameters = {"b": chains.values[..., :-1].copy(), "sigma": chains.values[..., -1].copy()}
    stats = {"sample_stats": {k: v.copy() for k, v in chains.stats.items()}} if chains.stats else {}
    return from_dict(
        {"posterior": parameters, **stats, **groups},
        sample_dims=["chain", "draw"],
        coords={"coefficient": chains.task.names[:-1]},
        dims={"b": ["coefficient"], "y": ["row"]},
        check_conventions=False,
    )


def loo(chains: Chains) -> Any:
    """ArviZ's Pareto-smoothed leave-one-out, a block of rows at a time."""
    import xarray as xr
    from arviz_stats.base import array_stats

    if chains.task.settings.prior_only:
        raise RegressaxError("Leave-one-out needs a posterior. Refit without sample_prior='only'.")
    design, total = chains.task.design, chains.flat.shape[1]
    if total < 100:
        raise RegressaxError("Leave-one-out needs at least 100 draws. Refit with more.")
    n, step = len(design.frame.y), max(2, _BLOCK_CELLS // total)
    with silenced():
        sizes = array_stats.ess(np.moveaxis(chains.values, -1, 0), method="mean")
    efficiency = float(np.mean(sizes)) / total
    parts = []
    with progress.bar("Leaving out each row", n, "row") as bar:
        for start in range(0, n, step):
            densities = log_likelihood(chains, slice(start, start + step)).reshape(total, -1).T
            parts.append(_leave_out(densities, efficiency))
            bar.update(len(densities))

    rows = {"row": design.index.to_flat_index().to_numpy()}
    elpd, k, fitted = (xr.DataArray(values, rows, ["row"]) for values in np.hstack(parts))
    blank = _blank_result(total)
    return replace(
        blank,
        elpd=float(elpd.sum()),
        se=_error_of_sum(elpd.to_numpy()),
        p=float((fitted - elpd).sum()),
        n_data_points=n,
        warning=bool((k > blank.good_k).any()),
        elpd_i=elpd,
        pareto_k=k,
        log_weights=None,
    )


def _leave_out(densities: Array, efficiency: float) -> Array:
    """From rows by draws: each row's log density when left out, Pareto k, and when fitted."""
    from arviz_stats.base import array_stats

    even = -np.log(densities.shape[1])
    log_weights, k = np.full(densities.shape, even), np.zeros(len(densities))
    if (varies := np.ptp(densities, axis=1) > 1e-9).any():
        log_weights[varies], k[varies] = array_stats.psislw(densities[varies], efficiency)
    fitted = special.logsumexp(densities + even, axis=1)
    return np.array([special.logsumexp(densities + log_weights, axis=1), k, fitted])


def _blank_result(draws: int) -> Any:
    """ArviZ's kind of result, whose class and fields differ between its versions."""
    import arviz_stats
    from arviz_base import from_dict

    densities = np.multiply.outer(special.ndtri(np.linspace(0.001, 0.999, draws))[None], [0.1, 0.2])
    tree = from_dict({"log_likelihood": {"y": densities}}, sample_dims=["chain", "draw"])
    with silenced():
        return arviz_stats.loo(tree, pointwise=True, reff=1.0)


def _error_of_sum(pointwise: Array) -> float:
    return float(np.sqrt(len(pointwise)) * pointwise.std(ddof=1)) if len(pointwise) > 1 else np.nan


def warn_of_influence(result: Any, index: pd.Index) -> None:
    if len(rows := index[(result.pareto_k > result.good_k).to_numpy()]):
        warn(
            f"Pareto k is above {result.good_k:.2g} for {counted(len(rows), 'row')} "
            f"({listing(rows)}). They sway the fit too much for this estimate to be reliable; "
            "look at them, or compare by lm's .cross_validate()."
        )


def compare(results: Mapping[str, Any]) -> pd.DataFrame:
    """ArviZ's ranking and stacking weights, beside the totals before it rounds them."""
    import arviz_stats
    from arviz_base import rc_context

    # The fits share their rows, whatever each one's data called them.
    unlabelled = {
        name: replace(own, elpd_i=own.elpd_i.assign_coords(row=range(own.n_data_points)))
        for name, own in results.items()
    }
    with rc_context({"stats.round_to": "none"}):
        weights = arviz_stats.compare(unlabelled)["weight"]
    best = results[weights.index[0]].elpd_i.to_numpy()
    rows = []
    for rank, (name, weight) in enumerate(weights.items()):
        own = results[name]
        gaps = own.elpd_i.to_numpy() - best
        rows.append(
            (
                rank,
                own.elpd,
                own.se,
                own.p,
                gaps.sum(),
                _error_of_sum(gaps),
                weight,
                own.warning,
            )
        )
    columns = ["rank", "elpd", "se", "p", "elpd_diff", "dse", "weight", "warning"]
    return pd.DataFrame(rows, weights.index.rename("model"), columns)
