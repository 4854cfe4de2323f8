"""What the whitened sampler reads from the data: cross-products that merge, or else every row."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import jax
import numpy as np
from scipy import linalg

from regressax.arrays import Array
from regressax.bayes.gaussian.expectation_propagation import (
    SIGMA_OF_ONE,
    JointAxes,
    LinearPosterior,
    Mode,
    Sites,
)
from regressax.bayes.gaussian.modes import find_modes, largest
from regressax.bayes.priors.prior import FLAT
from regressax.bayes.sampler.coordinates import padded_size
from regressax.bayes.task import Task, read_response, target_of
from regressax.designs.matrix import Block
from regressax.engines.penalised.layout import MAX_DENSE_EFFECTS
from regressax.engines.penalised.products import Sums
from regressax.errors import RegressaxError
from regressax.families import Family
from regressax.families.base import Response
from regressax.inference.fitted import coefficient_columns
from regressax.model.rows import GroupingFactor, Rows
from regressax.words import listing

from .quadratic import Quadratic, smallest_first
from .rows import Expansion, RowTerm

MAX_CELLS = 10**8


def factors_of(task: Task) -> list[GroupingFactor]:
    """With empty levels added, so that other data seldom compile."""
    groupings = task.design.recipe.groupings
    factors = [GroupingFactor(padded_size(len(g.groups)), g.blocks) for g in groupings]
    smaller = [groupings[i] for i in smallest_first(factors)[:-1]]
    if (effects := sum(g.effect_count for g in smaller)) > MAX_DENSE_EFFECTS:
        raise RegressaxError(
            f"Beside its largest grouping factor brm takes {MAX_DENSE_EFFECTS:,} effects, and "
            f"{listing([g.name for g in smaller])} would make {effects:,}. Use fewer group terms "
            "or levels, or fit by lmer or glmer."
        )
    return factors


@dataclass(frozen=True, eq=False)
class Working:
    """Well-conditioned coefficients `w`. The thresholds and `b` are `origin + basis @ w`."""

    task: Task
    origin: Array
    basis: Array

    @classmethod
    def of(cls, task: Task, sigma: float) -> "Working":
        """From least squares, with each prior that is needed to fix a coefficient."""
        rows, priors = task.rows, task.priors_of("b")
        x, y = rows[:, coefficient_columns(task.design)], rows[:, -1]
        origin, axes = np.zeros(len(priors)), np.eye(0)
        if priors:
            sites = LinearPosterior(x, y, task.total_weight, priors, FLAT).first_sites({}, sigma)
            joint = JointAxes.of(x, sites.precision, sigma)
            axes = joint.axes
            if task.is_normal:
                origin = axes @ (y @ joint.seen / sigma**2 + sites.linear @ axes)
        thresholds = len(task.blocks.get("thresholds", ()))
        return cls(
            task, np.pad(origin, (thresholds, 0)), linalg.block_diag(np.eye(thresholds), axes)
        )

    @cached_property
    def inverse(self) -> Array:
        return np.linalg.inv(self.basis)

    def match_priors(self, precision: Array, pull: Array) -> Sites:
        """The priors' sites over `w`, given what the data say of it."""
        return self._sites(self._problem(precision, pull).settle({}, SIGMA_OF_ONE))

    def match_only_mode(
        self, fit_at: Callable[[Sites], float] | None, precision: Array, pull: Array
    ) -> Sites:
        """The same, but a posterior with a second mode that matters is refused.

        Far from its centre the quadratic can invent a mode. So if it is not exact, each mode is
        weighed by `fit_at`: the true log density there of the response and the group effects.
        """
        problem, names = self._problem(precision, pull), self.task.names
        modes = find_modes(problem, SIGMA_OF_ONE, names)
        if fit_at and len(modes) > 1:
            for i, mode in enumerate(modes):
                approximate = -np.sum((problem.y - problem.x @ mode.centre) ** 2) / 2
                correction = np.nan_to_num(fit_at(self._sites(mode)) - approximate, nan=-1e300)
                modes[i] = replace(mode, log_mass=mode.log_mass + correction)
        return self._sites(largest(problem, modes, names, most=1)[0])

    def _problem(self, precision: Array, pull: Array) -> LinearPosterior:
        """The same quadratic as rows, in the model's own coefficients."""
        values, vectors = np.linalg.eigh(precision)
        seen = values > 1e-14 * values[-1]
        lengths = np.sqrt(np.where(seen, values, 0))
        x = lengths[:, None] * vectors.T @ self.inverse
        y = x @ self.origin + np.where(seen, pull @ vectors, 0) / np.where(seen, lengths, 1)
        return LinearPosterior.of_quadratic(x, y, self.task.priors_of("thresholds", "b"))

    def _sites(self, mode: Mode) -> Sites:
        precision = self.basis.T * mode.sites.precision @ self.basis
        return Sites(precision, mode.sites.pull_at(self.origin) @ self.basis)


