"""Rows that can be summarised block by block, whether they are in memory or on a cluster.

Everything that regressax learns from data is a summary that merges, so one `reduce` serves all.
"""

import functools
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import pandas as pd

from regressax import progress
from regressax.errors import RegressaxError
from regressax.threads import in_threads

from .table import Table

T = TypeVar("T")

BLOCK_ROWS = 2**16
_TRUTHS = {"True": True, "False": False}


@dataclass(frozen=True)
class Pass(Generic[T]):
    """One sweep over the rows."""

    doing: str
    summarise: Callable[[Table], T]
    merge: Callable[[T, T], T]
    columns: Collection[str] | None = None
    """The columns to read; by default all that the model uses."""
    block_rows: int = BLOCK_ROWS

    def blocks(self, table: Table) -> list[Table]:
        if len(table) <= self.block_rows:
            return [table]
        starts = range(0, len(table), self.block_rows)
        return [table[start : start + self.block_rows] for start in starts]


class Source(Protocol):
    def reduce(self, sweep: Pass[T]) -> T: ...


class InMemory:
    """A table whose large columns may still be the caller's own arrays.

    pandas cannot see a write to the array behind a frame that was built with `copy=False`. The
    sweeps of the fit itself read such columns in place. Whatever needs the rows later asks for
    `table`, which checks them once and then keeps a copy.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._fingerprint = table.fingerprint()

    @property
    def table(self) -> Table:
        self._table = self._unchanged().detached()
        return self._table

    def reduce(self, sweep: Pass[T]) -> T:
        blocks = sweep.blocks(self._table)
        if len(blocks) == 1:
            return sweep.summarise(self._table)
        return functools.reduce(sweep.merge, in_threads(sweep.summarise, blocks, sweep.doing))

    def _unchanged(self) -> Table:
        table = self._table
        if table.shared and table.fingerprint() != self._fingerprint:
            raise RegressaxError(
                "An array behind this fit's data has been overwritten since the fit, so its rows "
                "are gone. Fit again, and pass data.copy() if you mean to reuse the array."
            )
        return table

    def __reduce__(self) -> tuple[Any, ...]:
        return InMemory, (self._unchanged(),)


@dataclass(frozen=True, eq=False)
class Partitioned:
    """A Dask DataFrame, reduced in a tree on whichever scheduler Dask is set to use."""

    frame: Any
    labels: dict[str, Any]
    """The frame's label for each column that the model uses."""
    read: Callable[[pd.DataFrame, Collection[str] | None], Table]

    def reduce(self, sweep: Pass[T]) -> T:
        import dask
        from dask.base import get_scheduler
        from tqdm.dask import TqdmCallback

        names: Iterable[str] = self.labels if sweep.columns is None else sweep.columns
        partitions = self._typed[[self.labels[name] for name in names]].to_delayed()
        summarise = dask.delayed(functools.partial(_summarise_partition, self.read, sweep))
        merge = dask.delayed(sweep.merge)
        level = [summarise(partition) for partition in partitions]
        while len(level) > 1:
            pairs = [merge(a, b) for a, b in zip(level[::2], level[1::2], strict=False)]
            level = pairs + level[2 * len(pairs) :]

        # Inside a task, `compute` gives up its worker's thread, where `Client.compute` would hang.
        on_cluster = hasattr(get_scheduler(), "__self__")
        if on_cluster or not progress.is_watched():
            watching = progress.announce(f"{sweep.doing}: {len(partitions):,} partitions")
        else:
            watching = TqdmCallback(**progress.style(sweep.doing))
        with watching:
            result: T = level[0].compute()
        return result

    @functools.cached_property
    def _typed(self) -> Any:
        """The frame, with the booleans back that Dask made text of for being held as objects."""
        frame = self.frame
        for label in self.labels.values():
            column = frame[label]
            if not isinstance(column.dtype, pd.StringDtype) or column.dtype.na_value is not pd.NA:
                continue
            is_truth = column.isin(list(_TRUTHS)) | column.isna()
            # The first partition is enough to rule out almost any real text.
            if is_truth.partitions[0].all().compute() and is_truth.all().compute():
                frame = frame.copy()
                frame[label] = column.map_partitions(_as_truth, meta=(label, "boolean"))
        return frame


def _as_truth(text: pd.Series) -> pd.Series:
    return text.map(_TRUTHS).astype("boolean")


def _summarise_partition(
    read: Callable[[pd.DataFrame, Collection[str] | None], Table],
    sweep: Pass[T],
    frame: pd.DataFrame,
) -> T:
    blocks = sweep.blocks(read(frame, sweep.columns))
    return functools.reduce(sweep.merge, map(sweep.summarise, blocks))
