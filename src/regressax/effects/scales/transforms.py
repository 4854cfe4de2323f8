"""Recognise an expression that transforms one column in a way that can be undone."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from regressax.arrays import Array, Numeric
from regressax.designs.expressions.evaluate import ARITHMETIC, Scope, learning_calls
from regressax.designs.expressions.functions import bind
from regressax.designs.matrix import Design, require_response
from regressax.designs.recipe import Recipe
from regressax.errors import RegressaxError
from regressax.families import LOGIT
from regressax.formula.tree import Brackets, Call, Chain, Name, Node, Unary

_LOG_BASES = {"log": math.e, "log1p": math.e, "log2": 2, "log10": 10}


class _Bend(NamedTuple):
    """A function, its inverse with that one's derivative, and the function's range."""

    function: Callable[[Array], Array]
    orders: tuple[Callable[[Array], Array], ...]
    low: float = -math.inf
    high: float = math.inf

    def __call__(self, x: Array, order: int) -> Array:
        inside = np.clip(x, self.low, self.high)
        values = self.orders[order](inside)
        return np.where((x < self.low) | (x > self.high), 0, values) if order else values


_INVERSES = {
    "log": _Bend(np.log, (np.exp, np.exp)),
    "qlogis": _Bend(LOGIT.apply, (LOGIT.inverse, LOGIT.inverse_slope)),
    "asinh": _Bend(np.arcsinh, (np.sinh, np.cosh)),
    "asin": _Bend(np.arcsin, (np.sin, np.cos), -math.pi / 2, math.pi / 2),
    "asin of sqrt": _Bend(
        lambda x: np.arcsin(np.sqrt(x)),
        (lambda x: np.sin(x) ** 2, lambda x: np.sin(2 * x)),
        0,
        math.pi / 2,
    ),
}


@dataclass(frozen=True)
class Transform:
    """`scale * bend(inner_scale * x + inner_shift) + shift`."""

    column: str
    bend: float | str = 1
    """A power, or a key of `_INVERSES`."""
    inner_scale: float = 1
    inner_shift: float = 0
    scale: float = 1
    shift: float = 0

    @property
    def centre(self) -> str:
        """What a mean of the transformed values becomes when it is undone.

        It is the median only if the errors are symmetric, as those of a logged count never are.
        """
        if self.bend == 1:
            return "mean"
        is_plain_log = self.bend == "log" and self.inner_scale > 0 and not self.inner_shift
        return "geometric mean" if is_plain_log else "back-transformed mean"

    def times(self, factor: float, plus: float = 0) -> "Transform | None":
        if not factor or not math.isfinite(factor + plus):
            return None
        return replace(self, scale=self.scale * factor, shift=self.shift * factor + plus)

    def bent(self, bend: float | str) -> "Transform | None":
        if bend == 1:
            return self
        if bend == "asin" and (self.bend, self.scale, self.shift) == (0.5, 1, 0):
            return replace(self, bend="asin of sqrt")
        if self.bend != 1 or bend == 0:
            return None
        return Transform(self.column, bend, self.scale, self.shift)

    def apply(self, x: Array, order: int = 0) -> Array:
        """The expression at some values of its column, or its derivative."""
        inner = self.inner_scale * x + self.inner_shift
        with np.errstate(all="ignore"):
            bend = self.bend
            bent = _INVERSES[bend].function(inner) if isinstance(bend, str) else inner**bend
            found = self.scale * bent + self.shift
            return 1 / self.undo(found, 1) if order else found

    def undo(self, value: Numeric, order: int = 0, floor: float = 0) -> Array:
        """The column's value, or its derivative of some order. Below `floor` a root has none."""
        inner = (np.asarray(value, dtype=float) - self.shift) / self.scale
        with np.errstate(all="ignore"):
            if isinstance(self.bend, str):
                straight = _INVERSES[self.bend](inner, order)
            else:
                power, floor = 1 / self.bend, -np.inf if self.bend == 1 else floor
                falling = math.prod(power - k for k in range(order))
                straight = falling * np.maximum(inner, floor) ** (power - order if falling else 0)
                straight = np.where(inner < floor, 0, straight) if order else straight
        if order:
            return straight / (self.scale**order * self.inner_scale)
        return (straight - self.inner_shift) / self.inner_scale


def recognise(node: Node, recipe: Recipe) -> Transform | None:
    found = _read(node, recipe)
    return found if isinstance(found, Transform) else None


