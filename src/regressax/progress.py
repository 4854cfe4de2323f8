"""Tell the user, on standard error, about work that takes more than a moment."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

MOMENT = 1.0  # seconds


def bar(doing: str, total: int, unit: str) -> "tqdm[Any]":
    """A progress bar that appears only if the work turns out to be long."""
    return tqdm(desc=doing, total=total, unit=unit, delay=MOMENT, leave=False)


@contextmanager
def announce(doing: str) -> Iterator[None]:
    """Name a step that has no parts to count, if it turns out to be long."""
    with tqdm(desc=doing, bar_format="{desc} [{elapsed}]", delay=MOMENT, leave=False) as line:
        done = threading.Event()

        def tick() -> None:
            while not done.wait(MOMENT):
                line.update(1)

        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            done.set()
            ticker.join()
