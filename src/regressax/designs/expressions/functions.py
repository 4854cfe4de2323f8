"""The fixed table of functions that a formula may call. Nothing else can be reached from one."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from regressax.arrays import Array, Numeric
from regressax.designs.data.statistics import Numbers
from regressax.designs.data.values import Factor, Levels, Logical, as_factor, is_missing
from regressax.errors import RegressaxError, unknown
from regressax.formula.tree import Call, Node

from . import bases, conversions, dates, factors
from .bases import State
from .elementwise import ELEMENTWISE, Elementwise, rounded

MAX_LISTED = 10_000
CODING_ARGUMENTS = ("contrast", "base")
"""Of `C`. They are read as syntax, and never evaluated."""


@dataclass(frozen=True)
class Function:
    """`apply` works row by row. What depends on other rows comes from `learn`, once, at fit time.

    `learn` takes the arguments written in the formula, and returns those that `apply` takes
    after `x`. Its own `x` is the whole column: `Numbers`, or a callable that finds the levels.
    A function that takes "bins" reads numbers and gives levels, which refits must not learn again.

    `slopes` takes what `apply` does, and gives the result's derivative in each argument, by name.
    A function without it is flat between its jumps.
    """

    apply: Callable[..., Any]
    learn: Callable[..., State] | None = None
    takes: Literal["numbers", "bins", "levels", "anything"] = "numbers"
    slopes: Callable[..., Mapping[str, Numeric]] | None = None

    @property
    def reads_numbers(self) -> bool:
        return self.takes in ("numbers", "bins")


def _statistic(compute: Callable[[Numbers], float]) -> Function:
    def learn(x: Numbers, *, na_rm: bool = True) -> State:
        return {"value": compute(x)}

    return Function(lambda x, value: np.array(value), learn)


def _learn_quantile(
    x: Numbers, probs: Any = (0, 0.25, 0.5, 0.75, 1), *, na_rm: bool = True
) -> State:
    shares = np.array(probs, dtype=float, ndmin=1)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise RegressaxError("`probs` must lie from 0 to 1")
    return {"values": x.quantiles(shares).tolist()}


def _listed(x: Array, values: list[float]) -> Array | tuple[float, ...]:
    return tuple(values) if len(values) > 1 else np.array(values[0])


def _seq(from_: Array, to: Array, by: Array | float = 1.0) -> tuple[float, ...]:
    start, stop, step = (np.asarray(value).item() for value in (from_, to, by))
    if not step or not 0 <= (steps := (stop - start) / step) <= MAX_LISTED:
        raise RegressaxError(f"`by` must lead from `from` to `to` in at most {MAX_LISTED:,} steps")
    points = start + step * np.arange(int(steps + 1e-10) + 1)
    return tuple(np.clip(points, min(start, stop), max(start, stop)).tolist())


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


def _learn_standardize(x: Numbers) -> State:
    """patsy's, whose standard deviation divides by n."""
    state, n = _learn_scale(x), x.moments().n
    return {**state, "scale": state["scale"] * ((n - 1) / n) ** 0.5}


def _standardise(x: Array, center: float, scale: float) -> Array:
    return (x - center) / scale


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
    return _whichever(as_numbers(test) != 0, "yes", "no")


def _whichever(is_first: Array, first: str, second: str) -> dict[str, Array]:
    """The slopes of a function that passes on one of two arguments."""
    return {first: np.where(is_first, 1.0, 0.0), second: np.where(is_first, 0.0, 1.0)}


def power_slopes(x: Array, y: Array) -> dict[str, Array]:
    return {"x": np.where(y == 0, 0, y * x ** (y - 1)), "y": x**y * np.log(x)}


def _of_x(slope: Callable[..., Numeric]) -> Callable[..., dict[str, Numeric]]:
    """The `slopes` of a function whose other arguments are constants."""
    return lambda x, **state: {"x": slope(x, **state)}


def _elementwise(function: Elementwise) -> Function:
    return Function(lambda x: function.value(x), slopes=function.slope and _of_x(function.slope))


def _standardising(learn: Callable[..., State]) -> Function:
    return Function(_standardise, learn, slopes=_of_x(lambda x, center, scale: 1 / scale))


_SAME = _of_x(lambda x: 1.0)

