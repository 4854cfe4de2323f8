"""How each of many data sets is to be fitted, and how its estimates are printed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from regressax.arrays import Array, spans
from regressax.designs.frame import Frame
from regressax.designs.groups import distinct_groups, factors_in
from regressax.designs.matrix import Block, Design
from regressax.errors import RegressaxError
from regressax.families import Family
from regressax.frequentist.basis import solve_design, solve_own_formulas
from regressax.frequentist.engine_rows import RowReader
from regressax.frequentist.estimated import SMALL_SAMPLE, Estimated
from regressax.frequentist.serial import require_plain_errors
from regressax.inference.variances import variance_names, variance_values
from regressax.model.model import Model
from regressax.model.rows import Rows
from regressax.parameters import Parameters

from .data_sets import Refits, spelt_out


@dataclass(frozen=True, eq=False)
class Analysis:
    design: Design
    reader: RowReader
    """Its columns are orthonormal in this design, and near enough to that in others like it."""
    reml: bool = True
    tests: str | None = SMALL_SAMPLE
    """None where only the estimates are wanted."""
    quadrature: int | None = None

    @classmethod
    def of(
        cls, design: Design, family: Family, reml: bool = True, tests: str = SMALL_SAMPLE
    ) -> Self:
        reader = RowReader(family, solve_design(design), solve_own_formulas(design))
        return cls(design, reader, reml, tests)

    @classmethod
    def like(cls, fit: Estimated, quadrature: int | None) -> Self:
        require_plain_errors(fit.design, "simulations or batched refits")
        reader = replace(fit.reader, family=fit.requested_family)
        return cls(fit.design, reader, fit.reml, fit.tests, quadrature)

    @cached_property
    def model(self) -> Model:
        return self.reader.model(self.design)

    @property
    def is_linear_model(self) -> bool:
        return self.reader.family.is_normal and not self.reader.own_solutions

    def rows(self, frame: Frame) -> Rows:
        """Other rows than the design's own, with levels of their own."""
        recipe = self.design.recipe
        rows = self.reader.all_rows(Block.of(recipe, frame))
        if recipe.outcomes and (rows.y < 0).any():
            raise RegressaxError("The response has a level that the first data sets did not have.")
        labels = (factors_in(grouping.groups.nodes, frame.values) for grouping in recipe.groupings)
        return spelt_out(rows._replace(codes=[distinct_groups(factors)[0] for factors in labels]))

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """The blocks of the estimates that have tests."""
        return self.reader.printed_names(self.design)

    @cached_property
    def loadings(self) -> Array:
        """From the model's coefficients to those estimates. An aliased one has a row of zeros."""
        return self.reader.to_printed(self.model)

    def estimates(self, fits: Refits) -> Array:
        """Those estimates, by fits."""
        return self.loadings @ np.nan_to_num(fits.coefficients, nan=np.nan, posinf=0).T

    def parameters(self, fits: Refits) -> Parameters:
        """Every block, with a column for each fit."""
        blocks, values, recipe = dict(self.names), [self.estimates(fits)], self.design.recipe
        if factors := self.model.factors:
            roots = [fits.root[:, span, span] for span in spans(f.width for f in factors)]
            blocks |= variance_names(recipe.groupings)
            values.append(variance_values(recipe.groupings, [root @ root.mT for root in roots]))
        for one in self.model.constants:
            blocks[one.name] = [one.name]
            values.append(one.link.inverse(fits.coefficients[:, one.start]))
        return Parameters(blocks, np.vstack(values))
