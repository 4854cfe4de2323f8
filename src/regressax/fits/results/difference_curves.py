"""What `.difference_curves()` returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from regressax.effects.comparisons.difference_curves import Differences
from regressax.present.page import Note, Page, Printable, frame_grid
from regressax.present.prose.smooths import band_sentence, difference_sentences
from regressax.present.results import Results


@dataclass(frozen=True, eq=False, repr=False)
class DifferenceCurves(Printable):
    """The difference between each pair of levels along a predictor, with simultaneous bands."""

    _differences: Differences

    @property
    def table(self) -> pd.DataFrame:
        """A row for each point. `lower` and `upper` are the simultaneous band's."""
        return Results.of(self._differences.table.reset_index(drop=True), *self._notes)

    def tidy(self) -> pd.DataFrame:
        return self.table

    @property
    def stretches(self) -> pd.DataFrame:
        """Where each band excludes zero, with the largest difference there and its place."""
        return Results.of(self._differences.stretch_table, *self._notes)

    @property
    def _notes(self) -> list[str]:
        return [band_sentence(self._differences), *self._differences.effect.notes]

    def plot(self, ax: Any = None, *, caption: bool | str = True) -> Any:
        """A panel for each curve, with its band and the stretches marked. Returns the Axes."""
        from regressax.present.plots.smooths import plot_differences

        return plot_differences(self._differences, ax, caption)

    def report(self) -> Page:
        """The stretches in sentences for a paper."""
        return Page.of(" ".join(difference_sentences(self._differences)))

    def summary(self) -> Page:
        differences, stretches = self._differences, self._differences.stretch_table
        title = Note(f"{differences.effect.quantity} along {differences.along}")
        found = ["The band excludes zero in these stretches:", frame_grid(stretches)]
        nowhere = ["No band excludes zero anywhere."]
        return Page.of(title, *(found if len(stretches) else nowhere), *map(Note, self._notes))
