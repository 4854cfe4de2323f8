"""`y ~ Binomial(trials, F(eta))`, where F is the inverse of the link."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from regressax.arrays import Array, Namespace, Numeric
from regressax.errors import RegressaxError

from .base import Family, Own, Response, Wording
from .counts import average_row
from .derivatives import Index, Partials, of_log
from .latent import LATENTS, softplus
from .special import special_functions
from .support import whole_numbers

_FOUR_DECIMALS = 5.1e-5
_WORDS = {
    "logit": ("logistic regression", "odds"),
    "probit": ("probit regression", ""),
    "cloglog": ("complementary log-log regression", "hazard"),
    "log": ("log-binomial regression", "probability"),
    "identity": ("identity-link binomial regression", ""),
}


class Binomial(Family):
    name = "binomial"
    links = ("logit", "probit", "cloglog", "log", "identity")
    outcome = "binary"
    discrete = True
    is_exponential = True

    @property
    def wording(self) -> Wording:
        model, multiplied = _WORDS[self.link.name]
        return Wording(model, "probability", multiplied)

    def read(self, name: str, y: Array, trials: Array | None, weights: Array | None) -> Response:
        """A proportion's weights are its trials. For 0 and 1, both readings give one likelihood."""
        counted = 1.0 if weights is None else weights
        if trials is not None:
            remedy = "Count both the successes and the trials."
            y = whole_numbers(f"The successes in {name!r}", y, remedy)
            trials = whole_numbers(f"The trials of {name!r}", trials, remedy)
            if (over := y > trials).any():
                raise RegressaxError(
                    f"{name!r} has {y[over][0]:.0f} successes in {trials[over][0]:.0f} trials. "
                    "Write cbind(successes, failures), or successes | trials(total)."
                )
            return Response(y, trials, counted)
        others = y[(y != 0) & (y != 1)]
        if not len(others):
            return Response(y, 1.0, counted)
        if len(outside := others[(others < 0) | (others > 1)]):
            raise RegressaxError(
                f"A binomial response must be 0 or 1, but {name!r} holds {outside[0]:.10g}. For "
                f"two other codes write factor({name}), and for successes {name} | trials(total)."
            )
        if weights is None:
            raise RegressaxError(
                f"{name!r} holds proportions such as {others[0]:.4g}, which need their numbers of "
                "trials. Write successes | trials(total), or pass the totals as `weights`."
            )
        successes = np.rint(y * weights)
        inexact = np.abs(y * weights - successes) > _FOUR_DECIMALS * weights
        if (wrong := inexact | (weights != np.rint(weights))).any():
            raise RegressaxError(
                f"{name!r} holds the proportion {y[wrong][0]:.6g} of {weights[wrong][0]:.6g} "
                "trials, which is no whole count. The weights must be the numbers of trials; if "
                "the proportions were rounded, write successes | trials(total)."
            )
        return Response(successes, weights, 1.0)

    def log_density(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        return self.kernel(response, eta, own, xp) + self.constant(response, own, xp)

    def kernel(self, response: Response, eta: Numeric, own: Own, xp: Namespace) -> Numeric:
        y, trials, latent = response.y, response.trials, LATENTS[self.link.name]
        if self.link.name == "logit":
            return y * eta - trials * softplus(eta, xp)
        return y * latent.log_below(eta, xp) + (trials - y) * latent.log_above(eta, xp)

    def constant(self, response: Response, own: Own, xp: Namespace) -> Numeric:
        y = response.y
        trials = response.trials
        log_gamma = special_functions(xp).gammaln
        if _is_single(trials):
            return 0.0
        return log_gamma(trials + 1.0) - log_gamma(y + 1.0) - log_gamma(trials - y + 1.0)

    def saturated(self, response: Response, own: Own) -> Numeric:
        y, trials = response.y, response.trials
        if _is_single(trials):
            return 0.0
        return special.entr(trials) - special.entr(y) - special.entr(trials - y)

    def derivatives(
        self, response: Response, eta: Numeric, own: Own, wanted: Sequence[Index], xp: Namespace
    ) -> Partials:
        y, trials, latent = response.y, response.trials, LATENTS[self.link.name]
        if self.link.name == "logit":
            odds = xp.exp(xp.clip(eta, -700, 700))
            failure = 1 / (1 + odds)
            success = odds * failure
            second = -trials * success * failure
            found = {(0,): y * failure - (trials - y) * success, (0, 0): second}
            if (0, 0, 0) in wanted:
                found[0, 0, 0] = second * (failure - success)
            return found
        up, down = self._hazards(eta, xp)
        of_density = {1: 1.0, 2: latent.slope(eta, xp), 3: latent.curvature(eta, xp)}
        return {
            index: y * of_log(lambda part: up * of_density[len(part)], index)
            + (trials - y) * of_log(lambda part: -down * of_density[len(part)], index)
            for index in wanted
        }

    def _hazards(self, eta: Numeric, xp: Namespace) -> tuple[Numeric, Numeric]:
        """The latent density over the probability of a success, and over that of a failure."""
        latent = LATENTS[self.link.name]
        density = latent.log_density(eta, xp)
        success = latent.log_below(eta, xp)
        failure = latent.log_above(eta, xp)
        return xp.exp(density - success), xp.exp(density - failure)

    def expected_weight(
        self, response: Response, eta: Numeric, own: Own, xp: Namespace
    ) -> Numeric | None:
        if self.link.name == "logit":
            return None
        up, down = self._hazards(eta, xp)
        return response.trials * up * down

    def variance(self, eta: Array, own: Own, trials: Numeric = 1.0) -> Array:
        latent = LATENTS[self.link.name]
        return np.exp(latent.log_below(eta, np) + latent.log_above(eta, np))

    def pooled(self, response: Response) -> Response:
        return average_row(response)

    def latent_variance(self) -> float | None:
        return LATENTS[self.link.name].variance

    def first_guess(self, response: Response) -> Array:
        return self.link.apply((response.y + 0.5) / (response.trials + 1))

    def limits(self, response: Response) -> tuple[Array, Array]:
        """A link that reaches a probability of 0 or 1 at a finite `eta` has no limit that way."""
        above = (response.y > 0) | (self.link.name == "identity")
        return above, (response.y < response.trials) | (self.latent_variance() is None)

    def cdf(self, response: Response, eta: Array, own: Own) -> Array:
        y, failures = response.y, response.trials - response.y
        failure = np.exp(LATENTS[self.link.name].log_above(eta, np))
        inside = special.betainc(np.maximum(failures, 1), np.maximum(y + 1, 1), failure)
        return np.where(y < 0, 0.0, np.where(failures > 0, inside, 1.0))

    def simulate(self, rng: np.random.Generator, eta: Array, own: Own, trials: Numeric) -> Array:
        chances = np.clip(self.link.inverse(eta), 0, 1)
        return rng.binomial(np.asarray(trials, int), chances).astype(float)


def _is_single(trials: Numeric) -> bool:
    """Whether the trials are the plain 1 of a binary response."""
    return isinstance(trials, float) and trials == 1
