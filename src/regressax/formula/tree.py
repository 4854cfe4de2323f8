"""The syntax tree of an R expression. Each node prints itself the way R does."""

import json
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

CONSTANTS = {"TRUE": True, "FALSE": False, "NA": None}
_SAME_IN_NUMPY = (
    *("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sign", "floor", "trunc"),
    *("round", "sin", "cos", "tan", "tanh", "mean", "median", "min", "max"),
)
_FROM_NUMPY = {
    **{name: name for name in _SAME_IN_NUMPY},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "tanh")},
    "absolute": "abs",
    "ceil": "ceiling",
    "isnan": "is.na",
    "maximum": "pmax",
    "minimum": "pmin",
    "where": "ifelse",
}
_TIGHT_OPERATORS = {"/", "^", ":", "%%", "%/%"}


@dataclass(frozen=True)
class Name:
    name: str

    @cached_property
    def text(self) -> str:
        return quote_name(self.name)


@dataclass(frozen=True)
class Literal:
    value: float | bool | str | None

    @cached_property
    def text(self) -> str:
        match self.value:
            case None:
                return "NA"
            case bool():
                return str(self.value).upper()
            case str():
                return json.dumps(self.value, ensure_ascii=False)
        return format_number(self.value)


@dataclass(frozen=True)
class Unary:
    operator: str
    operand: "Node"

    @cached_property
    def text(self) -> str:
        return self.operator + self.operand.text


@dataclass(frozen=True)
class Chain:
    """Operators of one precedence, applied left to right. Being flat, a long sum is not deep."""

    first: "Node"
    rest: tuple[tuple[str, "Node"], ...]

    @cached_property
    def text(self) -> str:
        return self.first.text + "".join(
            (operator if operator in _TIGHT_OPERATORS else f" {operator} ") + operand.text
            for operator, operand in self.rest
        )


@dataclass(frozen=True)
class Brackets:
    inner: "Node"

    @cached_property
    def text(self) -> str:
        return f"({self.inner.text})"


@dataclass(frozen=True)
class Call:
    written: str
    """The function's name with its package, if it had one: `splines::ns`."""
    arguments: "Arguments"

    @property
    def function(self) -> str:
        """Its name in R, with no package. That of `np.log` is `log`."""
        module, _, name = self.written.partition(".")
        if module in ("np", "numpy"):
            return _FROM_NUMPY.get(name, f"np.{name}")
        return self.written.rpartition("::")[2]

    @cached_property
    def text(self) -> str:
        parts = (f"{key} = {node.text}" if key else node.text for key, node in self.arguments)
        return f"{self.written}({', '.join(parts)})"


Node = Name | Literal | Unary | Chain | Brackets | Call
Arguments = tuple[tuple[str | None, Node], ...]


def children(node: Node) -> list[Node]:
    match node:
        case Unary(_, inner) | Brackets(inner):
            return [inner]
        case Chain(first, rest):
            return [first, *(operand for _, operand in rest)]
        case Call(_, arguments):
            return [argument for _, argument in arguments]
    return []


def walk(node: Node) -> Iterator[Node]:
    """Every node of a tree, inner ones first."""
    for child in children(node):
        yield from walk(child)
    yield node


def substitute(node: Node, name: str, replacement: Node) -> Node:
    """The tree with `replacement` wherever `name` stood."""

    def inside(child: Node) -> Node:
        return substitute(child, name, replacement)

    match node:
        case Name(found) if found == name:
            return replacement
        case Unary(operator, operand):
            return Unary(operator, inside(operand))
        case Brackets(inner):
            return Brackets(inside(inner))
        case Chain(first, rest):
            return Chain(inside(first), tuple((op, inside(operand)) for op, operand in rest))
        case Call(written, arguments):
            return Call(written, tuple((key, inside(value)) for key, value in arguments))
    return node


def is_name_part(character: str) -> bool:
    """Letters of any script with their accents and vowel signs, digits, `.` and `_`."""
    return character in "._" or unicodedata.category(character)[0] in "LMN"


def quote_name(name: str) -> str:
    """A column's name as a formula must spell it: in back-quotes unless it is a plain word."""
    plain = (
        name not in CONSTANTS
        and (name[:1].isalpha() or (name[:1] == "." and not name[1:2].isdigit()))
        and all(map(is_name_part, name))
    )
    return name if plain else "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def format_number(value: float) -> str:
    """Up to 15 significant digits, in fixed notation unless scientific is shorter."""
    mantissa, _, exponent = f"{value:.14e}".partition("e")
    if not exponent:
        return mantissa.replace("inf", "Inf")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = len(mantissa.partition(".")[2]) - int(exponent)
    return min(f"{value:.{max(decimals, 0)}f}", f"{mantissa}e{exponent}", key=len)
