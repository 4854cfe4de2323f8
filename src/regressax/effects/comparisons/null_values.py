"""Tests of estimates against any value: two-sided, one-sided, or of equivalence.

The statistic is the number of errors at which the interval would end on the value. So a test is
made on the scale that the interval is, and the two agree.
"""

import math
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd
from scipy import special

from regressax.arrays import Array
from regressax.effects.effect import Effect
from regressax.errors import RegressaxError, check_choice
from regressax.inference.adjust import Adjustment
from regressax.inference.normal import Normal
from regressax.words import figure

_SIDES = {"two-sided": 0, "greater": 1, "less": -1}
_FARTHEST = 2.0**30


def tested_against(
    effect: Effect, null: float | None, side: str, margin: float | None
) -> tuple[Effect, pd.DataFrame]:
    """The estimates as they are then to be shown, and the evidence for the claim."""
    check_choice("`side`", side, _SIDES)
    null = (effect.null or 0.0) if null is None else null
    if not (isinstance(null, Real) and math.isfinite(null)):
        raise RegressaxError(f"`null` is a number on the estimates' own scale, not {null!r}.")
    if margin is not None and not (isinstance(margin, Real) and 0 < margin < math.inf):
        raise RegressaxError(f"`margin` is a positive number, not {margin!r}.")
    signs = [_SIDES[side]] if _SIDES[side] or margin is None else [1, -1]
    bounds = {sign: null - sign * (margin or 0) for sign in signs}
    words = {0: "other than", 1: "above", -1: "below"}
    claim = " and ".join(f"{words[sign]} {figure(bound, 6)}" for sign, bound in bounds.items())

    adjustment = effect.adjustment or Adjustment.none(len(effect.grid))
    if adjustment.method == "tukey" and 0 not in bounds:  # which is for two-sided tests only
        adjustment = replace(adjustment, method="sidak")
    if isinstance(effect.values, Normal):
        evidence = _by_t(effect, effect.values, bounds, adjustment)
        kind = "two one-sided tests" if len(bounds) > 1 else "one-sided" if 0 not in bounds else ""
        note = f"The p-value{f' ({kind})' if kind else ''} is for a value {claim}."
    elif effect.values.details(adjustment):
        evidence = _by_draws(effect, bounds)
        note = f"The probability is of a value {claim}."
        if 0 in bounds:
            note = f"The probability of direction is from {figure(null, 6)}."
    else:
        raise RegressaxError("A bootstrap has intervals and no tests. Test the fit's estimates.")
    shown = replace(
        effect, adjustment=effect.adjustment and adjustment, notes=(*effect.notes, note)
    )
    return shown, pd.DataFrame(evidence, effect.grid.index)


def _by_t(
    effect: Effect, values: Normal, bounds: dict[int, float], adjustment: Adjustment
) -> dict[str, Array]:
    df = effect.inversion.df if effect.inversion else values.df
    own_df = {"df": df} if values.covariance.lists_df else {}
    t = np.array([_statistic(effect, values, bound) for bound in bounds.values()])
    if 0 in bounds:
        return {"statistic": t[0], **own_df, "p_value": adjustment.p_values(t[0], df)}
    signed = t * np.array(list(bounds))[:, None]
    p = special.stdtr(df, -signed.min(axis=0))
    if adjustment.method != "none":
        p = adjustment.p_values(np.where(p == 0, np.inf, special.stdtrit(df, p / 2)), df)
    return {"statistic": np.choose(signed.argmin(axis=0), t), **own_df, "p_value": p}


@np.errstate(all="ignore")
def _statistic(effect: Effect, values: Normal, bound: float) -> Array:
    curve, inversion = effect.curve, effect.inversion
    if inversion and bound == effect.null:
        return inversion.tests(Adjustment.none(len(values)))["statistic"]
    if not (curve or inversion):
        return (values.value - bound) / values.std_error

    def end(errors: Array) -> Array:
        at = inversion.end(errors) if inversion else values.value + errors * values.std_error
        return curve(at[:, None])[:, 0] if curve else at

    ones = np.ones(len(values))
    side = np.sign(end(0 * ones) - bound)
    towards = -side * np.sign(end(1e-3 * ones) - end(-1e-3 * ones))

    def falls_short(errors: Array) -> Array:
        return side * (end(towards * errors) - bound) >= 0

    low, high = 0 * ones, ones
    while (short := falls_short(high) & (towards != 0) & (high < _FARTHEST)).any():
        low, high = np.where(short, high, low), np.where(short, 4 * high, high)
    if (high >= _FARTHEST).any():
        raise RegressaxError(
            f"These estimates can never be {figure(bound)}. Give `null` and `margin` on their own "
            "scale, as in null=0.5 for a probability."
        )
    for _ in range(36):
        short = falls_short(middle := (low + high) / 2)
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.where(np.isnan(values.std_error), np.nan, side * (low + high) / 2)


def _by_draws(effect: Effect, bounds: dict[int, float]) -> dict[str, Array]:
    draws = effect.shown.draws
    assert draws is not None
    if 0 in bounds:
        above, below = (draws > bounds[0]).mean(axis=1), (draws < bounds[0]).mean(axis=1)
        return {"p_direction": np.maximum(above, below)}
    holds = np.all([sign * (draws - bound) > 0 for sign, bound in bounds.items()], axis=0)
    return {"post_prob": holds.mean(axis=1)}
