"""What an expression can evaluate to: numbers, truth values, a factor or a block of columns."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.formula.tree import format_number

Selection = slice | Array
TRUTH = ("FALSE", "TRUE")


@dataclass(frozen=True, eq=False)
class Logical:
    """R's three-valued truth: 0, 1, or NaN for missing."""

    values: Array

    def __getitem__(self, rows: Selection) -> "Logical":
        return Logical(self.values[rows])


@dataclass(frozen=True)
class Levels:
    """The labels that one block of rows has for a factor, and how all its labels are ordered."""

    labels: tuple[str, ...]
    order: Literal["declared", "text", "number"]
    ordered: bool = False
    first: str | None = None
    guessed: bool = False
    """True for bare text, which nobody has said is a factor."""
    numeric: bool = False
    """True for declared categories that are numbers, which sort as numbers."""

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Levels":
        return cls(**{**record, "labels": tuple(record["labels"])})

    def merge(self, other: "Levels") -> "Levels":
        if self is other or self.labels == other.labels or not other.labels:
            return self
        if not self.labels:
            return other
        labels = tuple(dict.fromkeys(self.labels + other.labels))
        if self.order != "declared":
            return replace(self, labels=labels)
        # Partitions of one table may each declare only the categories that they hold.
        for whole in (self, other):
            if len(whole.labels) == len(labels):
                return whole
        for key in (Decimal,) if self.numeric and other.numeric else (str, _numeric_key):
            if all(list(part.labels) == sorted(part.labels, key=key) for part in (self, other)):
                return replace(self, labels=tuple(sorted(labels, key=key)))
        return replace(self, labels=labels)

    def extended(self, labels: Iterable[str]) -> tuple[str, ...]:
        """These labels, and then whichever of the others are new."""
        known = {label.strip() for label in self.labels}
        new = (label for label in dict.fromkeys(labels) if label.strip() not in known)
        return (*self.labels, *new)

    def arrange(self, labels: Iterable[str]) -> tuple[str, ...]:
        """Some of the labels, in the order of the factor's levels."""
        position = {label: i for i, label in enumerate(self.labels)}
        keys: dict[str, Any] = {"declared": position.get, "text": collation_key, "number": Decimal}
        arranged = sorted(labels, key=keys[self.order])
        if self.first is not None:
            arranged.sort(key=lambda label: label != self.first)
        return tuple(arranged)


@dataclass(frozen=True, eq=False)
class Factor:
    codes: Array
    """Positions in `levels.labels`, or -1 for missing."""
    levels: Levels

    def __getitem__(self, rows: Selection) -> "Factor":
        return Factor(self.codes[rows], self.levels)

    def with_levels(self, **changes: Any) -> Self:
        return replace(self, levels=replace(self.levels, **changes))

    def codes_in(self, labels: Sequence[str], absent: int = -1) -> Array:
        """Each row's position in other `labels`: -1 if missing, `absent` if not among them."""
        if tuple(labels) == self.levels.labels:
            return self.codes
        position = {label: i for i, label in enumerate(labels)}
        found = list(map(position.get, self.levels.labels))
        if None in found:
            # The levels of a saved fit may have outer spaces, which those of new data have lost.
            position = {label.strip(): i for i, label in enumerate(labels)} | position
            found = [
                position.get(own, position.get(own.strip(), absent)) for own in self.levels.labels
            ]
        return np.array([*found, -1], dtype=np.int32).take(self.codes)

    def present(self) -> list[str]:
        codes = np.unique(self.codes)
        return [self.levels.labels[code] for code in codes[codes >= 0]]


@dataclass(frozen=True, eq=False)
class Basis:
    """Several columns from one variable, as `poly` and the splines give."""

    values: Array
    """Rows by columns."""

    def __getitem__(self, rows: Selection) -> "Basis":
        return Basis(self.values[rows])


Value = Array | Logical | Factor | Basis


def payload(value: Value) -> Array:
    """The array that holds a value, whose first axis is the rows."""
    if isinstance(value, Factor):
        return value.codes
    return value.values if isinstance(value, Logical | Basis) else value


def is_missing(value: Value) -> Array:
    if isinstance(value, Factor):
        return value.codes < 0
    missing: Array = np.isnan(payload(value))
    return np.asarray(missing.any(axis=1)) if isinstance(value, Basis) else missing


def label_of(value: object) -> str:
    """The name of the level that a value becomes. Outer spaces do not count."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).strip()
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float | np.floating):
        number = float(str(value))  # through text, so that a float32's 0.1 stays 0.1
        return (
            str(int(number))
            if number.is_integer() and abs(number) < 2**53
            else format_number(number)
        )
    return label_of(str(value))


def make_factor(codes: Array, values: Iterable[object], levels: Levels) -> Factor:
    """A factor whose codes point at `values`. Values that share a label become one level."""
    spelt = Factor(codes, replace(levels, labels=tuple(map(label_of, values))))
    labels = tuple(dict.fromkeys(spelt.levels.labels))
    small = np.min_scalar_type(-len(labels) - 1)
    return Factor(spelt.codes_in(labels).astype(small), replace(levels, labels=labels))


def as_factor(value: Array | Logical | Factor) -> Factor:
    if isinstance(value, Factor):
        return value
    if isinstance(value, Logical):
        codes = np.where(np.isnan(value.values), -1, value.values).astype(np.int8)
        return Factor(codes, Levels(TRUTH, "declared"))
    codes, distinct = pd.factorize(value.ravel())
    return numbered(codes.reshape(value.shape), distinct)


def numbered(codes: Array, distinct: Array) -> Factor:
    """A factor whose codes point at distinct numbers. Whole ones, as IDs are, take a fast path."""
    if distinct.dtype == np.float64 and (np.abs(distinct) < 2**53).all():
        whole = distinct.astype(np.int64)
        distinct = whole if (whole == distinct).all() else distinct
    if distinct.dtype.kind == "f":
        return make_factor(codes, distinct, Levels((), "number"))
    small = np.min_scalar_type(-len(distinct) - 1)
    return Factor(codes.astype(small), Levels(tuple(map(str, distinct.tolist())), "number"))


_PUNCTUATION = "\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_UNDECOMPOSED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "æ": "ae", "œ": "oe"})


def collation_key(label: str) -> tuple[object, ...]:
    """English dictionary order: punctuation, digits, letters; accents and case break ties."""
    decomposed = unicodedata.normalize("NFKD", label)
    bare = (
        c for c in decomposed.casefold().translate(_UNDECOMPOSED) if not unicodedata.combining(c)
    )
    primary = [_rank(character) for character in bare]
    accents = decomposed.casefold().replace("\u0300", "\u0301\u0301")  # acute before grave
    return primary, accents, label.swapcase()


def _rank(character: str) -> tuple[int, int]:
    if character.isalpha():
        return 2, ord(character)
    return (1, ord(character)) if character.isalnum() else (0, _PUNCTUATION.find(character))


def _numeric_key(label: str) -> tuple[float, str]:
    return (float(label) if re.fullmatch(r"-?\d+\.?\d*", label) else np.inf), label
