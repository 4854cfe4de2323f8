"""Evaluate an expression on rows. No row affects another: statistics come in already learned."""

import operator
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regressax.arrays import Array
from regressax.designs.data.table import Column
from regressax.designs.data.text import odd_one
from regressax.designs.data.values import (
    Basis,
    Factor,
    Levels,
    Logical,
    Value,
    as_factor,
    is_missing,
    label_of,
    payload,
)
from regressax.errors import RegressaxError, unknown
from regressax.formula.parser import COMPARISONS
from regressax.formula.tree import Brackets, Call, Chain, Literal, Name, Node, Unary, children
from regressax.words import counted

from .bases import State
from .dates import as_seconds
from .functions import MAX_LISTED, as_numbers, bind, options, row_arguments

Learned = Mapping[str, State]
"""What each call learned from the data, by the call's text."""

ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "%%": operator.mod,
    "%/%": operator.floordiv,
}
_COMPARE = dict(
    zip(
        COMPARISONS,
        (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge),
        strict=True,
    )
)
_UNLESS_COLUMNS = {
    **dict.fromkeys(["T", "True"], Literal(True)),
    **dict.fromkeys(["F", "False"], Literal(False)),
    **dict.fromkeys(["pi", "np.pi"], Literal(np.pi)),
    **dict.fromkeys(["Inf", "np.inf"], Literal(np.inf)),
    "np.nan": Literal(None),
}


def parts(node: Node) -> list[Node]:
    """The parts of an expression that get evaluated. Unknown functions are refused here."""
    if isinstance(node, Call) and node.function != "c":
        return [*row_arguments(node).values(), *options(node).values()]
    return children(node)


def inputs_of(node: Node, header: Collection[str]) -> list[str]:
    """The names of the columns that an expression reads."""
    if isinstance(node, Name):
        return [node.name] if node.name in header or node.name not in _UNLESS_COLUMNS else []
    return inputs_of_all(parts(node), header)


def inputs_of_all(nodes: Iterable[Node], header: Collection[str]) -> list[str]:
    return list(dict.fromkeys(name for node in nodes for name in inputs_of(node, header)))


def learning_calls(nodes: Iterable[Node]) -> list[Call]:
    """The calls within some expressions that learn from the data, inner ones first."""
    calls = {}
    for node in nodes:
        calls.update({call.text: call for call in learning_calls(parts(node))})
        if isinstance(node, Call) and node.function != "c" and bind(node)[0].learn:
            calls[node.text] = node
    return list(calls.values())


@contextmanager
def blaming(node: Node) -> Iterator[None]:
    """Say which call an error came from, including options of a type that makes no sense."""
    try:
        yield
    except RegressaxError as error:
        raise RegressaxError(f"In {node.text}: {str(error).rstrip('.')}.") from None
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise RegressaxError(
            f"In {node.text}: an argument has the wrong type or length."
        ) from error


def undefined(node: Node, rows: int) -> RegressaxError:
    return RegressaxError(
        f"{node.text} is infinite or undefined in {counted(rows, 'row')}, as after the log of zero "
        "or of a negative number. Remove those rows, set them to missing, or change the transform."
    )


