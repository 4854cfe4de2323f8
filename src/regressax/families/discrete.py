"""The derivatives of the discrete families, in the form that the engines take them."""

from typing import NamedTuple

import numpy as np

from regressax.arrays import Array, Namespace, Numeric

from .base import Family, Own, Response


class Slopes(NamedTuple):
    score: Numeric
    weight: Numeric
    weight_slope: Numeric


class OwnSlopes(NamedTuple):
    of_density: Numeric
    of_score: Numeric
    of_weight: Numeric


class Discrete(Family):
    def slopes(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Slopes:
        found = self.derivatives(response, eta, own, [(0,), (0, 0), (0, 0, 0)], xp)
        return Slopes(found[(0,)], -found[0, 0], -found[0, 0, 0])

    def own_at(self, free: Numeric, xp: Namespace) -> Own:
        if self.outcome == "ordered":
            return {"thresholds": free}
        return {p.name: p.link.inverse(free[i]) for i, p in enumerate(self.parameters)}

    def _designs(self, response: Response, own: Own, xp: Namespace) -> dict[int, Numeric]:
        if self.outcome != "ordered":
            return {1: xp.ones((1, len(response.y)))} if self.parameters else {}
        cuts = np.arange(len(own["thresholds"]))[:, None]
        return {1: cuts == response.y - 1, 2: cuts == response.y}

    def own_slopes(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> OwnSlopes:
        if not (designs := self._designs(response, own, xp)):
            return OwnSlopes(*xp.zeros((3, 0, len(eta))))
        wanted = [(*start, j) for start in ((), (0,), (0, 0)) for j in designs]
        found = self.derivatives(response, eta, own, wanted, xp)
        a, b, c = (sum(d * found[*s, j] for j, d in designs.items()) for s in ((), (0,), (0, 0)))
        return OwnSlopes(a, b, -c)

    def own_information(self, response: Response, eta: Array, own: Own) -> Array:
        if not (d := self._designs(response, own, np)):
            return np.zeros((0, 0))
        found = self.derivatives(response, eta, own, [(i, j) for i in d for j in d if i <= j], np)
        pairs = [(i, j, response.weights * found[min(i, j), max(i, j)]) for i in d for j in d]
        return -np.sum([(d[i] * w) @ d[j].T for i, j, w in pairs], axis=0)
