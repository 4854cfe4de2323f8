"""On the host: from the penalised system at typical variances to the terms of `target.py`.

The system eliminates the largest factor, then those that it is nested in. These are its stages.
Each takes its Schur complement from what follows, so that its own blocks are the terms of its step.
The coefficients go next, and then the crossed factors of its dense tail, from the largest down.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from regressax.arrays import Array
from regressax.engines.penalised.algebra import diagonal_blocks, inverse_root, inverse_roots, times
from regressax.engines.penalised.system import tail_spans

from .levels import DenseMatrix, Rotation, stored
from .quadratic import Marginal, NormalPosterior, NormalPrior
from .target import FactorTerms, SumOfSquares

_MOST_ROTATED = 16
_LOOSE = 0.6  # of the precision that the levels would have if they were independent


class AfterStages(NamedTuple):
    """The cross-products with `[X y]`, as eliminating the stages leaves them."""

    stages: list[Array]
    """Each stage's, after those before it."""
    tail: Array
    corner: Array

    @classmethod
    def of(cls, marginal: Marginal) -> "AfterStages":
        stages, border, corner = [], marginal.quadratic.border, marginal.quadratic.corner
        for stage in marginal.system.stages if marginal.system else ():
            stages.append(border[: stage.size])
            taken = times(stage.whitener, stages[-1])
            border = border[stage.size :] - stage.reduced.T @ taken
            corner = corner - taken.T @ taken
        return cls(stages, border, corner)


def find_axes(marginal: Marginal, roots: list[Array], prior: NormalPrior) -> Array:
    """Axes that whiten the coefficients at these variances, and keep them diagonal at others."""
    wider = [np.geomspace(1.3, 3, len(root))[:, None] * root for root in roots]
    here, there = (
        one.weight * AfterStages.of(one).corner[:-1, :-1] + prior.precision
        for one in (marginal, marginal.quadratic.without_effects(wider, 0.9 * marginal.weight))
    )
    return linalg.eigh(there, here)[1]


def coefficient_terms(posterior: NormalPosterior, axes: Array) -> dict[str, Array]:
    """Those fields of `CoefficientTerms`. `axes` has columns of zeros for padding."""
    marginal, prior = posterior.marginal, posterior.prior
    after = AfterStages.of(marginal)
    border, corner = after.tail, after.corner
    if len(after.stages) == 1:  # then each step eliminates that stage for itself
        border = marginal.quadratic.border[len(after.stages[0]) :]
        corner = marginal.quadratic.corner
    is_padding = np.arange(axes.shape[1]) >= len(axes)
    return {
        "start": (marginal.weight * after.corner[-1, :-1] + prior.linear) @ axes,
        "shift": -marginal.weight * axes.T @ after.tail[:, :-1].T,
        "pull": corner[-1, :-1] @ axes,
        "precision": axes.T @ corner[:-1, :-1] @ axes,
        "link": axes.T @ border[:, :-1].T,
        "prior_pull": prior.linear @ axes,
        "prior_precision": axes.T @ prior.precision @ axes + np.diag(is_padding),
    }


def stage_terms(posterior: NormalPosterior, axes: Array) -> list[FactorTerms]:
    """Of steps 4 and 5, in that order."""
    marginal = posterior.marginal
    found: list[FactorTerms] = []
    system, arrangement = marginal.system, marginal.quadratic.arrangement
    if system is None or arrangement is None:
        return []
    means = marginal.effects @ posterior.contrast
    for i, border in enumerate(AfterStages.of(marginal).stages):
        stage, segment = system.stages[i], system.layout.segments[i]
        blocks, mean = diagonal_blocks(stage.blocks, segment.width), means[segment.effects, None]
        # Where a stage's blocks join several levels, each is placed with the others at their mean.
        pull = border[:, -1:] - (times(stage.blocks, mean) - times(blocks, mean))
        places = stage.link.nonzero() if i else arrangement.link
        terms = FactorTerms(
            _levels_last(blocks),
            pull.reshape(segment.slots, -1).T.copy(),
            stored(stage.link, places) if stage.link.shape[1] else None,
            _levels_last((border[:, :-1] @ axes).reshape(segment.slots, segment.width, -1)),
        )
        found.insert(0, terms)
    return found


