"""mgcv's smooth terms, and `ar` for autocorrelated errors, as a formula writes them."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from regressax.errors import RegressaxError, check_choice, check_count, unknown

from .tree import Brackets, Call, Chain, Literal, Name, Node, Unary, children

MAX_BASIS = 500
"""Of the columns of one smooth."""
_BASES = ("tp", "cr", "cc")
_OF_GROUPS = ("re", "fs")
_MOST_VARIABLES = 4
_HIGHEST_ORDER = 4


class MarginCall(NamedTuple):
    """One basis. A tensor product has several."""

    variables: tuple[Node, ...]
    basis: str
    k: int | None
    """Its size, if that was given."""
    m: int | None
    """The order of the derivative that is penalised, if that was given."""


class SmoothCall(NamedTuple):
    call: Call
    margins: tuple[MarginCall, ...]
    by: Node | None
    factor: tuple[Node, ...] = ()
    """For `fs` and `re`, the variables whose combinations are the groups."""
    is_fixed: bool = False
    """mgcv's `fx`: it has no penalty."""
    is_penalised_part: bool = False
    """Which of its columns a formula makes: those that are penalised, or those that are free."""

    @property
    def text(self) -> str:
        return self.call.text

    @property
    def label(self) -> str:
        """As mgcv prints it, with no options."""
        variables = (node.text for name, node in self.call.arguments if name is None)
        return f"{self.call.function}({','.join(variables)})"

    @property
    def numbers(self) -> tuple[Node, ...]:
        return tuple(node for margin in self.margins for node in margin.variables)

    @property
    def variables(self) -> tuple[Node, ...]:
        """All that its columns are made of."""
        return (*self.numbers, self.by) if self.by else self.numbers

    @property
    def is_random_effect(self) -> bool:
        return self.margins[0].basis == "re"

    def with_sizes(self, sizes: Sequence[int]) -> Call:
        """The same call, with another `k` for each margin."""
        k = tuple((None, Literal(float(size))) for size in sizes)
        others = (argument for argument in self.call.arguments if argument[0] != "k")
        return Call(self.call.written, (*others, ("k", Call("c", k) if k[1:] else k[0][1])))


class Autoregression(NamedTuple):
    call: Call
    time: Node
    series: tuple[Node, ...]
    rho: float | None


def is_smooth(node: Node) -> bool:
    return isinstance(node, Call) and node.function in ("s", "te", "ti", "t2")


