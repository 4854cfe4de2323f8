"""`gam` takes every family of `glmer`, and recovers a known curve in any of its parameters."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import regressax as rx
import tests.families.weibull  # noqa: F401
from regressax.families import choose_family
from tests.families.peers import PEERS, TRIALS

ROWS = 900
GRID = pd.DataFrame({"x": np.linspace(0.05, 0.95, 10)})
OFFERED = [n for n in PEERS if "glmer" in (choose_family(n, PEERS[n].link).only_in or ["glmer"])]


def curve(x):
    return 1 + 0.9 * np.sin(2 * np.pi * np.asarray(x))


def rows():
    rng = np.random.default_rng(3)
    return rng, pd.DataFrame(
        {"x": rng.uniform(size=ROWS).round(2), "s": np.arange(ROWS) % 15, "n": TRIALS}
    )


def assert_recovers(fit, truth, **options):
    found = fit.predict(GRID, scale="link", groups="none", **options)
    centred = found.estimate - found.estimate.mean() - (truth - truth.mean())
    assert fit._model.converged
    assert np.abs(centred / found.std_error).max() < 4
    assert np.corrcoef(found.estimate, truth)[0, 1] > 0.9


@pytest.mark.parametrize("name", OFFERED)
def test_a_curve_in_the_mean(name):
    (rng, data), (peer, own, *_) = rows(), PEERS[name]
    eta = curve(data.x) + rng.normal(0, 0.3, 15)[data.s]
    data["y"] = peer(eta, *own).ppf(rng.uniform(size=ROWS))
    fit = rx.gam(f"{PEERS[name].left} ~ s(x) + (1 | s)", data, name, link=PEERS[name].link)
    assert_recovers(fit, curve(GRID.x))
    assert fit.smooths().p_value.item() < 0.001
    assert "s(x)" in fit.summary()
    assert "curve over x" in fit.report()
    assert np.isfinite(fit.conditional_effects("x").table.std_error).all()
    assert abs(fit.augment().filter(regex="quantile|std_").std().item() - 1) < 0.12


def test_a_curve_in_sigma():
    rng, data = rows()
    data["y"] = rng.normal(3 * data.x**2, np.exp(curve(data.x) - 2))
    fit = rx.gam("y ~ s(x)", data, sigma="~ s(x)")
    assert fit.smooths().index.tolist() == ["s(x)", "sigma_s(x)"]
    assert fit.tidy().index.tolist() == ["(Intercept)", "sigma_Intercept"]
    assert_recovers(fit, 3 * GRID.x**2)
    assert_recovers(fit, curve(GRID.x), parameter="sigma")
    assert fit.check_k().enough.all()


def test_a_curve_for_each_category():
    rng, data = rows()
    chances = special.softmax([0 * data.x, 2 * curve(data.x) - 2, 3 * data.x - 1.5], axis=0)
    data["y"] = np.array(list("abc"))[(rng.uniform(size=ROWS) > chances.cumsum(axis=0)).sum(axis=0)]
    fit = rx.gam("y ~ s(x)", data, "categorical")
    assert_recovers(fit, 2 * curve(GRID.x), parameter="mub")
    assert_recovers(fit, 3 * GRID.x, parameter="muc")
    assert "mub_s(x)" in fit.summary()
    assert "curve over x" in fit.report()
