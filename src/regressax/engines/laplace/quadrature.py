"""Adaptive Gauss-Hermite quadrature, as a correction to Laplace's approximation.

Laplace's method takes the log density l for its quadratic at the mode. One level's effects are then
b + J x for a standard normal x, where J = T L^-T and L L' = T'AT + I in that level's own rows. They
move a row's predictors by d_j = z_j'J x, and the quadratic misses

    remainder = l(eta + d) - l(eta) - sum of l_j d_j - sum of l_jk d_j d_k / 2.

So the level's log likelihood is Laplace's plus C = log E exp(sum of its rows' remainders), which
a rule of nodes x and weights gives (Liu and Pierce, 1994; Pinheiro and Chao, 2006). With one
grouping factor that is exact in the limit. With several, each level is integrated given the modes
of the other factors, which leaves out only what two factors' errors share.

With E* the mean over the nodes as the rows reweight them, and e_j the remainder's slope in d_j,

    dC / d eta_j = E*[l_j(eta + d) - l_j - sum of l_jk d_k - sum of l_jkm d_k d_m / 2],
    P = dC / dJ = the sum of z_j E*[e_j x'].

J moves with T, and with A through the Cholesky factor. For N, the upper triangle of J'P with its
diagonal halved and then made symmetric, dC = tr(L^-1 P'dT) - tr(L^-T N L^-1 d(T'AT)).
"""

import operator
from collections.abc import Iterator
from functools import cache, reduce
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import special

from regressax.arrays import Array, Numeric
from regressax.engines.penalised.algebra import inverse_roots
from regressax.engines.penalised.layout import Segment
from regressax.families import Partials
from regressax.model.model import Etas, Model
from regressax.model.rows import Rows

from .criterion import LaplaceProblem, Linearised, moving_part

MAX_NODES = 3**8
_CHUNK_CELLS = 2**16


class QuadratureRule(NamedTuple):
    """For the levels of one factor."""

    segment: Segment
    nodes: Array
    """(count, effects)."""
    log_weights: Array
    order: Array
    """The rows, level by level."""

    @classmethod
    def of(
        cls, problem: LaplaceProblem, segment: Segment, points: int, varying: Array
    ) -> "QuadratureRule":
        """With this many points for each of the `varying` columns of T, and one for the others."""
        grid, log_weights = _product_rule(points, int(varying.sum()))
        nodes = np.zeros((len(grid), segment.width))
        nodes[:, varying] = grid
        order = np.argsort(problem.rows.codes[segment.factor], kind="stable")
        return cls(segment, nodes, log_weights, order)


@cache
def _product_rule(points: int, dimensions: int) -> tuple[Array, Array]:
    nodes, weights = special.roots_hermitenorm(points)
    grid = np.array(list(product(nodes, repeat=dimensions))).reshape(points**dimensions, dimensions)
    log_weights = reduce(np.add.outer, [np.log(weights / weights.sum())] * dimensions, np.zeros(1))
    return grid, log_weights.ravel()


class Correction(NamedTuple):
    """What quadrature adds to the criterion, which is -2 C, with its slopes."""

    value: float
    in_etas: Array
    """(arguments, n)."""
    in_root: Array

    def plus(self, other: "Correction") -> "Correction":
        return Correction(*map(operator.add, self, other))


def correction(
    problem: LaplaceProblem, mode: Linearised, partials: Partials, rule: QuadratureRule
) -> Correction:
    """`partials` are those of `gradient_partials`."""
    model, rows, columns = problem.model, problem.rows, rule.segment.columns
    root = mode.trial.root[columns, columns]
    value, in_etas = 0.0, np.zeros((len(model.arguments), len(rows.y)))
    in_root = np.zeros_like(mode.trial.root)
    for chosen in _whole_levels(rows.codes[rule.segment.factor], rule):
        pairs = zip(mode.trial.etas, model.predictors, strict=True)
        etas = [eta[chosen] if predictor.has_formula else eta for eta, predictor in pairs]
        own = {index: values[chosen] for index, values in partials.items()}
        found = _of_levels(model, rows.part(chosen), etas, own, root, rule)
        value += found.value
        in_etas[:, chosen] = found.in_etas
        in_root[columns, columns] += found.in_root
    return Correction(value, in_etas, in_root)


