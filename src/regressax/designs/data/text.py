"""Catch text columns that are not the factors they would be taken for."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence

from regressax.errors import RegressaxError, warn
from regressax.words import listing

_DIGITS = r"\d[\d.,'_\u2019\s]*"
_NUMBER = re.compile(
    rf"\s*['(<>~]?\s*[-+\u2212]?[$€£¥]?\s*[-+\u2212]?[.,]?{_DIGITS}(?:[eE][-+]?\d+)?\s*[-%$€£¥)]?\s*"
)
PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_MEASURE = re.compile(rf"\s*[-+]?{_DIGITS}[^\W\d]{{1,4}}\s*")
_PLACEHOLDERS = {"", ".", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none", "missing"}
# Not all of NFKC, which would also take a phonetician's superscripts for plain letters.
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
_PADDING = re.compile(r"(?<![\d.,])0+(?=\d)|(?<=\d)\.0+(?![\d.])")  # as in S01, and in 1.0
_SPELT_MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
_FEW = 12  # doses such as "10mg" make a fair factor; many distinct measures do not


def looks_like_numbers(counts: Mapping[str, float]) -> bool:
    """Whether most of the rows that have these labels hold a number, however it is written."""
    labels = [s for s in list(counts)[:2000] if s.strip().casefold() not in _PLACEHOLDERS]
    numeric = [
        s for s in labels if _NUMBER.fullmatch(s) or (len(labels) > _FEW and _MEASURE.fullmatch(s))
    ]
    return 2 * sum(counts[label] for label in numeric) > sum(counts[label] for label in labels)


def refuse_numbers_as_text(variable: str, counts: Mapping[str, float]) -> None:
    """Numbers that were read as text would silently get one coefficient per value."""
    if not looks_like_numbers(counts):
        return
    usual = next(s for s in counts if _NUMBER.fullmatch(s) or _MEASURE.fullmatch(s))
    odd = odd_one(list(counts))
    beside = "" if odd == usual else f", and also has {odd!r}"
    raise RegressaxError(
        f"{variable} is text that looks like numbers, such as {usual!r}{beside}. "
        "If it holds numbers, convert it: see `decimal`, `thousands` and `na_values` in "
        f"pandas.read_csv, or pandas.to_numeric. If it holds categories, write factor({variable})."
    )


def odd_one(labels: Sequence[str]) -> str:
    """The value most likely to have kept a column from being read as numbers."""
    odd = (label for label in labels if not PLAIN_NUMBER.fullmatch(label))
    return next(odd, "".join(labels[:1]))


def _as_meant(label: str) -> str:
    """Without what typing and exports add: case, spaces, wide forms, zeros, a closing stop."""
    if not (label.isascii() and label.isprintable()):
        visible = (c for c in label if c.isspace() or unicodedata.category(c) not in ("Cc", "Cf"))
        label = "".join(visible).translate(_NARROW)
    words = _PADDING.sub("", " ".join(label.split()).casefold())
    return words.rstrip(".,; ") or words


def warn_of_lookalikes(variable: str, labels: tuple[str, ...]) -> None:
    groups = defaultdict(list)
    for label in labels:
        groups[_as_meant(label)].append(label)
    if alike := [label for group in groups.values() if len(group) > 1 for label in group]:
        warn(
            f"{variable} has levels that differ only in case, inner spaces, padding zeros or stray "
            f"marks: {listing(alike)}. They were kept apart. If they mean the same, clean the "
            "column, as with .str.lower() or .replace()."
        )
    gaps = {"blank level": groups.get(""), "level": [s for s in labels if s in _SPELT_MISSING]}
    for kind, found in gaps.items():
        if found:
            warn(
                f"{variable} has the {kind} {listing(found)}, which was kept as a level. "
                "If it means 'missing', replace it with None."
            )
