"""The errors and warnings that input can cause, and the checks that many modules share."""

import difflib
import numbers
import sys
import threading
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from regressax.words import listing

_PACKAGE = str(Path(__file__).parent)
_filtering = threading.RLock()


class RegressaxError(ValueError):
    """Input that regressax cannot use. The message names the cause and the remedy."""


class RegressaxWarning(UserWarning):
    """A result that stands, with something about it that deserves a look."""


def warn(message: str) -> None:
    """Warn at the caller's own line, however deep in the library the cause lies."""
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    with _filtering:
        warnings.warn(message, RegressaxWarning, stacklevel=depth)


@contextmanager
def silenced(category: type[Warning] = Warning) -> Iterator[None]:
    """Ignore the warnings of a short call, in a way that is safe among threads.

    The filters are global, so two `catch_warnings` that overlap can leave one's filter in place
    for good. Here threads take turns, and `warn` waits for its own. Calls into a library that
    uses `catch_warnings` itself, as ArviZ does, belong in here too.
    """
    with _filtering, warnings.catch_warnings(action="ignore", category=category):
        yield


def unknown(kind: str, name: object, known: Iterable[str], most: int = 20) -> RegressaxError:
    """The error for a name that is not among `known`, which offers the nearest ones."""
    known = list(known)
    folded = {candidate.casefold(): candidate for candidate in known[:5000]}
    nearest = difflib.get_close_matches(str(name)[:200].casefold(), folded)
    guess = f" Did you mean {' or '.join(repr(folded[n]) for n in nearest)}?" if nearest else ""
    choices = f" Choose from {listing(known, most)}." if known else " There is none to choose from."
    return RegressaxError(f"Unknown {kind}: {name!r}.{guess}{choices}")


def check_choice(kind: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise unknown(kind, value, choices)


def check_count(name: str, value: Any, least: int = 1, most: int = 10**8) -> int:
    whole = isinstance(value, numbers.Real) and not isinstance(value, bool) and value % 1 == 0
    if not whole or not least <= int(value) <= most:
        raise RegressaxError(
            f"`{name}` must be a whole number from {least:,} to {most:,}, not {value!r}."
        )
    return int(value)


def check_fraction(name: str, value: object, example: float = 0.95) -> None:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
        raise RegressaxError(
            f"`{name}` must lie between 0 and 1, such as {example}, not {value!r}."
        )
