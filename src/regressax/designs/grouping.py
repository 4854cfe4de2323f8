"""A grouping factor with all of its terms: their columns, and their standard deviations."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from regressax.arrays import Array, spans
from regressax.formula.smooths import SmoothCall, brms_label
from regressax.formula.terms import GroupTerm
from regressax.formula.tree import Node
from regressax.parameters import MAIN

from .columns import brms_name
from .data.values import Value
from .groups import GroupLevels

if TYPE_CHECKING:
    from .recipe import Recipe


class SharedSd(NamedTuple):
    name: str
    penalty: Array
    """Its `D` in every column of its grouping."""
    parameter: str
    smooth: SmoothCall | None = None


@dataclass(frozen=True, eq=False)
class Grouping:
    """A grouping factor, with the effects of all its terms one after another."""

    name: str
    groups: GroupLevels
    effects: tuple["Recipe", ...]
    terms: tuple[GroupTerm, ...]
    """In the order of `effects`. Those that share an id stand side by side."""

    @cached_property
    def blocks(self) -> tuple[int, ...]:
        """The sizes of the runs of columns whose effects are correlated."""
        sizes: list[int] = []
        for i, (term, recipe) in enumerate(zip(self.terms, self.effects, strict=True)):
            width = len(recipe.columns)
            if i and term.id and term.id == self.terms[i - 1].id:
                sizes[-1] += width
            else:
                sizes += [width] if term.correlated else [1] * width
        return tuple(sizes)

    @cached_property
    def targets(self) -> tuple[str, ...]:
        """For each column, the parameter whose linear predictor it enters."""
        pairs = zip(self.terms, self.effects, strict=True)
        return tuple(term.parameter for term, recipe in pairs for _ in recipe.columns)

    def enters(self, parameter: str = MAIN) -> Array:
        """Which columns are that parameter's."""
        return np.array(self.targets) == parameter

    @property
    def columns(self) -> list[str]:
        """As brms names them."""
        names = [name for recipe in self.effects for name in recipe.columns]
        return list(map(brms_name, names, self.targets))

    @property
    def variables(self) -> list[Node]:
        return [node for recipe in self.effects for node in recipe.formula.variables]

    @property
    def effect_count(self) -> int:
        """Over all its levels."""
        return len(self.groups) * len(self.targets)

    def codes(self, values: Mapping[str, Value], n: int) -> Array:
        return self.groups.codes(values) if self.groups.nodes else np.zeros(n, dtype=np.intp)

    def build_columns(self, values: Mapping[str, Value], n: int) -> Array:
        return np.vstack([recipe.build_columns(values, n) for recipe in self.effects])

    def placed(self) -> Iterator[tuple[GroupTerm, "Recipe", slice]]:
        """Each term, with its effects and their place among the columns."""
        places = spans(len(recipe.columns) for recipe in self.effects)
        return zip(self.terms, self.effects, places, strict=True)

    @cached_property
    def sds(self) -> list[SharedSd]:
        """An ordinary column has an sd to itself, and those of a smooth share one."""
        found, columns, identity = [], self.columns, np.eye(len(self.targets))
        for term, recipe, span in self.placed():
            if not term.smooth:
                own = range(span.start, span.stop)
                found += [
                    SharedSd(f"sd_{self.name}__{columns[j]}", identity[j], term.parameter)
                    for j in own
                ]
                continue
            (smooth,) = recipe.smooth_terms
            by_level = np.split(identity[span], len(smooth.labels))
            for label, places in zip(smooth.labels, by_level, strict=True):
                name = brms_name(brms_label(label).replace(":", ""), term.parameter)
                found += [
                    SharedSd(f"sds_{name}_{i + 1}", penalty @ places, term.parameter, term.smooth)
                    for i, penalty in enumerate(smooth.smooth.penalties)
                ]
        return found

    @property
    def sd_names(self) -> list[str]:
        """As in brms."""
        return [sd.name for sd in self.sds]

    @property
    def sd_of_column(self) -> Array:
        """Which of those each column has. It means nothing for a `te`, which has several."""
        return np.argmax([sd.penalty for sd in self.sds], axis=0)

    @property
    def sd_columns(self) -> Array:
        """The first column that has each."""
        return np.argmax([sd.penalty > 0 for sd in self.sds], axis=1)

    @property
    def penalties(self) -> Array:
        """Those of its curves, by columns."""
        rows = [sd.penalty for sd in self.sds if sd.smooth and not sd.smooth.is_random_effect]
        return np.reshape(rows, (len(rows), len(self.targets)))
