"""Rows as these engines take them, and each row's part in the likelihood.

The parameters are one vector: the coefficients, then the family's own (see `Discrete.own_at`).
"""

from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, Namespace, Numeric
from regressax.families.base import Own, Response
from regressax.families.discrete import Discrete, OwnSlopes, Slopes


class Cases(NamedTuple):
    x: Array
    """(p, n): of full rank and well conditioned, such as the Q of a least-squares fit.

    For a rating there is no constant among these columns or their combinations.
    """
    response: Response
    """Its weights are positive."""
    offset: Numeric = 0.0

    def part(self, rows: slice | Array) -> "Cases":
        def of(values: Numeric) -> Numeric:
            return values[rows] if np.ndim(values) else values

        return Cases(self.x[:, rows], Response(*map(of, self.response)), of(self.offset))

    def predictor(
        self, family: Discrete, parameters: Numeric, xp: Namespace = np
    ) -> tuple[Numeric, Own]:
        p = len(self.x)
        return parameters[:p] @ self.x + self.offset, family.own_at(parameters[p:], xp)


def joined(first: Response, second: Response) -> Response:
    pairs = zip(np.broadcast_arrays(*first), np.broadcast_arrays(*second), strict=True)
    return Response(*map(np.concatenate, pairs))


def weighted(response: Response, values: Numeric) -> Numeric:
    is_plain = isinstance(response.weights, float) and response.weights == 1
    return values if is_plain else response.weights * values


def slopes_of(
    family: Discrete, response: Response, eta: Numeric, own: Own, xp: Namespace
) -> Slopes:
    """With the rows' weights."""
    return Slopes(*(weighted(response, part) for part in family.slopes(response, eta, own, xp)))


def own_slopes_of(
    family: Discrete, response: Response, eta: Numeric, own: Own, xp: Namespace
) -> OwnSlopes:
    """With the rows' weights."""
    parts = family.own_slopes(response, eta, own, xp)
    return OwnSlopes(*(weighted(response, part) for part in parts))


def squares(x: Array, weight: Array) -> Array:
    """X'WX."""
    scaled = x * np.sqrt(np.maximum(weight, 0))
    return np.dot(scaled, scaled.T)  # `@` holds up other threads when its result is small


def bordered(inner: Array, edge: Array, corner: Array) -> Array:
    return np.vstack([np.hstack([inner, edge]), np.hstack([edge.T, corner])])


class Working(NamedTuple):
    """Each row's part in the estimating equations, for residuals and robust errors."""

    eta: Array
    scores: Array
    """(parameters, n): the gradient of its weighted log density."""
    weights: Array
    """As IRLS has them. Leverages are weights * |root' x|^2, over the coefficients' rows."""
    residuals: Array
    """On the scale of `eta`: x * weights * residuals are the coefficients' scores."""
    deviances: Array


def working(family: Discrete, parameters: Array, cases: Cases) -> Working:
    response, (eta, own) = cases.response, cases.predictor(family, parameters)
    score, weight, _ = slopes_of(family, response, eta, own, np)
    if (expected := family.expected_weight(response, eta, own, np)) is not None:
        weight = weighted(response, expected)
    scores = np.vstack([cases.x * score, own_slopes_of(family, response, eta, own, np).of_density])
    residuals = np.divide(score, weight, out=np.zeros_like(score), where=weight > 0)
    shortfall = family.saturated(response, own) - family.kernel(response, eta, own, np)
    return Working(eta, scores, weight, residuals, 2 * weighted(response, np.maximum(shortfall, 0)))
