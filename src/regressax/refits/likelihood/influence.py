"""How far a mixed model's coefficients move when each level of a grouping factor is left out."""

from dataclasses import replace

import numpy as np
import pandas as pd

from regressax.errors import warn
from regressax.frequentist.estimated import Estimated
from regressax.refits.batches import Batches
from regressax.words import listing

from .analysis import Analysis
from .data_sets import on_one_design, spelt_out
from .refitter import Refitter


def leave_out_each(fit: Estimated, grouping: int, batches: Batches) -> pd.DataFrame:
    """Cook's distance, then each coefficient's fall in units of its error: its DFBETAS."""
    fit.design.require_rows()
    rows = spelt_out(fit.reader(fit.design.whole))
    group = fit.design.recipe.groupings[grouping]
    analysis, count = replace(Analysis.like(fit, fit.quadrature), tests=None), len(group.groups)
    refitter, parts = Refitter(analysis, batches, count), []
    for levels in np.split(np.arange(count), range(step := refitter.chunk_size(rows), count, step)):
        data = on_one_design(rows, np.tile(rows.y, (len(levels), 1)))
        weights = np.where(data.codes[grouping] == levels[:, None], 0, data.weights)
        parts.append(analysis.estimates(refitter.fit(data._replace(weights=weights))))

    tested = fit.uncertain.as_printed()
    kept = np.flatnonzero(tested.loadings.any(axis=1))
    scaled = (tested.value[:, None] - np.hstack(parts))[kept] / tested.std_error[kept, None]
    root = tested.loadings[kept] @ tested.covariance.root / tested.std_error[kept, None]
    distances = np.sum((np.linalg.pinv(root) @ scaled) ** 2, axis=0) / len(kept)
    index = pd.Index(group.groups.labels, name=group.name)
    if len(lost := index[np.isnan(distances)]):
        warn(f"Without {listing(lost)} the model has no fit, so some rows are NaN.")
    columns = ["cooks_d", *(fit.parameters.names[j] for j in kept)]
    return pd.DataFrame(np.vstack([distances, scaled]).T, index, columns)
