"""The constants that the sampler's densities leave out, as no draw depends on them.

With them a target's density is the model's joint density of the response and the parameters, times
the Jacobian of its coordinates. So its integral is the marginal likelihood.
"""

import operator
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np
from scipy import integrate, special

from regressax.designs.matrix import Block
from regressax.families import Family
from regressax.model.rows import Rows

from .priors.correlations import lkj_shapes
from .priors.densities import log_prior
from .priors.peaks import prior_peaks
from .priors.prior import Prior
from .problem import BayesProblem


def omitted_constant(problem: BayesProblem) -> float:
    """What to add to the log density of any of the problem's targets."""
    total = -sum(
        log_mass(prior) for prior in problem.priors_of(*problem.blocks) if prior.lkj is None
    )
    total += special.gammaln(
        len(problem.priors_of("thresholds")) + 1
    )  # they are drawn, then sorted
    for factor, eta in zip(problem.model.factors, problem.lkj_etas, strict=True):
        shapes = lkj_shapes(factor.blocks, eta)
        total -= special.betaln(shapes[shapes > 0], 0.5).sum()
    is_transformed = problem.is_normal and not problem.family.is_linear
    if is_transformed or not problem.family.parameters:
        summarise = partial(_of_response, problem.family, problem.row_reader)
        total += problem.design.reduce("Summing the constants", summarise, operator.add)
    return float(total)


def _of_response(family: Family, read: Callable[[Block], Rows], block: Block) -> float:
    rows = read(block)
    if not family.parameters:
        return np.sum(rows.weights * family.constant(rows.response, {}, np))
    # An exact fit with a scale of one leaves the Jacobian of `as_predictor`, over sqrt(2 pi).
    own = dict.fromkeys(family.parameter_names, 1.0)
    exact = family.log_density(rows.response, family.as_predictor(rows.y), own, np)
    return rows.weights @ (exact + np.log(2 * np.pi) / 2)


@lru_cache(256)
def log_mass(prior: Prior) -> float:
    """Of a prior's distribution within its bounds. A flat one has a density of one."""
    if not (prior.is_bounded and (peaks := prior_peaks(prior))):
        return 0.0
    (middle, spread, *_), density = peaks[0], log_prior(prior)
    top = density(np.array([middle]))[0]

    def relative(u: float) -> float:
        """In `u`, where `x = middle + spread sinh(u)`, even heavy tails fall quickly."""
        return np.exp(density(np.array([middle + spread * np.sinh(u)]))[0] - top) * np.cosh(u)

    ends = np.clip(
        np.arcsinh((np.array([prior.low, middle, prior.high]) - middle) / spread), -99, 99
    )
    with np.errstate(over="ignore"):
        mass = sum(integrate.quad(relative, *pair, limit=200)[0] for pair in pairwise(ends))
    return float(top + np.log(spread * mass))
