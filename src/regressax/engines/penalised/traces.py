"""The matrix of tr(E_a Q E_b Q), for changes E in the covariance of the group effects.

It is minus the second derivative of log |M|, and the one costly part of an exact Hessian.
"""

from collections.abc import Sequence

import numpy as np

from regressax.arrays import Numeric, namespace, spans

from .algebra import dense, diagonal_blocks, is_wide, times
from .covariance import by_factor, free_entries
from .layout import Segment
from .system import PenalisedSystem, eliminate, tail_spans

_NUDGE = 1e-4


def summed_precisions(system: PenalisedSystem) -> Numeric:
    """The gradient of log |M| in the covariance: each factor's sum of its blocks of Q."""
    return by_factor(system.layout, [blocks.sum(axis=0) for blocks in system.precisions()])


def paired_traces(before: Numeric, left: Numeric, after: Numeric, right: Numeric) -> Numeric:
    """The sum over cells c of tr(before[a] @ left[c] @ after[b] @ right[c]'), for all a and b."""
    cells, height, width = left.shape
    if is_wide(left, max(height, width), len(before)):
        moving = [np.flatnonzero(changes.any(axis=(1, 2))) for changes in (before, after)]
        first = before[moving[0]] @ left.swapaxes(0, 1).reshape(height, cells * width)
        second = right.swapaxes(0, 1).reshape(height * cells, width) @ after[moving[1]].mT
        found = np.zeros((len(before), len(after)))
        found[np.ix_(*moving)] = first.reshape(-1, left.size) @ second.reshape(-1, left.size).T
        return found
    moments = left.reshape(cells, height * width).T @ right.reshape(cells, height * width)
    moments = moments.reshape(height, width, height, width).swapaxes(1, 2)
    moments = moments.reshape(height * height, width * width)
    return before.reshape(len(before), -1) @ moments @ after.reshape(len(after), -1).T


def traces(system: PenalisedSystem, directions: Numeric, changes: Numeric) -> Numeric:
    """`changes` are those in the covariance that the `directions` of its root make."""
    if system.layout.clusters != (1,):
        return _by_differences(system, directions, changes)
    (first, *others), stage, tail = system.layout.segments, system.stages[0], system.tail
    mine = changes[:, first.columns, first.columns]
    own, link = stage.absorbed()
    if not others:
        return paired_traces(mine, own, mine, own)

    # With R = tail.whitener' and F = schur @ R, the three parts of Q are
    # own - (link R)(link R)', link - (link R) F' and schur - F F'.
    taken = system.whiten_tail(tail.schur.T).T
    total = _of_whole(changes, others, tail.schur - taken @ taken.T, others)
    shared = system.sandwich(link, first.width, 1)
    total += paired_traces(mine, own, mine, own) - 2 * paired_traces(mine, own, mine, shared)
    parameters = _parameters_of(system, first, changes)
    if not parameters or stage.size <= len(parameters) * len(taken):
        whitened = link @ tail.whitener.T
        across = _of_whole(changes, [first], dense(link) - whitened @ taken.T, others)
        within = _of_whole(changes, [first], whitened @ whitened.T, [first])
    else:
        across, within = _through_tail(system, changes, link, taken)
    return total + across + across.T + within


def _parameters_of(system: PenalisedSystem, segment: Segment, changes: Numeric) -> list[int]:
    """Those that change its covariance. Under JAX, all that could."""
    if namespace(changes) is np:
        return np.flatnonzero(changes[:, segment.columns].any(axis=(1, 2))).tolist()
    rows, _ = free_entries(system.layout.blocks)
    return [a for a, row in enumerate(rows) if 0 <= row - segment.first_column < segment.width]


def _of_whole(
    changes: Numeric, down: Sequence[Segment], matrix: Numeric, across: Sequence[Segment]
) -> Numeric:
    """tr(E_a X E_b X') for a dense X, whose rows and columns are those of these segments."""
    total = 0
    for a, rows in zip(down, spans(s.slots * s.width for s in down), strict=True):
        for b, columns in zip(across, spans(s.slots * s.width for s in across), strict=True):
            tiles = matrix[rows, columns].reshape(a.slots, a.width, b.slots, b.width)
            cells = tiles.swapaxes(1, 2).reshape(-1, a.width, b.width)
            before, after = changes[:, a.columns, a.columns], changes[:, b.columns, b.columns]
            total = total + paired_traces(before, cells, after, cells)
    return total


def _through_tail(
    system: PenalisedSystem, changes: Numeric, link: Numeric, taken: Numeric
) -> tuple[Numeric, Numeric]:
    """The first factor's traces with the tail and with itself, in arrays of the tail's size."""
    xp, first = namespace(taken), system.layout.segments[0]
    parameters = _parameters_of(system, first, changes)
    across, whitened = [], []
    for a in parameters:
        # For N = link'E link, the traces with the tail are those of (I - F R') N (I - R F').
        form = dense(link.T @ times(changes[a, first.columns, first.columns], link))
        half = system.whiten_tail(form).T
        whole = system.whiten_tail(half)
        whitened.append(whole.T.ravel())
        correction, row = taken @ whole - 2 * half, 0
        for segment, span in tail_spans(system.layout):
            shape = (segment.slots, segment.width, -1)
            blocks = correction[span].reshape(shape) @ taken[span].reshape(shape).mT
            sums = (blocks + diagonal_blocks(form[span, span], segment.width)).sum(axis=0)
            row = row + (changes[:, segment.columns, segment.columns] * sums).sum(axis=(1, 2))
        across.append(row)
    place = np.eye(len(changes))[:, parameters]
    stack = xp.stack(whitened)
    return place @ xp.stack(across), place @ (stack @ stack.T) @ place.T


def _by_differences(system: PenalisedSystem, directions: Numeric, changes: Numeric) -> Numeric:
    """Nested factors have few parameters and a cheap, exact gradient, which is differenced."""

    def gradient(root: Numeric) -> Numeric:
        precisions = summed_precisions(eliminate(system.layout, system.gram, root))
        return (changes * precisions).sum(axis=(1, 2))

    nudges = _NUDGE * directions
    slopes = np.array([gradient(system.root - d) - gradient(system.root + d) for d in nudges])
    return (slopes + slopes.T) / (4 * _NUDGE)
