"""Read a claim about the coefficients, such as `x + x:gb > 0`, with the formula parser."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from regressax.designs.evaluate import ARITHMETIC
from regressax.designs.functions import ELEMENTWISE
from regressax.errors import RegressaxError, unknown
from regressax.formula.parser import parse
from regressax.formula.tree import Brackets, Call, Chain, Literal, Name, Node, Unary

from .uncertain import Formula

_SIDES = {"=": 0, "==": 0, ">": 1, ">=": 1, "<": -1, "<=": -1}
_FUNCTIONS = ("log", *ELEMENTWISE)


class Claim(NamedTuple):
    label: str
    side: int
    """The sign that it gives to left minus right, or 0 for equality."""
    formula: Formula
    uses: frozenset[int]


def read_claims(
    claims: str | Iterable[str] | Mapping[str, str], names: Sequence[str]
) -> list[Claim]:
    if not isinstance(claims, Iterable) or not claims:
        raise RegressaxError("Give a hypothesis such as 'x > 0', or a list of them.")
    if not isinstance(claims, Mapping):
        claims = {text: text for text in ([claims] if isinstance(claims, str) else claims)}
    return [_read_claim(label, text, names) for label, text in claims.items()]


def _read_claim(label: str, text: str, names: Sequence[str]) -> Claim:
    try:
        tree, side = parse(text), 0
    except RegressaxError as error:
        advice = "A name such as `factor(k)2` or `poly(x, 2)1` goes in back-quotes, whole."
        raise RegressaxError(f"{error}\n{advice}") from None
    if isinstance(tree, Chain) and tree.rest[0][0] in _SIDES:
        symbol, right = tree.rest[0]
        tree, side = Chain(tree.first, (("-", right),)), _SIDES[symbol]
    uses: set[int] = set()
    formula = _compile(tree, names, uses)
    if not uses:
        raise RegressaxError(f"{text!r} names no coefficient. Write it as 'x > 0' or 'a = b'.")
    return Claim(label, side, formula, frozenset(uses))


def _find(node: Node, names: Sequence[str]) -> int | None:
    """A coefficient as it is printed, or back-quoted, or with brms's prefix."""
    spelt = [node.text]
    if isinstance(node, Name):
        spelt.append(node.name)
    if isinstance(node, Chain) and node.rest[0][0] == ":":
        parts = [node.first, *(part for _, part in node.rest)]
        spelt.append(":".join(part.name if isinstance(part, Name) else part.text for part in parts))
    spelt += [name.removeprefix("b_") for name in spelt]
    if {"Intercept", "(Intercept)"} & set(spelt):
        spelt += ["Intercept", "(Intercept)"]
    for name in spelt:
        if names.count(name) > 1:
            raise RegressaxError(f"Two coefficients are named {name!r}. Rename a column or level.")
        if name in names:
            return names.index(name)
    return None


def _compile(node: Node, names: Sequence[str], uses: set[int]) -> Formula:
    if isinstance(node, Literal) and isinstance(number := node.value, float):
        return lambda b, xp: xp.float64(number)
    if (position := _find(node, names)) is not None:
        uses.add(position)
        return lambda b, xp: b[position]
    match node:
        case Brackets(inner) | Unary("+", inner):
            return _compile(inner, names, uses)
        case Unary("-", inner):
            return _compile(Chain(Literal(0.0), (("-", inner),)), names, uses)
        case Chain(Unary(sign, first), rest) if rest[0][0] == ":":  # -x:g means -(x:g) here
            return _compile(Unary(sign, Chain(first, rest)), names, uses)
        case Call(function, ((None, argument),)) if function in _FUNCTIONS:
            inside = _compile(argument, names, uses)
            return lambda b, xp: getattr(xp, function)(inside(b, xp))
        case Chain(first, rest) if all(symbol in "+-*/^" for symbol, _ in rest):
            start = _compile(first, names, uses)
            steps = [
                (ARITHMETIC[symbol], _compile(operand, names, uses)) for symbol, operand in rest
            ]

            def chain(b: Any, xp: Any) -> Any:
                result = start(b, xp)
                for operation, operand in steps:
                    result = operation(result, operand(b, xp))
                return result

            return chain
        case Chain(_, ((symbol, _), *_)) if symbol != ":":
            raise RegressaxError(
                f"A hypothesis has one of =, < or >, and arithmetic; not {symbol!r}."
            )
    raise unknown("coefficient", node.name if isinstance(node, Name) else node.text, names)
