"""Cut a formula's text into tokens that remember where they stood."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Literal, NamedTuple

from regressax.errors import RegressaxError

from .tree import is_name_part

Kind = Literal["name", "quoted", "number", "string", "symbol", "end"]


class Token(NamedTuple):
    kind: Kind
    value: str
    start: int
    stop: int


_PATTERN = re.compile(
    r"""(?P<space>\s+|\#[^\n]*)
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
      | (?P<quoted>`(?:[^`\\]|\\.)+`)
      | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<symbol>%in%|%%|%/%|\*\*|::|\|\||&&|[<>=!]=|[-+*/^:~|&!<>=(),\[\]])""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_CONTROL = {"n": "\n", "t": "\t", "r": "\r"}
COLUMN_ALONE = "name the column alone, and pass its table as `data`"
_HINTS = {
    "`": "this back-quote does not enclose a name",
    "\"'": "this quotation mark is never closed",
    "$": COLUMN_ALONE,
    "\u201c\u201d\u2018\u2019": "use straight quotation marks",
    "\u2212\u2013\u2014": "use the keyboard's minus sign, -",
    "\u02dc\u223c\uff5e": "use the keyboard's tilde, ~",
}


def syntax_error(text: str, start: int, stop: int, problem: str) -> RegressaxError:
    """An error that shows the text around the fault and underlines it."""
    left = max(0, start - 50)
    excerpt = re.sub(r"\s", " ", text[left : start + 50])
    marks = " " * (start - left) + "^" * min(max(stop - start, 1), 50)
    return RegressaxError(
        f"Cannot read this at character {start + 1}: {problem}.\n  {excerpt}\n  {marks}"
    )


def tokenize(text: str) -> Iterator[Token]:
    at = 0
    while at < len(text):
        if found := _PATTERN.match(text, at):
            stop = found.end()
            match found.lastgroup:
                case "quoted" | "string" as kind:
                    yield Token(kind, _ESCAPE.sub(_unescape, found[0][1:-1]), at, stop)
                case "number" | "symbol" as kind:
                    yield Token(kind, "^" if found[0] == "**" else found[0], at, stop)
        elif name := "".join(takewhile(is_name_part, map(text.__getitem__, range(at, len(text))))):
            stop = at + len(name)
            yield Token("name", name, at, stop)
        else:
            usual = "if it is part of a column's name, put the name in back-quotes"
            hint = next((hint for marks, hint in _HINTS.items() if text[at] in marks), usual)
            raise syntax_error(text, at, at + 1, f"unexpected {text[at]!r}; {hint}")
        at = stop
    yield Token("end", "", at, at)


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _CONTROL.get(code, code)