@dataclass(frozen=True)
class Scope:
    columns: Mapping[str, Column]
    learned: Learned
    forgiving: bool = False
    """Give 1 for an undefined result, so that a NaN can only mean a missing input."""

    def rows(self, node: Node, n: int) -> Value:
        """The value of an expression in each of `n` rows."""
        with np.errstate(all="ignore"):
            value = self.value(node)
        if isinstance(value, tuple):
            raise RegressaxError(f"{node.text} is a list of constants, not one value per row.")
        if payload(value).ndim:
            return value
        filled = np.full(n, payload(value))
        if isinstance(value, Factor):
            return Factor(filled, value.levels)
        return Logical(filled) if isinstance(value, Logical) else filled

    def flaws(self, node: Node, value: Value) -> tuple[Array, Array] | None:
        """The rows where a value is missing, and those where it is infinite or undefined."""
        data = payload(value)
        with np.errstate(all="ignore"):
            clean = (
                data.min(initial=0) >= 0 if isinstance(value, Factor) else np.isfinite(data.sum())
            )
        if clean:
            return None
        missing = is_missing(replace(self, forgiving=True).rows(node, len(data)))
        infinite = np.isinf(data).reshape(len(data), -1).any(axis=1)
        return missing, (is_missing(value) | infinite) & ~missing

    def constant(self, node: Node) -> Any:
        """The plain Python value of an option, such as a degree or a list of levels."""
        value = self.value(node)
        if isinstance(value, tuple):
            return value
        if payload(value).ndim:
            raise RegressaxError(f"{node.text} must be a constant here, not a column.")
        if isinstance(value, Factor):
            return value.levels.labels[int(value.codes)] if value.codes >= 0 else None
        number = float(payload(value))
        return None if np.isnan(number) else bool(number) if isinstance(value, Logical) else number

    def value(self, node: Node) -> Value | tuple[Any, ...]:
        match node:
            case Name(name):
                if name in self.columns:
                    return self.columns[name]
                return self.value(_UNLESS_COLUMNS[name])
            case Literal(str(text)):
                return Factor(np.array(0), Levels((label_of(text),), "text"))
            case Literal(float(number)):
                return np.array(number)
            case Literal(truth):
                return Logical(np.array(truth, dtype=float))
            case Brackets(inner):
                return self.value(inner)
            case Unary("-" | "+" as sign, operand):
                return np.asarray(ARITHMETIC[sign](0.0, self.numbers(operand)))
            case Unary("!", operand):
                return Logical(np.asarray(1 - np.sign(np.abs(self.numbers(operand)))))
            case Call("c", arguments):
                items = [self.constant(item) for _, item in arguments]
                return tuple(x for item in items for x in (item if type(item) is tuple else [item]))
            case Call():
                return self.call(node)
            case Chain(first, ((":", last),)):
                start, stop = self.constant(first), self.constant(last)
                with blaming(node):
                    if not abs(stop - start) <= MAX_LISTED:
                        raise RegressaxError(f"a range holds at most {MAX_LISTED:,} numbers")
                    steps = np.arange(int(abs(stop - start)) + 1)
                    return tuple((start + np.copysign(steps, stop - start)).tolist())
            case Chain(first, rest) if rest[0][0] not in ("=", "~", ":"):
                result = self.value(first)
                for symbol, operand in rest:
                    result = self.binary(node, first, result, symbol, operand)
                return result
        raise RegressaxError(f"{node.text} has no value. To compare, use ==; to multiply, use *.")

    def numbers(self, node: Node) -> Array:
        return require_numbers(node, self.value(node))

    def arguments(self, call: Call) -> dict[str, Any]:
        """The values of the arguments that a call reads in each row."""
        read = self.numbers if bind(call)[0].reads_numbers else self.value
        return {name: read(node) for name, node in row_arguments(call).items()}

    def call(self, call: Call) -> Value | tuple[Any, ...]:
        function, values = bind(call)[0], self.arguments(call)
        with blaming(call):
            if call.function != "I" and any(isinstance(v, tuple | Basis) for v in values.values()):
                raise RegressaxError("it needs one value per row")
            learned = self.learned.get(call.text, {})
            if "..1" in values:
                return function.apply(*values.values(), **learned)
            result = function.apply(**values, **learned)
        if function.takes != "numbers" or isinstance(result, tuple):
            return result
        return self.forgive(result, *values.values())

    def binary(self, whole: Node, first: Node, left: Any, symbol: str, operand: Node) -> Value:
        if symbol == "%in%":
            wanted = self.constant(operand)
            with blaming(whole):
                return _among(left, wanted if isinstance(wanted, tuple) else (wanted,))
        right = self.value(operand)
        if symbol in _COMPARE and (isinstance(left, Factor) or isinstance(right, Factor)):
            with blaming(whole):
                return _compare_labels(symbol, left, right)
        a = require_numbers(first, left)
        b = require_numbers(operand, right)
        if symbol in ARITHMETIC:
            return self.forgive(np.asarray(ARITHMETIC[symbol](a, b)), a, b)
        if symbol in _COMPARE:
            return _compare_numbers(symbol, a, b)
        decides = 1.0 if symbol.startswith("|") else 0.0  # a TRUE decides "or", a FALSE "and"
        decided = (np.sign(np.abs(a)) == decides) | (np.sign(np.abs(b)) == decides)
        unsure = np.isnan(a) | np.isnan(b)
        return Logical(np.where(decided, decides, np.where(unsure, np.nan, 1 - decides)))

    def forgive(self, result: Any, *inputs: Array) -> Value:
        result = result if isinstance(result, Basis) else np.asarray(result)
        if not self.forgiving or not payload(result).ndim:
            return result
        given = ~np.isnan(np.array(np.broadcast_arrays(*inputs))).any(axis=0)
        healed = np.where(given & np.isnan(payload(result).T), 1.0, payload(result).T).T
        return Basis(healed) if isinstance(result, Basis) else healed


