"""The optimiser, on criteria whose minima are known."""

from typing import NamedTuple

import numpy as np
import pytest

from regressax.engines.newton import Evaluation, Rounding, descend, minimise
from tests.support import assert_close


def rosenbrock(position):
    x, y = position
    value = (1 - x) ** 2 + 10 * (y - x**2) ** 2
    gradient = np.array([2 * (x - 1) - 40 * x * (y - x**2), 20 * (y - x**2)])
    hessian = np.array([[2 - 40 * y + 120 * x**2, -40 * x], [-40 * x, 20]])
    return Evaluation(position, value, gradient, hessian)


@pytest.mark.parametrize("secants", [False, True])
def test_a_curved_valley(secants):
    found = descend(rosenbrock, rosenbrock(np.array([-1.2, 1.0])), 1e-12, secants)
    assert_close(found.position, [1, 1], atol=1e-5)


def test_a_step_to_where_there_is_no_criterion_is_halved():
    def gamma(x):
        with np.errstate(all="ignore"):
            return Evaluation(x, float(x[0] - 0.1 * np.log(x[0])), 1 - 0.1 / x, 0.1 / x[None] ** 2)

    assert_close(descend(gamma, gamma(np.array([2.0])), 1e-14).position, [0.1], atol=1e-6)


class BesideACone(NamedTuple):
    """5 |x| + (y^2 - 1)^2, whose Hessian claims, as at a cone's apex, that it falls along x."""

    def at(self, position):
        x, y = position
        gradient = np.array([0, 4 * y * (y**2 - 1)])
        hessian = np.diag([-1, 12 * y**2 - 4])
        return Evaluation(position, 5 * abs(x) + (y**2 - 1) ** 2, gradient, hessian)

    def moved(self, point, step):
        return self.at(point.position + step)

    def slope(self, point):
        return point

    def hessian(self, point, slope):
        return point.information

    def rounding(self, point):
        return Rounding(1e-14, 0)


def test_a_false_saddle_does_not_hide_a_real_one():
    found = minimise(BesideACone(), BesideACone().at(np.zeros(2)))
    assert found.converged
    assert_close(abs(found.point.position), [0, 1], atol=1e-3)
