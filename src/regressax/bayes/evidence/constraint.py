"""The Bayes factor against a linear constraint `c'b = v` on the coefficients of one formula.

The null model's prior is the whole model's, given the constraint. One coefficient, the pivot, then
follows the others: `b_j = (v - sum of c_k b_k) / c_j`. Substituting that gives a model with the
columns `x_k - x_j c_k / c_j`, in which the pivot is the constant `v / c_j`. It lacks only the
pivot's prior `p_j`, so with `Z` its marginal likelihood, the null's is

    Z (mean of p_j(b_j) over its posterior) / (mean of p_j(b_j) over its prior).

All of this is in the coefficients that the priors are on, whose intercept is centred.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import NamedTuple

import numpy as np

from regressax.arrays import Array
from regressax.bayes.prior_draws import prior_draws
from regressax.bayes.priors.densities import log_prior
from regressax.bayes.priors.peaks import prior_peaks
from regressax.bayes.priors.prior import Prior
from regressax.bayes.problem import BayesProblem
from regressax.bayes.results.chains import Chains
from regressax.bayes.results.integrals import LogIntegral, log_mean
from regressax.designs.matrix import Block
from regressax.errors import RegressaxError
from regressax.model.rows import Rows
from regressax.parameters import block_of, positions_in

from .marginal import Marginals, fixing, log_evidence, refitted
from .tested import require_chosen

_PRIOR_DRAWS = 200_000
_PRIOR_CELLS = 4 * 10**7
_ROUNDING = 1e-9


class Constraint(NamedTuple):
    slopes: Array
    """`c`, over all the parameters."""
    value: float

    @classmethod
    def of(cls, chains: Chains, difference: Callable[[Array], Array]) -> "Constraint | None":
        """That a function of the parameters is zero. None unless the function is linear."""
        problem = chains.problem
        sizes = np.abs(chains.flat).max(axis=1) + np.finfo(float).tiny
        probes = np.random.default_rng(0).normal(size=(len(sizes), 12)) * np.geomspace(0.1, 100, 12)
        points = sizes[:, None] * np.column_stack([0 * sizes, np.eye(len(sizes)), probes])
        with np.errstate(all="ignore"):
            found = difference(problem.uncentred(points))
            changes, at_probes = np.split(found[1:] - found[0], [len(sizes)])
            gaps = np.abs(changes @ probes - at_probes)
        if not (gaps <= _ROUNDING * (np.abs(changes) @ np.abs(probes) + abs(found[0]))).all():
            return None
        matters = np.abs(changes) > _ROUNDING * np.abs(changes).max()
        return cls(np.where(matters, changes / sizes, 0), -float(found[0]) + 0.0)

    @property
    def positions(self) -> list[int]:
        return np.flatnonzero(self.slopes).tolist()

    def formula_in(self, problem: BayesProblem) -> str | None:
        """The one whose coefficients are all that it involves, if there is one."""
        owns = {name: positions_in(problem.blocks, block_of(name)) for name in problem.recipes}
        return next((name for name in owns if np.isin(self.positions, owns[name]).all()), None)


@dataclass(frozen=True, eq=False)
class _Substituted(BayesProblem):
    """The problem with one formula's columns `X` replaced by `X change`."""

    formula: str = ""
    change: Array = field(default_factory=partial(np.eye, 0))

    def rows(self, name: str) -> Array:
        rows = super().rows(name)
        if name == self.formula:
            rows[:, :-1] = rows[:, :-1] @ self.change
        return rows

    @property
    def row_reader(self) -> Callable[[Block], Rows]:
        (first,) = (p.first_column for p in self.model.predictors if p.name == self.formula)
        return partial(_substituted, super().row_reader, first or 0, self.change)


def _substituted(read: Callable[[Block], Rows], first: int, change: Array, block: Block) -> Rows:
    rows, own = read(block), slice(first, first + len(change))
    rows.x[own] = change.T @ rows.x[own]
    return rows


def moving_along(problem: BayesProblem, positions: Sequence[int]) -> list[int]:
    """The other free parameters that these depend on, as a centred intercept does on its slopes."""
    steps = problem.uncentred(np.eye(len(problem.names))) - problem.uncentred(
        np.zeros((len(problem.names), 1))
    )
    moves = (np.abs(steps[list(positions)]) > _ROUNDING).any(axis=0)
    return [j for j in np.flatnonzero(moves).tolist() if j not in positions]


def log_evidence_at_zero(marginals: Marginals, positions: Sequence[int]) -> LogIntegral:
    """Of the model in which these parameters, as they are printed, are zero."""
    chains, problem = marginals.chains, marginals.chains.problem
    if not (slopes := moving_along(problem, positions)):
        return marginals.fixed_at(dict.fromkeys(positions, 0.0))
    require_chosen(problem, slopes)
    constraint = Constraint.of(chains, lambda values: values[positions[0]])
    if len(positions) == 1 and constraint and (formula := constraint.formula_in(problem)):
        return log_evidence_under(chains, constraint, formula)
    raise centred_intercept()


def centred_intercept() -> RegressaxError:
    return RegressaxError(
        "The intercept's prior is on its value at the mean of the other columns. To test it where "
        "they are zero, write 0 + Intercept in the formula, and give 'b_Intercept' a prior."
    )


def log_evidence_under(chains: Chains, constraint: Constraint, formula: str) -> LogIntegral:
    """Of the model under a constraint on the coefficients of this formula."""
    problem, (slopes, value), involved = chains.problem, constraint, constraint.positions
    priors = problem.priors_of(*problem.blocks)
    own = positions_in(problem.blocks, block_of(formula))
    # The widest prior varies least over the draws.
    pivot = max(involved, key=lambda j: abs(slopes[j]) * prior_peaks(priors[j])[0].spread)
    follows = np.where(np.arange(len(slopes)) == pivot, 0, -slopes / slopes[pivot])

    def mean_density(draws: Array) -> LogIntegral:
        followed = value / slopes[pivot] + follows @ problem.uncentred(draws, sign=-1)
        return log_mean(_log_density_within(priors[pivot], followed))

    before = mean_density(many_prior_draws(chains, involved))
    if not np.isfinite(before.estimate):
        raise RegressaxError("The priors give this value no density. Widen their bounds.")
    held = fixing(problem, {pivot: value / slopes[pivot]})
    shared = {one.name: getattr(held, one.name) for one in fields(BayesProblem)}
    change = np.eye(len(own)) + np.outer(own == pivot, follows[own])
    null = refitted(chains, _Substituted(**shared, formula=formula, change=change))
    return log_evidence(null).over(before.over(mean_density(null.flat)))


def many_prior_draws(chains: Chains, positions: list[int]) -> Array:
    count = min(_PRIOR_DRAWS, _PRIOR_CELLS // len(chains.problem.names))
    return prior_draws(chains.problem, count, chains.seed, positions)


def _log_density_within(prior: Prior, x: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.where((prior.low < x) & (x < prior.high), log_prior(prior)(x), -np.inf)
