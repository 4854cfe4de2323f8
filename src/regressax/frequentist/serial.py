"""A design whose errors follow an AR(1), as the engine takes it."""

from collections.abc import Callable
from functools import cache, reduce
from typing import TypeVar

import numpy as np

from regressax.designs.matrix import Block, Design
from regressax.designs.series import series_of
from regressax.engines.reml.serial import Errors
from regressax.errors import RegressaxError
from regressax.model.rows import Rows, Sweep
from regressax.threads import in_threads

T = TypeVar("T")


def serial_sweep(design: Design, read: Callable[[Block], Rows]) -> tuple[Sweep[Rows], Errors]:
    """Blocks of whole series, each in order."""
    series, written = series_of(design), design.recipe.formula.autoregression
    assert written is not None
    if not series.has_whole_gaps and (written.rho or 0) < 0:
        raise RegressaxError(
            "A negative rho has no meaning for times that are not whole steps apart. Leave it out, "
            "or number the rows of each series."
        )
    table, parts = design.complete_rows, series.parts(design.block_rows)

    def rows_in(part: slice) -> Rows:
        frame = design.framer(table[series.order[part]], is_complete=True)
        return read(Block.of(design.recipe, frame))._replace(gaps=series.gaps[part])

    kept = cache(lambda: rows_in(parts[0]))

    def sweep(summarise: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        if len(parts) == 1:
            return summarise(kept())
        return reduce(merge, in_threads(lambda part: summarise(rows_in(part)), parts, "Fitting"))

    follows, changing = np.isfinite(series.gaps[1:]), []
    for i, grouping in enumerate(design.recipe.groupings):
        if np.diff(grouping.groups.codes(design.frame.values)[series.order])[follows].any():
            changing.append(i)
    return sweep, Errors(written.rho, tuple(changing), series.has_whole_gaps)


def require_plain_errors(design: Design, what: str) -> None:
    """Refuse what needs independent errors with a variance to estimate, and no smooths."""
    formula = design.recipe.formula
    if formula.errors:
        raise RegressaxError(
            f"A meta-analysis has no {what} here. Its default tests suit few studies, and brm "
            "gives an interval for tau."
        )
    if formula.autoregression or formula.all_smooths:
        raise RegressaxError(
            f"A fit with smooths or ar() has no {what} here. Use its default tests, or refit the "
            "responses of .simulate() with .update()."
        )
