"""The predictive density of some rows, from a refit without them.

    p(rows | the others) = p(all the rows) / p(the others),

and both are marginal likelihoods. Averaging the rows' density over the refit's draws would give the
same, but with far more noise for an outlier or a whole group, which few of those draws suit.
"""

from dataclasses import replace

import numpy as np

from regressax.arrays import Array
from regressax.bayes.problem import BayesProblem, set_up
from regressax.bayes.propriety import require_proper
from regressax.designs.data.source import InMemory
from regressax.parameters import MAIN
from regressax.runtime import host

from .marginal import Marginals, log_evidence, refitted

_ENOUGH_DRAWS = 2000


def log_predictive(marginals: Marginals, left_out: Array) -> float:
    """`left_out` marks some of the complete rows."""
    chains = marginals.chains
    others = log_evidence(refitted(chains, _on_rows(chains.problem, ~left_out)))
    return marginals.whole.estimate - others.estimate


def _on_rows(problem: BayesProblem, kept: Array) -> BayesProblem:
    """The same model: its columns, levels, priors and centres all stay as they were learned."""
    design, settings = problem.design, problem.settings
    weightless = int(np.sum(kept & (design.frame.precision == 0)))
    profile = replace(design.profile, rows=int(kept.sum()), dropped=0, weightless=weightless)
    source = InMemory(design.complete_rows[kept])
    design = replace(design, profile=profile, source=source, saved_fingerprint=None)
    fresh = replace(set_up(design, problem.family, None, settings, host()), priors=problem.priors)
    require_proper(fresh)
    return replace(
        problem,
        design=design,
        triangles={**problem.triangles, MAIN: fresh.triangles[MAIN]},
        offsets=problem.offsets or problem.triangles[MAIN],
        settings=replace(
            settings, draws=min(settings.draws, max(_ENOUGH_DRAWS // settings.chains, 100))
        ),
    )
