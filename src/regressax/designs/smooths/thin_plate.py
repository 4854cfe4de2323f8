"""Thin plate regression splines (Wood, 2003).

In d variables, the function with the least integrated squared m-th derivatives is

    f(x) = sum over knots j of delta_j eta(|x - x_j|) + a polynomial of degree below m,

where eta(r) is r^(2m - d), times log r if d is even, and T'delta = 0 for the matrix T of that
polynomial's terms at the knots. Its penalty is delta'E delta, with E_ij = eta(|x_i - x_j|). The
basis keeps delta in the span of the k eigenvectors of E whose eigenvalues are largest in size.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.polynomial import polynomial
from scipy import linalg
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist

from regressax.arrays import Array

MAX_KNOTS = 2000
_FEW_KNOTS = 150  # for which all the eigenvectors take less time than Lanczos's method
_CHUNK_CELLS = 2**16  # which stay in the cache


def default_order(dimensions: int) -> int:
    """The least that gives a surface with a slope everywhere."""
    return (dimensions + 3) // 2


def powers_below(order: int, dimensions: int) -> Array:
    """The exponents of each of the polynomial's terms, the constant first."""
    every = (p[::-1] for p in product(range(order), repeat=dimensions) if sum(p) < order)
    return np.array(sorted(every, key=sum))


@dataclass(frozen=True, eq=False)
class ThinPlate:
    order: int
    centre: Array
    unit: float
    knots: Array
    """Variables by knots, less the `centre` and in that `unit`."""
    weights: Array
    """Knots by columns: the delta of each column that is no polynomial."""

    @property
    def dimensions(self) -> int:
        return len(self.knots)

    def columns(self, x: Array, along: int | None = None) -> Array:
        """From variables by rows. With `along`, their derivatives in that variable."""
        x = (x - self.centre[:, None]) / self.unit
        radial = self._in_one(x[0], along) if self.dimensions == 1 else self._in_several(x, along)
        columns = np.vstack([radial, _monomials(x, self.order, along)])
        return columns if along is None else columns / self.unit

    @cached_property
    def _pieces(self) -> Array:
        """(degree + 1, columns, knots + 1): between knots, a sum of |x - x_j|^q is a polynomial."""
        q, knots = 2 * self.order - 1, self.knots[0]
        binomial = np.array([math.comb(q, p) * (-knots) ** (q - p) for p in range(q + 1)])
        terms = np.pad(binomial[:, None] * self.weights.T, [(0, 0), (0, 0), (1, 0)])
        below = np.cumsum(terms, axis=-1)
        return _sign(q) * (2 * below - below[..., -1:])

    def _in_one(self, x: Array, along: int | None) -> Array:
        pieces = self._pieces if along is None else polynomial.polyder(self._pieces)
        return polynomial.polyval(x, pieces[..., np.searchsorted(self.knots[0], x)], tensor=False)

    def _in_several(self, x: Array, along: int | None) -> Array:
        power, parts = 2 * self.order - self.dimensions, []
        for rows in np.array_split(x, x.shape[1] * len(self.weights) // _CHUNK_CELLS + 1, axis=1):
            squares = cdist(self.knots.T, rows.T, "sqeuclidean")
            if along is None:
                values = _eta(squares, power)
            else:
                values = _eta_slope(squares, power) * (rows[along] - self.knots[along][:, None])
            parts.append(self.weights.T @ values)
        return np.hstack(parts)


def _sign(power: int) -> int:
    """The one that makes the penalty positive."""
    return (-1) ** (power // 2 + 1)


def _eta(squares: Array, power: int) -> Array:
    """Of the squared distances."""
    if power % 2:
        return _sign(power) * squares ** (power // 2) * np.sqrt(squares)
    values = np.log(squares + np.finfo(float).tiny)  # at a knot it only multiplies zero
    values *= squares if power == 2 else squares ** (power // 2)
    values *= _sign(power) / 2
    return values


def _eta_slope(squares: Array, power: int) -> Array:
    """eta'(r) / r. At a knot it only multiplies zero."""
    squares = np.where(squares == 0, 1, squares)
    factor = power if power % 2 else power / 2 * np.log(squares) + 1
    return _sign(power) * squares ** (power / 2 - 1) * factor


def _monomials(x: Array, order: int, along: int | None = None) -> Array:
    powers, factors = powers_below(order, len(x)), np.ones((1, 1))
    if along is not None:
        factors = powers[:, along, None].copy()
        powers[:, along] = np.maximum(powers[:, along] - 1, 0)
    return factors * np.array([math.prod(map(np.power, x, own)) for own in powers])


def thin_plate(knots: Array, centre: Array, size: int, order: int) -> tuple[ThinPlate, Array]:
    """A basis of `size` columns on some distinct points in order, and a root of its penalty.

    Several variables keep their own units, on which mgcv's basis depends too.
    """
    dimensions, count = knots.shape
    unit = float(np.ptp(knots)) if dimensions == 1 else 1.0
    knots = (knots - centre[:, None]) / unit
    e = _eta(cdist(knots.T, knots.T, "sqeuclidean"), 2 * order - dimensions)
    if count <= max(_FEW_KNOTS, 12 * size):
        values, vectors = linalg.eigh(e, driver="evd")
    else:
        values, vectors = eigsh(e, size, v0=np.random.default_rng(0).normal(size=count))
    kept = np.sort(np.argsort(-np.abs(values))[:size])[::-1]
    values, vectors = values[kept], vectors[:, kept]

    terms = _monomials(knots, order)
    allowed = linalg.rq((terms @ vectors)[::-1])[1][: size - len(terms)].T
    penalties, axes = np.linalg.eigh(allowed.T * values @ allowed)
    root = np.pad((axes * np.sqrt(np.abs(penalties))).T, [(0, 0), (0, len(terms))])
    return ThinPlate(order, centre, unit, knots, vectors @ allowed), root
