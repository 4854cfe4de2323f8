"""Rows that can be summarised block by block, whether they are in memory or on a cluster.

Everything that regressax learns from data is a summary that merges, so one `reduce` serves all.
"""

import functools
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import pandas as pd

from regressax import progress
from regressax.threads import in_threads

from .table import Table

T = TypeVar("T")

BLOCK_ROWS = 2**16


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


@dataclass(frozen=True, eq=False)
class InMemory:
    table: Table

    def reduce(self, sweep: Pass[T]) -> T:
        blocks = sweep.blocks(self.table)
        if len(blocks) == 1:
            return sweep.summarise(self.table)
        return functools.reduce(sweep.merge, in_threads(sweep.summarise, blocks, sweep.doing))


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

        names: Iterable[str] = self.labels if sweep.columns is None else sweep.columns
        partitions = self.frame[[self.labels[name] for name in names]].to_delayed()
        summarise = dask.delayed(functools.partial(_summarise_partition, self.read, sweep))
        merge = dask.delayed(sweep.merge)
        level = [summarise(partition) for partition in partitions]
        while len(level) > 1:
            pairs = [merge(a, b) for a, b in zip(level[::2], level[1::2], strict=False)]
            level = pairs + level[2 * len(pairs) :]

        if client := getattr(get_scheduler(), "__self__", None):
            with progress.announce(f"{sweep.doing}: {len(partitions):,} partitions on the cluster"):
                result: T = client.compute(level[0]).result()
        else:
            from tqdm.dask import TqdmCallback

            with TqdmCallback(desc=sweep.doing, delay=progress.MOMENT, leave=False):
                result = level[0].compute()
        return result


def _summarise_partition(
    read: Callable[[pd.DataFrame, Collection[str] | None], Table],
    sweep: Pass[T],
    frame: pd.DataFrame,
) -> T:
    blocks = sweep.blocks(read(frame, sweep.columns))
    return functools.reduce(sweep.merge, map(sweep.summarise, blocks))
