"""The cross-products of rows whose errors follow an AR(1) within each series.

A row that comes g steps after the last has the correlation phi = rho^g with it. The innovations

    e_t = (u_t - phi u_(t-1)) / sqrt(1 - phi^2)

of any column u have independent errors, so for a given rho the engine only needs their sums. To
estimate rho, those of the pairs that are one step apart are taken once and for all. With
d = u_t - u_(t-1), and n_t such neighbours to a row,

    sum of e e' = (1 - rho) / (1 + rho) sum of u u' + rho / (1 + rho) sum of (2 - n_t) u u'
                  + rho / (1 - rho^2) sum of d d'.

Only a row after a gap of another length is read again for each rho.

Where a factor's level changes within a series, an innovation lies in two of its levels. It is
summed as if the earlier were a level of one more factor, which is then folded onto the first.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, Numeric
from regressax.engines.penalised.products import Products, Sums, Tally, added
from regressax.model.autoregression import correlations
from regressax.model.rows import GroupingFactor, Rows

ProductsAt = Callable[[float], tuple[Products, float]]
"""From rho to the cross-products, and the sum of the logs of the innovations' precisions."""


class Errors(NamedTuple):
    """How the errors of some `Rows` depend on each other, given their `gaps`."""

    rho: float | None
    """None if it is to be estimated."""
    changing: tuple[int, ...] = ()
    """The factors whose level changes within some series."""
    has_whole_gaps: bool = True
    """If not, rho cannot be negative."""

    def rho_at(self, coordinate: float) -> float:
        return float(np.tanh(coordinate) if self.has_whole_gaps else (1 + np.tanh(coordinate)) / 2)


INDEPENDENT = Errors(0.0)


class _Pairs(NamedTuple):
    """Some rows, and the row before each. Their `x` is the whole border."""

    later: Rows
    earlier: Rows

    @classmethod
    def of(cls, rows: Rows, chosen: Array) -> "_Pairs":
        later = rows if len(chosen) == len(rows.y) else rows.part(chosen)
        return cls(later, rows.part(chosen - np.isfinite(rows.gaps[chosen])))

    def sums(
        self,
        factors: Sequence[GroupingFactor],
        changing: Sequence[int],
        phi: Numeric,
        weights: Numeric,
    ) -> Sums:
        """Of u_t - phi u_(t-1), with one more factor for each that is changing."""
        later, earlier = self
        z = [z if i in changing else z - phi * earlier.z[i] for i, z in enumerate(later.z)]
        z += [-phi * earlier.z[i] for i in changing]
        codes = [*later.codes, *(earlier.codes[i] for i in changing)]
        rows = later._replace(codes=codes, z=z, weights=weights)
        return Sums.of(_extended(factors, changing), rows, later.x - phi * earlier.x)

    def innovations(
        self, factors: Sequence[GroupingFactor], changing: Sequence[int], rho: float
    ) -> Sums:
        phi = correlations(rho, self.later.gaps)
        return self.sums(factors, changing, phi, 1 / (1 - phi**2))


