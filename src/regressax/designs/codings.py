"""Ways to turn a factor's k levels into columns. A coding supplies a matrix and labels."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.errors import RegressaxError, unknown
from regressax.words import listing

from .data.values import label_of

Labels = tuple[str, ...]


@dataclass(frozen=True)
class Treatment:
    """Compare each level with the level `base`, or by default with the first."""

    base: Any = None


@dataclass(frozen=True)
class Hypotheses:
    """Name the comparisons that the coefficients should estimate, as weights on the levels.

    Examples:
        >>> coding = Hypotheses({"b_vs_a": {"b": 1, "a": -1}, "c_vs_ab": [-0.5, -0.5, 1]})

    A level that is left out has weight zero. Weights may also be a list, in the levels' order.
    """

    weights: Mapping[str, Mapping[Any, float] | Sequence[float]]


@dataclass(frozen=True, eq=False)
class Coding:
    """A coding applied to one factor's levels."""

    kind: str
    levels: Labels
    labels: Labels
    """What each column adds to the factor's name."""
    values: Array
    """Levels by columns."""

    @property
    def matrix(self) -> pd.DataFrame:
        """The value that each level gets in each column."""
        return pd.DataFrame(self.values, list(self.levels), list(self.labels), copy=True)

    @property
    def comparisons(self) -> pd.DataFrame:
        """The weights on the level means that the intercept and each coefficient estimate."""
        inverse = np.linalg.inv(np.column_stack([np.ones(len(self.levels)), self.values]))
        inverse[np.abs(inverse) < 1e-12 * np.abs(inverse).max(axis=1, keepdims=True)] = 0
        return pd.DataFrame(inverse, ["(Intercept)", *self.labels], list(self.levels))

    @property
    def baseline(self) -> str:
        """Under treatment or deviation coding, the level that the others are compared with."""
        return next(iter(set(self.levels) - set(self.labels)))

    @property
    def description(self) -> str:
        if self.kind in ("treatment", "deviation"):
            return f"{self.kind} coding, baseline {self.baseline}"
        order = ", ".join(self.levels[:8]) + (", ..." if len(self.levels) > 8 else "")
        return f"{_LONG_NAMES.get(self.kind, self.kind)} coding of {order}"

    def __repr__(self) -> str:
        matrix = self.matrix.round(4) + 0
        comparisons = self.comparisons.round(4) + 0
        return f"{self.description}\n\nCoding matrix:\n{matrix}\n\nComparisons:\n{comparisons}"


def _numbered(count: int) -> Labels:
    return tuple(str(i + 1) for i in range(count))


def _treatment(levels: Labels, base: int = 0) -> tuple[Labels, Array]:
    return levels[:base] + levels[base + 1 :], np.delete(np.eye(len(levels)), base, axis=1)


def _deviation(levels: Labels) -> tuple[Labels, Array]:
    labels, matrix = _treatment(levels)
    return labels, matrix - 1 / len(levels)


def _sum(levels: Labels) -> tuple[Labels, Array]:
    columns = len(levels) - 1
    return _numbered(columns), np.vstack([np.eye(columns), -np.ones(columns)])


def _helmert(levels: Labels) -> tuple[Labels, Array]:
    level, column = np.ogrid[: len(levels), 1 : len(levels)]
    return _numbered(len(levels) - 1), np.select([level < column, level == column], [-1.0, column])


def _successive(levels: Labels) -> tuple[Labels, Array]:
    level, column = np.ogrid[: len(levels), 1 : len(levels)]
    labels = tuple(f"{b}-{a}" for a, b in itertools.pairwise(levels))
    return labels, column / len(levels) - np.where(level < column, 1, 0)


