"""Climb to a mode of the variance parameters' posterior, by Laplace's approximation.

With the coefficients and effects integrated out as in `quadratic.py`, the variance parameters have

    log posterior = log prior + log_integral.

For a normal response under flat priors that is REML's criterion. Otherwise each round of the climb

1. expands the likelihood about the present coefficients and effects,
2. matches the coefficients' priors by normals, by expectation propagation,
3. steps towards the mean of that normal posterior, which is Fisher's scoring,
4. and maximises the log posterior above, which is penalised quasi-likelihood (Breslow and
   Clayton, 1993).

The family's own numbers maximise the likelihood itself. Fitted residuals understate the noise, so
in a family with a scale it is averaged over each row's error in `eta`, as in the EM algorithm.

The result only has to be near enough for warm-up to improve it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np

from regressax.arrays import Array, Numeric
from regressax.bayes.gaussian.expectation_propagation import Sites, log_prior_at
from regressax.bayes.sampler.stratified import ModeLocation
from regressax.engines.newton import Evaluation, backtrack, descend
from regressax.model.model import Etas

from .quadratic import NormalPosterior, NormalPrior, Quadratic
from .rows import blurred
from .sampled import SampledModel
from .variance_parameters import VarianceMap, Variances
from .variance_space import VarianceSpace

_ROUNDS = 60
_SETTLED = 0.05  # the gain in log posterior over a round
_NEAR_ENOUGH = 0.01  # the gain in deviance that step 4 leaves
_REACH = 2.5  # of a round, in the log of an sd
_WIDEST = 1.5  # a normal approximation's sd, in that log
_IN_SPIKE = 0.01  # of the sd of a coordinate's effect
_COLLAPSED = 1e-6  # of the noise from least squares


class SearchPoint(NamedTuple):
    roots: list[Array]
    scalars: Array
    w: Array
    effects: list[Array]
    sites: Sites
    blur: Numeric = None
    """Each row's error in the main predictor, in a family with a scale."""


