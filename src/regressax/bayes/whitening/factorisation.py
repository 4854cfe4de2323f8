"""From a quadratic likelihood at typical spreads to the numbers that `whitened` works with."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from regressax.arrays import Array
from regressax.bayes.sampler.coordinates import pad
from regressax.engines.penalised.algebra import diagonal_blocks, inverse_root, inverse_roots, times

from .levels import Rotation, stored
from .quadratic import Quadratic, Solved
from .target import Head, Largest, Smaller

_MOST_TURNED = 16
_LOOSE = 0.6  # of the precision that the levels would have if they were independent


def chart_smaller(
    quadratic: Quadratic, solved: Solved, reduced: Array, roots: Sequence[Array], weight: float
) -> tuple[Smaller, ...]:
    """`reduced` is the quadratic without the largest factor, and with the priors' sites."""
    size, charts = quadratic.size, []
    joint = reduced[:size, :size]
    if size:
        taken = inverse_root(reduced[size:-1, size:-1]) @ reduced[size:-1, :size]
        joint = joint - taken.T @ taken
    means = np.concatenate([np.zeros(0), *(solved.effects[i] for i in quadratic.spans)], axis=None)

    for i, span in reversed(quadratic.spans.items()):
        root, width = roots[i], len(roots[i])
        own, link = joint[span, span], joint[span, : span.start]
        spherical = times(root.T, times(root.T, own).T) + np.eye(len(own))
        turn = _turn(spherical, width)

        def turned(matrix: Array, turn: Rotation = turn, width: int = width) -> Array:
            """A matrix with a row for each effect, in the turned basis."""
            by_level = matrix.reshape(len(matrix) // width, width * matrix.shape[1])
            return turn.undo(by_level.T).T.reshape(matrix.shape)

        # The pull is the one that gives each turned level its true mean at these spreads.
        blocks = diagonal_blocks(turned(turned(own).T), width)
        mean = turned(means[span, None])
        with_prior = blocks + np.linalg.inv(root.T) @ np.linalg.inv(root)
        pull = times(with_prior, mean)[:, 0] + turned(link) @ means[: span.start]
        charts.append(
            Smaller(
                turn,
                _levels_last(blocks) / weight,
                pull.reshape(-1, width).T / weight,
                turned(link).reshape(len(blocks), width, span.start).swapaxes(0, 1) / weight,
            )
        )
        if span.start:
            taken = inverse_root(spherical) @ times(root.T, link)
            joint = joint[: span.start, : span.start] - taken.T @ taken
    return tuple(charts[::-1])


def _turn(precision: Array, width: int) -> Rotation:
    """Reflections that give a level of its own to each direction that is loose."""
    levels = len(precision) // width
    most = min(levels, _MOST_TURNED)
    blocks = diagonal_blocks(precision, width)
    inverse = inverse_roots(blocks)
    relative = times(inverse, times(inverse, precision).T)
    values, vectors = linalg.eigh(relative, subset_by_index=(0, most * width - 1))
    loose = times(inverse.mT, vectors[:, values < _LOOSE]).reshape(levels, width, -1)
    loose = loose / np.linalg.norm(loose, axis=(0, 1)) / np.sqrt(np.abs(values[values < _LOOSE]))
    directions, looseness, _ = np.linalg.svd(loose.reshape(levels, -1), full_matrices=False)

    # The level that makes way should say little, as a trace of it goes into all the others.
    lightness = np.trace(blocks, axis1=1, axis2=2) ** -0.5
    turn = Rotation(np.zeros((levels, most)), np.zeros((levels, most)))
    for k, direction in enumerate(directions.T[looseness > 1][:most]):
        mirror = turn.undo(direction)
        level = np.argmax(np.abs(mirror) * lightness)
        mirror[level] += np.sign(mirror[level])
        mirror *= np.sqrt(2) / np.linalg.norm(mirror)
        turn.left[:, k], turn.right[:, k] = turn.apply(mirror), mirror
    return turn


def find_axes(quadratic: Quadratic, solved: Solved, roots: Sequence[Array], weight: float) -> Array:
    """Axes that whiten the coefficients at these spreads, and keep them diagonal at others."""
    head = slice(quadratic.size, -1)
    wider = [np.geomspace(1.3, 3, len(root))[:, None] * root for root in roots]
    here, there = (
        quadratic.without_largest(*spreads)[head, head] + solved.sites.precision
        for spreads in ((roots, weight), (wider, 0.9 * weight))
    )
    return linalg.eigh(there, here)[1]


def chart_head(quadratic: Quadratic, solved: Solved, reduced: Array, axes: Array, p: int) -> Head:
    """In coordinates `axes w` of the working coefficients, padded to `p`.

    The caller fills in how they give the model's own coefficients.
    """
    size, rest, sites = quadratic.size, quadratic.rest, solved.sites
    head, count = slice(size, -1), len(axes)
    prior_precision = np.eye(p)
    prior_precision[:count, :count] = axes.T @ sites.precision @ axes
    return Head(
        start=pad(axes.T @ reduced[head, -1], p),
        shift=pad(-axes.T @ reduced[head, :size], p, size),
        pull=pad(axes.T @ rest[head, -1], p),
        precision=pad(axes.T @ rest[head, head] @ axes, p, p),
        link=pad(axes.T @ rest[head, :size], p, size),
        prior_pull=pad(axes.T @ sites.linear, p),
        prior_precision=prior_precision,
        centre=None,
        axes=None,
        bounds=None,
    )


def chart_largest(quadratic: Quadratic, axes: Array, p: int) -> Largest | None:
    if not quadratic.factors:
        return None
    number, products = quadratic.order[-1], quadratic.products
    border = products.border[number]
    return Largest(
        precision=_levels_last(products.own[number]),
        pull=_levels_last(border[..., -1]),
        head_link=_levels_last(pad(border[..., :-1] @ axes, *border.shape[:2], p)),
        link=stored(quadratic.link) if quadratic.size else None,
    )


def _levels_last(values: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(values, 0, -1))
