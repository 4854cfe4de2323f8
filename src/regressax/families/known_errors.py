"""`y ~ Normal(eta, se)`, where each row's standard error is known, as in a meta-analysis."""

import numpy as np
from scipy import special

from regressax.arrays import Array, Namespace, Numeric

from .base import Family, Own, Response, Wording
from .gaussian import log_likelihood


class KnownErrors(Family):
    """The Gaussian family under `y | se(s)`. A row's `trials` is its standard error."""

    name = "gaussian"
    links = ("identity",)

    @property
    def wording(self) -> Wording:
        return Wording("meta-analysis")

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        assert weights is not None  # they are the rows' precisions
        return Response(y, weights**-0.5)

    def size(self, response: Response) -> Numeric:
        return 1.0

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        return log_likelihood((response.y - eta) ** 2, 1, response.trials, xp)

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        return special.ndtr((response.y - eta) / response.trials)

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        return rng.normal(eta, trials)
