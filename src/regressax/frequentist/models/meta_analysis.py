"""Tests for a meta-analysis, which keep their level with few studies.

Knapp and Hartung (2003) multiply the coefficients' covariance by r'V^-1 r / (n - p), and refer
them to t on n - p degrees of freedom. Where a study has several rows, the part of an estimate's
variance that lies between studies has the degrees of freedom of the studies, the rest has those of
the rows within them, and Satterthwaite's rule combines the two.
"""

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.designs.matrix import Design
from regressax.engines.leastsq.solve import Solution
from regressax.engines.reml.fit import RemlFit
from regressax.frequentist.estimated import Estimated
from regressax.inference.covariance import Covariance
from regressax.inference.freedom import Fixed, Satterthwaite

_CONSTANT = 1e-10  # of a unit column's sum of squares


def knapp_hartung(found: RemlFit, design: Design, solution: Solution) -> Covariance:
    root = found.estimates.root * np.sqrt(found.state.rss / solution.df_residual)
    studies, constant = _constant_within_studies(design, solution)
    df_between = studies - constant.shape[1]
    df_within = solution.df_residual - df_between
    if not df_within or constant.shape[1] == solution.rank:
        return Covariance(root, Fixed(df_between))

    total = root @ root.T
    between = constant @ np.linalg.solve(constant.T @ np.linalg.solve(total, constant), constant.T)
    spread = np.diag([2 / df_between, 2 / df_within])
    return Covariance(root, Satterthwaite(total, np.array([between, total - between]), spread))


def _constant_within_studies(design: Design, solution: Solution) -> tuple[int, Array]:
    """The levels of the coarsest grouping factor, and the part of Q that is constant in each."""
    block = design.whole
    codes = min((group.codes for group in block.group_rows()), key=np.max)
    columns = pd.DataFrame(solution.project(block.columns, block.frame.y)[0].T)
    lengths = np.linalg.norm(columns, axis=0)
    within = (columns - columns.groupby(codes).transform("mean")).to_numpy() / lengths
    values, vectors = np.linalg.eigh(within.T @ within)
    return int(codes.max()) + 1, vectors[:, values < _CONSTANT] / lengths[:, None]


def cochrans_q(model: Estimated) -> dict[str, float]:
    """The test that the rows differ by no more than their errors, given the predictors."""
    q, df = model.solution.rss, model.solution.df_residual
    return {"q": q, "df_q": df, "p_q": float(special.chdtrc(df, q))}
