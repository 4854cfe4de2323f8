"""Well-conditioned coordinates `w` for the coefficients, and their priors as a normal over `w`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from regressax.arrays import Array
from regressax.bayes.gaussian.expectation_propagation import JointAxes, LinearPosterior, Sites
from regressax.bayes.priors.prior import Prior, built_in
from regressax.bayes.problem import BayesProblem
from regressax.model.model import Model
from regressax.model.predictor import THRESHOLDS
from regressax.parameters import MAIN, block_of, positions_in

from .quadratic import Marginal, NormalPrior


@dataclass(frozen=True, eq=False)
class CoefficientBasis:
    """A model's vector of coefficients is `origin + basis @ w`.

    Its padding, and the places of parameters without a formula, stay at zero.
    """

    origin: Array
    basis: Array
    free: Array
    """The entries that move."""
    positions: Array
    """Theirs among the problem's parameters."""
    priors: list[Prior]
    """One for each entry."""
    information: Array
    """Roughly what the data would say of each free one, if all else were known."""

    @classmethod
    def of(cls, problem: BayesProblem, model: Model, noise: float) -> "CoefficientBasis":
        """From least squares, with each prior that is needed to fix a coefficient."""
        origin, priors = np.zeros(model.size), [built_in("constant", 0)] * model.size
        free, positions, axes, information = [], [], [], []
        for predictor in model.predictors:
            name = predictor.name
            if name == THRESHOLDS:
                block, x, y = name, np.eye(predictor.size), np.zeros(predictor.size)
            elif name in problem.recipes:
                block, rows = block_of(name), problem.rows(name) / (noise if name == MAIN else 1)
                x, y = rows[:, :-1], rows[:, -1]
            else:
                continue
            own, constants = problem.priors_of(block), problem.constants(block)
            moves, entries = np.isnan(constants), predictor.start + np.arange(len(own))
            priors[predictor.start : predictor.start + len(own)] = own
            origin[entries] = np.nan_to_num(constants)
            x, y = x[:, moves], y - x @ origin[entries]
            sites = LinearPosterior.of_quadratic(
                x, y, [priors[j] for j in entries[moves]]
            ).first_sites({})
            joint = JointAxes.of(x, sites.precision, 1.0)
            if problem.is_normal:  # which keeps the sums of squares small
                origin[entries[moves]] = joint.axes @ (y @ joint.seen + sites.linear @ joint.axes)
            free.append(entries[moves])
            positions.append(positions_in(problem.blocks, block)[moves])
            axes.append(joint.axes)
            information.append((x**2).sum(axis=0))
        moving = np.concatenate(free)
        basis = np.zeros((model.size, len(moving)))
        basis[moving] = linalg.block_diag(*axes)
        return cls(
            origin, basis, moving, np.concatenate(positions), priors, np.concatenate(information)
        )

    @cached_property
    def free_priors(self) -> list[Prior]:
        return [self.priors[j] for j in self.free]

    @cached_property
    def inverse(self) -> Array:
        return np.linalg.inv(self.basis[self.free])

    def at(self, w: Array) -> Array:
        return self.origin + self.basis @ w

    def normal_prior(self, sites: Sites) -> NormalPrior:
        """From a site for each free coefficient."""
        basis = self.basis[self.free]
        pull = sites.pull_at(self.origin[self.free])
        return NormalPrior(basis.T * sites.precision @ basis, pull @ basis)

    def posterior(self, marginal: Marginal) -> LinearPosterior:
        """Of the free coefficients under their real priors, with the quadratic as rows."""
        squares = marginal.weight * marginal.squares
        values, vectors = np.linalg.eigh(squares[:-1, :-1])
        seen = values > 1e-14 * values.max(initial=0)
        lengths = np.sqrt(np.where(seen, values, 0))
        x = lengths[:, None] * vectors.T @ self.inverse
        beyond = np.where(seen, squares[-1, :-1] @ vectors, 0) / np.where(seen, lengths, 1)
        return LinearPosterior.of_quadratic(
            x, x @ self.origin[self.free] + beyond, self.free_priors
        )

    def matched(self, marginal: Marginal, sites: Sites) -> Sites:
        """The sites that expectation propagation reaches from these."""
        return self.posterior(marginal).settle(sites).sites
