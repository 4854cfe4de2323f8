"""The density that NUTS is given, against the model written out row by row."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import regressax as rx
from regressax.bayes import sampler
from regressax.bayes.densities import log_prior
from regressax.bayes.linear import Linear
from regressax.bayes.nuts import Record
from regressax.bayes.priors import read_prior
from regressax.runtime import settings
from tests.support import assert_close, toy, unbalanced

LAWS = {
    "normal(1, 2)": stats.norm(1, 2),
    "student_t(4, 1, 2)": stats.t(4, 1, 2),
    "cauchy(1, 2)": stats.cauchy(1, 2),
    "double_exponential(1, 2)": stats.laplace(1, 2),
    "lognormal(1, 2)": stats.lognorm(2, scale=np.e),
    "exponential(2)": stats.expon(scale=0.5),
    "gamma(3, 2)": stats.gamma(3, scale=0.5),
    "uniform(0, 9)": stats.uniform(0, 9),
    "student_t(3, 5, 0.01)": stats.t(3, 5, 0.01),
    dist.Logistic(1, 2): stats.logistic(1, 2),
}


@pytest.mark.parametrize("prior", LAWS, ids=lambda prior: read_prior(prior).text)
def test_each_priors_density(prior):
    x = np.array([0.01, 0.7, 8.0])
    assert_close(log_prior(read_prior(prior))(x), LAWS[prior].logpdf(x), rtol=1e-10)


class Charted(Exception):
    pass


def chart(monkeypatch, kind, *arguments, **options):
    """What `brm` would hand to the sampler, and the object of this kind that made it."""
    made, target = [], kind.target

    def stop(target, *_):
        raise Charted(target)

    monkeypatch.setattr(kind, "target", lambda self: made.append(self) or target(self))
    monkeypatch.setattr(sampler, "run_chains", stop)
    with pytest.raises(Charted) as caught:
        rx.brm(*arguments, **options)
    return made[0], caught.value.args[0]


def log_volume(function, z, step=1e-5):
    """Of a function's Jacobian, by central differences."""
    columns = [(function(z + h) - function(z - h)) / (2 * step) for h in step * np.eye(len(z))]
    return np.linalg.slogdet(columns).logabsdet


@pytest.mark.parametrize(
    "prior",
    [
        {"Intercept": "student_t(4, 1, 2)", "b_x": "normal(1, 2)", "sigma": "lognormal(1, 2)"},
        {"Intercept": "flat", "b_x": "exponential(2)", "sigma": "uniform(0, 9)"},
        {"Intercept": "cauchy(1, 2)", "b_x": "uniform(0, 9)", "b_near": dist.Logistic(1, 2)},
    ],
    ids=["free", "a bounded slope beside a flat one", "beside another of NumPyro's priors"],
)
def test_the_sampled_density_is_the_row_wise_models(prior, monkeypatch):
    data = unbalanced().eval("near = x + z / 10").eval("y = log(y) - x / 2")
    prior = {"sigma": "gamma(3, 2)"} | prior
    linear, atlas = chart(monkeypatch, Linear, "y ~ x + near", data, prior=prior)
    x = np.column_stack([np.ones(len(data)), data.x - data.x.mean(), data.near - data.near.mean()])
    laws = {
        key: LAWS.get(text) or stats.logistic(1, 2) for key, text in prior.items() if text != "flat"
    }

    def parameters(z):
        record = Record(np.r_[z, np.zeros(5)][None], np.zeros(1, int), *[None] * 4)
        return np.hstack(list(linear.parameters(atlas, record).values()))[0]

    for z in np.random.default_rng(0).normal(size=(3, 4)):
        *b, sigma = values = parameters(z)
        named = dict(zip(["Intercept", "b_x", "b_near", "sigma"], values, strict=True))
        expected = stats.norm.logpdf(data.y, x @ b, sigma).sum() + log_volume(parameters, z)
        expected += sum(law.logpdf(named[key]) for key, law in laws.items())
        with settings():
            found = -jax.jit(lambda atlas, z: atlas.energy_in(0)(z))(atlas, np.r_[z, np.zeros(5)])
        assert_close(found, expected, atol=1e-5)


def test_the_modes_shares_add_up_to_one(monkeypatch):
    _, atlas = chart(monkeypatch, Linear, "y ~ 0 + x", toy(), prior={"b": "student_t(3, 5, 0.01)"})
    assert np.count_nonzero(atlas.chances) == 2
    with settings():
        point = atlas.chart(0).place(jnp.ones(9), jnp)
        shares = [float(atlas.shares.log_share(mode, point)) for mode in range(2)]
    assert special.logsumexp(shares) == pytest.approx(0, abs=1e-12)