class SerialSums(NamedTuple):
    """Of some whole series, in a form that merges."""

    log_weights: float
    parts: tuple[Sums, ...]
    """Of the innovations. If rho is to be estimated: of the rows, of their ends, of the rows after
    an odd gap, and of the differences."""
    steps: int = 0
    """How many pairs are one step apart."""
    odd_pairs: tuple[_Pairs, ...] = ()

    @classmethod
    def of(
        cls, factors: Sequence[GroupingFactor], errors: Errors, rows: Rows, border: Array
    ) -> "SerialSums":
        if rows.gaps is None:
            return cls(0.0, (Sums.of(factors, rows, border),))
        log_weights, root = float(np.log(rows.weights).sum()), np.sqrt(rows.weights)
        z = rows.z if np.all(root == 1) else [z * root for z in rows.z]
        rows = rows._replace(x=border * root, z=z, weights=1.0)
        if errors.rho is not None:
            every = _Pairs.of(rows, np.arange(len(rows.y)))
            return cls(log_weights, (every.innovations(factors, errors.changing, errors.rho),))

        is_step = rows.gaps == 1
        lacking = 2.0 - is_step - np.append(is_step[1:], False)
        ends = rows._replace(weights=lacking).part(lacking > 0)
        odd = _Pairs.of(rows, np.flatnonzero(~is_step & np.isfinite(rows.gaps)))
        parts = [Sums.of(factors, some, some.x) for some in (rows, ends, odd.later)]
        steps = _Pairs.of(rows, np.flatnonzero(is_step)).sums(factors, errors.changing, 1.0, 1.0)
        return cls(
            log_weights, (*parts, steps), int(is_step.sum()), (odd,) if len(odd.later.y) else ()
        )

    def merge(self, other: "SerialSums") -> "SerialSums":
        return SerialSums(
            self.log_weights + other.log_weights,
            tuple(map(Sums.merge, self.parts, other.parts)),
            self.steps + other.steps,
            self.odd_pairs + other.odd_pairs,
        )

    def by_rho(self, factors: Sequence[GroupingFactor], errors: Errors) -> ProductsAt:
        def folded(sums: Sums) -> Products:
            return _folded(sums.products(_extended(factors, errors.changing)), errors.changing)

        *of_rows, last = self.parts
        fixed = [*(sums.products(factors) for sums in of_rows), folded(last)]
        if errors.rho is not None:
            return lambda rho: (fixed[0], self.log_weights + last.log_weights)

        @lru_cache(1)
        def at(rho: float) -> tuple[Products, float]:
            shares = [(1 - rho) / (1 + rho), rho / (1 + rho), -1, rho / (1 - rho**2)]
            odd = [pairs.innovations(factors, errors.changing, rho) for pairs in self.odd_pairs]
            products = _weighted_sum([*shares, *[1] * len(odd)], [*fixed, *map(folded, odd)])
            of_steps = -self.steps * np.log1p(-(rho**2))
            return products, self.log_weights + of_steps + sum(sums.log_weights for sums in odd)

        return at


def _extended(factors: Sequence[GroupingFactor], changing: Sequence[int]) -> list[GroupingFactor]:
    return [*factors, *(factors[i] for i in changing)]


def _folded(products: Products, changing: Sequence[int]) -> Products:
    """With each of the last factors added to the one that it is a copy of."""
    if not changing:
        return products
    count = len(products.own) - len(changing)
    origins = [*range(count), *changing]
    own, border = list(products.own[:count]), list(products.border[:count])
    for copy, i in enumerate(changing, count):
        own[i], border[i] = own[i] + products.own[copy], border[i] + products.border[copy]

    pieces = defaultdict(list)
    for (i, j), tally in zip(combinations(origins, 2), products.crossed, strict=True):
        first, second = np.divmod(tally.keys, len(own[j]))
        order = np.lexsort([first, second])
        pieces[i, j].append(tally)
        pieces[j, i].append(Tally((second * len(own[i]) + first)[order], tally.sums[order].mT))
    crossed = tuple(added(tuple(pieces[pair])) for pair in combinations(range(count), 2))
    within = {i: added(tuple(pieces[i, i])) for i in changing}
    return Products(tuple(own), crossed, tuple(border), products.corner, within)


def _weighted_sum(shares: Sequence[float], parts: Sequence[Products]) -> Products:
    def of_arrays(*arrays: Array) -> Array:
        return np.tensordot(shares, arrays, 1)

    def of_tallies(*tallies: Tally | None) -> Tally:
        pairs = zip(shares, tallies, strict=True)
        return added(tuple(Tally(one.keys, share * one.sums) for share, one in pairs if one))

    own, crossed, border, corner, within = zip(*parts, strict=True)
    return Products(
        tuple(map(of_arrays, *own)),
        tuple(map(of_tallies, *crossed)),
        tuple(map(of_arrays, *border)),
        of_arrays(*corner),
        {i: of_tallies(*(one.get(i) for one in within)) for i in within[-1]},
    )
