"""How far an approximation's optimum lies from the exact one, and the quadrature that closes that.

At an optimum with Hessian H, a finer rule's gradient g puts its own optimum H^-1 g away. That shift
is measured in standard errors, whose covariance is 2 H^-1.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regressax.arrays import Array
from regressax.engines.newton import Optimum
from regressax.engines.penalised.algebra import inverse_roots
from regressax.engines.penalised.axes import curved_root
from regressax.engines.penalised.covariance import free_entries
from regressax.engines.penalised.products import sum_products
from regressax.engines.penalised.system import eliminate

from .objective import LaplaceState
from .quadrature import MAX_NODES, QuadratureRule

LADDER = (1, 3, 5, 9, 15, 25, 45, 75, 125)
"""The numbers of points that are tried."""
MAX_POINTS = LADDER[-1]

_PROBE, _PROBE_NODES = 5, 125
"""Three points miss a part of the leading error, so Laplace is judged by five where it can be."""
_FLAT = 1e-3


def dimensions(point: LaplaceState) -> list[int]:
    """For each factor, in how many directions its effects vary."""
    segments = point.objective.problem.layout.by_factor
    return [int(np.count_nonzero(point.covariance.lengths[one.columns])) for one in segments]


def rules_at(point: LaplaceState, points: Sequence[int]) -> tuple[QuadratureRule, ...]:
    """Given the number of points for each factor."""
    problem, varying = point.objective.problem, point.covariance.lengths > 0
    return tuple(
        QuadratureRule.of(problem, segment, count, varying[segment.columns])
        for segment, count in zip(problem.layout.by_factor, points, strict=True)
        if count > 1
    )


def affordable(points: int, dimensions: int) -> int:
    """This many points, or as many as the limit on nodes allows."""
    return next(n for n in range(points, 0, -1) if n**dimensions <= MAX_NODES)


def finer(points: int, dimensions: int) -> int:
    """The next rule by which to judge this one, or itself at the limit on nodes."""
    allowed = [n for n in LADDER if n > points and n**dimensions <= MAX_NODES]
    if points == 1 and _PROBE**dimensions <= _PROBE_NODES:
        return _PROBE
    return min(allowed, default=points)


def shift(optimum: Optimum[LaplaceState], points: Sequence[int]) -> float:
    """In standard errors, of any combination of the coefficients or of any one spread."""
    point = optimum.point
    other = replace(point.objective, rules=rules_at(point, points))
    gradient = replace(point, objective=other).gradient - point.gradient
    root = curved_root(optimum.hessian, _FLAT)
    covariance = 2 * root @ root.T
    change = covariance @ gradient / 2

    rows, columns = free_entries(other.problem.layout.blocks)
    spreads = np.flatnonzero(rows == columns)[:, None]
    sets = [np.arange(len(rows), len(change)), *spreads]
    return max(_in_errors(change[chosen], covariance[np.ix_(chosen, chosen)]) for chosen in sets)


def overlap(point: LaplaceState) -> float:
    """The share of Laplace's error that integrating each factor by itself gets wrong.

    To first order the error is a sum of W v^2 over the rows, where v is the variance of a row's
    predictor given the data. Factor by factor, v^2 is taken for a sum of squares, one for each.
    """
    problem, mode = point.objective.problem, point.mode
    model, rows = problem.model, problem.rows
    # A variance of zero may itself be the error, so each is given some.
    axes, lengths, errors, _ = point.covariance
    roots = axes * np.maximum(lengths, errors / 2)
    system = eliminate(problem.layout, mode.system.gram, roots)
    whole = apart = 0.0
    for j in model.grouped:
        weight, z = np.abs(mode.partials[j, j]), model.group_columns(rows, j)
        whole += weight @ system.row_variances(rows.codes, z) ** 2
        for segment in problem.layout.segments:
            codes, root = rows.codes[segment.factor], roots[segment.columns, segment.columns]
            c = root.T @ z[segment.factor]
            whitener = inverse_roots(
                sum_products(codes, segment.slots, weight * c, c) + np.eye(len(c))
            )
            apart += weight @ np.sum(np.einsum("nqr,rn->qn", whitener[codes], c) ** 2, axis=0) ** 2
    return abs(whole / apart - 1)


def _in_errors(change: Array, covariance: Array) -> float:
    return float(np.sqrt(abs(change @ np.linalg.pinv(covariance, hermitian=True) @ change)))
