"""The order in which factors are eliminated, and Z'Z arranged in that order.

The first factor's part of Z'Z is block-diagonal. Eliminating it joins the levels of another
factor that meet in one of its own. A factor that stays in small clusters, as schools do once their
classes are gone, is block-diagonal in its turn. Those are the stages; the rest is one dense tail.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from regressax.arrays import Array, Numeric, namespace, spans
from regressax.model.rows import GroupingFactor, Refusal, block_sizes

from .algebra import times
from .products import NO_PAIRS, Tally

MAX_DENSE_EFFECTS = 6000

_SMALL_TAIL = 150
_MAX_CLUSTER = 64
_SMALL_LINK = 2**16
_DENSE_SHARE = 0.06


class Segment(NamedTuple):
    """One factor's place among all the effects."""

    factor: int
    slots: int
    """Its levels, and empty ones that fill its clusters to one size."""
    width: int
    start: int
    first_column: int

    @property
    def effects(self) -> slice:
        return slice(self.start, self.start + self.slots * self.width)

    @property
    def columns(self) -> slice:
        """Its place among the columns of all the factors, in their given order."""
        return slice(self.first_column, self.first_column + self.width)

    def of(self, effects: Numeric) -> Numeric:
        """(slots, width, ...): its part of an array that has a row for each effect."""
        return effects[self.effects].reshape(self.slots, self.width, *effects.shape[1:])


class Layout(NamedTuple):
    """The shape of a model's group effects. It is hashable, and static under `jax.jit`."""

    segments: tuple[Segment, ...]
    clusters: tuple[int, ...]
    """For each segment that is a stage, the number of levels in one of its blocks."""
    blocks: tuple[int, ...]
    """The sizes of the correlated blocks of all the factors."""

    @property
    def size(self) -> int:
        return self.segments[-1].effects.stop

    @property
    def tail(self) -> tuple[Segment, ...]:
        return self.segments[len(self.clusters) :]

    @property
    def tail_size(self) -> int:
        return sum(segment.slots * segment.width for segment in self.tail)

    def times(self, root: Numeric, effects: Numeric) -> Numeric:
        """Each level's effects times its factor's block of `root`."""
        parts = [times(root[s.columns, s.columns], effects[s.effects]) for s in self.segments]
        return namespace(parts[0]).concatenate(parts)

    @property
    def by_factor(self) -> list[Segment]:
        return sorted(self.segments)


def dense_layout(factors: Sequence[GroupingFactor]) -> Layout:
    """The largest factor as the one stage, whichever levels occur together."""
    order = sorted(range(len(factors)), key=lambda i: -factors[i].levels * factors[i].width)
    columns = spans(factor.width for factor in factors)
    effects = spans(factors[i].levels * factors[i].width for i in order)
    segments = [
        Segment(i, factors[i].levels, factors[i].width, span.start, columns[i].start)
        for i, span in zip(order, effects, strict=True)
    ]
    return Layout(tuple(segments), (1,), block_sizes(factors))


class Gram(NamedTuple):
    """Z'WZ, split after the first factor. `link` and `rest` may be sparse."""

    first: Numeric
    link: Numeric
    rest: Numeric

    def times(self, effects: Numeric) -> Numeric:
        head, tail = effects[: self.link.shape[0]], effects[self.link.shape[0] :]
        top = times(self.first, head)
        if not len(tail):
            return top
        bottom = self.link.T @ head + self.rest @ tail
        return namespace(top).concatenate([top + self.link @ tail, bottom])


