"""The parts of an explanation: a step in a number, a comparison of levels, a place, an amount."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Design, require_response
from regressax.designs.recipe import Recipe, Variable
from regressax.effects.predictors import show
from regressax.effects.readings import Move, zero_point
from regressax.effects.scales import Transform, recognise, standard_deviations
from regressax.formula.tree import Name
from regressax.words import figure, joined

LOG_STEP = 1.1
_TRENDS = {".L": "linear", ".Q": "quadratic", ".C": "cubic"}
_SDS = {1: "one standard deviation", 2: "two standard deviations"}


class Change(NamedTuple):
    """A move in words: either a step `per` something, or a comparison of `high` with `low`."""

    per: str = ""
    high: str = ""
    low: str = ""
    multiple: float = 1.0
    """What the coefficient must be multiplied by to give the change as it is worded."""
    relative: bool = False


@dataclass(frozen=True)
class Response:
    """The response as a sentence speaks of it: in its own units where a transform allows."""

    name: str
    logged: bool = False
    scale: float = 1.0
    sds: int = 0

    @classmethod
    def of(cls, recipe: Recipe) -> "Response":
        node = require_response(recipe.formula)
        found = recognise(node, recipe)
        if found is None or found.bend not in (1, "log") or found.inner_scale < 0:
            return cls(node.text)
        return cls(
            _inside(found), found.bend == "log", found.scale, standard_deviations(node, recipe)
        )

    def amount(self, difference: float) -> tuple[str, str]:
        """A difference on the model's scale, and its direction."""
        raw = difference / self.scale
        direction = "lower" if raw < 0 else "higher"
        if not self.logged:
            sds = f" ({figure(abs(difference) * self.sds)} standard deviations)" if self.sds else ""
            return figure(abs(raw)) + sds, direction
        if raw > math.log(10) or raw < math.log(0.01):
            return (
                f"{figure(math.exp(raw)) if abs(raw) < 700 else f'exp({figure(raw)})'} times",
                "as high",
            )
        change = abs(100 * math.expm1(raw))
        return f"{change:.1f}%" if change >= 10 else f"{change:#.3g}%", direction


def step(variable: Variable, recipe: Recipe) -> Change:
    found = recognise(variable.node, recipe)
    if found and found.bend == "log" and found.inner_scale > 0:
        per = f"{LOG_STEP - 1:.0%} increase in {_inside(found)}"
        return Change(per, multiple=found.scale * math.log(LOG_STEP), relative=True)
    if found is None or found.bend != 1:
        return Change(f"increase of 1 in {variable.label}")
    size = figure(1 / abs(found.scale))
    if sds := standard_deviations(variable.node, recipe):
        size = f"{_SDS[sds]} ({size})"
    return Change(f"{'increase' if found.scale > 0 else 'decrease'} of {size} in {found.column}")


def comparison(move: Move) -> Change:
    weights, coding = move.weights, move.variable.coding
    assert coding is not None
    if coding.kind == "sum":
        everyone = f"the unweighted mean of all levels of {move.variable.label}"
        return Change(high=_levels(move, 1.0 * (weights > 0)), low=everyone)
    total = float(weights[weights > 0].sum())
    high, low = (_levels(move, np.maximum(sign * weights, 0) / total) for sign in (1, -1))
    if coding.kind == "polynomial":
        suffix = coding.labels[int(np.argmax(weights @ coding.values))]
        low += f" (the {_TRENDS.get(suffix, f'degree-{suffix[1:]}')} trend across its levels)"
    return Change(high=high, low=low, multiple=1 / total)


def is_average(move: Move) -> bool:
    return bool(move.variable.coding) and bool(np.allclose(move.weights, move.weights[0]))


def place(moves: Sequence[Move], design: Design) -> str:
    """Where some variables are held: " when x = 0, averaged over the levels of g"."""
    recipe = design.recipe
    zeros = {m: zero_point(m.variable, recipe) for m in moves if not m.variable.coding}
    points, averages = [], []
    for move in moves:
        label, zero = move.variable.label, zeros.get(move)
        # No value of x makes both x and log(x) zero.
        clashes = zero and any(z and z[0] == zero[0] and z != zero for z in zeros.values())
        if is_average(move):
            averages.append(f"the levels of {label} (equally)")
        elif move.variable.coding:
            verb = "taking " if np.count_nonzero(move.weights) > 1 else ""
            points.append(verb + _levels(move, move.weights))
        elif "centres" in recipe.learned.get(label, {}):  # orthogonal polynomials average zero
            columns = joined(recipe.inputs_of(move.variable.node))
            averages.append(
                f"the values of {columns}" + ", dropped rows included" * bool(design.dropped)
            )
        elif zero is None or clashes:
            points.append(f"{label} = 0")
        else:
            column, value = Name(zero[0]).text, zero[1]
            centred = label in (f"{name}({column})" for name in ("center", "scale", "rescale"))
            mean = centred or (value and math.isclose(value, design.profile.moments[column].mean))
            points.append(f"{zero[0]} = {show(value)}{' (its mean)' if mean else ''}")
    when = f" when {joined(list(dict.fromkeys(points)))}" if points else ""
    return when + (f", averaged over {joined(averages)}" if averages else "")


def caution(moves: Sequence[Move], design: Design) -> str:
    """A note on each held value that lies more than a standard deviation beyond the data."""
    zeros = (zero_point(m.variable, design.recipe) for m in moves if not m.variable.coding)
    far = []
    for column, value in dict.fromkeys(filter(None, zeros)):
        seen = design.profile.moments[Name(column).text]
        if not seen.low - seen.sd <= value <= seen.high + seen.sd:
            span = f"{show(seen.low)} to {show(seen.high)}"
            far.append(f"{column} = {show(value)} is far outside the data ({span})")
    if not far:
        return ""
    return f"; note that {joined(far, 3)}, so this is an extrapolation, which center() would avoid"


def _inside(transform: Transform) -> str:
    """What the log was taken of, up to a factor, which percentages do not see."""
    shift = transform.inner_shift / transform.inner_scale
    sign = "+" if shift > 0 else "-"
    return f"({transform.column} {sign} {figure(abs(shift))})" if shift else transform.column


def _levels(move: Move, shares: Array) -> str:
    """Some levels of a factor, with shares that add up to one."""
    assert move.variable.coding is not None
    label, pairs = move.variable.label, zip(move.variable.coding.levels, shares, strict=True)
    chosen = {level: share for level, share in pairs if share}
    if len(chosen) == 1:
        return f"{label} = {next(iter(chosen))}"
    if np.allclose(list(chosen.values()), 1 / len(chosen)):
        return f"the mean of {label} = {joined(list(chosen))}"
    weighted = [f"{level} ({figure(share, 2)})" for level, share in chosen.items()]
    return f"the weighted mean of {label} = {joined(weighted)}"
