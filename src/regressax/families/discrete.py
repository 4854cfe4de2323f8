"""What the families that are fitted by maximum likelihood supply as well: their derivatives."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from regressax.arrays import Array, Namespace, Numeric
from regressax.errors import RegressaxError

from .base import Family, Own, Response


class Slopes(NamedTuple):
    """The derivatives of each row's log density l in `eta`."""

    score: Numeric
    """l'."""
    weight: Numeric
    """-l'', which is never negative."""
    weight_slope: Numeric
    """-l'''."""

    @classmethod
    def of_log(cls, first: Numeric, second: Numeric, third: Numeric) -> "Slopes":
        """Those of log P, from the derivatives of P over P."""
        return cls(first, first**2 - second, first * (3 * second - 2 * first**2) - third)


class OwnSlopes(NamedTuple):
    """Derivatives in the m free parameters of `Discrete.own_at`, each (m, n)."""

    of_density: Numeric
    of_score: Numeric
    of_weight: Numeric


class Discrete(Family):
    """Its log density is a `kernel`, which has all that depends on `eta`, plus a `constant`."""

    discrete: ClassVar[bool] = True

    @abstractmethod
    def kernel(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric: ...

    @abstractmethod
    def constant(self, response: Response, own: Own, xp: Namespace) -> Numeric: ...

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        return self.kernel(response, eta, own, xp) + self.constant(response, own, xp)

    @abstractmethod
    def saturated(self, response: Response, own: Own) -> Numeric:
        """The greatest kernel that each row can have, from which its deviance is measured."""

    @abstractmethod
    def slopes(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Slopes: ...

    def expected_weight(
        self, response: Response, eta: Numeric, own: Own, xp: Namespace
    ) -> Numeric | None:
        """The mean of `Slopes.weight`, if it differs and R's errors are taken from it."""
        return None

    def latent_variance(self) -> float | None:
        """The variance of the noise on the scale of `eta`, if the response is that noise, cut."""
        return None

    @abstractmethod
    def first_guess(self, response: Response) -> Array:
        """A finite `eta` near each row's own response."""

    @abstractmethod
    def limits(self, response: Response) -> tuple[Array, Array]:
        """Which rows are above the least response that they could have, and below the greatest."""

    def pooled(self, response: Response) -> Response:
        """A few weighted rows whose kernel, at any one `eta`, has the sum of these rows'."""
        y, trials, weights = np.broadcast_arrays(*response)
        total = weights.sum(keepdims=True)
        if not total[0]:
            return Response(*np.zeros((3, 0)))
        return Response((y * weights).sum() / total, (trials * weights).sum() / total, total)

    def own_at(self, free: Numeric, xp: Namespace) -> Own:
        """The family's own parameters, from the vector in which they are fitted."""
        return {}

    def own_slopes(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> OwnSlopes:
        return OwnSlopes(*xp.zeros((3, 0, len(eta))))

    def own_information(self, response: Response, eta: Array, own: Own) -> Array:
        """(m, m): minus the second derivatives in those parameters, summed with the weights."""
        return np.zeros((0, 0))


def whole_numbers(what: str, values: Array, remedy: str) -> Array:
    """The values, rounded, or an error if they are not counts."""
    rounded = np.rint(values)
    wrong = (rounded < 0) | (np.abs(values - rounded) > 1e-7 + 1e-12 * rounded)
    if wrong.any():
        raise RegressaxError(
            f"{what} must be whole numbers from zero up, but one is "
            f"{values[wrong][0]:.10g}. {remedy}"
        )
    return rounded
