"""The log marginal likelihood `log p(y)`: the integral of the density that was sampled."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from regressax.bayes.normalisation import omitted_constant
from regressax.bayes.priors.assign import Assigned, parameter_ranges, suited
from regressax.bayes.priors.prior import Prior, built_in
from regressax.bayes.problem import BayesProblem
from regressax.bayes.results.chains import Chains
from regressax.bayes.results.diagnostics import unconverged
from regressax.bayes.results.integrals import LogIntegral, log_sum
from regressax.bayes.sampler.bridge import log_integral
from regressax.bayes.sampling import sample
from regressax.errors import RegressaxError, warn
from regressax.words import listing

_FEWEST_DRAWS, _LEAST_WARMUP = 400, 300
_ROUGH = 0.2  # in a log marginal likelihood
_NO_SPREAD = 1e-7  # of an sd's posterior mean, which stands in for an sd of zero


def log_evidence(chains: Chains) -> LogIntegral:
    """A flat prior counts as a density of one. A loaded fit, or a very short one, is run again."""
    if chains.problem.settings.prior_only:
        raise RegressaxError(
            "These are prior draws, so they hold no evidence. Refit without sample_prior='only'."
        )
    if not chains.visited or chains.flat.shape[1] < _FEWEST_DRAWS:
        chains = refitted(chains, chains.problem)
    rng = np.random.default_rng([chains.seed, 4])
    estimate, error = log_sum([log_integral(visited, rng) for visited in chains.visited])
    if stuck := unconverged(chains):
        warn(
            f"The chains behind a marginal likelihood have not converged for {listing(stuck)}, so "
            "it may be off by more than its error. Raise `warmup` and `draws`."
        )
    elif error > _ROUGH:
        warn(f"A log marginal likelihood is known only to within {error:.2g}. Raise `draws`.")
    return LogIntegral(estimate + omitted_constant(chains.problem), error)


def refitted(chains: Chains, problem: BayesProblem) -> Chains:
    """The draws of a problem like the chains' own, from the same seed."""
    settings = replace(problem.settings, seed=chains.seed)
    if settings.chains * settings.draws < _FEWEST_DRAWS:
        warmup = max(settings.warmup, _LEAST_WARMUP)
        settings = replace(settings, draws=_FEWEST_DRAWS, warmup=warmup)
    return sample(replace(problem, settings=settings))


def with_priors(problem: BayesProblem, priors: Mapping[int, Prior]) -> BayesProblem:
    """With other priors on the parameters at some positions, and all else as it is."""
    kept = [
        replace(a, positions=tuple(j for j in a.positions if j not in priors))
        for a in problem.priors
    ]
    changed = [Assigned(problem.names[j], prior, (j,), False) for j, prior in priors.items()]
    return replace(problem, priors=(*kept, *changed))


def fixing(problem: BayesProblem, values: Mapping[int, float]) -> BayesProblem:
    """With the parameters at some positions held at these values."""
    ranges, constants = parameter_ranges(problem.design, problem.family), {}
    blocks = [block for block, names in problem.blocks.items() for _ in names]
    for j, value in values.items():
        constant = built_in("constant", value)
        constants[j] = suited(constant, blocks[j], problem.names[j], *ranges.get(blocks[j], ()))
    return with_priors(problem, constants)


@dataclass(frozen=True, eq=False)
class Marginals:
    """Those of a posterior's model and of the models nested in it, each found once."""

    chains: Chains
    _nested: dict[frozenset[tuple[int, float]], LogIntegral] = field(default_factory=dict)

    @cached_property
    def whole(self) -> LogIntegral:
        return log_evidence(self.chains)

    def fixed_at(self, values: Mapping[int, float]) -> LogIntegral:
        """Of the model with the parameters at some positions held at these values."""
        if (key := frozenset(values.items())) not in self._nested:
            chains, sds = self.chains, self.chains.parameters.positions("sd")
            held = {
                j: _NO_SPREAD * chains.flat[j].mean() if j in sds and not value else value
                for j, value in values.items()
            }
            self._nested[key] = log_evidence(refitted(chains, fixing(chains.problem, held)))
        return self._nested[key]
