"""The DataFrame that every table of results is."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import pandas as pd


class Results(pd.DataFrame):  # type: ignore[misc]
    """A DataFrame that prints whole, with any notes below it."""

    _metadata: ClassVar[list[str]] = ["footnotes"]
    footnotes: Sequence[str] = ()

    @classmethod
    def of(cls, table: pd.DataFrame, *footnotes: str) -> Self:
        results = cls(table, copy=False)
        results.footnotes = footnotes
        return results

    @property
    def _constructor(self) -> Any:
        return Results
