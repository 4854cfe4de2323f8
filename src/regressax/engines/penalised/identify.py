"""Whether the data can tell the variance parameters apart, and a first estimate of them.

The covariance of the weighted rows is linear in its parameters: the sum of s_a Z E_a Z', plus
sigma^2 I. They are identified if those matrices are independent once the fixed columns are
projected out. Their inner products decide that, and give the least-squares estimate of s (MINQUE).

Where group terms repeat each other, as in (1 + arm | s) with arm constant in s, many values of s
give the same covariance of the rows. The likelihood is flat between them, and any one serves.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, Numeric, namespace, spans
from regressax.model.rows import GroupingFactor, Refusal, block_sizes

from .algebra import CHUNK_CELLS, inverse_root, product
from .covariance import free_entries, level_forms
from .products import Products, Tally
from .traces import paired_traces

_DEPENDENT = 1e-11


class InnerProducts(NamedTuple):
    """Inner products of the matrices of the parameters, with the residual's last."""

    raw: Array
    projected: Array
    observed: Array
    """Their inner products with r r', where r is the least-squares residual."""


def unit_changes(blocks: tuple[int, ...]) -> Array:
    rows, columns = free_entries(blocks)
    changes = np.zeros((len(rows), sum(blocks), sum(blocks)))
    changes[np.arange(len(rows)), rows, columns] = 1
    return np.maximum(changes, changes.mT)


def _changes_by_factor(factors: Sequence[GroupingFactor]) -> list[Array]:
    every = unit_changes(block_sizes(factors))
    return [every[:, span, span] for span in spans(factor.width for factor in factors)]


def raw_moments(
    factors: Sequence[GroupingFactor], own: Sequence[Array], crossed: Sequence[Tally]
) -> Array:
    """tr(Z E_a Z' Z E_b Z'), from Z'Z."""
    changes = _changes_by_factor(factors)
    total: Array = np.sum(list(map(paired_traces, changes, own, changes, own)), axis=0)
    for (before, after), tally in zip(combinations(changes, 2), crossed, strict=True):
        half = paired_traces(before, tally.sums, after, tally.sums)
        total += half + half.T
    return total


def find_moments(factors: Sequence[GroupingFactor], products: Products, rows: int) -> InnerProducts:
    """The border of `products` is the fixed columns and the response."""
    changes = _changes_by_factor(factors)
    whitener = inverse_root(products.corner[:-1, :-1])
    fitted = whitener @ products.corner[:-1, -1]
    bases = [border[:, :, :-1] @ whitener.T for border in products.border]

    k = len(changes[0])
    raw, shared = np.zeros((k + 1, k + 1)), np.zeros((k + 1, k + 1))
    raw[:k, :k] = raw_moments(factors, products.own, products.crossed)
    observed = np.zeros(k + 1)
    forms = np.zeros((k, len(fitted), len(fitted)))
    for change, own, basis, border in zip(
        changes, products.own, bases, products.border, strict=True
    ):
        explained = product(basis, basis.mT)
        shared[:k, :k] += paired_traces(change, own, change, explained)
        raw[k, :k] += (change * own.sum(axis=0)).sum(axis=(1, 2))
        forms += level_forms(change, basis)
        residual = border[:, :, -1] - basis @ fitted
        observed[:k] += level_forms(change, residual[:, :, None])[:, 0, 0]
    pairs = combinations(range(len(factors)), 2)
    for (i, j), tally in zip(pairs, products.crossed, strict=True):
        step = CHUNK_CELLS // (bases[i][0].size + bases[j][0].size + 1) + 1
        for start in range(0, len(tally.keys), step):
            a, b = np.divmod(tally.keys[start : start + step], factors[j].levels)
            sums = tally.sums[start : start + step]
            explained = np.einsum("cip,cjp->cij", bases[i][a], bases[j][b])
            half = paired_traces(changes[i], sums, changes[j], explained)
            shared[:k, :k] += half + half.T

    # tr(P A P B) = tr(A B) - 2 tr(X'A B X) + tr(X'A X X'B X), for P = I - X X'.
    raw[:k, k], raw[k, k] = raw[k, :k], rows
    flat = np.concatenate([forms, np.eye(len(fitted))[None]]).reshape(k + 1, len(fitted) ** 2)
    shared[k] = shared[:, k] = flat @ flat[k]
    observed[k] = products.corner[-1, -1] - fitted @ fitted
    return InnerProducts(raw, raw - 2 * shared + flat @ flat.T, observed)


