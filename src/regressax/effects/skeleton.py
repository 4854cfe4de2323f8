"""All the points of a posterior's curve, from a few of them.

Averaging over the fitted rows costs rows x draws for each point. But the draws of a curve are all
much alike, so the matrix of points by draws has a low numerical rank, and a few rows give all
the others: an interpolative decomposition (Cheng, Gimbutas, Martinsson and Rokhlin, 2005). It is
found on a pilot of the draws, and checked on others. A logistic curve of 100 points needs about 12.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from regressax.arrays import Array
from regressax.designs.matrix import Design
from regressax.families import Family
from regressax.inference.draws import Draws
from regressax.inference.fitted import DrawnEffects, Fitted
from regressax.parameters import Parameters

PILOT = 96
_HELD_OUT = 4  # every fourth
_RANK_TOLERANCE = 1e-9
_MOST_ERROR = 1e-7
"""Relative, and in any draw that was held out. A posterior's Monte Carlo error is about 1e-3."""


class Skeleton(NamedTuple):
    points: Array
    weights: Array
    """All the points by those."""


def find_skeleton(pilot: Array) -> Skeleton | None:
    """From points by outputs by draws. None if the draws that are held out do not bear it out."""
    sizes = np.sqrt(np.mean(pilot**2, axis=2, keepdims=True))
    if not (np.isfinite(sizes).all() and sizes.any(axis=(1, 2)).all()):
        return None
    is_held_out, scale = np.arange(pilot.shape[2]) % _HELD_OUT == 0, sizes.max(axis=1)
    fitted = pilot[..., ~is_held_out].reshape(len(pilot), -1) / scale
    r, order = scipy.linalg.qr(fitted.T, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(r.diagonal()) > _RANK_TOLERANCE * abs(r[0, 0]))
    weights = np.empty((len(pilot), rank))
    weights[order] = scipy.linalg.solve_triangular(r[:rank, :rank], r[:rank]).T
    found = Skeleton(order[:rank], weights * scale / scale[order[:rank]].T)

    others = pilot[..., is_held_out]
    errors = np.tensordot(found.weights, others[found.points], 1) - others
    return found if (np.abs(errors) <= _MOST_ERROR * sizes).all() else None


@dataclass(frozen=True, eq=False)
class Thinned:
    """A posterior with only some of its draws. It meets the `Fitted` protocol."""

    design: Design
    family: Family
    parameters: Parameters
    undetermined: Array
    group_effects: DrawnEffects | None

    @classmethod
    def of(cls, model: Fitted, count: int) -> "Thinned":
        total, effects = model.parameters.values.shape[1], model.group_effects
        chosen = np.linspace(0, total - 1, count).round().astype(int)
        parameters = replace(model.parameters, values=model.parameters.values[:, chosen])
        groupings = range(len(model.design.recipe.groupings))
        drawn = (
            DrawnEffects([effects.values(i)[..., chosen] for i in groupings]) if effects else None
        )
        return cls(model.design, model.family, parameters, model.undetermined, drawn)

    @property
    def uncertain(self) -> Draws:
        return Draws(self.parameters.values)

    @property
    def joint(self) -> Draws:
        return self.uncertain
