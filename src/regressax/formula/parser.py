"""A precedence-climbing parser for the part of R's syntax that formulas use."""

from functools import lru_cache

from regressax.errors import RegressaxError

from .tokens import COLUMN_ALONE, Token, syntax_error, tokenize
from .tree import CONSTANTS, Arguments, Brackets, Call, Chain, Literal, Name, Node, Unary

MAX_LENGTH = 100_000
MAX_DEPTH = 100

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_BINARY = {
    "=": 1,
    "~": 2,
    **dict.fromkeys(["|", "||"], 3),
    **dict.fromkeys(["&", "&&"], 4),
    **dict.fromkeys(COMPARISONS, 6),
    **dict.fromkeys(["+", "-"], 7),
    **dict.fromkeys(["*", "/"], 8),
    **dict.fromkeys(["%in%", "%%", "%/%"], 9),
    ":": 10,
    "^": 12,
}
_PREFIX = {"~": 2, "!": 5, "+": 11, "-": 11}
_UNCHAINED = {"=", "~", *COMPARISONS}
_CLOSING = {"(": ")", "[": "]"}


def parse(text: str) -> Node:
    """The tree of an expression.

    >>> parse("y~I(x**2/ 1.0)+`RT (ms)`").text
    'y ~ I(x^2/1) + `RT (ms)`'
    """
    if not isinstance(text, str):
        raise RegressaxError(f"Expected text such as 'y ~ x', but got {type(text).__name__}.")
    if len(text) > MAX_LENGTH:
        raise RegressaxError(
            f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}. "
            "Use `.` to stand for all the other columns."
        )
    return _parse(text)


@lru_cache(maxsize=256)
def _parse(text: str) -> Node:
    parser = _Parser(text)
    tree = parser.expression(0, depth=0)
    if parser.next.kind != "end":
        raise parser.stray()
    return tree


def _call(name: str, arguments: Arguments) -> Node:
    """patsy's `Q("RT (ms)")` is only a way to quote a name."""
    match name, arguments:
        case "Q", ((None, Literal(str(column))),) if column:
            return Name(column)
    return Call(name, arguments)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.pending = list(tokenize(text))[::-1]

    @property
    def next(self) -> Token:
        return self.pending[-1]

    def accept(self, symbol: str) -> bool:
        found = self.next[:2] == ("symbol", symbol)
        if found:
            self.pending.pop()
        return found

    def error(self, token: Token, problem: str) -> RegressaxError:
        return syntax_error(self.text, token.start, token.stop, problem)

    def stray(self) -> RegressaxError:
        if self.next[:2] == ("symbol", "["):
            return self.error(self.next, f"unexpected '['; {COLUMN_ALONE}")
        if self.next.kind == "symbol" and self.next.value != "(":
            return self.error(self.next, f"unexpected {self.next.value!r}")
        return self.error(
            self.next,
            "an operator such as + is missing here, or a name with spaces or a leading digit "
            "needs back-quotes",
        )

    def precedence(self) -> int:
        return _BINARY.get(self.next.value, 0) if self.next.kind == "symbol" else 0

    def expression(self, above: int, depth: int) -> Node:
        """Parse for as long as operators bind more tightly than `above`."""
        if depth > MAX_DEPTH:
            raise self.error(self.next, f"it is nested more than {MAX_DEPTH} deep; simplify it")
        tree = self.operand(depth + 1)
        while (level := self.precedence()) > above:
            rest: list[tuple[str, Node]] = []
            while self.precedence() == level:
                token = self.pending.pop()
                if rest and token.value in _UNCHAINED:
                    raise self.error(token, f"{token.value!r} cannot follow {rest[0][0]!r}")
                # a^b^c is a^(b^c), so the right operand of ^ may hold another.
                above_operand = level - 1 if token.value == "^" else level
                rest.append((token.value, self.expression(above_operand, depth + 1)))
            tree = Chain(tree, tuple(rest))
        return tree

    def operand(self, depth: int) -> Node:
        token = self.pending.pop()
        match token.kind, token.value:
            case "number", digits:
                return Literal(float(digits.rstrip("L")))
            case "string", value:
                return Literal(value)
            case "quoted", name:
                return Name(name)
            case "name", name:
                if self.accept("::") and self.next.kind == "name":
                    name += "::" + self.pending.pop().value
                if self.next[:2] == ("symbol", "("):
                    return _call(name, self.arguments(self.pending.pop(), depth))
                return Literal(CONSTANTS[name]) if name in CONSTANTS else Name(name)
            case "symbol", "(":
                inner = self.expression(0, depth)
                self.close(token)
                return Brackets(inner)
            case "symbol", "[":  # patsy's lists
                return Call("c", self.arguments(token, depth))
            case "symbol", operator if operator in _PREFIX:
                return Unary(operator, self.expression(_PREFIX[operator], depth))
        found = "the text ends" if token.kind == "end" else f"found {token.value!r}"
        raise self.error(token, f"expected a name or a number, but {found}")

    def arguments(self, opening: Token, depth: int) -> Arguments:
        arguments: list[tuple[str | None, Node]] = []
        more = self.next[:2] != ("symbol", _CLOSING[opening.value])
        while more:
            keyword = None
            if self.next.kind == "name" and self.pending[-2][:2] == ("symbol", "="):
                keyword = self.pending.pop().value
                self.pending.pop()
            arguments.append((keyword, self.expression(_BINARY["="], depth)))
            more = self.accept(",")
        self.close(opening)
        return tuple(arguments)

    def close(self, opening: Token) -> None:
        if self.next.kind == "end":
            raise self.error(opening, "this bracket is never closed")
        if not self.accept(_CLOSING[opening.value]):
            raise self.stray()
