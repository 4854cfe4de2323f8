"""`y ~ Poisson(exp(eta))`."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from regressax.arrays import Array, Namespace, Numeric

from .base import LARGEST_LOG_MEAN, Family, Own, Response, Wording
from .counts import average_row
from .derivatives import Index, Partials
from .special import special_functions
from .support import whole_numbers

_MOST_DRAWN = 1e18


class Poisson(Family):
    name = "poisson"
    links = ("log",)
    discrete = True
    is_exponential = True

    @property
    def wording(self) -> Wording:
        return Wording("Poisson regression", "count", "rate")

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        remedy = "For a rate, model the count itself and add offset(log(exposure))."
        return super().read(
            name, whole_numbers(f"The counts in {name!r}", y, remedy), None, weights
        )

    def mean(self, eta: Array, own: Own, order: int = 0) -> Array:
        return np.exp(np.minimum(eta, LARGEST_LOG_MEAN))

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Array:
        return self.mean(eta, own)

    def as_predictor(self, y: Array) -> Array:
        return np.log(np.where(y > 0, y, 0.1))

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        return self.kernel(response, eta, own, xp) + self.constant(response, own, xp)

    def kernel(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        return response.y * eta - xp.exp(eta)

    def constant(self, response: Response, own: Own, xp: Namespace) -> Numeric:
        return -special_functions(xp).gammaln(response.y + 1.0)

    def saturated(self, response: Response, own: Own) -> Numeric:
        return special.xlogy(response.y, response.y) - response.y

    def derivatives(
        self, response: Response, eta: Numeric, own: Own, wanted: Sequence[Index], xp: Namespace
    ) -> Partials:
        mean = xp.exp(eta)
        return {index: response.y - mean if index == (0,) else -mean for index in wanted}

    def pooled(self, response: Response) -> Response:
        return average_row(response)

    def first_guess(self, response: Response) -> Array:
        return np.log(response.y + 0.5)

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        return np.where(response.y < 0, 0.0, special.pdtr(np.maximum(response.y, 0), np.exp(eta)))

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        # A vague prior can ask for more than NumPy's integers hold.
        return rng.poisson(np.exp(np.minimum(eta, np.log(_MOST_DRAWN)))).astype(float)
