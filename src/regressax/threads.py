"""Work on blocks in a few threads."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from regressax import progress

T = TypeVar("T")
S = TypeVar("S")

_THREADS = min(4, os.cpu_count() or 1)


def in_threads(
    work: Callable[[S], T], blocks: Collection[S], doing: str, unit: str = "block"
) -> Iterator[T]:
    """Results in order, with only a few blocks in flight, so that memory stays flat.

    After Ctrl-C or an error, blocks that have not begun are dropped, and none is waited for.
    """
    pending: deque[Future[T]] = deque()
    pool = ThreadPoolExecutor(_THREADS)
    try:
        with progress.bar(doing, len(blocks), unit) as bar:
            for block in blocks:
                pending.append(pool.submit(work, block))
                if len(pending) > _THREADS:
                    yield pending.popleft().result()
                    bar.update()
            while pending:
                yield pending.popleft().result()
                bar.update()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
