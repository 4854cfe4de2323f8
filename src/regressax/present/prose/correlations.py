"""Some correlations, and what is said of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from regressax.frequentist.models.correlation import SYMBOLS
from regressax.inference.adjust import METHODS
from regressax.words import counted, joined, percent

from . import apa

_MOST_REPORTED = 15
_NAMES = {"pearson": "Pearson's", "spearman": "Spearman's", "kendall": "Kendall's"}


class Correlated(NamedTuple):
    table: pd.DataFrame
    """A row for each pair `x, y`."""
    values: pd.DataFrame
    """A column for each variable."""
    method: str
    taken_out: Sequence[str]
    adjust: str
    alternative: str
    level: float

    def square(self, column: str, diagonal: float = np.nan) -> pd.DataFrame:
        names = self.values.columns
        x, y = (names.get_indexer(self.table[side]) for side in "xy")
        found = np.where(np.eye(len(names), dtype=bool), diagonal, np.nan)
        found[x, y] = found[y, x] = self.table[column]
        return pd.DataFrame(found, names, names)

    @property
    def title(self) -> str:
        noun = "correlation" if len(self.table) == 1 else "correlations"
        rank = "" if self.method == "pearson" else "rank "
        given = f", given {joined(self.taken_out)}" if self.taken_out else ""
        return f"{_NAMES[self.method]} {'partial ' if self.taken_out else ''}{rank}{noun}{given}"

    @property
    def about_tests(self) -> list[str]:
        said = []
        if self.alternative != "two-sided":
            sign = "positive" if self.alternative == "greater" else "negative"
            said.append(f"Tests are one-sided, for a {sign} correlation.")
        if "p_unadjusted" in self.table:
            tests = self.table.p_value.count()
            said.append(f"The p-values are adjusted by {METHODS[self.adjust]} for {tests:,} tests.")
        if (self.table.n < len(self.values)).any():
            each = " pair by pair" if len(self.table) > 1 else ""
            said.append(f"Of {len(self.values):,} rows, incomplete ones were dropped{each}.")
        return said

    @property
    def notes(self) -> list[str]:
        plain = ", not adjusted" if "p_unadjusted" in self.table else ""
        interval = f"{percent(self.level)} confidence intervals by Fisher's z{plain}."
        statistic = " or ".join(dict.fromkeys(filter(None, self.table.symbol)))
        return [f"The statistic is {statistic}. {interval}", *self.about_tests]

    def report(self) -> str:
        """Of very many pairs, the strongest."""
        table = self.table.dropna(subset="estimate")
        if len(self.table) == 1:
            row = table.iloc[0]
            name, _, given = self.title.partition(",")
            found = f"{name} of {row.x} and {row.y}{given and f',{given},'} was {self._test(row)}."
            return apa.sentences([found, *self.about_tests])
        shown = table.loc[table.estimate.abs().nlargest(_MOST_REPORTED).index].sort_index()
        parts = [f"for {row.x} and {row.y}, {self._test(row)}" for _, row in shown.iterrows()]
        said = [f"{self.title}{',' if self.taken_out else ''} were, {'; '.join(parts)}."]
        if len(rest := table.drop(shown.index)):
            most = apa.share(rest.estimate.abs().max())
            said.append(f"The other {counted(len(rest), 'pair')} had at most {most} in size.")
        return apa.sentences([*said, *self.about_tests])

    def _test(self, row: pd.Series) -> str:
        has_df = not np.isnan(row.df)
        symbol = SYMBOLS[self.method] + (f"({row.df:.0f})" if has_df else "")
        parts = [f"{symbol} = {apa.share(row.estimate)}"]
        if not np.isnan(row.lower + row.upper):
            parts.append(apa.interval(apa.share(row.lower), apa.share(row.upper), self.level, "CI"))
        return ", ".join([*parts, apa.p_value(row.p_value), *([] if has_df else [f"n = {row.n}"])])
