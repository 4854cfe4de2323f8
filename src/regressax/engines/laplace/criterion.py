"""Laplace's approximation to the likelihood of a generalised mixed model, and its exact gradient.

With b = T u at its mode, eta = X beta + Z b, W = -l''(eta) and M = T'Z'WZT + I,

    criterion = -2 l(eta) + u'u + log |M|.

At the mode the first two terms do not feel a change in u, but log |M| does, through W. With
t = diag(Z K Z') W' its derivative in eta, v = K Z't carries that back to every parameter. Writing
s = Z'l' and r = Z't - A v, the gradient is

    in the covariance of a factor:   the sum over its levels of Q - s s' + (r s' + s r') / 2,
    in the coefficients:             X'(-2 l' + t - W Z v),
    in the family's own:             the sum over rows of -2 dl + diag(Z K Z') dW + (Z v) dl'.

`linearise` and `gradient` run on JAX as well as NumPy.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from regressax.arrays import Numeric, namespace
from regressax.engines.glm.cases import Cases, own_slopes_of, slopes_of, weighted
from regressax.engines.penalised.algebra import inverse_root
from regressax.engines.penalised.axes import eigh
from regressax.engines.penalised.covariance import by_factor
from regressax.engines.penalised.layout import Gram, Layout
from regressax.engines.penalised.system import PenalisedSystem, eliminate
from regressax.engines.penalised.traces import summed_precisions
from regressax.families.base import Own
from regressax.families.discrete import Discrete, Slopes


class Model(NamedTuple):
    family: Discrete
    cases: Cases
    layout: Layout
    slots: Sequence[Numeric]
    z: Sequence[Numeric]
    """For each factor, each row's slot and working columns."""
    design: Numeric
    """Z, (n, effects), which may be sparse."""
    transposed: Numeric
    """Z', as a sparse array takes longer to transpose than to use."""
    gram: Callable[[Numeric], Gram]
    """Z'WZ from the rows' weights."""


class Trial(NamedTuple):
    """Some parameters and effects, with the penalised deviance that the mode minimises."""

    root: Numeric
    parameters: Numeric
    spherical: Numeric
    """u, as one column."""
    effects: Numeric
    eta: Numeric
    own: Own
    kernel: Numeric
    deviance: Numeric


class Linearised(NamedTuple):
    """A trial with its factorisation, and Newton's step from it towards the mode."""

    trial: Trial
    slopes: Slopes
    system: PenalisedSystem
    spherical_step: Numeric
    effects_step: Numeric


def attempt(
    model: Model, root: Numeric, parameters: Numeric, spherical: Numeric, effects: Numeric
) -> Trial:
    xp, response = namespace(root), model.cases.response
    eta, own = model.cases.predictor(model.family, parameters, xp)
    eta = eta + model.design @ effects[:, 0]
    kernel = weighted(response, model.family.kernel(response, eta, own, xp))
    deviance = (spherical**2).sum() - 2 * kernel.sum()
    return Trial(root, parameters, spherical, effects, eta, own, kernel, deviance)


def linearise(model: Model, trial: Trial) -> Linearised:
    xp = namespace(trial.root)
    slopes = slopes_of(model.family, model.cases.response, trial.eta, trial.own, xp)
    system = eliminate(model.layout, model.gram(slopes.weight), trial.root)
    steps = system.solve((model.transposed @ slopes.score)[:, None], trial.spherical)
    return Linearised(trial, slopes, system, *steps)


def criterion(model: Model, mode: Linearised) -> Numeric:
    response, xp = model.cases.response, namespace(mode.trial.root)
    constant = xp.sum(weighted(response, model.family.constant(response, mode.trial.own, xp)))
    return mode.trial.deviance - 2 * constant + mode.system.log_determinant()


def mode_scores(model: Model, mode: Linearised) -> Numeric:
    """l' after the last small step, which takes up the rounding that large counts magnify."""
    return mode.slopes.score - mode.slopes.weight * (model.design @ mode.effects_step[:, 0])


def gradient(model: Model, mode: Linearised) -> tuple[Numeric, Numeric]:
    """In the covariance, as a block-diagonal matrix, and in the parameters."""
    (trial, slopes, system, *_), design, cases = mode, model.design, model.cases
    xp, score = namespace(trial.root), mode_scores(model, mode)
    variances = system.row_variances(model.slots, model.z)
    tilt = variances * slopes.weight_slope
    carried = design @ system.solve((model.transposed @ tilt)[:, None])[1][:, 0]
    remainder = tilt - slopes.weight * carried

    s, r = model.transposed @ score, model.transposed @ remainder
    outer = by_factor(
        model.layout, [part.of(r - s).T @ part.of(s) for part in model.layout.segments]
    )
    own = own_slopes_of(model.family, cases.response, trial.eta, trial.own, xp)
    to_mode = design @ mode.effects_step[:, 0] if len(own.of_score) else 0
    in_own = own.of_weight @ variances + own.of_score @ (carried - 2 * to_mode)
    in_parameters = [cases.x @ (remainder - 2 * score), in_own - 2 * own.of_density.sum(axis=1)]
    return summed_precisions(system) + (outer + outer.T) / 2, xp.concatenate(in_parameters)


def parameter_root(hessian: Numeric, variances: int) -> Numeric:
    """A root of the covariance of all but the first `variances` parameters, allowing for those."""
    xp, k = namespace(hessian), variances
    values, vectors = eigh(hessian[:k, :k])
    shared = hessian[k:, :k] @ vectors / xp.sqrt(xp.where(values > 1e-6, values, np.inf))
    return inverse_root((hessian[k:, k:] - shared @ shared.T) / 2).T
