"""The model frame: a formula's variables evaluated on one block's complete rows."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError
from regressax.formula.terms import Formula
from regressax.formula.tree import Call, Name, Node
from regressax.words import counted

from .data.table import Table
from .data.values import Basis, Factor, Value, as_factor, is_missing
from .expressions.evaluate import Learned, Scope, require_numbers

Outcome = Literal["numbers", "binary", "ordered", "choices"]
"""What a response may hold. A binary one may be labels, and the last two are always levels."""


class Frame(NamedTuple):
    complete: Array | None
    """Which of the block's rows are here; None for all."""
    values: Mapping[str, Value]
    y: Array
    """Of a response that has levels, each row's position among them."""
    trials: Array | None
    offset: Array | None
    weights: Array | None
    cluster: Factor | None
    undefined: Counter[Node]
    """Rows, otherwise complete, where a variable is infinite or undefined."""

    @property
    def target(self) -> Array:
        """What the design's columns have to explain."""
        return self.y if self.offset is None else self.y - self.offset

    @property
    def precision(self) -> Array:
        """The weights, or ones."""
        return np.ones(len(self.y)) if self.weights is None else self.weights


@dataclass(frozen=True, eq=False)
class Framer:
    """All that decides which rows count. It holds no rows, so it can be sent to workers."""

    formula: Formula
    learned: Learned
    weights: str | None = None
    cluster: str | None = None
    outcome: Outcome = "numbers"
    outcomes: tuple[str, ...] = ()
    """The response's levels, once they are known."""

    @cached_property
    def nodes(self) -> list[Node]:
        """Everything that a complete row must have a value for, but the cluster."""
        formula = self.formula
        weights = Name(self.weights) if self.weights else None
        numeric = [formula.response, formula.trials, formula.errors, *formula.offsets, weights]
        numeric += [formula.autoregression.time] if formula.autoregression else []
        present = [node for node in numeric if node is not None]
        return [*present, *formula.all_variables, *formula.grouping_variables]

    @cached_property
    def removed(self) -> list[Node]:
        """Calls that are in no term. Bare columns are not even read: see `Table.excluded`."""
        return [node for node in self.formula.removed if not isinstance(node, Name)]

    def __call__(self, table: Table, is_complete: bool = False) -> Frame:
        """Rows that are known to be complete are not searched for gaps again."""
        n, scope = len(table), Scope(table.columns, self.learned)
        nodes = {node.text: node for node in self.nodes}
        values = {label: scope.rows(node, n) for label, node in nodes.items()}
        cluster = as_factor(table.columns[self.cluster]) if self.cluster else None

        searched = () if is_complete else nodes.items()
        flaws = {node: f for label, node in searched if (f := scope.flaws(node, values[label]))}
        gaps = [missing for missing, _ in flaws.values()]
        gaps += [is_missing(scope.rows(node, n)) for node in self.removed]
        gaps += [] if table.excluded is None else [table.excluded]
        gaps += [] if cluster is None else [is_missing(cluster)]
        complete, undefined = None, Counter[Node]()
        if gaps:
            complete = ~np.logical_or.reduce(gaps)
            undefined.update({n: int((bad & complete).sum()) for n, (_, bad) in flaws.items()})
            complete &= ~np.logical_or.reduce([~complete, *(bad for _, bad in flaws.values())])
            values = {label: value[complete] for label, value in values.items()}
            cluster, n = cluster and cluster[complete], int(complete.sum())

        def numbers(node: Node) -> Array:
            return require_numbers(node, values[node.text])

        response, trials, offsets = self.formula.response, self.formula.trials, self.formula.offsets
        if isinstance(response, Call) and response.function == "offset":
            raise RegressaxError("An offset belongs on the right of ~.")
        if response is None:
            y = np.zeros(n)
        elif (labels := self.labels(values[response.text])) is not None:
            y = labels.codes_in(self.outcomes).astype(float)
        else:
            y = _numeric_response(response, values[response.text])
        weights = numbers(Name(self.weights)) if self.weights else None
        if trials and not numbers(trials).all():
            # A row of no trials holds no information, just as one of no weight.
            weights = np.where(numbers(trials) == 0, 0.0, 1.0 if weights is None else weights)
        if errors := self.formula.errors:
            weights = _precisions(errors, numbers(errors))
        return Frame(
            complete=complete,
            values=values,
            y=y,
            trials=numbers(trials) if trials else None,
            offset=np.sum([numbers(node) for node in offsets], axis=0) if offsets else None,
            weights=weights,
            cluster=cluster,
            undefined=+undefined,
        )

    def labels(self, response: Value) -> Factor | None:
        """The response as a factor, if it is to be read as one."""
        if self.outcome in ("ordered", "choices") and not isinstance(response, Basis):
            return as_factor(response)
        if self.outcome == "binary" and isinstance(response, Factor) and not self.formula.trials:
            return response
        return None


def _precisions(node: Node, errors: Array) -> Array:
    if count := int(np.sum(errors <= 0)):
        raise RegressaxError(
            f"A standard error is positive, but {node.text} is not in {counted(count, 'row')}. "
            "Correct those, or leave them out."
        )
    return errors**-2.0


def _numeric_response(node: Node, value: Value) -> Array:
    try:
        return require_numbers(node, value)
    except RegressaxError as error:
        if not isinstance(value, Factor):
            raise
        raise RegressaxError(
            f"{error} For a response of two labels, use family='binomial' in glm, glmer or brm; "
            "for ratings, family='cumulative'; for a choice among more, family='categorical'."
        ) from None
