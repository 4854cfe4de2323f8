"""Whether the likelihood keeps rising in some direction, so that no finite estimate exists.

Along such a direction d, no row's predictor moves away from its response: a'd >= 0 for each of the
row's constraints a, and a'd > 0 for some row (Albert and Anderson, 1984). That is a linear program.
It is solved on a few constraints at a time, and each pass over the rows adds those that it broke.
"""

import operator
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from regressax.arrays import Array
from regressax.model.model import Model
from regressax.model.rows import Rows, Sweep

_BROKEN = 1e-9
_ACCURACY = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


class Separation(NamedTuple):
    """The likelihood rises for ever along `direction`: the coefficients, then any thresholds."""

    direction: Array


def predicted(found: Separation, model: Model, rows: Rows) -> Array:
    """Which rows grow more likely along the direction."""
    x = model.main.columns(rows)
    coefficients, cuts = np.split(found.direction, [len(x)])
    eta = coefficients @ x
    gain = np.abs(eta)
    if len(cuts):
        y = rows.y.astype(int)
        lower = np.append(np.inf, cuts)[y]
        upper = np.append(cuts, -np.inf)[y]
        gain = np.maximum(eta - lower, upper - eta)
    return gain > 1e-6 * np.abs(coefficients) @ np.abs(x).max(axis=1, initial=0)


def _constraints(model: Model, scales: Array, data: Rows) -> Array:
    """Unit rows, over the coefficients and thresholds in units of `scales`."""
    above, below = model.family.limits(data.response)
    x, y = model.main.columns(data), data.y
    cuts = np.arange(len(scales) - len(x))
    if len(cuts):
        below = y < len(cuts)
    rising = np.hstack([x.T[above], np.where(y[above, None] - 1 == cuts, -1.0, 0)])
    falling = np.hstack([-x.T[below], np.where(y[below, None] == cuts, 1.0, 0)])
    rows = np.vstack([rising, falling]) * scales
    lengths = np.linalg.norm(rows, axis=1)
    moves = lengths > 1e-12
    return rows[moves] / lengths[moves, None]


def _total(model: Model, scales: Array, rows: Rows) -> Array:
    return _constraints(model, scales, rows).sum(axis=0)


def _reach(model: Model, rows: Rows) -> Array:
    return np.abs(model.main.columns(rows)).max(axis=1, initial=0)


def _worst(direction: Array, *parts: Array) -> Array:
    """The constraints that the direction breaks most, without repeats."""
    rows = np.vstack(parts)
    margins, places = np.unique(rows @ direction, return_index=True)
    return rows[places[margins < -_BROKEN][: 50 + 4 * len(direction)]]


def _broken(model: Model, scales: Array, direction: Array, rows: Rows) -> Array:
    return _worst(direction, _constraints(model, scales, rows))


class SeparationProgram:
    """The linear program of some data. It keeps the constraints that it has needed so far."""

    def __init__(self, sweep: Sweep[Rows], model: Model) -> None:
        cuts = model.size - model.main.size if model.family.outcome == "ordered" else 0
        self.sweep, self.model = sweep, model
        reach: Array = sweep(partial(_reach, model), np.maximum)
        self.scales: Array = np.concatenate([1 / reach, np.ones(cuts)])
        self.total = sweep(partial(_total, model, self.scales), operator.add)
        self.known = np.zeros((0, len(self.scales)))

    def solve(self, held: Array | None = None) -> Separation | None:
        """A direction of separation that the rows of `held` take to zero, if there is one."""
        held = np.zeros((0, len(self.scales))) if held is None else held * self.scales
        held = np.linalg.qr(held.T).Q.T
        while True:
            solution = linprog(
                -self.total,
                A_ub=-self.known,
                b_ub=np.zeros(len(self.known)),
                A_eq=held,
                b_eq=np.zeros(len(held)),
                bounds=(-1, 1),
                options=_ACCURACY,
            )
            # Any direction can be stretched to the bounds, so a solution inside them is just 0.
            if not solution.success or -solution.fun < 1e-7 or np.abs(solution.x).max() < 0.5:
                return None
            direction = solution.x
            summarise = partial(_broken, self.model, self.scales, direction)
            broken = self.sweep(summarise, partial(_worst, direction))
            if not len(broken) or (self.known @ direction < -_BROKEN).any():
                return None if len(broken) else Separation(direction * self.scales)
            self.known = np.vstack([self.known, broken])


def blame(
    sweep: Sweep[Rows], model: Model, found: Separation, terms: Sequence[Array]
) -> tuple[list[int], Separation]:
    """Some terms that separate the data and that all have to be there, with their direction.

    Each term is a matrix that takes the coefficients to its own. The last are cleared first. Leave
    out the intercept: if no term is to blame, the response never varies.
    """
    size = len(found.direction)
    program = SeparationProgram(sweep, model)
    held = np.zeros((0, size))
    needed = []
    for index in reversed(range(len(terms))):
        without = np.vstack(
            [held, np.pad(terms[index], [(0, 0), (0, size - terms[index].shape[1])])]
        )
        if simpler := program.solve(without):
            held, found = without, simpler
        else:
            needed.append(index)
    return needed[::-1], found
