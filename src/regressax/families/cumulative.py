"""Ratings: `P(y <= k) = F(thresholds[k] - eta)`, where F is the inverse of the link."""

from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, Namespace, Numeric

from .base import Own, Response, Wording
from .discrete import Discrete, OwnSlopes, Slopes
from .latent import LATENTS


class _Edge(NamedTuple):
    """A threshold beside each row's category: the derivatives in it of P, over P."""

    cut: Numeric
    first: Numeric
    second: Numeric
    third: Numeric


class Cumulative(Discrete):
    name = "cumulative"
    links = ("logit", "probit")
    own = ("thresholds",)
    outcome = "ordered"

    @property
    def wording(self) -> Wording:
        if self.link.name == "logit":
            return Wording("cumulative logit model", "probability", "odds")
        return Wording("cumulative probit model", "probability")

    def kernel(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        y, thresholds, log_below = response.y, own["thresholds"], LATENTS[self.link.name].log_below
        lower = _cut(thresholds, y - 1, xp) - eta
        upper = _cut(thresholds, y, xp) - eta
        is_first, is_last = y == 0, y == len(thresholds)
        at_end = is_first | is_last
        # F is symmetric, so take the difference in whichever tail keeps its digits.
        mirrored = xp.where(at_end, is_last, lower + upper > 0)
        near = log_below(xp.where(mirrored, -lower, upper), xp)
        far = log_below(xp.where(mirrored, -upper, lower), xp)
        return near + xp.where(at_end, 0, xp.log(-xp.expm1(xp.where(at_end, -1, far - near))))

    def constant(self, response: Response, own: Own, xp: Namespace) -> Numeric:
        return 0.0

    def saturated(self, response: Response, own: Own) -> Numeric:
        return 0.0

    def _edges(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> list[_Edge]:
        thresholds, latent = own["thresholds"], LATENTS[self.link.name]
        log_probability, edges = self.kernel(response, eta, own, xp), []
        for sign, cut in ((-1, response.y - 1), (1, response.y)):
            at = _cut(thresholds, cut, xp) - eta
            exists = (cut >= 0) & (cut < len(thresholds))
            log_ratio = latent.log_density(at, xp) - log_probability
            ratio = sign * xp.exp(xp.where(exists, log_ratio, -np.inf))
            slope = latent.slope(at, xp)
            curvature = latent.curvature(at, xp)
            edges.append(_Edge(cut, ratio, ratio * slope, ratio * curvature))
        return edges

    def slopes(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Slopes:
        a, b = self._edges(response, eta, own, xp)
        return Slopes.of_log(-a.first - b.first, a.second + b.second, -a.third - b.third)

    def own_at(self, free: Numeric, xp: Namespace) -> Own:
        return {"thresholds": free}

    def own_slopes(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> OwnSlopes:
        edges = self._edges(response, eta, own, xp)
        cuts = np.arange(len(own["thresholds"]))[:, None]
        first = sum(edge.first for edge in edges)
        second = sum(edge.second for edge in edges)
        total = 0
        for edge in edges:
            of_first, of_second = edge.second - edge.first * first, edge.third - edge.first * second
            parts = xp.stack([edge.first, -of_first, 2 * first * of_first - of_second])
            total = total + xp.where(cuts == edge.cut, parts[:, None], 0)
        return OwnSlopes(*xp.asarray(total))

    def own_information(self, response: Response, eta: Array, own: Own) -> Array:
        lower, upper = self._edges(response, eta, own, np)

        def by_category(values: Array) -> Array:
            categories = len(own["thresholds"]) + 1
            return np.bincount(response.y.astype(int), response.weights * values, categories)

        from_below = by_category(upper.first**2 - upper.second)[:-1]
        from_above = by_category(lower.first**2 - lower.second)[1:]
        between = np.diag(by_category(lower.first * upper.first)[1:-1], 1)
        return np.diag(from_below + from_above) + between + between.T

    def latent_variance(self) -> float:
        return LATENTS[self.link.name].variance

    def pooled(self, response: Response) -> Response:
        totals = np.bincount(response.y.astype(int), response.weights * np.ones(len(response.y)))
        return Response(np.arange(len(totals), dtype=float), np.ones(len(totals)), totals)

    def first_guess(self, response: Response) -> Array:
        return np.zeros(len(response.y))

    def limits(self, response: Response) -> tuple[Array, Array]:
        """Only the thresholds say which category is the last."""
        return response.y > 0, np.full(len(response.y), True)

    def mean(self, eta: Array, own: Own, order: int = 0) -> Array:
        """The probability of each category, along a new first axis, or its derivative in `eta`."""
        thresholds = own["thresholds"]
        if order == 0:
            rows = (Response(np.array(k)) for k in range(len(thresholds) + 1))
            return np.exp([self.kernel(row, eta, own, np) for row in rows])
        derivative = self.link.inverse_slope if order == 1 else self.link.inverse_curvature
        below = [(-1) ** order * derivative(threshold - eta) for threshold in thresholds]
        return np.diff(below, axis=0, prepend=0, append=0)

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        y, thresholds = response.y, own["thresholds"]
        inside = self.link.inverse(_cut(thresholds, y, np) - eta)
        return np.where(y < 0, 0.0, np.where(y < len(thresholds), inside, 1.0))

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        latent = eta + self.link.apply(rng.uniform(size=np.shape(eta)))
        return np.sum([latent > threshold for threshold in own["thresholds"]], axis=0, dtype=float)


def _cut(thresholds: Numeric, positions: Numeric, xp: Namespace) -> Numeric:
    """The threshold at each position, or the nearest one."""
    positions = xp.clip(positions, 0, len(thresholds) - 1).astype(int)
    if thresholds.ndim == 1:
        return xp.asarray(thresholds)[positions]
    return sum(xp.where(positions == k, threshold, 0) for k, threshold in enumerate(thresholds))
