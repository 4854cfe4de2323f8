"""The density that NUTS is given, against the model written out row by row."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import regressax as rx
from regressax.bayes import sampling as posterior
from regressax.bayes.priors.densities import log_prior
from regressax.bayes.priors.prior import read_prior
from regressax.bayes.whitening.target import Draw
from regressax.runtime import settings
from tests.support import assert_close, grouped, toy, unbalanced

LAWS = {
    "normal(1, 2)": stats.norm(1, 2),
    "student_t(4, 1, 2)": stats.t(4, 1, 2),
    "cauchy(1, 2)": stats.cauchy(1, 2),
    "double_exponential(1, 2)": stats.laplace(1, 2),
    "lognormal(1, 2)": stats.lognorm(2, scale=np.e),
    "exponential(2)": stats.expon(scale=0.5),
    "gamma(3, 2)": stats.gamma(3, scale=0.5),
    "inv_gamma(3, 2)": stats.invgamma(3, scale=2),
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


def plan_of(monkeypatch, *arguments, **options):
    """What `brm` would hand to the sampler."""

    def stop(plan, *_):
        raise Charted(plan)

    monkeypatch.setattr(posterior, "run_chains", stop)
    with pytest.raises(Charted) as caught:
        rx.brm(*arguments, **options)
    return caught.value.args[0]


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
    linear = plan_of(monkeypatch, "y ~ x + near", data, prior=prior)
    atlas = linear.target
    x = np.column_stack([np.ones(len(data)), data.x - data.x.mean(), data.near - data.near.mean()])
    laws = {
        key: LAWS.get(text) or stats.logistic(1, 2) for key, text in prior.items() if text != "flat"
    }

    def parameters(z):
        blocks = linear.parameters(np.r_[z, np.zeros(5)][:, None], np.zeros(1, int))
        return np.vstack(list(blocks.values()))[:, 0]

    for z in np.random.default_rng(0).normal(size=(3, 4)):
        *b, sigma = values = parameters(z)
        named = dict(zip(["Intercept", "b_x", "b_near", "sigma"], values, strict=True))
        expected = stats.norm.logpdf(data.y, x @ b, sigma).sum() + log_volume(parameters, z)
        expected += sum(law.logpdf(named[key]) for key, law in laws.items())
        with settings():
            found = -jax.jit(lambda atlas, z: atlas.energy_in(0)(z))(atlas, np.r_[z, np.zeros(5)])
        assert_close(found, expected, atol=1e-5)


def test_the_modes_shares_add_up_to_one(monkeypatch):
    atlas = plan_of(monkeypatch, "y ~ 0 + x", toy(), prior={"b": "student_t(3, 5, 0.01)"}).target
    assert np.count_nonzero(atlas.chances) == 2
    with settings():
        point = atlas.chart(0).place(jnp.ones(9), jnp)
        shares = [float(atlas.shares.log_share(mode, point)) for mode in range(2)]
    assert special.logsumexp(shares) == pytest.approx(0, abs=1e-12)


def assert_whitens(plan, row_wise):
    """The sampled density is `row_wise` times the map's Jacobian, up to one constant.

    `row_wise` takes the parameters by block, and each factor's effects as levels by effects.
    """
    target, largest = plan.target, plan.task.design.recipe.groupings[plan.target.order[-1]]
    real = np.arange(target.largest.pull.shape[1]) < len(largest.groups)
    apart = np.tile(real, len(largest.columns)) if plan.term is None else np.zeros(0, bool)
    moving = np.r_[target.moving, apart]

    @jax.jit
    def evaluate(z):
        z, last = jnp.split(z, [len(target.moving)])
        point = target.place(z, last if len(last) else None)
        effects = [point.effects[i] for i in sorted(point.effects)]
        draw = Draw(point.hyper.values, point.hyper.correlation_roots, point.coefficients, effects)
        return draw, -target.energy_in(0)(z) - last @ last / 2

    def at(coordinates):
        z = np.zeros(len(moving))
        z[moving] = coordinates
        with settings():
            draw, density = jax.device_get(evaluate(z))
        blocks = plan.parameters(draw)
        return {block: blocks[block] for block in plan.task.blocks}, plan.effects(draw), density

    def flat(coordinates):
        blocks, effects, _ = at(coordinates)
        return np.concatenate([*blocks.values(), *effects], axis=None)

    gaps = [
        at(z)[2] - row_wise(*at(z)[:2]) - log_volume(flat, z)
        for z in np.random.default_rng(0).normal(size=(4, moving.sum()))
    ]
    assert np.ptp(gaps) < 1e-4


def test_with_a_factor_integrated_out_it_is_still_the_row_wise_models(monkeypatch):
    data = grouped()[5:].eval("near = x + t / 5")
    prior = {"Intercept": "cauchy(1, 2)", "b_x": "exponential(2)", "sigma": "gamma(3, 2)"}
    prior |= {"sd": "lognormal(1, 2)", "sd_item": "uniform(0, 9)", "cor_s": "lkj(3)"}
    formula = "y | weights(w) ~ x + near + (x + t | s) + (x | item) + (1 | class)"
    x = np.c_[np.ones(len(data)), data.x - data.x.mean(), data.near - data.near.mean()]
    z = np.c_[np.ones(len(data)), data.x, data.t]

    def row_wise(blocks, effects):
        (b, sd, cor, sigma), eta, total = blocks.values(), 0, 0
        matrices = np.eye(3), np.eye(2), np.eye(1)
        for matrix, values in zip(matrices, np.split(cor, [3, 4]), strict=True):
            below = np.tril_indices(len(matrix), -1)
            matrix[below] = matrix.T[below] = values
        factors = zip(["s", "item", "class"], effects, np.split(sd, [3, 5]), matrices, strict=True)
        for name, own, spreads, matrix in factors:
            eta = eta + (own[data[name] - 1] * z[:, : len(matrix)]).sum(axis=1)
            law = stats.multivariate_normal(cov=matrix * np.outer(spreads, spreads))
            total += law.logpdf(own).sum()
        total += (3 - 1) * np.linalg.slogdet(matrices[0]).logabsdet
        total += LAWS["lognormal(1, 2)"].logpdf(sd[[0, 1, 2, 5]]).sum()
        total += LAWS["cauchy(1, 2)"].logpdf(b[0]) + LAWS["exponential(2)"].logpdf(b[1])
        total += LAWS["gamma(3, 2)"].logpdf(sigma[0])
        return total + data.w @ stats.norm.logpdf(data.y, x @ b + eta, sigma)

    assert_whitens(plan_of(monkeypatch, formula, data, prior=prior), row_wise)


def test_with_rows_reweighted_at_each_step_it_is_the_row_wise_models(monkeypatch):
    data, default = grouped(), stats.t(3, 0, 2.5)
    x, treated = data.x - data.x.mean(), (data.arm == "t") - 0.5

    def row_wise(blocks, effects):
        (b, b_sigma, sd), (by_s, by_item) = blocks.values(), effects
        by_subject = by_s[data.s - 1, 0] + by_s[data.s - 1, 1] * data.x
        eta = b[0] + x * b[1] + by_subject + by_item[data.item - 1, 0] + data.t / 10
        sigma = np.exp(b_sigma[0] + b_sigma[1] * treated)
        prior = (
            stats.norm.logpdf(by_s, 0, sd[:2]).sum() + stats.norm.logpdf(by_item, 0, sd[2]).sum()
        )
        prior += default.logpdf([b_sigma[0], *sd]).sum()
        return data.w @ stats.norm.logpdf(np.log(data.y), eta, sigma) + prior

    formula = "y | weights(w) ~ x + offset(t/10) + (x || s) + (1 | item)"
    options = {"family": "lognormal", "sigma": "~ arm", "prior": {"Intercept": "flat"}}
    plan = plan_of(monkeypatch, formula, data, **options)
    assert plan.target.reweighted is not None
    assert_whitens(plan, row_wise)


def test_a_ratings_density_is_the_row_wise_models(monkeypatch):
    data, default = grouped(), stats.t(3, 0, 2.5)

    def row_wise(blocks, effects):
        (thresholds, b, sd), (by_s, by_item) = blocks.values(), effects
        eta = (data.x - data.x.mean()) * b[0] + by_s[data.s - 1, 0] + by_item[data.item - 1, 0]
        cuts, y = np.r_[-np.inf, thresholds, np.inf], data.r.cat.codes
        chances = special.expit(cuts[y + 1] - eta) - special.expit(cuts[y] - eta)
        prior = sum(stats.norm.logpdf(own, 0, s).sum() for own, s in zip(effects, sd, strict=True))
        return np.log(chances).sum() + prior + default.logpdf([*thresholds, *sd]).sum()

    plan = plan_of(monkeypatch, "r ~ x + (1 | s) + (1 | item)", data, family="cumulative")
    assert_whitens(plan, row_wise)
