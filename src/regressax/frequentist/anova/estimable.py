"""What the ANOVA of a linear mixed model tests: SAS's estimable functions, as lmerTest has them.

Any basis of a hypothesis gives the same F, but not quite the same Satterthwaite degrees of freedom,
so the rows themselves matter. They are given in the coordinates of Q.
"""

from functools import partial

import numpy as np
from scipy.linalg import null_space

from regressax.arrays import Array, factor_of
from regressax.designs.columns import Term, cross
from regressax.designs.matrix import Block, Design
from regressax.designs.recode import made_up_columns, made_up_values, solve_change
from regressax.engines.leastsq.solve import Solution

from .hypotheses import StandardForm, complement, needs_margins, standard_form, term_spaces

_ZERO = 1e-8


def hypothesis_rows(
    design: Design, solution: Solution, number: int, unweighted: Array | None = None
) -> dict[str, Array]:
    """For each term that can be tested, the estimates that its test of this type is of.

    A weighted fit passes `without_weights`, since the hypotheses ignore them.
    """
    is_alone = sum(bool(term.parts) for term in design.recipe.terms) == 1
    if number == 3 and not is_alone:
        if solution.aliased.any():
            return _with_empty_cells(design, solution)
        recipe, change = standard_form(design, number, "deviation")
        differences = change @ solution.to_coefficients
        return {term.label: differences[term.columns] for term in recipe.terms if term.parts}

    # The rows are those of treatment coding, whichever was fitted.
    form = StandardForm.as_coded(design) if number == 1 else standard_form(design, 2, "treatment")
    columns = _columns(solution, form)
    metric = np.eye(solution.rank) if unweighted is None else unweighted
    found = {}
    for term, own, later in term_spaces(design, solution, number):
        before = complement(np.hstack([own, later]), np.eye(solution.rank))
        added = np.linalg.qr(metric @ np.hstack([before, own])).Q[:, before.shape[1] :].T @ metric
        parts = added @ columns[:, term.columns if number == 1 else _by_name(term)]
        parts = parts[:, _first_independent(parts)]
        if number == 2 and not is_alone and not later.size:
            found[term.label] = np.linalg.solve(parts, added)  # the coefficients themselves
        else:
            q, r = np.linalg.qr(parts)  # each column's coefficient in a fit that stops at it
            found[term.label] = (q / np.diag(r)).T @ added
    return found


def _columns(solution: Solution, form: StandardForm) -> Array:
    """Every column of that form, aliased or not, in the coordinates of Q."""
    return solution.q.T @ solution.triangle.rows[:, :-1] @ np.linalg.inv(form.change)


def _by_name(term: Term) -> Array:
    """A term's columns in the order that they have when its variables are sorted."""
    order = np.argsort([variable.label for variable, _ in term.parts])
    return term.columns.start + np.lexsort(np.array(list(term.cells())).T[order])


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


def _with_empty_cells(design: Design, solution: Solution) -> dict[str, Array]:
    """Type III, in the model that has a column for every level and cell.

    Take the estimable functions that involve only a term and those that contain it. Its test is of
    the ones that are orthogonal to all those that do not involve the term itself.
    """
    form = standard_form(design, 3)
    recipe, values = form.recipe, made_up_values(form.recipe)
    blocks = [cross([values[variable.label] for variable, _ in t.parts]) for t in recipe.terms]
    size = max(block.shape[1] for block in blocks)
    every = np.vstack([np.broadcast_to(block, (len(block), size)) for block in blocks]).T
    change = solve_change(made_up_columns(recipe, values), every)
    if change is None:
        raise needs_margins()
    functions = _columns(solution, form) @ change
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
