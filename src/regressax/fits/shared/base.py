"""What all fits share: the call and the data that they came from, and being refitted or saved."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from regressax.designs.data.data_frames import is_dask
from regressax.designs.data.table import with_columns
from regressax.effects.group_levels import group_coefficients
from regressax.effects.question import Observed
from regressax.effects.simulate import simulate
from regressax.errors import RegressaxError, check_choice
from regressax.fits.migration_hints import MigrationHints
from regressax.formula.read import revise
from regressax.inference import tables
from regressax.inference.fitted import Fitted
from regressax.inference.summary import Style
from regressax.present.results import Results
from regressax.spec import Spec
from regressax.storage import models
from regressax.storage.netcdf import PathLike

from .interpret import Interpretable


def snapshot(data: Any) -> Any:
    """The caller's data as it is now. pandas copies on write, so this copies nothing."""
    if is_dask(data):
        return data.copy()
    table = with_columns(data)
    return table.copy(deep=False) if isinstance(table, pd.DataFrame) else table


def named(fits: Sequence[Any], by_name: Mapping[str, Any]) -> dict[str, Any]:
    """Fits given in a row, a list, a dict or by keyword. Unnamed ones go by their formula."""
    if len(fits) == 1 and isinstance(fits[0], Mapping):
        return {**fits[0], **by_name}
    found = {}
    for i, fit in enumerate(
        fits[0] if len(fits) == 1 and isinstance(fits[0], list | tuple) else fits
    ):
        if not isinstance(fit, Fit):
            raise RegressaxError(f"Expected a fit, as from lm or brm, not {type(fit).__name__}.")
        found[fit.formula if fit.formula not in found else f"{fit.formula} ({i + 1})"] = fit
    return found | dict(by_name)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Interpretable, MigrationHints):
    _data: Any
    """Every column, for `update` and clusters. It is never saved or pickled."""
    _spec: Spec
    _model: Fitted

    _refit: ClassVar[Callable[..., Any]]
    """The function that makes this kind of fit."""

    @property
    def _method(self) -> list[str]:
        """What a reader must know of how it was fitted, for a report or below a table."""
        return []

    @property
    def _observations(self) -> Observed:
        return Observed(self._data)

    def glance(self) -> pd.Series:
        raise NotImplementedError

    @property
    def formula(self) -> str:
        return self.design.recipe.formula.text

    @property
    def nobs(self) -> int:
        return self.design.nobs

    @property
    def coef(self) -> pd.Series:
        """The population-level coefficients, as `.tidy()` gives them."""
        parameters = self._tabled.parameters
        return self.tidy().estimate.iloc[parameters.positions(*parameters.coefficient_blocks)]

    @property
    def fitted(self) -> pd.Series:
        """Each fitted row's expected response. For categories, the probability of its own."""
        expected = self.predict().estimate.to_numpy()
        outcomes = self.design.recipe.outcomes
        if self.design.has_categories:
            observed = self.design.frame.y.astype(int)
            expected = expected.reshape(-1, len(outcomes))[np.arange(len(observed)), observed]
        return pd.Series(expected, self.design.index, name="fitted")

    @property
    def residuals(self) -> pd.Series:
        """The response minus `.fitted`. Successes out of trials count as a proportion."""
        if self.design.has_categories:
            raise RegressaxError(
                "A category has no residual on its own scale. See .augment(), or a posterior's "
                ".pp_check()."
            )
        frame = self.design.frame
        with np.errstate(invalid="ignore"):
            observed = frame.y if frame.trials is None else frame.y / frame.trials
        return (observed - self.fitted).rename("residual")

    def ranef(self, level: float = 0.95) -> pd.DataFrame:
        """How far each level of each grouping factor lies from the population, in each effect."""
        return Results.of(tables.group_effects(self._model, Style(level)))

    def group_coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """Each level's own coefficients: `.ranef()` with the population's, and their error."""
        return Results.of(group_coefficients(self._model, Style(level)))

    def plot_ranef(self, ax: Any = None, *, group: str | None = None, level: float = 0.95) -> Any:
        """A caterpillar plot of each group effect, or of those of one grouping factor."""
        from regressax.present.plots.fits import plot_ranef

        table = self._without_curves(self.ranef(level))
        if table.empty:
            raise RegressaxError(
                "These groups have curves. Draw them with an effect's .plot(groups=True)."
            )
        if group is not None:
            check_choice("grouping factor", group, self.design.recipe.groups)
            table = table[table.group == group]
        return plot_ranef(table, ax)

    def _without_curves(self, effects: pd.DataFrame) -> pd.DataFrame:
        """The rows of `.ranef()` but those of `fs` smooths, which mean nothing one by one."""
        groupings = self.design.recipe.groupings
        curves = [np.array(g.columns)[g.penalties.any(axis=0)] for g in groupings]
        return effects[~effects.term.isin(np.concatenate(curves))]

    def simulate(self, n: int = 1, seed: int | None = None, *, groups: str = "new") -> pd.DataFrame:
        """`n` new responses for each fitted row, on the model's scale: one set to a row.

        Group effects are drawn afresh, or with `groups="fitted"` are those that were fitted.
        """
        return simulate(self._model, n, seed, groups)

    def update(self, formula: str | None = None, data: Any = None, **changes: Any) -> Self:
        """Make the same call with only these changes. In `formula`, `.` is the old side."""
        if data is None:
            data = self._source()
            if self._data is None and formula is None:
                data = self._with_removed(data)
        text = self.formula if formula is None else revise(self.design.recipe.formula, formula)
        return type(self)._refit(text, data, **self._spec.revised(changes))

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, with the columns that the model uses. `load` reads it."""
        models.save(self._spec, self._model, path)

    def _source(self) -> Any:
        if self._data is not None:
            return self._data
        if not self.design.in_memory:
            raise RegressaxError("A saved fit of Dask data holds no rows. Pass `data`.")
        return self.design.table.to_frame()

    def _with_removed(self, data: Any) -> Any:
        """Stand-ins for the columns that the formula takes away, as only their gaps are saved."""
        recipe, excluded = self.design.recipe, self.design.table.excluded
        absent = [name for name in recipe.inputs_of(*recipe.formula.removed) if name not in data]
        gaps = 0 if excluded is None else np.where(excluded, np.nan, 0)
        data = data.assign(**dict.fromkeys(absent, gaps))
        return data[list(dict.fromkeys([*recipe.formula.dot, *data.columns]))]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (None, self._spec, self._model)