class Arrangement(NamedTuple):
    """A layout, with where each level and each cross-product goes in it."""

    layout: Layout
    slots: tuple[Array, ...]
    """For each factor, the slot of each level."""
    link: tuple[Array, Array]
    rest: tuple[Array, Array]
    """The row and column of each entry, in the order that `_parts` gives them."""
    is_dense: bool

    def gram(
        self, own: Sequence[Array], crossed: Sequence[Array], within: Mapping[int, Tally] = NO_PAIRS
    ) -> Gram:
        first = self.layout.segments[0]
        split = first.effects.stop
        others = self.layout.size - split
        link, rest = _parts(first.factor, own, crossed, crossed)
        gram = Gram(
            own[first.factor],
            _matrix(link, self.link, (split, others), self.is_dense),
            _matrix(rest, self.rest, (others, others), len(self.layout.clusters) == 1),
        )
        for factor, (keys, sums) in within.items():
            segment = self.layout.by_factor[factor]
            tiles = np.zeros((segment.slots, segment.slots, segment.width, segment.width))
            tiles[np.divmod(keys, segment.slots)] = sums
            if segment == first:
                tiles[np.diag_indices(segment.slots)] += own[factor]
                gram = gram._replace(first=tiles.swapaxes(1, 2).reshape(1, split, split))
            else:
                span = slice(segment.start - split, segment.effects.stop - split)
                gram.rest[span, span] += tiles.swapaxes(1, 2).reshape(span.stop - span.start, -1)
        return gram

    def stacked(self, by_factor: Sequence[Array]) -> Array:
        """One row for each effect, from an array (levels, width, ...) for each factor."""
        stack = np.zeros((self.layout.size, *by_factor[0].shape[2:]))
        for segment in self.layout.segments:
            segment.of(stack)[self.slots[segment.factor]] = by_factor[segment.factor]
        return stack

    def unstacked(self, effects: Array) -> list[Array]:
        return [s.of(effects)[self.slots[s.factor]] for s in self.layout.by_factor]


def _parts(
    first: int, own: Sequence[Array], crossed: Sequence[Array], mirrored: Sequence[Array]
) -> tuple[Array, Array]:
    """The entries of the link and of the rest. The rest has each crossed entry twice."""
    link, rest = [], [part for factor, part in enumerate(own) if factor != first]
    for i, pair in enumerate(combinations(range(len(own)), 2)):
        if first in pair:
            link.append(crossed[i] if first == pair[0] else mirrored[i])
        else:
            rest += [crossed[i], mirrored[i]]
    nothing = np.zeros(0, own[0].dtype)
    return np.concatenate([nothing, *link], axis=None), np.concatenate([nothing, *rest], axis=None)


def _matrix(
    values: Array, places: tuple[Array, Array], shape: tuple[int, int], is_dense: bool
) -> Numeric:
    if not is_dense:
        return sparse.csr_array((values, places), shape=shape)
    matrix = np.zeros(shape)
    matrix[places] = values
    return matrix


