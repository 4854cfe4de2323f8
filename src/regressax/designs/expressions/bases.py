"""Polynomial and spline bases, as R's `poly`, `ns` and `bs` define them.

Each has a `learn_` half, which takes R's arguments and returns the arguments of the other half.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from regressax.arrays import Array
from regressax.designs.data.statistics import Numbers
from regressax.designs.data.values import Basis
from regressax.errors import RegressaxError, check_count

State = dict[str, Any]

_MAX_DEGREE = 25
_MAX_DF = 500


def learn_poly(x: Numbers, degree: float = 1, raw: bool = False) -> State:
    """The three-term recurrence of the polynomials that are orthogonal on the data."""
    degree = check_count("degree", degree, most=_MAX_DEGREE)
    if raw:
        return {"degree": degree}
    moments = x.moments()
    centres, norms = [moments.mean], [float(moments.n)]
    for _ in range(degree):
        sums = partial(_next_sums, centres=tuple(centres), norms=tuple(norms))
        norm, moment = x.reduce(sums, lambda a, b: a + b)
        if norm <= 1e-20 * norms[-1] * (moments.high - moments.low) ** 2:
            raise RegressaxError("the degree must be below the number of distinct values; lower it")
        centres.append(moments.mean + float(moment / norm))
        norms.append(float(norm))
    return {"degree": degree, "centres": centres[:-1], "norms": norms}


def _recur(x: Array, centres: Sequence[float], norms: Sequence[float]) -> list[Array]:
    polynomials = [np.ones_like(x), x - centres[0]]
    for k in range(1, len(centres)):
        previous, last = polynomials[-2:]
        polynomials.append((x - centres[k]) * last - norms[k] / norms[k - 1] * previous)
    return polynomials[1:]


def _next_sums(x: Array, centres: Sequence[float], norms: Sequence[float]) -> Array:
    squares = _recur(x, centres, norms)[-1] ** 2
    return np.array([squares.sum(), (squares * (x - centres[0])).sum()])


def poly(
    x: Array, degree: int, centres: Sequence[float] = (), norms: Sequence[float] = ()
) -> Basis:
    if not centres:
        return Basis(x[:, None] ** np.arange(1, degree + 1))
    return Basis(np.array(_recur(x, centres, norms)).T / np.sqrt(norms[1:]))


def poly_slope(
    x: Array, degree: int, centres: Sequence[float] = (), norms: Sequence[float] = ()
) -> Array:
    """The recurrence, differentiated term by term."""
    if not centres:
        powers = np.arange(1, degree + 1)
        return powers * x[:, None] ** (powers - 1)
    polynomials = _recur(x, centres, norms)
    slopes = [np.zeros_like(x), np.ones_like(x)]
    for k in range(1, len(centres)):
        previous, last = slopes[-2:]
        shrink = norms[k] / norms[k - 1]
        slopes.append(polynomials[k - 1] + (x - centres[k]) * last - shrink * previous)
    return np.array(slopes[1:]).T / np.sqrt(norms[1:])


def learn_bs(
    x: Numbers,
    df: float | None = None,
    knots: Any = None,
    degree: float = 3,
    intercept: bool = False,
    boundary_knots: Any = None,
) -> State:
    degree = check_count("degree", degree, most=_MAX_DEGREE)
    placed = _place_knots(x, df, degree + 1 if intercept else degree, knots, boundary_knots)
    return {"knots": placed, "degree": degree, "intercept": bool(intercept)}


def learn_ns(
    x: Numbers,
    df: float | None = None,
    knots: Any = None,
    intercept: bool = False,
    boundary_knots: Any = None,
) -> State:
    placed = _place_knots(x, df, 2 if intercept else 1, knots, boundary_knots)
    return {"knots": placed, "intercept": bool(intercept)}


def _place_knots(x: Numbers, df: float | None, least: int, inner: Any, ends: Any) -> list[float]:
    """Boundary and inner knots in order. Those not given go at quantiles of the data."""
    ends = np.sort(np.array(x.moments()[-2:] if ends is None else ends, dtype=float, ndmin=1))
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise RegressaxError("a spline needs two different boundary knots, so values that vary")
    low, high = ends
    if inner is None:
        count = 0 if df is None else check_count("df", df, least, _MAX_DF) - least
        inside = x.map(lambda values: values[(values >= low) & (values <= high)])
        inner = inside.quantiles(np.arange(1, count + 1) / (count + 1))
        # With many ties a quantile can land on a boundary: move it an eighth of the way inwards.
        if (inner > low).any():
            inner[inner == low] += (inner[inner > low].min() - low) / 8
        if (inner < high).any():
            inner[inner == high] -= (high - inner[inner < high].max()) / 8
    inner = np.sort(np.array(inner, dtype=float, ndmin=1))
    if not ((inner > low) & (inner < high)).all():
        raise RegressaxError(f"every knot must lie strictly between {low:g} and {high:g}")
    return [float(knot) for knot in (low, *inner, high)]


def _b_splines(knots: Sequence[float], degree: int, intercept: bool) -> Any:
    from scipy.interpolate import BSpline

    padded = np.pad(knots, degree, mode="edge")
    each = np.eye(len(padded) - degree - 1)
    return BSpline(padded, each if intercept else each[:, 1:], degree)


def bs(x: Array, knots: Sequence[float], degree: int, intercept: bool) -> Basis:
    return Basis(_b_splines(knots, degree, intercept)(x))


def bs_slope(x: Array, knots: Sequence[float], degree: int, intercept: bool) -> Array:
    return _b_splines(knots, degree, intercept)(x, nu=1)


def ns(x: Array, knots: Sequence[float], intercept: bool) -> Basis:
    """Cubic splines with no curvature at the boundaries, and straight beyond them."""
    splines = _b_splines(knots, 3, intercept)
    inside = np.clip(x, knots[0], knots[-1])
    values = splines(inside)
    if (beyond := np.abs(x - inside) > 0).any():
        values[beyond] += (x - inside)[beyond, None] * splines(inside[beyond], nu=1)
    return Basis(values @ _natural(splines, knots))


def ns_slope(x: Array, knots: Sequence[float], intercept: bool) -> Array:
    splines = _b_splines(knots, 3, intercept)
    return splines(np.clip(x, knots[0], knots[-1]), nu=1) @ _natural(splines, knots)


def _natural(splines: Any, knots: Sequence[float]) -> Array:
    """The combinations of some splines that have no curvature at either boundary."""
    curvature = splines([knots[0], knots[-1]], nu=2)
    return np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
