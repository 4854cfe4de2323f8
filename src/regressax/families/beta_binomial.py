"""Successes whose chance varies: `y ~ Binomial(trials, p)`, `p ~ Beta(mu phi, (1 - mu) phi)`."""

import numpy as np

from regressax.arrays import Array, Namespace, Numeric
from regressax.errors import RegressaxError

from .base import Family, Own, Response, Wording
from .beta import PHI, draw_shares, shapes
from .binomial import Binomial
from .counts import log_rising

_MEANING = "Two trials of one row have a correlation of 1 / (1 + {value})."


class BetaBinomial(Family):
    name = "beta_binomial"
    links = ("logit", "probit", "cloglog")
    parameters = (PHI._replace(meaning=_MEANING),)
    outcome = "binary"
    discrete = True
    limit = Binomial

    @property
    def _binomial(self) -> Binomial:
        return Binomial(self.link)

    @property
    def wording(self) -> Wording:
        return self._binomial.wording._replace(model="beta-binomial regression")

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        response = self._binomial.read(name, y, trials, weights)
        if len(y) > 1 and np.max(response.trials) <= 1:
            raise RegressaxError(
                f"Single trials cannot show how {name!r} is dispersed. Count the successes, as in "
                "k | trials(n), or use family='binomial' with a group term."
            )
        return response

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        """The binomial's, and three terms that vanish as phi grows."""
        y, trials, phi = response.y, response.trials, own["phi"]
        a, b = shapes(self.link.name, eta, phi, xp)
        parts = xp.broadcast_arrays(
            y, trials - y, trials, a, b, phi
        )  # in one call, to compile less
        successes, failures, both = log_rising(xp.stack(parts[:3]), xp.stack(parts[3:]), xp)
        return self._binomial.log_density(response, eta, own, xp) + successes + failures - both

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        total = np.zeros(np.broadcast_shapes(np.shape(response.y), np.shape(eta)))
        for count in range(int(np.max(response.y)) + 1):
            at = response._replace(y=np.minimum(count, response.trials))
            total += np.exp(self.log_density(at, eta, own, np)) * (count <= response.y)
        return np.minimum(total, 1)

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        chances = draw_shares(rng, self.link.name, eta, own["phi"])
        return rng.binomial(np.asarray(trials, int), chances).astype(float)

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Array:
        inflation = 1 + (trials - 1) / (1 + own["phi"])
        return self._binomial.variance(eta, own, trials) * inflation

    def latent_variance(self) -> float | None:
        return self._binomial.latent_variance()

    def first_guess(self, response: Response) -> Array:
        return self._binomial.first_guess(response)

    def limits(self, response: Response) -> tuple[Array, Array]:
        return self._binomial.limits(response)

    def saturated(self, response: Response, own: Own) -> Array:
        shares = np.clip(response.y / np.maximum(response.trials, 1), 1e-12, 1 - 1e-12)
        return self.kernel(response, self.link.apply(shares), own, np)
