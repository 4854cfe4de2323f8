import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from regressax.bayes.results.mixing import mixing_of
from tests.support import assert_close


def autoregressive(rho, chains=4, draws=1000):
    noise = np.random.default_rng(1).normal(size=(chains, draws + 200))
    return lfilter([1], [1, -rho], noise)[:, 200:]


CHAINS = {
    "independent": autoregressive(0),
    "sticky": autoregressive(0.95),
    "antithetic": autoregressive(-0.7),
    "an odd length": autoregressive(0.5, 3, 333),
    "ties": autoregressive(0.5).round(),
    "heavy tails": np.sinh(5 * autoregressive(0.3)),
    "one chain elsewhere": autoregressive(0.2) + np.array([[0], [0], [0], [3]]),
    "one chain wider": autoregressive(0.2) * np.array([[1], [1], [1], [4]]),
    "a drift": autoregressive(0.2) + np.linspace(0, 4, 1000),
    "the fewest draws": autoregressive(0, 2, 4),
}


@pytest.mark.parametrize("draws", CHAINS.values(), ids=CHAINS)
def test_the_figures_are_arviz_s(draws):
    expected = (
        array_stats.rhat(draws),
        array_stats.ess(draws, method="bulk"),
        array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
    )
    assert_close(mixing_of(draws), expected)


@pytest.mark.parametrize("rho", [-0.3, 0, 0.8])
def test_an_autoregression_has_its_known_effective_size(rho):
    draws = autoregressive(rho, draws=50_000)
    assert mixing_of(draws).ess_bulk == pytest.approx(draws.size * (1 - rho) / (1 + rho), rel=0.06)


def test_the_halves_of_a_single_chain_are_compared():
    steady = autoregressive(0, chains=1)
    assert mixing_of(steady).rhat < 1.01
    assert mixing_of(steady + np.linspace(0, 4, 1000)).rhat > 1.3
