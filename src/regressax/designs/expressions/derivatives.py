"""The exact derivative of an expression in one column, by the chain rule.

A finite difference loses its digits to a large offset, such as a timestamp's.
"""

from collections.abc import Sequence

import numpy as np

from regressax.arrays import Array, Numeric
from regressax.designs.data.values import Basis, Value
from regressax.formula.tree import Brackets, Call, Chain, Name, Node, Unary

from .evaluate import ARITHMETIC, Scope
from .functions import bind, power_slopes


def slopes_of(nodes: Sequence[Node], scope: Scope, column: str, n: int) -> dict[str, Value]:
    """By label, the derivative in each of `n` rows of those variables that move with `column`."""
    slopes: dict[str, Value] = {}
    for node in nodes:
        with np.errstate(all="ignore"):
            slope = _slope(node, scope, column)
        if slope is not None:
            slopes[node.text] = Basis(slope) if np.ndim(slope) == 2 else np.full(n, slope)
    return slopes


def _slope(node: Node, scope: Scope, column: str) -> Numeric | None:
    """None where an expression does not read the column, or only jumps with it."""
    match node:
        case Name(name) if name == column:
            return 1.0
        case Brackets(inner) | Unary("+", inner):
            return _slope(inner, scope, column)
        case Unary("-", inner):
            return _total([(-1.0, _slope(inner, scope, column))])
        case Chain(first, rest) if all(symbol in ARITHMETIC for symbol, _ in rest):
            value = scope.numbers(first)
            slope = _slope(first, scope, column)
            for symbol, operand in rest:
                other = scope.numbers(operand)
                left, right = _partials(symbol, value, other)
                slope = _total([(left, slope), (right, _slope(operand, scope, column))])
                value = ARITHMETIC[symbol](value, other)
            return slope
        case Call() if node.function != "c":
            function, arguments = bind(node)
            if function.slopes is None or not isinstance(scope.value(node), np.ndarray | Basis):
                return None
            partials = function.slopes(**scope.arguments(node), **scope.learned.get(node.text, {}))
            inside = {name: _slope(arguments[name], scope, column) for name in partials}
            return _total([(partials[name], inside[name]) for name in partials])
    return None


def _partials(symbol: str, a: Array, b: Array) -> tuple[Numeric, Numeric]:
    """The derivatives of `a symbol b` in `a` and in `b`."""
    match symbol:
        case "+":
            return 1.0, 1.0
        case "-":
            return 1.0, -1.0
        case "*":
            return b, a
        case "/":
            return 1 / b, -a / b**2
        case "^":
            slopes = power_slopes(a, b)
            return slopes["x"], slopes["y"]
        case "%%":
            return 1.0, -(a // b)
    return 0.0, 0.0


def _total(links: Sequence[tuple[Numeric, Numeric | None]]) -> Numeric | None:
    """The sum of outer times inner derivatives. A branch that is not taken may be undefined."""
    products = [
        # Transposed, so that a basis, which has rows by columns, broadcasts against the rows.
        np.where(np.equal(outer, 0).T, 0, np.transpose(outer) * np.transpose(inner)).T
        for outer, inner in links
        if inner is not None
    ]
    return sum(products) if products else None
