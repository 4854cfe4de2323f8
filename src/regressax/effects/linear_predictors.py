"""Each parameter's linear predictor in some rows, and how it varies among groups."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import GroupRows
from regressax.families import Family, Link, Own
from regressax.inference.fitted import Fitted, coefficient_columns
from regressax.inference.uncertain import Uncertain
from regressax.inference.variances import correlated_pairs
from regressax.parameters import MAIN, block_of, smooth_block

from .grids.rows import DesignRows


def link_of(family: Family, parameter: str) -> Link:
    return {MAIN: family.link, **{one.name: one.link for one in family.parameters}}[parameter]


def own_values(model: Fitted, predictors: Mapping[str, Array]) -> Own:
    """The family's parameters on their own scales. One that was not needed has a typical value."""
    own = {parameter.name: np.array(parameter.start) for parameter in model.family.parameters}
    for name, values in predictors.items():
        has_formula = name in model.design.recipe.parameters
        own[name] = link_of(model.family, name).inverse(values) if has_formula else values
    return own


def entering(model: Fitted, groups: Sequence[GroupRows], parameter: str) -> list[GroupRows]:
    """With zeros in the columns whose effects belong to other parameters."""
    pairs = zip(model.design.recipe.groupings, groups, strict=True)
    return [rows._replace(columns=rows.columns * g.enters(parameter)[:, None]) for g, rows in pairs]


def varying(model: Fitted, parameters: Collection[str]) -> list[str]:
    """Those of some parameters that have group terms."""
    targets = {term.parameter for term in model.design.recipe.formula.groups}
    return [name for name in parameters if name in targets]


@dataclass(frozen=True, eq=False)
class LinearPredictors:
    model: Fitted
    estimates: Uncertain
    """The model's first so many parameters."""

    def population(self, rows: DesignRows, parameter: str = MAIN) -> Uncertain:
        """Without group effects. A parameter that has no formula is one estimate, with no link."""
        positions = self.model.parameters.positions
        if parameter != MAIN and parameter not in rows.others:
            return self.estimates[positions(parameter)]
        coefficients = self.estimates[positions(block_of(parameter), smooth_block(parameter))]
        if parameter == MAIN:
            first = coefficient_columns(self.model.design).start
            return coefficients.combine(rows.x[:, first:], rows.offset)
        return coefficients.combine(rows.others[parameter], 0 * rows.offset)  # NaN in a missing row

    def covariance(self, left: DesignRows, a: str, right: DesignRows, b: str) -> Uncertain:
        """Among groups, of what their effects add to `a` in the left rows and `b` in the right."""
        positions = self.model.parameters.positions
        sds, correlations = iter(positions("sd")), iter(positions("cor"))
        entries, weights = [], []
        for grouping, u, v in zip(self.model.design.recipe.groupings, left.z, right.z, strict=True):
            u, v = u * grouping.enters(a), v * grouping.enters(b)
            own = np.array([next(sds) for _ in grouping.sd_names])[grouping.sd_of_column]
            for i, sd in enumerate(own):
                entries.append((sd, sd, sd))
                weights.append(u[:, i] * v[:, i])
            for i, j in correlated_pairs(grouping):
                entries.append((own[i], own[j], next(correlations)))
                weights.append(u[:, i] * v[:, j] + u[:, j] * v[:, i])
        first, second, third = np.array(entries).T

        def product(sd: Array, other_sd: Array, correlation: Array) -> Array:
            return (
                sd * other_sd * np.where((first == second)[:, None], 1, np.nan_to_num(correlation))
            )

        matrices = self.estimates[first].apply_jointly(
            product, self.estimates[second], self.estimates[third]
        )
        return matrices.combine(np.column_stack(weights))
