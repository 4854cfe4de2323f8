"""What `lm` and `brm` fits share: the data that they came from, and being refitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from regressax.designs.learn import Inherited
from regressax.designs.table import as_frame, is_dask
from regressax.errors import RegressaxError
from regressax.formula.terms import revise

from .interpret import Interpretable


def snapshot(data: Any) -> Any:
    """The caller's data as it is now. pandas copies on write, so this copies nothing."""
    return data.copy() if is_dask(data) else as_frame(data).copy(deep=False)


def named(fits: Sequence[Any], by_name: Mapping[str, Any]) -> dict[str, Any]:
    """Fits given in a row, a list, a dict or by keyword. Unnamed ones go by their formula."""
    if len(fits) == 1 and isinstance(fits[0], Mapping):
        return {**fits[0], **by_name}
    found = {}
    for i, fit in enumerate(
        fits[0] if len(fits) == 1 and isinstance(fits[0], list | tuple) else fits
    ):
        if not isinstance(fit, Fit):
            raise RegressaxError(f"Expected a fit from lm or brm, not {type(fit).__name__}.")
        found[fit.formula if fit.formula not in found else f"{fit.formula} ({i + 1})"] = fit
    return found | dict(by_name)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Interpretable):
    _data: Any
    """Every column, for `update` and clusters. It is never saved or pickled."""

    @property
    def formula(self) -> str:
        return self.design.recipe.formula.text

    @property
    def nobs(self) -> int:
        return self.design.nobs

    def _source(self) -> Any:
        if self._data is not None:
            return self._data
        if not self.design.in_memory:
            raise RegressaxError("A saved fit of Dask data holds no rows. Pass `data`.")
        return self.design.table.to_frame()

    def _revised(self, formula: str | None, data: Any, contrasts: Any) -> dict[str, Any]:
        """The arguments of a refit. Factors keep their codings unless `contrasts` is given."""
        if data is None:
            data = self._source()
            if self._data is None and formula is None:
                data = self._with_removed(data)
        return {
            "formula": self.formula
            if formula is None
            else revise(self.design.recipe.formula, formula),
            "data": data,
            "contrasts": {k: Inherited(v) for k, v in self.codings.items()}
            if contrasts is None
            else contrasts,
        }

    def _with_removed(self, data: Any) -> Any:
        """Stand-ins for the columns that the formula takes away, as only their gaps are saved."""
        recipe, excluded = self.design.recipe, self.design.table.excluded
        absent = [name for name in recipe.inputs_of(*recipe.formula.removed) if name not in data]
        gaps = 0 if excluded is None else np.where(excluded, np.nan, 0)
        data = data.assign(**dict.fromkeys(absent, gaps))
        return data[list(dict.fromkeys([*recipe.formula.dot, *data.columns]))]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (None, *(getattr(self, field.name) for field in fields(self)[1:]))
