"""A journal's correlation matrix: numbered variables, their means and sds, and a triangle."""

import numpy as np
import pandas as pd

from regressax.present import digits
from regressax.present.prose.correlations import Correlated

from .sheet import Choices, Sheet, SheetColumn

_STARS = {0.05: "*", 0.01: "**", 0.001: "***"}


def correlation_sheet(found: Correlated, layout: Choices) -> Sheet:
    """Below the diagonal are the correlations. Above it are the pairs' counts, if they differ."""
    values, rename = found.values, layout.rename
    r, p, n = (found.square(name).to_numpy() for name in ("estimate", "p_value", "n"))
    counts_differ, size = found.table.n.nunique() > 1, values.shape[1]
    places = 2 if layout.places is None else layout.places

    def cell(i: int, j: int) -> str:
        if i == j:
            return "—"
        if i < j:
            return f"{n[i, j]:,.0f}" if counts_differ and not np.isnan(n[i, j]) else ""
        stars = "*" * sum(p[i, j] < limit for limit in _STARS) if "p" in layout.show else ""
        return digits.fixed(r[i, j], places).replace("0.", ".", 1) + stars

    names = [f"{i + 1}. {rename(name)}" for i, name in enumerate(values)]
    columns = [SheetColumn(rename("Variable"), names, is_numeric=False)]
    for heading, statistic in (("M", values.mean()), ("SD", values.std())):
        columns.append(SheetColumn(rename(heading), _on_own_scales(statistic, values.std())))
    for j in range(size if counts_differ else size - 1):
        columns.append(SheetColumn(str(j + 1), [cell(i, j) for i in range(size)]))

    count = (
        "Above the diagonal is each pair's n." if counts_differ else f"N = {found.table.n[0]:,}."
    )
    legend = [f"{stars} p < {str(limit)[1:]}." for limit, stars in _STARS.items()]
    notes = [count, *found.about_tests, *(legend if "p" in layout.show else [])]
    return Sheet(columns, notes, found.title)


def _on_own_scales(statistic: pd.Series, sds: pd.Series) -> list[str]:
    places = (max(2, digits.decimals([sd], 2)) for sd in sds)
    return [digits.shared(np.array([v]), k)[0] for v, k in zip(statistic, places, strict=True)]