class _Reading(NamedTuple):
    """All that a worker needs to read a block of rows as the sampler takes them."""

    family: Family
    columns: range
    centres: Array
    sigma_centres: Array
    thresholds: int

    @classmethod
    def of(cls, task: Task) -> "_Reading":
        columns = coefficient_columns(task.design)
        thresholds = task.blocks.get("thresholds", ())
        return cls(task.family, columns, task.centres[columns], task.sigma_centres, len(thresholds))

    def rows(self, block: Block) -> RowTerm:
        frame = block.frame
        groups = block.group_rows()
        sigma = block.parameter_columns("sigma") if block.recipe.parameters else None
        size = len(frame.y)
        response = Response(*(part + np.zeros(size) for part in read_response(self.family, block)))
        term = RowTerm(
            self.family,
            self.thresholds,
            block.columns[self.columns] - self.centres[:, None],
            np.zeros(size) if frame.offset is None else frame.offset,
            response,
            [group.codes.astype(np.uint32) for group in groups],
            [group.columns for group in groups],
            np.zeros((0, size)) if sigma is None else sigma - self.sigma_centres[:, None],
            np.zeros(size),
        )
        if frame.weights is None:
            return term
        return jax.tree.map(lambda values: values[..., frame.precision > 0], term)

    def sums(
        self, factors: Sequence[GroupingFactor], origin: Array, basis: Array, block: Block
    ) -> Sums:
        term = self.rows(block)
        y = target_of(self.family, block)[block.frame.precision > 0]
        border = np.vstack([basis.T @ term.x, y - origin @ term.x])
        weights = None if block.frame.weights is None else term.response.weights
        return _sums(factors, term, weights, border)


def _sums(
    factors: Sequence[GroupingFactor], term: RowTerm, weights: Array | None, border: Array
) -> Sums:
    codes = [codes.astype(int) for codes in term.codes]
    return Sums.of(
        factors,
        Rows(border[:-1], border[-1], 1.0 if weights is None else weights, codes, term.z),
        border,
    )


def sum_up(working: Working, factors: Sequence[GroupingFactor]) -> Quadratic:
    """A normal response's residual sum of squares, in one pass over the rows."""
    summarise = partial(_Reading.of(working.task).sums, factors, working.origin, working.basis)
    sums = working.task.design.reduce("Summing over the groups", summarise, Sums.merge)
    return Quadratic(factors, sums.products(factors))


def gather(task: Task) -> RowTerm:
    """Every row, in memory."""
    recipe, reading = task.design.recipe, _Reading.of(task)
    width = 4 + len(task.names) + len(recipe.groupings)
    if task.design.nobs * width > MAX_CELLS:
        raise RegressaxError(
            f"This model needs every row at each step, and {task.design.nobs:,} rows pass the "
            f"limit of {MAX_CELLS:,} numbers. Fit a sample, add up rows that are alike, or use glm "
            "or glmer. A Gaussian response with one sigma has no such limit."
        )
    parts = task.design.reduce("Collecting the rows", lambda b: [reading.rows(b)], operator.add)
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=-1), *parts)


def quadratic_of(
    expansion: Expansion, term: RowTerm, working: Working, factors: Sequence[GroupingFactor]
) -> Quadratic:
    """The expansion as weighted least squares, with a column for each threshold."""
    weight = np.maximum(expansion.weight, 1e-100)
    own = slice(term.thresholds)
    x = working.basis[term.thresholds :, term.thresholds :].T @ term.x
    border = np.vstack([expansion.link / weight, x, expansion.pull / weight])
    products = _sums(factors, term, weight, border).products(factors)
    products.corner[own, own] = expansion.own_precision
    products.corner[own, -1] = products.corner[-1, own] = expansion.own_pull
    return Quadratic(factors, products)