FUNCTIONS = {
    "I": Function(lambda x: x, takes="anything", slopes=_SAME),
    "offset": Function(lambda x: x, slopes=_SAME),
    "as.numeric": Function(
        conversions.as_numeric,
        conversions.learn_numeric,
        "anything",
        _of_x(lambda x, levels=None: 1.0),
    ),
    "as.integer": Function(
        lambda x, levels=None: np.trunc(conversions.as_numeric(x, levels)),
        conversions.learn_numeric,
        "anything",
    ),
    "as.logical": Function(conversions.as_logical, takes="anything"),
    "as.character": Function(conversions.as_character, lambda x: {}, "levels"),
    "as.Date": Function(dates.as_date, takes="anything"),
    "log": Function(_log, slopes=_log_slopes),
    **{name: _elementwise(function) for name, function in ELEMENTWISE.items()},
    "round": Function(rounded),
    "np.power": Function(lambda x, y: x**y, slopes=power_slopes),
    "np.square": _elementwise(Elementwise(np.square, lambda x: 2 * x)),
    "pmin": Function(
        lambda x, y: np.minimum(x, y), slopes=lambda x, y: _whichever(x <= y, "x", "y")
    ),
    "pmax": Function(
        lambda x, y: np.maximum(x, y), slopes=lambda x, y: _whichever(x >= y, "x", "y")
    ),
    "ifelse": Function(_ifelse, takes="anything", slopes=_ifelse_slopes),
    "is.na": Function(lambda x: Logical(is_missing(x).astype(float)), takes="anything"),
    "mean": _statistic(lambda x: x.moments().mean),
    "median": _statistic(Numbers.median),
    "sd": _statistic(lambda x: x.moments().sd),
    "min": _statistic(lambda x: x.moments().low),
    "max": _statistic(lambda x: x.moments().high),
    "quantile": Function(_listed, _learn_quantile),
    "seq": Function(_seq),
    "rank": Function(conversions.rank, conversions.learn_rank),
    "center": _standardising(lambda x: _learn_scale(x, scale=False)),
    "scale": _standardising(_learn_scale),
    "rescale": _standardising(_learn_rescale),
    "standardize": _standardising(_learn_standardize),
    "poly": Function(bases.poly, bases.learn_poly, slopes=_of_x(bases.poly_slope)),
    "ns": Function(bases.ns, bases.learn_ns, slopes=_of_x(bases.ns_slope)),
    "bs": Function(bases.bs, bases.learn_bs, slopes=_of_x(bases.bs_slope)),
    "factor": Function(factors.to_factor, factors.learn_factor, "levels"),
    "as.factor": Function(factors.to_factor, factors.learn_factor, "levels"),
    "ordered": Function(
        factors.to_factor,
        lambda x, levels=None, labels=None: factors.learn_factor(x, levels, labels, True),
        "levels",
    ),
    "relevel": Function(factors.relevel, factors.learn_relevel, "levels"),
    "C": Function(factors.to_factor, factors.learn_coded, "levels"),
    "cut": Function(conversions.cut, conversions.learn_cut, "bins"),
    "interaction": Function(conversions.interaction, conversions.learn_interaction, "levels"),
}
_PACKAGES = ("", "base", "stats", "splines", "arm", "datawizard")
_UNSUPPORTED = {
    "mo": "Monotonic effects are not supported. Use ordered(x), or C(x, successive) for each step.",
    "s te ti t2 ar": "It is a term of its own, to be added with +, in gam.",
    "gp": "Gaussian processes are not supported. For a curve, use s(x).",
    "Error": "Error strata are for aov. Use lmer with a term such as (1 + a | subject).",
    "gr mm": "Only plain grouping factors are supported, as in (1 | speaker).",
    "me mi": "Measurement error and missing values cannot be modelled.",
    "cs": "Category-specific effects are not supported.",
    "ma arma cosy unstr": "For correlated residuals, there is only ar(time, series).",
    "Surv strata": "Survival models are not supported.",
    "mvbind": "Multivariate models are not supported. For one model to a response, use lm_many.",
}
"""The special terms of R's packages, for which the nearest name of ours would be a false lead."""
_signature = cache(inspect.signature)


def bind(call: Call) -> tuple[Function, dict[str, Node]]:
    """The function that a call names, and its arguments by parameter, matched as R does.

    Any number of them may stand for a `*parameter`. They get R's names: `..1`, `..2` and so on.
    """
    if call.function not in FUNCTIONS or call.written.rpartition("::")[0] not in _PACKAGES:
        for names, reason in _UNSUPPORTED.items():
            if call.function in names.split():
                raise RegressaxError(f"Cannot fit {call.text}. {reason}")
        raise unknown("function", call.written, FUNCTIONS, most=len(FUNCTIONS))
    function = FUNCTIONS[call.function]
    declared = _signature(function.learn or function.apply).parameters
    parameters = {name: p for name, p in declared.items() if p.kind is not p.VAR_POSITIONAL}
    unnamed = [node for keyword, node in call.arguments if keyword is None]
    bound: dict[str, Node] = {}
    if len(parameters) < len(declared):
        if not unnamed:
            raise RegressaxError(f"{call.text} needs some variables, as in {call.function}(a, b).")
        bound, unnamed = {f"..{i + 1}": node for i, node in enumerate(unnamed)}, []
    for keyword, node in call.arguments:
        if keyword is not None:
            spelt = keyword.lower().replace(".", "_")
            matches = [name for name in parameters if name.startswith(spelt)]
            if len(matches) != 1 or matches[0] in bound:
                valid = [name.replace("_", ".") for name in parameters if name not in bound]
                raise unknown(f"or repeated argument in {call.text}", keyword, valid)
            bound[matches[0]] = node
    free = [n for n, p in parameters.items() if n not in bound and p.kind is not p.KEYWORD_ONLY]
    bound.update(zip(free, unnamed, strict=False))
    needed = {name for name, p in parameters.items() if p.default is p.empty}
    if len(unnamed) > len(free) or not needed <= set(bound):
        raise RegressaxError(
            f"{call.text} has the wrong number of arguments. "
            f"Write it as {call.function}({', '.join(parameters).replace('_', '.')})."
        )
    return function, bound


def row_arguments(call: Call) -> dict[str, Node]:
    """The arguments that have a value in each row. The others are options to learn with."""
    function, arguments = bind(call)
    if function.learn is None:
        return arguments
    return {name: node for name, node in arguments.items() if name == "x" or name.startswith("..")}


def options(call: Call) -> dict[str, Node]:
    read = [*row_arguments(call), *(CODING_ARGUMENTS if call.function == "C" else ())]
    return {name: node for name, node in bind(call)[1].items() if name not in read}
