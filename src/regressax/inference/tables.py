"""A fit's parameters and group effects as tables."""

from functools import cache

import numpy as np
import pandas as pd

from regressax.errors import RegressaxError
from regressax.words import counted

from .adjust import Adjustment
from .fitted import Fitted, GroupEffects, aliased
from .summary import Style


def tested_parameters(model: Fitted, style: Style) -> pd.DataFrame:
    """Each uncertain parameter with its test. An aliased one is NaN."""
    values = model.uncertain.as_printed()
    columns = values.summarise(style)._asdict() | values.details(Adjustment.none(len(values)))
    numbers = np.where(aliased(model), np.nan, list(columns.values())).T
    names = pd.Index(model.parameters.names[: len(values)], name="term")
    return pd.DataFrame(numbers, names, _header(*columns).view(), copy=False)


@cache
def _header(*names: str) -> pd.Index:
    """Making an index of text takes pandas a twentieth of a small fit's time."""
    return pd.Index(names)


def variance_components(model: Fitted, style: Style) -> pd.DataFrame:
    """With errors and intervals where the fit has them."""
    _require_groups(model)
    rows = model.parameters.positions("sd", "cor")
    names = pd.Index([model.parameters.names[row] for row in rows], name="term")
    if rows.max() < len(model.uncertain):
        return pd.DataFrame(model.uncertain[rows].summarise(style)._asdict(), names)
    return pd.DataFrame({"estimate": model.parameters.values[rows, 0]}, names)


def group_effects(model: Fitted, style: Style) -> pd.DataFrame:
    effects, tables = _require_groups(model), []
    for i, grouping in enumerate(model.design.recipe.groupings):
        levels, terms = grouping.groups.labels, grouping.columns
        labels = {
            "group": grouping.name,
            "level": np.repeat(np.array(levels, dtype=object), len(terms)),
            "term": terms * len(levels),
        }
        tables.append(pd.DataFrame(labels | effects.summarise(i, style)._asdict()))
    return pd.concat(tables, ignore_index=True)


def group_counts(model: Fitted) -> list[str]:
    """As in "18 levels of Subject"."""
    groupings = model.design.recipe.groupings
    return [f"{counted(len(g.groups), 'level')} of {g.name}" for g in groupings]


def _require_groups(model: Fitted) -> GroupEffects:
    if model.group_effects is None:
        raise RegressaxError("This model has no group terms. Add one, as in (1 | speaker).")
    return model.group_effects
