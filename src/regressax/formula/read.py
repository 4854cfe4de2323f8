"""From the text of a formula to its terms."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

from regressax.errors import RegressaxError, unknown
from regressax.words import joined

from .algebra import Algebra, bits
from .parser import parse
from .response import read_left
from .smooths import (
    SmoothCall,
    is_autoregression,
    is_smooth,
    read_autoregression,
    read_smooth,
)
from .terms import Formula, GroupTerm, penalised_term, sides
from .tree import Brackets, Call, Chain, Literal, Name, Node, substitute, walk


def _is_bar(node: Node) -> bool:
    return isinstance(node, Chain) and len(node.rest) == 1 and node.rest[0][0] in ("|", "||")


def read_formula(
    text: str,
    columns: Collection[str],
    spare: Collection[str] = (),
    parameters: Mapping[str, str] | None = None,
    labels: Sequence[str] = (),
) -> Formula:
    """Expand a formula. `.` stands for the `columns` that are neither response nor `spare`.

    >>> read_formula("y ~ a/b + (x | school/class)", []).right_side
    'a + a:b + (1 + x | school) + (1 + x | school:class)'
    """
    left, right = sides(text)
    taken = {*spare, *_names(left)}
    # A grouping column is no predictor, unless the formula names it as one.
    for node in walk(right):
        match node:
            case Brackets(Chain(_, (*_, ("|" | "||", factor)))):
                taken.update(_names(factor))
            case Call() if is_smooth(node) or is_autoregression(node):
                taken.update(_names(node))
    dot = [name for name in columns if name not in taken] if Name(".") in walk(right) else []
    response, trials, weights, errors = read_left(left)
    formula = _read_right(text, right, dot, columns, response, labels)
    others = {n: _read_parameter(n, own, columns, labels) for n, own in (parameters or {}).items()}
    groups = tuple(term for part in (formula, *others.values()) for term in part.groups)
    _check_ids(groups)
    return replace(
        formula,
        response=response,
        trials=trials,
        weights=weights,
        errors=errors,
        groups=groups,
        parameters=others,
        cautions=tuple(c for part in (formula, *others.values()) for c in part.cautions),
    )


def for_categories(formula: Formula, names: Sequence[str]) -> Formula:
    """Hand the terms to each of these parameters, but for one that has a formula of its own."""
    if strays := [name for name in formula.parameters if name not in names]:
        raise unknown("parameter of this choice", strays[0], names)
    if formula.offsets:
        raise RegressaxError("A choice takes no offset, as each category would need its own.")
    columns = ["Intercept"] * (not formula.plain_intercept)
    parameters = {
        name: formula.parameters.get(name)
        or _read_parameter(name, f"~ {formula.right_side}", columns, formula.labels)
        for name in names
    }
    groups = tuple(term for own in parameters.values() for term in own.groups)
    bare = replace(formula, terms=(), smooths=(), intercept=False, plain_intercept=False)
    return replace(bare, groups=groups, parameters=parameters, shared=formula)


def revise(old: Formula, new: str) -> str:
    """A formula in which `.` means the same side of an earlier one, as in R's `update`.

    >>> revise(read_formula("y ~ a * b", []), "log(.) ~ . - a:b + c")
    'log(y) ~ a + b + c'
    """
    left, right = sides(new)
    if (old_left := sides(old.text)[0]) is not None:
        left = substitute(left or Name("."), ".", old_left)
    start = f"{left.text if left else ''} ~ "
    if Name(".") not in walk(right):
        return start + right.text
    # Written out again, so that a variable that is taken away leaves no trace.
    merged = start + substitute(right, ".", Brackets(parse((old.shared or old).right_side))).text
    return start + read_formula(merged, ()).right_side


def _read_right(
    text: str,
    right: Node,
    dot: Sequence[str],
    columns: Collection[str],
    response: Node | None,
    labels: Sequence[str] = (),
) -> Formula:
    group_terms: dict[str, GroupTerm] = {}

    def spell_out(bar: Chain) -> Iterator[Node]:
        for term in _read_group(bar):
            node = parse(term.text)
            group_terms[node.text] = term
            yield node

    algebra = Algebra(dot, spell_out)
    own = algebra.variable(response) if response else 0
    masks = algebra.expand(Brackets(right) if _is_bar(right) else right, keep=True)
    nodes, cautions = list(algebra.nodes.values()), algebra.cautions
    if _is_bar(right) and any(term.effects.terms for term in group_terms.values()):
        cautions.append(
            f"As in lme4, all of {right.text} is one group term, so the only coefficient is the "
            "intercept. For others, give the term brackets, as in y ~ x + (1 | speaker)."
        )

    if response and own in masks:
        cautions.append(
            f"The response {response.text} also stood on the right of ~, and was dropped there."
        )
        masks.remove(own)
    offsets = [node for node in nodes if isinstance(node, Call) and node.function == "offset"]
    bars = [node for node in nodes if node.text in group_terms]
    calls = [n for n in nodes if isinstance(n, Call) and (is_smooth(n) or is_autoregression(n))]
    for node in (*offsets, *bars, *calls):
        if any(mask.bit_count() > 1 and mask & algebra.variable(node) for mask in masks):
            raise _not_alone(node)
    groups = [group_terms[node.text] for node in bars if algebra.variable(node) in masks]
    present = [call for call in calls if algebra.variable(call) in masks]
    smooths = _read_smooths(present, labels)
    groups += [penalised_term(smooth) for smooth in smooths if smooth.factor]
    serial = [read_autoregression(call) for call in present if is_autoregression(call)]
    if len(serial) > 1:
        raise RegressaxError("A formula takes one ar(). Keep the one for the shortest series.")

    plain = Name("Intercept") in nodes and "Intercept" not in columns
    if plain and algebra.intercept:
        raise RegressaxError("To use `Intercept` as a term, remove the usual one: 0 + Intercept.")
    not_terms: list[Node] = [*offsets, *bars, *calls, *[Name("Intercept")] * plain]
    special = set(map(algebra.variable, not_terms))
    masks = sorted((mask for mask in masks if mask not in special), key=int.bit_count)
    used = set(bits(reduce(or_, [*masks, *special], own)))
    return Formula(
        text=text,
        dot=tuple(dot),
        terms=tuple(tuple(nodes[i] for i in bits(mask)) for mask in masks),
        offsets=tuple(offsets),
        groups=tuple(groups),
        removed=tuple(node for i, node in enumerate(nodes) if i not in used),
        intercept=algebra.intercept or plain,
        plain_intercept=plain,
        cautions=(*cautions, *(caution for term in groups for caution in term.effects.cautions)),
        smooths=tuple(smooth for smooth in smooths if not smooth.factor),
        autoregression=serial[0] if serial else None,
        labels=tuple(labels),
    )


def _not_alone(node: Node) -> RegressaxError:
    kind, remedy = "A group term", "Add it with + instead."
    if isinstance(node, Call):
        kind = "An offset" if node.function == "offset" else node.text
    if is_smooth(node):
        remedy = "For a curve for each level of g, write g + s(x, by = g); for a surface, te(x, z)."
    return RegressaxError(f"{kind} cannot be part of an interaction. {remedy}")


def _read_smooths(calls: Sequence[Call], labels: Sequence[str]) -> list[SmoothCall]:
    smooths: dict[tuple[str, Node | None], SmoothCall] = {}
    for smooth in (read_smooth(call, labels) for call in calls if is_smooth(call)):
        if (other := smooths.setdefault((smooth.label, smooth.by), smooth)) != smooth:
            raise RegressaxError(f"{other.text} and {smooth.text} are one smooth. Keep one.")
    return list(smooths.values())


def _read_group(bar: Chain) -> list[GroupTerm]:
    """One term for each grouping that the right of the bar names: `a/b` names `a` and `a:b`."""
    *ids, (symbol, factors) = bar.rest
    effects, groupings = (
        _read_right(f"~ {side.text}", side, (), (), None) for side in (bar.first, factors)
    )
    if effects.smooths:
        raise RegressaxError(
            f"A group term takes no smooth. For a curve for each level, write "
            f"s({effects.smooths[0].numbers[0].text}, {factors.text}, bs = 'fs')."
        )
    nested = groupings.smooths or any(
        side.groups or side.offsets or side.autoregression for side in (effects, groupings)
    )
    is_plain_id = all(isinstance(node, Name | Literal) for _, node in ids)
    if nested or not is_plain_id or not groupings.terms or not (effects.terms or effects.intercept):
        raise RegressaxError(
            f"Cannot read ({bar.text}). A group term has what varies on the left and a grouping "
            "column on the right, as in (1 | speaker) or (1 + x | speaker)."
        )
    shared = ids[0][1].text if ids else None
    return [GroupTerm(effects, factor, symbol == "|", id=shared) for factor in groupings.terms]


def _read_parameter(
    name: str, text: str, columns: Collection[str], labels: Sequence[str]
) -> Formula:
    if not isinstance(text, str):
        raise RegressaxError(f"`{name}` is a formula such as '~ g', not {text!r}.")
    left, right = sides(text)
    formula = _read_right(text, right, (), columns, None, labels)
    if (
        left not in (None, Name(name))
        or formula.offsets
        or formula.autoregression
        or not (formula.terms or formula.intercept)
    ):
        raise RegressaxError(
            f"`{name}` is a formula such as '~ g + (1 | subject)', with a coefficient and no "
            f"offset or ar(), not {text!r}."
        )
    groups = tuple(term._replace(parameter=name) for term in formula.groups)
    return replace(formula, parameter=name, groups=groups)


def _check_ids(terms: Sequence[GroupTerm]) -> None:
    """In each formula that uses an id, it must be for the same groupings."""
    for shared in dict.fromkeys(term.id for term in terms if term.id):
        own = [term for term in terms if term.id == shared]
        each = {frozenset(t.group for t in own if t.parameter == term.parameter) for term in own}
        if len(each) > 1:
            raise RegressaxError(
                f"The terms with | {shared} | are correlated, so they need one grouping factor, "
                f"not {joined(list(dict.fromkeys(t.group for t in own)))}. Give each its own id."
            )


def _names(node: Node | None) -> list[str]:
    return [] if node is None else [part.name for part in walk(node) if isinstance(part, Name)]
