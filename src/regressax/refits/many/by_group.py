"""One fit for each group of a table's rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from regressax import progress
from regressax.designs.data.data_frames import as_frame, locate
from regressax.designs.matrix import Design
from regressax.designs.prepare import prepare
from regressax.errors import RegressaxError, warn
from regressax.refits.batches import Batches
from regressax.words import counted

from .least_squares import LeastSquaresFits, SharedColumns, fit_groups

CHUNK_CELLS = 2**22


def fit_by(
    formula: str,
    data: Any,
    by: str | Sequence[str],
    contrasts: Any,
    weights: str | None,
    batches: Batches,
) -> tuple[Design, pd.DataFrame, LeastSquaresFits]:
    """The design of all rows, each group's key, and each group's fit."""
    frame = as_frame(data)
    names: list[Any] = list(by) if isinstance(by, list | tuple) else [by]
    if (
        not names
        or not all(isinstance(name, str) for name in names)
        or len(set(names)) < len(names)
    ):
        raise RegressaxError("`by` is the name of a column, or a list of different names.")
    grouped = frame[list(locate(names, list(frame.columns)).values())].set_axis(names, axis=1)
    grouped = grouped.reset_index(drop=True).groupby(names, observed=True)
    group = grouped.ngroup().fillna(-1).to_numpy(int)
    counts = grouped.size()
    if not len(counts):
        raise RegressaxError("No row belongs to a group. Check `by` for missing values.")
    if strays := int((group < 0).sum()):
        warn(f"Left out {counted(strays, 'row')} with a missing value in `by`.")
        frame, group = frame[group >= 0], group[group >= 0]

    design = prepare(formula, frame, contrasts, weights, spare=names)
    shared = SharedColumns.of(design)
    order, sizes = np.argsort(group, kind="stable"), counts.to_numpy()
    ends = np.cumsum(sizes)
    chunk = (ends - sizes) * (len(design.columns) + 2) // CHUNK_CELLS
    parts = []
    with progress.bar("Fitting", len(sizes), "group") as bar:
        for groups in np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(chunk)) + 1):
            rows = order[ends[groups[0]] - sizes[groups[0]] : ends[groups[-1]]]
            parts.append(fit_groups(shared, weights, design.table[rows], sizes[groups], batches))
            bar.update(len(groups))
    return design, counts.index.to_frame(index=False), LeastSquaresFits.join(parts)
