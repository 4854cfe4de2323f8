"""A smooth as it was learned, and the term that builds its columns for any rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from regressax.arrays import Array, spans
from regressax.designs.columns import Part, Term, cross, piece_of
from regressax.designs.data.values import Value, payload
from regressax.formula.smooths import MAX_BASIS, SmoothCall, brms_label

from .cubic import Cubic
from .sample import distinct_rows
from .thin_plate import ThinPlate

Margin = ThinPlate | Cubic


def tensor_columns(margins: Sequence[Margin], x: Array, along: int | None = None) -> Array:
    """Every product of a column from each margin, or their derivatives in one variable."""
    pieces = []
    for margin, own in zip(margins, spans(m.dimensions for m in margins), strict=True):
        moves = along is not None and own.start <= along < own.stop
        pieces.append(margin.columns(x[own], along - own.start if moves else None))
    return cross(pieces)


@dataclass(frozen=True, eq=False)
class Smooth:
    margins: tuple[Margin, ...]
    """None for a random effect, whose one column is the product of its numbers."""
    free: Array
    penalised: Array
    """Combinations of the margins' columns."""
    penalties: Array
    """`D` of `mixed_form.py`."""
    products: Array
    """The mean products, over the fitted rows, of the free and then the penalised columns."""
    ends: Array
    """Each variable's least and greatest fitted value."""
    sizes: Sequence[int]
    """Each margin's `k`."""
    distinct: Sequence[int]
    """The largest `k` that each margin's values or knots allow."""
    skips_first_level: bool = False
    """Of an ordered `by` factor, whose other levels get their differences from it."""
    notes: Sequence[str] = ()

    @property
    def larger_sizes(self) -> list[int]:
        """For about twice the columns, as far as the data and the limit allow."""
        growth = min(2, MAX_BASIS / math.prod(self.sizes)) ** (1 / max(len(self.sizes), 1))
        sizes = [
            min(round(k * growth), most) for k, most in zip(self.sizes, self.distinct, strict=True)
        ]
        return sizes if math.prod(sizes) <= MAX_BASIS else list(self.sizes)

    @property
    def can_grow(self) -> bool:
        """By enough to matter."""
        return math.prod(self.larger_sizes) > 1.2 * math.prod(self.sizes)

    def is_outside(self, x: Array) -> Array:
        """Of variables by rows: which are beyond the fitted values. A cycle has no ends."""
        is_open = [
            not (isinstance(m, Cubic) and m.is_cyclic)
            for m in self.margins
            for _ in range(m.dimensions)
        ]
        (low, high), x = self.ends[is_open].T[:, :, None], x[is_open]
        slack = 1e-9 * (high - low)
        return ((x < low - slack) | (x > high + slack)).any(axis=0)

    def record(self) -> dict[str, Any]:
        return _plain(self) | {"margins": [_plain(margin) for margin in self.margins]}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Smooth":
        margins = tuple(
            (ThinPlate if "weights" in margin else Cubic)(**_with_arrays(margin))
            for margin in record["margins"]
        )
        return cls(**_with_arrays({**record, "margins": margins}))


def _plain(part: Any) -> dict[str, Any]:
    values = {field.name: getattr(part, field.name) for field in fields(part)}
    return {
        name: {"shape": v.shape, "values": v.ravel().tolist()} if isinstance(v, np.ndarray) else v
        for name, v in values.items()
    }


def _with_arrays(record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: np.reshape(v["values"], v["shape"]) if isinstance(v, dict) else v
        for name, v in record.items()
    }


@dataclass(frozen=True, eq=False)
class SmoothTerm(Term):
    """The free or the penalised columns of a smooth, for each level of any `by` factor in turn."""

    call: SmoothCall
    smooth: Smooth

    @property
    def label(self) -> str:
        return self.call.label

    @property
    def _by(self) -> Part | None:
        return self.parts[-1] if self.call.by else None

    @property
    def _combinations(self) -> Array:
        return self.smooth.penalised if self.call.is_penalised_part else self.smooth.free

    @property
    def labels(self) -> list[str]:
        """Of each of the smooths that it stands for, as mgcv prints them."""
        if not (by := self._by):
            return [self.label]
        levels = by.suffixes[self.smooth.skips_first_level :]
        return [f"{self.label}:{by.variable.label}{level}" for level in levels]

    @property
    def width(self) -> int:
        """How many columns each of those has."""
        return self._combinations.shape[1]

    @property
    def names(self) -> list[str]:
        """brms's for the free columns."""
        if self.call.is_random_effect:
            return self.labels
        if self.call.is_penalised_part:
            return [f"{label}.{i + 1}" for label in self.labels for i in range(self.width)]
        return [f"bs_{brms_label(one)}_{i + 1}" for one in self.labels for i in range(self.width)]

    def build(self, values: Mapping[str, Value]) -> Array:
        return self._times_by(self._columns(values), values)

    def differentiate(self, values: Mapping[str, Value], slopes: Mapping[str, Value]) -> Array:
        total = np.zeros((len(self.columns), 1))
        for i, node in enumerate(self.call.numbers):
            if node.text in slopes:
                moved = self._columns(values, along=i) * payload(slopes[node.text])
                total = total + self._times_by(moved, values)
        if self.call.by and self.call.by.text in slopes:
            total = total + self._times_by(self._columns(values), slopes)
        return total

    def _columns(self, values: Mapping[str, Value], along: int | None = None) -> Array:
        x = np.array([payload(values[node.text]) for node in self.call.numbers], dtype=float)
        if self.call.is_random_effect:
            others = x if along is None else np.delete(x, along, axis=0)
            return np.prod(others, axis=0).reshape(1, -1)[: self.width]
        if not self.width:
            return x[:0]
        points, which = distinct_rows(x)
        columns = self._combinations.T @ tensor_columns(self.smooth.margins, points, along)
        return columns.take(which, axis=1)

    def _times_by(self, columns: Array, values: Mapping[str, Value]) -> Array:
        if not (by := self._by):
            return columns
        multiples = piece_of(by, values[by.variable.label])[self.smooth.skips_first_level :]
        return cross([columns, multiples])
