"""Read a claim about the parameters, such as `x + x:gb > 0`, with the formula parser."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.data.values import payload
from regressax.designs.expressions.derivatives import slopes_of
from regressax.designs.expressions.elementwise import ELEMENTWISE
from regressax.designs.expressions.evaluate import Scope
from regressax.effects.effect import Effect
from regressax.effects.question import Question
from regressax.errors import RegressaxError, unknown
from regressax.formula.parser import parse
from regressax.formula.tree import (
    Brackets,
    Call,
    Chain,
    Literal,
    Name,
    Node,
    Unary,
    children,
    is_name_part,
    quote_name,
)
from regressax.inference.fitted import aliased
from regressax.inference.summary import Style

Claims = str | Iterable[str] | Mapping[str, str]

_SIDES = {"=": 0, "==": 0, ">": 1, ">=": 1, "<": -1, "<=": -1}
_FUNCTIONS = ("log", *ELEMENTWISE)
_GROUP_EFFECT = re.compile(r"\br_[^\s\[]+\[")  # as brms writes one: r_s[1,Intercept]
_QUOTED = re.compile(r"`(?:[^`\\]|\\.)+`")


class Claim(NamedTuple):
    label: str
    side: int
    """The sign that it gives to left minus right, or 0 for equality."""
    difference: Node
    """Left minus right, in which each parameter is named by its position."""
    uses: frozenset[int]

    def value(self, estimates: Array) -> Array:
        return payload(self._scope(estimates).rows(self.difference, estimates.shape[1]))

    def gradient(self, estimates: Array) -> Array:
        scope = self._scope(estimates[:, None])
        gradient = np.zeros(len(estimates))
        for j in self.uses:
            for slope in slopes_of([self.difference], scope, str(j), 1).values():
                gradient[j] = payload(slope)[0]
        return gradient

    def _scope(self, estimates: Array) -> Scope:
        return Scope({str(j): estimates[j] for j in self.uses}, {})


def hypotheses(question: Question, claims: Claims) -> tuple[Effect, list[Claim]]:
    model = question.model
    names = model.parameters.names[: len(model.uncertain)]
    read, left_out = read_claims(claims, names), aliased(model)
    if named := [names[j] for claim in read for j in sorted(claim.uses) if left_out[j]]:
        raise RegressaxError(f"{named[0]} is aliased, so it has no estimate to test.")
    values = model.uncertain.as_printed().compute(read)
    if not (finite := np.isfinite(values.summarise(Style()).estimate)).all():
        raise RegressaxError(
            f"{read[int(finite.argmin())].label!r} is undefined for some likely values of the "
            "coefficients, as with the log of a negative one. Rewrite it."
        )
    grid = pd.DataFrame({"hypothesis": [claim.label for claim in read]})
    return Effect(question, "Hypotheses", "left side minus right", grid, values, null=0.0), read


def read_claims(claims: Claims, names: Sequence[str]) -> list[Claim]:
    if not isinstance(claims, Iterable) or not claims:
        raise RegressaxError("Give a hypothesis such as 'x > 0', or a list of them.")
    if not isinstance(claims, Mapping):
        claims = {text: text for text in ([claims] if isinstance(claims, str) else claims)}
    spellings = _spellings(names)
    return [_read_claim(label, text, spellings, names) for label, text in claims.items()]


def _spellings(names: Sequence[str]) -> dict[str, list[int]]:
    """The parameters that each text can mean: as printed, or else with brms's prefix."""
    printed: dict[str, list[int]] = {}
    for j, name in enumerate(names):
        printed.setdefault(name, []).append(j)
    found = {name.replace("`", ""): at for name, at in printed.items()}
    found |= {name.replace(" ", ""): at for name, at in printed.items() if "(" in name} | printed
    if intercept := printed.get("Intercept") or printed.get("(Intercept)"):
        found = {"Intercept": intercept, "(Intercept)": intercept} | found
    return {f"b_{name}": at for name, at in found.items()} | found


