"""Work on blocks in a few threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is found)
from threadpoolctl import ThreadpoolController

from regressax import progress

T = TypeVar("T")
S = TypeVar("S")

_THREADS = min(4, os.cpu_count() or 1)


_libraries = cache(ThreadpoolController)
_lock, _limit, _holders = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy and SciPy each bring a BLAS, whose idle threads spin on the cores that the other needs.

    The limit is the whole process's, so it is lifted when the last thread that holds it leaves.
    """
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()


def in_threads(
    work: Callable[[S], T], blocks: Collection[S], doing: str, unit: str = "block"
) -> Iterator[T]:
    """Results in order, with only a few blocks in flight, so that memory stays flat.

    After Ctrl-C or an error, blocks that have not begun are dropped, and none is waited for.
    """
    pending: deque[Future[T]] = deque()
    pool = ThreadPoolExecutor(_THREADS)
    try:
        with one_blas_thread(), progress.bar(doing, len(blocks), unit) as bar:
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
