"""A function of several linear predictors, its mean over the population of groups, and its slope.

Among groups the linear predictors are normal, with means `m` and a covariance `S = L L'`, so

    E g = sum_i w_i g(m + L z_i)

on a product grid of Gauss and Hermite's points `z_i`. Along a predictor `x`, the slope of that is

    E[dg/deta] deta/dx + (the derivative of E g in the direction of the others' dm/dx and dS/dx).

The first part is exact. The second is a central difference.
"""

import math
from collections.abc import Callable, Mapping
from itertools import product

import numpy as np

from regressax.arrays import Array
from regressax.inference.uncertain import Curve, Uncertain
from regressax.parameters import MAIN

from .curves import normal_nodes

Key = str | tuple[str, str]
Inputs = Mapping[Key, Uncertain]
"""For some rows: linear predictors by name, and any covariances by pairs of names."""
CurveAt = Callable[[Mapping[str, Array]], Curve]
"""`g` as a curve of the main linear predictor, given the others."""

_NODES = {1: 48, 2: 20, 3: 10}  # for each dimension, by how many there are
_FEWEST_NODES = 6
_STEP = 1e-5


def expectation(curve_at: CurveAt, at: Inputs, slopes: Inputs | None = None) -> Uncertain:
    """`E g` or, given the slopes of those inputs that have any, its slope."""
    if slopes is None and len(at) == 1:
        return at[MAIN].apply(curve_at({}))
    keys = [MAIN, *(key for key in at if key != MAIN)]

    def function(*arrays: Array) -> Array:
        values = dict(zip(keys, arrays, strict=False))
        if slopes is None:
            return _mean(curve_at, values, order=0)
        return _slope(curve_at, values, dict(zip(slopes, arrays[len(keys) :], strict=True)))

    first, *others = (at[key] for key in keys)
    return first.apply_jointly(function, *others, *(slopes or {}).values())


def _mean(curve_at: CurveAt, values: Mapping[Key, Array], order: int) -> Array:
    centre = {key: array for key, array in values.items() if isinstance(key, str)}
    root = cholesky({key: array for key, array in values.items() if isinstance(key, tuple)})
    names = list(dict.fromkeys(name for name, _ in root))
    if not names:
        eta = centre.pop(MAIN)
        return curve_at(centre)(eta, order)
    total = np.zeros(())
    for points in product(normal_nodes(_NODES.get(len(names), _FEWEST_NODES)), repeat=len(names)):
        z, moved = dict(zip(names, (node for node, _ in points), strict=True)), dict(centre)
        for (name, along), loading in root.items():
            moved[name] = moved[name] + loading * z[along]
        eta = moved.pop(MAIN)
        total = total + math.prod(weight for _, weight in points) * curve_at(moved)(eta, order)
    return total


def _slope(curve_at: CurveAt, values: Mapping[Key, Array], slopes: Mapping[Key, Array]) -> Array:
    slope = _mean(curve_at, values, order=1) * slopes[MAIN]
    if not (others := {key: rise for key, rise in slopes.items() if key != MAIN}):
        return slope

    def size(key: Key) -> Array | float:
        """What a change is small beside: 1 on a link's scale, and a covariance's variances."""
        if isinstance(key, str):
            return 1.0
        scale = np.sqrt(np.abs(values[key[0], key[0]] * values[key[1], key[1]]))
        return np.where(scale > 0, scale, np.inf)

    speed = sum(np.abs(rise) / size(key) for key, rise in others.items())
    step = _STEP / np.where(speed > 0, speed, np.inf)
    up, down = (
        _mean(curve_at, {**values, **{k: values[k] + h * rise for k, rise in others.items()}}, 0)
        for h in (step, -step)
    )
    return slope + (up - down) * speed / (2 * _STEP)


def cholesky(covariances: Mapping[tuple[str, str], Array]) -> dict[tuple[str, str], Array]:
    """Of many small matrices at once, from their lower triangles by rows. They may be singular."""
    root: dict[tuple[str, str], Array] = {}
    for (a, b), covariance in covariances.items():
        earlier = [k for row, k in root if row == b and k != b]
        rest = covariance - sum(root[a, k] * root[b, k] for k in earlier)
        if a == b:
            root[a, b] = np.sqrt(np.maximum(rest, 0))
        else:
            root[a, b] = rest / np.where(root[b, b] > 0, root[b, b], np.inf)
    return root
