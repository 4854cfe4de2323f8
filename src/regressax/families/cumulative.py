"""Ratings: `P(y <= k) = F(thresholds[k] - eta)`, where F is the inverse of the link."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from regressax.arrays import Array, Namespace, Numeric

from .base import Family, Own, Response, Wording
from .derivatives import Index, Partials, of_log
from .latent import LATENTS


class Cumulative(Family):
    name = "cumulative"
    links = ("logit", "probit")
    outcome = "ordered"
    discrete = True

    @property
    def wording(self) -> Wording:
        if self.link.name == "logit":
            return Wording("cumulative logit model", "probability", "odds")
        return Wording("cumulative probit model", "probability")

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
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

    def saturated(self, response: Response, own: Own) -> Numeric:
        return 0.0

    def derivatives(
        self, response: Response, eta: Numeric, own: Own, wanted: Sequence[Index], xp: Namespace
    ) -> Partials:
        """Predictors 1 and 2 are the thresholds below and above each row's category."""
        thresholds, latent = own["thresholds"], LATENTS[self.link.name]
        log_probability = self.log_density(response, eta, own, xp)
        edges = {}
        for predictor, sign, cut in ((1, -1, response.y - 1), (2, 1, response.y)):
            at = _cut(thresholds, cut, xp) - eta
            exists = (cut >= 0) & (cut < len(thresholds))
            log_ratio = xp.where(exists, latent.log_density(at, xp) - log_probability, -np.inf)
            first = sign * xp.exp(log_ratio)
            edges[predictor] = first, first * latent.slope(at, xp), first * latent.curvature(at, xp)

        @cache
        def ratio(index: Index) -> Numeric:
            """Each term of P = F(above - eta) - F(below - eta) moves with eta and one threshold."""
            moving = [edge for predictor, edge in edges.items() if set(index) <= {0, predictor}]
            return (-1) ** index.count(0) * sum(edge[len(index) - 1] for edge in moving)

        return {index: of_log(ratio, index) for index in wanted}

    def latent_variance(self) -> float | None:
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
            return np.exp([self.log_density(row, eta, own, np) for row in rows])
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
