"""A first guess at a model's spreads, which only has to be near enough for warm-up to improve it.

The group sds follow MacKay's fixed point: an sd's square is the sum of its effects' squares, over
the number of them that the data determine. Between such steps a likelihood that is not normal is
expanded afresh, which is iteratively reweighted least squares.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from regressax.arrays import Array, Numeric, factor_of
from regressax.bayes.gaussian.expectation_propagation import SIGMA_OF_ONE, LinearPosterior, locate
from regressax.bayes.gaussian.modes import find_modes, largest
from regressax.bayes.priors.densities import log_prior
from regressax.bayes.priors.prior import Prior
from regressax.bayes.propriety import fitted_exactly
from regressax.bayes.task import Task
from regressax.families.base import Own
from regressax.families.discrete import Discrete
from regressax.inference.summary import MAD_TO_SD
from regressax.model.rows import GroupingFactor

from .positive import FAR_BELOW, Positive, locate_sd
from .quadratic import Quadratic, Solved
from .rows import Expansion, RowTerm
from .sources import Working, quadratic_of
from .variance_parameters import HyperMap, Structure

_ROUNDS = 30
_SETTLED = 0.1  # the change in a log spread, or in a row's predictor over its noise
_LONGEST_STEP = 2.0
_FALLING = 0.8  # of the least sigma, in a round. One with no residual does so for ever.
_SHAPES = ("shape", "nu")


class Sds(NamedTuple):
    values: list[Array]
    errors: list[Array]
    """For each factor, the sampling error of a typical level's effect of each column."""
    determined: float
    """How many effects the data determine, in all."""

    @classmethod
    def first(cls, task: Task, noise: float) -> "Sds":
        sizes = [np.linalg.norm(r, axis=0) for r in task.design.profile.group_factors]
        values = [noise / np.where(size, size, 1) for size in sizes]
        return cls(values, values, 0.0)

    @property
    def roots(self) -> list[Array]:
        return [np.diag(values) for values in self.values]

    def after(self, solved: Solved, task: Task) -> "Sds":
        values, errors, total = [], [], 0.0
        for i, (old, grouping) in enumerate(
            zip(self.values, task.design.recipe.groupings, strict=True)
        ):
            precision = solved.precisions[i][: len(grouping.groups)]
            left = np.linalg.inv(old[:, None] * precision * old + np.eye(len(old)))
            determined = (1 - left.diagonal(axis1=1, axis2=2)).sum(axis=0)
            typical = precision.diagonal(axis1=1, axis2=2).mean(axis=0)
            errors.append(np.where(typical > 0, typical, old**-2.0) ** -0.5)
            squares = (solved.effects[i] ** 2).sum(axis=0) / np.maximum(determined, 1e-12)
            values.append(np.maximum(np.sqrt(squares), errors[-1] / 10))
            total += determined.sum()
        return Sds(values, errors, total)

    def distance_to(self, other: "Sds") -> float:
        triples = zip(self.values, other.values, self.errors, strict=True)
        return max((np.abs(np.log((a + e) / (b + e))).max() for a, b, e in triples), default=0.0)


def guess_normal(working: Working, quadratic: Quadratic, sigma: float) -> HyperMap:
    task, first = working.task, sigma
    sds = Sds.first(task, sigma)
    for _ in range(_ROUNDS):
        solved = quadratic.solve(sds.roots, sigma**-2, working.match_priors)
        spherical = sum(((solved.effects[i] / sd) ** 2).sum() for i, sd in enumerate(sds.values))
        before, sds = (sds, sigma), sds.after(solved, task)
        free = task.total_weight - sds.determined
        if free < 1:  # the rows cannot tell sigma from the sds
            break
        sigma *= np.sqrt(max(solved.penalised - spherical, 0) / free)
        if sigma < 1e-6 * first:
            raise fitted_exactly()
        if max(sds.distance_to(before[0]), abs(np.log(sigma / before[1]))) < _SETTLED:
            break
    (prior,) = task.priors_of("sigma")
    return _hyper_map(task, sds, {"sigma": locate_sd(prior, sigma, 0.0, max(free, 1))}, None)