def _read_claim(
    label: str, text: str, spellings: Mapping[str, list[int]], names: Sequence[str]
) -> Claim:
    try:
        tree = parse(_quote_names(text, spellings) if isinstance(text, str) else text)
        side = 0
    except RegressaxError as error:
        if _GROUP_EFFECT.search(str(text)):
            raise RegressaxError(
                "A hypothesis cannot name one group's effect. See .ranef(), or for a posterior's "
                "draws of it .to_arviz()."
            ) from None
        choices = unknown("name in", text, names)
        raise RegressaxError(
            f"{error}\nWrite coefficients as they are printed. {choices}"
        ) from None
    if isinstance(tree, Chain) and tree.rest[0][0] in _SIDES:
        symbol, right = tree.rest[0]
        tree, side = Chain(tree.first, (("-", right),)), _SIDES[symbol]
    uses: set[int] = set()

    def numbered(node: Node) -> Node:
        if (position := _find(node, spellings)) is not None:
            uses.add(position)
            return Name(str(position))
        match node:
            case Literal(float()):
                return node
            case Brackets(inner):
                return Brackets(numbered(inner))
            case Unary("+" | "-" as sign, inner):
                return Unary(sign, numbered(inner))
            case Chain(Unary(sign, first), rest) if rest[0][0] == ":":  # -x:g means -(x:g) here
                return numbered(Unary(sign, Chain(first, rest)))
            case Call(function, ((None, argument),)) if function in _FUNCTIONS:
                return Call(function, ((None, numbered(argument)),))
            case Chain(first, rest) if all(symbol in "+-*/^" for symbol, _ in rest):
                return Chain(numbered(first), tuple((s, numbered(part)) for s, part in rest))
            case Chain(_, ((symbol, _), *_)) if symbol != ":":
                raise RegressaxError(
                    f"A hypothesis has one of =, < or >, and arithmetic; not {symbol!r}."
                )
        raise unknown("coefficient", _bare(node), names)

    difference = numbered(tree)
    if not uses:
        raise RegressaxError(f"{text!r} names no coefficient. Write it as 'x > 0' or 'a = b'.")
    return Claim(label, side, difference, frozenset(uses))


def _quote_names(text: str, spellings: Mapping[str, list[int]]) -> str:
    """Put back-quotes round each printed name, the longest first, so that it is read whole."""
    candidates = sorted((name for name in spellings if name in text), key=len, reverse=True)

    def splits_a_word(at: int) -> bool:
        return 0 < at < len(text) and is_name_part(text[at - 1]) and is_name_part(text[at])

    def stands_at(name: str, at: int) -> bool:
        end = at + len(name)
        is_call = text[end : end + 1] == "(" and name in _FUNCTIONS
        follows_a_word = at > 0 and is_name_part(text[at - 1])
        return text.startswith(name, at) and not (follows_a_word or splits_a_word(end) or is_call)

    pieces, at = [], 0
    while at < len(text):
        if name := next((name for name in candidates if stands_at(name, at)), ""):
            pieces.append(quote_name(name))
            at += len(name)
        else:
            quoted = _QUOTED.match(text, at)
            pieces.append(quoted[0] if quoted else text[at])
            at += len(pieces[-1])
    return "".join(pieces)


def _find(node: Node, spellings: Mapping[str, list[int]]) -> int | None:
    if isinstance(node, Literal):
        return None
    if isinstance(node, Chain) and node.rest[0][0] != ":":  # with spaces, a-b is arithmetic
        return None
    positions = spellings.get(_bare(node)) or spellings.get(node.text) or []
    if len(positions) > 1:
        raise RegressaxError(
            f"Two coefficients are named {_bare(node)!r}. Rename a column or level."
        )
    return positions[0] if positions else None


def _bare(node: Node) -> str:
    """A name, or names joined by colons, without back-quotes."""
    if isinstance(node, Chain) and node.rest[0][0] == ":":
        return ":".join(map(_bare, children(node)))
    return node.name if isinstance(node, Name) else node.text
