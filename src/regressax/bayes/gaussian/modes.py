"""Find all of a posterior's modes that matter, or refuse it.

A prior with heavy tails that conflicts with the data can keep a mode of its own, and each such
prior doubles their number. The search goes from mode to mode, moving one coefficient between its
prior's peak and the data's, and always tries the move that promises the most mass.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from regressax.arrays import Array
from regressax.bayes.priors.peaks import Peak, containing, prior_peaks
from regressax.errors import RegressaxError
from regressax.words import listing

from .expectation_propagation import NEGLIGIBLE, UNIT_SIGMA, Cavity, LinearPosterior, Mode

MAX_MODES = 64
_MAX_TRIES = 256
_MAX_LOST = 0.002  # the share of the posterior that may lie in modes that are left out
_NEAR = 3  # spreads

Pattern = frozenset[tuple[int, Peak]]
"""The coefficients that lie at a peak of their own prior, each with that peak."""


def find_modes(
    linear: LinearPosterior, names: Sequence[str], log_sigma: Peak = UNIT_SIGMA
) -> list[Mode]:
    """Those that matter, the largest first. `log_sigma` is a first guess."""

    def settle(start: Pattern, log_sigma: Peak) -> Mode:
        sites = linear.first_sites(dict(start), np.exp(log_sigma.middle))
        return linear.settle(sites, log_sigma)

    modes: list[Mode] = []
    arrived = [settle(frozenset(), log_sigma)]
    tried: set[Pattern] = {frozenset()}
    promised: dict[Pattern, float] = {}  # the log mass to be expected from each start

    while arrived or promised:
        if not arrived:
            start = max(promised, key=promised.__getitem__)
            if promised.pop(start) > modes[0].log_mass - NEGLIGIBLE and start not in tried:
                tried.add(start)
                arrived.append(settle(start, log_sigma))
            continue
        mode = arrived.pop()
        if any(mode.distance_to(known) < 1.5 for known in modes):
            continue
        modes = sorted([*modes, mode], key=lambda mode: -mode.log_mass)
        pattern = _pattern(linear, mode)
        tried.add(pattern)
        arrived += [settle(pattern, peak) for peak in mode.other_sigmas]
        for gain, start in _moves(linear, mode, pattern):
            promised[start] = max(promised.get(start, -np.inf), mode.log_mass + gain)
        if mode is modes[0]:
            promised |= dict.fromkeys(_leaps(linear, mode), np.inf)
        if len(tried) > _MAX_TRIES:
            raise _too_many(linear, modes, names)

    masses = np.exp([mode.log_mass - modes[0].log_mass for mode in modes])
    if masses[MAX_MODES:].sum() > _MAX_LOST * masses.sum():
        raise _too_many(linear, modes, names)
    return [mode for mode in modes[:MAX_MODES] if mode.log_mass > modes[0].log_mass - NEGLIGIBLE]


def _own_peak(linear: LinearPosterior, j: int, b: float) -> Peak | None:
    peaks = prior_peaks(linear.priors[j])
    return next((peak for peak in peaks if abs(b - peak.middle) < _NEAR * peak.spread), None)


def _pattern(linear: LinearPosterior, mode: Mode) -> Pattern:
    found = ((j, _own_peak(linear, j, mode.centre[j])) for j in linear.inexact)
    return frozenset((j, peak) for j, peak in found if peak)


def _leaps(linear: LinearPosterior, mode: Mode) -> list[Pattern]:
    """Starts that no single move may reach.

    Coefficients can go to their priors only all together, if sigma then grows. Or one can take
    the place of another whose column is much like its own.
    """
    away = [
        (j, peak)
        for j in linear.inexact
        for peak in prior_peaks(linear.priors[j])
        if abs(mode.centre[j] - peak.middle) > _NEAR * peak.spread
    ]
    settled = [j for j, _ in _pattern(linear, mode)]
    unit = linear.x / np.maximum(np.linalg.norm(linear.x, axis=0), np.finfo(float).tiny)
    explained = np.linalg.norm(np.linalg.qr(unit[:, settled]).Q.T @ unit, axis=0)
    alike = [frozenset([(j, peak)]) for j, peak in away if explained[j] > 0.5]
    return [frozenset(away), *alike[: _MAX_TRIES // 8]]


def _moves(
    linear: LinearPosterior, mode: Mode, pattern: Pattern
) -> Iterator[tuple[float, Pattern]]:
    """Each coefficient's other peaks, with the gain in log mass that it would find there."""
    for j in linear.inexact:
        cavity = Cavity.of(mode, j)

        def with_sigma_free(b: Array, cavity: Cavity = cavity) -> Array:
            """Sigma follows the fit, which then counts as `-n/2 log(rss)`."""
            change = cavity.log_density(b)
            if linear.sigma.constant is not None:
                return change
            return -linear.nobs / 2 * np.log(np.maximum(1 - 2 * change / linear.nobs, 1e-12))

        peaks = linear.peaks_of(j, mode, with_sigma_free)
        here = containing(peaks, mode.centre[j])
        rest = {pair for pair in pattern if pair[0] != j}
        for peak in peaks:
            if peak is not here:
                own = _own_peak(linear, j, peak.middle)
                yield peak.log_mass - here.log_mass, frozenset(rest | {(j, own)} if own else rest)


def _too_many(
    linear: LinearPosterior, modes: Sequence[Mode], names: Sequence[str]
) -> RegressaxError:
    centres = np.array([mode.centre for mode in modes])
    spreads = np.min([mode.spread for mode in modes], axis=0)
    torn = [names[j] for j in linear.inexact if np.ptp(centres[:, j]) > _NEAR * spreads[j]]
    return too_many_modes(torn)


def too_many_modes(names: Sequence[str]) -> RegressaxError:
    return RegressaxError(
        f"The priors of {listing(names)} are narrow, and conflict with the data. Each such "
        "parameter may lie near its prior or near the data, and that gives the posterior more "
        "separate modes than the sampler can follow. Widen those priors."
    )