def guess_rows(
    working: Working, term: RowTerm, factors: Sequence[GroupingFactor]
) -> tuple[HyperMap, Expansion]:
    task, family, response = working.task, term.family, term.response
    eta, own = _start(term)
    noise = float(np.mean(own.get("sigma", 1.0)))
    sds, first = Sds.first(task, noise), noise
    falls = 0
    for round_ in range(_ROUNDS):
        expansion = term.expand(eta, own)
        quadratic = quadratic_of(expansion, term, working, factors)
        solved = quadratic.solve(sds.roots, 1.0, working.match_priors)
        coefficients = working.basis @ solved.w
        effects = [solved.effects[i].T for i in range(len(factors))]
        step = term.predictor(coefficients, effects) - eta
        length = np.abs(step).max() / noise
        share = min(1.0, _LONGEST_STEP / max(length, 1e-9)) if family.discrete else 1.0
        if term.thresholds:
            share, own["thresholds"] = _towards(own["thresholds"], coefficients, share)
        eta = eta + share * step

        before, sds = sds, sds.after(solved, task)
        if "sigma" in own:
            free = max(1 - sds.determined / response.weights.sum(), 0.1)
            hidden = _fit_variances(term, expansion, solved, before) if task.sigma_triangle else 0.0
            was, own["sigma"] = own["sigma"], _rescaled(term, eta, own, free, hidden)
            noise = float(np.exp(np.mean(np.log(own["sigma"]))))
            length = max(length, np.abs(np.log(own["sigma"] / was)).max())
            falls = falls + 1 if np.min(own["sigma"]) < _FALLING * np.min(was) else 0
            if np.min(own["sigma"]) < 1e-9 * first or falls > _ROUNDS - 5:
                raise fitted_exactly()
        for name in set(own).intersection(_SHAPES):
            own[name] = _best_on_a_grid(term, eta, own, name, task.priors_of(name)[0])
        if round_ and max(length, sds.distance_to(before)) < _SETTLED:
            break

    positives = {n: Positive(own[n], FAR_BELOW * own[n], 0.5) for n in _SHAPES if n in own}
    of_sigma = None
    if "b_sigma" in task.blocks:
        of_sigma = _of_sigma(task, term, np.log(own["sigma"]))
    elif "sigma" in task.blocks:  # heavy tails leave about half of a normal's information on it
        count = max((response.weights.sum() - sds.determined) / 2, 1)
        positives["sigma"] = locate_sd(task.priors_of("sigma")[0], noise, 0.0, count)
    return _hyper_map(task, sds, positives, of_sigma), term.expand(eta, own)


def _towards(thresholds: Array, coefficients: Array, share: float) -> tuple[float, Array]:
    """The share of a step that closes no gap by more than half, and the thresholds after it."""
    shift = coefficients[: len(thresholds)] - thresholds
    share = min(share, 0.5 / np.max(-np.diff(shift) / np.diff(thresholds), initial=1e-9))
    return share, thresholds + share * shift


def _start(term: RowTerm) -> tuple[Array, dict[str, Numeric]]:
    family, response = term.family, term.response
    own: dict[str, Numeric] = {name: np.float64(5) for name in family.own if name in _SHAPES}
    if term.thresholds:
        counts = np.bincount(response.y.astype(int), response.weights, term.thresholds + 1) + 0.5
        return term.offset, {"thresholds": family.link.apply(np.cumsum(counts)[:-1] / counts.sum())}
    if isinstance(family, Discrete):
        return family.first_guess(response), own
    residuals = term.residuals(term.offset)
    middle = np.median(residuals)
    spread = MAD_TO_SD * np.median(np.abs(residuals - middle)) or residuals.std() or 1.0
    return term.offset + middle, own | {"sigma": np.float64(spread)}


def _fit_variances(term: RowTerm, expansion: Expansion, solved: Solved, sds: Sds) -> Array:
    """Roughly, of each row's predictor: from the coefficients alone, and each factor alone."""
    q = np.linalg.qr((term.x * np.sqrt(expansion.weight)).T).Q
    total = (q**2).sum(axis=1) / expansion.weight
    for i, (codes, z, sd) in enumerate(zip(term.codes, term.z, sds.values, strict=True)):
        spherical = np.linalg.inv(sd[:, None] * solved.precisions[i] * sd + np.eye(len(sd)))
        scaled = sd[:, None] * z
        total += np.einsum("qn,nqr,rn->n", scaled, spherical[codes], scaled)
    return total


