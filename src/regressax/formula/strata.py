"""The formula of a repeated-measures ANOVA: who was measured, and what varied within them."""

from collections.abc import Collection
from typing import NamedTuple

from regressax.errors import RegressaxError

from .read import read_formula
from .terms import written
from .tree import Call, Name, Node, walk

_SHAPE = "as in y ~ group * a * b + Error(id / (a * b))"


class Strata(NamedTuple):
    response: Node
    subject: str | None
    """The column. Without one, each row is a subject."""
    within: tuple[str, ...]
    """The columns that vary within each subject."""
    between: tuple[tuple[Node, ...], ...]
    """The terms that vary between subjects."""

    def crossed(self, response: str) -> str:
        """The model of the cells' means: each term between subjects, by each within."""
        between = " + ".join(map(written, self.between))
        within = [Name(name).text for name in self.within]
        factors = [f"({between})" if len(self.between) > 1 and within else between, *within]
        return f"{response} ~ {' * '.join(filter(None, factors)) or 1}"


def read_strata(text: str, columns: Collection[str]) -> Strata:
    """From R's `Error(id / (a * b))` or afex's `(a * b | id)`.

    >>> read_strata("y ~ a * g + Error(id / (a * b))", []).crossed("y")
    'y ~ g * a * b'
    """
    formula = read_formula(text, columns)
    errors = [
        node for node in formula.variables if isinstance(node, Call) and node.function == "Error"
    ]
    if formula.response is None or any(
        (formula.trials, formula.weights, formula.errors, formula.offsets)
    ):
        raise RegressaxError(f"aov takes a plain response, and no offset, {_SHAPE}.")
    if not formula.intercept:
        raise RegressaxError("An ANOVA needs its intercept. Leave out the 0 or -1.")
    if len(errors) + len(formula.groups) > 1 or any(len(t.factor) > 1 for t in formula.groups):
        raise RegressaxError(
            f"aov takes one column of subjects, {_SHAPE}. For subjects and items, use lmer."
        )
    named = [*errors, *(n for t in formula.groups for n in (*t.factor, *t.effects.variables))]
    columns = list(dict.fromkeys(_plain_columns(named)))
    subject, within = next(iter(columns), None), columns[1:]
    if errors and subject is None:
        raise RegressaxError(f"{errors[0].text} must name the column of subjects, {_SHAPE}.")

    between = []
    for term in formula.terms:
        own = [node for node in term if node not in errors and not _is_within(node, within)]
        if own and {subject, *within} & set(_columns(own)):
            raise RegressaxError(
                f"{written(own)} reads the subjects or a factor within them, which aov takes only "
                "as they are. Make a column of it, or use lmer."
            )
        between.append(tuple(own))
    terms = tuple(dict.fromkeys(filter(None, between)))
    return Strata(formula.response, subject, tuple(map(str, within)), terms)


def _columns(nodes: Collection[Node]) -> list[str]:
    return [part.name for node in nodes for part in walk(node) if isinstance(part, Name)]


def _plain_columns(nodes: Collection[Node]) -> list[str]:
    for part in (part for node in nodes for part in walk(node)):
        if isinstance(part, Call) and part.function not in ("Error", "factor", "as.factor"):
            raise RegressaxError(
                f"Subjects and the factors within them are columns, not {part.text}. Add one."
            )
    return _columns(nodes)


def _is_within(node: Node, within: Collection[str | None]) -> bool:
    match node:
        case Name(name) | Call("factor" | "as.factor", ((None, Name(name)),)):
            return name in within
    return False
