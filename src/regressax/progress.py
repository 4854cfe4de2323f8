"""Tell the user, on standard error, about work that takes more than a moment."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

MOMENT = 1.0  # seconds


def is_watched() -> bool:
    """Whether standard error is a terminal or a notebook. A log cannot redraw a line."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


def style(doing: str) -> dict[str, Any]:
    """The options of every tqdm display."""
    return {"desc": doing, "delay": MOMENT, "leave": False, "disable": not is_watched()}


def bar(doing: str, total: int, unit: str) -> "tqdm[Any]":
    """A progress bar that appears only if the work turns out to be long."""
    return tqdm(total=total, unit=unit, **style(doing))


@contextmanager
def announce(doing: str) -> Iterator[None]:
    """Name a step that has no parts to count, if it turns out to be long."""
    with tqdm(bar_format="{desc} [{elapsed}]", **style(doing)) as line:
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
