"""The variances and correlations that the data cannot identify, where group terms overlap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array, spans
from regressax.designs.recipe import Recipe
from regressax.engines.penalised.basis import raw_effects
from regressax.engines.penalised.groups import Groups
from regressax.engines.penalised.identify import flat_directions, raw_moments
from regressax.inference.variances import correlated_pairs, variance_names
from regressax.model.rows import block_sizes
from regressax.words import joined

_ROUNDING = 1e-6


class Unidentified(NamedTuple):
    lost: int = 0
    """How many fewer parameters the model has than its formula gives it."""
    entries: Sequence[Array] = ()
    """For each grouping, which entries of its covariance they are."""
    flags: Sequence[bool] = ()
    """The same, for each standard deviation and then each correlation."""
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, recipe: Recipe, groups: Groups) -> "Unidentified":
        shapes = [factor.shape for factor in groups.factors]
        moments = raw_moments(shapes, [factor.own for factor in groups.factors], groups.crossed)
        if not len(flat := flat_directions(block_sizes(shapes), moments)):
            return cls()
        entries, repeats = [], []
        for factor, span in zip(groups.factors, spans(s.width for s in shapes), strict=True):
            to_raw = raw_effects(factor.basis)
            sizes, is_repeat = np.linalg.norm(to_raw, axis=1), ~to_raw.any(axis=1)
            moved = np.abs(to_raw @ flat[:, span, span] @ to_raw.T).max(axis=0)
            entries.append((moved > _ROUNDING * np.outer(sizes, sizes)) | np.diag(is_repeat))
            repeats.append(np.diag(is_repeat))
        flags, are_repeats = _by_parameter(recipe, entries), _by_parameter(recipe, repeats)
        names = np.concatenate(list(variance_names(recipe.groupings).values()))
        return cls(len(flat), entries, flags.tolist(), _notes(names, flags, are_repeats))

    def masked(self, covariances: Sequence[Array]) -> Sequence[Array]:
        if not self.lost:
            return covariances
        return [
            np.where(flags, np.nan, m) for flags, m in zip(self.entries, covariances, strict=True)
        ]

    def blanked(self, table: pd.DataFrame) -> pd.DataFrame:
        """A row for each sd and correlation, less any that only repeats another's name."""
        if not self.lost:
            return table
        flags = np.array(self.flags)
        is_spare = flags & (table.index.isin(table.index[~flags]) | table.index.duplicated())
        return pd.DataFrame(table).mul(np.where(flags, np.nan, 1), axis=0)[~is_spare]


def _by_parameter(recipe: Recipe, entries: Sequence[Array]) -> Array:
    correlations = [
        own[i, j] or own[i, i] or own[j, j]
        for grouping, own in zip(recipe.groupings, entries, strict=True)
        for i, j in correlated_pairs(grouping)
    ]
    return np.concatenate([*map(np.diag, entries), correlations]).astype(bool)


def _notes(names: Array, flags: Array, are_repeats: Array) -> list[str]:
    notes = []
    if repeated := list(dict.fromkeys(names[are_repeats].tolist())):
        notes.append(
            f"The data cannot identify {joined(repeated)} apart from the other effects, which "
            "already allow that variation and here hold all of it."
        )
    if others := list(dict.fromkeys(names[flags & ~are_repeats].tolist())):
        notes.append(
            f"The data cannot identify {joined(others)}: many values fit equally well, as when "
            "terms overlap or a slope's predictor does not vary within the levels."
        )
    return [*notes, "The coefficients and their tests do not depend on that."]
