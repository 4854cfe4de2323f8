"""How to sample one mode of a model with groups or a family, and to read its draws back."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import jax
import numpy as np

from regressax.arrays import Array
from regressax.bayes.gaussian.expectation_propagation import Sites
from regressax.bayes.priors.densities import PriorTable
from regressax.bayes.priors.prior import FLAT
from regressax.bayes.sampler.bounds import Bounds
from regressax.bayes.sampler.stratified import ModeLocation
from regressax.bayes.sampler.transition import Trace
from regressax.errors import RegressaxError
from regressax.inference.variances import variance_values
from regressax.model.model import Etas
from regressax.model.predictor import THRESHOLDS
from regressax.padding import pad
from regressax.parameters import MAIN, positions_in
from regressax.words import counted

from . import factorisation
from .laplace import ModeApproximation
from .quadratic import NormalPosterior, Quadratic
from .row_layout import ArrangedRows
from .rows import Expansion, scalar_names
from .sampled import SampledModel
from .target import CoefficientTerms, ModelDraw, ModelShape, SumOfSquares, WhitenedTarget
from .variance_parameters import VarianceMap

_EXPANDED_DRAWS = 16
# Of a row's scale at the mode. Where some rows can be fitted exactly, the likelihood is level long
# before their scale is this small.
_LEAST_NOISE = 1e-6
_RUNAWAY = 100  # in the log of the scale below that, which no proper prior in use would reach
_FEW_ROWS = 5  # to a group effect or to some scale, at or below which step 5 reweights the rows
_EXPLAINED = 0.1  # of a coefficient's variance, above which it follows the family's numbers


@dataclass(frozen=True, eq=False)
class WhitenedPlan:
    sampled: SampledModel
    variances: VarianceMap
    quadratic: Quadratic
    """To be multiplied by the variances' weight."""
    sites: Sites
    location: ModeLocation
    drift: Array | None
    """The coefficients' slopes on `t` of `variance_parameters.py`: zero but for the `scalars`."""

    @classmethod
    def of(cls, mode: ModeApproximation) -> "WhitenedPlan":
        sampled = mode.sampled
        space = mode.space
        noise = mode.sampled.problem.family.noise_parameter
        # Each sd's unit is the sampling error of a level's effect: (its mean precision)^-1/2.
        errors = np.zeros(space.layout.sd_count)
        for i, precision in factorisation.level_precisions(mode.posterior.marginal).items():
            change = space.to_working[i] if space.to_working else np.eye(len(precision))
            typical = np.diag(change.T @ precision @ change) / space.levels[i]
            best = np.zeros(len(errors[space.layout.sds[i]]))  # of the columns that share an sd
            np.maximum.at(best, list(space.layout.sd_of_column[i]), typical)
            errors[space.layout.sds[i]] = np.where(best > 0, best, 1) ** -0.5
        variances = space.for_sampling(mode.map.moved(np.zeros(len(mode.root)), mode.root), errors)
        if sampled.rows and space.layout.noise is not None:
            variances = variances._replace(reference=mode.point.scalars[space.layout.noise])
        elif sampled.rows and noise:
            least = _LEAST_NOISE * sampled.model.own(mode.etas)[noise]
            sampled = replace(sampled, likelihood=sampled.rows._replace(least_noise=least))

        # The target's landmarks include constant and padded coefficients, so the location must too.
        basis, count = sampled.coefficients, len(sampled.coefficients.free)
        middle = np.append(basis.origin, mode.location.middle[count:])
        spread = np.append(np.ones(len(basis.origin)), mode.location.spread[count:])
        middle[basis.free], spread[basis.free] = (part[:count] for part in mode.location[:2])
        location = ModeLocation(middle, spread, mode.location.log_mass)
        # The quadratic allows for a scale. Any other number may move the coefficients too.
        has_others = any(name != noise for name in scalar_names(sampled.model))
        drift = np.zeros((sampled.model.size, len(variances.root))) if has_others else None
        return cls(sampled, variances, mode.quadratic, mode.point.sites, location, drift)

    @cached_property
    def target(self) -> WhitenedTarget:
        sampled, model, typical = self.sampled, self.sampled.model, self.variances.typical
        marginal = self.quadratic.without_effects(typical.roots, typical.weight)
        posterior = NormalPosterior(marginal, sampled.coefficients.normal_prior(self.sites))
        axes = factorisation.find_axes(marginal, typical.roots, posterior.prior)
        axes = pad(axes, len(axes), model.size - len(scalar_names(model)))
        crossed = factorisation.crossed_terms(posterior)
        stages = factorisation.stage_terms(posterior, axes)

        segments = sampled.arrangement.layout.segments[::-1] if sampled.arrangement else ()
        masks = [  # for each block of `z` after the variances, which entries are not padding
            np.outer(
                np.arange(s.width) < sampled.real_factors[s.factor].width,
                np.isin(np.arange(s.slots), self._slots[s.factor]),
            ).ravel()
            for s in segments
        ]
        likelihood: ArrangedRows | SumOfSquares
        linked_response = None
        if sampled.rows:
            codes = [
                slots[own] for slots, own in zip(self._slots, sampled.rows.rows.codes, strict=True)
            ]
            grid = [] if self._reweights else [segment.slots for segment in sorted(segments)]
            likelihood = ArrangedRows.of(model, sampled.rows, codes, grid)
            if self._reweights:
                linked_response = model.family.as_predictor(likelihood.likelihood.rows.y)
        else:
            likelihood = factorisation.sum_of_squares(marginal, axes, sampled.problem.total_weight)
            masks.pop()  # the largest factor is integrated out
        log_constant = -sum(real.sum() for real in masks) * np.log(2 * np.pi) / 2
        masks.insert(len(crossed), np.arange(axes.shape[1]) < len(axes))
        # One program serves any pattern of correlations, as those are the zeros in `root`.
        size, free = self.variances.root.shape
        plain = tuple(factor._replace(blocks=(factor.width,)) for factor in model.factors)
        return WhitenedTarget(
            ModelShape(model._replace(factors=plain), tuple(s.factor for s in segments)),
            self.variances._replace(root=pad(self.variances.root, size, size)),
            crossed,
            self._coefficient_terms(posterior, axes),
            stages[:-1],
            stages[-1] if stages else None,
            likelihood,
            linked_response,
            np.concatenate([np.arange(size) < free, *masks]),
            log_constant,
        )

    @property
    def _slots(self) -> list[Array]:
        """For each factor, where the target keeps each real level."""
        arrangement, factors = self.sampled.arrangement, self.sampled.real_factors
        return (
            [arrangement.slots[i][: f.levels] for i, f in enumerate(factors)] if arrangement else []
        )

    def _coefficient_terms(self, posterior: NormalPosterior, axes: Array) -> CoefficientTerms:
        model, basis = self.sampled.model, self.sampled.coefficients
        shown, priors = np.eye(model.size), basis.priors
        if model.predictors[-1].name == THRESHOLDS:  # whose gaps must stay positive
            shown = np.vstack([shown, np.diff(shown[model.predictors[-1].coefficients], axis=0)])
            priors = priors + [replace(FLAT, low=0.0)] * (len(shown) - model.size)
        root = basis.basis @ axes
        drift = self.drift
        if drift is not None:
            drift = pad(shown @ drift @ self.variances.root, len(shown), drift.shape[1])
        is_bounded = any(prior.is_bounded for prior in priors)
        return CoefficientTerms(
            **factorisation.coefficient_terms(posterior, axes),
            centre=shown @ basis.origin,
            axes=shown @ root,
            drift=drift,
            bounds=Bounds.of(priors, shown @ root, len(priors)) if is_bounded else None,
            priors=PriorTable.of(basis.priors),
            log_volume=np.linalg.slogdet(root[basis.free, : len(axes)]).logabsdet,
        )

    @property
    def _reweights(self) -> bool:
        """Whether normal noise has a formula, and few rows to a group effect or to some scale.

        Only then is it worth its time to weight the rows afresh at each step.
        """
        sampled, model, problem = self.sampled, self.sampled.model, self.sampled.problem
        if not (model.family.is_normal_on_link and sampled.rows and sampled.arrangement):
            return False
        if set(model.targets[sampled.arrangement.layout.segments[0].factor]) != {MAIN}:
            return False
        effects = sum(g.effect_count for g in problem.design.recipe.penalised)
        leverages = (np.linalg.qr(model.predictors[1].columns(sampled.rows.rows).T).Q ** 2).sum(
            axis=1
        )
        return bool(max(effects / problem.design.nobs, leverages.max()) >= 1 / _FEW_ROWS)

    def refitted(self, trace: Trace, points: Array) -> tuple["WhitenedPlan", Array]:
        """The variance parameters take their draws' mean and covariance, the expansion its mean."""
        z = trace.z[:, : self.variances.root.shape[1]]
        (count, size), mean = z.shape, z.mean(axis=0)
        covariance = (z - mean).T @ (z - mean) / count
        diagonal = np.diag(covariance.diagonal() + 1e-6)  # towards which it is shrunk a little
        root = np.linalg.cholesky((count * covariance + size * diagonal) / (count + size))
        variances, moved = self.variances.moved(mean, root), points.copy()
        moved[:, :size] = np.linalg.solve(root, (points[:, :size] - mean).T).T

        quadratic, typical = self.quadratic, variances.typical
        if self.sampled.rows:
            weights, pulls = zip(*map(self._expand, _some_of(trace.draw, axis=0)), strict=True)
            quadratic = self.sampled.quadratic(Expansion(np.mean(weights, 0), np.mean(pulls, 0)))
        marginal = quadratic.without_effects(typical.roots, typical.weight)
        sites = self.sampled.coefficients.matched(marginal, self.sites)
        drift = None if self.drift is None else self._drift(z - mean, trace.draw.coefficients)
        return replace(
            self, variances=variances, quadratic=quadratic, sites=sites, drift=drift
        ), moved

    def _drift(self, z: Array, coefficients: Array) -> Array:
        """From draws of both. A coefficient that the numbers hardly explain is left alone."""
        own = slice(self.variances.layout.sd_count, len(self.variances.unit))
        t, centred = z @ self.variances.root[own].T, coefficients - coefficients.mean(axis=0)
        slopes = np.linalg.lstsq(t, centred)[0]
        drift = np.zeros((coefficients.shape[1], len(self.variances.root)))
        drift[:, own] = (slopes * ((t @ slopes).var(axis=0) > _EXPLAINED * centred.var(axis=0))).T
        return drift

    def _expand(self, draw: ModelDraw) -> Expansion:
        expansion = self.sampled.expand(self._checked_etas(draw), draw.scalars)
        return Expansion(*(part / self.variances.weight(draw.scalars) for part in expansion))

    def _checked_etas(self, draw: ModelDraw) -> Etas:
        """Refuse a chain that has left, along a level likelihood, for a scale of zero."""
        model, likelihood = self.sampled.model, self.sampled.rows
        assert likelihood is not None
        pairs = zip(draw.effects, self._slots, strict=True)
        etas = model.etas(likelihood.rows, draw.coefficients, [b[:, slots] for b, slots in pairs])
        if likelihood.least_noise is None:
            return etas
        name = str(model.family.noise_parameter)
        if lost := np.sum(model.own(etas)[name] < likelihood.least_noise * np.exp(-_RUNAWAY)):
            raise RegressaxError(
                f"The posterior runs away: the model can fit {counted(lost, 'row')} exactly, and "
                f"nothing keeps {name} from zero there. Simplify `{name}`, or set a proper prior, "
                f"as in prior={{'b_{name}': 'normal(0, 1)'}}."
            )
        return etas

    def read(self, draws: ModelDraw) -> tuple[Array, list[Array]]:
        """The parameters by draws, and for each grouping its levels by effects by draws."""
        sampled = self.sampled
        problem, basis = sampled.problem, sampled.coefficients
        if sampled.rows and sampled.rows.least_noise is not None:  # a chain may leave late
            for draw in _some_of(draws, axis=-1):
                self._checked_etas(draw)
        values = np.zeros((len(problem.names), draws.coefficients.shape[-1]))
        values[basis.positions] = draws.coefficients[basis.free]
        values[positions_in(problem.blocks, *scalar_names(self.sampled.model))] = draws.scalars
        matrices, effects = [], []
        for i in np.argsort(sampled.groupings):
            to_formula = sampled.working_basis[i][: sampled.real_factors[i].width]
            root = to_formula @ np.moveaxis(draws.roots[i], -1, 0)
            matrices.append(root @ root.mT)
            effects.append(to_formula @ draws.effects[i].swapaxes(0, 1)[self._slots[i]])
        if matrices:
            values[positions_in(problem.blocks, "sd", "cor")] = variance_values(
                problem.design.recipe.penalised, matrices
            )
        return problem.uncentred(values), effects


def _some_of(draws: ModelDraw, axis: int) -> list[ModelDraw]:
    """Evenly spaced ones."""
    chosen = np.linspace(0, draws.coefficients.shape[axis] - 1, _EXPANDED_DRAWS).astype(int)
    return [jax.tree.map(partial(np.take, indices=i, axis=axis), draws) for i in chosen]
