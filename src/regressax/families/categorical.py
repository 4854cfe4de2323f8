"""A choice among unordered categories: `P(y = k) = odds_k / the sum of the odds`.

The first category has the odds exp(eta), and its predictor has no terms. Each other one's odds are
a parameter with a formula, named `mu<level>` as in brms. With p the probabilities,

    l_j = [y = j] - p_j,    l_jk = -p_j ([j = k] - p_k),    l_jkm = the same rule once more.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regressax.arrays import Array, Namespace, Numeric
from regressax.parameters import category_parameters

from .base import Family, Own, Parameter, Response, Wording
from .derivatives import Index, Partials, of_log


@dataclass(frozen=True)
class Categorical(Family):
    levels: tuple[str, ...] = ()

    name = "categorical"
    links = ("logit",)
    outcome = "choices"
    discrete = True

    def for_outcomes(self, outcomes: tuple[str, ...]) -> "Categorical":
        return replace(self, levels=outcomes)

    def takes_formula_for(self, name: str) -> bool:
        return name.startswith("mu")

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        pairs = zip(category_parameters(self.levels), self.levels[1:], strict=True)
        return tuple(
            Parameter(name, f"odds of {level} against {self.levels[0]}", "")
            for name, level in pairs
        )

    @property
    def has_dispersion_parameter(self) -> bool:
        return False

    @property
    def wording(self) -> Wording:
        return Wording("multinomial logistic regression", "probability")

    def _odds(self, eta: Numeric, own: Own, xp: Namespace) -> list[Numeric]:
        return [xp.exp(eta), *(own[name] for name in self.parameter_names)]

    def _probabilities(self, eta: Numeric, own: Own, xp: Namespace) -> list[Numeric]:
        odds = self._odds(eta, own, xp)
        total = sum(odds)
        return [one / total for one in odds]

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        odds = self._odds(eta, own, xp)
        return xp.log(
            sum(xp.where(response.y == k, one, 0) for k, one in enumerate(odds)) / sum(odds)
        )

    def derivatives(
        self, response: Response, eta: Numeric, own: Own, wanted: Sequence[Index], xp: Namespace
    ) -> Partials:
        p = self._probabilities(eta, own, xp)

        def of_total(index: Index) -> Numeric:
            """A derivative of the sum of the odds, over that sum."""
            return p[index[0]] if len(set(index)) == 1 else 0.0

        return {
            index: (response.y == index[0]) * (len(index) == 1) - of_log(of_total, index)
            for index in wanted
        }

    def mean(self, eta: Array, own: Own, order: int = 0) -> Array:
        """The probability of each category, along a new first axis. No term moves `eta`."""
        return np.array(self._probabilities(eta, own, np)) * (order == 0)

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        """In the order of the levels."""
        pairs = enumerate(self._probabilities(eta, own, np))
        return np.sum([np.where(k <= response.y, p, 0) for k, p in pairs], axis=0)

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        up_to = np.cumsum(self.mean(eta, own)[:-1], axis=0)
        return np.sum(rng.uniform(size=up_to.shape[1:]) > up_to, axis=0, dtype=float)

    def first_guess(self, response: Response) -> Array:
        return np.zeros(len(response.y))

    def saturated(self, response: Response, own: Own) -> Numeric:
        return 0.0