def standard_deviations(node: Node, recipe: Recipe) -> int:
    """1 or 2 if a unit of an expression is that many standard deviations of its column, else 0."""
    whole = recognise(node, recipe)
    for call in learning_calls([node]) if whole and whole.bend == 1 else ():
        arguments, state = bind(call)[1], recipe.learned[call.text]
        if call.function in ("scale", "rescale", "sd") and len(arguments) == 1:
            sd = state["value" if call.function == "sd" else "scale"]
            sd = sd / 2 if call.function == "rescale" else sd
            if whole and (inner := recognise(arguments["x"], recipe)) and inner.bend == 1:
                sds = abs(inner.scale / (sd * whole.scale)) if sd else 0
                return next((k for k in (1, 2) if math.isclose(k, sds)), 0)
    return 0


def _read(node: Node, recipe: Recipe) -> Transform | float | None:
    """A transform, a constant, or None for anything else."""
    match node:
        case Name(name) if name in recipe.inputs:
            return Transform(name) if isinstance(recipe.inputs[name], str) else None
        case Brackets(inner) | Unary("+", inner):
            return _read(inner, recipe)
        case Unary("-", inner):
            return _combine(0.0, "-", _read(inner, recipe))
        case Chain(first, rest):
            result = _read(first, recipe)
            for symbol, operand in rest:
                result = _combine(result, symbol, _read(operand, recipe))
            return result
        case Call() if node.function != "c" and (found := _read_call(node, recipe)):
            return found
    try:
        blank = dict.fromkeys(recipe.inputs_of(node), np.empty(0))
        with np.errstate(all="ignore"):
            constant = Scope(blank, recipe.learned).constant(node)
    except RegressaxError:
        return None
    return constant if isinstance(constant, float) else None


def _read_call(call: Call, recipe: Recipe) -> Transform | None:
    arguments, name = bind(call)[1], call.function
    x = _read(arguments["x"], recipe) if "x" in arguments else None
    if not isinstance(x, Transform):
        return None
    if name in ("I", "as.numeric"):
        return x
    if name in ("center", "scale", "rescale", "standardize"):
        state = recipe.learned[call.text]
        return x.times(1 / state["scale"], -state["center"] / state["scale"])
    if name == "sqrt":
        return x.bent(0.5)
    if name == "np.square":
        return x.bent(2)
    if name == "np.power" and isinstance(power := _read(arguments["y"], recipe), float):
        return x.bent(power)
    if name in ("qlogis", "asinh", "asin"):
        return x.bent(name)
    if name in _LOG_BASES:
        base = _read(arguments["base"], recipe) if "base" in arguments else float(_LOG_BASES[name])
        logged = (replace(x, shift=x.shift + 1) if name == "log1p" else x).bent("log")
        return logged.times(1 / math.log(base)) if logged and isinstance(base, float) else None
    return None


def _combine(left: Any, symbol: str, right: Any) -> Transform | float | None:
    result: Transform | float | None = None
    match left, symbol, right:
        case float(), "+" | "-" | "*" | "/" | "^", float():
            with np.errstate(all="ignore"):
                result = float(ARITHMETIC[symbol](np.float64(left), right))
        case Transform(), "+" | "-", float():
            result = left.times(1, right if symbol == "+" else -right)
        case float(), "+" | "-", Transform():
            result = right.times(1 if symbol == "+" else -1, left)
        case (Transform() as x, "*", float() as factor) | (
            float() as factor,
            "*",
            Transform() as x,
        ):
            result = x.times(factor)
        case Transform(), "/", float() if right:
            result = left.times(1 / right)
        case float(), "/", Transform() if inverse := right.bent(-1):
            result = inverse.times(left)
        case Transform(), "^", float():
            result = left.bent(right)
    return result


def response_transform(design: Design) -> Transform | None:
    """The response's transform, if it can be undone for the values that the data have."""
    found = recognise(require_response(design.recipe.formula), design.recipe)
    if found is None or found.bend == 1 or isinstance(found.bend, str):
        return found
    seen, power = design.profile.moments[Name(found.column).text], found.bend
    inner = found.inner_scale * np.array([seen.low, seen.high]) + found.inner_shift
    if inner.min() >= 0:
        return found
    if inner.max() > 0:
        return None
    flipped = replace(found, inner_scale=-found.inner_scale, inner_shift=-found.inner_shift)
    return replace(flipped, scale=found.scale * (-1) ** int(power))