def _whole_levels(codes: Array, rule: QuadratureRule) -> Iterator[Array]:
    """The rows in chunks that stay in the processor's cache, and split no level."""
    ordered = codes[rule.order]
    starts = np.searchsorted(ordered, ordered[:: max(_CHUNK_CELLS // len(rule.nodes), 1)])
    return (rule.order[a:b] for a, b in pairwise([*np.unique(starts), len(codes)]))


def _of_levels(
    model: Model, rows: Rows, etas: Etas, partials: Partials, root: Array, rule: QuadratureRule
) -> Correction:
    """For rows in order of their level. An array over the nodes has them first, and then rows."""
    grouped, factor, x = model.grouped, rule.segment.factor, rule.nodes
    pairs = list(product(grouped, grouped))
    _, starts, level = np.unique(rows.codes[factor], return_index=True, return_inverse=True)
    z = {j: model.group_columns(rows, j)[factor].T for j in grouped}

    def outer_sums(left: Array, right: Array) -> Array:
        return np.add.reduceat(left[:, :, None] * right[:, None, :], starts)

    a: Numeric = sum(outer_sums(-partials[j, k][:, None] * z[j], z[k]) for j, k in pairs)
    whitener = inverse_roots(root.T @ a @ root + np.eye(len(root)))  # L^-1
    spread = root @ whitener.mT  # J
    loadings = {j: np.einsum("nq,nqr->nr", z[j], spread[level]) for j in grouped}
    d = {j: x @ loadings[j].T for j in grouped}
    at_nodes = [eta + d[j] if j in d else eta for j, eta in enumerate(etas)]

    linear = {j: partials[j,] + sum(partials[j, k] * d[k] for k in grouped) for j in grouped}
    quadratic = sum((partials[j,] + linear[j]) * d[j] for j in grouped) / 2
    remainders = moving_part(model, rows, at_nodes) - moving_part(model, rows, etas) - quadratic
    remainders[np.isnan(remainders)] = -np.inf  # beyond a bounded link's range
    by_node = np.add.reduceat(remainders, starts, axis=1) + rule.log_weights[:, None]
    by_level = special.logsumexp(by_node, axis=0)
    shares = np.exp(by_node - by_level)[:, level]

    # A node too far out to have any share may have an infinite slope.
    slopes = model.partials(rows, at_nodes, product(model.arguments))
    shared = {j: np.where(shares > 0, shares * slopes[j,], 0) for j in model.arguments}
    pulls = sum(outer_sums(z[j], (shared[j] - shares * linear[j]).T @ x) for j in grouped)  # P
    upper = np.triu(spread.mT @ pulls) * (1 - np.eye(len(root)) / 2)
    n = (upper + upper.mT) / 2
    in_root = pulls @ whitener - 2 * a @ spread @ n @ whitener

    means = {k: (shares * d[k]).sum(axis=0) for k in grouped}
    second = {
        (k, m): np.einsum("nq,nqr,nr->n", loadings[k], n[level], loadings[m])
        - (shares * d[k] * d[m]).sum(axis=0) / 2
        for k, m in pairs
    }
    in_etas = [
        shared[j].sum(axis=0)
        - partials[j,]
        - sum(partials[j, k] * means[k] for k in grouped)
        + sum(partials[j, k, m] * second[k, m] for k, m in pairs)
        for j in model.arguments
    ]
    return Correction(-2 * by_level.sum(), -2 * np.array(in_etas), -2 * in_root.sum(axis=0))