def crossed_terms(posterior: NormalPosterior) -> list[FactorTerms]:
    """Of step 2, in its order."""
    marginal = posterior.marginal
    found: list[FactorTerms] = []
    if (system := marginal.system) is None or not system.layout.tail:
        return []
    after = AfterStages.of(marginal)
    of_coefficients = after.corner[:-1, :-1] + posterior.prior.precision / marginal.weight
    taken = inverse_root(of_coefficients) @ after.tail[:, :-1].T
    joint = system.tail.schur - taken.T @ taken
    means, scores = (part @ posterior.contrast for part in (marginal.effects, marginal.scores))

    for segment, span in tail_spans(system.layout):
        root, width = system.root[segment.columns, segment.columns], segment.width
        size = span.stop - span.start
        own, link = joint[:size, :size], joint[:size, size:]
        spherical = times(root.T, times(root.T, own).T) + np.eye(size)
        rotation = _rotation(spherical, width)

        def rotated(matrix: Array, rotation: Rotation = rotation, width: int = width) -> Array:
            """A matrix with a row for each effect, in the rotated basis."""
            by_level = matrix.reshape(len(matrix) // width, width * matrix.shape[1])
            return rotation.undo(by_level.T).T.reshape(matrix.shape)

        # The pull is the one that gives each rotated level its true mean at these variances.
        blocks = diagonal_blocks(rotated(rotated(own).T), width)
        pull = times(blocks, rotated(means[segment.effects, None]))[:, 0]
        pull += rotated((scores[segment.effects] + link @ means[segment.effects.stop :])[:, None])[
            :, 0
        ]
        to_earlier = DenseMatrix(rotated(link)) if link.size else None
        found.insert(
            0,
            FactorTerms(
                _levels_last(blocks), pull.reshape(-1, width).T.copy(), to_earlier, None, rotation
            ),
        )
        if link.size:
            taken = inverse_root(spherical) @ times(root.T, link)
            joint = joint[size:, size:] - taken.T @ taken
    return found


def _rotation(precision: Array, width: int) -> Rotation:
    """Householder reflections that give a level of its own to each direction that is loose.

    A loose direction is one in which the precision is far below that of its diagonal blocks.
    """
    levels = len(precision) // width
    most = min(levels, _MOST_ROTATED)
    blocks = diagonal_blocks(precision, width)
    inverse = inverse_roots(blocks)
    relative = times(inverse, times(inverse, precision).T)
    values, vectors = linalg.eigh(relative, subset_by_index=(0, most * width - 1))
    loose = times(inverse.mT, vectors[:, values < _LOOSE]).reshape(levels, width, -1)
    loose = loose / np.linalg.norm(loose, axis=(0, 1)) / np.sqrt(np.abs(values[values < _LOOSE]))
    directions, looseness, _ = np.linalg.svd(loose.reshape(levels, -1), full_matrices=False)

    # Pivot each reflection on a level with little information, as some of it goes into the others.
    lightness = np.trace(blocks, axis1=1, axis2=2) ** -0.5
    rotation = Rotation(np.zeros((levels, most)), np.zeros((levels, most)))
    for k, direction in enumerate(directions.T[looseness > 1][:most]):
        mirror = rotation.undo(direction)
        level = np.argmax(np.abs(mirror) * lightness)
        mirror[level] += np.sign(mirror[level])
        mirror *= np.sqrt(2) / np.linalg.norm(mirror)
        rotation.left[:, k], rotation.right[:, k] = rotation.apply(mirror), mirror
    return rotation


def sum_of_squares(marginal: Marginal, axes: Array, nobs: float) -> SumOfSquares:
    arrangement, gram, border, corner = marginal.quadratic
    assert arrangement is not None and gram is not None
    with_y = linalg.block_diag(axes, 1)
    others = border[gram.link.shape[0] :] @ with_y
    among = stored(gram.rest, arrangement.rest) if len(others) else None
    return SumOfSquares(np.float64(nobs), with_y.T @ corner @ with_y, others, among)


def level_precisions(marginal: Marginal) -> dict[int, Array]:
    """By factor, the sum of what the data say of each level, with the larger stages eliminated."""
    if (system := marginal.system) is None:
        return {}
    own = [stage.blocks for stage in system.stages]
    own += [system.tail.schur[span, span] for _, span in tail_spans(system.layout)]
    return {
        segment.factor: marginal.weight * diagonal_blocks(blocks, segment.width).sum(axis=0)
        for segment, blocks in zip(system.layout.segments, own, strict=True)
    }


def _levels_last(values: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(values, 0, -1))
