"""The DataFrame that every table of results is."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import pandas as pd

from .page import Note, Page, counts_rows, frame_grid, label_columns


class Results(pd.DataFrame):  # type: ignore[misc]
    """A DataFrame that prints whole, with its columns' name as a title and any notes below."""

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

    def page(self) -> Page:
        title = [Note(self.columns.name)] if self.columns.name else []
        grid = frame_grid(self, index=not (counts_rows(self) and label_columns(self)))
        is_cut = len(grid.rows) < len(self) or len(grid.header) < self.shape[1]
        size = [f"[{len(self):,} rows x {self.shape[1]:,} columns]"] if is_cut else []
        return Page.of(*title, grid, *size, *map(Note, self.footnotes))

    def __repr__(self) -> str:
        return super().__repr__() if self.empty else str(self.page())

    def _repr_html_(self) -> str | None:
        return super()._repr_html_() if self.empty else self.page()._repr_html_()