def _polynomial(levels: Labels) -> tuple[Labels, Array]:
    k = len(levels)
    score, basis = np.arange(k) - (k - 1) / 2, np.full((k, k), k**-0.5)
    for degree in range(1, k):
        column = score * basis[:, degree - 1]
        for _ in range(2):  # the second sweep removes what rounding left from the first
            column -= basis[:, :degree] @ (column @ basis[:, :degree])
        basis[:, degree] = column / np.linalg.norm(column)
    return (".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, k)))[: k - 1], basis[:, 1:]


SCHEMES: dict[str, Callable[[Labels], tuple[Labels, Array]]] = {
    "treatment": _treatment,
    "sum": _sum,
    "deviation": _deviation,
    "helmert": _helmert,
    "successive": _successive,
    "polynomial": _polynomial,
}
_R_NAMES = {"poly": "polynomial", "sdif": "successive"}
_LONG_NAMES = {"helmert": "Helmert", "successive": "successive-difference"}


def make_coding(spec: Any, levels: Labels) -> Coding:
    """Apply what the user gave in `contrasts` to a factor's levels."""
    if spec is Treatment:
        spec = Treatment()
    if isinstance(spec, Coding):
        return _carried_over(spec, levels)
    if isinstance(spec, str):
        kind = spec.removeprefix("contr.")
        if kind == "SAS":
            return make_coding(Treatment(levels[-1]), levels)
        if (kind := _R_NAMES.get(kind, kind)) not in SCHEMES:
            raise unknown("coding", spec, SCHEMES)
        return Coding(kind, levels, *SCHEMES[kind](levels))
    if isinstance(spec, Treatment):
        base = 0 if spec.base is None else _position(spec.base, levels)
        return Coding("treatment", levels, *_treatment(levels, base))
    if isinstance(spec, Hypotheses):
        return _from_hypotheses(spec, levels)
    return _from_matrix(spec, levels)


def _carried_over(coding: Coding, levels: Labels) -> Coding:
    if coding.levels == levels:
        return coding
    if coding.kind == "treatment" and coding.baseline != coding.levels[0]:
        return make_coding(Treatment(coding.baseline), levels)
    if coding.kind not in SCHEMES:
        raise RegressaxError("its levels are not those that its coding is for; pass `contrasts`")
    return make_coding(coding.kind, levels)


def _position(level: Any, levels: Labels) -> int:
    if label_of(level) not in levels:
        raise unknown("level", level, levels)
    return levels.index(label_of(level))


def level_weights(name: str, weights: Any, levels: Labels) -> Array:
    """One weight per level, from a mapping of levels or a list in their order."""
    if isinstance(weights, Mapping | pd.Series):
        given = {_position(level, levels): weight for level, weight in weights.items()}
        weights = [given.get(i, 0) for i in range(len(levels))]
    row = _finite(weights)
    if row is None or row.shape != (len(levels),):
        raise RegressaxError(f"{name!r} needs one number for each of the levels {listing(levels)}.")
    return row


def _finite(values: Any) -> Array | None:
    try:
        numbers = np.array(values, dtype=float)
    except (TypeError, ValueError):
        return None
    return numbers if np.isfinite(numbers).all() else None


def _from_hypotheses(spec: Hypotheses, levels: Labels) -> Coding:
    if not isinstance(spec.weights, Mapping) or not spec.weights:
        raise RegressaxError("Hypotheses takes named weights: {'b_vs_a': {'b': 1, 'a': -1}}.")
    rows = []
    for name, weights in spec.weights.items():
        rows.append(row := level_weights(name, weights, levels))
        if abs(row.sum()) > 1e-6 * np.abs(row).sum():
            raise RegressaxError(
                f"The weights of {name!r} add up to {row.sum():g}. A comparison's weights must "
                "add up to zero; write thirds as 1/3."
            )
        if np.linalg.matrix_rank([np.ones(len(levels)), *rows], rtol=1e-7) <= len(rows):
            raise RegressaxError(
                f"The hypothesis {name!r} is redundant: it is empty or follows from those before "
                f"it, and {len(levels)} levels allow {len(levels) - 1}. Remove it, and test it "
                "after the fit with .hypothesis()."
            )
    return _completed("hypothesis", levels, tuple(map(str, spec.weights)), np.linalg.pinv(rows))


def _from_matrix(spec: Any, levels: Labels) -> Coding:
    labels: Labels = ()
    if isinstance(spec, pd.DataFrame):
        if not isinstance(spec.index, pd.RangeIndex):
            spec = spec.iloc[np.argsort([_position(level, levels) for level in spec.index])]
        if not isinstance(spec.columns, pd.RangeIndex):
            labels = tuple(map(str, spec.columns))
    matrix = _finite(spec)
    if matrix is None or matrix.ndim not in (1, 2) or len(matrix) != len(levels):
        raise RegressaxError(
            f"A coding is one of {listing(SCHEMES)}, a Treatment, Hypotheses, or a matrix of "
            f"numbers with one row for each of the levels {listing(levels)}."
        )
    matrix = matrix.reshape(len(levels), -1)
    if np.linalg.matrix_rank(np.column_stack([np.ones(len(levels)), matrix])) <= matrix.shape[1]:
        raise RegressaxError(
            "The coding matrix is redundant: its columns and a constant must be independent, "
            f"so {len(levels)} levels allow {len(levels) - 1} columns. Remove one."
        )
    return _completed("custom", levels, labels, matrix)


def _completed(kind: str, levels: Labels, labels: Labels, matrix: Array) -> Coding:
    """Fill up to k - 1 columns with unit ones that are orthogonal to those given."""
    given = np.column_stack([np.ones(len(levels)), matrix])
    rest = np.linalg.qr(given, mode="complete").Q[:, given.shape[1] :]
    labels += _numbered(len(levels) - 1)[len(labels) :]
    return Coding(kind, levels, labels, np.hstack([matrix, rest]))


def coding_record(coding: Coding) -> dict[str, Any]:
    """A coding as JSON can hold it. A named scheme needs no matrix."""
    record = {"kind": coding.kind, "levels": coding.levels, "labels": coding.labels}
    return record if coding.kind in SCHEMES else {**record, "values": coding.values.tolist()}


def read_coding(record: dict[str, Any]) -> Coding:
    kind = record["kind"]
    levels = tuple(record["levels"])
    labels = tuple(record["labels"])
    if kind not in SCHEMES:
        return Coding(kind, levels, labels, np.array(record["values"]))
    if kind != "treatment":
        return make_coding(kind, levels)
    (baseline,) = set(levels) - set(labels)
    return Coding(kind, levels, *_treatment(levels, levels.index(baseline)))
