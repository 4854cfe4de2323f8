"""What a formula means, before any data has been seen."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from regressax.errors import RegressaxError
from regressax.parameters import MAIN

from .algebra import is_condition
from .parser import parse
from .smooths import (
    Autoregression,
    SmoothCall,
)
from .tokens import tokenize
from .tree import Chain, Node, Unary


class GroupTerm(NamedTuple):
    """`(effects | factor)` or `(effects | id | factor)`, or with `||` for uncorrelated effects."""

    effects: "Formula"
    factor: tuple[Node, ...]
    """The variables whose combinations are the groups."""
    correlated: bool
    parameter: str = MAIN
    """The one whose linear predictor the effects enter."""
    id: str | None = None
    """Terms that share one have correlated effects, as in brms."""

    @property
    def group(self) -> str:
        return ":".join(node.text for node in self.factor)

    @property
    def smooth(self) -> SmoothCall | None:
        """Set if the effects are those of a smooth."""
        return self.effects.smooths[0] if self.effects.smooths else None

    @property
    def text(self) -> str:
        if self.smooth:
            return self.smooth.text
        effects = self.effects.right_side
        if self.effects.intercept and self.effects.terms:
            effects = f"1 + {effects}"
        bar = f"| {self.id} |" if self.id else "|" if self.correlated else "||"
        return f"({effects} {bar} {written(self.factor)})"


@dataclass(frozen=True)
class Formula:
    text: str
    dot: tuple[str, ...]
    """The columns that `.` stood for."""
    terms: tuple[tuple[Node, ...], ...]
    offsets: tuple[Node, ...]
    groups: tuple[GroupTerm, ...]
    """Those of the other `parameters` too."""
    removed: tuple[Node, ...]
    """Variables that are in no term. As in R, a row that misses one is still incomplete."""
    intercept: bool
    plain_intercept: bool
    """brms's `0 + Intercept`: an intercept that is one more slope."""
    cautions: tuple[str, ...]
    """About parts that are valid, but probably not what was meant."""
    response: Node | None = None
    trials: Node | None = None
    weights: str | None = None
    errors: Node | None = None
    parameter: str = MAIN
    """The one that this predicts."""
    parameters: Mapping[str, "Formula"] = field(default_factory=dict, hash=False)
    """The formulas of the family's other parameters, each for that one's link scale."""
    shared: "Formula | None" = None
    """As it was written, if its terms were handed to the categories of a choice."""
    smooths: tuple[SmoothCall, ...] = ()
    """Those of the population. An `fs` or `re` smooth is one of the `groups`."""
    autoregression: Autoregression | None = None
    labels: tuple[str, ...] = ()
    """The columns that an `fs` or `re` smooth takes as factors, since they hold no numbers."""

    @property
    def variable_sets(self) -> tuple[tuple[Node, ...], ...]:
        """The variables of each population-level term, and then of each smooth."""
        return *self.terms, *(smooth.variables for smooth in self.smooths)

    @property
    def all_smooths(self) -> list[SmoothCall]:
        return [smooth for part in self.predictors for smooth in part.smooths]

    @cached_property
    def variables(self) -> tuple[Node, ...]:
        """Those of the population-level terms."""
        return _distinct(node for term in self.variable_sets for node in term)

    @property
    def predictors(self) -> tuple["Formula", ...]:
        """Every part that makes columns: this one, each group term's effects, and parameters'."""
        shared = self.shared.predictors if self.shared else ()
        return self, *(term.effects for term in self.groups), *self.parameters.values(), *shared

    @cached_property
    def all_variables(self) -> tuple[Node, ...]:
        return _distinct(node for part in self.predictors for node in part.variables)

    @cached_property
    def grouping_variables(self) -> tuple[Node, ...]:
        """Those that only tell rows apart: into groups, or into series."""
        factors = [term.factor for term in (self.shared or self).groups]
        series = self.autoregression.series if self.autoregression else ()
        return _distinct(node for nodes in (*factors, series) for node in nodes)

    @property
    def right_side(self) -> str:
        """With every term spelt out."""
        start = []
        if self.plain_intercept:
            start = ["0", "Intercept"]
        elif not self.intercept:
            start = ["0"]
        terms = [written(term) for term in self.terms] + [smooth.text for smooth in self.smooths]
        groups = [term for term in self.groups if term.parameter == self.parameter]
        others = [part.text for part in (*self.offsets, *groups)]
        others += [self.autoregression.call.text] if self.autoregression else []
        if not start and not terms and groups:
            start = ["1"]
        return " + ".join([*start, *terms, *others]) or "1"


def written(term: Sequence[Node]) -> str:
    """A term as a formula must spell it."""
    return ":".join(f"({node.text})" if is_condition(node) else node.text for node in term)


def variables_in(label: str) -> list[Node]:
    """Those of a term, from its label, where as in R a condition has lost its brackets.

    >>> [node.text for node in variables_in("poly(x, 2):z > 0")]
    ['poly(x, 2)', 'z > 0']
    """
    variables, start, depth = [], 0, 0
    for token in tokenize(label):
        symbol = token.value if token.kind == "symbol" else ""
        depth += (symbol in ("(", "[")) - (symbol in (")", "]"))
        if token.kind == "end" or (symbol == ":" and not depth):
            variables.append(parse(label[start : token.start]))
            start = token.stop
    return variables


def sides(text: str) -> tuple[Node | None, Node]:
    """The left side of a formula, if it has one, and the right."""
    match parse(text):
        case Chain(left, (("~", right),)):
            return left, right
        case Unary("~", right):
            return None, right
    raise RegressaxError(f"{text[:200]!r} is not a formula. Write it as 'response ~ predictors'.")


def penalised_term(smooth: SmoothCall, parameter: str = MAIN) -> GroupTerm:
    """The penalised columns of a smooth. Those of the population have one level."""
    own = (smooth._replace(is_penalised_part=True),)
    effects = Formula(f"~ {smooth.text}", (), (), (), (), (), False, False, (), smooths=own)
    return GroupTerm(effects, smooth.factor, correlated=False, parameter=parameter)


def _distinct(nodes: Iterable[Node]) -> tuple[Node, ...]:
    return tuple({node.text: node for node in nodes}.values())