def arrange(
    factors: Sequence[GroupingFactor], crossed: Sequence[Tally], tied: Collection[int] = ()
) -> Arrangement | Refusal:
    """Choose the layout with the smallest tail, from which levels occur together.

    The levels of a `tied` factor have cross-products with each other, and so are solved together.
    """
    pairs = combinations(range(len(factors)), 2)
    meetings = {
        (i, j): np.divmod(tally.keys, factors[j].levels)
        for (i, j), tally in zip(pairs, crossed, strict=True)
    }
    effects = [factor.levels * factor.width for factor in factors]
    by_effects = sorted(range(len(factors)), key=lambda i: -effects[i])
    if tied:
        first = min(by_effects, key=lambda i: i in tied)
        levels = factors[first].levels
        stages = {first: (levels if first in tied else 1, np.arange(levels))}
    else:
        by_levels = sorted(by_effects, key=lambda i: -factors[i].levels)
        orders = dict.fromkeys([tuple(by_effects), tuple(by_levels)])
        plans = [dict(_stages(factors, meetings, order)) for order in orders]
        stages = max(plans, key=lambda plan: sum(effects[i] for i in plan))
    tail = [i for i in by_effects if i not in stages]
    if (size := sum(effects[i] for i in {*tail, *tied})) > MAX_DENSE_EFFECTS:
        return Refusal(
            "too_large", by_effects[0], 0, tuple((i, 0) for i in sorted({*tail, *tied})), size
        )

    columns = spans(factor.width for factor in factors)
    slots = [np.arange(factor.levels) for factor in factors]
    segments, start = [], 0
    for i in [*stages, *tail]:
        count = factors[i].levels
        if i in stages:
            cluster, slots[i] = stages[i]
            count = (int(slots[i].max()) // cluster + 1) * cluster
        segments.append(Segment(i, count, factors[i].width, start, columns[i].start))
        start = segments[-1].effects.stop
    clusters = tuple(cluster for cluster, _ in stages.values())
    return _placed(Layout(tuple(segments), clusters, block_sizes(factors)), slots, meetings)


Meetings = dict[tuple[int, int], tuple[Array, Array]]
"""For each pair of factors, the two levels of each cell that has rows."""


def _stages(
    factors: Sequence[GroupingFactor], meetings: Meetings, order: Sequence[int]
) -> Iterator[tuple[int, tuple[int, Array]]]:
    """Each factor that can be a stage, with the size of its clusters and its levels' slots."""
    done = [order[0]]
    yield order[0], (1, np.arange(factors[order[0]].levels))
    for i in order[1:]:
        tail = sum(f.levels * f.width for j, f in enumerate(factors) if j not in done)
        if tail <= _SMALL_TAIL:
            return
        if factors[i].levels == 1:  # a smooth, whose columns are dense
            continue
        labels = _clusters(factors, meetings, done, i)
        sizes = np.bincount(labels)
        largest = int(sizes.max())
        if largest == 1 or (largest * factors[i].width <= _MAX_CLUSTER and len(sizes) > largest):
            ranked = np.argsort(labels, kind="stable")
            within = np.empty_like(ranked)
            within[ranked] = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
            done.append(i)
            yield i, (largest, labels * largest + within)


def _clusters(
    factors: Sequence[GroupingFactor], meetings: Meetings, done: list[int], last: int
) -> Array:
    """A label for each level of `last`, shared by those that the eliminated factors join."""
    members = sorted([*done, last])
    nodes = dict(zip(members, spans(factors[i].levels for i in members), strict=True))
    edges = [
        np.array(meetings[i, j]) + np.array([[nodes[i].start], [nodes[j].start]])
        for i, j in combinations(members, 2)
    ]
    starts, ends = np.concatenate(edges, axis=1)
    size = nodes[members[-1]].stop
    graph = sparse.csr_array((np.ones(len(starts)), (starts, ends)), shape=(size, size))
    _, labels = connected_components(graph, directed=False)
    return np.unique(labels[nodes[last]], return_inverse=True)[1]


def _placed(layout: Layout, slots: Sequence[Array], meetings: Meetings) -> Arrangement:
    first, positions = layout.segments[0], np.arange(layout.size)
    places = [segment.of(positions)[slots[segment.factor]] for segment in layout.by_factor]
    own = [np.broadcast_arrays(place[:, :, None], place[:, None, :]) for place in places]
    crossed = [
        np.broadcast_arrays(places[i][a][:, :, None], places[j][b][:, None, :])
        for (i, j), (a, b) in meetings.items()
    ]
    down = [pair[0] for pair in crossed]
    across = [pair[1] for pair in crossed]
    link_rows, rest_rows = _parts(first.factor, [pair[0] for pair in own], down, across)
    link_columns, rest_columns = _parts(first.factor, [pair[1] for pair in own], across, down)
    split = first.effects.stop
    link_size = split * (layout.size - split)
    is_full = link_size <= max(_SMALL_LINK, len(link_rows) / _DENSE_SHARE)
    return Arrangement(
        layout,
        tuple(slots),
        (link_rows, link_columns - split),
        (rest_rows - split, rest_columns - split),
        is_full and len(layout.clusters) == 1,
    )
