"""R's term algebra: what `+ - * : / ^ %in%` make of a formula's right-hand side."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from regressax.errors import RegressaxError, warn

from .parser import parse
from .tree import Call, Chain, Group, Literal, Name, Node, Unary, substitute, walk

MAX_COLUMNS = 5000
_MAX_PRODUCTS = 2_000_000
_GROUP_LEVEL = (
    "Group-level terms such as ({}) are not supported. To give each group its own coefficient, "
    "add the grouping column as a factor; to allow for repeated measures, pass `cluster=` to lm; "
    "for a logical 'or', write it inside I()."
)


@dataclass(frozen=True)
class Formula:
    """A formula's meaning, before any data has been seen."""

    text: str
    dot: tuple[str, ...]
    """The columns that `.` stood for."""
    response: Node | None
    terms: tuple[tuple[Node, ...], ...]
    offsets: tuple[Node, ...]
    removed: tuple[Node, ...]
    """Variables that are in no term. As in R, a row that misses one is still incomplete."""
    intercept: bool
    plain_intercept: bool
    """brms's `0 + Intercept`: an intercept that is one more slope."""

    @property
    def variables(self) -> tuple[Node, ...]:
        return tuple({node.text: node for term in self.terms for node in term}.values())

    @property
    def right_side(self) -> str:
        """With every term spelt out."""
        start = ["0", "Intercept"] if self.plain_intercept else [] if self.intercept else ["0"]
        terms = [":".join(node.text for node in term) for term in self.terms]
        return " + ".join([*start, *terms, *(node.text for node in self.offsets)]) or "1"


def sides(text: str) -> tuple[Node | None, Node]:
    """The left side of a formula, if it has one, and the right."""
    match parse(text):
        case Chain(left, (("~", right),)):
            return left, right
        case Unary("~", right):
            return None, right
    raise RegressaxError(f"{text[:200]!r} is not a formula. Write it as 'response ~ predictors'.")


def read_formula(text: str, columns: Collection[str], spare: Collection[str] = ()) -> Formula:
    """Expand a formula. `.` stands for the `columns` that are neither response nor `spare`.

    >>> [":".join(v.text for v in term) for term in read_formula("y ~ a/b + c", []).terms]
    ['a', 'c', 'a:b']
    """
    response, right = sides(text)
    taken = {*spare, *(n.name for n in (walk(response) if response else ()) if isinstance(n, Name))}
    dot = [name for name in columns if name not in taken] if Name(".") in walk(right) else []
    algebra = _Algebra(dot)
    own = algebra.variable(response) if response else 0
    masks = algebra.expand(right, keep=True)
    nodes = list(algebra.nodes.values())

    if own in masks and response:
        warn(f"The response {response.text} also stood on the right of ~, and was dropped there.")
        masks.remove(own)
    offsets = [node for node in nodes if isinstance(node, Call) and node.function == "offset"]
    if any(mask.bit_count() > 1 and mask & algebra.variable(o) for o in offsets for mask in masks):
        raise RegressaxError("An offset cannot be part of an interaction. Add it with + instead.")
    plain = Name("Intercept") in nodes and "Intercept" not in columns
    if plain and algebra.intercept:
        raise RegressaxError("To use `Intercept` as a term, remove the usual one: 0 + Intercept.")
    not_terms: list[Node] = [*offsets, Name("Intercept")] if plain else [*offsets]
    special = set(map(algebra.variable, not_terms))
    masks = sorted((mask for mask in masks if mask not in special), key=int.bit_count)
    used = reduce(or_, [*masks, *special], own)
    return Formula(
        text=text,
        dot=tuple(dot),
        response=response,
        terms=tuple(tuple(nodes[i] for i in _bits(mask)) for mask in masks),
        offsets=tuple(offsets),
        removed=tuple(node for i, node in enumerate(nodes) if not used >> i & 1),
        intercept=algebra.intercept or plain,
        plain_intercept=plain,
    )


def revise(old: Formula, new: str) -> str:
    """A formula in which `.` means the same side of an earlier one, as in R's `update`.

    >>> revise(read_formula("y ~ a * b", []), "log(.) ~ . - a:b + c")
    'log(y) ~ a + b + c'
    """
    left, right = sides(new)
    if old.response is not None:
        left = substitute(left or Name("."), ".", old.response)
    start = f"{left.text if left else ''} ~ "
    if Name(".") not in walk(right):
        return start + right.text
    # Written out again, so that a variable that is taken away leaves no trace.
    merged = start + substitute(right, ".", Group(parse(old.right_side))).text
    return start + read_formula(merged, ()).right_side


def _bits(mask: int) -> Iterable[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


class _Algebra:
    """Terms are sets of variables, held as bit masks, with variables numbered as they appear."""

    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = dot
        self.nodes: dict[str, Node] = {}
        self.masks: dict[str, int] = {}
        self.intercept = True
        self.products = 0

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
            case Group(inner) | Unary("+", inner):
                return self.expand(inner, keep)
            case Unary("-", inner):
                self.expand(inner, not keep)
                return []
            case Chain(_, (("|" | "||", _), *_)):
                raise RegressaxError(_GROUP_LEVEL.format(node.text))
            case Chain(base, (("^", exponent),)):
                return self.power(base, exponent, keep)
            case Chain(_, (("+" | "-", _), *_)):
                return self.sum(node, keep)
            case Chain(first, rest) if all(op in ("*", "/", ":", "%in%") for op, _ in rest):
                terms = self.expand(first, keep)
                for operator, operand in rest:
                    terms = self.join(terms, operator, self.expand(operand, keep))
                return terms
            case Literal(str(name)):
                raise RegressaxError(
                    f"Put a column's name in back-quotes: `{name}`, not {node.text}."
                )
        raise RegressaxError(
            f"{node.text} is not a model term. For arithmetic or a comparison, wrap the whole "
            "expression in I(), as in I(x / 2) or I(x > 0). A formula has only one ~."
        )

    def sum(self, chain: Chain, keep: bool) -> list[int]:
        terms: dict[int, None] = {}
        for operator, operand in [("+", chain.first), *chain.rest]:
            for term in self.expand(operand, keep == (operator == "+")):
                if operator == "+":
                    terms[term] = None
                else:
                    terms.pop(term, None)
            self.check(len(terms))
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
        match exponent:
            case Literal(float(order)) if order >= 1 and order.is_integer():
                terms = crossed = self.expand(base, keep)
            case _:
                raise RegressaxError(
                    f"In a formula ^ crosses terms, and needs a whole number. For a power, write "
                    f"I({base.text}^{exponent.text})."
                )
        if len(terms) == 1:
            warn(
                f"In a formula {base.text}^{exponent.text} is the same as {base.text}. "
                f"For a power, write I({base.text}^{exponent.text})."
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
                self.check(MAX_COLUMNS + 1)
        return list(found)

    @staticmethod
    def check(terms: int) -> None:
        if terms > MAX_COLUMNS:
            raise RegressaxError(
                f"The formula expands past the limit of {MAX_COLUMNS:,} terms. "
                "Use fewer variables, or a lower order of interaction."
            )
