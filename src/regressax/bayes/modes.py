"""Find all of a posterior's modes that matter, or refuse it.

A prior with heavy tails that conflicts with the data can keep a mode of its own, and each such
prior doubles their number. The search goes from mode to mode, moving one coefficient between its
prior's hump and the data's, and always tries the move that promises the most mass.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from regressax.arrays import Array
from regressax.errors import RegressaxError
from regressax.words import listing

from .approximate import NEGLIGIBLE, Cavity, Mode, Problem
from .quadrature import Hump, containing

MAX_MODES = 64
_MAX_TRIES = 256
_MAX_LOST = 0.002  # the share of the posterior that may lie in modes that are left out
_NEAR = 3  # spreads

Pattern = frozenset[tuple[int, Hump]]
"""The coefficients that lie at a hump of their own prior, each with that hump."""


def find_modes(problem: Problem, log_sigma: Hump, names: Sequence[str]) -> list[Mode]:
    """The largest first. `log_sigma` is a first guess."""
    modes: list[Mode] = []
    arrived = [problem.settle({}, log_sigma)]
    tried: set[Pattern] = {frozenset()}
    promised: dict[Pattern, float] = {}  # the log mass to be expected from each start

    while arrived or promised:
        if not arrived:
            start = max(promised, key=promised.__getitem__)
            if promised.pop(start) > modes[0].log_mass - NEGLIGIBLE and start not in tried:
                tried.add(start)
                arrived.append(problem.settle(dict(start), log_sigma))
            continue
        mode = arrived.pop()
        if any(mode.distance_to(known) < 1.5 for known in modes):
            continue
        modes = sorted([*modes, mode], key=lambda mode: -mode.log_mass)
        pattern = _pattern(problem, mode)
        tried.add(pattern)
        arrived += [problem.settle(dict(pattern), hump) for hump in mode.other_sigmas]
        for gain, start in _moves(problem, mode, pattern):
            promised[start] = max(promised.get(start, -np.inf), mode.log_mass + gain)
        if mode is modes[0]:
            promised |= dict.fromkeys(_leaps(problem, mode), np.inf)
        if len(tried) > _MAX_TRIES:
            raise _too_many(problem, modes, names)

    return largest(problem, modes, names, MAX_MODES)


def largest(problem: Problem, modes: Sequence[Mode], names: Sequence[str], most: int) -> list[Mode]:
    """At most `most` of the modes, or an error if the others matter."""
    modes = sorted(modes, key=lambda mode: -mode.log_mass)
    masses = np.exp([mode.log_mass - modes[0].log_mass for mode in modes])
    if masses[most:].sum() > _MAX_LOST * masses.sum():
        raise _too_many(problem, modes, names)
    return [mode for mode in modes[:most] if mode.log_mass > modes[0].log_mass - NEGLIGIBLE]


def _own_hump(problem: Problem, j: int, b: float) -> Hump | None:
    humps = problem.humps(problem.priors[j])
    return next((hump for hump in humps if abs(b - hump.middle) < _NEAR * hump.spread), None)


def _pattern(problem: Problem, mode: Mode) -> Pattern:
    found = ((j, _own_hump(problem, j, mode.centre[j])) for j in problem.inexact)
    return frozenset((j, hump) for j, hump in found if hump)


def _leaps(problem: Problem, mode: Mode) -> list[Pattern]:
    """Starts that no single move may reach.

    Coefficients can go to their priors only all together, if sigma then grows. Or one can take
    the place of another whose column is much like its own.
    """
    away = [
        (j, hump)
        for j in problem.inexact
        for hump in problem.humps(problem.priors[j])
        if abs(mode.centre[j] - hump.middle) > _NEAR * hump.spread
    ]
    settled = [j for j, _ in _pattern(problem, mode)]
    unit = problem.x / np.maximum(np.linalg.norm(problem.x, axis=0), np.finfo(float).tiny)
    explained = np.linalg.norm(np.linalg.qr(unit[:, settled]).Q.T @ unit, axis=0)
    alike = [frozenset([(j, hump)]) for j, hump in away if explained[j] > 0.5]
    return [frozenset(away), *alike[: _MAX_TRIES // 8]]


def _moves(problem: Problem, mode: Mode, pattern: Pattern) -> Iterator[tuple[float, Pattern]]:
    """Each coefficient's other humps, with the gain in log mass that it would find there."""
    for j in problem.inexact:
        cavity = Cavity.of(mode, j)

        def with_sigma_free(b: Array, cavity: Cavity = cavity) -> Array:
            """Sigma follows the fit, which then counts as `-n/2 log(rss)`."""
            change = cavity.log_density(b)
            if problem.sigma_is_one:
                return change
            return -problem.nobs / 2 * np.log(np.maximum(1 - 2 * change / problem.nobs, 1e-12))

        humps = problem.humps_of(j, mode, with_sigma_free)
        here = containing(humps, mode.centre[j])
        rest = {pair for pair in pattern if pair[0] != j}
        for hump in humps:
            if hump is not here:
                own = _own_hump(problem, j, hump.middle)
                yield hump.log_mass - here.log_mass, frozenset(rest | {(j, own)} if own else rest)


def _too_many(problem: Problem, modes: Sequence[Mode], names: Sequence[str]) -> RegressaxError:
    centres = np.array([mode.centre for mode in modes])
    spreads = np.min([mode.spread for mode in modes], axis=0)
    torn = [names[j] for j in problem.inexact if np.ptp(centres[:, j]) > _NEAR * spreads[j]]
    return RegressaxError(
        f"The priors of {listing(torn)} are narrow, with heavy tails, and conflict with the data. "
        "Each such coefficient may lie near its prior or near the data, and that gives the "
        "posterior more separate modes than the sampler can follow. Widen those priors, or make "
        "them normal."
    )
