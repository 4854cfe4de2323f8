"""The rank of a design and its orthonormal basis, from which every frequentist fit starts."""

from functools import partial

import numpy as np

from regressax.designs.matrix import Block, Design
from regressax.engines.leastsq.solve import COMPUTED, Solution, require_float32_accuracy, solve
from regressax.engines.leastsq.triangle import Triangle, triangle_of
from regressax.errors import RegressaxError
from regressax.factorise import tolerances, triangulate
from regressax.formula.tree import Name
from regressax.runtime import Hardware
from regressax.words import joined

_LARGE_OFFSET = 30  # standard deviations


def solve_design(design: Design, hardware: Hardware | None = None) -> Solution:
    """The least-squares solution, unless it lacks terms that only rounding has made redundant."""
    triangle = triangulate(design, hardware)
    # Asking the default hardware for its precision would start JAX.
    if hardware and hardware != Hardware() and hardware.dtype == np.float32:
        require_float32_accuracy(triangle, design.recipe.formula.intercept)
    solution = solve(triangle, design.nobs, tolerances(design.recipe))
    suspect = solution.aliased & (solution.tolerance == COMPUTED)
    if suspect.any() and (offsets := _large_offsets(design)):
        moved = solve(
            triangulate(design.shifted(offsets), hardware), design.nobs, solution.tolerance
        )
        if moved.rank > solution.rank and (suspect & ~moved.aliased).any():
            lost = np.array(design.columns)[suspect & ~moved.aliased].tolist()
            first = Name(next(iter(offsets))).text
            raise RegressaxError(
                f"The values of {joined(list(offsets))} lie so far from zero, for their spread, "
                f"that {joined(lost)} cannot be told from the other terms in floating point. "
                f"Centre them in powers and interactions: write center({first}) for {first}."
            )
    return solution


def solve_own_formulas(design: Design) -> dict[str, Solution]:
    """For the formula of each of the family's parameters, whose columns must not be collinear."""
    solutions = {}
    for name, recipe in design.recipe.parameters.items():
        triangle = design.reduce("Fitting", partial(_own_triangle, name), Triangle.merge)
        solutions[name] = solve(triangle, design.nobs, tolerances(recipe))
        if aliased := np.array(recipe.columns)[solutions[name].aliased].tolist():
            raise RegressaxError(
                f"In the formula for {name}, {joined(aliased)} cannot be told from the other "
                "columns, as when a cell is empty. Leave out that term."
            )
    return solutions


def _own_triangle(name: str, block: Block) -> Triangle:
    return triangle_of(block.parameter_columns(name), block.frame.y, block.frame.weights, None)


def _large_offsets(design: Design) -> dict[str, float]:
    """For each number that lies far from zero, what to take away to leave it small and positive."""
    recipe, moments = design.recipe, design.profile.moments
    factors = [v.node for v in recipe.all_variables.values() if v.coding]
    in_factors = recipe.inputs_of(*factors, *recipe.formula.grouping_variables)
    offsets = {}
    for name in recipe.inputs_of(*recipe.formula.variables):
        if recipe.inputs[name] == "number" and name not in in_factors:
            seen = moments[Name(name).text]
            if 0 < _LARGE_OFFSET * seen.sd < abs(seen.mean):
                offsets[name] = seen.low - seen.sd
    return offsets