@dataclass(frozen=True, eq=False)
class ModeApproximation:
    """The approximation about a point, which is a mode if `climb` gave it."""

    sampled: SampledModel
    space: VarianceSpace
    point: SearchPoint
    quadratic: Quadratic

    @cached_property
    def map(self) -> VarianceMap:
        return self.space.for_search(self.point.roots, self.point.scalars)

    @cached_property
    def prior(self) -> NormalPrior:
        return self.sampled.coefficients.normal_prior(self.point.sites)

    @cached_property
    def etas(self) -> Etas:
        return self.sampled.etas(self.point.w, self.point.effects)

    @cached_property
    def posterior(self) -> NormalPosterior:
        return self._given(self.map.typical)

    def _given(self, variances: Variances) -> NormalPosterior:
        weight = variances.weight if self.sampled.is_quadratic else 1.0
        return NormalPosterior(self.quadratic.without_effects(variances.roots, weight), self.prior)

    def log_likelihood(self, scalars: Array) -> float:
        """At this point's coefficients and effects, averaged over its blur."""
        rows, model, (eta, *others) = self.sampled.rows, self.sampled.model, self.etas
        assert rows is not None
        nodes = blurred(eta, self.point.blur)
        return np.mean([rows.log_likelihood(model, [e, *others], scalars, np) for e in nodes])

    def log_posterior(self, z: Array) -> tuple[float, Array]:
        """With its gradient. Only cheap terms are differenced: the integral has its slopes.

        With those held, G in the covariance and g in the log of the weight, the gradient is that of

            exact terms + g log(weight) + weight tr(G T T').
        """
        step, count = 1e-3, len(z)
        near = self.map.place(z + step * np.vstack([0 * z, np.eye(count), -np.eye(count)]), np)
        weight = np.broadcast_to(near.weight if self.sampled.is_quadratic else 1.0, 1 + 2 * count)
        marginal = self.quadratic.without_effects([root[0] for root in near.roots], weight[0])
        posterior = NormalPosterior(marginal, self.prior)

        exact = near.log_density
        if self.sampled.is_quadratic:
            exact = exact + self.sampled.problem.total_weight * np.log(weight) / 2
        elif near.scalars.size:
            distinct, places = np.unique(near.scalars, axis=0, return_inverse=True)
            exact = exact + np.array(list(map(self.log_likelihood, distinct)))[places]
        in_covariance, in_weight = posterior.slopes()
        linear = exact + in_weight * np.log(weight)
        for own, root in zip(self.space.layout.columns, near.roots, strict=True):
            linear += weight * (in_covariance[own, own] @ root * root).sum(axis=(1, 2))
        gradient = (linear[1 : count + 1] - linear[count + 1 :]) / (2 * step)
        return exact[0] + posterior.log_integral, gradient

    def with_best_variances(self) -> tuple[SearchPoint, float]:
        """Step 4, and its gain. It moves `t` of `variance_parameters.py`, which is `scales * z`."""
        scales = self.map.root.max(axis=0, initial=0)  # a search's map is diagonal

        def deviance(t: Array) -> Evaluation:
            value, gradient = self.log_posterior(t / scales)
            return Evaluation(t, -2 * value, -2 * gradient / scales, np.diag(2 / scales**2))

        start = deviance(0 * scales)
        best = descend(deviance, start, _NEAR_ENOUGH, secants=True)
        gain = 0.0 if best is start else (start.criterion - best.criterion) / 2
        if (too_far := np.abs(best.position).max(initial=0) / _REACH) > 1:
            nearer = deviance(best.position / too_far)
            best = nearer if nearer.criterion < start.criterion else best
        found = self.map.place(best.position / scales, np)
        return self.point._replace(roots=found.roots, scalars=found.scalars), gain

    def scored(self) -> tuple[SearchPoint, float]:
        """Step 3, halved until the real posterior rises, and its gain."""
        sampled, point, posterior = self.sampled, self.point, self.posterior
        ends = (point.w, point.effects), (posterior.w, posterior.effects)

        def along(share: float) -> ModeApproximation:
            w, effects = jax.tree.map(lambda old, new: old + share * (new - old), *ends)
            return replace(self, point=point._replace(w=w, effects=effects))

        better, _ = backtrack(along, self.criterion, 0) or (self, 0)
        trial, gain = better.point, self.criterion - better.criterion
        if sampled.rows and sampled.model.family.noise_parameter:
            rows, model = sampled.rows.rows, sampled.model
            x = sampled.coefficients.basis[model.main.coefficients].T @ model.main.columns(rows)
            variances = posterior.row_variances(x, rows.codes, model.group_columns(rows, 0))
            trial = trial._replace(blur=np.sqrt(variances))
        return trial, gain

    @cached_property
    def criterion(self) -> float:
        """Minus the log posterior of this point's coefficients and effects, under its sites."""
        point = self.point
        penalty = sum(np.sum(u**2) for u in map(np.linalg.solve, point.roots, point.effects)) / 2
        return penalty - self.log_likelihood(point.scalars) - self.prior.log_density(point.w)

    @property
    def least_noise(self) -> float:
        """The smallest scale of any row, over the one from least squares."""
        sampled, noise = self.sampled, self.sampled.model.family.noise_parameter
        if noise is None:
            return 1.0
        if (number := self.space.layout.noise) is not None:
            return self.point.scalars[number] / sampled.noise
        return sampled.model.own(self.etas)[noise].min() / sampled.noise

    @property
    def fits_exactly(self) -> bool:
        return self.least_noise < _COLLAPSED

    @cached_property
    def root(self) -> Array:
        """Of the covariance of the map's coordinates. None is wider than `_WIDEST` in `t`."""
        step, scales = 0.05, self.map.root.max(axis=0, initial=0)
        points = step * np.vstack([0 * scales, np.eye(len(scales))])
        gradients = np.array([self.log_posterior(z)[1] for z in points])
        hessian = np.nan_to_num(gradients[1:] - gradients[0]) / step
        values, vectors = np.linalg.eigh(-(hessian + hessian.T) / 2)
        least = np.linalg.norm(vectors * scales[:, None], axis=0) / _WIDEST
        return vectors / np.maximum(np.sqrt(np.abs(values)), least)

    @cached_property
    def location(self) -> ModeLocation:
        """In the free coefficients, then the variance parameters but the correlations."""
        sampled, posterior, typical = self.sampled, self.posterior, self.map.typical
        free, basis = sampled.coefficients.free, sampled.coefficients.basis
        middle = sampled.coefficients.at(posterior.w)[free]
        if not sampled.is_quadratic:
            unblurred = replace(self, point=self.point._replace(blur=None))
            fit = -unblurred.criterion - self.prior.log_density(self.point.w)
        else:
            fit = posterior.log_fit + sampled.problem.total_weight * np.log(typical.weight) / 2
        log_mass = (
            fit + log_prior_at(sampled.coefficients.free_priors, middle) + posterior.log_volume
        )
        log_mass += typical.log_density + np.linalg.slogdet(self.root).logabsdet

        ends = self.map.landmarks(
            self.map.place(np.array([self.root.T, -self.root.T]), np).values, np
        )
        spreads = np.linalg.norm(ends[0] - ends[1], axis=0) / 2
        return ModeLocation(
            np.append(middle, self.map.landmarks(typical.values, np)),
            np.append(
                np.linalg.norm(basis[free] @ posterior.root, axis=1), np.where(spreads, spreads, 1)
            ),
            float(np.nan_to_num(log_mass, nan=-np.inf, neginf=-np.inf)),
        )

    @property
    def is_in_spike(self) -> bool:
        """Whether the climb ended where only these coordinates have a peak.

        With priors on other effects, their density has the factor `sd here / sd there` of
        `variance_parameters.py`. That is infinite where an sd there is zero, but holds no mass.
        """
        here, _ = self.space.values_of(self.point.roots, self.point.scalars)
        return bool(np.any((self.map.typical.values < _IN_SPIKE * here) & self.space.changed))

    @cached_property
    def misfit(self) -> float:
        """How far these coordinates are from normal: the sd of the densities' log ratio."""
        draws = np.random.default_rng(0).normal(size=(24, len(self.root)))
        ratios = [self.log_posterior(self.root @ z)[0] + z @ z / 2 for z in draws]
        return float(np.nan_to_num(np.std(ratios), nan=np.inf))


def climb(
    sampled: SampledModel, space: VarianceSpace, point: SearchPoint, *, match: bool = True
) -> ModeApproximation:
    """From a point to the mode above it. Without `match` its sites are the coefficients' priors."""
    quadratic = sampled.likelihood
    for round_ in range(_ROUNDS):
        if not sampled.is_quadratic:
            etas = sampled.etas(point.w, point.effects)
            quadratic = sampled.quadratic(sampled.expand(etas, point.scalars, point.blur))
        assert isinstance(quadratic, Quadratic)
        fit = before = ModeApproximation(sampled, space, point, quadratic)
        gain = 0.0
        if match:
            sites = sampled.coefficients.matched(fit.posterior.marginal, point.sites)
            fit = replace(fit, point=point._replace(sites=sites))
        if not sampled.is_quadratic:
            point, gain = fit.scored()
            fit = replace(fit, point=point)
        point, further = fit.with_best_variances()
        fit = replace(fit, point=point)
        is_lost = fit.fits_exactly and fit.least_noise <= before.least_noise
        if is_lost or (gain + further < _SETTLED and (round_ or sampled.is_quadratic)):
            break
    return fit
