"""Rows put in order of time within each series, with the gaps between them counted in steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError
from regressax.formula.tree import Node, format_number
from regressax.words import counted

from .data.values import Factor
from .expressions.evaluate import require_numbers
from .groups import distinct_groups, factors_in
from .matrix import Design

_SAME_GAP = 1e-6
_COMMON = 0.2


class Series(NamedTuple):
    order: Array
    """Positions among the complete rows. Those of no weight are left out."""
    gaps: Array
    """For each in that order, the steps since the one before, or infinity if it starts a series."""
    step: float
    """In the units of the time: the commonest gap or, if none is common, the median."""

    @property
    def has_whole_gaps(self) -> bool:
        return bool((self.gaps == self.gaps.round()).all())

    def parts(self, size: int) -> list[slice]:
        """Runs of whole series, of about `size` rows each."""
        firsts = np.flatnonzero(np.isinf(self.gaps))
        starts = firsts[np.diff(firsts // size, prepend=-1) > 0].tolist()
        return list(map(slice, starts, [*starts[1:], len(self.gaps)]))


def series_of(design: Design) -> Series:
    """Those of the formula's `ar`."""
    written = design.recipe.formula.autoregression
    assert written is not None
    if not design.in_memory:
        raise RegressaxError(
            "ar() needs each series whole and in order, so it does not take Dask data. Call "
            ".compute() on the formula's columns."
        )
    frame = design.frame
    time = require_numbers(written.time, frame.values[written.time.text])
    factors = factors_in(written.series, frame.values)
    return ordered(written.time, time, written.series, factors, frame.precision > 0)


def ordered(
    name: Node, time: Array, names: Sequence[Node], factors: Sequence[Factor], counted_rows: Array
) -> Series:
    which = distinct_groups(factors)[0] if factors else np.zeros(len(time), dtype=int)
    kept = np.flatnonzero(counted_rows)
    order = kept[np.lexsort([time[kept], which[kept]])]
    follows = np.diff(which[order], prepend=-1) == 0
    lengths = np.diff(time[order], prepend=0)[follows]
    if not len(lengths):
        raise RegressaxError(
            "No series has two rows, so there is no autocorrelation to find. Name the column that "
            f"the rows of one series share, as in ar({name.text}, token)."
        )
    if not lengths.all():
        row = order[follows][np.argmin(lengths)]
        labels = (
            f"{n.text} is {f.levels.labels[f.codes[row]]!r}"
            for n, f in zip(names, factors, strict=True)
        )
        where = f" where {' and '.join(labels)}" if names else ""
        raise RegressaxError(
            f"A series has one row at each time, but {name.text} = {format_number(time[row])} is "
            f"repeated{where} ({counted(int(np.sum(lengths == 0)), 'repeat')} in all). Name every "
            f"column that tells the series apart, as in ar({name.text}, speaker:word:repetition), "
            "or remove the duplicates."
        )
    step, gaps = _usual_step(lengths), np.full(len(order), np.inf)
    steps = lengths / step
    rounding = _SAME_GAP + 4 * np.spacing(np.abs(time).max()) / step
    is_whole = np.abs(steps - steps.round()) < rounding * steps.round()
    gaps[follows] = np.where(is_whole, steps.round(), steps)
    return Series(order, gaps, step)


def _usual_step(lengths: Array) -> float:
    lengths = np.sort(lengths)
    alike = np.searchsorted(lengths, lengths * (1 + 1e-4), "right") - np.arange(len(lengths))
    first, count = int(alike.argmax()), alike.max()
    is_common = count >= _COMMON * len(lengths) and count > 1
    return float(np.median(lengths[first : first + count] if is_common else lengths))
