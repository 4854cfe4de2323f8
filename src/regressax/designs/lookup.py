"""Find what a user names: a term of a formula, or a column that groups the rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from regressax.arrays import Array
from regressax.errors import RegressaxError, unknown

from .columns import Term
from .data.table import read_table
from .data.values import as_factor
from .matrix import Design

T = TypeVar("T")


def find_term(name: str, options: Mapping[str, T]) -> T:
    """By its label, whatever its spaces, its back-quotes and the order of its variables.

    >>> find_term("b : a", {"a": 1, "a:b": 2})
    2
    """

    def key(label: str) -> list[str]:
        return sorted("".join(str(label).replace("`", "").split()).split(":"))

    for label in (str(name), *(label for label in options if key(label) == key(name))):
        if label in options:
            return options[label]
    raise unknown("term", name, options)


def term_names(names: str | Sequence[str]) -> list[str]:
    """One name or several, as a list."""
    listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise RegressaxError(
            "Name a term such as 'x' or 'a:b', or give a list of them. To compare two fits, use "
            "rx.bayes_factor(a, b)."
        )
    return listed


def containing(term: Term, terms: Iterable[Term]) -> tuple[str, ...]:
    """The labels of the interactions that a term is a margin of."""
    return tuple(other.label for other in terms if term.variables < other.variables)


class RowGroups(NamedTuple):
    codes: Array
    """Of each complete row, or -1 where it has none."""
    labels: list[str]


def find_groups(design: Design, data: Any, name: str) -> RowGroups:
    """A grouping factor, or any column."""
    groupings, columns = design.recipe.groups, dict(design.complete_rows.columns)
    others = [] if data is None else [column for column in data.columns if column not in columns]
    if name in groupings:
        return RowGroups(groupings[name].codes(design.frame.values), groupings[name].labels)
    if name in others:
        column, complete = read_table(data, [name]).columns[name], design.frame.complete
        columns[name] = column if complete is None else column[complete]
    if name not in columns:
        raise unknown("`group`", name, dict.fromkeys([*groupings, *columns, *map(str, others)]))
    factor = as_factor(columns[name])
    labels = list(factor.levels.arrange(set(factor.present())))
    return RowGroups(factor.codes_in(labels), labels)
