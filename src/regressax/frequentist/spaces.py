"""What an ANOVA tests: subspaces of the model, as orthonormal bases in the coordinates of Q."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from regressax.arrays import Array
from regressax.designs.recipe import Recipe, Term
from regressax.designs.recode import change_of_basis
from regressax.engines.leastsq.solve import Solution
from regressax.errors import RegressaxError
from regressax.inference.uncertain import JointTest

from .estimated import Estimated

TYPES = {1: "Type I", 2: "Type II", 3: "Type III, sum coding"}
_NUMBERS = {"1": 1, "2": 2, "3": 3, "I": 1, "II": 2, "III": 3}


class TermSpace(NamedTuple):
    term: Term
    own: Array
    """What the term adds to those that it is tested after."""
    later: Array
    """What the terms that are left out of the comparison add to both."""


class TestTable(NamedTuple):
    table: pd.DataFrame
    denominators: Array
    """The degrees of freedom under each row's F, or infinity where its statistic is chi-squared."""
    notes: tuple[str, ...] = ()


def read_type(kind: int | str) -> int:
    if str(kind) not in _NUMBERS:
        raise RegressaxError(f"`type` is 1, 2 or 3, not {kind!r}.")
    return _NUMBERS[str(kind)]


def term_spaces(recipe: Recipe, solution: Solution, number: int) -> list[TermSpace]:
    """For each term that adds a column."""
    change = recoding(recipe, "sum") if number == 3 else None
    axes, spaces = np.eye(solution.rank), []
    for term in (term for term in recipe.terms if term.parts):
        if number == 1:
            own = axes[:, np.isin(solution.kept, term.columns)]
            later = axes[:, solution.kept >= term.columns.stop]
        else:
            after = containing_columns(recipe, term) if number == 2 else []
            later = solution.beyond(after)
            own = complement(later, solution.beyond([*after, *term.columns], change))
        if own.size:
            spaces.append(TermSpace(term, own, later))
    return spaces


def recoding(recipe: Recipe, scheme: str) -> Array:
    """The map from the fitted coefficients to those under another coding of every factor."""
    change = change_of_basis(recipe.recoded(scheme), recipe)
    if change is None:
        raise needs_margins()
    return change


def needs_margins() -> RegressaxError:
    return RegressaxError(
        "Type III tests need sum coding, under which this would be another model, as it lacks "
        "terms that its interactions contain. Add them, or use type=2."
    )


def containing_columns(recipe: Recipe, term: Term) -> list[int]:
    return [j for other in recipe.terms if term.variables < other.variables for j in other.columns]


def complement(part: Array, whole: Array) -> Array:
    """An orthonormal basis of the rest of `whole`."""
    return whole @ np.linalg.qr(whole.T @ part, mode="complete").Q[:, part.shape[1] :]


def wald_test(model: Estimated, space: TermSpace, number: int) -> JointTest:
    """In type II, as in car, it is of the part that the terms containing it do not predict."""
    basis, later = model.embed(space.own), model.embed(space.later)
    if number == 2 and later.size and np.isfinite(root := model.covariance.root).all():
        basis = basis - later @ np.linalg.lstsq(root.T @ later, root.T @ basis, rcond=1e-7)[0]
    return model.covariance.wald(model.coordinates @ basis, basis.T)


def span_within(model: Estimated, largest: Estimated) -> Array | None:
    """An orthonormal basis of a model's columns in another's coordinates, if they lie in it."""
    outer, inner = largest.solution, model.solution
    if model is largest:
        return np.eye(outer.rank)
    if model.design.in_memory and largest.design.in_memory:
        frame = largest.design.frame
        q, own = (m.solution.project(m.design.X.T, frame.target)[0] for m in (largest, model))
        basis = (q * frame.precision) @ own.T
    else:
        names = largest.design.columns
        if not set(model.design.columns) <= set(names):
            return None
        columns = [names.index(model.design.columns[j]) for j in inner.kept]
        basis = outer.q.T @ outer.triangle.rows[:, columns] @ inner.to_coefficients[inner.kept]
    return basis if np.allclose(basis.T @ basis, np.eye(inner.rank), atol=1e-6) else None


def offset_within(model: Estimated, largest: Estimated) -> Array | None:
    """How a model's offset differs from another's, if that one's columns can make it up."""
    mine, theirs = model.design, largest.design
    if set(mine.recipe.formula.offsets) == set(theirs.recipe.formula.offsets):
        return np.zeros(largest.solution.rank)
    gap, weights = theirs.frame.target - mine.frame.target, theirs.frame.precision
    along = largest.solution.project(theirs.X.T, gap)[0] @ (weights * gap)
    return along if np.isclose(along @ along, gap @ (weights * gap), rtol=1e-9, atol=0) else None


def require_one_covariance(models: Sequence[Estimated]) -> None:
    if len({(model.covariance.kind, model.design.cluster) for model in models}) > 1:
        raise RegressaxError("These fits have different `vcov` or `cluster`. Give them the same.")


def not_nested() -> RegressaxError:
    return RegressaxError(
        "These fits are not nested: a test needs each to be a special case of its neighbour, "
        "or the reverse. Compare their AIC in .glance(), with reml=False in lmer."
    )
