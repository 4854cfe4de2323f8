"""What the ANOVA of a linear mixed model tests: SAS's estimable functions, as lmerTest has them.

Any basis of a hypothesis gives the same F, but not quite the same Satterthwaite degrees of freedom,
so the rows themselves matter. They are given in the coordinates of Q.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.linalg import null_space

from regressax.arrays import Array, factor_of
from regressax.designs.matrix import Block, Design
from regressax.designs.recipe import Recipe, Term, cross
from regressax.designs.recode import made_up_columns, made_up_values, solve_change
from regressax.engines.leastsq.solve import Solution

from . import spaces

_ZERO = 1e-8


def hypothesis_rows(
    recipe: Recipe, solution: Solution, number: int, unweighted: Array | None = None
) -> dict[str, Array]:
    """For each term that can be tested, the estimates that its test of this type is of.

    A weighted fit passes `without_weights`, since the hypotheses ignore them.
    """
    terms = [term for term in recipe.terms if term.parts]
    if number == 3 and len(terms) > 1:
        if solution.aliased.any():
            return _with_empty_cells(recipe, solution)
        differences = spaces.recoding(recipe, "deviation") @ solution.to_coefficients
        return {term.label: differences[term.columns] for term in terms}

    unweighted = np.eye(solution.rank) if unweighted is None else unweighted
    columns, found = unweighted @ solution.r, {}
    if number == 3 and not solution.aliased.any():  # one term alone, whatever its coding
        columns = columns @ np.linalg.inv(spaces.recoding(recipe, "treatment"))
    for term in terms:
        is_own = np.isin(solution.kept, term.columns)
        after: Sequence[int] = range(term.columns.stop, len(recipe.columns))
        if number == 2:
            after = [j for other in terms if _contains(other, term) for j in other.columns]
        if number == 2 and len(terms) > 1 and not after:
            rows = solution.to_coefficients[solution.kept[is_own]]
        else:
            # Each column's coefficient in a fit that stops at it.
            before = columns[:, ~is_own & ~np.isin(solution.kept, after)]
            q, r = np.linalg.qr(np.hstack([before, columns[:, is_own]]))
            rows = (q / np.diag(r)).T[before.shape[1] :] @ unweighted
        if len(rows):
            found[term.label] = rows
    return found


def _contains(outer: Term, inner: Term) -> bool:
    """For SAS, only a term with the same numeric variables and more factors does."""
    more = [variable for variable, _ in outer.parts if variable.label not in inner.variables]
    return inner.variables < outer.variables and all(variable.coding for variable in more)


def without_weights(design: Design, solution: Solution) -> Array:
    """The triangular factor of Q's rows, taken with equal weights."""
    summarise = partial(_factor_of_block, solution)
    return design.reduce("Reading the design", summarise, lambda *two: factor_of(np.vstack(two)))


def _factor_of_block(solution: Solution, block: Block) -> Array:
    return factor_of(solution.basis_rows(block.columns)[:, block.frame.precision > 0].T)


def _with_empty_cells(recipe: Recipe, solution: Solution) -> dict[str, Array]:
    """Type III, in the model that has a column for every level and cell.

    Take the estimable functions that involve only a term and those that contain it. Its test is of
    the ones that are orthogonal to all those that do not involve the term itself.
    """
    values = made_up_values(recipe)
    blocks = [cross([values[variable.label] for variable, _ in t.parts]) for t in recipe.terms]
    size = max(block.shape[1] for block in blocks)
    every = np.vstack([np.broadcast_to(block, (len(block), size)) for block in blocks]).T
    change = solve_change(made_up_columns(recipe, values), every)
    if change is None:
        raise spaces.needs_margins()
    functions = solution.q.T @ solution.triangle.rows[:, :-1] @ change
    lengths = np.linalg.norm(functions, axis=0)
    unit = functions / np.where(lengths > _ZERO * np.median(lengths), lengths, np.inf)
    owner = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])

    found = {}
    for i, term in enumerate(recipe.terms):
        inside = np.isin(owner, [j for j, t in enumerate(recipe.terms) if _contains(t, term)])
        involved = null_space(unit[:, ~inside & (owner != i)].T, _ZERO)
        without = null_space(unit[:, ~inside].T, _ZERO)
        rows = involved.T
        if without.size:
            rows = null_space(without.T @ functions @ functions.T @ involved, _ZERO).T @ rows
        if term.parts and len(rows):
            # Each row is to hold one of the term's last levels, and none of the other last ones.
            own = (rows @ functions[:, owner == i])[:, ::-1]
            pivots = _first_independent(own)
            found[term.label] = np.linalg.solve(own[:, pivots], rows)
    return found


def _first_independent(matrix: Array) -> list[int]:
    """The earliest columns that together have the matrix's rank."""
    chosen: list[int] = []
    for j in range(matrix.shape[1]):
        rank = np.linalg.matrix_rank(matrix[:, [*chosen, j]], tol=_ZERO * np.abs(matrix).max())
        if rank > len(chosen):
            chosen.append(j)
    return chosen