def require_numbers(node: Node, value: Any) -> Array:
    if isinstance(value, Factor):
        if (value.codes < 0).all():
            return np.full(value.codes.shape, np.nan)
        example = odd_one(value.levels.labels)
        raise RegressaxError(
            f"{node.text} holds text or categories, such as {example!r}, where "
            "numbers are needed. Convert it (see `decimal` and `na_values` in pandas.read_csv, or "
            f"pandas.to_numeric), or use it as a predictor with factor({node.text})."
        )
    if isinstance(value, tuple | Basis):
        raise RegressaxError(f"{node.text} is not one number per row, so it cannot be used here.")
    return as_numbers(value)


def _among(value: Any, wanted: tuple[Any, ...]) -> Logical:
    if isinstance(value, tuple | Basis):
        raise RegressaxError("the left side needs one value per row")
    if isinstance(value, Factor) or any(isinstance(item, str) for item in wanted):
        labels = [label_of(item) for item in wanted if item is not None]
        found = as_factor(value).codes_in(labels) >= 0
    else:
        found = np.isin(as_numbers(value), np.array(wanted, dtype=float))
    return Logical(np.asarray(found | (is_missing(value) & (None in wanted)), dtype=float))


def _compare_numbers(symbol: str, a: Array, b: Array) -> Logical:
    return Logical(np.where(np.isnan(a) | np.isnan(b), np.nan, _COMPARE[symbol](a, b)))


def _compare_labels(symbol: str, first: Any, second: Any) -> Logical:
    if isinstance(first, tuple | Basis) or isinstance(second, tuple | Basis):
        raise RegressaxError("each side needs one value per row; for a list, use %in%")
    left, right = as_factor(first), as_factor(second)
    ordering = symbol not in ("==", "!=")
    if times := as_seconds(left, right, ordering):
        return _compare_numbers(symbol, *times)
    labels = left.levels.extended(right.levels.labels)
    if ordering:
        ranked = next((side.levels for side in (left, right) if side.levels.ordered), None)
        if ranked is None or ranked.order != "declared":
            raise RegressaxError(
                "only numbers and ordered Categoricals have an order to compare, and "
                "dates such as '2020-03-31'"
            )
        if strays := [label for label in labels if label not in ranked.labels]:
            raise unknown("level", strays[0], ranked.labels)
        labels = ranked.labels
    a, b = left.codes_in(labels), right.codes_in(labels)
    return Logical(np.where((a < 0) | (b < 0), np.nan, _COMPARE[symbol](a, b)))
