"""Residuals for responses that are not normal."""

import numpy as np
import pandas as pd
from scipy import special

from regressax.engines.glm.cases import working
from regressax.engines.leastsq.clusters import FULL_LEVERAGE
from regressax.inference.fitted import group_part

from .discrete import CaseReader, DiscreteModel

_EDGE = 1e-15


def augment(model: DiscreteModel, seed: int) -> pd.DataFrame:
    """Given the fitted group effects, if there are any.

    A quantile residual (Dunn and Smyth, 1996) is where a row's response falls among those that the
    model would simulate for it, as a normal score. Ties are broken at random, so if the model is
    right these are standard normal, however few values the response can take.
    """
    design, family = model.design, model.family
    design.require_rows()
    cases = CaseReader(family, model.solution).all_rows(design.whole)
    if (effects := model.group_effects) is not None:
        modes = [effects.values(i) for i in range(len(design.recipe.groupings))]
        cases = cases._replace(
            offset=cases.offset + group_part(modes, design.whole.group_rows())[:, 0]
        )
    response, (eta, own) = cases.response, cases.predictor(family, model.estimate)

    below = family.cdf(response._replace(y=response.y - 1), eta, own)
    share = np.random.default_rng(seed).uniform(size=len(eta))
    place = below + share * (family.cdf(response, eta, own) - below)
    quantile = special.ndtri(np.clip(place, _EDGE, 1 - _EDGE))
    columns = {"quantile_residual": np.where(design.frame.precision > 0, quantile, np.nan)}
    if design.outcome == "ordered":
        ranks = np.arange(1, len(design.recipe.outcomes) + 1)
        return pd.DataFrame({"fitted": ranks @ family.mean(eta, own)} | columns, design.index)

    rows = working(family, model.estimate, cases)
    fitted = family.mean(eta, own)
    pearson = rows.residuals * np.sqrt(rows.weights)
    with np.errstate(invalid="ignore"):
        residual = response.y / response.trials - fitted
    columns = {
        "fitted": fitted,
        "residual": residual,
        "pearson_residual": pearson,
        "deviance_residual": np.sign(rows.residuals) * np.sqrt(rows.deviances),
        **columns,
    }
    if effects is None:
        q = np.linalg.qr((cases.x * np.sqrt(rows.weights)).T).Q
        leverage = np.einsum("ij,ij->i", q, q)
        free = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
        columns |= {
            "leverage": leverage,
            "cooks_d": (pearson / free) ** 2 * leverage / len(cases.x),
        }
    return pd.DataFrame(columns, design.index)
