"""The two kinds of iteration, on targets whose distributions are known."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from regressax import runtime
from regressax.bayes.results.mixing import mixing_of
from regressax.bayes.sampler.transition import ChainState, RunOptions, advance, random_numbers
from tests.support import assert_close


class Known(NamedTuple):
    """Independent coordinates: normal ones with these sds, or else the logs of gamma(2) ones."""

    sds: np.ndarray
    is_skewed: np.ndarray
    moving: np.ndarray
    noise_size = 0

    @classmethod
    def of(cls, sds, skewed=0):
        """Any coordinates after these, up to 4 or else 200, are padding."""
        places = np.arange(4 if len(sds) < 4 else 200)
        is_skewed = (places >= len(sds)) & (places < len(sds) + skewed)
        padded = np.append(sds, np.ones(len(places) - len(sds)))
        return cls(padded, is_skewed, places < len(sds) + skewed)

    def evaluate(self, z, noise):
        return jnp.where(self.is_skewed, 2 * z - jnp.exp(z), -((z / self.sds) ** 2) / 2).sum(), ()


def chain(target, kernel, step_size, iterations, variances=1.0, max_treedepth=10, start=0.0):
    """Its points and their statistics, with no tuning, after the first ten."""
    rng, traces = np.random.default_rng(0), []
    with runtime.settings():
        state = ChainState.blank(target).at(start * target.moving)
    state = state._replace(step_size=np.float64(step_size))
    options = [500, np.inf, False, 0.0, max_treedepth, target.moving * variances]
    for _ in range(iterations // 500):
        numbers = random_numbers(rng, target, 500)
        state, trace, _ = advance(
            numbers, target, state, RunOptions(*map(np.asarray, options)), kernel=kernel
        )
        traces.append(trace)
    statistics = {
        name: np.concatenate([trace.stats[name] for trace in traces])[10:] for name in trace.stats
    }
    return np.concatenate([trace.z for trace in traces])[10:], statistics


def test_a_normal_with_the_measured_variances_is_followed_without_error():
    target = Known.of(np.geomspace(0.2, 5, 199))
    z, statistics = chain(target, "HMC", 0.5, 500, target.sds**2)
    assert_close(statistics["acceptance_rate"], 1, rtol=1e-10)
    assert (z / target.sds)[:, :-1].var() == pytest.approx(1, abs=0.03)
    assert not z[:, -1].any()


@pytest.mark.parametrize(
    ("kernel", "step_size", "max_treedepth"),
    [("NUTS", 0.15, 10), ("NUTS", 0.55, 10), ("NUTS", 0.4, 2), ("HMC", 0.4, 10)],
)
def test_each_quantile_is_right_however_rough_the_steps(kernel, step_size, max_treedepth):
    sds = [0.3, 1.0, 4.0]
    z, _ = chain(Known.of(sds, 1), kernel, step_size, 30_000, max_treedepth=max_treedepth)
    shares = np.vstack([stats.norm.cdf(z[:, :3] / sds).T, stats.gamma.cdf(np.exp(z[:, 3]), 2)])
    for level in (0.025, 0.2, 0.5, 0.8, 0.975):
        for is_below in shares < level:
            size = mixing_of(is_below[None].astype(float)).ess_bulk
            assert abs(is_below.mean() - level) < 4 * np.sqrt(level * (1 - level) / size)


@pytest.mark.parametrize(("step_size", "steps"), [(0.6, 7), (0.3, 15), (0.03, 127), (0.43, 15)])
def test_nuts_stops_at_the_first_doubling_that_is_past_half_an_orbit(step_size, steps):
    """Fifteen steps of 0.43 go just over a whole orbit, where the two ends do not show the turn."""
    _, statistics = chain(Known.of(np.ones(200)), "NUTS", step_size, 500)
    assert np.median(statistics["n_steps"]) == statistics["n_steps"].max() == steps


def test_nuts_keeps_to_its_depth_and_stays_put_after_a_divergence():
    target = Known.of(np.ones(200))
    assert (chain(target, "NUTS", 0.01, 500, max_treedepth=4)[1]["n_steps"] == 15).all()
    z, statistics = chain(target, "NUTS", 10, 500)
    assert statistics["diverging"].all()
    assert (statistics["n_steps"] == 1).all()
    assert not z.any()


@pytest.mark.parametrize("kernel", ["NUTS", "HMC"])
def test_a_start_with_no_density_moves_in_until_it_has_one(kernel):
    z, statistics = chain(Known.of([], 1), kernel, 0.0, 500, start=5000.0)  # where exp overflows
    assert (z[:, 0] == 5000 / 8).all()
    assert_close(statistics["energy"], np.exp(5000 / 8))
