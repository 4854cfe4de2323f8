"""A likelihood that needs every row, and the quadratic that stands in for it in the coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import numpy as np

from regressax.arrays import Array, Namespace, Numeric
from regressax.bayes.sampler.coordinates import pad, padded_size
from regressax.families import Family
from regressax.families.base import Own, Response
from regressax.families.discrete import Discrete

from .variance_parameters import Structure

_LEAST_WEIGHT = 1e-12


class Expansion(NamedTuple):
    """The log likelihood as a quadratic in each row's `eta`, less its offset, and in thresholds."""

    weight: Array
    pull: Array
    """(n,): minus the second derivative in `eta`, and the first where all is zero."""
    link: Array
    """(thresholds, n): minus the mixed derivatives."""
    own_precision: Array
    own_pull: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RowTerm:
    """The rows of positive weight. Matrices have one column of the model to a row."""

    family: Family = field(metadata={"static": True})
    thresholds: int = field(metadata={"static": True})
    x: Numeric
    """The coefficients' columns. They follow the thresholds, and may be padded."""
    offset: Numeric
    response: Response
    codes: Sequence[Numeric]
    z: Sequence[Numeric]
    sigma_columns: Numeric
    least_sigma: Numeric
    """What a predicted sigma falls to in place of zero, which arithmetic could not follow."""

    def predictor(self, coefficients: Numeric, effects: Sequence[Numeric]) -> Numeric:
        """From the thresholds and coefficients, and each factor's effects by levels."""
        eta = self.offset + coefficients[self.thresholds :][: len(self.x)] @ self.x
        for values, codes, columns in zip(effects, self.codes, self.z, strict=True):
            eta = eta + sum(value[codes] * z for value, z in zip(values, columns, strict=True))
        return eta

    def own(
        self, coefficients: Numeric, hyper: Numeric, structure: Structure, xp: Namespace
    ) -> Own:
        own = {name: hyper[structure.spans[name].start] for name in structure.own}
        if self.thresholds:
            own["thresholds"] = coefficients[: self.thresholds]
        if structure.sigma_columns:
            own["sigma"] = self.sigma(hyper[structure.spans["b_sigma"]], xp)
        return own

    def sigma(self, b_sigma: Numeric, xp: Namespace) -> Numeric:
        return xp.hypot(xp.exp(b_sigma @ self.sigma_columns), self.least_sigma)

    def log_likelihood(
        self,
        coefficients: Numeric,
        effects: Sequence[Numeric],
        hyper: Numeric,
        structure: Structure,
        xp: Namespace,
    ) -> Numeric:
        """Up to a constant."""
        eta = self.predictor(coefficients, effects)
        own = self.own(coefficients, hyper, structure, xp)
        density = self.family.log_density
        if isinstance(self.family, Discrete) and not structure.own:
            density = self.family.kernel
        return (self.response.weights * density(self.response, eta, own, xp)).sum()

    def padded(self, width: int) -> "RowTerm":
        """To `width` coefficients and one of a few numbers of rows. Added rows have no weight."""
        rows, size = len(self.offset), padded_size(len(self.offset), least=128)
        longer = jax.tree.map(lambda a: a[..., np.minimum(np.arange(size), rows - 1)], self)
        response = longer.response._replace(weights=pad(self.response.weights, size))
        return replace(longer, x=pad(longer.x, width - self.thresholds, size), response=response)

    def expand(self, eta: Array, own: Own) -> Expansion:
        """About one point."""
        family, response, rows = self.family, self.response, len(eta)
        link = np.zeros((0, rows))
        own_precision = np.zeros((0, 0))
        own_pull = np.zeros(0)
        if isinstance(family, Discrete):
            score, weight, _ = family.slopes(response, eta, own, np)
        else:
            score, weight = self.reweighted(eta, own)
        weight = response.weights * np.maximum(weight, _LEAST_WEIGHT * weight.max())
        moved = eta - self.offset
        pull = response.weights * score + weight * moved
        if self.thresholds and isinstance(family, Discrete):
            slopes, cuts = family.own_slopes(response, eta, own, np), own["thresholds"]
            link = -response.weights * slopes.of_score
            own_precision = family.own_information(response, eta, own)
            own_pull = slopes.of_density @ response.weights + own_precision @ cuts + link @ moved
            pull += cuts @ link
        return Expansion(weight, pull, link, own_precision, own_pull)

    def residuals(self, eta: Array) -> Array:
        """Of a response that is numbers."""
        return np.asarray(self.family.as_predictor(self.response.y)) - eta

    def reweighted(self, eta: Array, own: Own) -> tuple[Array, Array]:
        """The score, and the score over the residual, which is a weight that is never negative."""
        residual, step = self.residuals(eta), 0.01
        away = np.maximum(np.abs(residual), 0.01 * own["sigma"])
        nearer, farther = (
            self.family.log_density(self.response, eta + residual - share * away, own, np)
            for share in (1 - step, 1 + step)
        )
        weight = (nearer - farther) / (2 * step * away**2)
        return weight * residual, weight