def check_counts(
    factors: Sequence[GroupingFactor], rows_per_level: Sequence[Array], has_residual: bool
) -> Refusal | None:
    for index, (factor, counts) in enumerate(zip(factors, rows_per_level, strict=True)):
        if np.count_nonzero(counts) < 2:
            return Refusal("one_level", index)
        for block, size in enumerate(factor.blocks):
            if has_residual and counts.max() <= size:
                return Refusal("few_rows", index, block)
    return None


def _units(blocks: tuple[int, ...], raw: Array) -> Array:
    """One for a whole block, so that a parameter with only rounding to its name stays small."""
    sizes = [size * (size + 1) // 2 for size in blocks]
    sizes += [1] * (len(raw) - sum(sizes))  # the residual's
    largest = np.repeat([raw.diagonal()[span].max() for span in spans(sizes)], sizes)
    return np.sqrt(np.where(largest > 0, largest, 1))


def flat_directions(blocks: tuple[int, ...], raw: Array) -> Array:
    """(count, q, q): the changes in the effects' covariance that leave that of the rows alone."""
    units = _units(blocks, raw)
    values, vectors = np.linalg.eigh(raw / np.outer(units, units))
    flat = vectors[:, values < _DEPENDENT].T / units
    return np.tensordot(flat / np.abs(flat).max(axis=1, keepdims=True), unit_changes(blocks), 1)


def check_moments(
    factors: Sequence[GroupingFactor], moments: InnerProducts, has_residual: bool
) -> Refusal | None:
    """The first block that is confounded with the fixed columns, or with a residual."""
    names = [(i, j) for i, factor in enumerate(factors) for j in range(len(factor.blocks))]
    sizes = [size * (size + 1) // 2 for size in block_sizes(factors)]
    members = [list(range(span.start, span.stop)) for span in spans(sizes)]
    residual = [sum(sizes)] if has_residual else []
    units = _units(block_sizes(factors), moments.raw)

    def rank(matrix: Array, chosen: list[int]) -> int:
        part = (matrix / np.outer(units, units))[np.ix_(chosen, chosen)]
        return int(np.count_nonzero(np.linalg.eigvalsh(part) >= _DEPENDENT))

    def confounded(blocks: Sequence[int], extra: list[int]) -> bool:
        chosen = [a for block in blocks for a in members[block]]
        return rank(moments.projected, chosen + extra) < rank(moments.raw, chosen) + len(extra)

    if not confounded(range(len(names)), residual):
        return None
    for block, name in enumerate(names):
        if confounded([block], []):
            return Refusal("fixed", *name)
        for extra in ([], residual):
            needed = list(range(block))
            if confounded([*needed, block], extra):
                for other in range(block):
                    fewer = [earlier for earlier in needed if earlier != other]
                    if confounded([*fewer, block], extra):
                        needed = fewer
                others = tuple(names[other] for other in needed)
                return Refusal("residual" if extra else "repeated", *name, others)
    return None


def first_root(
    blocks: tuple[int, ...], moments: InnerProducts, errors: Array, variance: float | None = None
) -> Array:
    """A root of the moment estimate of the covariance over the residual's, off the boundary."""
    products, observed = moments.projected, moments.observed
    units = _units(blocks, moments.raw)

    def solve(matrix: Array, right: Array) -> Array:
        own = units[: len(right)]
        return np.linalg.lstsq(matrix / np.outer(own, own), right / own, _DEPENDENT)[0] / own

    if variance is None:
        solution = solve(products, observed)
        parameters = solution[:-1]
        variance = max(solution[-1], observed[-1] / products[-1, -1] / 50)
    else:
        parameters = solve(products[:-1, :-1], (observed - variance * products[-1])[:-1])
    covariance = np.tensordot(parameters, unit_changes(blocks), 1) / variance
    root = np.zeros_like(covariance)
    for span in spans(blocks):
        values, vectors = np.linalg.eigh(covariance[span, span])
        root[span, span] = vectors * np.sqrt(np.maximum(values, 0.2 * errors[span] ** 2))
    return root


def level_errors(own: Sequence[Numeric]) -> Numeric:
    """For each column, the sampling error of a typical level's effect, relative to sigma."""
    xp, errors = namespace(own[0]), []
    for sums in own:
        width, levels = sums.shape[-1], sums.any(axis=(1, 2)).sum()
        errors += [xp.sqrt(levels * width / xp.trace(sums.sum(axis=0)))] * width
    return xp.stack(errors)