def is_autoregression(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "ar"


def brms_label(label: str) -> str:
    """
    >>> brms_label("s(x,z):groupa")
    'sxz:groupa'
    """
    return re.sub(r"[^\w.:]", "", label)


def read_smooth(call: Call, labels: Collection[str]) -> SmoothCall:
    """`labels` are the columns that hold no numbers, which tell a factor from its covariates."""
    variables = tuple(node for name, node in call.arguments if name is None)
    options = _options(call, ["k", "m", "bs", "by", "fx", "xt" if call.function == "s" else "d"])
    if not 0 < len(variables) <= _MOST_VARIABLES or any(isinstance(v, Literal) for v in variables):
        raise RegressaxError(
            f"Cannot read {call.text}. A smooth takes up to {_MOST_VARIABLES} variables, and then "
            f"options by name, as in {call.function}(time, k = 10)."
        )
    by = options.pop("by", None)
    given = {name: _constants(call, node) for name, node in options.items()}
    is_fixed = given.get("fx") == [True]
    if call.function != "s":
        return SmoothCall(call, _tensor_margins(call, variables, given), by, is_fixed=is_fixed)

    k, m, basis = (_for_each(call, name, given, 1)[0] for name in ("k", "m", "bs"))
    check_choice(f"`bs` in {call.text}", basis := basis or "tp", [*_BASES, *_OF_GROUPS])
    if basis not in _OF_GROUPS:
        return SmoothCall(call, (_margin(call, variables, basis, k, m),), by, is_fixed=is_fixed)

    factor = tuple(node for node in variables if _names_groups(node, labels))
    if basis == "fs" and factor == variables:  # its number is text, which the data will refuse
        factor = ()
    factor = factor or (variables[:1] if basis == "re" else variables[-1:])
    numbers = tuple(node for node in variables if node not in factor)
    if basis == "re":
        return SmoothCall(call, (MarginCall(numbers, "re", None, None),), by, factor)
    if not numbers or is_fixed:
        raise RegressaxError(
            f"{call.text} needs a number and a grouping factor, and is always penalised, as in "
            "s(time, speaker, bs = 'fs')."
        )
    (basis,) = _for_each(call, "xt", given, 1)
    return SmoothCall(call, (_margin(call, numbers, basis or "tp", k, m),), by, factor)


def _names_groups(node: Node, labels: Collection[str]) -> bool:
    if isinstance(node, Call):
        return node.function in ("factor", "as.factor", "ordered", "interaction")
    return isinstance(node, Name) and node.name in labels


def _tensor_margins(
    call: Call, variables: tuple[Node, ...], given: dict[str, list[Any]]
) -> tuple[MarginCall, ...]:
    counts = [check_count("d", d) for d in given.get("d", [1] * len(variables))]
    if sum(counts) != len(variables):
        raise RegressaxError(f"In {call.text}, `d` must add up to the number of variables.")
    options = (_for_each(call, name, given, len(counts)) for name in ("bs", "k", "m"))
    margins, rest = [], variables
    for count, basis, k, m in zip(counts, *options, strict=True):
        own, rest = rest[:count], rest[count:]
        margins.append(_margin(call, own, basis or ("cr" if count == 1 else "tp"), k, m))
    return tuple(margins)


def _margin(call: Call, variables: tuple[Node, ...], basis: str, k: Any, m: Any) -> MarginCall:
    check_choice(f"basis in {call.text}", basis, _BASES)
    if basis != "tp" and len(variables) > 1:
        raise RegressaxError(
            f"In {call.text}, the basis {basis!r} takes one variable. For several, use te()."
        )
    k = None if k in (None, -1) else check_count(f"k in {call.text}", k, 2, MAX_BASIS)
    m = None if m is None else check_count(f"m in {call.text}", m, 1, _HIGHEST_ORDER)
    return MarginCall(variables, basis, k, m if basis == "tp" else None)


def read_autoregression(call: Call) -> Autoregression:
    """`ar(time, series, rho = 0.6)`. brms's `gr` and `p = 1` are understood."""
    given = _options(call, ["time", "series", "gr", "rho", "p"])
    if "gr" in given:
        given["series"] = given.pop("gr")
    free = [name for name in ("time", "series", "rho") if name not in given]
    unnamed = [node for name, node in call.arguments if name is None]
    given |= zip(free, unnamed, strict=False)
    if "time" not in given or len(unnamed) > len(free) or given.get("p", _ONE) != _ONE:
        raise RegressaxError(
            f"Cannot read {call.text}. Errors can follow an AR(1) within each series, as in "
            "ar(time, token) or ar(time, speaker:word, rho = 0.6)."
        )
    rho, *more = _constants(call, given["rho"]) if "rho" in given else [None]
    if more or not (rho is None or (isinstance(rho, float) and abs(rho) < 1)):
        raise RegressaxError(f"In {call.text}, rho is a correlation: between -1 and 1.")
    series = given.get("series")
    is_crossed = isinstance(series, Chain) and all(symbol == ":" for symbol, _ in series.rest)
    nodes = () if series is None else tuple(children(series)) if is_crossed else (series,)
    return Autoregression(call, given["time"], nodes, rho)


_ONE = Literal(1.0)


def _options(call: Call, known: Sequence[str]) -> dict[str, Node]:
    options: dict[str, Node] = {}
    for name, node in call.arguments:
        if name is not None:
            if name not in known or name in options:
                raise unknown(f"or repeated argument in {call.text}", name, known)
            options[name] = node
    return options


def _constants(call: Call, node: Node) -> list[Any]:
    match node:
        case Literal(value):
            return [value]
        case Name("T" | "True" | "F" | "False" as truth):
            return [truth.startswith("T")]
        case Unary("-", Literal(float(value))):
            return [-value]
        case Brackets() | Call("c" | "list"):
            return [value for inner in children(node) for value in _constants(call, inner)]
    raise RegressaxError(
        f"In {call.text}, {node.text} must be written out as a constant, such as 10 or 'cr'."
    )


def _for_each(call: Call, name: str, given: dict[str, list[Any]], count: int) -> list[Any]:
    values = given.get(name, [None])
    if len(values) not in (1, count):
        many = f"one value, or one for each of its {count} margins" if count > 1 else "one value"
        raise RegressaxError(f"In {call.text}, `{name}` takes {many}.")
    return values * (count // len(values))
