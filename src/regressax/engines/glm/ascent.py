"""Newton's method on a log likelihood, with a pass over the rows for each step."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from regressax.arrays import Array
from regressax.families.discrete import Discrete
from regressax.model.rows import Sweep

from .cases import Cases
from .passes import Overview, Summary, Totals, added, measure
from .separation import Separation

USUAL_STEPS = 10
_MAX_STEPS = 150
_HALVINGS = 40
_LONGEST_OWN_STEP = 3.0
_EPSILON = float(np.finfo(float).eps)


class Ascent(NamedTuple):
    parameters: Array
    summary: Summary
    converged: bool


class _Step(NamedTuple):
    change: Array
    gain: float
    is_sound: bool
    """Whether the information was far enough from singular to trust it."""


def _newton(totals: Totals) -> _Step:
    scales = np.maximum(np.abs(totals.information.diagonal()), 1e-300) ** -0.5
    values, vectors = np.linalg.eigh(totals.information * scales * scales[:, None])
    slopes = vectors.T @ (scales * totals.gradient)
    lengths = slopes / np.maximum(np.abs(values), 1e-15)
    return _Step(scales * (vectors @ lengths), lengths @ slopes, bool((values > 1e-9).all()))


def ascend(
    sweep: Sweep[Cases],
    family: Discrete,
    overview: Overview,
    parameters: Array,
    separation: Callable[[], Separation | None] | None = None,
    steps: int = _MAX_STEPS,
) -> Ascent | Separation:
    """Newton's method, until a step would move no row's predictor.

    Such a step proves that the estimates are finite: it corrects the rows' scores to ones that sum
    to zero with none changing sign. Without one in good time, `separation` is asked, once.
    """

    def at(parameters: Array, in_full: bool) -> tuple[Totals, Summary | None]:
        return sweep(partial(measure, family, parameters, in_full), added)

    p, tolerance = len(overview.reach), 1e-7 * (1 + overview.rows / 1000)
    totals, summary = at(parameters, False)
    converged = False
    last_gain = np.inf
    for count in range(steps):
        if not np.isfinite(totals.information).all():
            break
        change, gain, is_sound = _newton(totals)
        own_reach = np.abs(change[p:]).max(initial=0)
        reach = overview.reach @ np.abs(change[:p]) + own_reach
        if separation and (count >= USUAL_STEPS or not is_sound):
            if found := separation():
                return found
            separation = None
        noise = 20 * _EPSILON * totals.magnitude
        is_stuck = separation is None and last_gain / 1.5 <= gain < noise
        if converged := (reach < tolerance or is_stuck):
            summary = summary or at(parameters, True)[1]
            parameters = parameters if is_stuck else parameters + change
            break
        change = change * _LONGEST_OWN_STEP / max(own_reach, _LONGEST_OWN_STEP)
        last_gain = gain
        for halvings in range(_HALVINGS):
            trial = parameters + change / 2**halvings
            new, full = at(trial, reach**2 < 50 * tolerance)
            if new.objective >= totals.objective - noise:
                parameters, totals, summary = trial, new, full
                break
        else:
            break
    if not converged and separation and (found := separation()):
        return found
    return Ascent(parameters, cast(Summary, summary or at(parameters, True)[1]), converged)
