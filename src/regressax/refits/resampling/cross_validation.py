"""Out-of-sample prediction error: leaving out each row, or each of k folds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.errors import RegressaxError, check_count, warn
from regressax.frequentist.estimated import Estimated
from regressax.refits.batches import Batches
from regressax.runtime import resolve_seed
from regressax.words import counted

from . import kernels
from .sample import Sample


@dataclass(frozen=True, eq=False)
class HeldOut:
    rows: pd.DataFrame
    """Per row: its `fold`, and the `predicted` value and `error` from the fit without that."""
    weights: Array
    folds: int
    seed: int | None


def cross_validate(
    model: Estimated, folds: int | None, seed: int | None, batches: Batches
) -> HeldOut:
    sample, design = Sample.of(model), model.design
    n = len(sample.q)
    if folds is None:
        if design.cluster:
            raise RegressaxError(
                "Rows of a cluster predict each other. Pass `folds`, to keep them together."
            )
        fold = np.arange(n)
        errors = sample.residuals / sample.free / np.sqrt(sample.weights)
    else:
        cluster = design.frame.cluster
        unit = np.arange(n) if cluster is None else pd.factorize(cluster.codes[sample.used])[0]
        folds = check_count("folds", folds, 2, int(unit.max()) + 1)
        seed = resolve_seed(seed)
        fold = (np.random.default_rng(seed).permutation(unit.max() + 1) % folds)[unit]
        rows = sample.rows(seed, sample.residuals, fold)
        cells = max(len(rows.basis), rows.basis.shape[1] ** 2)
        results = batches.run(
            "Cross-validating", kernels.without_fold, rows, count=folds, cells=cells
        )
        coefficients, _ = sample.finish(results, lambda items: fold != items[:, None])
        solution = model.solution
        change = (coefficients - solution.coefficients)[:, solution.kept] @ solution.r.T
        errors = (sample.residuals - np.einsum("ij,ij->i", sample.q, change[fold])) / np.sqrt(
            sample.weights
        )

    if lost := int(np.isnan(errors).sum()):
        problem = (
            f"{counted(lost, 'row')} could not be predicted, because the fit without them is "
            "singular, as when they hold all of a level."
        )
        if lost == n:
            raise RegressaxError(f"{problem} Use more folds or fewer terms.")
        warn(f"{problem} The error is that of the other rows.")
    columns = {"fold": fold, "predicted": design.frame.y[sample.used] - errors, "error": errors}
    return HeldOut(
        pd.DataFrame(columns, design.index[sample.used]), sample.weights, int(fold.max()) + 1, seed
    )


def error_table(held: HeldOut) -> pd.DataFrame:
    """Mean errors, with standard errors that treat the rows as independent."""
    known = held.rows.error.notna().to_numpy()
    errors = held.rows.error.to_numpy()[known]
    share = held.weights[known] / held.weights[known].sum()
    table = {}
    for name, loss in {"mse": errors**2, "mae": np.abs(errors)}.items():
        mean = share @ loss
        table[name] = (
            mean,
            np.linalg.norm(share * (loss - mean)) * np.sqrt(len(loss) / max(len(loss) - 1, 1)),
        )
    rmse = np.sqrt(table["mse"][0])
    rows = [(rmse, table["mse"][1] / (2 * rmse)), *table.values()]
    return pd.DataFrame(rows, pd.Index(["rmse", *table], name="measure"), ["estimate", "std_error"])