def _rescaled(term: RowTerm, eta: Array, own: Own, free: float, hidden: Numeric) -> Array:
    """Sigma after a step of Fisher's scoring. Residuals understate the noise.

    One sigma allows for that by `free`, the share of rows that the fit leaves. With a formula, each
    row adds the variance that is `hidden` in its fit, as in the EM algorithm.
    """
    weights = term.response.weights
    squares = term.residuals(eta) ** 2
    squares = squares + hidden if len(term.sigma_columns) else squares / free
    ratios = term.reweighted(eta, own)[1] * squares
    mean = max(np.average(ratios, weights=weights), 1e-12)
    if not len(term.sigma_columns):
        return own["sigma"] * np.sqrt(mean)
    wanted = np.log(own["sigma"]) + (np.log(mean) + ratios / mean - 1) / 2
    columns = (term.sigma_columns * np.sqrt(weights)).T
    fitted = np.linalg.lstsq(columns, wanted * np.sqrt(weights))[0] @ term.sigma_columns
    step = fitted - np.log(own["sigma"])
    return own["sigma"] * np.exp(step / max(1, np.ptp(step)))


def _best_on_a_grid(term: RowTerm, eta: Array, own: Own, name: str, prior: Prior) -> Array:
    grid = np.append(prior.low + np.geomspace(0.03, 300, 9), [h.middle for h in locate(prior)])
    grid = grid[(grid > prior.low) & (grid < prior.high)]
    fits = [
        term.response.weights @ term.family.log_density(term.response, eta, {**own, name: v}, np)
        for v in grid
    ]
    return np.asarray(grid[np.argmax(fits + log_prior(prior)(grid) + np.log(grid))])


def _of_sigma(task: Task, term: RowTerm, log_sigma: Array) -> tuple[Array, Array]:
    """The middle, and a root of the covariance, of log sigma's coefficients."""
    scale = np.sqrt(2 * term.response.weights)
    rows = factor_of((np.vstack([term.sigma_columns, log_sigma]) * scale).T)
    problem = LinearPosterior.of_quadratic(rows[:, :-1], rows[:, -1], task.priors_of("b_sigma"))
    names = task.blocks["b_sigma"]
    (mode,) = largest(problem, find_modes(problem, SIGMA_OF_ONE, names), names, most=1)
    return mode.centre, mode.root


def _hyper_map(
    task: Task, sds: Sds, own: dict[str, Positive], of_sigma: tuple[Array, Array] | None
) -> HyperMap:
    groupings, priors = task.design.recipe.groupings, iter(task.priors_of("sd"))
    middle, root = of_sigma or (np.zeros(0), np.eye(0))
    names = tuple(name for name in task.family.own if name in own)
    structure = Structure(tuple(g.blocks for g in groupings), names, len(middle))

    within = max(task.total_weight - sds.determined, 1) if "sigma" in task.family.own else None
    positives, partials = [], []
    for grouping, mask, values, errors in zip(groupings, structure.masks, *sds[:2], strict=True):
        levels = len(grouping.groups)
        pairs = zip(values, errors, strict=True)
        positives += [locate_sd(next(priors), *pair, max(levels - 1, 1), within) for pair in pairs]
        shown = values / np.hypot(values, errors)
        partials += [
            min(0.7, 1 / (np.sqrt(levels) * shown[i] * shown[j])) for i, j in np.argwhere(mask)
        ]
    values, unit, spread = np.reshape([*positives, *(own[name] for name in names)], (-1, 3)).T
    # With groups one row's sigma can near zero, and a weight that followed it would suit no other.
    sigma_means = task.sigma_rows[0] / (task.sigma_triangle.r[0, 0] if task.sigma_triangle else 1)
    return HyperMap.around(
        structure,
        task.priors_of("sd", *names, "b_sigma"),
        np.append(values, middle),
        unit,
        linalg.block_diag(np.diag(spread), root, np.diag(partials)),
        np.zeros_like(sigma_means) if groupings else sigma_means,
    )
