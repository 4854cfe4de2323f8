"""A lognormal time after a fixed delay: `log(y - ndt) ~ Normal(eta, sigma)`."""

import numpy as np

from regressax.arrays import Array, Namespace, Numeric

from .base import Family, Own, Parameter, Response, Wording
from .gaussian import SIGMA
from .lognormal import LogNormal
from .support import require_positive

_NDT = Parameter(
    "ndt",
    "non-decision time",
    "uniform(0, {least})",
    intercept_prior="",
    meaning="No response is faster than {value}, and the predictors multiply the time after that.",
    is_below_response=True,
)


class ShiftedLogNormal(Family):
    name = "shifted_lognormal"
    links = ("identity",)
    parameters = (SIGMA, _NDT)
    only_in = ("brm",)
    is_linear = False

    @property
    def _unshifted(self) -> LogNormal:
        return LogNormal(self.link)

    @property
    def wording(self) -> Wording:
        return Wording("shifted lognormal regression", multiplied="median", part="beyond its shift")

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        require_positive(self.name, name, y, "hurdle_lognormal")
        return super().read(name, y, trials, weights)

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        is_possible = response.y > own["ndt"]
        later = Response(xp.where(is_possible, response.y - own["ndt"], 1))
        return xp.where(is_possible, self._unshifted.log_density(later, eta, own, xp), -np.inf)

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        later = np.maximum(response.y - own["ndt"], np.finfo(float).tiny)
        return self._unshifted.cdf(Response(later), eta, own)

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        return own["ndt"] + self._unshifted.simulate(rng, eta, own, trials)

    def mean(self, eta: Array, own: Own, order: int = 0) -> Array:
        return self._unshifted.mean(eta, own, order) + (0 if order else own["ndt"])

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Array:
        return self._unshifted.variance(eta, own)

    def as_predictor(self, y: Array) -> Array:
        return np.log(y)

    def first_guess(self, response: Response) -> Array:
        return np.log(response.y - self.typical(_NDT, response.y))

    def typical(self, parameter: Parameter, y: Array) -> float:
        return float(y.min()) / 2 if parameter == _NDT else parameter.start
