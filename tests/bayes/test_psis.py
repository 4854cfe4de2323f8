import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special

from regressax.bayes.results.psis import leave_out
from tests.support import assert_close


@pytest.mark.parametrize(("draws", "efficiency"), [(4000, 1.3), (1000, 0.4), (100, 1)])
def test_the_figures_are_arviz_s(draws, efficiency):
    rng = np.random.default_rng(0)
    densities = -((1 + np.geomspace(0.01, 3, 40)[:, None] * rng.normal(size=(40, draws))) ** 2) / 2
    log_weights, k = array_stats.psislw(densities, efficiency)
    left_out = special.logsumexp(densities + log_weights, axis=1)
    fitted = special.logsumexp(densities, axis=1) - np.log(draws)
    assert_close(leave_out(densities, efficiency), [left_out, k, fitted], atol=1e-8)


def test_a_row_that_no_draw_moves_and_one_that_a_single_draw_does():
    assert_close(leave_out(np.full((1, 400), -2.0), 1)[:, 0], [-2, 0, -2])
    assert leave_out(np.r_[-2000, np.linspace(-2, -1, 399)][None], 1)[1, 0] > 1
