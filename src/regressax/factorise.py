"""From a design to the arrays that least squares takes."""

import numpy as np

from regressax.arrays import Array
from regressax.designs.matrix import Block, Design
from regressax.designs.recipe import Recipe
from regressax.engines.leastsq.solve import COMPUTED, MEASURED
from regressax.engines.leastsq.triangle import Triangle, triangle_of
from regressax.runtime import Hardware

# NumPy gets through fewer numbers than this before a kernel would be compiled.
_WORTH_COMPILING = 2**21


def triangulate(design: Design, hardware: Hardware | None = None) -> Triangle:
    """By NumPy if there is no `hardware`, or if the design is small and none was asked for."""
    is_small = design.profile.rows * (len(design.columns) + 2) < _WORTH_COMPILING
    chosen = None if is_small and hardware == Hardware() else hardware

    def summarise(block: Block) -> Triangle:
        return triangle_of(block.columns, block.frame.target, block.frame.weights, chosen)

    return design.reduce("Fitting", summarise, Triangle.merge)


def tolerances(recipe: Recipe) -> Array:
    """For each column, the share of its spread below which it counts as aliased."""
    measured = [
        len(t.parts) == 1 and t.parts[0].variable.label not in recipe.curves for t in recipe.terms
    ]
    measured += [True] * len(recipe.smooth_terms)  # whose free columns are known to fewer digits
    widths = [len(term.columns) for term in recipe.all_terms]
    return np.repeat(np.where(measured, MEASURED, COMPUTED), widths)
