"""Sample a posterior with separate modes, which no chain would cross between, a mode at a time.

Weights `s_k` that add up to one everywhere split the posterior `p` into strata:

    p = sum over k of s_k p,
    s_k in proportion to mass_k prod(Student_4((x - middle_k) / spread_k) / spread_k).

Here `x` holds the landmarks, which are the parameters that tell the modes apart. Each stratum holds
one mode, and is sampled in that mode's coordinates. Its integral is then found by bridge sampling,
and each draw of the result comes from a stratum that is picked in proportion to those integrals.
This is exact whatever the weights, so the masses, middles and spreads in them may be rough.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from regressax.arrays import Array, Numeric
from regressax.bayes.results.mixing import mixing_of
from regressax.errors import RegressaxError
from regressax.padding import pad, padded_size

from .bridge import log_integral
from .run import Run, SamplingPlan, run_chains
from .settings import NUTS, SCARCE, Settings, Transitions
from .transition import Trace

_FEWEST_DRAWS = 1000  # of a stratum, over all its chains
_MAX_ERROR = 0.02  # in a stratum's share of the posterior


class ModeLocation(NamedTuple):
    """Roughly, in the landmarks."""

    middle: Numeric
    spread: Numeric
    log_mass: Numeric


class ModePlan(SamplingPlan, Protocol):
    """Its target also has `landmarks(z)`."""

    @property
    def location(self) -> ModeLocation: ...


class Stratum(NamedTuple):
    """The target `s_k p`, where `k` is its `number`."""

    whole: Any
    modes: ModeLocation
    """Stacked along a first axis."""
    number: Numeric

    @property
    def moving(self) -> Array:
        return self.whole.moving

    @property
    def noise_size(self) -> int:
        return self.whole.noise_size

    def evaluate(self, z: jax.Array, noise: Numeric) -> tuple[jax.Array, Any]:
        middle, spread, log_mass = self.modes
        distance = (self.whole.landmarks(z) - middle) / spread
        log_student = -2.5 * jnp.log(1 + distance**2 / 4) - jnp.log(spread)
        log_weights = jax.nn.log_softmax(log_mass + log_student.sum(axis=1))
        density, draw = self.whole.evaluate(z, noise)
        return density + log_weights[self.number], draw


@dataclass(frozen=True, eq=False)
class _StratumPlan:
    whole: SamplingPlan
    modes: ModeLocation
    number: int

    @cached_property
    def target(self) -> Stratum:
        return Stratum(self.whole.target, self.modes, np.int64(self.number))

    def refitted(self, trace: Trace, points: Array) -> "tuple[_StratumPlan, Array] | None":
        better = self.whole.refitted(trace, points)
        return better and (replace(self, whole=better[0]), better[1])

    def read(self, reports: Any) -> Any:
        return self.whole.read(reports)


def run_strata(plans: Sequence[ModePlan], settings: Settings, seed: int) -> Run:
    """From a plan for each mode. A stratum that mixes slowly is run for longer, and thinned."""
    middle, spread, log_mass = map(np.array, zip(*(plan.location for plan in plans), strict=True))
    shape = padded_size(len(plans), 8, 1), middle.shape[1]
    log_mass = pad(log_mass - log_mass.max(), shape[0], fill=-np.inf)
    modes = ModeLocation(pad(middle, *shape), pad(spread, *shape, fill=1), log_mass)
    longer = replace(settings, draws=max(settings.draws, _FEWEST_DRAWS // settings.chains))
    wanted = np.arange(settings.chains * longer.draws) % longer.draws < settings.draws
    rng = np.random.default_rng([seed, 3])

    kept, visited, integrals, has_mixed, accept, thin = None, [], [], [], 0.0, 1
    for number, plan in enumerate(plans):
        stratum = _StratumPlan(plan, modes, number)
        runs = run_chains(stratum, longer, int(rng.integers(2**63)), NUTS)
        run = next(run for run in runs if _has_mixed(run, longer) or not run.can_go_on)
        visited.append(run.visited[0])
        integrals.append(log_integral(visited[-1], rng))
        has_mixed.append(_has_mixed(run, longer))

        # Taking over by its share of the mass so far leaves each with its share of the whole.
        shares = special.softmax([integral.estimate for integral in integrals])
        taken = rng.uniform(size=wanted.sum()) < shares[-1]
        found = jax.tree.map(lambda leaf: leaf[..., wanted], (run.draws, run.stats))
        kept = jax.tree.map(lambda *both, taken=taken: np.where(taken, *both), found, kept or found)
        if taken.any():
            accept, thin = max(accept, run.target_accept), max(thin, run.transitions.thin)

    # Each share's error from its own integral I, as d share / d log I = share (1 - share).
    errors = shares * (1 - shares) * [integral.std_error for integral in integrals]
    if not (np.where(has_mixed, errors, shares) < _MAX_ERROR).all():
        raise RegressaxError(
            "The posterior has separate modes, as when a prior conflicts with the data, and the "
            "sampler could not measure their shares. Widen the priors that are far from the data, "
            "centre and scale the predictors, or raise `warmup` and `draws`."
        )
    assert kept is not None
    return Run(kept[0], kept[1], accept, Transitions(NUTS, thin), visited)


def _has_mixed(run: Run, settings: Settings) -> bool:
    """By the bulk and tails of each of a stratum's parameters."""
    values = run.draws[0].reshape(-1, settings.chains, settings.draws)
    sizes = [mixing_of(draws)[1:] for draws in values if np.ptp(draws)]
    return bool(np.min(sizes) >= SCARCE * values[0].size)
