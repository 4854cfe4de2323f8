"""The fixed table of functions that a formula may call. Nothing else can be reached from one."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from regressax.arrays import Array, Numeric
from regressax.errors import RegressaxError, unknown
from regressax.formula.tree import Call, Node
from regressax.words import listing

from . import bases
from .bases import State
from .statistics import Numbers
from .values import Factor, Levels, Logical, as_factor, is_missing, label_of, make_factor


@dataclass(frozen=True)
class Function:
    """`apply` works row by row. What depends on other rows comes from `learn`, once, at fit time.

    `learn` takes the arguments written in the formula, and returns those that `apply` takes
    after `x`. Its own `x` is the whole column: `Numbers`, or a callable that finds the levels.

    `slopes` takes what `apply` does, and gives the result's derivative in each argument, by name.
    A function without it is flat between its jumps.
    """

    apply: Callable[..., Any]
    learn: Callable[..., State] | None = None
    takes: Literal["numbers", "levels", "anything"] = "numbers"
    slopes: Callable[..., Mapping[str, Numeric]] | None = None


def _statistic(compute: Callable[[Numbers], float]) -> Function:
    def learn(x: Numbers, *, na_rm: bool = True) -> State:
        return {"value": compute(x)}

    return Function(lambda x, value: np.array(value), learn)


def _learn_scale(x: Numbers, center: bool | float = True, scale: bool | float = True) -> State:
    moments = x.moments()
    center = moments.mean if center is True else float(center)
    if scale is True:
        squares = moments.squares + moments.n * (moments.mean - center) ** 2
        scale = (squares / max(moments.n - 1, 1)) ** 0.5
    if scale is not False and scale == 0:
        raise RegressaxError("the values do not vary, so they cannot be scaled; drop this term")
    return {"center": center, "scale": float(scale or 1)}


def _learn_rescale(x: Numbers) -> State:
    state = _learn_scale(x)
    return {**state, "scale": 2 * state["scale"]}


def _standardise(x: Array, center: float, scale: float) -> Array:
    return (x - center) / scale


def _labels(values: Any) -> list[str]:
    return [label_of(value) for value in (values if isinstance(values, tuple) else [values])]


def _learn_factor(
    x: Callable[[], tuple[str, ...]],
    levels: Any = None,
    labels: Any = None,
    ordered: bool | None = None,
) -> State:
    if levels is None and labels is None:
        return {"ordered": ordered}
    found = x()
    levels = list(found) if levels is None else _labels(levels)
    labels = levels if labels is None else _labels(labels)
    if len(set(levels)) < len(levels) or len(labels) != len(levels):
        raise RegressaxError(f"give each of the levels {listing(levels)} once, and one label each")
    # Leaving values out is a way to drop rows, and an empty level is harmless. Both is a typo.
    if (empty := [level for level in levels if level not in found]) and set(found) - set(levels):
        raise unknown("level", empty[0], found)
    return {"ordered": ordered, "levels": levels, "labels": labels}


def _factor(x: Any, ordered: bool | None, levels: Any = None, labels: Any = None) -> Factor:
    factor = as_factor(x)
    ordered = factor.levels.ordered if ordered is None else bool(ordered)
    if levels is None:
        return factor.with_levels(ordered=ordered, guessed=False)
    return make_factor(factor.codes_in(levels), labels, Levels((), "declared", ordered))


def _learn_relevel(x: Callable[[], tuple[str, ...]], ref: str | float) -> State:
    levels = x()
    if not isinstance(ref, str | bool) and ref in range(1, len(levels) + 1):
        return {"first": levels[int(ref) - 1]}
    if label_of(ref) not in levels:
        raise unknown("level", ref, levels)
    return {"first": label_of(ref)}


def _relevel(x: Any, first: str) -> Factor:
    factor = as_factor(x)
    if factor.levels.ordered:
        raise RegressaxError("an ordered factor has no baseline; use factor(x, ordered = FALSE)")
    return factor.with_levels(first=first, guessed=False)


def _ifelse(test: Any, yes: Any, no: Any) -> Array | Logical | Factor:
    condition = as_numbers(test)

    def choose(first: Array, second: Array, missing: float) -> Array:
        return np.where(np.isnan(condition), missing, np.where(condition != 0, first, second))

    if isinstance(yes, Factor) or isinstance(no, Factor):
        yes, no = as_factor(yes), as_factor(no)
        labels = tuple(dict.fromkeys(yes.levels.labels + no.levels.labels))
        codes = choose(yes.codes_in(labels), no.codes_in(labels), -1)
        return Factor(codes, Levels(labels, "text"))
    chosen = choose(as_numbers(yes), as_numbers(no), np.nan)
    return Logical(chosen) if isinstance(yes, Logical) and isinstance(no, Logical) else chosen


def as_numbers(value: Any) -> Array:
    """A value as float64, so that no arithmetic happens in a type that can overflow."""
    if isinstance(value, Logical):
        return value.values
    if isinstance(value, np.ndarray | np.number):
        return np.asarray(value, dtype=float)
    raise RegressaxError("it needs one number per row")


def _log(x: Array, base: Array | None = None) -> Array:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _log_slopes(x: Array, base: Array | None = None) -> dict[str, Array]:
    if base is None:
        return {"x": 1 / x}
    return {"x": 1 / (x * np.log(base)), "base": -np.log(x) / (base * np.log(base) ** 2)}


def _ifelse_slopes(test: Any, yes: Any, no: Any) -> dict[str, Array]:
    return {"yes": as_numbers(test) != 0, "no": as_numbers(test) == 0}


def _of_x(slope: Callable[..., Numeric]) -> Callable[..., dict[str, Numeric]]:
    """The `slopes` of a function whose other arguments are constants."""
    return lambda x, **state: {"x": slope(x, **state)}


def _elementwise(ufunc: Callable[[Array], Array], slope: Callable[[Array], Numeric]) -> Function:
    return Function(lambda x: ufunc(x), slopes=_of_x(slope))


def _standardising(learn: Callable[..., State]) -> Function:
    return Function(_standardise, learn, slopes=_of_x(lambda x, center, scale: 1 / scale))


ELEMENTWISE: dict[str, Callable[[Array], Numeric]] = {
    "log2": lambda x: 1 / (x * np.log(2)),
    "log10": lambda x: 1 / (x * np.log(10)),
    "log1p": lambda x: 1 / (1 + x),
    "exp": np.exp,
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "abs": np.sign,
    "sin": np.cos,
    "cos": lambda x: -np.sin(x),
    "floor": np.zeros_like,
}
"""Functions that NumPy has under the same name, each with its derivative."""

_SAME = _of_x(lambda x: 1.0)

FUNCTIONS = {
    "I": Function(lambda x: x, takes="anything", slopes=_SAME),
    "offset": Function(lambda x: x, slopes=_SAME),
    "as.numeric": Function(lambda x: x, slopes=_SAME),
    "log": Function(_log, slopes=_log_slopes),
    **{name: _elementwise(getattr(np, name), slope) for name, slope in ELEMENTWISE.items()},
    "pmin": Function(lambda x, y: np.minimum(x, y), slopes=lambda x, y: {"x": x <= y, "y": x > y}),
    "pmax": Function(lambda x, y: np.maximum(x, y), slopes=lambda x, y: {"x": x >= y, "y": x < y}),
    "ifelse": Function(_ifelse, takes="anything", slopes=_ifelse_slopes),
    "is.na": Function(lambda x: Logical(is_missing(x).astype(float)), takes="anything"),
    "mean": _statistic(lambda x: x.moments().mean),
    "median": _statistic(Numbers.median),
    "sd": _statistic(lambda x: x.moments().sd),
    "min": _statistic(lambda x: x.moments().low),
    "max": _statistic(lambda x: x.moments().high),
    "center": _standardising(lambda x: _learn_scale(x, scale=False)),
    "scale": _standardising(_learn_scale),
    "rescale": _standardising(_learn_rescale),
    "poly": Function(bases.poly, bases.learn_poly, slopes=_of_x(bases.poly_slope)),
    "ns": Function(bases.ns, bases.learn_ns, slopes=_of_x(bases.ns_slope)),
    "bs": Function(bases.bs, bases.learn_bs, slopes=_of_x(bases.bs_slope)),
    "factor": Function(_factor, _learn_factor, "levels"),
    "as.factor": Function(_factor, _learn_factor, "levels"),
    "ordered": Function(
        _factor,
        lambda x, levels=None, labels=None: _learn_factor(x, levels, labels, True),
        "levels",
    ),
    "relevel": Function(_relevel, _learn_relevel, "levels"),
    # The other arguments of C name a coding. They are read as syntax, and never evaluated.
    "C": Function(_factor, lambda x, contr=None, *, base=None: {"ordered": None}, "levels"),
}
_PACKAGES = ("", "base", "stats", "splines", "arm", "datawizard")
_signature = cache(inspect.signature)


def bind(call: Call) -> tuple[Function, dict[str, Node]]:
    """The function that a call names, and its arguments by parameter, matched as R does."""
    if call.function not in FUNCTIONS or call.written.rpartition("::")[0] not in _PACKAGES:
        raise unknown("function", call.written, FUNCTIONS, most=len(FUNCTIONS))
    function = FUNCTIONS[call.function]
    parameters = _signature(function.learn or function.apply).parameters
    bound: dict[str, Node] = {}
    for keyword, node in call.arguments:
        if keyword is not None:
            spelt = keyword.lower().replace(".", "_")
            matches = [name for name in parameters if name.startswith(spelt)]
            if len(matches) != 1 or matches[0] in bound:
                valid = [name.replace("_", ".") for name in parameters if name not in bound]
                raise unknown(f"or repeated argument in {call.text}", keyword, valid)
            bound[matches[0]] = node
    free = [n for n, p in parameters.items() if n not in bound and p.kind is not p.KEYWORD_ONLY]
    unnamed = [node for keyword, node in call.arguments if keyword is None]
    bound.update(zip(free, unnamed, strict=False))
    needed = {name for name, p in parameters.items() if p.default is p.empty}
    if len(unnamed) > len(free) or not needed <= set(bound):
        raise RegressaxError(
            f"{call.text} has the wrong number of arguments. "
            f"Write it as {call.function}({', '.join(parameters).replace('_', '.')})."
        )
    return function, bound
