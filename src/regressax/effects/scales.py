"""Recognise an expression that transforms one column in a way that can be undone."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from regressax.arrays import Array
from regressax.designs.evaluate import ARITHMETIC, Scope, learning_calls
from regressax.designs.functions import bind
from regressax.designs.matrix import Design, require_response
from regressax.designs.recipe import Recipe
from regressax.errors import RegressaxError, check_choice
from regressax.formula.tree import Brackets, Call, Chain, Name, Node, Unary

_LOG_BASES = {"log": math.e, "log1p": math.e, "log2": 2, "log10": 10}


@dataclass(frozen=True)
class Transform:
    """`scale * bend(inner_scale * x + inner_shift) + shift`, where `bend` is a log or a power."""

    column: str
    bend: float | Literal["log"] = 1
    inner_scale: float = 1
    inner_shift: float = 0
    scale: float = 1
    shift: float = 0

    def times(self, factor: float, plus: float = 0) -> "Transform | None":
        if not factor or not math.isfinite(factor + plus):
            return None
        return replace(self, scale=self.scale * factor, shift=self.shift * factor + plus)

    def bent(self, bend: float | Literal["log"]) -> "Transform | None":
        if bend == 1:
            return self
        if self.bend != 1 or bend == 0:
            return None
        return Transform(self.column, bend, self.scale, self.shift)

    def undo(self, value: Any, floor: float = 0) -> Array:
        inner = (np.asarray(value, dtype=float) - self.shift) / self.scale
        with np.errstate(all="ignore"):
            if self.bend == "log":
                inner = np.exp(inner)
            elif self.bend != 1:
                inner = np.maximum(inner, floor) ** (1 / self.bend)
        return (inner - self.inner_shift) / self.inner_scale

    def undo_slope(self, value: Array, floor: float = 0) -> Array:
        inner = (value - self.shift) / self.scale
        with np.errstate(all="ignore"):
            if self.bend == "log":
                inner = np.exp(inner)
            else:
                inner = np.where(inner < floor, 0, inner ** (1 / self.bend - 1) / self.bend)
        return np.asarray(inner / (self.scale * self.inner_scale))


def recognise(node: Node, recipe: Recipe) -> Transform | None:
    found = _read(node, recipe)
    return found if isinstance(found, Transform) else None


def standard_deviations(node: Node, recipe: Recipe) -> int:
    """1 or 2 if a unit of an expression is that many standard deviations of its column, else 0."""
    whole = recognise(node, recipe)
    for call in learning_calls([node]) if whole and whole.bend == 1 else ():
        arguments, state = bind(call)[1], recipe.learned[call.text]
        if call.function in ("scale", "rescale", "sd") and len(arguments) == 1:
            sd = state["value" if call.function == "sd" else "scale"] / (
                1 + (call.function == "rescale")
            )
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
    if name in ("center", "scale", "rescale"):
        state = recipe.learned[call.text]
        return x.times(1 / state["scale"], -state["center"] / state["scale"])
    if name == "sqrt":
        return x.bent(0.5)
    if name in _LOG_BASES:
        base = _read(arguments["base"], recipe) if "base" in arguments else float(_LOG_BASES[name])
        logged = replace(x, shift=x.shift + (name == "log1p")).bent("log")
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


@dataclass(frozen=True)
class Original:
    """The way back to the response's own scale: to its median there, or to its mean."""

    transform: Transform
    mean: bool
    weight: float
    """A mean depends on the residual variance, which is taken at this weight: the average."""

    def value(self, x: Array, sigma: Any) -> Array:
        return self._average(self.transform.undo, x, sigma)

    def slope(self, x: Array, sigma: Any) -> Array:
        return self._average(self.transform.undo_slope, x, sigma)

    def _average(self, function: Any, x: Array, sigma: Any) -> Array:
        """The function's mean under normal errors, if that is wanted."""
        if not self.mean or self.transform.bend == 1:
            return np.asarray(function(x))
        sigma = sigma / math.sqrt(self.weight)
        if self.transform.bend == "log":
            return np.asarray(function(x + sigma**2 / (2 * self.transform.scale)))
        # A whole power is defined below zero too, and then the quadrature is exact.
        floor = -np.inf if (1 / self.transform.bend).is_integer() else 0
        nodes, weights = hermegauss(24)
        pairs = zip(nodes, weights / weights.sum(), strict=True)
        return np.asarray(sum(weight * function(x + sigma * node, floor) for node, weight in pairs))

    @property
    def label(self) -> str:
        if self.transform.bend == 1:
            return self.transform.column
        return f"{self.transform.column} ({'mean' if self.mean else 'median'})"

    @property
    def note(self) -> str:
        bend, start = self.transform.bend, f"Shown on the scale of {self.transform.column}, as"
        if bend == 1:
            return f"{start} means."
        if self.mean:
            weighted = "" if self.weight == 1 else ", and a row of average weight"
            return f"{start} means, which assume normal errors on the model's scale{weighted}."
        geometric = " (geometric means)" if bend == "log" and not self.transform.inner_shift else ""
        return f"{start} medians{geometric}. For means, pass average='mean'."


class Exp:
    def value(self, x: Array, sigma: Any) -> Array:
        return np.asarray(np.exp(x))

    slope = value


class Log:
    def value(self, x: Array, sigma: Any) -> Array:
        if (x <= 0).any():
            raise RegressaxError("A ratio needs positive estimates. Use compare='difference'.")
        return np.asarray(np.log(x))

    def slope(self, x: Array, sigma: Any) -> Array:
        return 1 / x


def response_transform(design: Design) -> Transform | None:
    """The response's transform, if it can be undone for the values that the data have."""
    found = recognise(require_response(design.recipe.formula), design.recipe)
    if found is None or found.bend in (1, "log"):
        return found
    seen, power = design.profile.moments[Name(found.column).text], float(found.bend)
    inner = found.inner_scale * np.array([seen.low, seen.high]) + found.inner_shift
    if inner.min() >= 0:
        return found
    if inner.max() > 0:
        return None
    flipped = replace(found, inner_scale=-found.inner_scale, inner_shift=-found.inner_shift)
    return replace(flipped, scale=found.scale * (-1) ** int(power))


def way_back(design: Design, scale: str, average: str) -> Original | None:
    """The curve that `scale` asks for, or None where there is nothing to undo."""
    check_choice("`scale`", scale, ["model", "original"])
    check_choice("`average`", average, ["median", "mean"])
    response = require_response(design.recipe.formula)
    if scale == "model" or isinstance(response, Name):
        return None
    if (transform := response_transform(design)) is None:
        raise RegressaxError(
            f"{response.text} cannot be undone. scale='original' works for one column that was "
            "shifted or scaled, with one log, or one power of values of one sign. Use "
            "scale='model'."
        )
    if average == "mean" and transform.bend != "log" and transform.bend < 0:
        raise RegressaxError(f"Under {response.text} the mean is infinite. Use average='median'.")
    weight = design.profile.moments[Name(design.weights).text].mean if design.weights else 1.0
    return Original(transform, average == "mean", weight)
