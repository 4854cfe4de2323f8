"""R's term algebra: what `+ - * : / ^ %in%` make of a formula's right-hand side."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import or_

from regressax.errors import RegressaxError

from .parser import COMPARISONS
from .tree import Brackets, Call, Chain, Literal, Name, Node, Unary, children

MAX_COLUMNS = 5000
_MAX_PRODUCTS = 2_000_000


class Algebra:
    """Terms are sets of variables, held as bit masks, with variables numbered as they appear.

    A group term counts as a variable too, so that it can be added and taken away. `spell_out`
    gives the one or more that a `(x | g)` stands for.
    """

    def __init__(self, dot: Sequence[str], spell_out: Callable[[Chain], Iterable[Node]]) -> None:
        self.dot = dot
        self.spell_out = spell_out
        self.nodes: dict[str, Node] = {}
        self.masks: dict[str, int] = {}
        self.intercept = True
        self.products = 0
        self.cautions: list[str] = []

    def variable(self, node: Node) -> int:
        self.nodes.setdefault(node.text, node)
        return self.masks.setdefault(node.text, 1 << len(self.masks))

    def expand(self, node: Node, keep: bool) -> list[int]:
        """The terms of `node`. `keep` is false under a minus, where 0 and 1 swap meanings."""
        match node:
            case Name("."):
                return self.distinct(self.variable(Name(name)) for name in self.dot)
            case Name() | Call():
                return [self.variable(node)]
            case Literal(0 | 1 as one):
                self.intercept = keep == bool(one)
                return []
            case Brackets(Chain(_, (("|" | "||", _),) | (("|", _), ("|", _))) as bar):
                return self.distinct(map(self.variable, self.spell_out(bar)))
            case Brackets(inner) if is_condition(inner):
                return [self.variable(inner)]
            case _ if is_condition(node) and not any(isinstance(c, Chain) for c in children(node)):
                return [self.variable(node)]
            case Brackets(inner) | Unary("+", inner):
                return self.expand(inner, keep)
            case Unary("-", inner):
                self.expand(inner, not keep)
                return []
            case Chain(_, (("|" | "||", _), *_)):
                raise RegressaxError(
                    f"Cannot read {node.text}. A group term has one | and brackets of its own, as "
                    "in y ~ x + (1 | speaker). For a logical 'or', write it inside I()."
                )
            case Chain(base, (("^", exponent),)):
                return self.power(base, exponent, keep)
            case Chain(_, (("+" | "-", _), *_)):
                return self.sum(node, keep)
            case Chain(first, rest) if all(op in ("*", "/", ":", "%in%") for op, _ in rest):
                terms = self.operand(first, node, keep)
                for operator, operand in rest:
                    terms = self.join(terms, operator, self.operand(operand, node, keep))
                return terms
            case Literal(str(name)):
                raise RegressaxError(
                    f"Put a column's name in back-quotes: `{name}`, not {node.text}."
                )
        raise RegressaxError(
            f"{node.text} is not a model term. For arithmetic or a comparison, wrap the whole "
            "expression in I(), as in I(x / 2) or I(x > 0). A formula has only one ~."
        )

    def operand(self, node: Node, whole: Node, keep: bool) -> list[int]:
        """The terms to cross or nest. With only a number, as in `1/t`, arithmetic was meant."""
        terms = self.expand(node, keep)
        if not terms and any(isinstance(part, Literal) for part in _outside_calls(node)):
            raise RegressaxError(
                f"In a formula {whole.text} combines terms, and {node.text} is not one. For "
                f"arithmetic, write I({whole.text})."
            )
        return terms

    def sum(self, chain: Chain, keep: bool) -> list[int]:
        terms: dict[int, None] = {}
        for operator, operand in [("+", chain.first), *chain.rest]:
            for term in self.expand(operand, keep == (operator == "+")):
                if operator == "+":
                    terms[term] = None
                else:
                    terms.pop(term, None)
            if len(terms) > MAX_COLUMNS:
                raise _too_many()
        return list(terms)

    def join(self, left: list[int], operator: str, right: list[int]) -> list[int]:
        match operator:
            case ":":
                return self.cross(left, right)
            case "*":
                return self.distinct([*left, *right, *self.cross(left, right)])
            case "/":
                return self.distinct([*left, *self.cross([reduce(or_, left, 0)], right)])
        return self.cross(left, [reduce(or_, right, 0)])

    def power(self, base: Node, exponent: Node, keep: bool) -> list[int]:
        whole = Chain(base, (("^", exponent),))
        match exponent:
            case Literal(float(order)) if order >= 1 and order.is_integer():
                terms = crossed = self.operand(base, whole, keep)
            case _:
                raise RegressaxError(
                    f"In a formula ^ crosses terms, and needs a whole number. For a power, write "
                    f"I({whole.text})."
                )
        if len(terms) == 1:
            self.cautions.append(
                f"In a formula {whole.text} is the same as {base.text}. "
                f"For a power, write I({whole.text})."
            )
        for _ in range(min(int(order), len(terms)) - 1):
            crossed = self.cross(terms, crossed)
        return crossed

    def cross(self, left: list[int], right: list[int]) -> list[int]:
        return self.distinct(a | b for a in left for b in right)

    def distinct(self, terms: Iterable[int]) -> list[int]:
        found: dict[int, None] = {}
        for term in terms:
            found[term] = None
            self.products += 1
            if len(found) > MAX_COLUMNS or self.products > _MAX_PRODUCTS:
                raise _too_many()
        return list(found)


def is_condition(node: Node) -> bool:
    """Whether its operator gives a truth value. Having no meaning for terms, that is a variable."""
    match node:
        case Unary("!", _):
            return True
        case Chain(_, ((operator, _), *_)):
            return operator in (*COMPARISONS, "&")
    return False


def bits(mask: int) -> Iterable[int]:
    """The numbers of the variables in a term."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _outside_calls(node: Node) -> Iterable[Node]:
    yield node
    if not isinstance(node, Call):
        for child in children(node):
            yield from _outside_calls(child)


def _too_many() -> RegressaxError:
    return RegressaxError(
        f"The formula expands past the limit of {MAX_COLUMNS:,} terms. "
        "Use fewer variables, or a lower order of interaction."
    )
